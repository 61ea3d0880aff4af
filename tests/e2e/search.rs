//! The search on real programs.

use std::fs;

use serde_json::Value;

use crate::systems::{KV, Project};

fn lines(project: &Project, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(project.path("faultgate-out").join(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn it_finds_a_bug_that_needs_a_value_and_a_crash_between_two_calls() {
    let project = crate::raft::project();
    let args = "--set bug=torn-tail-fatal --estimate 0 --cover 0 --search 100 --fail-fast";
    let run = project.run(&format!("{args} --shrink 0 --seed 1")).exits(1).json();
    let finding = &run["findings"][0];
    project.replays(finding);
    let scenario = fs::read_to_string(project.path(finding["scenario"].as_str().unwrap())).unwrap();
    assert!(scenario.contains("\nwrite-chunk = 64\n"), "{scenario}");
    project.verify("").exits(0);
}

#[test]
fn a_child_runs_like_its_parent_up_to_the_step_that_differs() {
    let project = Project::with_programs(KV);
    project.run("--estimate 0 --cover 0 --search 40 --strategy no-model --seed 1");
    let runs: Vec<_> =
        lines(&project, "search.jsonl").into_iter().zip(lines(&project, "records.jsonl")).collect();
    let mut compared = 0;
    for (index, (child, record)) in runs.iter().enumerate() {
        let fired = &record["facts"]["fired"];
        for (parent, earlier) in &runs[..index] {
            let before = &earlier["facts"]["fired"];
            let leads = |fired: &Value| fired[0]["step"] == 1;
            if (&parent["seed"], &parent["steps"][0]) == (&child["seed"], &child["steps"][0])
                && leads(fired)
                && leads(before)
            {
                assert_eq!(fired[0], before[0], "{child}");
                compared += 1;
            }
        }
    }
    assert!(compared > 0);
}

#[test]
fn each_strategy_finds_nothing_in_a_sound_system() {
    for strategy in ["guided", "random", "exhaustive", "no-model", "no-feedback"] {
        let args = format!("--estimate 0 --cover 0 --search 16 --seed 1 --strategy {strategy}");
        let run = Project::with_programs(KV).run(&args).exits(3).json();
        assert_eq!(run["findings"].as_array().unwrap().len(), 0, "{run:#}");
        assert_eq!(run["search"]["strategy"], strategy);
        assert!(run["search"]["coverage"]["code"].as_u64() > Some(0), "{run:#}");
    }
}
