//! The `[faults]` section, which limits the faults that scenarios inject.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::{CommandLine, count, millis, seconds};
use super::parameter::Configuration;
use super::system::Subject;
use crate::VirtualTime;
use crate::fault::{Family, FaultKind};

/// The fault budget and profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Faults {
    /// Each must keep at least one kind that can be drawn.
    pub families: BTreeSet<Family>,
    /// Kinds of the `families` that are never drawn.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except: BTreeSet<FaultKind>,
    /// Kinds outside the crash model that the search may draw too: `rewrite-term`, `bit-flip`
    /// and `truncation`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub outside_model: BTreeSet<FaultKind>,
    /// The most steps in a scenario, 1 to 64, but for those of the guided search.
    #[serde(default = "count::<6>")]
    pub per_scenario: u32,
    /// The most steps in a scenario of the guided search, 1 to 64. It is `per_scenario` if that is
    /// given, and else 12.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_searched_scenario: Option<u32>,
    /// How many nodes may be down at once. A `blackout` is exempt.
    #[serde(default = "count::<1>")]
    pub max_down: u32,
    /// Roles that steps aim at besides single nodes: those of `system.roles`, or observed ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// The least that a step lasts, from 1 ms.
    #[serde(default = "millis::<200>")]
    pub shortest: VirtualTime,
    /// The most that a step lasts, up to an hour, but for those of `tail`.
    #[serde(default = "seconds::<5>")]
    pub longest: VirtualTime,
    /// One drawn scenario in five has a step that lasts from `longest` to this, up to an hour. It
    /// is 60 s unless `longest` is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<VirtualTime>,
    /// Unless this is false, one drawn scenario in eight has a fault while the cluster first boots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub during_boot: Option<bool>,
    /// The steps of a drawn schedule all come within this long of each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<VirtualTime>,
    /// Up to 32 patterns: drawn message faults act only on messages of such a type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
    /// Added to every packet between nodes, in all phases, up to 10 s. State production's here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency: Option<VirtualTime>,
    /// Added to every sync of a node's, in all phases, up to 10 s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync_latency: Option<VirtualTime>,
    /// The values that the cluster ran before this change, where they were others.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub previous: Configuration,
    /// The files that it ran then, if they were others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub previous_binaries: Vec<Subject>,
    /// Parameters that may not differ between nodes, or change after the first boot.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub uniform: BTreeSet<String>,
    /// What an operator may do to a running node, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commands: BTreeMap<String, CommandLine>,
    /// Takes a running node out of the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remove: Option<CommandLine>,
}
