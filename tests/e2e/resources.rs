//! Slow and stalled threads, and too many open files.

use serde_json::{Value, json};

use crate::systems::{KV, Project, breaking};

/// `kv` under one kind of the family, and resets, after which connections are accepted again.
fn under(kind: &str) -> Project {
    let project = Project::with_programs(KV);
    let mut except = vec!["slow-threads", "stall", "file-limit", "partition", "delay", "loss"];
    except.retain(|other| *other != kind);
    let faults = format!("'resource']\nexcept = {except:?}");
    project.edit("faultgate.toml", r#""process", "network""#, r#""network""#);
    project.edit("faultgate.toml", r#""disk", "clock"]"#, &faults);
    project
}

fn run(project: &Project, args: &str) -> Value {
    project.run(&format!("--seed 1 --cover 0 --shrink 0 {args}")).json()
}

#[test]
fn slow_threads_show_a_race_with_a_timer() {
    let project = under("slow-threads");
    let sound = run(&project, "--estimate 6");
    assert_eq!(sound["findings"], json!([]));
    assert!(sound["scope"]["faults"]["slow-threads"].as_u64() > Some(0), "{sound:#}");
    let resets = run(&project, "--estimate 6 --set bug=hasty --profile network");
    assert_eq!(resets["findings"], json!([]));

    // The search watches its runs and the replay does not, which must not move a lag.
    let found = run(&project, "--estimate 0 --search 40 --set bug=hasty --fail-fast");
    project.replays(breaking(&found["findings"], "no_crash"));
}

#[test]
fn a_stall_holds_back_only_the_thread_at_its_point() {
    let project = under("stall");
    let sound = run(&project, "--estimate 4");
    assert_eq!(sound["findings"], json!([]));
    assert!(sound["scope"]["faults"]["stall"].as_u64() > Some(0), "{sound:#}");

    // The node panics only if its helper stands still and it does not.
    let found = run(&project, "--estimate 0 --search 40 --set bug=hasty --fail-fast");
    project.replays(breaking(&found["findings"], "no_crash"));
}

#[test]
fn no_thread_lags_on_after_the_heal() {
    // Even the shortest lag is longer than the bound on recovery.
    let slow = |node| {
        let fault = "fault = { kind = 'slow-threads', by = '600s' }";
        format!("{{ when = {{ kind = 'time', at = '0s' }}, on = '{node}', lasts = '3s', {fault} }}")
    };
    let project = under("slow-threads");
    project.write_steps(&[], &["n1", "n2", "n3"].map(slow));
    let ran = project.faultgate("replay --json s.toml --bin .").json();
    assert_eq!(ran["fired"][0]["kind"], "slow-threads", "{ran:#}");
    assert_eq!(ran["invariants"]["converges"], "holds", "{ran:#}");
}

#[test]
fn a_node_may_stop_at_the_file_limit_but_not_go_deaf() {
    let project = under("file-limit");
    let sound = run(&project, "--estimate 8");
    assert_eq!(sound["findings"], json!([]));
    assert!(sound["scope"]["faults"]["file-limit"].as_u64() > Some(0), "{sound:#}");

    let found = run(&project, "--estimate 40 --set bug=deaf --fail-fast");
    project.replays(breaking(&found["findings"], "converges"));

    // An exit after a failed `accept` is excused only if it names that error.
    let found = run(&project, "--estimate 40 --set bug=mute-exit --fail-fast");
    let file = breaking(&found["findings"], "no_crash")["scenario"].as_str().unwrap();
    project.write("plain.toml", &project.read(file).replace("mute-exit", "plain-exit"));
    project.faultgate("replay plain.toml --tries 2").says("which a disk error excuses");
}
