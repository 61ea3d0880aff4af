//! The log patterns of the shipped targets excuse what a server does on purpose, and no more.

use faultgate_corpus::campaign::Observe;
use regex::{Regex, RegexSet};

use crate::Overrides;

fn observe(target: &str) -> Observe {
    crate::load(Some(target), &Overrides::default()).unwrap().campaign.observe
}

fn is_panic(target: &str, line: &str) -> bool {
    let Observe { panic, not_panic, .. } = observe(target);
    [panic, not_panic].map(|it| RegexSet::new(it).unwrap().is_match(line)) == [true, false]
}

#[test]
fn a_removed_member_of_etcd_may_leave_with_a_fatal_line() {
    let is_panic = |message: &str| {
        is_panic("etcd", &format!(r#"{{"level":"fatal","logger":"raft","msg":"{message}"}}"#))
    };
    assert!(!is_panic("listener failed"));
    assert!(["failed to save Raft hard state", "listener is nil"].into_iter().all(is_panic));
}

#[test]
fn hbase_may_give_up_over_hdfs_being_away_but_not_over_a_file_that_it_has_lost() {
    let patterns = RegexSet::new(observe("hbase").gives_up).unwrap();
    let abort = |reason: &str, exception: &str| {
        format!("ERROR HMaster ***** ABORTING master n1,16000,1: {reason} ***** {exception}")
    };
    let remote = |name: &str| format!("org.apache.hadoop.ipc.RemoteException({name}): /hbase/f");
    let keeper =
        |name: &str| format!("org.apache.zookeeper.KeeperException${name}Exception: /hbase");
    let unhandled = "Unhandled exception. Starting shutdown.";
    for line in [
        abort("master:16000 received expired from ZooKeeper, aborting", ""),
        abort("IOE in log roller", ""),
        abort("Unexpected zk exception getting RS nodes", &keeper("SessionExpired")),
        abort("MasterRegion update is not successful", &remote("java.io.IOException")),
        abort("MasterRegion update is not successful", "java.io.IOException: WAL has been closed"),
        abort("Failed to flush master local region", "java.io.IOException"),
        abort("Aborting due to filesystem unavailable", "java.io.IOException"),
        abort(unhandled, "org.apache.hadoop.hbase.regionserver.wal.DamagedWALException: Append"),
        abort("Failed to close region", "org.apache.hadoop.hbase.DroppedSnapshotException"),
        abort(unhandled, "java.net.ConnectException: Call From n1/10.0.0.1 to n6:8020 failed"),
        abort(unhandled, &remote("org.apache.hadoop.ipc.StandbyException")),
    ] {
        assert!(patterns.is_match(&line), "{line}");
        let quoted = format!("WARN MasterRpcServices n4,16020,1 reported a fatal error: {line}");
        assert!(!patterns.is_match(&quoted), "{quoted}");
    }
    for exception in [
        &remote("java.io.FileNotFoundException"),
        &remote("java.io.IOException"),
        &keeper("NoNode"),
        "java.io.EOFException",
        "java.lang.IllegalStateException: the lease has expired",
    ] {
        assert!(!patterns.is_match(&abort(unhandled, exception)), "{exception}");
    }
    assert!(!patterns.is_match(&abort("Log rolling failed", "java.lang.RuntimeException")));
}

#[test]
fn an_error_of_programming_is_a_panic_even_where_hbase_or_hdfs_may_give_up() {
    let journal = "(JournalAndStream(mgr=QJM to [n3:8485], stream=null))";
    for (target, line) in [
        ("hbase", "ERROR HMaster ***** ABORTING master n1,1,1: Failed to close WAL *****".into()),
        ("hdfs", format!("ERROR FSEditLog Error: flush failed for required journal {journal}")),
        ("hdfs", format!("ERROR FSEditLog Error: flush failed for (journal {journal})")),
    ] {
        assert!(is_panic(target, &format!("{line} java.lang.NullPointerException: x")), "{line}");
        assert!(!is_panic(target, &format!("{line} java.io.IOException: Timed out")), "{line}");
    }
}

#[test]
fn hbase_may_give_up_over_one_illegal_state_which_hides_a_failed_write_of_its_log() {
    let gives_up = RegexSet::new(observe("hbase").gives_up).unwrap();
    let matches = |exception: &str| {
        let line =
            format!("ERROR HMaster ***** ABORTING master n1,1,1: x ***** java.lang.{exception}");
        [is_panic("hbase", &line), gives_up.is_match(&line)]
    };
    let hiding = "IllegalStateException: should call flush first before calling close";
    assert_eq!(matches(hiding), [false, true]);
    assert_eq!(matches("IllegalArgumentException"), [true, false]);
    for rest in ["", ": should call init first", ": should call flush twice"] {
        assert_eq!(matches(&format!("IllegalStateException{rest}")), [true, false], "{rest}");
    }
}

#[test]
fn the_cause_of_an_abort_of_hbase_is_its_own_reason_and_exception() {
    let cause = Regex::new(&observe("hbase").cause[0]).unwrap();
    let line = "ERROR HRegionServer ***** ABORTING region server n4,16020,17: Unhandled: x ***** \
        org.apache.hadoop.ipc.RemoteException(java.io.IOException): y";
    let (_, groups) = cause.captures(line).unwrap().extract();
    assert_eq!(groups, ["ABORTING", "Unhandled: x ", "(java.io.IOException): y"]);
    assert!(!cause.is_match(&format!("WARN MasterRpcServices n4 reported a fatal error: {line}")));
}

#[test]
fn a_failover_controller_may_give_up_over_zookeeper_being_away_but_not_over_its_lost_data() {
    let patterns = RegexSet::new(observe("hdfs").gives_up).unwrap();
    let gives_up = |why| patterns.is_match(&format!("Unable to start failover controller. {why}"));
    assert!(gives_up("Unable to connect to ZooKeeper quorum at n3:2181."));
    assert!(!gives_up("Parent znode does not exist."));
}

#[test]
fn mysql_may_give_up_over_its_relay_log_but_not_over_a_transaction_that_does_not_apply() {
    let patterns = RegexSet::new(observe("mysql").gives_up).unwrap();
    let applier = |error| format!("Replica I/O for channel 'group_replication_applier': {error}");
    assert!(patterns.is_match(&applier("Relay log write failure: failed to flush event")));
    assert!(!patterns.is_match(&applier("Could not execute Write_rows event; Duplicate entry")));
    assert!(!patterns.is_match("will abort: Fatal error during execution on the Applier module"));
}
