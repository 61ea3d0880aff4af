//! Cutting a scenario down to what its break needs.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::scenario::{Moment, Scenario, Step, Trigger};

/// Any cut changes the whole schedule of threads, so a break may need another seed to show again.
const SEEDS: u64 = 8;
/// The workload goes on this long after the last fault, to see what it did.
const AFTERMATH: VirtualTime = VirtualTime::from_secs(1);

/// A scenario with its campaign, which holds the size of the workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub campaign: Campaign,
    pub scenario: Scenario,
}

/// Cuts steps, parameters and operations, for as long as a cut case still breaks.
///
/// `first_break` gets one cut under several seeds, and gives the position of the first that breaks.
pub fn shrink<E>(
    mut case: Case,
    mut first_break: impl FnMut(&Campaign, &[Scenario]) -> Result<Option<usize>, E>,
) -> Result<Case, E> {
    let mut attempt = |case: &mut Case, Case { campaign, scenario }| {
        let reseeded = |n| Scenario { seed: scenario.seed.derive("shrink", n), ..scenario.clone() };
        let mut tries: Vec<_> =
            [scenario.clone()].into_iter().chain((1..SEEDS).map(reseeded)).collect();
        let found = first_break(&campaign, &tries)?;
        Ok(found.map(|at| *case = Case { campaign, scenario: tries.swap_remove(at) }).is_some())
    };
    // One step may be needed only to make way for another, so a pass that cut any is repeated.
    let mut before = usize::MAX;
    while case.scenario.steps.len() < before {
        before = case.scenario.steps.len();
        for index in (0..before).rev() {
            let cut = without_step(&case, index);
            attempt(&mut case, cut)?;
        }
    }
    for (name, baseline) in case.campaign.baseline() {
        let mut cut = case.clone();
        if cut.scenario.config.insert(name, baseline.clone()) != Some(baseline) {
            attempt(&mut case, cut)?;
        }
    }
    if let Some(cut) = without_tail(&case) {
        attempt(&mut case, cut)?;
    }
    while let Some(cut) = with_half_the_operations(&case) {
        if !attempt(&mut case, cut)? {
            break;
        }
    }
    Ok(case)
}

/// About when a trigger comes, if nothing makes it wait.
fn time_of(when: &Trigger, steps: &[Step]) -> VirtualTime {
    match *when {
        Trigger::Time { at }
        | Trigger::Io { from: at, .. }
        | Trigger::Log { from: at, .. }
        | Trigger::Point { from: at, .. } => at,
        Trigger::Step { step, moment, delay } => {
            let earlier = &steps[step - 1];
            let length = if moment == Moment::Ended { earlier.lasts } else { VirtualTime::ZERO };
            time_of(&earlier.when, steps) + length + delay
        }
    }
}

/// Steps that followed the removed one keep their time.
fn without_step(case: &Case, index: usize) -> Case {
    let mut cut = case.clone();
    cut.scenario.steps.remove(index);
    for Step { when, .. } in &mut cut.scenario.steps {
        match when {
            Trigger::Step { step, .. } if *step > index + 1 => *step -= 1,
            Trigger::Step { step, .. } if *step == index + 1 => {
                *when = Trigger::Time { at: time_of(when, &case.scenario.steps) };
            }
            _ => {}
        }
    }
    cut
}

/// Ends the workload soon after the last fault, at the same rate of operations.
fn without_tail(case: &Case) -> Option<Case> {
    let (steps, workload) = (&case.scenario.steps, &case.campaign.workload);
    let last = steps.iter().map(|step| time_of(&step.when, steps) + step.lasts).max();
    let duration = last.unwrap_or_default() + AFTERMATH;
    let share = u128::from(workload.operations) * u128::from(duration.0);
    (duration < workload.duration)
        .then(|| resized(case, (share / u128::from(workload.duration.0)) as u32, duration))
}

fn with_half_the_operations(case: &Case) -> Option<Case> {
    let workload = &case.campaign.workload;
    (workload.operations > workload.clients)
        .then(|| resized(case, workload.operations / 2, workload.duration))
}

fn resized(case: &Case, operations: u32, duration: VirtualTime) -> Case {
    let mut cut = case.clone();
    let workload = &mut cut.campaign.workload;
    let operations = operations.max(workload.clients);
    let needed = u64::from(workload.min_acknowledged) * u64::from(operations);
    workload.min_acknowledged = (needed / u64::from(workload.operations)).max(1) as u32;
    (workload.operations, workload.duration) = (operations, duration);
    cut
}

#[cfg(test)]
pub(crate) mod tests {
    use std::convert::Infallible;

    use faultgate_corpus::campaign::Value;
    use faultgate_corpus::fault::Fault;

    use super::*;

    pub fn case() -> Case {
        let campaign = r#"
            version = 1
            system = { name = "kv", nodes = 3, binaries = ["kv"], start = ["kv"] }
            config = { sync.ship = [true, false], verbose.ship = [false, true] }
            faults.families = ["process"]
            workload.command = ["client"]
            invariants.no_crash = {}
            blast = { memory = "1GiB", disk = "1GiB", processes = 9, wall_per_scenario = "9s" }
        "#;
        let scenario = r#"
            seed = "1"
            config = { sync = false, verbose = true }
            [[steps]]
            when = { kind = "time", at = "2s" }
            on = "n1"
            fault.kind = "pause"
            lasts = "1s"
            [[steps]]
            when = { kind = "step", step = 1, moment = "ended", delay = "500ms" }
            on = "n2"
            fault.kind = "crash"
            lasts = "1s"
            [[steps]]
            when = { kind = "step", step = 2, moment = "ended", delay = "10ms" }
            on = "leader"
            fault.kind = "power-loss"
            lasts = "1s"
            [[steps]]
            when = { kind = "io", from = "9s", edge = "after", op = "write", nth = 2, file = "*.wal" }
            on = "n3"
            fault.kind = "restart"
            lasts = "1s"
        "#;
        Case {
            campaign: toml::from_str(campaign).unwrap(),
            scenario: toml::from_str(scenario).unwrap(),
        }
    }

    fn shrunk(breaks: impl Fn(&Campaign, &Scenario) -> bool) -> Case {
        let first = |campaign: &Campaign, tries: &[Scenario]| {
            Ok::<_, Infallible>(tries.iter().position(|scenario| breaks(campaign, scenario)))
        };
        let Ok(case) = shrink(case(), first);
        case
    }

    #[test]
    fn only_what_the_break_needs_is_left() {
        let breaks = |campaign: &Campaign, scenario: &Scenario| {
            let has = |fault| scenario.steps.iter().any(|step| step.fault == fault);
            has(Fault::Crash)
                && has(Fault::PowerLoss)
                && scenario.config["sync"] == Value::Bool(false)
                && campaign.workload.operations >= 30
                // It shows under only half of all seeds.
                && (scenario.seed.0 + scenario.steps.len() as u64) % 2 == 1
        };
        let Case { campaign, scenario } = shrunk(breaks);
        assert!(breaks(&campaign, &scenario));
        let triggers: Vec<_> = scenario.steps.iter().map(|step| step.when.to_string()).collect();
        assert_eq!(triggers, ["at 3.5s", "10ms after step 1 ended"]);
        assert_eq!(scenario.config["verbose"], Value::Bool(false));
        let workload = campaign.workload;
        assert_eq!((workload.operations, workload.duration.to_string()), (32, "6.51s".into()));
    }

    #[test]
    fn a_case_that_no_cut_keeps_broken_is_unchanged() {
        assert_eq!(shrunk(|_, _| false), case());
    }
}
