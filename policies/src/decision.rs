//! A decision is the verdict on a campaign, with every figure and sentence that explains it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::fault::{Family, FaultKind};
use faultgate_corpus::record::{Excuse, Slot};
use serde::{Deserialize, Serialize};

use crate::assurance::Assurance;
use crate::cells::{Cell, Row};
use crate::claims::Claim;
use crate::debt::Debt;
use crate::deployment::Deployment;
use crate::groups::Group;
use crate::replays::ReplayResult;
use crate::results::LeftOut;
use crate::scope::Scope;
use crate::search::SearchFigures;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Ship,
    Block,
    /// Evidence that should exist does not. It never ships.
    Undecided,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A `Decision` is what `decide` returns. Its serialized form is the output of `run --json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    pub verdict: Verdict,
    /// U.
    pub untested_high_risk: f64,
    /// P, the bound for `estimate_breaks` of `estimate_scenarios`.
    pub p_invariant_break: f64,
    /// P if waived and inherited breaks counted too.
    pub p_with_pardoned: f64,
    /// P speaks of the boots that were drawn. This bound speaks of any boot, and equals P unless
    /// scenarios have shared boots.
    pub p_any_boot: f64,
    /// The independent groups of estimate scenarios, each with a boot to share.
    pub estimate_groups: u32,
    pub estimate_scenarios: u32,
    /// Every estimate scenario but the conclusive ones in which nothing broke that is not pardoned.
    pub estimate_breaks: u32,
    /// Scenarios that have a record, without the repeats.
    pub scenarios: u32,
    /// The number of those scenarios that were inconclusive.
    pub inconclusive: u32,
    /// Second runs that matched their first.
    pub repeats_matched: u32,
    /// The virtual time of all runs, including the repeats.
    pub virtual_seconds: f64,
    /// The longest convergence time among the runs whose faults `converges` tolerates.
    pub slowest_convergence: Option<VirtualTime>,
    pub convergence_debt: Option<Debt>,
    pub scope: Scope,
    /// The declared invariants, those of the main workload first.
    pub invariants: Vec<Claim>,
    /// `None` for evidence from before there were controls.
    pub controls: Option<ControlFigures>,
    /// How often each excuse kept something from being a break.
    pub excused: BTreeMap<Excuse, u32>,
    pub assurance: Assurance,
    /// All findings, including the waived and inherited ones and the hazards that the policy
    /// promotes.
    pub findings: Vec<Group>,
    pub hazards: Vec<Group>,
    /// Why scenarios were inconclusive, the commonest cause first, but those that had to be ended
    /// before all others.
    pub doubts: Vec<Inconclusive>,
    /// For each parameter, the values under which a fault fired in a conclusive scenario.
    pub tested_values: BTreeMap<String, BTreeSet<String>>,
    pub cells: usize,
    pub untested_cells: Vec<Cell>,
    #[serde(skip)]
    pub map: Vec<Row>,
    /// Cells that count as tested only because the model shows their value irrelevant.
    pub excused_cells: usize,
    pub replays: Vec<ReplayResult>,
    pub not_replayed: Vec<LeftOut>,
    pub search: Option<SearchFigures>,
    /// Assertions that some record names, and no conclusive one on `ship` values met.
    pub unmet_goals: Vec<String>,
    /// As `name=value`: those with fewer conclusive scenarios than the policy asks for, or none.
    pub untried_probes: Vec<String>,
    pub families_left_out: Vec<Family>,
    /// Kinds of the declared families that are never drawn.
    pub kinds_left_out: Vec<FaultKind>,
    pub deployed: Option<Deployment>,
    /// Why the verdict is what it is, a sentence each.
    pub reasons: Vec<String>,
    /// What would change it.
    pub remedies: Vec<String>,
}

impl Decision {
    /// How many causes of inconclusive scenarios get an example.
    pub const EXPLAINED_DOUBTS: usize = 3;

    /// The runs that a bundle explains with a scenario file, a history and logs.
    pub fn examples(&self) -> BTreeSet<Slot> {
        let breaks = self.findings.iter().chain(&self.hazards).map(|group| group.example);
        let doubts = self.doubts.iter().take(Self::EXPLAINED_DOUBTS).map(|doubt| doubt.example);
        let misses = self.invariants.iter().filter_map(|claim| Some(claim.misses().next()?.slot));
        breaks.chain(doubts).chain(misses).collect()
    }
}

/// `ControlFigures` gives the size and the cost of the control phase.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ControlFigures {
    pub scenarios: u32,
    /// Their share of the supervised calls of the whole campaign.
    pub cost: f64,
}

/// `Inconclusive` counts the scenarios that were inconclusive for one reason, and names the first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Inconclusive {
    pub why: String,
    pub count: u32,
    pub example: Slot,
    /// They had to be ended, which keeps the campaign from shipping.
    pub is_runaway: bool,
}
