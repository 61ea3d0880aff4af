//! Rediscoveries. A rediscovery is a run that fails only in ways in which earlier runs have.
//!
//! It finds nothing, and its failure often hides others: a cluster that never serves again has no
//! final reads. So the search turns away from the kinds of fault that lead to rediscoveries.

use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::entry::Signature;
use faultgate_corpus::fault::FaultKind;
use faultgate_corpus::record::Facts;

#[derive(Default)]
pub struct Rediscoveries {
    failures: BTreeSet<Signature>,
    /// For each kind, how many runs it has fired in, and how many of those were rediscoveries.
    counts: BTreeMap<FaultKind, (u32, u32)>,
}

impl Rediscoveries {
    pub fn add_run(&mut self, facts: &Facts) {
        let before = self.failures.len();
        self.failures.extend(facts.breaks().map(Signature::of));
        let is_rediscovery = facts.breaks().next().is_some() && self.failures.len() == before;
        for kind in BTreeSet::from_iter(facts.fired.iter().map(|fired| fired.kind)) {
            let (runs, rediscoveries) = self.counts.entry(kind).or_default();
            *runs += 1;
            *rediscoveries += u32::from(is_rediscovery);
        }
    }

    /// The chance that a run with this kind of fault is no rediscovery. It is never 0.
    pub fn chance_of_none(&self, kind: FaultKind) -> f64 {
        let (runs, rediscoveries) = self.counts.get(&kind).copied().unwrap_or_default();
        1.0 - f64::from(rediscoveries) / f64::from(runs + 1)
    }
}
