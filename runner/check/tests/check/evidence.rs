//! What an invariant has to see before it holds, and `available`.

use faultgate_check::{damaged, judge, service_after_heal};
use faultgate_corpus::campaign::Invariant;
use faultgate_corpus::campaign::InvariantName::{self, *};
use faultgate_corpus::history::{Outage, Run};
use faultgate_corpus::record::Outcome;
use faultgate_corpus::{NodeId, VirtualTime};

use crate::{broken, run, unknown};

fn judged(name: InvariantName, run: &Run) -> Outcome {
    judge(name, &Invariant { within: Some(VirtualTime::from_secs(2)), ..Default::default() }, run)
}

fn failing(process: u32, f: &str, count: usize) -> String {
    format!("{process} invoke {f} 1; {process} info {f};").repeat(count)
}

/// Each process asks the node of its own number.
fn pinned(script: &str) -> Run {
    let mut run = run(script);
    run.history.iter_mut().for_each(|event| event.node = Some(NodeId(event.process as u8)));
    run
}

#[test]
fn an_order_is_no_evidence_without_writes_that_are_read_back() {
    for (script, why) in [
        ("", "no write was acknowledged"),
        ("0 invoke write 1; 0 info write; 0 did add 1", "no write was acknowledged"),
        ("0 did read null", "no write was acknowledged"),
        ("0 did write 1; 0 did write 2", "no client had a read"),
        ("0 did read null; 0 did write 1", "no read follows the last"),
        ("0 did write 1; 0 did write 1; 0 did write 1; 0 did read 1", "the same value"),
        (
            "0 did write@a 1; 0 did write@a 2; 0 did write@a 3; 0 did write@b 4; 0 did read@b 4",
            "no read of \"a\"",
        ),
    ] {
        unknown(judged(Linearizable, &run(script)), why);
    }
    let sampled = run("0 did write@a 1; 0 did write@b 2; 0 did read@b 2");
    assert_eq!(judged(Linearizable, &sampled), Outcome::Holds);
    unknown(judged(Linearizable, &Run { finished: Some(4), ..sampled }), "no client had a read");
}

#[test]
fn clients_and_nodes_have_to_serve_after_the_heal() {
    let doubt = |mut run: Run| {
        (run.resumed, run.finished) = (Some(0), Some(run.history.len()));
        service_after_heal(&run).unwrap_or_default()
    };
    let (one, two) = ("0 did write 1;", "0 did write 1; 1 did write 2;");
    assert!(doubt(run(&failing(0, "write", 4))).contains("no write of any client"));
    assert!(doubt(run(&(failing(2, "write", 4) + two))).contains("no write of process 2"));
    let refuses = failing(2, "write", 4) + two + "2 did read 2";
    assert!(doubt(pinned(&refuses)).contains("no write through n3"));
    // A stale connection, a node that is not the leader, and compares that were false.
    assert_eq!(doubt(run(&failing(0, "write", 3))), "");
    assert_eq!(doubt(pinned(&(failing(2, "write", 9) + one))), "");
    // Three clients each learn from one refused write that n3 has stopped leading.
    let learns = |process| format!("{process} did read 2;") + &failing(process, "write", 1);
    let mut moved = run(&(two.to_owned() + &String::from_iter((2..5).map(learns))));
    moved.history.iter_mut().for_each(|it| it.node = Some(NodeId(it.process.min(2) as u8)));
    assert_eq!(doubt(moved), "");
    assert!(doubt(run(&String::from_iter((2..5).map(learns)))).contains("no write of any client"));
    assert_eq!(doubt(run(&"0 invoke cas [1,2]; 0 fail cas;".repeat(9))), "");
}

#[test]
fn service_has_to_return_within_the_bound_and_go_on() {
    let outcome = |script: String| {
        let (from, to) = (VirtualTime::ZERO, VirtualTime::from_secs(5));
        let outages = vec![Outage { from, to, lost: vec![NodeId(0)] }];
        judged(Available, &Run { outages, ..pinned(&script) })
    };
    let (fails, works) = (failing(1, "write", 3), "1 did write 2;");
    assert_eq!(outcome(format!("{fails}|{fails}{works}|{works}")), Outcome::Holds);
    assert_eq!(outcome(format!("||{}{works}", failing(0, "write", 9))), Outcome::Holds);
    for script in [
        format!("||{fails}"),
        format!("||{fails}|{works}"),
        format!("{works}||{fails}"),
        format!("{works}||{fails}|{works}"),
        format!("||0 did write 1;{fails}"),
        format!("||{fails}|||{works}"),
    ] {
        assert_eq!(broken(outcome(script)).symptom, "no write served during a tolerated fault");
    }
    let reads = broken(outcome(format!("||{works}{}", failing(1, "read", 3))));
    assert_eq!(reads.symptom, "no read served during a tolerated fault");
    unknown(outcome(format!("{works}|{fails}")), "no tolerated fault lasted");
}

#[test]
fn damage_breaks_an_invariant_only_where_the_run_gave_it_something_to_see() {
    let is_seen = |name, script: &str| {
        damaged(&run(script)).any(|run| matches!(judged(name, &run), Outcome::Broken(_)))
    };
    for (name, blind, reads) in [
        (TotalConserved, "0 did transfer {}", "0 did balances {'a':1,'b':-1}"),
        (UniqueInserts, "0 did add 1", "0 did members [1]"),
        (LeasesHonoured, "0 did grant 9000", "0 did held true"),
    ] {
        let seeing = format!("{blind}; {reads}");
        assert_eq!(judged(name, &run(&seeing)), Outcome::Holds, "{name}");
        assert!(is_seen(name, &seeing) && !is_seen(name, blind), "{name}");
    }
}
