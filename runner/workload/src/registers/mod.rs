//! The `registers` workload, for any system: a few shared registers and a set that only grows.

mod mix;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::time::Duration;

use faultgate_corpus::history::{Event, EventKind};
use faultgate_corpus::{NodeId, Rng};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

pub use self::mix::{Answer, Operation};
use self::mix::{KEYS, Mix};
use crate::Assignment;
use crate::call::{BACK_OFF, CallError};
use crate::output::print;
use crate::pacing::due_times;

/// What a system supplies to run this workload.
pub trait Store {
    /// Sends the operation at most once, and returns within the timeout.
    async fn attempt(&mut self, node: NodeId, operation: &Operation) -> Result<Answer, CallError>;
}

/// The run phase. A client that falls behind goes on without pausing until it has caught up.
pub async fn run(
    store: &mut impl Store,
    assignment: &Assignment,
    out: &mut impl Write,
) -> io::Result<()> {
    let &Assignment { client, seed, operations, duration, .. } = assignment;
    let mut pacing = Rng::new(seed.derive("pacing", client.into()));
    let mut mix = Mix::new(Rng::new(seed.derive("mix", client.into())), assignment);
    let start = Instant::now();
    let mut not_before = start;
    for due in due_times(&mut pacing, operations, duration) {
        wait_until(not_before.max(start + due)).await;
        let (node, operation) = mix.draw();
        let began = Instant::now();
        let answer = record(store, client, node, &operation, out).await?;
        if answer.is_none() {
            not_before = began + BACK_OFF;
        }
        mix.learn(node, operation, answer);
    }
    wait_until(start + Duration::from_nanos(duration.0)).await;
    Ok(())
}

/// The final phase: every register and the set, each from the first node that answers.
pub async fn read_back(
    store: &mut impl Store,
    assignment: &Assignment,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut node = assignment.node;
    for operation in KEYS.map(|key| Operation::Read { key }).iter().chain([&Operation::Members]) {
        while record(store, assignment.client, node, operation, out).await?.is_none() {
            node = NodeId(((node.index() + 1) % assignment.nodes.len()) as u8);
            sleep(BACK_OFF).await;
        }
    }
    Ok(())
}

/// The timer rounds up to a millisecond, which would put a gap inside every burst.
async fn wait_until(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}

/// Attempts an operation between its two lines of history.
async fn record(
    store: &mut impl Store,
    client: u32,
    node: NodeId,
    operation: &Operation,
    out: &mut impl Write,
) -> io::Result<Option<Answer>> {
    let (f, key, value) = operation.as_invoked();
    let mut event = Event::invoke(client, node, (f, key), value);
    print(out, &event)?;

    let result = store.attempt(node, operation).await;
    event.kind = EventKind::Ok;
    match &result {
        Ok(Answer::Applied) => {}
        Ok(Answer::Read(value)) => event.value = json!(value),
        Ok(Answer::Members(members)) => event.value = json!(members),
        Ok(Answer::Mismatch) => event.kind = EventKind::Fail,
        Err(error) => {
            let unknown = operation.mutates() && error.may_take_effect();
            event.kind = if unknown { EventKind::Info } else { EventKind::Fail };
            event.error = Some(error.to_string());
        }
    }
    print(out, &event)?;
    Ok(result.ok())
}
