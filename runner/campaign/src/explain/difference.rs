//! Finds the nearest run that passes, and lists where it parts from the one that broke.

use std::collections::BTreeSet;
use std::ops::Range;

use faultgate_corpus::explanation::{Difference, Occurrence};
use faultgate_corpus::feedback::template;
use faultgate_corpus::lanes::Span;
use faultgate_corpus::record::{Details, Facts};
use faultgate_corpus::scenario::{Scenario, Target, Trigger};
use faultgate_corpus::{VirtualTime, shorten};
use faultgate_scenario::Job;
use faultgate_sim::Abort;

use super::futures::{Curve, TICK};
use super::{Subject, inspecting};

const DELAYS: [VirtualTime; 3] =
    [VirtualTime::from_millis(2), VirtualTime::from_millis(50), VirtualTime::from_secs(1)];
const RECOVERY: VirtualTime = VirtualTime::from_secs(1);
const OTHER_SEEDS: u32 = 2;
const MOST_OF_A_KIND: usize = 5;
const MOST_CHARS: usize = 500;

/// A `Neighbour` is a scenario that runs like the subject up to some time.
struct Neighbour {
    scenario: Scenario,
    change: String,
    parts_at: VirtualTime,
    /// The step that still has to fire, numbered from 1.
    needs: Option<usize>,
}

impl Subject<'_> {
    /// Whether a run shows that nothing broke.
    pub fn passes(&self, facts: &Facts) -> bool {
        facts.breaks().next().is_none()
            && facts.doubt().is_none_or(|why| why == Facts::NO_FAULT_FIRED)
    }

    /// The scenarios with this step a little later, and with other luck from that step on.
    fn near_step(&self, index: usize) -> Option<Vec<Neighbour>> {
        let at = self.details.inspection.applied[index]?;
        let fired = self.facts.fired.iter().find(|fired| fired.step == index + 1)?;
        let delayed = DELAYS.into_iter().map(|delay| {
            let mut scenario = self.scenario.clone();
            let step = &mut scenario.steps[index];
            step.when = match step.when {
                Trigger::Boot { .. } => Trigger::Boot { from: at + delay, nth: 1 },
                _ => Trigger::Time { at: at - self.booted() + delay },
            };
            step.on = Target::Node(fired.nodes[0]);
            Neighbour {
                scenario,
                change: format!("step {} comes {delay} later", index + 1),
                parts_at: at,
                needs: Some(index + 1),
            }
        });
        let reseeded = (0..OTHER_SEEDS).filter(|_| at > self.booted()).map(|number| Neighbour {
            scenario: self.reseeded(at, number),
            change: format!("the seed differs from step {} on", index + 1),
            parts_at: at,
            needs: Some(index + 1),
        });
        Some(delayed.chain(reseeded).collect())
    }
}

/// What a run did from some time on, in order, each with the sort that it belongs to.
fn occurrences(details: &Details, from: VirtualTime) -> Vec<(String, Occurrence)> {
    let made = |at, host: String, kind: &str, text: &str| {
        let text = shorten(text, MOST_CHARS);
        (template(&text), Occurrence { at, host, kind: kind.into(), text })
    };
    let lines = details.logs.iter().flat_map(|(host, log)| {
        log.lines().filter_map(|line| {
            let (at, text) = line.split_once(' ')?;
            Some(made(format!("{at}s").parse().ok()?, host.clone(), "log", text))
        })
    });
    let messages = details.lanes.messages.iter().filter(|it| it.copies > 0);
    let messages =
        messages.map(|it| made(it.at, format!("{}→{}", it.from, it.to), "message", &it.kind));
    let calls = details.inspection.calls.iter();
    let calls = calls.map(|it| made(it.at, it.node.to_string(), "disk", &it.to_string()));
    let mut all =
        Vec::from_iter(lines.chain(messages).chain(calls).filter(|(_, it)| it.at >= from));
    all.sort_by_key(|(_, it)| it.at);
    all
}

/// The first few of each kind, and none of a sort twice.
fn firsts<'a>(all: impl Iterator<Item = &'a (String, Occurrence)>) -> Vec<Occurrence> {
    let (mut seen, mut kept) = (BTreeSet::new(), Vec::<Occurrence>::new());
    for (sort, it) in all {
        if kept.iter().filter(|other| other.kind == it.kind).count() < MOST_OF_A_KIND
            && seen.insert(sort)
        {
            kept.push(it.clone());
        }
    }
    kept
}

fn only_in(one: &[(String, Occurrence)], other: &[(String, Occurrence)]) -> Vec<Occurrence> {
    let known = BTreeSet::from_iter(other.iter().map(|(sort, _)| sort));
    firsts(one.iter().filter(|(sort, _)| !known.contains(sort)))
}

/// What the nodes that a step hit did at these times.
fn done_by(
    span: &Span,
    all: &[(String, Occurrence)],
    times: Range<VirtualTime>,
) -> Vec<(String, Occurrence)> {
    let is_hit = |host| span.nodes.iter().any(|node| node.to_string() == host);
    let own = all.iter().filter(|(_, it)| it.host.split('→').next().is_some_and(is_hit));
    own.filter(|(_, it)| times.contains(&it.at)).cloned().collect()
}

fn compare(
    subject: &Subject,
    passing: &Details,
    near: Neighbour,
    step: Option<usize>,
) -> Difference {
    let Neighbour { change, parts_at, .. } = near;
    let [broke, passed] = [&subject.details, passing].map(|it| occurrences(it, parts_at));
    let [hit, later] = [&subject.details, passing]
        .map(|run| run.lanes.faults.iter().find(|span| Some(span.step - 1) == step));
    let got_done = later.map(|span| done_by(span, &passed, parts_at + TICK..span.from));
    let recovery = hit.zip(later).map(|(hit, later)| {
        let back = |span: &Span, all| done_by(span, all, span.to..span.to + RECOVERY);
        only_in(&back(hit, &broke), &back(later, &passed))
    });
    Difference {
        got_done: firsts(got_done.iter().flatten()),
        recovery: recovery.unwrap_or_default(),
        only_failing: only_in(&broke, &passed),
        only_passing: only_in(&passed, &broke),
        change,
        parts_at,
    }
}

/// Also returns how many scenarios it ran.
pub fn find(subject: &Subject, curve: &Curve) -> Result<(Option<Difference>, u32), Abort> {
    let mut all = curve.step.and_then(|index| subject.near_step(index)).unwrap_or_default();
    all.extend(curve.passing.clone().zip(curve.jump).map(|(scenario, jump)| Neighbour {
        scenario,
        change: "the seed differs from there on, and no further step comes".into(),
        parts_at: curve.instants[jump].at,
        needs: None,
    }));
    let (runner, mut tried) = (subject.runner, 0);
    while !all.is_empty() {
        let batch = Vec::from_iter(all.drain(..runner.jobs.clamp(1, all.len())));
        let jobs = batch.iter().map(|near| inspecting(runner, &near.scenario)).collect();
        // Counted one by one, so that the explanation does not depend on the number of jobs.
        for (near, run) in batch.into_iter().zip(Job::run_together(jobs)) {
            let run = run?;
            tried += 1;
            let has_fired = |step| run.facts.fired.iter().any(|it| it.step == step);
            let is_near = subject.passes(&run.facts) && near.needs.is_none_or(has_fired);
            if let Some(details) = run.details.filter(|_| is_near) {
                return Ok((Some(compare(subject, &details, near, curve.step)), tried));
            }
        }
    }
    Ok((None, tried))
}
