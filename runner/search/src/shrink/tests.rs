//! Tests of shrinking, on a system that is only a function from a scenario to whether it breaks.

use std::convert::Infallible;

use faultgate_corpus::NodeId;
use faultgate_corpus::fault::Fault;
use faultgate_corpus::scenario::{Step, Target};

use super::*;

pub fn case() -> (Campaign, Scenario) {
    let campaign = r#"
        version = 1
        system = { name = "kv", nodes = 3, binaries = ["kv"], start = ["kv"] }
        config = { sync.ship = [true, false], verbose.ship = [false, true] }
        faults = { families = ["process"], roles = ["leader", "follower"] }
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
    (toml::from_str(campaign).unwrap(), toml::from_str(scenario).unwrap())
}

/// A run in which every step fires as soon as it is due, after a boot of a second.
pub fn run(scenario: &Scenario) -> Facts {
    let fired = |(index, (step, due)): (usize, (&Step, VirtualTime))| Fired {
        step: index + 1,
        kind: step.fault.kind(),
        at: due + VirtualTime::from_secs(1),
        nodes: vec![if let Target::Node(node) = step.on { node } else { NodeId(0) }],
        roles: BTreeMap::new(),
    };
    let steps = scenario.steps.iter().zip(beginnings(&scenario.steps, &[]));
    let hash = scenario.digest();
    let facts = format!(
        "trace_hash = '{hash}'\nhistory_hash = '{hash}'\nlogs_hash = '{hash}'\nvirtual_time = '1s'\n\
         stops = 1\nattempted = 1\nacknowledged = 1\nfired = []\nwitnessed = []\ninvariants = {{}}"
    );
    Facts { fired: steps.enumerate().map(fired).collect(), ..toml::from_str(&facts).unwrap() }
}

fn shrunk(
    (campaign, scenario): (Campaign, Scenario),
    budget: u32,
    breaks: impl Fn(&Scenario) -> bool,
) -> Shrunk {
    let (mut ran, facts) = (0, run(&scenario));
    let first = |tries: &[Scenario]| {
        let at = tries.iter().inspect(|_| ran += 1).position(&breaks);
        Ok::<_, Infallible>(at.map(|at| (at, run(&tries[at]))))
    };
    let Ok(shrunk) = shrink(&campaign, (scenario, facts), budget, first);
    assert!(shrunk.spent == ran && ran <= budget, "{ran} of {budget}");
    assert_eq!(shrunk.facts, run(&shrunk.scenario));
    shrunk
}

fn loses_a_write(scenario: &Scenario) -> bool {
    let has = |fault| scenario.steps.iter().any(|step| step.fault == fault);
    has(Fault::Crash) && has(Fault::PowerLoss) && scenario.config["sync"] == Value::Bool(false)
}

const NEEDS: &str = "needs `sync=false` and crash on n2, then power loss on n1";

#[test]
fn only_what_the_break_needs_is_left() {
    let breaks = |scenario: &Scenario| {
        loses_a_write(scenario)
            && scenario.size.is_none_or(|size| size.operations >= 30)
            // It shows under only half of all seeds.
            && (scenario.seed.0 % 2 + scenario.steps.len() as u64) % 2 == 1
    };
    let Shrunk { scenario, needs, finished, .. } = shrunk(case(), 400, breaks);
    assert!(finished && breaks(&scenario));
    assert_eq!(needs, NEEDS);
    assert!(scenario.steps[1].when.to_string().ends_with("after step 1 ended"));
    let Size { operations, duration } = scenario.size.unwrap();
    assert!(operations < 60 && duration < VirtualTime::from_secs(8), "{operations} {duration}");
}

#[test]
fn the_sentence_claims_no_more_than_the_budget_showed() {
    let sentence = |budget| shrunk(case(), budget, loses_a_write).needs;
    assert!(sentence(0).starts_with("seen with `sync=false`, `verbose=true` and pause on n1"));
    assert_eq!(sentence(12), NEEDS.replace("needs", "seen with"));
    assert_eq!(sentence(24), NEEDS);
    assert!(!shrunk(case(), 24, loses_a_write).finished);
}

#[test]
fn a_pinned_value_stays_and_is_named_only_if_it_is_needed() {
    let (mut campaign, scenario) = case();
    for (name, parameter) in &mut campaign.config {
        parameter.unpinned = Some(parameter.ship.remove(0));
        assert_eq!(parameter.ship, [scenario.config[name].clone()]);
    }
    let shrunk = shrunk((campaign, scenario.clone()), 400, loses_a_write);
    assert_eq!((&*shrunk.needs, shrunk.scenario.config), (NEEDS, scenario.config));
}

#[test]
fn a_step_that_only_marks_an_instant_hands_on_its_point() {
    let (campaign, mut scenario) = case();
    scenario.steps = vec![scenario.steps[3].clone(), scenario.steps[1].clone()];
    scenario.steps[1].when =
        toml::from_str("kind = 'step'\nstep = 1\nmoment = 'began'\ndelay = '1ms'").unwrap();
    let breaks = |scenario: &Scenario| scenario.steps.iter().any(|s| s.fault == Fault::Crash);
    let needs = shrunk((campaign, scenario), 24, breaks).needs;
    assert_eq!(needs, "needs crash on n2 after a write of *.wal on n3");
}

#[test]
fn a_scenario_that_no_cut_keeps_broken_is_unchanged() {
    assert_eq!(shrunk(case(), 400, |_| false).scenario, case().1);
}

#[test]
fn a_step_on_the_same_node_stays_there_without_the_step_that_it_followed() {
    let (_, mut scenario) = case();
    scenario.steps[2].on = Target::Same;
    let mut fired = run(&scenario).fired;
    fired[2].nodes = vec![NodeId(1)];
    let without = |gone| keeping(&scenario, &fired, |number| number != gone).0.steps[1].on.clone();
    assert_eq!([1, 2].map(without), [Target::Same, Target::Node(NodeId(1))]);
}
