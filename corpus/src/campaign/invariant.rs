//! The `[invariants]` section.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommandLine;
use crate::VirtualTime;
use crate::fault::FaultKind;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum InvariantName {
    Linearizable,
    NoLostWrite,
    SingleLeader,
    MonotonicCommit,
    ReplicasAgree,
    Converges,
    NoCrash,
    /// The programs' own. A failed one is a break even in a campaign that does not name this.
    Assertions,
    LeaderOverlap,
    BoundedStaleness,
    StreamIntact,
    TotalConserved,
    UniqueInserts,
    LeasesHonoured,
    Checker,
}

crate::text_form::display_as_in_files!(InvariantName);

impl InvariantName {
    /// Those that judge what clients saw, and so suit some workloads and not others.
    pub const OF_HISTORY: [Self; 8] = [
        Self::Linearizable,
        Self::NoLostWrite,
        Self::BoundedStaleness,
        Self::StreamIntact,
        Self::TotalConserved,
        Self::UniqueInserts,
        Self::LeasesHonoured,
        Self::Checker,
    ];

    pub fn judges_history(self) -> bool {
        Self::OF_HISTORY.contains(&self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invariant {
    /// The kinds of fault under which the system promises this; by default all within the crash
    /// model. A break after another kind fired is a hazard. Some invariant must tolerate some kind
    /// that can be drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerates: Option<BTreeSet<FaultKind>>,
    /// Steps of work after which the check answers unknown; by default 100,000,000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<u64>,
    /// The bound of an invariant that has one, such as how soon after the heal every node serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<VirtualTime>,
    /// Only for `linearizable`: a model of `faultgate check`; `key-value` if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Only for `checker`, which needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandLine>,
}
