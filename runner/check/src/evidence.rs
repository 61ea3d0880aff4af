//! Rules for when a history has too little in it to support a pass.
//!
//! For example, a history of writes with no read after them is linearizable whatever the system
//! did, so its outcome has to be unknown.

use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::history::Run;
use faultgate_corpus::record::Outcome;

use crate::Model;
use crate::operation::{self, Operation, by_key};
use crate::text::brief;

/// How often something has to happen before it is no accident of timing, such as requests that fail
/// with no success between them.
pub(crate) const MIN_REPEATS: usize = 3;

pub(crate) fn changes(operation: &Operation) -> bool {
    let writes =
        |step: &serde_json::Value| matches!(step[0].as_str(), Some("write" | "w" | "append"));
    match operation.f {
        "txn" => operation.argument.as_array().is_some_and(|steps| steps.iter().any(writes)),
        _ => !operation.is_read(),
    }
}

fn observes(operation: &&Operation) -> bool {
    operation.is_ok() && (operation.is_read() || matches!(operation.f, "cas" | "txn"))
}

/// Why these operations on registers could not have shown a stale or lost value, if they could not.
fn missing_evidence(operations: &[Operation], model: Model, run: &Run) -> Option<String> {
    if model == Model::Mutex {
        let taken = operations.iter().filter(|op| op.f == "acquire" && op.is_ok()).count();
        return (taken < 2).then(|| "no lock was acquired a second time".into());
    }
    let written: Vec<_> = operations.iter().filter(|op| changes(op)).collect();
    if !written.iter().any(|op| op.is_ok()) {
        return Some("no write was acknowledged".into());
    }
    let by_client = |op: &&Operation| run.finished.is_none_or(|end| op.invoked < end);
    if !operations.iter().filter(observes).any(|op| by_client(&op)) {
        return Some("no client had a read acknowledged".into());
    }
    let repeats = |op: &&Operation| op.f != "append" && op.argument == written[0].argument;
    if written.len() >= MIN_REPEATS && written.iter().all(repeats) {
        return Some(
            "every write has the same value, so a stale read looks like a fresh one".into(),
        );
    }
    // Keys that are written once may be many, and be sampled. One that is rewritten has to be read.
    let mut read_back = false;
    for own in by_key(operations) {
        let writes: Vec<_> = own.iter().filter(|op| op.is_ok() && changes(op)).collect();
        let is_read =
            |write: &&Operation| own.iter().filter(observes).any(|op| op.invoked > write.completed);
        if writes.len() >= MIN_REPEATS && !is_read(&writes[0]) {
            let key = own[0].key.map(|key| format!(" of \"{}\"", brief(key)));
            return Some(format!("no read{} follows its writes", key.unwrap_or_default()));
        }
        read_back |= writes.last().is_some_and(is_read);
    }
    (!read_back).then(|| "no read follows the last acknowledged write".into())
}

/// A `cas` or an `acquire` that failed may have been answered, and rightly refused.
pub(crate) fn tells_of_service(operation: &Operation) -> bool {
    !(operation.failed() && matches!(operation.f, "cas" | "acquire"))
}

/// Why the clients' operations after the heal do not bear out that the cluster serves again, if
/// they do not: a client has given up, or a node refuses them.
pub fn service_after_heal(run: &Run) -> Option<String> {
    let (from, to) = run.resumed.zip(run.finished)?;
    let mut operations = operation::pair(&run.history).ok()?;
    let mut asked = BTreeSet::new();
    let is_led =
        operations.iter().any(|op| (from..to).contains(&op.invoked) && op.is_ok() && !op.is_read());
    operations.retain(|op| {
        // The first request on each connection may find that it has died. The first write may find
        // that another node leads now, though this one has served reads.
        let connection = (op.process, run.history[op.invoked].node, is_led && op.is_read());
        (from..to).contains(&op.invoked)
            && (!asked.insert(connection) || op.is_ok())
            && tells_of_service(op)
    });
    let kinds = [("write", Some(false)), ("read", Some(true)), ("operation", None)];
    kinds.into_iter().find_map(|(kind, reads)| {
        let mut askers = BTreeMap::<_, (usize, usize)>::new();
        for op in operations.iter().filter(|op| reads.is_none_or(|reads| op.is_read() == reads)) {
            let asker = match run.history[op.invoked].node.filter(|_| reads.is_some()) {
                Some(node) => format!("through {node}"),
                None => format!("of process {}", op.process),
            };
            let (tried, served) = askers.entry(asker).or_default();
            (*tried, *served) = (*tried + 1, *served + usize::from(op.is_ok()));
        }
        let tried: usize = askers.values().map(|(tried, _)| tried).sum();
        let refused =
            askers.iter().find(|(_, (tried, served))| *served == 0 && *tried >= MIN_REPEATS);
        // Where only one is served, the system may take such requests on its leader alone.
        let whose = match askers.values().filter(|(_, served)| *served > 0).count() {
            0 if tried >= MIN_REPEATS => "of any client",
            0 | 1 => return None,
            _ => refused?.0,
        };
        Some(format!(
            "after the heal no {kind} {whose} was acknowledged, though `ready` had succeeded: a \
             client has given up after an error, or a node refuses what `ready` does not try"
        ))
    })
}

/// Why these reads cannot vouch for these changes: none is acknowledged, or no read follows the
/// last.
pub(crate) fn unread(operations: &[Operation], change: &str, read: &str) -> Option<String> {
    let acknowledged = |f| operations.iter().filter(move |op: &&Operation| op.f == f && op.is_ok());
    match acknowledged(change).max_by_key(|op| op.completed) {
        None => Some(format!("no {change} was acknowledged")),
        Some(last) if acknowledged(read).any(|op| op.invoked > last.completed) => None,
        Some(last) => Some(format!("no `{read}` follows {last}")),
    }
}

/// Turns "holds" into "unknown" if the operations on registers could not have shown a break.
pub(crate) fn confirm(
    outcome: Outcome,
    operations: &[Operation],
    model: Model,
    run: &Run,
) -> Outcome {
    match outcome {
        Outcome::Holds => {
            missing_evidence(operations, model, run).map_or(Outcome::Holds, Outcome::Unknown)
        }
        outcome => outcome,
    }
}
