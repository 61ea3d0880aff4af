//! What helps a person with a finding: its report, stopping its replay, and the shipped suites.

use std::fs;
use std::path::Path;

use crate::systems::{KV, Project};

#[test]
fn a_report_comes_again_from_its_bundle_and_a_replay_stops_where_it_is_told() {
    let project = Project::with_programs(KV);
    let ran = project
        .run("--set sync=false --profile blackouts --shrink 0 --fail-fast --pack out.tar.gz");
    let scenario = ran.exits(1).json()["findings"][0]["scenario"].take();
    project.faultgate("report out.tar.gz").exits(0).says("the verdict is block");
    assert_eq!(project.read("report.html"), project.read("faultgate-out/report.html"));
    assert!(project.read("report.html").contains("blackout on every node"));
    project.faultgate("report faultgate-out --out faultgate-out/new.html").exits(2);

    let stop = |at: &str| {
        let args = format!("replay --json {} --until {at}", scenario.as_str().unwrap());
        let ran = project.faultgate(&args).exits(0).json();
        let history = Path::new(ran["logs"].as_str().unwrap()).join("history.jsonl");
        let files = fs::read_dir(Path::new(ran["data"].as_str().unwrap()).join("n1")).unwrap();
        let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
        (ran["stopped_at"].as_f64().unwrap(), fs::read_to_string(history).unwrap(), bytes)
    };
    let (early, late) = (stop("1500ms"), stop("1h"));
    assert!(early.0 == 1.5 && (3.0..60.0).contains(&late.0), "{early:?} {late:?}");
    assert!(late.1.starts_with(&early.1) && early.1.len() < late.1.len());
    assert!(late.2 > 0);

    project.write("faultgate-out/records.jsonl", "");
    project
        .faultgate("report faultgate-out --out other.html")
        .exits(1)
        .says("records.jsonl was changed");
    assert!(!project.path("other.html").exists());
}

#[test]
fn every_scenario_that_broke_can_be_taken_out_of_its_bundle_and_replayed() {
    let project = Project::with_programs(KV);
    let ran = project.run("--set sync=false --profile blackouts --shrink 0 --estimate 4 --cover 0");
    ran.exits(1);
    let all = project.faultgate("extract faultgate-out --json").exits(0).json()["scenarios"].take();
    let all = all.as_array().unwrap();
    let records = project.read("faultgate-out/records.jsonl");
    let broke =
        |line: &&str| line.contains(r#""phase":"estimate""#) && line.contains(r#""broken""#);
    assert_eq!(all.len(), records.lines().filter(broke).count());
    let has_no_file = |it: &&serde_json::Value| {
        let slot = Path::new(it["file"].as_str().unwrap()).file_stem().unwrap();
        !project.path("faultgate-out/scenarios").join(slot).exists()
    };
    let other = all.iter().find(has_no_file).expect("a break that is no example");
    let replay = format!("replay --json {}", other["file"].as_str().unwrap());
    let replayed = project.faultgate(&replay).exits(1).json();
    assert_eq!((&replayed["reproduced"], &replayed["broken"]), (&true.into(), &other["broken"]));

    project.faultgate("extract faultgate-out").exits(2).says("extracted exists");
    project.faultgate("extract faultgate-out --out faultgate-out/more").exits(2).says("inside");
    project.faultgate("extract faultgate-out estimate-9 --out one").exits(2).says("`estimate-9`");
    project.faultgate("extract faultgate-out estimate-3 --out one").exits(0);
    assert_eq!(fs::read_dir(project.path("one")).unwrap().count(), 1);
    project.write("faultgate-out/records.jsonl", "");
    project
        .faultgate("extract faultgate-out --out none")
        .exits(1)
        .says("records.jsonl was changed");
    assert!(!project.path("none").exists());
}

#[test]
fn each_target_has_a_suite_that_joins_a_corpus_once() {
    let (project, root) = (Project::new(""), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    for name in faultgate_targets::names() {
        let size = fs::read_dir(root.join("runner/targets/suites").join(name)).unwrap().count();
        for added in [size, 0] {
            let ran = project.faultgate(&format!("corpus suite {name} --json")).exits(0).json();
            let entries = ran["entries"].as_array().unwrap();
            assert!(
                entries.len() == added && entries.iter().all(|it| it["kind"] == "seed"),
                "{ran}"
            );
        }
    }
    project.faultgate("corpus suite ectd").exits(2).says("did you mean `etcd`");
}

#[test]
fn bash_completes_a_command() {
    let project = Project::new("");
    project.write("completions", &project.faultgate("completions bash").exits(0).stdout);
    let script = "source completions; COMP_WORDS=(faultgate shr); COMP_CWORD=1; _faultgate faultgate shr faultgate; echo $COMPREPLY";
    assert_eq!(project.shell(&format!("bash -c '{script}'")).stdout, "shrink\n");
}

#[test]
fn a_replay_that_parts_from_its_record_shows_the_first_event_that_differs() {
    // The nodes read a file of the machine, which no bundle pins.
    let mounted = tempfile::tempdir_in("/var/tmp").unwrap();
    let (dir, file) = (mounted.path().display(), mounted.path().join("a/b/c/greeting"));
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, "hello").unwrap();
    let project = Project::with_programs(KV);
    project.shell("cp /bin/sh sh");
    let start = format!(
        r#"binaries = ["kv", "kv-client", "sh"]
        mounts = ["{dir}"]
        start = ["sh", "-c", "read word <{}; echo $word; exec kv $0 $@", "#,
        file.display()
    );
    project.edit("faultgate.toml", "binaries = [\"kv\", \"kv-client\"]\nstart = [\"kv\", ", &start);
    let result =
        project.run("--seed 1 --set bug=stale-read --fail-fast --shrink 5").exits(1).json();
    let replay = format!("replay {}", result["findings"][0]["scenario"].as_str().unwrap());
    let unchanged = project.faultgate(&format!("{replay} --json")).exits(1).json();
    assert!(unchanged["first_difference"].is_null());

    fs::write(&file, "hi").unwrap();
    let ran = project.faultgate(&replay).says("the run parts from its record at line");
    let now = ran.stdout.lines().find(|line| line.starts_with("  now:")).unwrap();
    // The shell reads a byte at a time, and the third read finds the end.
    assert!(now.ends_with(" read 0") || now.contains(" close ") || now.contains(" dup2 "), "{now}");
}
