//! Explains a break by running scenarios that part from it at chosen instants.
//!
//! `futures` finds when the break became inevitable, and `difference` compares its run with the
//! nearest one that passes. The run itself shows what each crash found unsynced.

mod difference;
mod futures;

use faultgate_corpus::entry::Signature;
use faultgate_corpus::explanation::Explanation;
use faultgate_corpus::record::{Details, Facts};
use faultgate_corpus::scenario::Scenario;
use faultgate_scenario::{Execution, Job};
use faultgate_sim::Abort;

use crate::scenario_runner::ScenarioRunner;

/// The scenarios of the budget that are kept for finding a run that passes.
const FOR_DIFFERENCE: u32 = 6;
const MOST_CRASHES: usize = 16;
const MOST_EVENTS: usize = 12;

/// A `Subject` is a run that broke, with all that it has shown.
struct Subject<'a> {
    runner: ScenarioRunner<'a>,
    scenario: &'a Scenario,
    signature: Signature,
    facts: Facts,
    details: Details,
}

fn inspecting(runner: ScenarioRunner, scenario: &Scenario) -> Job {
    Job { details: true, follows_disks: true, ..Job::new(runner.campaign, scenario, runner.image) }
}

/// Explains the scenario's first break that is `wanted`, in about `budget` runs. `None` if it has no
/// such break.
pub fn explain(
    runner: ScenarioRunner,
    scenario: &Scenario,
    wanted: impl Fn(&Signature) -> bool,
    budget: u32,
) -> Result<Option<Explanation>, Abort> {
    let Execution { facts, details, .. } = inspecting(runner, scenario).run()?;
    let breaks = facts.breaks().map(|it| (Signature::of(it), it.1.clone()));
    let Some((signature, broken)) = breaks.into_iter().find(|(it, _)| wanted(it)) else {
        return Ok(None);
    };
    let subject =
        Subject { runner, scenario, signature, facts, details: details.unwrap_or_default() };
    let curve = futures::measure(&subject, budget.saturating_sub(1 + FOR_DIFFERENCE))?;
    let (difference, tried) = difference::find(&subject, &curve)?;
    let mut crashes = subject.details.inspection.crashes;
    crashes.truncate(MOST_CRASHES);
    let cited = broken.events.iter().filter_map(|line| subject.details.history.get(*line).cloned());
    Ok(Some(Explanation {
        signature: subject.signature,
        detail: broken.detail,
        events: cited.take(MOST_EVENTS).collect(),
        faults: subject.details.lanes.faults,
        scenarios: 1 + curve.spent + tried,
        step: curve.step.map(|index| (index + 1, scenario.steps[index].sentence())),
        rivals: curve.rivals.iter().map(|index| index + 1).collect(),
        jump: curve.jump,
        instants: curve.instants,
        difference,
        crashes,
    }))
}
