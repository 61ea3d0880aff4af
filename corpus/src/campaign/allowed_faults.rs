//! The kinds of fault that a campaign allows, and the invariants that they can put to the test.

use super::invariant::{Invariant, InvariantName};
use super::resolved::Campaign;
use crate::fault::{Capabilities, Family, FaultKind};

impl Campaign {
    /// The kinds that a plan may draw, in a fixed order.
    pub fn fault_kinds(&self) -> Vec<FaultKind> {
        self.search_kinds().into_iter().filter(|kind| !kind.is_outside_model()).collect()
    }

    /// Those of `fault_kinds`, and those outside the crash model that the campaign asks for.
    pub fn search_kinds(&self) -> Vec<FaultKind> {
        let (faults, capabilities) = (&self.faults, self.capabilities());
        let allowed = |kind: &FaultKind| {
            faults.families.contains(&kind.family())
                && !faults.except.contains(kind)
                && (!kind.is_outside_model() || faults.outside_model.contains(kind))
                && (faults.max_down > 0 || !kind.takes_node_down())
                && (kind.properties().lacks)(&capabilities).is_none()
        };
        FaultKind::ALL.into_iter().filter(allowed).collect()
    }

    /// What the campaign would need for such a fault to do anything.
    pub fn lacks_for(&self, kind: FaultKind) -> Option<&'static str> {
        (kind.properties().lacks)(&self.capabilities())
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities {
            nodes: self.system.nodes,
            has_rejoin: self.system.rejoin.is_some(),
            has_remove: self.faults.remove.is_some(),
            has_commands: !self.faults.commands.is_empty(),
            has_previous_release: self.has_previous(),
            has_other_values: self.changeable(&self.baseline()).next().is_some(),
            has_tls: self.faults.families.contains(&Family::Identity),
            has_proxy: self.observe.framers.iter().any(|framer| framer.proxied),
        }
    }

    /// Why no scenario of this campaign can put the invariant to the test, if none can.
    pub fn cannot_test(&self, name: InvariantName, settings: &Invariant) -> Option<&'static str> {
        use InvariantName::*;
        let (kinds, nodes) = (self.fault_kinds(), self.system.nodes);
        let drawn = |kind: &FaultKind| kinds.contains(kind);
        let tolerates_some = match name {
            Available => settings.outages().any(|fault| drawn(&fault.kind())),
            _ => settings.tolerates.as_ref().is_none_or(|some| some.iter().any(drawn)),
        };
        match name {
            SingleLeader | LeaderOverlap | ReplicasAgree if nodes == 1 => Some("there is one node"),
            ReplicasAgree if self.entry_nodes() == 1 => Some("the clients talk to one node"),
            Available if settings.down.unwrap_or(1) >= nodes => Some("no node would be left"),
            _ => (!tolerates_some).then_some("no fault that it tolerates is drawn"),
        }
    }
}
