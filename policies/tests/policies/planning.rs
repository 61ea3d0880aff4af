use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::VirtualTime;
use faultgate_corpus::campaign::{Impact, Subject, Value};
use faultgate_corpus::fault::{Family, Fault, FaultKind, Shape};
use faultgate_corpus::record::Phase;
use faultgate_corpus::scenario::{Scenario, Target, Trigger};
use faultgate_corpus::scenario_file::{SCENARIO_VERSION, ScenarioFile};
use faultgate_policies::{
    Cell, DecisionContext, MAX_SCENARIOS, PlanError, Rules, decide, default_seed, plan_under,
};

use super::*;

fn untested_cells(campaign: &Campaign, plan: &Plan, records: Vec<Record>) -> Vec<Cell> {
    let results = RunResults { records, ..RunResults::default() };
    decide(campaign, &policy(), plan, &results, &DecisionContext::default()).untested_cells
}

fn phase(plan: &Plan, phase: Phase) -> Vec<&Scenario> {
    plan.iter().filter(|planned| planned.slot.phase == phase).map(|p| &p.scenario).collect()
}

/// Old evidence stops verifying if this changes. Add a plan version; do not edit the digest.
#[test]
fn each_version_of_the_plan_is_frozen() {
    let digest = |version, campaign: &Campaign| {
        let rules = Rules::of(version).unwrap();
        let plan = plan_under(rules, campaign, &policy(), Seed(7), Budget::default()).unwrap();
        Digest::of_json(&&plan[..]).short()
    };
    assert_eq!(digest(1, &campaign()), "f463ffca5e71");
    assert_eq!(digest(2, &claiming::campaign()), "f84a09c3c359");
    assert_eq!(Rules::of(3), None);
}

#[test]
fn some_draws_hold_a_fault_for_long_and_some_strike_during_the_boot() {
    let mut campaign = campaign();
    campaign.faults.tail = Some(VirtualTime::from_secs(60));
    let plan = planned(&campaign, Some(2_000), Some(0));
    let scenarios = phase(&plan, Phase::Estimate);
    let mut lengths = Vec::new();
    for scenario in &scenarios {
        let longest = scenario.steps.iter().map(|step| step.lasts).max().unwrap();
        assert!(campaign.size_of(scenario).duration >= VirtualTime::from_secs(15) + longest);
        lengths.push(longest.as_millis() / 1_000);
    }
    let count = |least| lengths.iter().filter(|seconds| **seconds >= least).count();
    assert!((220..330).contains(&count(10)) && count(45) > 20 && count(61) == 0);
    let in_boot = |all: &[&Scenario]| all.iter().filter(|it| it.has_boot_fault()).count();
    assert!((200..300).contains(&in_boot(&scenarios)));
    campaign.faults.during_boot = Some(false);
    assert_eq!(in_boot(&phase(&planned(&campaign, Some(200), Some(0)), Phase::Estimate)), 0);
}

#[test]
fn a_larger_budget_extends_each_phase() {
    let usual = planned(&campaign(), None, None);
    let small = planned(&campaign(), Some(5), Some(3));
    let large = planned(&campaign(), Some(200), Some(60));
    for each in [Phase::Estimate, Phase::Cover, Phase::Repeat] {
        assert!(phase(&usual, each).starts_with(&phase(&small, each)));
        assert!(phase(&large, each).starts_with(&phase(&usual, each)));
    }
    let sizes = |plan: &Plan| [Phase::Estimate, Phase::Cover, Phase::Repeat].map(|p| plan.count(p));
    assert_eq!(usual.count(Phase::Estimate), 93);
    assert_eq!((sizes(&small), sizes(&large)), ([5, 3, 3], [200, 60, 3]));
    assert_eq!(sizes(&planned(&campaign(), Some(0), Some(2))), [0, 2, 2]);
    assert!(planned(&campaign(), Some(0), Some(0)).is_empty());
}

#[test]
fn the_default_seed_follows_the_campaign_and_the_binaries() {
    let subject = |name: &str, bytes| Subject { name: name.into(), sha256: Digest::of(bytes) };
    let seed = default_seed(&campaign(), &[subject("a", b"1"), subject("b", b"2")]);
    assert_eq!(seed, default_seed(&campaign(), &[subject("b", b"2"), subject("a", b"1")]));
    assert_ne!(seed, default_seed(&campaign(), &[subject("a", b"1"), subject("b", b"3")]));
    let mut other = campaign();
    other.system.nodes = 5;
    assert_ne!(seed, default_seed(&other, &[subject("a", b"1"), subject("b", b"2")]));
}

#[test]
fn the_estimate_phase_draws_the_whole_profile_evenly() {
    let plan = planned(&campaign(), Some(4_000), Some(0));
    let scenarios = phase(&plan, Phase::Estimate);
    let steps = scenarios.iter().flat_map(|scenario| &scenario.steps);
    let steps: Vec<_> = steps.filter(|step| !matches!(step.when, Trigger::Boot { .. })).collect();
    assert!((13_600..15_000).contains(&steps.len()), "{}", steps.len());
    for kind in campaign().fault_kinds() {
        let siblings = FaultKind::ALL
            .iter()
            .filter(|k| k.family() == kind.family() && !k.is_outside_model())
            .count();
        let drawn = steps.iter().filter(|step| step.fault.kind() == kind).count();
        let share = (drawn * 4 * siblings) as f64 / steps.len() as f64;
        assert!((0.85..1.15).contains(&share), "{kind} has {share} of its share");
    }
    let mut configs = BTreeMap::<_, u32>::new();
    for scenario in &scenarios {
        *configs.entry(Digest::of_json(&scenario.config)).or_default() += 1;
    }
    assert_eq!(configs.len(), 8);
    assert!(configs.values().all(|count| (430..570).contains(count)), "{configs:?}");
    assert_eq!(scenarios.iter().map(|s| s.seed).collect::<BTreeSet<_>>().len(), 4_000);
    assert!(steps.iter().any(|step| step.on == Target::Role("leader".into())));
    assert!(steps.iter().any(|step| matches!(step.when, Trigger::Io { .. })));
    assert!(steps.iter().any(|step| matches!(step.when, Trigger::Step { .. })));
    assert!(steps.iter().all(|step| (200..=5_000).contains(&step.lasts.as_millis())));
}

#[test]
fn the_first_step_is_the_earliest_and_waits_for_nothing() {
    for scenario in phase(&planned(&campaign(), Some(2_000), Some(0)), Phase::Estimate) {
        let first = &scenario.steps[0];
        let (Trigger::Time { at: start }, Target::Node(_)) = (&first.when, &first.on) else {
            panic!("{first:?}");
        };
        assert!(scenario.steps.len() <= 6);
        assert_ne!(first.fault.kind().family(), FaultKind::IoError.family());
        assert_ne!(first.fault.kind(), FaultKind::Loss);
        assert_ne!(first.fault, Fault::Partition { shape: Shape::Bridge });
        for step in &scenario.steps {
            if let Trigger::Time { at } | Trigger::Io { from: at, .. } = step.when {
                assert!(*start <= at && at <= VirtualTime::from_secs(16));
            }
        }
    }
}

#[test]
fn every_scenario_fits_its_cluster_and_is_a_valid_scenario_file() {
    for (nodes, per_scenario) in [(1, 6), (2, 1), (5, 9)] {
        let mut campaign = campaign();
        (campaign.system.nodes, campaign.faults.per_scenario) = (nodes, per_scenario);
        campaign.faults.except.insert(FaultKind::Crash);
        for Planned { scenario, .. } in planned(&campaign, Some(150), None).iter() {
            let least = usize::from(scenario.control.is_none());
            assert!((least..=per_scenario as usize).contains(&scenario.steps.len()));
            for step in &scenario.steps {
                assert!(campaign.fault_kinds().contains(&step.fault.kind()));
                assert!(nodes > 2 || step.fault != Fault::Partition { shape: Shape::Bridge });
            }
            let file = ScenarioFile {
                version: SCENARIO_VERSION,
                scenario: scenario.clone(),
                expected: None,
                subjects: Vec::new(),
                campaign: campaign.clone(),
            };
            assert_eq!(ScenarioFile::parse("s", &file.to_toml()).unwrap(), file);
        }
    }
}

#[test]
fn the_cover_phase_fills_every_cell_even_if_any_one_scenario_is_inconclusive() {
    for (per_scenario, most) in [(6, 16), (3, 24), (1, 56)] {
        let mut campaign = campaign();
        campaign.faults.per_scenario = per_scenario;
        let plan = planned(&campaign, Some(0), None);
        assert!(plan.count(Phase::Cover) <= most, "{}", plan.count(Phase::Cover));
        for index in 0..plan.len() {
            let mut records = clean_records(&plan, &RunResults::default());
            records[index].facts.inconclusive = Some("unsupported call".into());
            assert_eq!(untested_cells(&campaign, &plan, records), []);
        }
    }
}

#[test]
fn probe_values_come_last_and_only_in_the_cover_phase() {
    let plan = planned(&campaign(), None, None);
    let probing = plan.iter().filter(|p| p.scenario.config["sync"] == Value::Bool(false));
    let slots: Vec<_> = probing.map(|planned| (planned.slot.phase, planned.slot.index)).collect();
    let cover = plan.count(Phase::Cover);
    assert_eq!(slots, [(Phase::Cover, cover - 2), (Phase::Cover, cover - 1)]);
}

#[test]
fn impossible_plans_are_refused() {
    let error = |change: &dyn Fn(&mut Campaign, &mut Policy, &mut Budget)| {
        let (mut campaign, mut policy, mut budget) = (campaign(), policy(), Budget::default());
        change(&mut campaign, &mut policy, &mut budget);
        plan(&campaign, &policy, Seed(1), budget).unwrap_err()
    };
    let too_many = PlanError::TooManyScenarios;
    assert_eq!(error(&|_, _, b| b.estimate = Some(MAX_SCENARIOS + 1)), too_many(Phase::Estimate));
    assert_eq!(error(&|_, _, b| b.cover = Some(u32::MAX)), too_many(Phase::Cover));
    assert_eq!(error(&|_, p, _| p.theta_p = 1e-9), too_many(Phase::Estimate));
    assert_eq!(error(&|c, _, _| c.faults.except = FaultKind::ALL.into()), PlanError::NoFaults);
    assert_eq!(error(&|c, _, _| c.faults.per_scenario = 0), PlanError::BadSize);
    let nan = |c: &mut Campaign| c.config.get_mut("log").unwrap().ship.push(Value::Float(f64::NAN));
    assert_eq!(error(&|c, _, _| nan(c)), PlanError::BadValues("log".into()));
    let wide = |campaign: &mut Campaign| {
        for parameter in campaign.config.values_mut() {
            parameter.ship = (0..1_000).map(Value::Integer).collect();
            parameter.impact = Impact::High;
        }
    };
    assert_eq!(error(&|c, _, _| wide(c)), PlanError::TooManyCells);
}

#[test]
fn a_burst_keeps_its_steps_together_and_message_faults_keep_to_their_types() {
    let mut campaign = campaign();
    campaign.faults.families.insert(Family::Message);
    campaign.faults.burst = Some(VirtualTime::from_secs(2));
    campaign.faults.during_boot = Some(false);
    campaign.faults.messages = vec!["Beat*".into()];
    let (plan, mut starts) = (planned(&campaign, Some(300), Some(0)), BTreeSet::new());
    for Scenario { steps, .. } in phase(&plan, Phase::Estimate) {
        let times: Vec<_> =
            steps.iter().map(|step| step.when.clone().time_mut().as_millis()).collect();
        assert!(times.iter().all(|time| (times[0]..=times[0] + 2_000).contains(time)), "{steps:?}");
        starts.insert(times[0] / 1_000);
        for step in steps.iter().filter(|step| step.fault.kind().family() == Family::Message) {
            assert_eq!(step.only.as_ref().unwrap().message.as_deref(), Some("Beat*"));
        }
    }
    assert!(starts.len() > 10);
}

#[test]
fn faults_on_another_release_test_no_cell_and_the_cover_phase_still_fills_each() {
    let mut campaign = campaign();
    campaign.faults.families.insert(Family::Config);
    let plan = planned(&campaign, Some(0), None);
    let untested = |records: &[Record]| {
        let cells = untested_cells(&campaign, &plan, records.to_vec());
        BTreeSet::from_iter(cells.iter().map(|cell| cell.family))
    };
    let mut records = clean_records(&plan, &RunResults::default());
    let mut time = |config| {
        for fired in records.iter_mut().flat_map(|record| &mut record.facts.fired) {
            let is_config = fired.kind.family() == Family::Config;
            fired.at = VirtualTime::from_secs(if is_config { config } else { 5 });
        }
        untested(&records)
    };
    assert_eq!(time(6), BTreeSet::new());
    assert_eq!(time(4), &campaign.faults.families - &[Family::Config].into());
}
