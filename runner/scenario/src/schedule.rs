//! The schedule of faults: when each step's trigger comes, which node it hits, and when it ends.

use faultgate_corpus::campaign::Compose;
use faultgate_corpus::record::Fired;
use faultgate_corpus::scenario::{Moment, Step, Target, Trigger};
use faultgate_corpus::{NodeId, VirtualTime};
use faultgate_sim::{Abort, ImpairmentId};

use crate::driver::Driver;
use crate::effects::holds_nodes;
use crate::network::host;

impl Driver<'_> {
    pub fn begin_faults(&mut self) {
        self.began = Some(self.sim.now());
        self.faulting_since = self.began;
        let wanted = self.job.needs_io_points();
        self.campaign.nodes().for_each(|node| self.sim.report_io(host(node), wanted));
    }

    /// Ends the steps that have lasted, applies those that are due, and says when to look again.
    pub fn poll_steps(&mut self) -> Result<VirtualTime, Abort> {
        let now = self.sim.now();
        for index in 0..self.steps.len() {
            if self.end_time(index).is_some_and(|end| end <= now) {
                self.end(index)?;
            }
        }
        let Some(since) = self.faulting_since else { return Ok(self.next_end()) };
        // A step that waits for a node must find it started.
        self.poll_nodes()?;
        let mut next = VirtualTime::NEVER;
        for index in 0..self.steps.len() {
            match self.due_time(index, since) {
                Some(due) if due > now => next = next.min(due),
                Some(_) => self.try_apply(index, None)?,
                None => {}
            }
            next = next.min(self.end_time(index).unwrap_or(next)).min(self.poll_command(index)?);
        }
        Ok(next)
    }

    /// When the first of the steps that are in force ends.
    pub fn next_end(&self) -> VirtualTime {
        let ends = (0..self.steps.len()).filter_map(|index| self.end_time(index));
        ends.min().unwrap_or(VirtualTime::NEVER)
    }

    /// Whether any fault has fired.
    pub fn any_fault_fired(&self) -> bool {
        self.steps.iter().any(|step| step.fired.is_some())
    }

    /// The step that this one takes over from.
    fn predecessor(&self, index: usize) -> Option<usize> {
        index.checked_sub(1).filter(|_| self.scenario.steps[index].takes_over)
    }

    /// The time from which a step may come, if that is known. A step that takes over waits until
    /// its predecessor has ended, or has lasted `faults.shortest`.
    pub fn free_from(&self, index: usize) -> Option<VirtualTime> {
        match self.predecessor(index).map(|before| &self.steps[before]) {
            _ if !self.steps[index].is_waiting() => None,
            Some(before) => before.ended.or(Some(before.applied? + self.campaign.faults.shortest)),
            None => Some(VirtualTime::ZERO),
        }
    }

    fn due_time(&self, index: usize, since: VirtualTime) -> Option<VirtualTime> {
        let due = match self.scenario.steps[index].when {
            Trigger::Time { at } => since + at,
            Trigger::Step { step, moment: Moment::Began, delay } => {
                self.steps[step - 1].began? + delay
            }
            Trigger::Step { step, moment: Moment::Ended, delay } => {
                self.steps[step - 1].ended? + delay
            }
            Trigger::Io { .. }
            | Trigger::Log { .. }
            | Trigger::Point { .. }
            | Trigger::Boot { .. } => return None,
        };
        Some(due.max(self.free_from(index)?))
    }

    fn end_time(&self, index: usize) -> Option<VirtualTime> {
        let (state, lasts) = (&self.steps[index], self.scenario.steps[index].lasts);
        match state.began {
            _ if state.ended.is_some() => None,
            Some(began) => Some(began + lasts),
            // A disk fault that touches nothing must not use up `max_down` for ever.
            None => Some(state.applied? + lasts.max(self.campaign.faults.longest)),
        }
    }

    pub fn is_target(&self, target: &Target, node: NodeId) -> bool {
        match target {
            Target::Any | Target::Same => true,
            Target::Node(target) => *target == node,
            Target::Role(role) => {
                self.nodes[node.index()].role.as_ref() == Some(role)
                    || self
                        .campaign
                        .system
                        .roles
                        .get(role)
                        .is_some_and(|fixed| fixed.nodes.contains(&node))
            }
        }
    }

    /// Whether `max_down` has room for this node, once one hold on each of `freed` has ended.
    pub fn may_stop(&self, id: NodeId, freed: &[NodeId]) -> bool {
        let comes_up = |id: &NodeId| {
            let node = &self.nodes[id.index()];
            freed.contains(id) && node.holds == 1 && !node.joining
        };
        let others = self.campaign.nodes().filter(|other| *other != id && !comes_up(other));
        let down = others.filter(|other| self.nodes[other.index()].is_down()).count();
        self.nodes[id.index()].holds == 0 && down < self.campaign.faults.max_down as usize
    }

    fn may_hit(&self, index: usize, id: NodeId, freed: &[NodeId]) -> bool {
        let (fault, node) = (self.scenario.steps[index].fault, &self.nodes[id.index()]);
        let hits_all = fault.kind().properties().hits_every_node;
        let mut installed = self.campaign.compose.iter().flat_map(Compose::installed_nodes);
        if self.booted.is_none() && installed.any(|node| hits_all || node == id) {
            return false;
        } else if hits_all {
            return self.nodes.iter().any(|node| node.guest.is_some());
        }
        // No system promises to survive losing a second copy before the first is replaced.
        let mut others = self.nodes.iter().enumerate().filter(|(at, _)| *at != id.index());
        let is_second = others.any(|(_, it)| it.lacks_copy || it.is_corrupt);
        if fault.effect().spoils_copy() && (node.joining || is_second) {
            return false;
        }
        node.is_live() && (!fault.kind().takes_node_down() || self.may_stop(id, freed))
    }

    /// Applies a step whose trigger has come to `node`, or else to one of its targets, if it may.
    pub fn try_apply(&mut self, index: usize, node: Option<NodeId>) -> Result<(), Abort> {
        let Step { when, on: target, .. } = &self.scenario.steps[index];
        let mut nodes = match (when, target) {
            (Trigger::Step { step, .. }, Target::Same) => self.steps[step - 1].nodes.clone(),
            _ => self.campaign.nodes().collect(),
        };
        nodes.retain(|&id| node.map_or(self.is_target(target, id), |node| node == id));
        let before = self.predecessor(index).filter(|&before| self.steps[before].ended.is_none());
        let held = before.filter(|&before| holds_nodes(self.scenario.steps[before].fault));
        let freed = held.map(|before| self.steps[before].nodes.clone()).unwrap_or_default();
        nodes.retain(|&id| self.may_hit(index, id, &freed));
        let node = match nodes[..] {
            [] => return Ok(()),
            [only] => only,
            _ => *self.rng.pick(&nodes),
        };
        if let Some(before) = held.filter(|_| holds_nodes(self.scenario.steps[index].fault)) {
            // The node that it held is up again before another goes down.
            self.end(before)?;
            self.poll_nodes()?;
            if !self.may_hit(index, node, &[]) {
                return Ok(());
            }
        }
        self.apply(index, node)?;
        let replaced =
            |&before: &usize| !self.steps[index].is_waiting() && self.steps[before].ended.is_none();
        before.filter(replaced).map_or(Ok(()), |before| self.end(before))
    }

    pub fn touched(&mut self, impairment: ImpairmentId) {
        if let Some(index) = self.steps.iter().position(|step| step.impairment == Some(impairment))
        {
            self.fire(index);
        }
    }

    pub fn fire(&mut self, index: usize) {
        let (step, at) = (&self.scenario.steps[index], self.sim.now());
        let (fault, state) = (step.fault, &mut self.steps[index]);
        if state.fired.is_some() {
            return;
        }
        let nodes = state.nodes.clone();
        let names: Vec<_> = nodes.iter().map(NodeId::to_string).collect();
        state.began.get_or_insert(at);
        let roles = state.roles.clone();
        state.fired = Some(Fired { step: index + 1, kind: fault.kind(), at, nodes, roles });
        self.note(format!("step {}: {} on {}", index + 1, step.action(), names.join(", ")));
    }

    /// Undoes every fault, and has every node that is not running start.
    pub fn heal(&mut self) -> Result<(), Abort> {
        self.note("the heal");
        self.sim.renew_pace();
        self.faulting_since = None;
        for index in 0..self.steps.len() {
            if !self.steps[index].is_waiting() && self.steps[index].ended.is_none() {
                self.end(index)?;
            }
            self.steps[index]
                .impairment
                .into_iter()
                .for_each(|impairment| self.sim.repair(impairment));
        }
        for (id, node) in self.campaign.nodes().zip(&mut self.nodes) {
            self.sim.report_io(host(id), self.job.follows_disks);
            if node.guest.is_none() {
                node.start_at.get_or_insert(self.sim.now());
            }
        }
        Ok(())
    }
}
