//! Works out when a scenario's steps came, and takes steps out without moving the others.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::record::Fired;
use faultgate_corpus::scenario::{Moment, Scenario, Step, Target, Trigger};

/// A step that follows another this closely was aimed at the same instant.
const AT_ONCE: VirtualTime = VirtualTime::from_millis(5);

/// About when each step began, from the start of the workload.
pub(crate) fn beginnings(steps: &[Step], fired: &[Fired]) -> Vec<VirtualTime> {
    let resolve = |seen: &dyn Fn(usize) -> Option<VirtualTime>| {
        let mut times: Vec<VirtualTime> = Vec::new();
        for (number, Step { when, .. }) in (1..).zip(steps) {
            let due = match *when {
                Trigger::Step { step, moment: Moment::Began, delay } => times[step - 1] + delay,
                Trigger::Step { step, moment: Moment::Ended, delay } => {
                    times[step - 1] + steps[step - 1].lasts + delay
                }
                _ => *when.clone().time_mut(),
            };
            times.push(seen(number).unwrap_or(due));
        }
        times
    };
    // Records count from the boot. The step that waited least shows when the workload began.
    let due = resolve(&|_| None);
    let lag = |fired: &Fired| Some(fired.at - *due.get(fired.step.checked_sub(1)?)?);
    let in_workload = |fired: &&Fired| {
        let step = fired.step.checked_sub(1).and_then(|index| steps.get(index));
        step.is_some_and(|step| !matches!(step.when, Trigger::Boot { .. }))
    };
    let start = fired.iter().filter(in_workload).filter_map(lag).min().unwrap_or_default();
    resolve(&|number| Some(firing(fired, number).filter(in_workload)?.at - start))
}

pub(crate) fn firing(fired: &[Fired], number: usize) -> Option<&Fired> {
    fired.iter().find(|fired| fired.step == number)
}

/// The scenario with only the steps (numbered from 1) that `keep` accepts, and how those fired.
/// A step that followed a removed one keeps its time and its node.
pub(crate) fn keeping(
    scenario: &Scenario,
    fired: &[Fired],
    keep: impl Fn(usize) -> bool,
) -> (Scenario, Vec<Fired>) {
    let times = beginnings(&scenario.steps, fired);
    let kept: Vec<_> = (1..=scenario.steps.len()).filter(|&number| keep(number)).collect();
    let renumbered = |old: usize| Some(kept.binary_search(&old).ok()? + 1);
    let detached = |&number: &usize| {
        let mut step = scenario.steps[number - 1].clone();
        // A chain closes over its gaps. A step that loses all of its chain keeps to its time.
        let mut gap = (1..number).rev().take_while(|&earlier| !keep(earlier));
        if let Some(head) =
            gap.find(|&gone| step.takes_over && !scenario.steps[gone - 1].takes_over)
        {
            step.takes_over = false;
            if step.when.awaited().is_some() {
                *step.when.time_mut() = times[head - 1].coarse();
            }
        }
        if let Trigger::Step { step: old, moment, delay } = step.when {
            if step.on == Target::Same && !keep(old) {
                let node = firing(fired, number).and_then(|fired| fired.nodes.first());
                step.on = node.map_or(Target::Any, |&node| Target::Node(node));
            }
            step.when = match renumbered(old) {
                Some(new) => Trigger::Step { step: new, moment, delay },
                None => point_of(&scenario.steps[old - 1], &step)
                    .filter(|_| moment == Moment::Began && delay <= AT_ONCE)
                    .unwrap_or(Trigger::Time { at: times[number - 1].coarse() }),
            };
        }
        step
    };
    let still = |fired: &Fired| Some(Fired { step: renumbered(fired.step)?, ..fired.clone() });
    (
        Scenario { steps: kept.iter().map(detached).collect(), ..scenario.clone() },
        fired.iter().filter_map(still).collect(),
    )
}

/// The trigger by which `successor` waits for the point that `removed` waited for, if it did.
fn point_of(removed: &Step, successor: &Step) -> Option<Trigger> {
    let mut when = removed.when.clone();
    let (_, of) = count_and_owner(&mut when)?;
    if of.is_none() && removed.on != successor.on {
        *of = Some(removed.on.clone());
    }
    Some(when)
}

pub(crate) fn count_and_owner(when: &mut Trigger) -> Option<(&mut u32, &mut Option<Target>)> {
    match when {
        Trigger::Io { nth, of, .. }
        | Trigger::Log { nth, of, .. }
        | Trigger::Point { nth, of, .. } => Some((nth, of)),
        Trigger::Time { .. } | Trigger::Boot { .. } | Trigger::Step { .. } => None,
    }
}
