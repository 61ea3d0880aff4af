//! Artifacts are the parts of a bundle that explain a decision to people. The verdict does not
//! depend on them.

use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::Digest;
use faultgate_corpus::explanation::Explanation;
use faultgate_corpus::model::Model;
use faultgate_corpus::record::{Details, Slot};
use faultgate_policies::Group;
use faultgate_scenario::SnapshotCounts;

use crate::coverage::Coverage;
use crate::reduce::Reduced;

/// `Artifacts` holds the histories, logs, shrunk scenarios and coverage of a campaign.
#[derive(Default)]
pub struct Artifacts {
    /// The history and logs of each of the decision's examples.
    pub details: BTreeMap<Slot, Details>,
    /// The trace's marks of each example that broke and of each shrunk scenario, by its trace hash.
    pub marks: BTreeMap<Digest, String>,
    /// A sentence for each example whose second run failed or went differently.
    pub rerun_problems: Vec<String>,
    /// The shrunk scenario of each finding and hazard, under the slot of its example.
    pub reduced: BTreeMap<Slot, Vec<Reduced>>,
    /// The further causes of findings, beyond those of their examples.
    pub causes: Vec<Cause>,
    /// Each after the slot of its finding's example. It is of the shrunk scenario.
    pub explanations: Vec<(Slot, Explanation)>,
    pub coverage: Coverage,
    /// For each island, its coverage after each scenario.
    pub growth: Vec<Vec<u32>>,
    /// The dependency model, with this run's observations added.
    pub model: Model,
    /// The corpus's frontier, with this run's coverage.
    pub frontier: BTreeMap<String, usize>,
    /// What was left out of learning, each with the reason.
    pub unlearned: Vec<String>,
    /// The files of the mounts that guests opened or ran.
    pub opened: BTreeSet<String>,
    /// Of the phases and of all shrinking.
    pub snapshots: SnapshotCounts,
}

/// A `Cause` is a shrunk scenario that shows a finding without what the finding's example needs.
pub struct Cause {
    /// The scenario that it was shrunk from.
    pub slot: Slot,
    pub reduced: Reduced,
    /// The finding's scenarios that have what it needs, and what no earlier cause needs.
    pub count: u32,
}

impl Artifacts {
    pub fn causes_of<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a Cause> {
        let is_its = |it: &&Cause| {
            it.reduced.signature == group.signature() && group.slots.contains(&it.slot)
        };
        self.causes.iter().filter(is_its)
    }

    /// Returns a group's shrunk scenario, and its position among those that have the same example.
    pub fn reduction(&self, group: &Group) -> Option<(usize, &Reduced)> {
        let mut all = self.reduced.get(&group.example)?.iter().enumerate();
        all.find(|(_, reduced)| reduced.signature == group.signature())
    }
}
