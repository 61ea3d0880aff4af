//! The replay corpus: its command, and entries that outlive a build.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::systems::{KV, Project, breaking};

const ONLY_REPLAY: &str = "--estimate 0 --cover 0 --search 0";

/// Writes `aimed.toml`: a scenario on the campaign's baseline, but for `changed`.
fn aim(project: &Project, seed: u32, changed: Value, steps: Value) {
    let text = fs::read_to_string(project.path("faultgate.toml")).unwrap();
    let mut campaign: Value = toml::from_str(&text).unwrap();
    campaign["faults"].as_object_mut().unwrap().remove("profiles");
    campaign["workload"].as_object_mut().unwrap().remove("alternatives");
    let mut config = json!({});
    for (name, parameter) in campaign["config"].as_object().unwrap() {
        config[name] = changed.get(name).unwrap_or(&parameter["ship"][0]).clone();
    }
    let file = json!({ "version": 1, "seed": seed, "config": config, "steps": steps, "campaign": campaign });
    fs::write(project.path("aimed.toml"), toml::to_string(&file).unwrap()).unwrap();
}

fn step(at: &str, on: &str, fault: Value) -> Value {
    json!({ "when": { "kind": "time", "at": at }, "on": on, "fault": fault, "lasts": "400ms" })
}

fn corpus(project: &Project, args: &str) -> Value {
    project.faultgate(&format!("corpus --json --corpus kept {args}")).exits(0).json()
}

fn ids(listed: &Value) -> Vec<&Value> {
    listed["entries"].as_array().unwrap().iter().map(|entry| &entry["id"]).collect()
}

#[test]
fn entries_are_added_tagged_minimised_and_retired() {
    let project = Project::with_programs(KV);
    project.edit("faultgate.toml", "ship = [true]", "ship = [true, false]");
    assert_eq!(corpus(&project, "list"), json!({ "entries": [] }));
    assert!(!project.path("kept").exists());

    let idle = step("2.5s", "n3", json!({ "kind": "delay", "by": "1ms" }));
    let blackout = step("1.5s", "n1", json!({ "kind": "blackout" }));
    let finding = (1..20).find_map(|seed| {
        aim(&project, seed, json!({ "sync": false }), json!([blackout, idle]));
        let broke = project.faultgate("replay --bin . aimed.toml").code == 1;
        broke.then(|| corpus(&project, "add --bin . aimed.toml"))
    });
    let finding = finding.expect("a blackout loses unsynced writes");
    assert_eq!((&finding["kind"], &finding["added"]), (&json!("finding"), &json!(true)));
    assert_eq!(finding["tags"], json!(["network", "process"]));
    assert_eq!(corpus(&project, "add --bin . aimed.toml")["added"], false);

    let pause = step("1s", "n2", json!({ "kind": "pause" }));
    for _ in 0..2 {
        // The second differs only in a step that comes too late to fire.
        let late = step("1h", "n2", json!({ "kind": "pause" }));
        let first = ids(&corpus(&project, "list")).len() == 1;
        aim(&project, 1, json!({}), if first { json!([pause]) } else { json!([pause, late]) });
        assert_eq!(corpus(&project, "add --bin . aimed.toml")["kind"], "seed");
    }
    aim(&project, 1, json!({}), json!([step("1h", "n2", json!({ "kind": "pause" }))]));
    project.faultgate("corpus add --bin . aimed.toml").exits(3).says("no fault fired");

    let id = finding["id"].as_str().unwrap();
    corpus(&project, &format!("tag {id} ticket-12 flaky"));
    corpus(&project, &format!("tag kv/{id} flaky --remove"));
    assert_eq!(ids(&corpus(&project, "list --tag network --tag ticket-12")), [id]);
    assert!(ids(&corpus(&project, "list --tag flaky")).is_empty());

    let minimised = corpus(&project, "minimise --budget 16");
    let entries = minimised["entries"].as_array().unwrap();
    let outcomes: Vec<_> = entries.iter().map(|entry| &entry["outcome"]).collect();
    assert_eq!(outcomes, ["shrunk", "kept", "retired"], "{minimised:#}");
    let shrunk = &corpus(&project, "list --tag ticket-12")["entries"][0];
    assert_eq!((&shrunk["steps"], &shrunk["tags"]), (&json!(1), &json!(["process", "ticket-12"])));
    let path = shrunk["scenario"].as_str().unwrap();
    project.faultgate(&format!("replay {path}")).exits(1).says("(as recorded)");

    // With its break gone, the finding still stays until a person retires it.
    project.edit(path, "sync = false", "sync = true");
    assert_eq!(corpus(&project, "minimise")["entries"][0]["outcome"], "kept");
    let retire = format!("corpus --corpus kept retire {id}");
    project.faultgate(&retire).exits(2).says("--reason");
    project.faultgate(&format!("{retire} --reason=")).exits(2).says("needs a reason");
    project.faultgate(&format!("{retire}0 --reason=x")).exits(2).says("did you mean");
    project.faultgate(&format!("{retire} --reason=superseded")).exits(0);
    assert_eq!(ids(&corpus(&project, "list")).len(), 1);
    project.faultgate("corpus list --all --corpus kept").exits(0).says("retired: superseded");
}

#[test]
fn a_pinned_value_is_named_if_the_break_needs_it() {
    let project = Project::with_programs(KV);
    let run = project.run("--set sync=false --profile blackouts --estimate 6 --search 0 --seed 1");
    let run = run.exits(1).json();
    let found = breaking(&run["findings"], "no_lost_write")["scenario"].as_str().unwrap();
    let shrink = format!("shrink {found} --invariant no_lost_write --budget 24");
    project.faultgate(&shrink).exits(0).says("lost write: needs `sync=false` and blackout on");
}

fn install(project: &Project, example: &str) {
    let built = Path::new(env!("CARGO_BIN_EXE_faultgate")).with_file_name("examples").join(example);
    fs::copy(&built, project.path("raft"))
        .unwrap_or_else(|_| panic!("{} is missing: `cargo build --examples`", built.display()));
}

#[test]
fn an_entry_finds_its_bug_on_another_build_and_passes_once_the_bug_is_off() {
    let project = Project::new(include_str!("../raft/faultgate.toml"));
    let short = "[workload]\nduration = '5s'\noperations = 100\nmin_acknowledged = 10";
    project.edit("faultgate.toml", "[workload]", short);
    project.edit("faultgate.toml", r#"bug.ship = ["none"]"#, r#"bug.ship = ["stale-lease-read"]"#);
    install(&project, "raft");

    // As a search would have it: on the node that happens to lead, by its name.
    let cut_off = |node: &str| {
        let mut partition = step("1s", node, json!({ "kind": "partition", "shape": "full" }));
        partition["lasts"] = json!("4s");
        json!([partition, step("1.05s", node, json!({ "kind": "clock-jump", "millis": -60_000 }))])
    };
    let breaks = |seed: &u32| {
        aim(&project, *seed, json!({ "reads": "leader" }), cut_off("leader"));
        let run = project.faultgate("replay --json --bin . aimed.toml").json();
        let leader = run["fired"][0]["nodes"][0].as_str().unwrap();
        aim(&project, *seed, json!({ "reads": "leader" }), cut_off(leader));
        run["broken"] == json!(["linearizable"])
    };
    (1..40).find(breaks).expect("a leader that is cut off reads under its old lease");
    let entry = corpus(&project, "add --bin . aimed.toml");
    assert_eq!(entry["kind"], "finding");
    let replay = format!("replay --json {}", entry["scenario"].as_str().unwrap());

    install(&project, "raft-changed");
    let other = project.faultgate(&format!("{replay} --bin .")).exits(1).json();
    assert_eq!((&other["other_binaries"], &other["reproduced"]), (&json!(true), &json!(false)));

    let run = project.run(&format!("--corpus kept {ONLY_REPLAY}")).exits(1).json();
    breaking(&run["findings"], "linearizable");

    project.edit("faultgate.toml", r#"["stale-lease-read"]"#, r#"["none"]"#);
    let run = project.run(&format!("--corpus kept {ONLY_REPLAY}")).json();
    assert_eq!(run["findings"], json!([]), "{run:#}");
    assert!(run["scenarios"].as_u64().unwrap() >= 8, "{run:#}");
    assert!(!run["reasons"].to_string().contains("stale"), "{run:#}");
}

#[test]
fn replay_on_other_binaries_says_which_try_broke_or_that_none_did_or_that_it_is_stale() {
    let project = Project::with_programs(KV);
    project.edit("faultgate.toml", r#"ship = ["none"]"#, r#"ship = ["abort"]"#);
    aim(&project, 1, json!({}), json!([step("1s", "leader", json!({ "kind": "crash" }))]));
    let entry = corpus(&project, "add --bin . aimed.toml");
    let path = entry["scenario"].as_str().unwrap();
    let replay = |json| project.faultgate(&format!("replay --bin . {path} {json}"));
    assert_eq!(replay("--json").exits(1).json()["other_binaries"], false);
    let rebuilt = [fs::read(project.path("kv")).unwrap(), vec![0]].concat();
    fs::write(project.path("kv"), rebuilt).unwrap();
    replay("").exits(1).says("these are other binaries");

    // As if n3 had led on the recorded build.
    project.edit(path, "on = \"leader\"", "on = \"n3\"");
    project.edit(path, "n1 = \"leader\"", "n1 = \"follower\"");
    project.edit(path, "n3 = \"follower\"", "n3 = \"leader\"");
    let nearby = &replay("--json").exits(1).json()["nearby"];
    assert_eq!(nearby["broke"], 2);
    let found = nearby["scenario"].as_str().unwrap();
    project.faultgate(&format!("replay {found}")).exits(1).says("(as recorded)");

    project.edit(path, "bug = \"abort\"", "bug = \"none\"");
    replay("").exits(0).says("none of 8 tries");
    project.edit(path, "at = \"1s\"", "at = \"1h\"");
    assert_eq!(replay("--json").exits(3).json()["nearby"]["stale"], true);
}

/// Rewrites an entry's file.
fn alter(project: &Project, entry: &Value, change: impl FnOnce(&mut Value)) {
    let path = project.path(entry["scenario"].as_str().unwrap());
    let mut file: Value = toml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
    change(&mut file);
    fs::write(path, toml::to_string(&file).unwrap()).unwrap();
}

/// Adds a crash that makes the backups abort, after a delay that the break does not need.
fn add_abort(project: &Project) -> Value {
    project.edit("faultgate.toml", r#"ship = ["none"]"#, r#"ship = ["abort"]"#);
    let delay = step("0.2s", "n3", json!({ "kind": "delay", "by": "1ms" }));
    aim(project, 1, json!({}), json!([delay, step("1s", "n1", json!({ "kind": "crash" }))]));
    corpus(project, "add --bin . aimed.toml")
}

#[test]
fn a_hazard_that_shrinks_to_a_finding_blocks_and_so_does_the_same_command_that_misses_it() {
    let project = Project::with_programs(KV);
    let text = KV.split("[invariants]").next().unwrap().to_owned()
        + "[invariants]\nno_crash = { tolerates = ['crash'] }\n[blast]"
        + KV.split("[blast]").nth(1).unwrap();
    fs::write(project.path("faultgate.toml"), text).unwrap();
    assert_eq!(add_abort(&project)["kind"], "seed");
    let args = format!("--corpus kept {ONLY_REPLAY}");
    let first = project.run(&args).exits(1).says("a hazard shrank to a finding").json();
    project.replays(breaking(&first["findings"], "no_crash"));
    project.verify("").exits(0).says("signed verdict: block");

    let unshrunk = format!("{args} --shrink 0");
    let again = project.run(&unshrunk).exits(1).says("which this command found before").json();
    assert_eq!(again["records_root"], first["records_root"]);
    project.verify("").exits(0);

    let listed = corpus(&project, "list");
    for entry in listed["entries"].as_array().unwrap().iter().filter(|it| it["kind"] == "finding") {
        alter(&project, entry, |file| file["steps"][0]["on"] = json!("n3"));
        let reasons = project.run(&unshrunk).json()["reasons"].to_string();
        assert!(reasons.contains(entry["id"].as_str().unwrap()), "{reasons}");
    }
}

#[test]
fn minimise_does_not_turn_a_finding_into_a_hazard() {
    let project = Project::with_programs(KV);
    let entry = add_abort(&project);
    alter(&project, &entry, |file| {
        let invariant = entry["invariant"].as_str().unwrap();
        file["campaign"]["invariants"][invariant]["tolerates"] = json!(["delay"]);
    });
    let minimised = &corpus(&project, "minimise --budget 8")["entries"][0];
    assert!(minimised["why"].as_str().unwrap().contains("hazard"), "{minimised}");
    assert_eq!(corpus(&project, "list")["entries"][0]["steps"], 2);
}

#[test]
fn a_finding_that_is_left_out_is_in_the_evidence() {
    let project = Project::with_programs(KV);
    let id = add_abort(&project)["id"].as_str().unwrap().to_owned();
    project.edit("faultgate.toml", r#"["abort"]"#, r#"["none"]"#);
    let narrowed = project.run("--corpus kept --profile crashes").exits(0).json();
    assert_eq!(narrowed["not_replayed"][&id], "this campaign has no `delay` fault");
    project.verify("").exits(0).says(&format!("{id} (a finding) left out"));
    project.verify("--policy policy.toml").exits(1).says(&format!("{id} was not replayed"));

    project.edit("faultgate.toml", "per_scenario = 3", "per_scenario = 3\nexcept = ['delay']");
    project.run("--corpus kept --profile crashes").exits(3).says(&format!("{id} is stale"));
    project.verify("").exits(0).says(&format!("{id} is stale"));
}

#[test]
fn a_seed_that_shows_nothing_is_not_retired() {
    let project = Project::with_programs(KV);
    let mut pause = step("0.5s", "n2", json!({ "kind": "pause" }));
    pause["lasts"] = json!("2s");
    aim(&project, 1, json!({}), json!([pause]));
    corpus(&project, "add --bin . aimed.toml");
    project.edit("faultgate.toml", "min_acknowledged = 2", "min_acknowledged = 24");
    let run = project.run(&format!("--corpus kept {ONLY_REPLAY}")).exits(3).json();
    assert_eq!(run["replays"][0]["standing"], "inconclusive");
    assert_eq!(ids(&corpus(&project, "list")).len(), 1);
}
