//! The log under `kill -9`, a full disk and power loss.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use faultgate_attest::{Head, History, Log, Store};
use faultgate_corpus::{Rng, Seed};

use crate::support::run;
use crate::systems::{Project, breaking};

fn examples() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_faultgate")).with_file_name("examples")
}

/// Each line is the checkpoint that acknowledged an entry. Gives the log's size.
fn holds_all(dir: &Path, acknowledged: &[String]) -> u64 {
    let store = Store::open(dir).unwrap();
    for line in acknowledged {
        let head: Head = serde_json::from_str(line).unwrap();
        assert_eq!(store.passed_through(&head).unwrap(), Some(true), "{line}");
    }
    assert_eq!(Log::open(dir).unwrap().audit().unwrap().problems, [""; 0]);
    store.size()
}

#[test]
fn two_hundred_kills_lose_no_acknowledged_entry_and_fork_no_checkpoint() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::new(Seed(1)));
    let mut acknowledged = Vec::new();
    for round in 0..220 {
        let mut flood = Command::new(examples().join("log-node"));
        flood.arg("flood").arg(dir.path()).arg("1000000").stdout(Stdio::piped());
        let mut flood = flood.spawn().unwrap();
        let mut lines = BufReader::new(flood.stdout.take().unwrap()).lines().map(Result::unwrap);
        // One in eleven dies while it makes or opens the log, and the others amid their appends.
        if round % 11 != 0 {
            acknowledged.push(lines.next().expect("the log opens after every kill"));
        }
        std::thread::sleep(Duration::from_micros(rng.below(8_000)));
        flood.kill().and_then(|()| flood.wait()).unwrap();
        acknowledged.extend(lines);
    }
    assert!(holds_all(dir.path(), &acknowledged) >= acknowledged.len() as u64);
}

#[test]
fn a_full_disk_refuses_entries_and_loses_none() {
    const SCRIPT: &str = r#"
        mkdir disk && mount -t tmpfs -o size=100k disk disk || exit 9
        for size in 200k 300k 500k 900k 1500k 2500k; do
            "$0" flood disk/log 100000 && exit 8
            mount -o remount,size=$size disk
        done
        mount -o remount,size=100m disk && "$0" flood disk/log 3 && cp -r disk/log log"#;
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Command::new("unshare");
    shell.args(["-rm", "sh", "-c", SCRIPT]).arg(examples().join("log-node"));
    let ran = run(shell.current_dir(dir.path())).exits(0);
    assert_eq!(ran.stderr.matches("StorageFull").count(), 6, "{}", ran.stderr);
    let acknowledged: Vec<_> = ran.stdout.lines().map(String::from).collect();
    assert!(holds_all(&dir.path().join("log"), &acknowledged) > 100);
}

#[test]
fn the_log_survives_power_loss_under_the_supervisor_and_a_lazy_one_does_not() {
    let project = Project::new(include_str!("../systems/log-node.toml"));
    // The search may keep the disk full for most of a scenario.
    project.edit("policy.toml", "k = 1", "k = 1\nsearch_inconclusive = 0.5");
    let args = format!("--bin {} --shrink 0 --seed 1", examples().display());
    let result = project.run(&format!("{args} --estimate 8 --search 12")).exits(0).json();
    assert_eq!(result["hazards"], serde_json::json!([]));
    let records = std::fs::read_to_string(project.path("faultgate-out/records.jsonl")).unwrap();
    assert!(["power-loss", "torn-write", "disk-full"].iter().all(|kind| records.contains(kind)));

    let lazy = project.run(&format!("{args} --set lazy=true --estimate 8 --fail-fast")).exits(1);
    breaking(&lazy.json()["findings"], "no_lost_write");
}
