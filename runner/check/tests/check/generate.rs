//! Histories of clients that talk to a sound store, and time out.

use faultgate_check::Model;
use faultgate_corpus::Rng;
use faultgate_corpus::history::{Event, EventKind};
use serde_json::{Value, json};

use crate::event;

#[derive(Clone, Copy)]
pub struct Shape {
    pub model: Model,
    pub operations: usize,
    pub clients: u64,
    pub keys: u64,
    /// How many values are written; each is written once if this is 0.
    pub values: u64,
    pub timeout_percent: u64,
    pub appends: bool,
}

pub fn start(model: Model) -> Value {
    match model {
        Model::KvAppend => json!(""),
        Model::MultiRegister => json!([0, 0]),
        _ => Value::Null,
    }
}

/// The sequential meaning of an operation: its result, unless it is refused.
pub fn apply(state: &mut Value, f: &str, argument: &Value) -> Option<Value> {
    match f {
        "read" => return Some(state.clone()),
        "write" => *state = argument.clone(),
        "cas" if *state == argument[0] => *state = argument[1].clone(),
        "append" => *state = json!(state.as_str().unwrap_or("").to_owned() + argument.as_str()?),
        "acquire" if state.is_null() => *state = json!("held"),
        "release" if !state.is_null() => *state = Value::Null,
        "txn" => {
            let mut result = argument.clone();
            for part in result.as_array_mut()? {
                let register = &mut state[part[1].as_u64()? as usize];
                if part[0] == "write" {
                    *register = part[2].clone();
                }
                part[2] = register.clone();
            }
            return Some(result);
        }
        _ => return None,
    }
    Some(argument.clone())
}

#[derive(Clone)]
struct Request {
    f: &'static str,
    key: usize,
    argument: Value,
    answer: Option<Option<Value>>,
}

pub fn history(shape: Shape, rng: &mut Rng) -> Vec<Event> {
    let mut store = vec![start(shape.model); shape.keys as usize];
    let mut open: Vec<Option<Request>> = vec![None; shape.clients as usize];
    let mut late: Vec<Request> = Vec::new();
    let (mut history, mut invoked) = (Vec::new(), 0);
    while invoked < shape.operations || open.iter().any(Option::is_some) {
        if !late.is_empty() && rng.chance(1, 20) {
            let request = late.swap_remove(rng.below(late.len() as u64) as usize);
            apply(&mut store[request.key], request.f, &request.argument);
        }
        let process = rng.below(shape.clients);
        let mut record = |kind, request: &Request, value| {
            history.push(event(process, kind, request.f, Some(format!("k{}", request.key)), value));
        };
        let slot = &mut open[process as usize];
        match slot.take() {
            None if invoked == shape.operations => {}
            None => {
                invoked += 1;
                let request = request(shape, invoked as u64, &store, rng);
                record(EventKind::Invoke, &request, request.argument.clone());
                *slot = Some(request);
            }
            Some(request) if rng.chance(shape.timeout_percent, 200) => {
                record(EventKind::Info, &request, Value::Null);
                if request.answer.is_none() && rng.chance(2, 3) {
                    late.push(request);
                }
            }
            Some(request) => match request.answer.clone() {
                None => {
                    let answer = Some(apply(&mut store[request.key], request.f, &request.argument));
                    *slot = Some(Request { answer, ..request });
                }
                Some(Some(result)) => record(EventKind::Ok, &request, result),
                Some(None) => record(EventKind::Fail, &request, request.argument.clone()),
            },
        }
    }
    history
}

fn request(shape: Shape, number: u64, store: &[Value], rng: &mut Rng) -> Request {
    let key = rng.below(shape.keys) as usize;
    let value = |rng: &mut Rng| {
        let value = if shape.values == 0 { number } else { rng.below(shape.values) };
        if shape.appends { json!(format!("{value},")) } else { json!(value) }
    };
    let (f, argument) = match (shape.model, rng.below(if shape.appends { 7 } else { 5 })) {
        (Model::Mutex, _) => (*rng.pick(&["acquire", "release"]), Value::Null),
        (Model::MultiRegister, _) => {
            let parts = (0..rng.within(1..=3)).map(|_| match rng.below(2) {
                0 => json!(["read", rng.below(2), null]),
                _ => json!(["write", rng.below(2), value(rng)]),
            });
            ("txn", parts.collect())
        }
        (_, 0 | 1) => ("read", Value::Null),
        (_, 2) => ("write", value(rng)),
        (_, 3) => ("cas", json!([store[key], value(rng)])),
        (_, 4) if shape.values == 0 => ("write", value(rng)),
        (_, 4) => ("cas", json!([value(rng), value(rng)])),
        _ => ("append", value(rng)),
    };
    Request { f, key, argument, answer: None }
}
