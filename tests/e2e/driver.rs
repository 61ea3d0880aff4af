//! How the driver judges awkward nodes, each a line of shell.

use serde_json::{Value, json};

use crate::support::Ran;
use crate::systems::Project;

const CLIENT: &str = r#"
[ "$FAULTGATE_PHASE" = ready ] && sleep 1
[ "$FAULTGATE_PHASE" = run ] || exit 0
echo '{"process":0,"type":"invoke","f":"write","value":1}'
echo '{"process":0,"type":"ok","f":"write","value":1}'
"#;

/// Replays `steps`, each as (at, fault kind, lasts), on one node that runs `script`.
fn replay(script: &str, steps: &[(&str, &str, &str)], blast: Value) -> Ran {
    let step = |(at, kind, lasts): &(&str, &str, &str)| {
        let when = json!({ "kind": "time", "at": at });
        json!({ "when": when, "on": "n1", "fault": { "kind": kind }, "lasts": lasts })
    };
    let mut bounds =
        json!({ "memory": "1GiB", "disk": "8MiB", "processes": 32, "wall_per_scenario": "60s" });
    bounds.as_object_mut().unwrap().extend(blast.as_object().unwrap().clone());
    let scenario = json!({
        "version": 1,
        "seed": "1",
        "steps": steps.iter().map(step).collect::<Vec<_>>(),
        "campaign": {
            "version": 1,
            "system": {
                "name": "shell",
                "nodes": 1,
                "binaries": ["node", "client"],
                "mounts": ["/usr"],
                "start": ["sh", "/app/node"],
            },
            "faults": { "families": ["process", "disk"] },
            "workload": {
                "command": ["sh", "/app/client"],
                "clients": 1,
                "operations": 1,
                "min_acknowledged": 1,
            },
            "observe": { "panic": ["^panic: "], "gives_up": ["^no donor$"] },
            "invariants": { "no_crash": {}, "converges": { "within": "10s" } },
            "blast": bounds,
        },
    });
    let project = Project::new("");
    let text = toml::to_string(&scenario).unwrap();
    for (name, text) in [("node", script), ("client", CLIENT), ("scenario.toml", &text)] {
        std::fs::write(project.path(name), text).unwrap();
    }
    project.faultgate("replay scenario.toml --bin .")
}

#[test]
fn a_silent_node_that_is_down_at_the_heal_converges() {
    replay("sleep 999", &[("19s", "crash", "5s")], json!({})).exits(0).says("every node serves");
}

#[test]
fn a_panic_while_booting_is_a_break() {
    let script = "echo 'panic: early'; sleep 999";
    replay(script, &[("1s", "pause", "1s")], json!({})).exits(1).says("broken: no_crash");
}

#[test]
fn a_node_may_fail_to_shut_down_but_not_crash() {
    let on_term = |action: &str| {
        let script = format!("trap '{action}' TERM; sleep 999 & wait");
        replay(&script, &[("1s", "restart", "1s")], json!({}))
    };
    on_term("exit 1").exits(0);
    on_term("kill -SEGV $$").exits(1).says("killed by signal 11");
}

#[test]
fn a_node_that_gives_up_is_started_again_and_only_that_exit_is_excused() {
    let first_boot = |first: &str, later: &str| {
        let script = format!(
            "if mkdir /data/booted; then sleep 5; {first}; kill -ABRT $$; fi; {later}; sleep 999"
        );
        replay(&script, &[("1s", "pause", "1s")], json!({}))
    };
    first_boot("echo no donor", ":").exits(0).says("n1 gave up");
    first_boot(":", ":").exits(1).says("broken: no_crash");
    first_boot("echo no donor; echo 'panic: too'", ":").exits(1).says("broken: no_crash");
    first_boot("echo no donor", "mkdir /data/again && exit 1").exits(1).says("broken: no_crash");
}

#[test]
fn a_disk_fault_that_touches_nothing_lets_go_of_its_node() {
    let after_disk_fault = |kind| {
        replay("sleep 999", &[("1s", "disk-full", "1s"), ("2s", kind, "1s")], json!({})).exits(0)
    };
    let story = after_disk_fault("blackout").stdout;
    assert!(story.rfind("n1 starts") < story.find("the heal"), "{story}");
    after_disk_fault("crash").says("step 2: crash on n1");
}

#[test]
fn the_machines_own_bounds_leave_no_record() {
    let hog = "python3 -c 'kept = b\"x\" * 200_000_000\nwhile True: pass'";
    replay(hog, &[], json!({ "memory": "100MiB" })).exits(3).says("memory bound of 100MiB");
    let slow = "while :; do :; done";
    replay(slow, &[], json!({ "wall_per_scenario": "1s" })).exits(3).says("wall_per_scenario");
}
