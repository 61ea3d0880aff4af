//! What follows the decision and cannot change it: explaining, shrinking, and feeding the corpus.

use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::entry::Signature;
use faultgate_corpus::model::Model;
use faultgate_corpus::record::{Details, Facts, Phase, Slot};
use faultgate_corpus::scenario::Scenario;
use faultgate_policies::{Group, Planned, shows_finding};
use faultgate_search::{Covered, Harvest};

use super::{Order, Outcome, Phases};
use crate::{CodeMap, Job, Kept, Offer, Reduced, Rig, SetupError, reduce};

/// All breaks together get this many times the shrinking budget of one.
const SHRUNK_IN_FULL: u32 = 8;

type Note<'a> = &'a mut dyn FnMut(String);

/// What a bundle holds for people, beside the records.
#[derive(Default)]
pub struct Account {
    /// Of the decision's examples.
    pub details: BTreeMap<Slot, Details>,
    /// Examples whose second run failed or went differently, a sentence each.
    pub troubles: Vec<String>,
    /// One for each finding and hazard, under its example.
    pub reduced: BTreeMap<Slot, Vec<Reduced>>,
    pub coverage: Coverage,
    /// With this run's observations.
    pub model: Model,
    /// Each entry of the corpus that this campaign cannot run, and why.
    pub left_out: Vec<(String, String)>,
}

/// Fault-handling coverage.
#[derive(Default)]
pub struct Coverage {
    /// How many places were reached in each function.
    pub functions: BTreeMap<String, usize>,
    pub logs: BTreeSet<String>,
}

impl Coverage {
    pub fn places(&self) -> usize {
        self.functions.values().sum()
    }
}

impl Account {
    /// A group's smallest case, after its position among those of the same example.
    pub fn reduction(&self, group: &Group) -> Option<(usize, &Reduced)> {
        let mut all = self.reduced.get(&group.example)?.iter().enumerate();
        all.find(|(_, reduced)| reduced.signature == signature(group))
    }
}

fn signature(group: &Group) -> Signature {
    Signature { invariant: group.invariant.clone(), symptom: group.symptom.clone() }
}

impl Outcome {
    fn run_of(&self, slot: Slot) -> (&Scenario, &Facts) {
        let index = self.records.binary_search_by_key(&slot, |record| record.slot).ok();
        let facts = index.map(|index| &self.records[index].facts);
        self.plan.scenario(slot).zip(facts).expect("an example is a planned scenario's record")
    }
}

impl Phases<'_> {
    pub(super) fn account(&self, outcome: &Outcome, harvests: Vec<Harvest>, note: Note) -> Account {
        let (mut covered, mut observed, mut seeds) = (BTreeSet::new(), Model::default(), vec![]);
        for harvest in harvests {
            covered.extend(harvest.coverage);
            observed.absorb(harvest.model);
            seeds.extend(harvest.seeds);
        }
        let mut account = Account {
            reduced: self.shrink(outcome, note),
            coverage: self.name(covered, note),
            model: outcome.plan.model().clone(),
            left_out: self.left_out.clone(),
            ..Account::default()
        };
        account.model.absorb(observed.clone());
        self.explain(outcome, &mut account);
        if let Err(error) = self.feed(outcome, &account, &seeds, observed, note) {
            note(format!("the corpus was not brought up to date: {error}"));
        }
        account
    }

    /// Runs the examples again for their histories and logs, which no other run keeps.
    fn explain(&self, outcome: &Outcome, account: &mut Account) {
        let Order { campaign, image, jobs, .. } = self.order;
        let examples = outcome.decision.examples();
        let job = |slot: &Slot| Job {
            details: true,
            ..Job::new(campaign, outcome.run_of(*slot).0, image)
        };
        let results = Job::run_on(jobs, examples.iter().map(job).collect());
        for (slot, result) in examples.into_iter().zip(results) {
            let trouble = match result {
                Ok(again) if again.facts == *outcome.run_of(slot).1 => {
                    account.details.extend(again.details.map(|details| (slot, details)));
                    continue;
                }
                Ok(_) => format!("scenario {slot} went differently a second time"),
                Err(abort) => format!("scenario {slot} could not be run a second time: {abort}"),
            };
            account.troubles.push(trouble);
        }
    }

    fn shrink(&self, outcome: &Outcome, note: Note) -> BTreeMap<Slot, Vec<Reduced>> {
        let Order { campaign, image, jobs, shrink, .. } = self.order;
        let rig = Rig { campaign, image, jobs };
        let mut left = if outcome.halt.is_some() { 0 } else { shrink * SHRUNK_IN_FULL };
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for group in outcome.decision.findings.iter().chain(&outcome.decision.hazards) {
            let within =
                |budget| reduce(rig, outcome.run_of(group.example), &signature(group), budget);
            let Group { invariant, symptom, .. } = group;
            let budget = shrink.min(left);
            if budget > 0 {
                note(format!("shrinking {invariant}: {symptom}"));
            }
            let reduced = within(budget)
                .inspect_err(|abort| note(format!("shrinking stopped: {abort}")))
                .ok();
            left -= reduced.as_ref().map_or(budget, |reduced| reduced.spent.min(budget));
            // With other steps gone, one that is not tolerated may come to fire.
            let reduced = reduced
                .filter(|reduced| !group.excuses.is_empty() || self.is_finding(group, reduced))
                .unwrap_or_else(|| within(0).expect("it runs nothing"));
            all.entry(group.example).or_default().push(reduced);
        }
        all
    }

    fn is_finding(&self, group: &Group, reduced: &Reduced) -> bool {
        let mut facts = reduced.facts.clone();
        facts.invariants.retain(|name, _| *name == group.invariant);
        let planned = Planned { slot: group.example, scenario: reduced.scenario.clone() };
        shows_finding(self.order.campaign, &planned, &facts)
    }

    fn name(&self, covered: BTreeSet<Covered>, note: Note) -> Coverage {
        let map = (covered.iter().any(|item| matches!(item, Covered::Code(_))))
            .then(|| CodeMap::of(self.order.campaign, self.order.image))
            .and_then(|map| map.map_err(|e| note(format!("cannot name functions: {e}"))).ok());
        let mut coverage = Coverage::default();
        for item in covered {
            match item {
                Covered::Log(template) => _ = coverage.logs.insert(template),
                Covered::Code(place) => {
                    let function = map.as_ref().map_or("(unnamed)", |map| map.function(place));
                    *coverage.functions.entry(function.into()).or_default() += 1;
                }
            }
        }
        coverage
    }

    fn feed(
        &self,
        Outcome { decision, .. }: &Outcome,
        account: &Account,
        seeds: &[Scenario],
        observed: Model,
        note: Note,
    ) -> Result<(), SetupError> {
        let (corpus, origin) = (&self.corpus, self.origin);
        let source = self.order.source(origin);
        for group in decision.findings.iter().chain(&decision.hazards) {
            // A hazard that still breaks without its excuses is kept too, and blocks from then on.
            let reduced = account.reduction(group).map(|(_, reduced)| reduced);
            let Some(reduced) = reduced.filter(|it| self.is_finding(group, it)) else { continue };
            if !group.excuses.is_empty() {
                note(format!("a hazard shrank to a finding: {}", reduced.sentence));
            }
            let replayed = group.first.phase == Phase::Replay;
            if let Kept::New(id) = corpus.keep(source, Offer::Finding { reduced, replayed })? {
                note(format!("later campaigns will replay {}", corpus.path(&id).display()));
            }
        }
        for replay in decision.replays.iter().filter(|replay| !replay.finding) {
            let Some(why) = replay.standing.doubt() else { continue };
            corpus.change(&replay.name, |entry| {
                if entry.is_live() {
                    (entry.about.retired, entry.about.retired_by) =
                        (Some(why.into()), Some(origin));
                }
                Ok(())
            })?;
            note(format!("retired the seed {}, which is {why}", replay.name));
        }
        for seed in seeds {
            corpus.keep(source, Offer::Seed(seed))?;
        }
        corpus.learn(observed)
    }
}
