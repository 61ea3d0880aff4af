//! The first boot of the cluster, and waiting until it serves.

use faultgate_corpus::fault::Shape;
use faultgate_corpus::{NodeId, VirtualTime};
use faultgate_framers::framer;
use faultgate_sim::{Abort, ExitStatus, Impairment};
use faultgate_workload::Phase;

use crate::driver::{Driver, MISCONFIGURED, RETRY};
use crate::host_setup;
use crate::network::{host, links};
use crate::recorder::GuestKind;
use crate::state::JobState;

impl Driver<'_> {
    /// Gives the supervisor the campaign's framers. Only connections between nodes are framed, so
    /// no message fault reaches a client.
    pub fn frame_connections(&mut self) -> Result<(), Abort> {
        let in_clear = !self.uses_tls();
        for declared in self.campaign.observe.framers.iter().filter(|_| in_clear) {
            let new = framer(declared).map_err(|error| Abort::CannotStart(error.to_string()))?;
            self.sim.frame(declared.port, self.campaign.nodes().map(host).collect(), new);
        }
        Ok(())
    }

    /// Installs `faults.latency` and `faults.sync_latency`, which hold from the first boot on.
    pub fn add_latency(&mut self) {
        let (faults, nodes) = (&self.campaign.faults, self.campaign.system.nodes);
        for at in self.campaign.nodes().map(host) {
            let delay =
                faults.latency.map(|by| Impairment::Delay(links(nodes, at, Shape::Outbound), by));
            for impairment in
                delay.into_iter().chain(faults.sync_latency.map(|by| Impairment::SlowSync(at, by)))
            {
                self.sim.impair(impairment);
            }
        }
    }

    /// Starts the nodes and waits until they serve. Returns false if a fault has kept the cluster
    /// from serving, which is for `converges` to judge.
    pub fn boot(&mut self) -> Result<bool, Abort> {
        let clients = (0..self.setup.workload().clients).map(|client| self.setup.client(client));
        for host in clients.chain([self.setup.observer()]).collect::<Vec<_>>() {
            self.sim.set_config(host, &self.credentials(host)?)?;
        }
        for node in &mut self.nodes {
            node.start_soon(VirtualTime::ZERO, &mut self.rng);
        }
        if let Some(line) = &self.campaign.observe.probe {
            let command = self.setup.helper(line, Phase::Run, 0, NodeId(0))?;
            self.status_poller =
                Some(self.spawn(self.setup.observer(), &command, GuestKind::StatusPoller)?);
        }
        let awaited = self.scenario.has_boot_fault() || self.job.follows_disks;
        self.campaign.nodes().for_each(|node| self.sim.report_io(host(node), awaited));
        let within = self.campaign.system.boot_within;
        if self.await_service(within)? {
            return Ok(true);
        }
        if self.any_fault_fired() {
            while self.next_end() != VirtualTime::NEVER {
                self.advance(self.next_end(), |_| false)?;
                self.poll_steps()?;
            }
            return self.converge(within.max(self.campaign.recovery_bound(self.setup.workload())));
        }
        let nodes = self.campaign.nodes().map(|id| self.boot_clues(id));
        let tails: String = nodes.chain([self.recorder.tail(host_setup::OBSERVER)]).collect();
        let tails = self.describe_waits() + &tails;
        // A client cannot tell a wrong port from servers that never started.
        let listens = self.campaign.nodes().any(|id| self.sim.is_listening(host(id)));
        if let Some(why) = self.argument_error.as_ref().filter(|_| listens) {
            self.misconfigured(&format!("{why}{tails}"))?;
        }
        Err(Abort::Inconclusive(format!(
            "the cluster did not serve within {within} of booting{tails}"
        )))
    }

    /// The lines that follow the message of a failed boot: a part of the node's log, and the latest
    /// calls that it was refused.
    pub fn boot_clues(&self, node: NodeId) -> String {
        let refusals =
            self.sim.refusals(host(node)).iter().map(|refusal| {
                format!("\n  {refusal}. If the log names that feature, turn it off")
            });
        self.recorder.boot_tail(self.sim.now(), node) + &refusals.collect::<String>()
    }

    pub fn await_service(&mut self, deadline: VirtualTime) -> Result<bool, Abort> {
        let had_shell = self.has_had_shell();
        // A node that is yet to start, or to rejoin, is not served by anyone else's answer.
        self.advance(deadline, |driver| {
            driver.nodes.iter().all(|node| !node.is_starting())
                && driver.jobs.iter().all(|job| *job == JobState::Completed)
        })?;
        while self.sim.now() < deadline {
            match self.run_once(Phase::Ready, deadline)? {
                Some(ExitStatus::Code(0)) if self.containers_serve(deadline)? => {
                    self.nodes.iter_mut().for_each(|node| node.joining = false);
                    return Ok(true);
                }
                Some(MISCONFIGURED) => {
                    self.argument_error = Some(self.recorder.last_line(host_setup::OBSERVER));
                }
                Some(_) => self.argument_error = None,
                None => {}
            }
            self.advance(deadline.min(self.sim.now() + RETRY), |_| false)?;
        }
        if self.has_had_shell() && !had_shell {
            let why = "the shell was open during the time in which the cluster had to serve";
            return Err(Abort::Inconclusive(why.into()));
        }
        Ok(false)
    }
}
