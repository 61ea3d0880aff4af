//! Each finding, hazard and cause of inconclusive runs has one scenario as its example. These
//! methods run the examples again for their histories and logs, and shrink them.

use std::collections::BTreeMap;

use faultgate_corpus::record::{Facts, Slot};
use faultgate_policies::Group;
use faultgate_scenario::{Execution, Job};
use faultgate_sim::Abort;

use super::{CampaignRunner, Note};
use crate::artifacts::Artifacts;
use crate::inputs::RunInputs;
use crate::reduce::{Reduced, reduce};
use crate::result::CampaignResult;

/// All breaks together get this many times the shrinking budget of one.
const SHRUNK_IN_FULL: u32 = 8;

/// `SecondRuns` holds unwatched runs of the examples. Only these runs keep their histories and
/// logs.
pub(super) type SecondRuns = BTreeMap<Slot, Result<Execution, Abort>>;

fn repeats(again: &Facts, first: &Facts) -> bool {
    again == first || again.has_stalled() && first.has_stalled()
}

impl CampaignRunner<'_> {
    /// Runs the examples that `runs` lacks.
    pub(super) fn run_again(&self, result: &CampaignResult, runs: &mut SecondRuns) {
        let RunInputs { campaign, image, jobs, .. } = self.inputs;
        let mut examples = result.decision.examples();
        examples.retain(|slot| !runs.contains_key(slot));
        let job = |slot: &Slot| Job {
            details: true,
            ..Job::new(campaign, result.run_of(*slot).0, image)
        };
        let results = Job::run_on(jobs, examples.iter().map(job).collect());
        runs.extend(examples.into_iter().zip(results));
    }

    /// Stores the history and logs of each example, or notes that its second run differed from its
    /// first.
    pub(super) fn keep_details(&self, result: &mut CampaignResult, mut runs: SecondRuns) {
        self.run_again(result, &mut runs);
        let examples = result.decision.examples();
        for (slot, run) in runs.into_iter().filter(|(slot, _)| examples.contains(slot)) {
            let problem = match run {
                Ok(again) if repeats(&again.facts, result.run_of(slot).1) => {
                    let marks = again.marks.filter(|_| again.facts.breaks().next().is_some());
                    result.artifacts.marks.extend(marks.map(|it| (again.facts.trace_hash, it)));
                    result.artifacts.details.extend(again.details.map(|details| (slot, details)));
                    continue;
                }
                Ok(_) => format!("scenario {slot} went differently a second time"),
                Err(abort) => format!("scenario {slot} could not be run a second time: {abort}"),
            };
            result.artifacts.rerun_problems.push(problem);
            result.results.unreplayed.push(slot);
        }
        let RunInputs { campaign, image, jobs, .. } = self.inputs;
        let Artifacts { reduced, marks, .. } = &mut result.artifacts;
        let shrunk = examples.iter().filter_map(|slot| reduced.get(slot)).flatten();
        let unmarked =
            shrunk.filter(|it| it.spent > 0 && !marks.contains_key(&it.facts.trace_hash));
        let job = |it: &Reduced| Job { details: true, ..Job::new(campaign, &it.scenario, image) };
        for run in Job::run_on(jobs, unmarked.map(job).collect()).into_iter().flatten() {
            marks.extend(run.marks.map(|it| (run.facts.trace_hash, it)));
        }
    }

    /// Gives each group that has none a smallest case, within `shrink` scenarios each.
    pub(super) fn shrink(&self, result: &mut CampaignResult, shrink: u32, note: Note) {
        let head = self.inputs.head();
        let mut left = if result.halt.is_some() { 0 } else { shrink * SHRUNK_IN_FULL };
        for group in result.decision.findings.iter().chain(&result.decision.hazards) {
            if result.artifacts.reduction(group).is_some() {
                continue;
            }
            let within =
                |budget| reduce(head, result.run_of(group.example), &group.signature(), budget);
            let Group { invariant, symptom, .. } = group;
            let budget = shrink.min(left);
            if budget > 0 {
                note(format!("shrinking {invariant}: {symptom}"));
            }
            let reduced = within(budget)
                .inspect_err(|abort| note(format!("shrinking stopped: {abort}")))
                .ok();
            left -= reduced.as_ref().map_or(budget, |reduced| reduced.spent.min(budget));
            let snapshots = reduced.as_ref().map(|it| it.snapshots.clone()).unwrap_or_default();
            // With other steps gone, one that is not tolerated may come to fire.
            let reduced = reduced
                .filter(|reduced| !group.excuses.is_empty() || self.is_finding(reduced))
                .unwrap_or_else(|| within(0).expect("it runs nothing"));
            result.artifacts.snapshots += snapshots;
            result.artifacts.reduced.entry(group.example).or_default().push(reduced);
        }
    }
}
