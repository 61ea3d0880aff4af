//! The nodes: starting them, stopping them, and judging the exits that no fault caused.

use std::collections::BTreeMap;

use faultgate_corpus::campaign::Release;
use faultgate_corpus::history::{Failure, Observation};
use faultgate_corpus::{NodeId, Rng, VirtualTime};
use faultgate_sim::{Abort, ExitStatus, GuestId, HostId};
use faultgate_workload::Phase;

use super::recorder::{Heard, Speaker};
use super::{Driver, RETRY};
use crate::template::Occasion;

/// How long a service manager waits before it starts a node that gave up.
const RESTART_DELAY: VirtualTime = VirtualTime::from_secs(1);

/// `SIGILL`, `SIGABRT`, `SIGBUS`, `SIGFPE` and `SIGSEGV`: no way to shut down, even when asked to.
const CRASH_SIGNALS: [u8; 5] = [4, 6, 7, 8, 11];

#[derive(Default)]
pub struct Node {
    pub guest: Option<GuestId>,
    /// When it starts, once no step holds it. `None` while it runs, and after it failed.
    pub start_at: Option<VirtualTime>,
    /// The steps that keep it down, or may take it down at any moment.
    pub holds: u32,
    pub paused: bool,
    pub role: Option<String>,
    /// It was asked to stop, so its exit is no failure.
    pub terminating: bool,
    pub had_disk_error: bool,
    /// It was wiped, and has not been heard from since.
    pub joining: bool,
    /// It was wiped, and has not reported a commit index as high as any other since.
    pub lacks_copy: bool,
    /// What it runs, or will when it next starts.
    pub release: Release,
    /// The step that changed `release`, until the node has started.
    pub changed_by: Option<usize>,
    /// What its templates gave when it last started.
    pub files: BTreeMap<String, String>,
    /// How often its certificate has been replaced, and when the present one expired.
    pub certificates: u32,
    pub expired: Option<VirtualTime>,
    pub started_expired: bool,
    boots: u32,
    /// This process has a failure on record, of which its exit is only the end.
    failed: bool,
    /// The process that said it would stop on purpose.
    gave_up: Option<GuestId>,
    occasion: Occasion,
    needs_rejoin: bool,
    rejoin: Option<GuestId>,
}

impl Node {
    pub fn on(release: Release) -> Self {
        Self { release, ..Self::default() }
    }

    pub fn is_live(&self) -> bool {
        self.guest.is_some() && !self.paused
    }

    /// Whether it counts against `max_down`.
    pub fn is_down(&self) -> bool {
        self.guest.is_none() || self.holds > 0 || self.joining
    }

    /// Staggered, since nodes that seed their timeouts from the clock would otherwise tie for ever.
    pub fn start_soon(&mut self, now: VirtualTime, rng: &mut Rng) {
        self.start_at = Some(now + VirtualTime::from_micros(rng.below(100_000)));
    }

    pub fn is_starting(&self) -> bool {
        self.start_at.is_some() || self.rejoin.is_some()
    }
}

pub fn host(node: NodeId) -> HostId {
    HostId(node.index())
}

impl Driver<'_> {
    /// Starts the nodes that are due, and says when the next one is.
    pub(super) fn tend_nodes(&mut self) -> Result<VirtualTime, Abort> {
        let mut next = VirtualTime::NEVER;
        for id in self.campaign.nodes() {
            let node = &self.nodes[id.index()];
            match node.start_at.filter(|_| node.holds == 0 && node.rejoin.is_none()) {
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
            let command = self.stage.helper(line, Phase::Run, 0, id)?;
            self.nodes[id.index()].rejoin =
                Some(self.spawn(self.stage.observer(), &command, Speaker::Other)?);
            return Ok(());
        }
        let Node { release, occasion, .. } = self.nodes[id.index()];
        let (command, mut files) = self.stage.node(id, release, occasion)?;
        files.extend(self.credentials(host(id))?);
        self.sim.set_config(host(id), &files)?;
        self.sim.cover(host(id), self.stage.exchanged(self.image, release))?;
        let guest = self.spawn(host(id), &command, Speaker::Node(id))?;
        let node = &mut self.nodes[id.index()];
        (node.guest, node.start_at, node.boots) = (Some(guest), None, node.boots + 1);
        (node.terminating, node.had_disk_error, node.failed) = (false, false, false);
        node.occasion.rescued = false;
        (node.files, node.started_expired) = (files, node.expired.is_some());
        if let Some(step) = node.changed_by.take() {
            self.fire(step);
        }
        self.note_state(id);
        self.note(format!("{id} starts{}", self.describe(release)));
        Ok(())
    }

    /// Kills what is left of a node, to be started again when no step holds it.
    pub(super) fn stop(&mut self, id: NodeId) -> Result<(), Abort> {
        let node = &mut self.nodes[id.index()];
        (node.role, node.start_at) = (None, Some(self.sim.now()));
        let guest = node.guest.take();
        self.note_state(id);
        guest.map_or(Ok(()), |guest| self.sim.kill(guest))
    }

    pub(super) fn cut_power(&mut self, id: NodeId, tear: bool) -> Result<(), Abort> {
        self.sim.cut_power(host(id), tear)?;
        self.stop(id)
    }

    pub(super) fn wipe(&mut self, id: NodeId) -> Result<(), Abort> {
        self.stop(id)?;
        let node = &mut self.nodes[id.index()];
        node.occasion.wiped = true;
        (node.needs_rejoin, node.joining, node.lacks_copy) = (true, true, true);
        self.sim.wipe(host(id))
    }

    /// Kills every node and starts it again as `rescued`, unless one has that role.
    pub(super) fn rescue(&mut self, unless: Option<&String>) -> Result<(), Abort> {
        if self.nodes.iter().filter_map(|node| node.role.as_ref()).any(|it| Some(it) == unless) {
            return Ok(());
        }
        self.note("the rescue: every node is restarted");
        for id in self.campaign.nodes() {
            self.stop(id)?;
            let node = &mut self.nodes[id.index()];
            node.occasion.rescued = true;
            node.start_soon(self.sim.now(), &mut self.rng);
        }
        Ok(())
    }

    pub(super) fn hear(&mut self, guest: GuestId, heard: Heard) -> Result<(), Abort> {
        let at = self.sim.now();
        match heard {
            Heard::Status(status) => {
                let node = &mut self.nodes[status.node.index()];
                if node.guest.is_some() {
                    node.joining = false;
                    if node.lacks_copy && !node.terminating && status.commit.is_some() {
                        let mut seen = self.recorder.run.observations.iter();
                        node.lacks_copy = seen.any(|earlier| earlier.status.commit > status.commit);
                    }
                    node.role = status.role.clone().or(node.role.take());
                }
                let (id, boot) = (status.node, node.boots);
                self.recorder.run.observations.push(Observation { at, boot, status });
                self.note_state(id);
            }
            Heard::Panic(id, line) => {
                let node = &self.nodes[id.index()];
                if node.guest == Some(guest) && !node.failed {
                    self.failed(id, "panicked".into(), line);
                }
            }
            Heard::GivesUp(id) => self.nodes[id.index()].gave_up = Some(guest),
            Heard::Point(id, point) if self.nodes[id.index()].guest == Some(guest) => {
                self.reach(id, &point)?;
            }
            Heard::Point(..) => {}
        }
        Ok(())
    }

    fn failed(&mut self, id: NodeId, what: String, line: String) {
        self.note(format!("{id} {what}"));
        let node = &mut self.nodes[id.index()];
        // A wiped node that finds no peer to copy from may give up. If it never gets in, the
        // cluster does not converge, which is a break of its own.
        if !node.joining {
            node.failed = true;
            let (at, after_disk_error) = (self.sim.now(), node.had_disk_error);
            self.recorder.run.failures.push(Failure { at, node: id, what, line, after_disk_error });
        }
    }

    /// False if the guest is neither a running node nor a rejoin command.
    pub(super) fn node_program_ended(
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
        let Some(id) = self.campaign.nodes().find(|id| self.nodes[id.index()].guest == Some(guest))
        else {
            return Ok(false);
        };
        if !self.booted {
            let tail = self.recorder.tail(&id.to_string());
            return Err(Abort::Inconclusive(format!("{id} {status} while booting{tail}")));
        }
        self.stop(id)?;
        let node = &mut self.nodes[id.index()];
        if node.terminating
            && !matches!(status, ExitStatus::Signal(signal) if CRASH_SIGNALS.contains(&signal))
        {
            self.note(format!("{id} {status}"));
            return Ok(true);
        }
        let gave_up = node.gave_up == Some(guest);
        // Any other failure is left as it is until the heal.
        let comes_back = gave_up || node.had_disk_error || node.joining || node.terminating;
        node.start_at = comes_back.then_some(now + RESTART_DELAY);
        if gave_up {
            self.note(format!("{id} gave up and {status}"));
        } else if !node.failed {
            self.failed(id, status.to_string(), self.recorder.last_line(&id.to_string()));
        }
        Ok(true)
    }
}
