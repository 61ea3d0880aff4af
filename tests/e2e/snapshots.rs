//! Scenarios that start from a snapshot, against the same scenarios run from their start.

use std::fs;

use serde_json::Value;

use crate::systems::{BIN, KV, Project, breaking};

impl Project {
    /// Four drawn scenarios share each boot.
    pub fn sharing_boots(self) -> Self {
        self.edit("policy.toml", "k = 1", "k = 1\nscenarios_per_boot = 4");
        self
    }
}

fn pooled(campaign: &str) -> Project {
    Project::with_programs(campaign).sharing_boots()
}

fn hoarding(mode: &str) -> Project {
    let project = pooled(KV);
    fs::copy(BIN.join("hoarder"), project.path("hoarder")).unwrap();
    project.edit("faultgate.toml", "binaries = [", "binaries = ['hoarder', ");
    project.edit("faultgate.toml", "start = [", &format!("start = ['hoarder', '{mode}', "));
    project
}

/// Runs a campaign with and without snapshots, and returns what the first run says of them.
#[track_caller]
pub fn same_as_cold(project: &Project, args: &str) -> Value {
    let run = |name: &str, more: &str| {
        let ran =
            project.run(&format!("--seed 1 --out {name} --corpus {name}-corpus {args} {more}"));
        assert_ne!(ran.code, 2, "{}", ran.stderr);
        (ran.json()["snapshots"].take(), project.read(&format!("{name}/records.jsonl")))
    };
    let ((counts, branched), (none, cold)) = (run("branched", ""), run("cold", "--cold"));
    assert_eq!((&none["taken"], &none["restored"]), (&0.into(), &0.into()));
    assert!(cold.lines().count() > 4);
    branched.lines().zip(cold.lines()).for_each(|(one, other)| assert_eq!(one, other));
    assert_eq!(branched.len(), cold.len());
    counts
}

#[test]
fn all_that_the_kernel_holds_for_a_guest_comes_back() {
    let project = hoarding("plain");
    // The snapshots of the search do not all fit.
    project.edit("faultgate.toml", "256MiB", "128MiB");
    let counts = same_as_cold(&project, "--estimate 8 --search 30");
    assert_eq!(counts["failed"], 0, "{counts}");
    assert!(counts["restored"].as_u64() > Some(10), "{counts}");
}

#[test]
#[ignore = "runs fourteen campaigns"]
fn lengthy_a_snapshot_that_cannot_be_taken_or_restored_is_counted_and_changes_no_record() {
    for (mode, why) in [
        ("homeless", "removed directory"),
        ("link", "/data/out is in use, and has no name"),
        ("nameless", "is in use, and has no name"),
        ("locks", "is locked, and not open"),
        ("huge", "more shared memory than"),
        ("seals", "has sealed a file"),
        ("splits", "that a snapshot has split"),
    ] {
        let project = hoarding(&format!(r#"{{{{ "{mode}" if index == 1 else "none" }}}}"#));
        // Few invariants have few controls.
        let campaign = project.read("faultgate.toml");
        let (from, to) =
            (campaign.find("linearizable =").unwrap(), campaign.find("no_crash").unwrap());
        project.edit("faultgate.toml", &campaign[from..to], "");
        let counts = same_as_cold(&project, "--estimate 4 --cover 0");
        assert!(counts["failed"].as_u64() > Some(0), "{counts}");
        assert!(counts["why"].as_str().unwrap().contains(why), "{counts}");
    }
}

#[test]
fn a_finding_on_a_shared_boot_is_shrunk_from_snapshots_and_replays_without() {
    let project = pooled(KV);
    let args = "--set bug=abort --profile crashes --estimate 12 --cover 0 --seed 1";
    let [branched, cold] = ["", "--cold --corpus other"].map(|more| {
        let ran = project.run(&format!("{args} {more}")).exits(1).json();
        let finding = breaking(&ran["findings"], "no_crash");
        project.replays(finding);
        let shrunk = finding["shrunk"].as_str().unwrap();
        project.faultgate(&format!("replay {shrunk}")).exits(1);
        project.read(shrunk)
    });
    assert_eq!(branched, cold);
    assert!(branched.contains("\nbranches = [{ at = "), "{branched}");
}

#[test]
fn p_says_which_boots_it_speaks_of_and_a_policy_without_a_pool_takes_the_other_bound() {
    let project = pooled(KV);
    let ran = project.run("--estimate 8").exits(0).json();
    assert_eq!(ran["estimate_groups"], 2);
    assert_eq!(format!("{:.3}", ran["p_invariant_break"].as_f64().unwrap()), "0.312");
    assert_eq!(format!("{:.3}", ran["p_any_boot"].as_f64().unwrap()), "0.776");
    project.verify("--policy policy.toml --replay 100").exits(0).says("on a pool of 2 boots");
    project.edit("policy.toml", "scenarios_per_boot = 4", "");
    project.verify("--policy policy.toml").exits(1).says("P is 0.77639, above 0.76");
}
