//! Each fault and trigger, as a guest feels it. Times are milliseconds from the workload's start.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::systems::gauge::Felt;

const LINKS: [(usize, usize); 6] = [(1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 2)];
const LINKS_OF_N2: [(usize, usize); 4] = [(1, 2), (2, 1), (2, 3), (3, 2)];
/// Safely inside the second for which `on_n2` holds a fault, and safely on either side of it.
const DURING: Range<i64> = 1_010..1_990;
const BEFORE: Range<i64> = 0..990;
const AFTER: Range<i64> = 2_010..4_000;
/// What survives a power loss is seeded, so some claims are about one of several runs.
const SEEDS: Range<u32> = 1..9;

fn step(when: &str, on: &str, fault: &str) -> String {
    format!(r#"when = {{ {when} }}, on = "{on}", fault = {{ {fault} }}, lasts = "1s""#)
}

fn at(time: &str) -> String {
    format!(r#"kind = "time", at = "{time}""#)
}

fn kind(kind: &str) -> String {
    format!(r#"kind = "{kind}""#)
}

fn replay(steps: &[&str]) -> Felt {
    Felt::replay(0, "plain", steps)
}

/// The fault on n2, from one second to two.
fn on_n2(fault: &str) -> Felt {
    let felt = replay(&[&step(&at("1s"), "n2", fault)]);
    assert_eq!(felt.fired[&1].1, [2]);
    felt
}

#[track_caller]
fn near(actual: i64, expected: i64) {
    assert!((actual - expected).abs() <= 20, "{actual} is not about {expected}");
}

/// When and why n1 saw n2's connections end.
fn closes(felt: &Felt) -> Vec<(i64, &str)> {
    let closes = felt.lines(1, "closed").into_iter().filter(|line| line.text("from") == "2");
    closes.map(|line| (line.at, line.text("why"))).collect()
}

/// The links on which some beat took longer than any does on a healthy network.
fn slow_links(felt: &Felt) -> Vec<(usize, usize)> {
    let slow = |&(from, to): &_| felt.stream(from, to).iter().any(|t| t.end - t.start > 100);
    LINKS.into_iter().filter(slow).collect()
}

#[test]
fn without_faults_nothing_is_felt() {
    let felt = replay(&[]);
    assert_eq!(slow_links(&felt), []);
    for node in 1..=3 {
        assert_eq!(felt.lines(node, "boot").len(), 1);
        assert!(felt.lines(node, "closed").is_empty());
    }
}

#[test]
fn a_crash_loses_nothing_and_closes_connections() {
    let felt = on_n2(&kind("crash"));
    let (ticks, boot) = felt.reboot(2);
    near(boot.at, 2_000);
    assert_eq!((boot.number("loose"), boot.number("kept")), (ticks, ticks));
    assert!(felt.during(2, "tick", DURING).is_empty() && felt.lines(2, "sigterm").is_empty());
    near(closes(&felt)[0].0, 1_000);
    assert_eq!(closes(&felt)[0].1, "FIN");
    assert_eq!(felt.lines(1, "boot").len(), 1);
}

#[test]
fn a_power_loss_loses_only_unsynced_data_and_says_nothing() {
    let lost = SEEDS.filter(|&seed| {
        let felt = Felt::replay(seed, "plain", &[&step(&at("1s"), "n2", &kind("power-loss"))]);
        assert_eq!(closes(&felt), []);
        assert!(felt.during(1, "unsent", DURING).is_empty());
        // Only the rebooted machine tells n1 that its connection is dead.
        assert_eq!(felt.during(1, "unsent", AFTER)[0].text("to"), "2");
        let (ticks, boot) = felt.reboot(2);
        assert!(boot.number("kept") >= felt.during(2, "disk", -1_000..2_000).len() as i64);
        boot.number("loose") < ticks - 1
    });
    assert!(lost.count() > 0);
}

#[test]
fn a_blackout_cuts_every_nodes_power_whatever_max_down_says() {
    let mut lost = BTreeSet::new();
    for seed in SEEDS {
        let felt = Felt::replay(seed, "plain", &[&step(&at("1s"), "n2", &kind("blackout"))]);
        assert_eq!(felt.fired[&1].1, [1, 2, 3]);
        for node in 1..=3 {
            assert!(felt.during(node, "tick", DURING).is_empty());
            let (ticks, boot) = felt.reboot(node);
            assert!(boot.number("kept") >= ticks - 1);
            lost.extend((boot.number("loose") < ticks - 1).then_some(node));
        }
    }
    assert_eq!(lost, [1, 2, 3].into());
}

#[test]
fn a_paused_node_stands_still_and_then_goes_on() {
    let felt = on_n2(&kind("pause"));
    assert!(felt.during(2, "tick", DURING).is_empty() && felt.during(2, "got", DURING).is_empty());
    near(felt.during(2, "tick", 1_990..4_000)[0].at, 2_000);
    assert_eq!((felt.lines(2, "boot").len(), closes(&felt)), (1, vec![]));
    assert_eq!(slow_links(&felt), [(1, 2), (3, 2)]);
}

#[test]
fn a_restart_sends_sigterm_and_kills_only_when_the_step_ends() {
    for (mode, ends) in [("plain", 1_000), ("stubborn", 2_000)] {
        let felt = Felt::replay(0, mode, &[&step(&at("1s"), "n2", &kind("restart"))]);
        near(felt.lines(2, "sigterm")[0].at, 1_000);
        near(closes(&felt)[0].0, ends);
        near(felt.reboot(2).1.at, 2_000);
    }
}

#[test]
fn a_wiped_node_starts_empty_and_is_told_so() {
    let felt = on_n2(&kind("wipe"));
    let fields = ["wiped", "loose", "kept"].map(|field| felt.reboot(2).1.number(field));
    assert_eq!(fields, [1, 0, 0]);
    assert_eq!(felt.lines(2, "boot")[0].number("wiped"), 0);
}

#[test]
fn each_partition_stalls_its_own_streams_and_then_delivers_them_whole() {
    for (shape, cut) in [
        ("full", &LINKS_OF_N2[..]),
        ("inbound", &[(1, 2), (3, 2)]),
        ("outbound", &[(2, 1), (2, 3)]),
        ("bridge", &[(1, 3), (3, 1)]),
    ] {
        let felt = on_n2(&format!(r#"kind = "partition", shape = "{shape}""#));
        assert_eq!(slow_links(&felt), cut, "{shape}");
        for &(from, to) in cut {
            assert!(!felt.stream(from, to).iter().any(|trip| DURING.contains(&trip.end)));
        }
    }
}

#[test]
fn a_delay_adds_its_amount_while_it_lasts() {
    let felt = on_n2(r#"kind = "delay", by = "300ms""#);
    assert_eq!(slow_links(&felt), LINKS_OF_N2);
    for trip in felt.stream(1, 2) {
        if DURING.contains(&trip.start) {
            near(trip.end - trip.start, 300);
        } else if BEFORE.contains(&trip.start) || trip.start > 2_300 {
            near(trip.end - trip.start, 0);
        }
    }
}

#[test]
fn loss_holds_up_some_beats_and_drops_none() {
    let felt = on_n2(r#"kind = "loss", percent = 40"#);
    let slow = slow_links(&felt);
    assert!(!slow.is_empty() && slow.iter().all(|link| LINKS_OF_N2.contains(link)), "{slow:?}");
    let mut trips = LINKS_OF_N2.into_iter().flat_map(|(from, to)| felt.stream(from, to));
    assert!(trips.any(|trip| DURING.contains(&trip.start) && DURING.contains(&trip.end)));
}

#[test]
fn a_reset_breaks_both_ends_of_the_targets_connections() {
    let felt = on_n2(&kind("reset"));
    for (node, count) in [(1, 1), (2, 2), (3, 1)] {
        let closed = felt.lines(node, "closed");
        assert_eq!(closed.len(), count, "{closed:?}");
        assert!(closed.iter().all(|line| line.text("why") == "ECONNRESET"), "{closed:?}");
    }
    assert_eq!(felt.lines(2, "boot").len(), 1);
    assert!(!felt.during(2, "got", AFTER).is_empty());
}

#[test]
fn a_slow_sync_takes_its_amount_longer() {
    let felt = on_n2(r#"kind = "slow-sync", by = "200ms""#);
    near(felt.during(2, "disk", 1_300..1_990)[0].number("took"), 200);
    let healthy = [
        felt.during(2, "disk", BEFORE),
        felt.during(2, "disk", 2_700..4_000),
        felt.lines(1, "disk"),
    ];
    healthy.concat().iter().for_each(|line| near(line.number("took"), 0));
}

#[test]
fn disk_errors_reach_the_calls_that_they_should() {
    for (fault, expected) in [("io-error", ["EIO"; 3]), ("disk-full", ["ENOSPC", "ok", "ok"])] {
        let felt = on_n2(&kind(fault));
        let outcomes = |node, times| -> BTreeSet<_> {
            let lines = felt.during(node, "disk", times).into_iter();
            lines.map(|line| ["append", "sync", "overwrite"].map(|call| line.text(call))).collect()
        };
        // A disk fault's time counts from the first call that it touches, up to a tick later.
        assert_eq!(outcomes(2, 1_120..1_990), [expected].into());
        for (node, times) in [(2, BEFORE), (2, 2_120..4_000), (1, 0..4_000)] {
            assert_eq!(outcomes(node, times), [["ok"; 3]].into());
        }
    }
}

fn io(edge: &str, op: &str, file: &str) -> String {
    format!(r#"kind = "io", from = "1s", edge = "{edge}", op = "{op}", nth = 3, file = "{file}""#)
}

#[test]
fn a_torn_write_leaves_whole_sectors_of_two_versions() {
    let tear = step(&io("after", "write", "*/block"), "n2", &kind("torn-write"));
    let torn = SEEDS.filter(|&seed| {
        let felt = Felt::replay(seed, "plain", &[&tear]);
        let (ticks, boot) = felt.reboot(2);
        assert_eq!((boot.number("kept"), boot.number("mixed")), (ticks, 0));
        assert_eq!(closes(&felt), []);
        boot.number("unlike_first") > 0
    });
    assert!(torn.count() > 0);
}

/// Asserts how far a clock is ahead of where it would be, at each of a node's ticks in `times`.
#[track_caller]
fn leads(felt: &Felt, (node, clock): (usize, &str), times: Range<i64>, by: impl Fn(i64) -> i64) {
    let (first, ticks) = (felt.lines(node, "tick")[0], felt.during(node, "tick", times));
    assert!(ticks.len() > 3);
    for tick in ticks {
        near(tick.number(clock) - first.number(clock) - (tick.at - first.at), by(tick.at));
    }
}

#[test]
fn a_skew_ends_with_its_step_and_a_jump_stays() {
    for (fault, by, after) in [("clock-skew", 60_000, 0), ("clock-jump", -60_000, -60_000)] {
        let felt = on_n2(&format!(r#"kind = "{fault}", millis = {by}"#));
        leads(&felt, (2, "wall"), BEFORE, |_| 0);
        leads(&felt, (2, "wall"), DURING, |_| by);
        leads(&felt, (2, "wall"), 2_010..3_990, |_| after);
        leads(&felt, (2, "monotonic"), 0..4_000, |_| 0);
        leads(&felt, (1, "wall"), 0..4_000, |_| 0);
    }
}

#[test]
fn a_drift_speeds_up_both_clocks_and_the_timers() {
    let felt = on_n2(r#"kind = "clock-drift", percent = 50"#);
    for clock in ["monotonic", "wall"] {
        leads(&felt, (2, clock), 0..3_990, |at| (at.clamp(1_000, 2_000) - 1_000) / 2);
        leads(&felt, (1, clock), 0..4_000, |_| 0);
    }
    assert!(felt.during(2, "tick", DURING).len() >= felt.during(1, "tick", DURING).len() + 3);
}

#[test]
fn an_io_trigger_stops_on_its_side_of_the_nth_call_on_its_file() {
    // A tick writes `loose` and then `kept.wal`. These say how many of the two writes are missing.
    for (edge, file, missing) in [
        ("before", "/data/loose", [1, 1]),
        ("after", "/data/loose", [0, 1]),
        ("before", "*.wal", [0, 1]),
        ("after", "*.wal", [0, 0]),
    ] {
        let felt = replay(&[&step(&io(edge, "write", file), "n2", &kind("crash"))]);
        let (ticks, boot) = felt.reboot(2);
        assert_eq!(felt.during(2, "tick", 1_000..boot.at).len(), 3, "{edge} {file}");
        assert_eq!(["loose", "kept"].map(|f| ticks - boot.number(f)), missing, "{edge} {file}");
    }
}

#[test]
fn a_power_loss_can_take_a_write_before_its_sync_but_not_after() {
    let losses = |edge| {
        let cut = step(&io(edge, "sync", "*.wal"), "n2", &kind("power-loss"));
        let lost = |&seed: &u32| {
            let felt = Felt::replay(seed, "plain", &[&cut]);
            let (ticks, boot) = felt.reboot(2);
            boot.number("kept") < ticks
        };
        SEEDS.filter(lost).count()
    };
    assert!(losses("before") > 0);
    assert_eq!(losses("after"), 0);
}

#[test]
fn a_step_follows_an_earlier_one_and_never_one_that_did_not_fire() {
    let after = |step, moment| {
        format!(r#"kind = "step", step = {step}, moment = "{moment}", delay = "300ms""#)
    };
    let felt = replay(&[
        &step(&at("700ms"), "n1", &kind("pause")),
        &step(&after(1, "began"), "n2", &kind("reset")),
        &step(&after(1, "ended"), "n3", &kind("crash")),
        &step(&io("after", "write", "*.absent"), "n2", &kind("crash")),
        &step(&after(4, "began"), "n2", &kind("crash")),
    ]);
    assert!(felt.fired.keys().eq(&[1, 2, 3]));
    near(felt.fired[&1].0, 700);
    near(felt.lines(2, "closed")[0].at, 1_000);
    near(felt.reboot(3).1.at, 3_000);
    assert_eq!(felt.lines(2, "boot").len(), 1);
}

#[test]
fn a_role_picks_a_node_that_has_it() {
    let hit = |seed, role| {
        let felt = Felt::replay(seed, "plain", &[&step(&at("1s"), role, &kind("crash"))]);
        let rebooted: Vec<_> = (1..=3).filter(|&n| felt.lines(n, "boot").len() > 1).collect();
        assert_eq!(felt.fired[&1].1, rebooted);
        rebooted
    };
    assert_eq!(hit(0, "leader"), [2]);
    assert_eq!(hit(0, "spare"), [3]);
    let followers: BTreeSet<_> = SEEDS.flat_map(|seed| hit(seed, "follower")).collect();
    assert_eq!(followers, [1, 3].into());
}

#[test]
fn max_down_defers_a_step_until_the_other_node_is_back() {
    let felt = replay(&[
        &step(&at("1s"), "n1", &kind("crash")),
        &step(&at("1200ms"), "n2", &kind("crash")),
        &step(&at("1200ms"), "n3", &kind("reset")),
    ]);
    near(felt.fired[&2].0, 2_000);
    near(felt.fired[&3].0, 1_200);
    assert!(felt.during(2, "tick", DURING).len() >= 9);
    near(felt.reboot(2).1.at, 3_000);
}

/// Asserts that each node's lines of these kinds name its own process and no other.
#[track_caller]
fn finds_only_itself(felt: &Felt, words: &[&str]) {
    let pid = |node| felt.lines(node, "boot")[0].number("pid");
    for node in 1..=3 {
        // gauge asks about the hundred ids on either side of its own.
        assert!((1..=3).all(|other| (pid(other) - pid(node)).abs() < 100));
        for word in words {
            let found: Vec<_> = felt.lines(node, word).iter().map(|l| l.number("pid")).collect();
            assert_eq!(found, [pid(node)], "{word} by n{node}");
        }
    }
}

#[test]
fn a_node_reaches_only_its_own_files_and_processes() {
    let felt = Felt::replay(0, "curious", &[]);
    finds_only_itself(&felt, &["signalled", "opened"]);
    for node in 1..=3 {
        let files: BTreeSet<_> =
            felt.lines(node, "file").iter().map(|line| line.text("path").to_owned()).collect();
        assert_eq!(files, ["data", "tmp"].map(|dir| format!("/{dir}/mark-{node}")).into());
    }
}

#[test]
fn proc_lists_only_a_nodes_own_processes() {
    finds_only_itself(&Felt::replay(1, "curious", &[]), &["listed"]);
}

#[test]
fn a_step_that_takes_over_waits_for_the_one_before_and_ends_it() {
    let next = |time, on| step(&at(time), on, &kind("crash")) + ", takes_over = true";
    let felt =
        replay(&[&step(&at("1s"), "n1", &kind("crash")), &next("1.3s", "n2"), &next("0s", "n3")]);
    // `max_down` is 1, so without taking over each would have waited a second for the last.
    near(felt.fired[&2].0, 1_300);
    near(felt.fired[&3].0, 1_500);
}

#[test]
fn a_step_on_the_same_node_follows_the_step_that_it_names() {
    let after =
        |number| format!(r#"kind = "step", step = {number}, moment = "began", delay = "1s""#);
    let (first, second) =
        (step(&at("0.5s"), "n3", &kind("reset")), step(&at("1s"), "n1", &kind("reset")));
    let [third, fourth] = [1, 2].map(|number| step(&after(number), "same node", &kind("reset")));
    let felt = replay(&[&first, &second, &third, &fourth]);
    assert_eq!([3, 4].map(|number| felt.fired[&number].1.clone()), [[3], [1]]);
}
