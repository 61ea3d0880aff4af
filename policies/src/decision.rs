//! What `decide` answers.

use std::collections::BTreeSet;
use std::fmt;

use faultgate_corpus::fault::{Family, FaultKind};
use faultgate_corpus::record::Slot;
use faultgate_corpus::{Digest, VirtualTime};
use serde::{Deserialize, Serialize};

use crate::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    pub verdict: Verdict,
    /// U.
    pub untested_high_risk: f64,
    /// P, the bound for `estimate_breaks` of `estimate_scenarios`.
    pub p_invariant_break: f64,
    pub estimate_scenarios: u32,
    /// Every estimate scenario but the conclusive ones in which all invariants held.
    pub estimate_breaks: u32,
    /// Scenarios that have a record, without the repeats.
    pub scenarios: u32,
    /// How many of those show nothing.
    pub inconclusive: u32,
    /// Second runs that matched their first.
    pub repeats_matched: u32,
    /// Of all runs, the repeats included.
    pub virtual_seconds: f64,
    /// Among the runs within what `converges` promises.
    pub slowest_convergence: Option<VirtualTime>,
    pub findings: Vec<Group>,
    pub hazards: Vec<Group>,
    /// Why scenarios were inconclusive, the commonest cause first.
    pub doubts: Vec<Inconclusive>,
    pub cells: usize,
    pub untested_cells: Vec<Cell>,
    /// As `name=value`: those with fewer conclusive scenarios than the policy asks for, or none.
    pub untried_probes: Vec<String>,
    pub families_left_out: Vec<Family>,
    /// Kinds of the declared families that are never drawn.
    pub kinds_left_out: Vec<FaultKind>,
    /// Why the verdict is what it is, a sentence each.
    pub reasons: Vec<String>,
    /// What would change it.
    pub remedies: Vec<String>,
}

/// The breaks that share a signature: an invariant and a symptom.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    pub invariant: String,
    pub symptom: String,
    pub count: u32,
    /// The earliest scenario that showed it.
    pub first: Slot,
    /// The scenario with the fewest steps. The remaining fields are about it.
    pub example: Slot,
    pub steps: usize,
    pub detail: String,
    pub trace_hash: Digest,
    /// For a hazard, the probe values and untolerated kinds of fault that make it one.
    pub excuses: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Inconclusive {
    pub why: String,
    pub count: u32,
    pub example: Slot,
}
