//! Pairs a history's events into operations.

use std::collections::BTreeMap;
use std::fmt;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::history::{Event, EventKind};
use faultgate_corpus::record::{Break, Outcome};
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::Model;
use crate::text::brief;

/// An event that cannot be part of a history of this model.
#[derive(Debug)]
pub(crate) struct Malformed {
    pub event: usize,
    pub problem: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation<'a> {
    pub process: u64,
    pub f: &'a str,
    pub key: Option<&'a str>,
    pub argument: &'a Value,
    /// Null unless the operation is `ok`.
    pub result: &'a Value,
    /// `Invoke` if it never completed.
    pub outcome: EventKind,
    pub invoked: usize,
    /// Equal to `invoked` if it never completed.
    pub completed: usize,
}

/// The operations in the order of their invokes.
pub(crate) fn pair(history: &[Event]) -> Result<Vec<Operation<'_>>, Malformed> {
    let mut operations = Vec::with_capacity(history.len() / 2);
    let mut open = FxHashMap::default();
    for (index, event) in history.iter().enumerate() {
        let process = event.process;
        let malformed = |problem: String| Malformed {
            event: index,
            problem: format!("process {process} {problem}"),
        };
        if event.kind == EventKind::Invoke {
            if open.insert(process, operations.len()).is_some() {
                return Err(malformed("invokes an operation before its last one completed".into()));
            }
            operations.push(Operation {
                process,
                f: &event.f,
                key: event.key.as_deref(),
                argument: &event.value,
                result: &Value::Null,
                outcome: EventKind::Invoke,
                invoked: index,
                completed: index,
            });
            continue;
        }
        let operation = match open.remove(&process) {
            Some(position) => &mut operations[position],
            None => return Err(malformed("completes an operation that it did not invoke".into())),
        };
        if event.f != operation.f {
            let (completed, invoked) = (brief(&event.f), brief(operation.f));
            return Err(malformed(format!("completes `{completed}` but invoked `{invoked}`")));
        }
        if event.key.is_some() && event.key.as_deref() != operation.key {
            return Err(malformed("completes on another key than it invoked".into()));
        }
        operation.outcome = event.kind;
        operation.completed = index;
        if event.kind == EventKind::Ok {
            operation.result = &event.value;
        }
    }
    Ok(operations)
}

pub(crate) fn by_key<'a>(operations: &[Operation<'a>]) -> Vec<Vec<Operation<'a>>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for operation in operations {
        keys.entry(operation.key).or_default().push(*operation);
    }
    keys.into_values().collect()
}

/// A break that cites the invoke and the completion of each operation.
pub(crate) fn broken(symptom: &str, detail: String, cited: &[Operation]) -> Outcome {
    Outcome::Broken(citing(symptom, detail, cited))
}

fn citing(symptom: &str, detail: String, cited: &[Operation]) -> Break {
    let mut events: Vec<_> = cited.iter().flat_map(|op| [op.invoked, op.completed]).collect();
    events.sort_unstable();
    events.dedup();
    let detail = match cited.first().and_then(|operation| operation.key) {
        Some(key) => format!("on key \"{}\", {detail}", brief(key)),
        None => detail,
    };
    Break { symptom: symptom.into(), detail, events, also: Vec::new() }
}

/// The first break with each symptom, so that a waiver for one hides no other.
#[derive(Default)]
pub(crate) struct Breaks(Vec<Break>);

impl Breaks {
    pub fn cite(&mut self, symptom: &str, cited: &[Operation], detail: impl FnOnce() -> String) {
        if self.is_new(symptom) {
            self.0.push(citing(symptom, detail(), cited));
        }
    }

    pub fn add(&mut self, broken: Break) {
        if self.is_new(&broken.symptom) {
            self.0.push(broken);
        }
    }

    fn is_new(&self, symptom: &str) -> bool {
        self.0.iter().all(|earlier| earlier.symptom != symptom)
    }

    /// A break stands whatever else is in doubt.
    pub fn or_doubt(self, doubt: Option<String>) -> Outcome {
        let mut breaks = self.0.into_iter();
        match breaks.next() {
            Some(first) => Outcome::Broken(Break { also: breaks.collect(), ..first }),
            None => doubt.map_or(Outcome::Holds, Outcome::Unknown),
        }
    }
}

/// Why these reads cannot vouch for these changes: none is acknowledged, or no read follows the last.
pub(crate) fn unread(operations: &[Operation], change: &str, read: &str) -> Option<String> {
    let acknowledged = |f| operations.iter().filter(move |op: &&Operation| op.f == f && op.is_ok());
    match acknowledged(change).max_by_key(|op| op.completed) {
        None => Some(format!("no {change} was acknowledged")),
        Some(last) if acknowledged(read).any(|op| op.invoked > last.completed) => None,
        Some(last) => Some(format!("no `{read}` follows {last}")),
    }
}

/// When the supervisor saw a line.
pub(crate) fn time(history: &[Event], event: usize) -> Result<VirtualTime, Malformed> {
    history[event].at.ok_or_else(|| Malformed { event, problem: "it has no time".into() })
}

impl<'a> Operation<'a> {
    pub fn is_ok(&self) -> bool {
        self.outcome == EventKind::Ok
    }

    pub fn failed(&self) -> bool {
        self.outcome == EventKind::Fail
    }

    pub fn is_read(&self) -> bool {
        matches!(self.f, "read" | "get" | "members" | "consume" | "balances" | "held")
    }

    /// What a write, swap or add was given. Its `ok` may repeat that or leave it out.
    pub fn given(&self) -> Result<&'a Value, Malformed> {
        if self.result.is_null() || self.result == self.argument {
            return Ok(self.argument);
        }
        let (invoked, completed) = (brief(self.argument), brief(self.result));
        Err(self.bad_result(format!("`{}` of {invoked} completes with {completed}", self.f)))
    }

    pub fn bad_argument(&self, problem: impl Into<String>) -> Malformed {
        Malformed { event: self.invoked, problem: problem.into() }
    }

    pub fn bad_result(&self, problem: impl Into<String>) -> Malformed {
        Malformed { event: self.completed, problem: problem.into() }
    }

    pub fn foreign_to(&self, model: Model) -> Malformed {
        let (f, known) = (brief(self.f), model.functions().join(", "));
        let mut problem = format!("model {model} has no operation `{f}`, only {known}");
        if let Some(other) = Model::ALL.iter().find(|other| other.functions().contains(&self.f)) {
            problem += &format!("; model {other} has it");
        }
        self.bad_argument(problem)
    }
}

impl fmt::Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            EventKind::Ok => "",
            EventKind::Fail => "failed ",
            EventKind::Info | EventKind::Invoke => "unacknowledged ",
        };
        write!(f, "process {}'s {outcome}{}", self.process, self.f)?;
        match if self.is_read() || !self.result.is_null() { self.result } else { self.argument } {
            Value::Null if !self.is_read() => Ok(()),
            value => write!(f, " of {}", brief(value)),
        }
    }
}
