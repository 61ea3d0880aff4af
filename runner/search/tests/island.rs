//! Islands, on a system that is only a function from a scenario to what it shows.

use std::collections::BTreeSet;

use faultgate_corpus::campaign::{Campaign, Value};
use faultgate_corpus::fault::{Family, Fault, FaultKind};
use faultgate_corpus::feedback::{Applied, Feedback, Landmark, Sighting, Situation};
use faultgate_corpus::model::{Model, Relevance};
use faultgate_corpus::point::Point;
use faultgate_corpus::record::{Break, Facts, Fired, Outcome};
use faultgate_corpus::scenario::{Edge, IoKind, Scenario, Step, Target, Trigger};
use faultgate_corpus::scenario_file::ScenarioFile;
use faultgate_corpus::search::{Stopped, Strategy};
use faultgate_corpus::{Digest, NodeId, Rng, Seed, VirtualTime};
use faultgate_search::{Island, SearchConfig, SearchResult, island_budgets};

const CAMPAIGN: &str = r#"
    version = 1
    system = { name = "toy", nodes = 3, binaries = ["toy"], start = ["toy"] }
    config = { repair.ship = [false, true], colour.ship = ["red", "green", "blue"] }
    faults = { families = ["process", "network", "disk", "clock"], per_scenario = 4, except = ["blackout"] }
    workload.command = ["client"]
    workloads.short = { name = "short", command = ["client"], duration = "4s" }
    invariants.no_crash = {}
    blast = { memory = "1GiB", disk = "1GiB", processes = 9, wall_per_scenario = "9s" }
"#;

/// The seed of a search in which some runs reach code by chance alone.
const RESTLESS: u64 = 99;
/// The seeds of searches in which each power loss breaks the system, in one way or in a new way.
const SAME_BREAK: u64 = 98;
const NEW_BREAKS: u64 = 97;
/// The seed of a search in which each power loss stalls its run.
const STALLS: u64 = 96;
/// The seed of a search in which a node takes 3 s to get to its rename.
const SLOW_RECOVERY: u64 = 95;
/// The seed of a search that also sees the instant before a write, where a call can be failed.
const BEFORE_WRITES: u64 = 94;
/// The seed of a search in which a node syncs a file, but only in the workload's first second.
const WARMS_UP: u64 = 93;

fn landmark(op: IoKind, file: &'static str) -> Landmark {
    let point = Point::Io { edge: Edge::After, op, file: Some(file.into()), message: None };
    Landmark { point, site: None, again: false }
}

/// A node appends to its log all the time. With `repair`, one that crashed renames a file on its
/// way back. Says also whether a step crashed a node at that rename.
fn run(scenario: &Scenario, search: u64) -> (Facts, Feedback, bool) {
    let landmarks = vec![landmark(IoKind::Write, "log"), landmark(IoKind::Rename, "repaired")];
    let sighting = |landmark, count, at, step| Sighting {
        landmark,
        situation: Situation { may_stop: true, recovering: landmark == 1, ..Situation::default() },
        count,
        node: NodeId(0),
        at,
        clear_from: at,
        step,
    };
    let mut feedback = Feedback { landmarks, ..Feedback::default() };
    feedback.sightings.push(sighting(0, 400, VirtualTime::from_secs(10), None));
    if search == BEFORE_WRITES {
        let point = Point::Io { edge: Edge::Before, op: IoKind::Write, file: None, message: None };
        feedback.landmarks.push(Landmark { point, site: None, again: false });
        feedback.sightings.push(sighting(2, 400, VirtualTime::from_secs(10), None));
    } else if search == WARMS_UP {
        feedback.landmarks.push(landmark(IoKind::Sync, "schema"));
        feedback.sightings.push(sighting(2, 50, VirtualTime::from_millis(500), None));
    }
    let (mut fired, mut renames, mut bitten) = (Vec::new(), Vec::new(), false);
    for (index, step) in scenario.steps.iter().enumerate() {
        let from = *step.when.clone().time_mut();
        let at_rename = matches!(step.when, Trigger::Io { op: IoKind::Rename, .. });
        let at =
            if at_rename { renames.iter().copied().find(|at| *at >= from) } else { Some(from) };
        feedback.applied.push(at.map(|at| Applied {
            at,
            ended: at + step.lasts,
            node: NodeId(0),
            role: None,
        }));
        let Some(at) = at else { continue };
        let (kind, nodes) = (step.fault.kind(), vec![NodeId(0)]);
        fired.push(Fired { step: index + 1, kind, at, nodes, roles: [].into() });
        feedback.code.insert(kind as u32);
        // Some of what a fault reaches is a matter of timing.
        feedback.code.insert(100 + Rng::new(scenario.workload_seed()).below(20) as u32);
        // And now and then a run takes a turn that no other does.
        let luck = Seed::from_digest(scenario.digest()).0 as u32 >> 8;
        if search == RESTLESS
            && luck.is_multiple_of(4)
            && scenario.config["colour"] != Value::Text("red".into())
            && scenario.steps.iter().all(|s| s.when.awaited().is_none())
        {
            feedback.code.extend((0..30).map(|n| 1_000 + 30 * luck + n));
        }
        if step.fault == Fault::Crash && scenario.config["repair"] == Value::Bool(true) {
            bitten |= at_rename;
            let (takes, count) = if search == SLOW_RECOVERY { (3_000, 9) } else { (5, 1) };
            renames.push(at + step.lasts + VirtualTime::from_millis(takes));
            feedback.sightings.push(sighting(1, count, renames[renames.len() - 1], Some(index)));
            feedback.code.extend(200..240);
        }
    }
    let hash = scenario.digest();
    let facts = Facts {
        trace_hash: hash,
        history_hash: hash,
        logs_hash: hash,
        virtual_time: VirtualTime::from_secs(20),
        stops: 1,
        attempted: 400,
        acknowledged: 400,
        fired,
        witnessed: [].into(),
        convergence: None,
        invariants: [].into(),
        goals: [].into(),
        excused: [].into(),
        inconclusive: None,
    };
    (facts, feedback, bitten)
}

struct Searched {
    scenarios: Vec<Scenario>,
    /// How many it took to crash a node at the rename.
    bitten: Option<usize>,
    stopped: Stopped,
    result: SearchResult,
}

fn search(strategy: Strategy, seed: u64, budget: u32, model: &Model) -> Searched {
    search_in(CAMPAIGN, strategy, seed, budget, model)
}

fn search_in(file: &str, strategy: Strategy, seed: u64, budget: u32, model: &Model) -> Searched {
    let campaign = &toml::from_str(file).unwrap();
    let (seed, origin) = (Seed(seed), Digest::of_json(&seed));
    let mut island = Island::new(
        SearchConfig { campaign, strategy, seed, budget, model, seeds: &[], origin },
        0,
    );
    let (mut scenarios, mut bitten) = (Vec::new(), None);
    let stopped = loop {
        let generation = match island.propose() {
            Ok(generation) => generation,
            Err(stopped) => break stopped,
        };
        let mut results = Vec::new();
        for scenario in generation.scenarios {
            let (mut facts, mut feedback, bites) = run(&scenario, seed.0);
            let is_hit = facts.fired.iter().any(|it| it.kind == FaultKind::PowerLoss);
            if is_hit && matches!(seed.0, SAME_BREAK | NEW_BREAKS) {
                let way = if seed.0 == SAME_BREAK { 0 } else { scenarios.len() };
                let broken = Break { symptom: format!("exit {way}"), ..Break::default() };
                facts.invariants.insert("no_crash".into(), Outcome::Broken(broken));
            } else if is_hit && seed.0 == STALLS {
                (facts.inconclusive, feedback) =
                    (Some(Facts::WATCHDOG.into()), Feedback::default());
            }
            scenarios.push(scenario);
            bitten = bitten.or(bites.then_some(scenarios.len()));
            results.push((facts, Some(feedback)));
        }
        island.learn(results);
    };
    Searched { scenarios, bitten, stopped, result: island.into_result() }
}

#[test]
fn every_strategy_repeats_and_keeps_to_the_campaign() {
    let campaign: Campaign = toml::from_str(CAMPAIGN).unwrap();
    for (strategy, budget) in Strategy::ALL.into_iter().flat_map(|s| [1, 2, 7, 90].map(|n| (s, n)))
    {
        let Searched { scenarios, stopped, .. } = search(strategy, 1, budget, &Model::default());
        assert_eq!((scenarios.len(), stopped), (budget as usize, Stopped::Budget), "{strategy}");
        assert_eq!(search(strategy, 1, budget, &Model::default()).scenarios, scenarios);
        let workloads: BTreeSet<_> = scenarios.iter().map(|s| s.workload.clone()).collect();
        assert!(budget < 90 || workloads.len() == 2, "{strategy}");
        for scenario in scenarios {
            let (limits, duration) = (&campaign.faults, campaign.workload_of(&scenario).duration);
            assert!(scenario.steps.len() <= 4 && campaign.probes_in(&scenario.config).count() == 0);
            for step in &scenario.steps {
                assert!(campaign.search_kinds().contains(&step.fault.kind()), "{step:?}");
                assert!((limits.shortest..=limits.longest).contains(&step.lasts), "{step:?}");
            }
            let first = scenario.steps.first().map(|step| *step.when.clone().time_mut());
            assert!(first < Some(duration), "{strategy}: {scenario:?}");
            let campaign = campaign.clone();
            let file =
                ScenarioFile { version: 1, scenario, expected: None, subjects: vec![], campaign };
            assert_eq!(ScenarioFile::parse("s", &file.to_toml()).unwrap(), file);
        }
    }
}

#[test]
fn only_the_guided_search_takes_the_steps_that_are_allowed_to_it() {
    let file = CAMPAIGN.replace("per_scenario = 4", "per_scenario = 2, per_searched_scenario = 7");
    let most = |strategy| {
        let searched = search_in(&file, strategy, 1, 60, &Model::default());
        searched.scenarios.iter().map(|scenario| scenario.steps.len()).max()
    };
    assert_eq!([Strategy::Guided, Strategy::Random].map(most), [Some(7), Some(2)]);
}

#[test]
fn only_feedback_leads_a_second_fault_into_a_recovery() {
    let bitten = |strategy, seed| search(strategy, seed, 60, &Model::default()).bitten.is_some();
    let seeds = |strategy| (1..=10).filter(|seed| bitten(strategy, *seed)).count();
    assert_eq!([Strategy::Guided, Strategy::NoModel].map(seeds), [10, 10]);
    assert_eq!([Strategy::NoFeedback, Strategy::Exhaustive].map(seeds), [0, 0]);
    assert!(seeds(Strategy::Random) <= 2);
}

#[test]
fn the_search_turns_from_a_fault_that_only_repeats_a_failure_but_never_gives_it_up() {
    let hits = |seed| -> Vec<bool> {
        let searched = search(Strategy::NoModel, seed, 200, &Model::default());
        let is_hit = |it: &Scenario| it.steps.iter().any(|step| step.fault == Fault::PowerLoss);
        searched.scenarios.iter().map(is_hit).collect()
    };
    let (same, new) = (hits(SAME_BREAK), hits(NEW_BREAKS));
    let counts = [&same[100..], &same, &new].map(|part| part.iter().filter(|it| **it).count());
    assert!(counts[0] > 0 && 3 * counts[1] < counts[2], "{counts:?}");
}

#[test]
fn the_late_part_of_a_recovery_is_awaited_only_after_its_fault() {
    let Searched { scenarios, bitten, .. } =
        search(Strategy::NoModel, SLOW_RECOVERY, 100, &Model::default());
    let awaits = |step: &Step| matches!(step.when, Trigger::Io { op: IoKind::Rename, .. });
    assert!(bitten.is_some());
    assert_eq!(scenarios.iter().filter_map(|it| it.steps.first()).find(|it| awaits(it)), None);
}

#[test]
fn what_comes_only_at_the_beginning_is_awaited_only_then() {
    let scenarios = search(Strategy::NoModel, WARMS_UP, 100, &Model::default()).scenarios;
    let starts = scenarios.iter().flat_map(|it| &it.steps).filter_map(|step| match step.when {
        Trigger::Io { op: IoKind::Sync, from, .. } => Some(from),
        _ => None,
    });
    let latest = starts.max();
    assert!(latest.is_some_and(|from| from <= VirtualTime::from_secs(1)), "{latest:?}");
}

#[test]
fn most_failed_calls_on_a_disk_are_followed_by_a_reload_of_their_node() {
    let file = CAMPAIGN.replace(r#", except = ["blackout"]"#, "");
    let Searched { mut scenarios, .. } =
        search_in(&file, Strategy::NoModel, BEFORE_WRITES, 300, &Model::default());
    // A child repeats its parent's steps, by their nodes.
    let mut seeds = BTreeSet::new();
    scenarios.retain(|it| seeds.insert(it.workload_seed().0));
    let is_reload = |step: &Step| step.on == Target::Same;
    let share = |kind| {
        let pairs = scenarios.iter().flat_map(|it| it.steps.windows(2));
        let next: Vec<_> = pairs.filter(|it| it[0].fault.kind() == kind).map(|it| &it[1]).collect();
        100 * next.iter().filter(|it| is_reload(it)).count() / next.len()
    };
    let shares = [FaultKind::IoError, FaultKind::ClockJump].map(share);
    assert!(shares[0] > 50 && shares[1] < 25, "{shares:?}");
    let reloads = scenarios.iter().flat_map(|it| &it.steps).filter(|it| is_reload(it));
    let kinds: BTreeSet<_> = reloads.map(|it| it.fault.kind()).collect();
    assert_eq!(kinds, [FaultKind::Crash, FaultKind::PowerLoss, FaultKind::Restart].into());
}

#[test]
fn new_scenarios_come_to_share_boots_but_each_keeps_a_seed_of_its_own() {
    let mut scenarios = search(Strategy::NoModel, 1, 200, &Model::default()).scenarios;
    // A child has both seeds of its parent.
    let mut seeds = BTreeSet::new();
    scenarios.retain(|it| !it.steps.is_empty() && seeds.insert(it.workload_seed().0));
    assert!(scenarios.len() > 100, "{}", scenarios.len());
    let boots: Vec<_> = scenarios.chunk_by(|a, b| a.seed == b.seed).collect();
    let sharers: Vec<_> = boots.iter().map(|it| it.len()).collect();
    assert_eq!((&sharers[..8], sharers.iter().max()), (&[1; 8][..], Some(&8)));
    for boot in &boots {
        let setups: BTreeSet<_> =
            boot.iter().map(|it| format!("{:?}", (&it.config, &it.workload))).collect();
        assert_eq!(setups.len(), 1);
    }
    assert!(boots.windows(2).all(|pair| pair[0][0].workload != pair[1][0].workload));
}

#[test]
fn a_stalled_run_stops_no_search() {
    for strategy in Strategy::ALL {
        assert_eq!(search(strategy, STALLS, 90, &Model::default()).stopped, Stopped::Budget);
    }
}

#[test]
fn a_command_is_aimed_at_a_rare_change_to_a_file() {
    let file = CAMPAIGN.replace(r#""clock"],"#, r#""admin"], commands.tidy = ["tidy"],"#);
    let races = |step: &Step| {
        step.command.is_some() && matches!(step.when, Trigger::Io { op: IoKind::Rename, .. })
    };
    for seed in 1..=10 {
        let searched = search_in(&file, Strategy::Guided, seed, 60, &Model::default());
        assert!(searched.scenarios.iter().flat_map(|it| &it.steps).any(races), "{seed}");
    }
}

#[test]
fn the_model_tells_which_value_matters_to_which_family_and_later_searches_spend_by_it() {
    let model = search(Strategy::Guided, RESTLESS, 1_000, &Model::default()).result.model;
    let expected = [("colour", Relevance::Irrelevant), ("repair", Relevance::Relevant)];
    assert_eq!(model.parameters(), expected.into());
    let excuses = |family| model.excuses("repair", &Value::Bool(false), &Value::Bool(true), family);
    assert_eq!([Family::Process, Family::Network].map(excuses), [false, true]);

    // Of the aimed scenarios, which leaves out the fault-free ones and the survey's.
    let share = |strategy, name: &str, baseline: Value| {
        let mut all: Vec<_> =
            (2..12).flat_map(|s| search(strategy, s, 30, &model).scenarios).collect();
        all.retain(|scenario| scenario.steps.iter().any(|step| step.when.awaited().is_some()));
        100 * all.iter().filter(|scenario| scenario.config[name] != baseline).count() / all.len()
    };
    let both = [Strategy::Guided, Strategy::NoModel];
    let colours = both.map(|strategy| share(strategy, "colour", Value::Text("red".into())));
    let repairs = both.map(|strategy| share(strategy, "repair", Value::Bool(false)));
    assert!(colours[0] < 35 && colours[1] > 50, "{colours:?}");
    assert!(repairs[0] > 85 && repairs[1] < 80, "{repairs:?}");
    assert_eq!(search(Strategy::NoModel, 1, 90, &Model::default()).result.model, Model::default());
}

#[test]
fn a_guided_search_stops_when_nothing_is_new_and_a_baseline_does_not() {
    let guided = search(Strategy::NoModel, 1, 1_000, &Model::default());
    assert_eq!(guided.stopped, Stopped::Saturated);
    assert!(guided.scenarios.len() > 200 && !guided.result.seeds.is_empty());
    assert_eq!(search(Strategy::Random, 1, 1_000, &Model::default()).stopped, Stopped::Budget);
}

#[test]
fn exhaustive_tries_each_single_fault_once_and_then_pairs() {
    let scenarios = search(Strategy::Exhaustive, 1, 1_000, &Model::default()).scenarios;
    let lengths: Vec<_> = scenarios.iter().map(|scenario| scenario.steps.len()).collect();
    assert!(lengths.is_sorted() && lengths.last() == Some(&2));
    let resets =
        scenarios.iter().filter(|s| s.steps.len() == 1 && s.steps[0].fault == Fault::Reset);
    // One landmark, under the baseline and three other values, with two workloads.
    let setups: BTreeSet<_> =
        resets.clone().map(|s| format!("{:?}", (&s.config, &s.workload))).collect();
    assert_eq!((resets.count(), setups.len()), (8, 8));
}

#[test]
fn islands_share_out_the_whole_budget() {
    assert_eq!([0, 1_000, 2_001].map(island_budgets), [vec![], vec![1_000], vec![667; 3]]);
}
