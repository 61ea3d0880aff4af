//! A scenario that runs away after a fault ends alone, and the campaign goes on but cannot ship.

use crate::systems::Project;

#[test]
fn a_runaway_is_saved_and_replays_and_hides_no_finding() {
    // The supervisor counts the disk, and the watchdog samples the memory.
    for (command, cause) in [
        ("head -c 16M /dev/zero >big", "blast bound exceeded: more than 8MiB of disk"),
        ("tail /dev/zero", "watchdog: over the memory bound of 256MiB"),
        (
            "while :; do [ -e go ]; done",
            "blast bound exceeded: more than 40000 stops; a thread of sh on n2 made the most calls",
        ),
        (
            "while :; do echo again; done",
            "blast bound exceeded: a thread of sh on n2 printed the same again and again, without a rest",
        ),
    ] {
        let script =
            format!("if [ -e ran ] && [ $1 = 2 ]; then {command}; fi; touch ran; exec kv \"$@\"");
        let project = Project::with_script(&script);
        // So lenient that the runaways alone would not keep it from shipping.
        project.edit("policy.toml", "theta_p = 0.76", "theta_p = 0.999");
        project.edit("faultgate.toml", "processes =", "stops = 40000\nprocesses =");
        let options = "--seed 1 --profile crashes --estimate 6 --shrink 0";
        let ran = project.run(options).exits(3).json();
        assert!(ran["stopped"].is_null() && ran["estimate_scenarios"] == 6, "{ran}");
        assert!(ran["reasons"].to_string().contains("had to be ended after a fault"), "{ran}");
        let doubt = &ran["doubts"][0];
        assert_eq!(doubt["why"], cause);
        let slot = format!(
            "{}-{}",
            doubt["example"]["phase"].as_str().unwrap(),
            doubt["example"]["index"]
        );
        let replay = format!("replay faultgate-out/scenarios/{slot}/scenario.toml");
        project.faultgate(&replay).exits(3).says("crash on n2").says(cause);
        project.verify("").exits(0).says("verdict: undecided");
        project.run(&format!("{options} --set bug=stale-read")).exits(1);
    }
}

#[test]
fn a_search_goes_on_after_a_run_that_the_watchdog_has_ended() {
    let script = "if [ -e ran ] && [ $1 = 2 ]; then tail /dev/zero; fi; touch ran; exec kv \"$@\"";
    let options = "--seed 1 --profile crashes --estimate 0 --cover 0 --search 6 --shrink 0";
    let ran = Project::with_script(script).run(options).exits(3).json();
    assert!(ran["stopped"].is_null() && ran["doubts"][0]["is_runaway"] == true, "{ran}");
    assert_eq!(ran["doubts"][0]["example"]["phase"], "search");
}

#[test]
fn a_fix_that_sometimes_runs_away_does_not_pass_the_replay() {
    let script = "if [ -e ran ] && [ -e /app/wild ] && [ $(od -An -N1 -tu1 /dev/urandom) -lt 64 ]; \
                  then head -c 16M /dev/zero >big; fi; touch ran; exec kv \"$@\"";
    let project = Project::with_script(script);
    let options = "--seed 1 --profile crashes --set bug=stale-read --fail-fast --shrink 0";
    let ran = project.run(options).exits(1).json();
    let found = project.path(ran["findings"][0]["scenario"].as_str().unwrap());
    let fixed = std::fs::read_to_string(found).unwrap().replace("\"stale-read\"", "\"none\"");
    std::fs::write(project.path("fixed.toml"), fixed.replace("[ -e /app/wild ] && ", "")).unwrap();
    project.shell("cp kv new; echo >>new; mv new kv").exits(0);
    let nearby =
        &project.faultgate("replay fixed.toml --bin . --json --tries 12").exits(3).json()["nearby"];
    assert!(nearby["conclusive"] == false && nearby["runaway"].is_string(), "{nearby}");
}

#[test]
fn a_runaway_with_no_fault_stops_the_campaign_and_replays() {
    let project = Project::with_script("head -c 16M /dev/zero >big");
    let stopped = project.run("--shrink 0").exits(3).says("more than 8MiB of disk").json();
    let (_, replay) = stopped["error"].as_str().unwrap().split_once("faultgate ").unwrap();
    project.faultgate(replay).exits(3).says("more than 8MiB of disk");
}

#[test]
fn a_runaway_in_a_control_alone_keeps_a_campaign_from_shipping() {
    // No fault of this profile starts a node again, but the sabotage of a control does.
    let script = "if [ $(date +%-S) != 0 ]; then head -c 16M /dev/zero >big; fi; exec kv \"$@\"";
    let project = Project::with_script(script);
    let ran = project.run("--profile clock --shrink 0").exits(3).json();
    assert!(ran["reasons"].to_string().contains("had to be ended"), "{ran}");
    assert!(ran["stopped"].is_null() && ran["doubts"][0]["example"]["phase"] == "control", "{ran}");
}
