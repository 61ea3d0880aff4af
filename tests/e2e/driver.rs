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
    replay_edited(script, steps, blast, |_| {})
}

fn replay_edited(
    script: &str,
    steps: &[(&str, &str, &str)],
    blast: Value,
    edit: impl Fn(&mut Value),
) -> Ran {
    let step = |(at, kind, lasts): &(&str, &str, &str)| {
        let when = json!({ "kind": "time", "at": at });
        json!({ "when": when, "on": "n1", "fault": { "kind": kind }, "lasts": lasts })
    };
    let mut bounds =
        json!({ "memory": "1GiB", "disk": "8MiB", "processes": 32, "wall_per_scenario": "60s" });
    bounds.as_object_mut().unwrap().extend(blast.as_object().unwrap().clone());
    let mut scenario = json!({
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
            "observe": { "panic": ["^panic: "], "not_panic": ["^panic: a drill$"], "gives_up": ["^no donor$"] },
            "invariants": { "no_crash": {}, "converges": { "within": "10s" } },
            "blast": bounds,
        },
    });
    edit(&mut scenario["campaign"]);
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
fn a_line_that_is_said_to_be_no_panic_excuses_no_other_line_and_no_exit() {
    let drill = |then: &str| {
        let script = format!("sleep 3; echo 'panic: a drill'; {then}; sleep 999");
        replay(&script, &[("1s", "pause", "1s")], json!({}))
    };
    drill(":").exits(0);
    drill("echo 'panic: for real'").exits(1).says("panicked: panic: for real");
    drill("mkdir /data/once && exit 1").exits(1).says("exited with status 1");
}

#[test]
fn a_node_that_gives_up_is_started_again_and_only_that_exit_is_excused() {
    let first_boot = |first: &str, later: &str| {
        let script = format!(
            "if mkdir /data/booted; then sleep 5; {first}; kill -ABRT $$; fi; {later}; sleep 999"
        );
        replay(&script, &[("1s", "pause", "1s")], json!({}))
    };
    first_boot("echo no donor", ":").exits(0).says("after it gave up");
    first_boot(":", ":").exits(1).says("broken: no_crash");
    first_boot("echo no donor; echo 'panic: too'", ":").exits(1).says("broken: no_crash");
    first_boot("echo no donor", "mkdir /data/again && exit 1").exits(1).says("broken: no_crash");
}

#[test]
fn a_stuck_cluster_is_rescued_once_unless_a_node_has_the_role() {
    // It listens at its first start, and after a crash only if the start is in `serves`.
    let stuck = |serves: &str, rescue: Value| {
        let script = format!(
            "if mkdir /data/booted || [ $1 = {serves} ]; then exec python3 -m http.server 8000; fi; sleep 999"
        );
        let ready = "python3 -c 'import socket; socket.create_connection((\"n1\", 8000))'";
        let client = format!("[ $FAULTGATE_PHASE = ready ] && exec {ready}; exec sh /app/client");
        let probe = r#"while echo '{"node":"n1","role":"waiting"}'; do sleep 1; done"#;
        replay_edited(&script, &[("1s", "crash", "1s")], json!({}), |campaign| {
            campaign["system"]["start"] = json!(["sh", "/app/node", "{{ rescued }}"]);
            campaign["system"]["rescue"] = rescue.clone();
            campaign["workload"]["command"] = json!(["sh", "-c", client]);
            campaign["observe"]["probe"] = json!(["sh", "-c", probe]);
        })
    };
    let unless = |role| json!({ "after": "3s", "unless": role });
    stuck("true", unless("leader")).exits(0).says("the rescue").says("every node serves");
    let in_vain = stuck("never", unless("leader")).exits(1).says("broken: converges");
    assert_eq!(in_vain.stdout.matches("the rescue").count(), 1);
    for (serves, rescue, code) in [
        ("true", unless("waiting"), 1),
        ("true", json!({ "after": "10s" }), 1),
        ("false", unless("leader"), 0),
    ] {
        let story = stuck(serves, rescue).exits(code).stdout;
        assert!(!story.contains("the rescue"), "{story}");
    }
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
fn a_node_that_repeats_itself_is_held_back_and_can_still_pass_or_crash() {
    let waiting = |text: &str, then: &str| {
        let script = format!(
            "sleep 2; (sleep 2; : >/tmp/go) & until [ -e /tmp/go ]; do echo {text}; done; {then}"
        );
        replay(&script, &[("3s", "pause", "1s")], json!({ "stops": 60_000 }))
    };
    waiting("again", "sleep 999").exits(0);
    waiting("again", "echo 'panic: at last'; sleep 999").exits(1).says("broken: no_crash");
    waiting("-n $((entry += 1)); echo; echo applied", "sleep 999")
        .exits(3)
        .says("more than 60000 stops");
}

#[test]
fn the_machines_own_bounds_leave_no_record() {
    let hog = "python3 -c 'kept = b\"x\" * 200_000_000\nwhile True: pass'";
    replay(hog, &[], json!({ "memory": "100MiB" })).exits(3).says("memory bound of 100MiB");
    let slow = "while :; do :; done";
    replay(slow, &[], json!({ "wall_per_scenario": "1s" })).exits(3).says("wall_per_scenario");
    let livelock = "python3 -c 'import os\nwhile True: os.listdir()'";
    replay(livelock, &[], json!({ "wall_per_scenario": "2s" }))
        .exits(3)
        .says("a thread of python3 on n1 made the most calls");
}
