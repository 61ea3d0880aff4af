//! Invariant checkers and history parsers.
//!
//! Everything here is a pure function. A check answers holds, broken or unknown, and it never
//! answers holds about something that it could not judge.

mod assertions;
mod budget;
mod cluster;
mod crash;
mod linear;
mod model;
mod operation;
mod parse;
mod set;
mod text;

use faultgate_corpus::campaign::{Invariant, InvariantName};
use faultgate_corpus::history::{Event, Run};
use faultgate_corpus::record::Outcome;

use budget::Budget;
pub use budget::DEFAULT_BUDGET;
pub use model::Model;
use operation::{Malformed, Operation};
pub use parse::{BadHistory, Form, History};

/// Judges one invariant of one scenario's run.
pub fn judge(name: InvariantName, settings: &Invariant, run: &Run) -> Outcome {
    let steps = settings.budget.unwrap_or(DEFAULT_BUDGET);
    let budget = &mut Budget::new(steps);
    let outcome = match name {
        InvariantName::Linearizable => {
            Ok(match settings.model.as_deref().map_or(Ok(Model::default()), str::parse) {
                Ok(model) => judge_history(&run.history, model, steps),
                Err(why) => Outcome::Unknown(why),
            })
        }
        InvariantName::NoLostWrite => Ok(judge_history(&run.history, Model::Set, steps)),
        InvariantName::SingleLeader => cluster::single_leader(run, budget),
        InvariantName::MonotonicCommit => cluster::monotonic_commit(run, budget),
        InvariantName::ReplicasAgree => cluster::replicas_agree(run, budget),
        InvariantName::Converges => cluster::converges(run, settings.within, budget),
        InvariantName::NoCrash => crash::no_crash(run, budget),
        InvariantName::Assertions => assertions::hold(run, budget),
    };
    outcome.unwrap_or_else(|exhausted| Outcome::Unknown(exhausted.to_string()))
}

/// A scenario's history holds a set's operations beside the others; each invariant takes its own.
fn is_on_set(operation: &Operation) -> bool {
    matches!(operation.f, "add" | "members")
}

fn judge_history(history: &[Event], model: Model, steps: u64) -> Outcome {
    let outcome = operation::pair(history).and_then(|mut operations| {
        operations.retain(|operation| is_on_set(operation) == (model == Model::Set));
        if model == Model::Set {
            return set::check(&operations, steps);
        }
        Ok(match linear::check(&operations, model, steps)? {
            Outcome::Holds if !operations.iter().any(Operation::is_ok) => {
                Outcome::Unknown(format!("no operation of model {model} was acknowledged"))
            }
            outcome => outcome,
        })
    });
    outcome.unwrap_or_else(|Malformed { event, problem }| {
        Outcome::Unknown(format!("line {} of the history is malformed: {problem}", event + 1))
    })
}

/// What checking a history file showed.
#[derive(Debug)]
pub struct Report {
    /// A break's `events` index [`History::events`].
    pub outcome: Outcome,
    /// The operations that the model judged.
    pub operations: usize,
    /// Operations of the set under another model, or the other way round.
    pub left_out: usize,
    /// Acknowledged reads of nil that Knossos's convention took to say nothing.
    pub silent_reads: usize,
}

/// Checks a history file against a model, in at most `budget` steps.
pub fn check(history: &History, model: Model, budget: u64) -> Result<Report, BadHistory> {
    check_events(history, model, budget)
        .map_err(|Malformed { event, problem }| BadHistory { line: history.line(event), problem })
}

fn check_events(history: &History, model: Model, budget: u64) -> Result<Report, Malformed> {
    let mut operations = operation::pair(history.events())?;
    let all = operations.len();
    if model == Model::Set {
        // Jepsen lists a set with `read`. Beside `members`, a `read` is a register's.
        if operations.iter().any(|operation| operation.f == "members") {
            operations.retain(|operation| !Model::KeyValue.functions().contains(&operation.f));
        }
        if let Some(foreign) = operations.iter().find(|op| !model.functions().contains(&op.f)) {
            return Err(foreign.foreign_to(model));
        }
    } else if history.form() == Form::JsonLines && !operations.iter().all(is_on_set) {
        operations.retain(|operation| !is_on_set(operation));
    }
    let judged = operations.len();
    if model == Model::CasRegister && history.form() != Form::JsonLines {
        let silent = |op: &Operation| op.f == "read" && op.key.is_none() && op.result.is_null();
        operations.retain(|operation| !(operation.is_ok() && silent(operation)));
    }
    let outcome = match model {
        Model::Set => set::check(&operations, budget)?,
        _ => linear::check(&operations, model, budget)?,
    };
    let silent_reads = judged - operations.len();
    Ok(Report { outcome, operations: judged, left_out: all - judged, silent_reads })
}
