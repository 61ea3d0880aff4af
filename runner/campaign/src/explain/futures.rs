//! Measures how likely a break was at instants along its run.
//!
//! A *future* runs like the scenario up to an instant. From there it has another seed, and no step
//! that has not been applied yet. The instants are bisected towards where the share of futures that
//! break rises most.

use std::collections::BTreeSet;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::explanation::Futures;
use faultgate_corpus::scenario::{Branch, Scenario, Trigger};
use faultgate_scenario::{Job, Snapshots};
use faultgate_sim::Abort;

use super::Subject;

/// No workload lasts until a step that waits for this time.
const NEVER_DUE: VirtualTime = VirtualTime::from_secs(86_400);
/// A stretch without a step is not split below this.
const FINEST: VirtualTime = VirtualTime::from_millis(2);
/// A smaller rise may well be chance.
const LEAST_RISE: f64 = 0.3;
/// The budget is to last for this many instants.
const INSTANTS: u32 = 6;
pub const TICK: VirtualTime = VirtualTime(1);

/// A `Curve` is the measured instants, with the place where their share jumps.
pub struct Curve {
    pub instants: Vec<Futures>,
    pub jump: Option<usize>,
    /// The index of the last step that was applied or fired within the jump.
    pub step: Option<usize>,
    /// The indexes of the other steps within it.
    pub rivals: BTreeSet<usize>,
    /// A future from just before the jump that did not break.
    pub passing: Option<Scenario>,
    pub spent: u32,
}

impl Subject<'_> {
    pub fn booted(&self) -> VirtualTime {
        self.details.inspection.booted.unwrap_or(self.facts.virtual_time)
    }

    /// The scenario under another seed from `at` on, or from its start if that is in the boot.
    pub fn reseeded(&self, at: VirtualTime, number: u32) -> Scenario {
        let mut scenario = self.scenario.clone();
        let seed = scenario.seed.derive("future", at.0).derive("number", number.into());
        let after = at - self.booted();
        scenario.branches.retain(|branch| branch.at < after);
        match at > self.booted() {
            true => scenario.branches.push(Branch { at: after, seed }),
            false => scenario.seed = seed,
        }
        scenario
    }

    fn future(&self, at: VirtualTime, number: u32) -> Scenario {
        let mut future = self.reseeded(at, number);
        for (step, applied) in future.steps.iter_mut().zip(&self.details.inspection.applied) {
            if applied.is_none_or(|applied| applied >= at) {
                (step.when, step.takes_over) = (Trigger::Time { at: NEVER_DUE }, false);
            }
        }
        future
    }

    /// Each time at which a step that fired was applied or fired, with the step's index.
    fn moments(&self) -> Vec<(VirtualTime, usize)> {
        let mut all = Vec::new();
        for fired in &self.facts.fired {
            let applied = self.details.inspection.applied[fired.step - 1];
            all.extend(applied.into_iter().chain([fired.at]).map(|at| (at, fired.step - 1)));
        }
        all.sort();
        all.dedup();
        all
    }

    /// The instants around the steps. No branch can come during the boot, so that counts as one.
    fn landmarks(&self) -> Vec<(VirtualTime, String)> {
        let mut all = Vec::new();
        for (at, index) in self.moments() {
            let (before, after) = match at <= self.booted() {
                true => (VirtualTime::ZERO, self.booted() + TICK),
                false => (at, at + TICK),
            };
            let is_applied = self.details.inspection.applied[index] == Some(at);
            let what = format!("step {}{}", index + 1, if is_applied { "" } else { " fires" });
            all.extend([
                (before, format!("just before {what}")),
                (after, format!("just after {what}")),
            ]);
        }
        if all.is_empty() {
            all.push((VirtualTime::ZERO, "the start".into()));
        }
        all.sort_by_key(|(at, _)| *at);
        all.dedup_by_key(|(at, _)| *at);
        all
    }
}

fn rise(pair: &[Futures]) -> f64 {
    pair[1].share() - pair[0].share()
}

/// The instant that splits the steepest stretch which can still be split.
fn next_instant(
    instants: &[Futures],
    landmarks: &[(VirtualTime, String)],
    booted: VirtualTime,
) -> Option<(VirtualTime, String)> {
    let mut pairs = Vec::from_iter(instants.windows(2).filter(|pair| rise(pair) >= LEAST_RISE));
    pairs.sort_by(|a, b| rise(b).total_cmp(&rise(a)));
    pairs.into_iter().find_map(|pair| {
        let (from, to) = (pair[0].at, pair[1].at);
        let inside = Vec::from_iter(landmarks.iter().filter(|(at, _)| from < *at && *at < to));
        let from = from.max(booted);
        let middle =
            (to - from > FINEST).then(|| (from + VirtualTime((to - from).0 / 2), String::new()));
        inside.get(inside.len() / 2).copied().cloned().or(middle)
    })
}

pub fn measure(subject: &Subject, budget: u32) -> Result<Curve, Abort> {
    let (runner, runs) = (subject.runner, (budget / INSTANTS).clamp(3, 32));
    let (snapshots, mut landmarks) =
        (Snapshots::new(runner.campaign, runner.cold), subject.landmarks());
    let end = Futures {
        at: subject.facts.virtual_time,
        label: "the run itself".into(),
        runs: 1,
        broke: 1,
    };
    let (mut instants, mut passing, mut spent) = (vec![end], Vec::new(), 0);
    let mut next = landmarks.first().cloned();
    while let Some((at, label)) = next.filter(|_| spent + runs <= budget) {
        let futures = Vec::from_iter((0..runs).map(|number| subject.future(at, number)));
        let jobs = futures.iter().map(|it| Job::new(runner.campaign, it, runner.image)).collect();
        let (mut broke, mut decided) = (0, 0);
        for (future, run) in
            futures.into_iter().zip(Job::run_from(Some(&snapshots), runner.jobs, jobs))
        {
            let facts = run?.facts;
            broke += u32::from(subject.signature.shows_in(&facts));
            decided += u32::from(facts.breaks().next().is_some() || subject.passes(&facts));
            passing.extend(subject.passes(&facts).then_some((at, future)));
        }
        spent += runs;
        // An inconclusive future says nothing, and an instant with no other is passed over.
        landmarks.retain(|it| it.0 != at);
        if decided > 0 {
            let place = instants.partition_point(|it| it.at < at);
            instants.insert(place, Futures { at, label, runs: decided, broke });
        }
        next = match instants.len() {
            1 => landmarks.first().cloned(),
            _ => next_instant(&instants, &landmarks, subject.booted()).filter(|it| it.0 != at),
        };
    }
    let rises = instants.windows(2).map(rise).enumerate().filter(|(_, rise)| *rise > 0.0);
    let jump =
        rises.reduce(|best, it| if it.1 > best.1 { it } else { best }).map(|(index, _)| index);
    let within = jump
        .map_or(VirtualTime::ZERO..VirtualTime::ZERO, |it| instants[it].at..instants[it + 1].at);
    let inside = subject.moments().into_iter().filter(|(at, _)| within.contains(at));
    let inside = Vec::from_iter(inside.map(|it| it.1));
    let step = inside.last().copied();
    let rivals = inside.into_iter().filter(|it| Some(*it) != step).collect();
    let passing = passing.into_iter().find(|(at, _)| *at == within.start).map(|it| it.1);
    Ok(Curve { instants, jump, step, rivals, passing, spent })
}
