//! Applies and undoes the effect of a step's fault.
//!
//! A fault describes its effect as verbs and an impairment. This module turns those into calls to
//! the supervisor, and knows no kind of fault.

use faultgate_corpus::NodeId;
use faultgate_corpus::fault::{self, Ending, Fault, Firing, Shape, Verb};
use faultgate_corpus::scenario::Step;
use faultgate_sim::{Abort, Corruption, HostId, Impairment, MessageFault, Refusal};

use crate::driver::Driver;
use crate::identity::CERTIFICATE;
use crate::network::{host, links};
use crate::state::CommandState;

/// Whether the fault keeps its nodes from starting until its step ends. A rolling restart does
/// not, since it holds each node only for that node's turn.
pub fn holds_nodes(fault: Fault) -> bool {
    fault.kind().stops_nodes() && fault.effect().roll.is_none()
}

impl Driver<'_> {
    /// Applies a step to its target. The step may go on waiting instead, if a verb says so.
    pub fn apply(&mut self, index: usize, target: NodeId) -> Result<(), Abort> {
        let step = &self.scenario.steps[index];
        let effect = step.fault.effect();
        let roles = self.campaign.nodes().zip(&self.nodes);
        self.steps[index].roles = roles.filter_map(|(id, n)| Some((id, n.role.clone()?))).collect();
        let mut nodes = vec![target];
        if step.fault.kind().properties().hits_every_node {
            // Disk faults that still wait for a call would keep their nodes from starting.
            for other in 0..self.steps.len() {
                if self.steps[other].is_armed() {
                    self.end(other)?;
                }
            }
            nodes = self.campaign.nodes().collect();
        }
        for &node in &nodes {
            if !self.carry_out(effect.start, index, node)? {
                return Ok(());
            }
        }
        if let Some(roll) = effect.roll {
            nodes = self.begin_roll(roll, index, target);
        }
        if holds_nodes(step.fault) {
            nodes.iter().for_each(|node| self.nodes[node.index()].holds += 1);
        }
        let (now, count) = (self.sim.now(), self.campaign.system.nodes);
        let impairment = effect.impairment.map(|it| translate(it, step, host(target), count));
        let state = &mut self.steps[index];
        (state.nodes, state.applied) = (nodes, Some(now));
        state.impairment = impairment.map(|impairment| self.sim.impair(impairment));
        match effect.fires {
            Firing::AtOnce => self.fire(index),
            Firing::OnContact => state.began = Some(now),
            Firing::Armed => {}
        }
        if effect.ends == Ending::AtOnce {
            self.steps[index].ended = Some(now);
        }
        Ok(())
    }

    /// Carries out the verbs of the armed steps that wait for this node, which is about to sync.
    pub fn before_sync(&mut self, node: NodeId) -> Result<(), Abort> {
        for (index, step) in self.scenario.steps.iter().enumerate() {
            let (state, verbs) = (&self.steps[index], step.fault.effect().before_sync);
            if !verbs.is_empty()
                && state.nodes == [node]
                && state.is_armed()
                && self.sim.has_unsynced_data(host(node))?
            {
                self.carry_out(verbs, index, node)?;
            }
        }
        Ok(())
    }

    /// Ends a step, and undoes its effect.
    pub fn end(&mut self, index: usize) -> Result<(), Abort> {
        let fault = self.scenario.steps[index].fault;
        let (effect, state) = (fault.effect(), &mut self.steps[index]);
        state.ended = Some(self.sim.now());
        if effect.ends != Ending::AtHeal {
            state.impairment.into_iter().for_each(|impairment| self.sim.repair(impairment));
            if state.fired.is_some() {
                self.note(format!("step {} ends", index + 1));
            }
        }
        self.abandon_command(index)?;
        for node in self.steps[index].nodes.clone() {
            self.carry_out(effect.end, index, node)?;
            self.nodes[node.index()].holds -= u32::from(holds_nodes(fault));
        }
        Ok(())
    }

    /// Carries out a step's verbs on one node. Returns false if the step has to go on waiting.
    fn carry_out(&mut self, verbs: &[Verb], index: usize, id: NodeId) -> Result<bool, Abort> {
        for &verb in verbs {
            let (now, node) = (self.sim.now(), &mut self.nodes[id.index()]);
            match verb {
                Verb::Kill => self.crash(id, index)?,
                Verb::Terminate => {
                    node.process.terminating = true;
                    node.guest.map_or(Ok(()), |guest| self.sim.terminate(guest))?;
                }
                Verb::CutPower => self.cut_power(id, index, false)?,
                Verb::CutPowerAndTear => self.cut_power(id, index, true)?,
                Verb::Wipe => self.wipe(id)?,
                Verb::FlipBit => self.corrupt(id, Corruption::BitFlip)?,
                Verb::Truncate => self.corrupt(id, Corruption::Truncation)?,
                Verb::Pause | Verb::Resume => {
                    node.paused = verb == Verb::Pause;
                    self.sim.set_paused(host(id), node.paused);
                }
                Verb::StaggerStart => node.start_soon(now, &mut self.rng),
                Verb::ResetConnections => _ = self.sim.reset_connections(host(id)),
                Verb::ResetConnectionsOrWait => {
                    if self.sim.reset_connections(host(id)) == 0 {
                        return Ok(false);
                    }
                }
                Verb::RenewCertificate => self.reissue(id, false)?,
                Verb::ExpireCertificate => self.reissue(id, true)?,
                Verb::RunCommand => self.steps[index].command = CommandState::Due(now),
                Verb::ExpectDeparture => (node.process.terminating, node.lacks_copy) = (true, true),
                Verb::Fire => self.fire(index),
            }
        }
        Ok(true)
    }
}

/// The supervisor's form of a step's impairment, on the host `at` in a cluster of so many nodes.
fn translate(impairment: fault::Impairment, step: &Step, at: HostId, nodes: u8) -> Impairment {
    use fault::Impairment::*;
    let messages = |tamper| Impairment::Messages(at, step.only.clone().unwrap_or_default(), tamper);
    match impairment {
        CutLinks(shape) => Impairment::Cut(links(nodes, at, shape)),
        DelayLinks(by) => Impairment::Delay(links(nodes, at, Shape::Full), by),
        LosePackets(percent) => Impairment::Loss(links(nodes, at, Shape::Full), percent),
        DelaySyncs(by) => Impairment::SlowSync(at, by),
        FailDisk => Impairment::IoError(at),
        FillDisk => Impairment::DiskFull(at),
        DelayThreads(by) => Impairment::SlowThreads(at, by),
        StallThread => Impairment::Stall(at),
        FailOpens(percent) => Impairment::FileLimit(at, percent),
        ShiftClock(millis) => Impairment::ClockOffset { host: at, millis },
        DriftClock(percent) => Impairment::ClockRate { host: at, percent },
        DelayMessages(by) => messages(MessageFault::Delay(by)),
        DropMessages => messages(MessageFault::Drop),
        DuplicateMessages => messages(MessageFault::Duplicate),
        AddToTerm(by) => messages(MessageFault::AddToTerm(by)),
        FailRequests => messages(MessageFault::Refuse(Refusal::Fail)),
        ResetRequests => messages(MessageFault::Refuse(Refusal::Reset)),
        WatchCertificate => Impairment::Replaced(at, format!("/config/{CERTIFICATE}")),
    }
}
