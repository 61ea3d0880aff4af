//! Starts and stops the nodes, and acts on what they print.

use faultgate_corpus::history::Observation;
use faultgate_corpus::point::Point;
use faultgate_corpus::record::Excuse;
use faultgate_corpus::{NodeId, VirtualTime};
use faultgate_sim::{Abort, Corruption, ExitStatus, GuestId};
use faultgate_workload::Phase;

use crate::driver::{Driver, RETRY};
use crate::network::host;
use crate::recorder::{GuestKind, OutputEvent};
use crate::state::{Node, ProcessState};

impl Driver<'_> {
    /// Starts the nodes that are due, and says when the next one is.
    pub fn poll_nodes(&mut self) -> Result<VirtualTime, Abort> {
        let mut next = VirtualTime::NEVER;
        for id in self.campaign.nodes() {
            let node = &self.nodes[id.index()];
            match node.start_at.filter(|_| node.holds == 0 && node.rejoin.is_none()) {
                Some(_) if self.is_waiting(id) => {}
                Some(at) if at <= self.sim.now() => self.start(id)?,
                Some(at) => next = next.min(at),
                None => {}
            }
        }
        Ok(next)
    }

    fn start(&mut self, id: NodeId) -> Result<(), Abort> {
        let rejoin = self.campaign.system.rejoin.as_ref().filter(|line| !line.is_empty());
        if let Some(line) = rejoin.filter(|_| self.nodes[id.index()].needs_rejoin) {
            let command = self.setup.helper(line, Phase::Run, 0, id)?;
            self.nodes[id.index()].rejoin =
                Some(self.spawn(self.setup.observer(), &command, GuestKind::Other)?);
            return Ok(());
        }
        let Node { release, flags, .. } = self.nodes[id.index()];
        let (command, mut files) = self.setup.node(id, release, flags)?;
        files.extend(self.credentials(host(id))?);
        self.sim.set_config(host(id), &files)?;
        self.sim
            .cover(host(id), self.setup.previous_mounts(self.job.previous.as_ref(), release))?;
        let guest = self.spawn(host(id), &command, GuestKind::Node(id))?;
        let node = &mut self.nodes[id.index()];
        (node.guest, node.start_at, node.boots) = (Some(guest), None, node.boots + 1);
        node.process = ProcessState::since(self.sim.now());
        node.flags.rescued = false;
        (node.files, node.started_expired) = (files, node.expired.is_some());
        if let Some(step) = node.changed_by.take() {
            self.fire(step);
        }
        self.note_state(id);
        self.note(format!("{} starts{}", self.setup.label(id), self.describe(release)));
        self.plan_check(id)
    }

    /// Kills what is left of a node, to be started again when no step holds it.
    pub fn stop(&mut self, id: NodeId) -> Result<(), Abort> {
        let node = &mut self.nodes[id.index()];
        (node.role, node.start_at) = (None, Some(self.sim.now()));
        let guest = node.guest.take();
        self.note_state(id);
        guest.map_or(Ok(()), |guest| self.sim.kill(guest))?;
        self.stop_container(id)
    }

    /// Damages a file of a node that has been stopped. Its copy then never counts again.
    pub fn corrupt(&mut self, id: NodeId, how: Corruption) -> Result<(), Abort> {
        let done = self.sim.corrupt(host(id), how)?;
        self.nodes[id.index()].is_corrupt |= done.is_some();
        self.note(format!("on {id}, {}", done.as_deref().unwrap_or("no file has data to damage")));
        Ok(())
    }

    pub fn wipe(&mut self, id: NodeId) -> Result<(), Abort> {
        self.stop(id)?;
        let node = &mut self.nodes[id.index()];
        node.flags.wiped = true;
        (node.needs_rejoin, node.joining, node.lacks_copy) = (true, true, true);
        self.sim.wipe(host(id))
    }

    /// Kills every node and starts it again as `rescued`, unless one has one of those roles.
    pub fn rescue(&mut self, unless: &[String]) -> Result<(), Abort> {
        if self.nodes.iter().filter_map(|node| node.role.as_ref()).any(|it| unless.contains(it)) {
            return Ok(());
        }
        self.count_excuse(Excuse::Rescue, "the rescue: every node is restarted".into());
        for id in self.campaign.nodes() {
            self.stop(id)?;
            let node = &mut self.nodes[id.index()];
            node.flags.rescued = true;
            node.start_soon(self.sim.now(), &mut self.rng);
        }
        Ok(())
    }

    pub fn handle_output(&mut self, guest: GuestId, event: OutputEvent) -> Result<(), Abort> {
        let at = self.sim.now();
        match event {
            OutputEvent::Status(status) => {
                let node = &mut self.nodes[status.node.index()];
                if node.guest.is_some() {
                    node.joining = false;
                    if node.lacks_copy && !node.process.terminating && status.commit.is_some() {
                        let mut seen = self.recorder.run.observations.iter();
                        node.lacks_copy = seen.any(|earlier| earlier.status.commit > status.commit);
                    }
                    node.role = status.role.clone().or(node.role.take());
                }
                let (id, boot) = (status.node, node.boots);
                self.recorder.run.observations.push(Observation { at, boot, status });
                self.note_state(id);
            }
            OutputEvent::Operation(line) => self.follow_client(guest, line),
            // The rest counts only from a node's present process.
            _ if self.node_of(guest).is_none() => {}
            OutputEvent::Panic(id, line) => self.panicked(id, line),
            OutputEvent::GivesUp(id) => self.gave_up(id),
            OutputEvent::Point(id, point) => {
                if let Point::Log(line) = &point {
                    self.printed(id, line);
                }
                self.reach(id, &point)?;
            }
        }
        Ok(())
    }

    pub fn node_of(&self, guest: GuestId) -> Option<NodeId> {
        self.campaign.nodes().find(|id| self.nodes[id.index()].guest == Some(guest))
    }

    /// Handles the exit of a node or of its rejoin command. Returns false if the guest is neither.
    pub fn node_program_ended(
        &mut self,
        guest: GuestId,
        status: ExitStatus,
    ) -> Result<bool, Abort> {
        let now = self.sim.now();
        if let Some(node) = self.nodes.iter_mut().find(|node| node.rejoin == Some(guest)) {
            (node.rejoin, node.needs_rejoin) = (None, status != ExitStatus::Code(0));
            node.start_at = Some(if node.needs_rejoin { now + RETRY } else { now });
            return Ok(true);
        }
        let Some(id) = self.node_of(guest) else { return Ok(false) };
        self.node_exited(id, guest, status).map(|()| true)
    }
}
