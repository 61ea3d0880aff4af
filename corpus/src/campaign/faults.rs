//! The `[faults]` section, and the kinds of fault that it allows.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Campaign, count, millis, seconds};
use crate::VirtualTime;
use crate::fault::{Family, FaultKind};

/// The fault budget and profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Faults {
    pub families: BTreeSet<Family>,
    /// Kinds of those families that are never drawn.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except: BTreeSet<FaultKind>,
    /// Kinds outside the crash model that the search may draw too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub outside_model: BTreeSet<FaultKind>,
    /// The most steps in a scenario.
    #[serde(default = "count::<6>")]
    pub per_scenario: u32,
    #[serde(default = "count::<1>")]
    pub max_down: u32,
    /// Roles that steps aim at, besides single nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    #[serde(default = "millis::<200>")]
    pub shortest: VirtualTime,
    #[serde(default = "seconds::<5>")]
    pub longest: VirtualTime,
}

impl Campaign {
    /// The kinds that a plan may draw, in a fixed order.
    pub fn fault_kinds(&self) -> Vec<FaultKind> {
        self.search_kinds().into_iter().filter(|kind| !kind.is_outside_model()).collect()
    }

    /// Those of `fault_kinds`, and those outside the crash model that the campaign asks for.
    pub fn search_kinds(&self) -> Vec<FaultKind> {
        let faults = &self.faults;
        let allowed = |kind: &FaultKind| {
            faults.families.contains(&kind.family())
                && !faults.except.contains(kind)
                && (!kind.is_outside_model() || faults.outside_model.contains(kind))
                && (faults.max_down > 0 || !kind.takes_node_down())
                && (self.system.nodes > 1 || !needs_peers(*kind))
                && (self.system.nodes > 1 && self.system.rejoin.is_some()
                    || *kind != FaultKind::Wipe)
        };
        FaultKind::ALL.into_iter().filter(allowed).collect()
    }
}

fn needs_peers(kind: FaultKind) -> bool {
    matches!(kind, FaultKind::Partition | FaultKind::Delay | FaultKind::Loss)
        || kind.family() == Family::Message
}
