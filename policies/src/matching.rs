//! This module pairs each record with the scenario in its slot, and lists every way in which the
//! records fail to be exactly one for each scenario.

use std::collections::BTreeMap;
use std::fmt;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::record::{Phase, Slot};
use faultgate_corpus::search::Stopped;

use crate::plan::Plan;
use crate::results::{IslandSummary, RunResults};
use crate::run::Run;

/// A `Flaw` is a mismatch between the records and the scenarios that should have run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// The slot has no scenario, or the record is of another scenario.
    Foreign(Slot),
    Duplicate(Slot),
    Missing(Slot),
    /// The islands' budgets, or what they ran, do not add up to the search phase.
    SearchSize,
    /// What an island ran does not fit its budget and the reason why it stopped.
    Island(usize),
    /// The campaign is said to have stopped at a finding, and there is none.
    NoFinding(Slot),
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreign(slot) => write!(f, "the record of {slot} is not of a planned scenario"),
            Self::Duplicate(slot) => write!(f, "{slot} has more than one record"),
            Self::Missing(slot) => write!(f, "the record of {slot} is missing"),
            Self::SearchSize => write!(f, "the islands do not add up to the search phase"),
            Self::Island(index) => {
                write!(f, "island {index} did not run its budget, for no reason that holds")
            }
            Self::NoFinding(slot) => {
                write!(f, "the campaign stopped at {slot}, which shows no finding")
            }
        }
    }
}

/// Lists the flaws of a run's records, in a fixed order. A sound bundle has none.
pub fn flaws(campaign: &Campaign, plan: &Plan, results: &RunResults) -> Vec<Flaw> {
    MatchedRecords::new(campaign, plan, results).flaws
}

fn search_flaws(search_budget: u32, results: &RunResults) -> impl Iterator<Item = Flaw> {
    let islands = &results.search.islands;
    let sum =
        |part: fn(&IslandSummary) -> u32| islands.iter().map(part).map(u64::from).sum::<u64>();
    let adds_up = sum(|island| island.budget) == u64::from(search_budget)
        && sum(|island| island.ran) == results.search_phase().count() as u64;
    let fits = |IslandSummary { budget, ran, stopped }: IslandSummary| match stopped {
        Stopped::Budget => ran == budget,
        Stopped::Saturated => (1..=budget).contains(&ran),
        Stopped::Finding => ran <= budget && results.stopped_at.is_some(),
        Stopped::Blast | Stopped::Halted => ran <= budget,
    };
    let unfit = (0..islands.len()).filter(move |index| !fits(islands[*index]));
    unfit.map(Flaw::Island).chain((!adds_up).then_some(Flaw::SearchSize))
}

/// `MatchedRecords` holds a run's records, each paired with its scenario and sorted by its use.
pub struct MatchedRecords<'a> {
    /// The runs in the order of their slots, without `controls` and `repeats`.
    pub runs: Vec<Run<'a>>,
    /// The runs of the control phase. They are kept apart because their breaks are expected.
    pub controls: Vec<Run<'a>>,
    pub flaws: Vec<Flaw>,
    /// The second runs whose facts equal those of their first run.
    pub repeats: Vec<Run<'a>>,
    /// For each second run that differed, the slot of the first run and its own slot.
    pub mismatches: Vec<(Slot, Slot)>,
}

impl<'a> MatchedRecords<'a> {
    pub fn new(campaign: &Campaign, plan: &'a Plan, results: &'a RunResults) -> Self {
        let mut by_slot = BTreeMap::<_, Vec<_>>::new();
        let mut flaws: Vec<_> = search_flaws(plan.search_budget(), results).collect();
        let due = |slot| results.stopped_at.is_none_or(|last| slot <= last);
        let scenarios = results.scenarios(plan);
        let scenario_in = |slot| match scenarios.binary_search_by_key(&slot, |(slot, _)| *slot) {
            Ok(index) => Some(scenarios[index].1),
            Err(_) => plan.scenario(slot),
        };
        for record in &results.records {
            let planned = scenario_in(record.slot).filter(|_| due(record.slot));
            if planned.is_some_and(|scenario| scenario.digest() == record.scenario) {
                by_slot.entry(record.slot).or_default().push(record);
            } else {
                flaws.push(Flaw::Foreign(record.slot));
            }
        }
        let (mut runs, mut repeats, mut mismatches) = (Vec::new(), Vec::new(), Vec::new());
        let mut originals = BTreeMap::<_, Run>::new();
        let mut controls = Vec::new();
        // A control's later tries are due only if they have a record.
        let is_later = |slot: &&Slot| {
            slot.phase == Phase::Control && slot.index as usize >= plan.controls().len()
        };
        let later: Vec<_> = by_slot.keys().filter(is_later).copied().collect();
        for slot in scenarios.iter().map(|(slot, _)| *slot).filter(|slot| due(*slot)).chain(later) {
            let scenario = scenario_in(slot).expect("each of these slots has a scenario");
            let records = by_slot.remove(&slot).unwrap_or_default();
            match records.len() {
                0 => flaws.push(Flaw::Missing(slot)),
                1 => {}
                _ => flaws.push(Flaw::Duplicate(slot)),
            }
            let sole = records.len() == 1;
            for record in records {
                let run = Run { slot, scenario, facts: &record.facts, sole };
                if slot.phase == Phase::Control {
                    controls.push(run);
                    continue;
                } else if run.is_drawn() {
                    originals.insert(record.scenario, run);
                } else if slot.phase == Phase::Repeat
                    && let Some(original) = originals.get(&record.scenario)
                {
                    if original.facts == run.facts {
                        repeats.push(run);
                        continue;
                    }
                    let has_stalled = original.facts.has_stalled() || run.facts.has_stalled();
                    mismatches.extend((!has_stalled).then_some((original.slot, slot)));
                }
                runs.push(run);
            }
        }
        let found = |last: &Slot| runs.iter().any(|r| r.slot == *last && r.has_finding(campaign));
        flaws.extend(results.stopped_at.filter(|last| !found(last)).map(Flaw::NoFinding));
        flaws.sort();
        Self { runs, controls, flaws, repeats, mismatches }
    }

    /// The runs of any phase that had to be ended.
    pub fn runaways(&self) -> impl Iterator<Item = &Run<'a>> {
        self.runs.iter().chain(&self.controls).filter(|run| run.facts.is_runaway())
    }
}
