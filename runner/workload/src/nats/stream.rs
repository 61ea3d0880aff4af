//! The `stream` workload: publishers that resend under the server's deduplication.

use std::io;

use faultgate_corpus::{NodeId, Rng};
use serde_json::{Value, json};

use super::protocol::Nats;
use super::{Cluster, succeeded};
use crate::call::CallError;
use crate::client::link::{malformed, text};
use crate::client::{Invocation, Workload, after, nodes};

/// The stream, and its one subject.
const NAME: &str = "events";
/// Longer than any scenario, in nanoseconds, so that no resent message may be stored twice.
const DUPLICATE_WINDOW: u64 = 86_400 * 1_000_000_000;
/// In a delivery's reply subject: `$JS.ACK.stream.consumer.deliveries.sequence…`.
const SEQUENCE_TOKEN: usize = 5;

pub enum Operation {
    Publish(String),
    /// Through this node, unless it has failed to.
    Consume(NodeId),
}

pub struct Stream {
    cluster: Cluster,
    /// The sequence of this client's latest message.
    end: u64,
    failures: u32,
}

impl Stream {
    pub(super) fn new(cluster: Cluster) -> Self {
        Self { cluster, end: 0, failures: 0 }
    }

    /// Sends a message whose fate is unknown once more, through the next node.
    async fn publish(&mut self, node: NodeId, body: &str) -> Result<Value, CallError> {
        self.end = match self.cluster.publish(node, NAME, Some(body), body).await {
            Err(first) if first.may_take_effect() => {
                let next = after(node, self.cluster.links.len());
                self.cluster.publish(next, NAME, Some(body), body).await.map_err(|_| first)?
            }
            other => other?,
        };
        Ok(json!([self.end, body]))
    }
}

/// What a new consumer is sent, from the stream's start to the sequence `end`.
async fn consume(nats: &mut Nats, end: u64) -> io::Result<Value> {
    let (subject, deliveries) = nats.subscribe().await?;
    let config = json!({ "deliver_subject": subject, "ack_policy": "none", "mem_storage": true });
    let request = json!({ "stream_name": NAME, "config": config }).to_string();
    let created = nats.ask(&format!("$JS.API.CONSUMER.CREATE.{NAME}"), None, &request).await?;
    let mut delivered = Vec::new();
    loop {
        let message = nats.next().await?;
        if message.subscription == created {
            succeeded(message.json()?).map_err(io::Error::other)?;
        } else if message.subscription == deliveries && message.status.is_none() {
            let token = message.reply_to.split('.').nth(SEQUENCE_TOKEN);
            let sequence = token.and_then(|digits| digits.parse::<u64>().ok());
            let sequence = sequence.ok_or_else(|| malformed(&message.reply_to))?;
            delivered.push(json!([sequence, text(&message.body)]));
            if sequence >= end {
                return Ok(delivered.into());
            }
        }
    }
}

impl Workload for Stream {
    type Operation = Operation;

    fn draw(&mut self, _: &mut Rng, name: String) -> Operation {
        Operation::Publish(name)
    }

    /// A deposed leader would report an earlier end, so a last message marks it instead.
    fn last(&self) -> Vec<Operation> {
        let mark = Operation::Publish(format!("last-{}", self.failures));
        [mark].into_iter().chain(nodes(self.cluster.links.len()).map(Operation::Consume)).collect()
    }

    fn invocation(operation: &Operation) -> Invocation {
        let (f, value) = match operation {
            Operation::Publish(body) => ("publish", json!(body)),
            Operation::Consume(_) => ("consume", Value::Null),
        };
        Invocation { f, key: NAME.into(), value }
    }

    async fn route(&mut self, usual: NodeId, operation: &Operation) -> NodeId {
        match *operation {
            Operation::Consume(node) if self.failures == 0 => node,
            _ => usual,
        }
    }

    async fn attempt(
        &mut self,
        node: NodeId,
        operation: &Operation,
    ) -> Result<Option<Value>, CallError> {
        let end = self.end;
        let result = match operation {
            Operation::Publish(body) => self.publish(node, body).await,
            Operation::Consume(_) => {
                self.cluster.links[node.index()].call(async |nats| consume(nats, end).await).await
            }
        };
        self.failures += u32::from(result.is_err());
        result.map(Some)
    }

    async fn serves(&mut self, node: NodeId) -> Result<(), CallError> {
        let config = json!({ "name": NAME, "duplicate_window": DUPLICATE_WINDOW });
        self.cluster.serves(node, config).await
    }

    async fn replica(&mut self, node: NodeId) -> Result<Value, CallError> {
        self.cluster.replica(node).await
    }
}
