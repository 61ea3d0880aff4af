//! Reduces a history that has no order to a few operations that contradict each other.
//!
//! Operations *conflict* if no order exists even when every other operation is excused: free to
//! have taken effect or not, whatever its client was told. Merely leaving the others out would
//! prove nothing, since any read contradicts a history without its write.

use std::cmp::Reverse;

use faultgate_corpus::record::Outcome;

use super::Compiled;
use super::machine::{Duty, Machine, Op};
use super::search::{Stuck, decide};
use crate::budget::Budget;
use crate::operation::{Operation, broken};

/// More operations than this explain nothing to a person.
const MOST_WITNESSES: usize = 8;

pub(super) fn explain<M: Machine>(
    Compiled { machine, ops }: &mut Compiled<M>,
    operations: &[Operation],
    stuck: Stuck<M::Action>,
    steps: u64,
) -> Outcome {
    let operation = |op: &Op<M::Action>| operations[op.source as usize];
    let mut earlier = ops.clone();
    earlier.retain(|op| op.call < stuck.op.ret);
    let is_culprit = |op: &Op<_>| op.source == stuck.op.source && op.duty == Duty::Required;
    let culprit = earlier.iter().position(is_culprit).expect("only a required one is stuck");

    let steps = steps.min(1_000_000 + 500 * earlier.len() as u64);
    let mut conflict = Conflict { machine, ops: &earlier, members: vec![culprit] };
    let complete = conflict.grow(&mut Budget::new(steps));
    let Conflict { machine, members, .. } = conflict;
    let mut others: Vec<_> = members[1..].iter().map(|&op| operation(&earlier[op])).collect();
    others.sort_by_key(|other| other.invoked);

    // A reader also wants to see where the observed values came from.
    let writer = |reader: &Op<M::Action>| {
        let needed = machine.needs(reader.action)?;
        let writers = earlier.iter().filter(|op| machine.writes(op.action) == Some(needed));
        let writers = writers.filter(|op| op.call < reader.ret && op.source != reader.source);
        writers.max_by_key(|op| (op.duty != Duty::Void, op.ret < reader.ret, op.call))
    };
    let origin =
        writer(&earlier[culprit]).filter(|op| op.duty != Duty::Void || !stuck.state_existed);
    let origin = origin.map(operation);
    let readers = members[1..].iter().map(|&op| &earlier[op]);
    let readers = readers.filter(|op| machine.only_reads(op.action));
    let context = readers.filter_map(writer).filter(|op| op.duty != Duty::Void).map(operation);

    let culprit = operation(&earlier[culprit]);
    let failed_origin = origin.filter(Operation::failed);
    let named: Vec<_> = others.iter().chain(&failed_origin).map(ToString::to_string).collect();
    let detail = if !complete {
        format!("{culprit} fits no order of the operations before it; only some are cited")
    } else if named.is_empty() {
        format!("no order of the operations before it allows {culprit}")
    } else {
        format!("{culprit} contradicts {}", named.join(" and "))
    };
    let symptom = symptom(&culprit, stuck.state_existed, failed_origin.is_some());
    let cited: Vec<_> = [culprit].into_iter().chain(others).chain(origin).chain(context).collect();
    broken(symptom, detail, &cited)
}

fn symptom(culprit: &Operation, state_existed: bool, from_failed_write: bool) -> &'static str {
    match culprit.f {
        "acquire" => "lock acquired while held",
        "release" => "lock released while free",
        "txn" => "impossible transaction",
        "cas" if culprit.failed() => "compare-and-swap failed without cause",
        _ if from_failed_write => "failed write took effect",
        "cas" if state_existed => "stale compare-and-swap",
        "cas" => "impossible compare-and-swap",
        _ if state_existed => "stale read",
        _ => "impossible read",
    }
}

struct Conflict<'a, M: Machine> {
    machine: &'a mut M,
    ops: &'a [Op<M::Action>],
    /// Indices into `ops`, the stuck operation first.
    members: Vec<usize>,
}

impl<M: Machine> Conflict<'_, M> {
    /// Adds members until they conflict, and says whether it got that far.
    fn grow(&mut self, budget: &mut Budget) -> bool {
        let ops = self.ops;
        let end = ops[self.members[0]].ret;
        let mut suspects: Vec<_> =
            (0..ops.len()).filter(|&i| ops[i].duty == Duty::Required && ops[i].ret < end).collect();
        // The latest acknowledged write is the clearest witness.
        suspects.sort_by_key(|&i| (self.machine.only_reads(ops[i].action), Reverse(ops[i].ret)));

        // The members and all the suspects always conflict. The last of the fewest suspects that
        // still do is indispensable.
        loop {
            let (mut low, mut enough) = (0, suspects.len());
            while low < enough {
                let count = (low * 2).min(low.midpoint(enough));
                match self.conflicts_with(&suspects[..count], budget) {
                    Some(true) => enough = count,
                    Some(false) => low = count + 1,
                    None => return false,
                }
            }
            suspects.truncate(enough);
            match suspects.pop() {
                None => return true,
                Some(_) if self.members.len() == MOST_WITNESSES => return false,
                Some(witness) => self.members.push(witness),
            }
        }
    }

    fn conflicts_with(&mut self, suspects: &[usize], budget: &mut Budget) -> Option<bool> {
        let mut ops = self.ops.to_vec();
        for op in ops.iter_mut().filter(|op| op.duty == Duty::Required) {
            op.duty = Duty::Excused;
        }
        for &held in self.members.iter().chain(suspects) {
            ops[held].duty = Duty::Required;
        }
        Some(decide(self.machine, ops, budget).ok()?.is_some())
    }
}
