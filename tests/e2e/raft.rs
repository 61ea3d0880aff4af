//! The Raft server of tests/raft: each of its bugs is real, and without them it is sound.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use serde_json::{Value, json};

use crate::systems::Project;

const CAMPAIGN: &str = include_str!("../raft/faultgate.toml");
const SCENARIOS: &str = include_str!("../raft/scenarios.toml");
/// Traces differ between builds and CPUs. A scenario that breaks under one seed in six is missed
/// by all of these less than once in 1,000 times; tests/raft/README.md has the measured rates.
const SEEDS: RangeInclusive<u32> = 1..=40;

pub fn project() -> Project {
    let built = Path::new(env!("CARGO_BIN_EXE_faultgate")).with_file_name("examples/raft");
    assert!(
        built.is_file(),
        "{} is missing: run `cargo test --workspace`, or first `cargo build --example raft`",
        built.display()
    );
    let project = Project::new(CAMPAIGN);
    fs::copy(built, project.path("raft")).unwrap();
    project
}

/// Runs an aimed scenario, with a workload half as long as the campaign's.
fn replay(project: &Project, aimed: &Value, bug: &str, seed: u32) -> Value {
    let mut campaign: Value = toml::from_str(CAMPAIGN).unwrap();
    campaign["workload"]["duration"] = json!("10s");
    campaign["workload"]["operations"] = json!(200);
    campaign["workload"]["min_acknowledged"] = json!(20);
    let mut config = json!({});
    for (name, parameter) in campaign["config"].as_object().unwrap() {
        config[name] = aimed["config"].get(name).unwrap_or(&parameter["ship"][0]).clone();
    }
    config["bug"] = json!(bug);
    let file = json!({
        "version": 1, "seed": seed.to_string(), "config": config, "steps": aimed["steps"], "campaign": campaign,
    });
    fs::write(project.path("aimed.toml"), toml::to_string(&file).unwrap()).unwrap();
    let ran = project.faultgate("replay --json --bin . aimed.toml");
    assert_ne!(ran.code, 2, "{}", ran.stderr);
    ran.json()
}

fn is_real(bug: &str) {
    let scenarios: Value = toml::from_str(SCENARIOS).unwrap();
    let (project, aimed) = (project(), &scenarios[bug]);
    let breaks = |&seed: &u32| {
        replay(&project, aimed, bug, seed)["broken"].as_array().unwrap().contains(&aimed["breaks"])
    };
    let seed = SEEDS.into_iter().find(breaks);
    let seed = seed.unwrap_or_else(|| panic!("{bug} never broke {}", aimed["breaks"]));

    let control = replay(&project, aimed, "none", seed);
    assert_eq!(control["broken"], json!([]), "seed {seed}: {control:#}");
    assert_eq!(control["inconclusive"], Value::Null, "seed {seed}");
}

macro_rules! bugs {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            is_real(&stringify!($name).replace('_', "-"));
        }
    )*};
}

mod breaks_only_when_switched_on {
    use super::is_real;

    bugs! {
        vote_not_persisted,
        vote_ignores_index,
        ack_before_sync,
        commit_old_term,
        commit_goes_back,
        install_not_atomic,
        snapshot_index_ahead,
        retry_applied_twice,
        stale_lease_read,
        torn_tail_fatal,
    }
}

#[test]
fn with_no_bug_a_campaign_finds_nothing() {
    let run = project().run("--estimate 6 --cover 0 --seed 1").json();
    assert_eq!((&run["findings"], &run["hazards"]), (&json!([]), &json!([])), "{run:#}");
    assert_eq!(run["scenarios"], 6);
    assert!(run["inconclusive"].as_u64().unwrap() <= 3, "{run:#}");
}
