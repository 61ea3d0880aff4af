//! The `registers` workload on etcd, in each of its phases.

use std::io::Write;

use faultgate_corpus::NodeId;
use faultgate_corpus::history::Replica;
use serde_json::{Map, json};
use tokio::time::sleep;

use super::proto::{self, PutRequest, RangeRequest, RangeResponse, TxnRequest, TxnResponse};
use super::{READY, catch_up};
use crate::call::{BACK_OFF, CallError};
use crate::grpc::Channel;
use crate::output::{Log, print};
use crate::registers::{self, Answer, Operation, Store};
use crate::{Assignment, GuestError, Phase};

const REGISTERS: &str = "/registers/";
const SET: &str = "/set/";
/// The first key after all that start with `SET`.
const SET_END: &str = "/set0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Reads {
    Linearizable,
    /// From the node's own copy, which may be stale
    Serializable,
}

pub async fn perform(
    mut channels: Vec<Channel>,
    reads: Reads,
    assignment: &Assignment,
    out: &mut impl Write,
) -> Result<(), GuestError> {
    match assignment.phase {
        Phase::Ready => ready(&mut channels, assignment.node).await,
        Phase::Run => registers::run(&mut Etcd { channels, reads }, assignment, out).await?,
        Phase::Final => {
            let mut store = Etcd { channels, reads: Reads::Linearizable };
            registers::read_back(&mut store, assignment, out).await?;
        }
        Phase::Replicas => {
            for replica in replicas(&mut channels).await? {
                print(out, &replica)?;
            }
        }
    }
    Ok(())
}

struct Etcd {
    channels: Vec<Channel>,
    reads: Reads,
}

impl Store for Etcd {
    async fn attempt(&mut self, node: NodeId, operation: &Operation) -> Result<Answer, CallError> {
        let channel = &mut self.channels[node.index()];
        let serializable = self.reads == Reads::Serializable;
        let register = |key: &str| Vec::from([REGISTERS, key].concat());
        match operation {
            Operation::Read { key } => {
                let request = RangeRequest { key: register(key), range_end: vec![], serializable };
                let found: RangeResponse = channel.call(proto::RANGE, &request).await?;
                Ok(Answer::Read(found.kvs.first().map(|pair| text(&pair.value))))
            }
            Operation::Write { key, value } => put(channel, register(key), value).await,
            Operation::Cas { key, expected, value } => {
                let put = PutRequest { key: register(key), value: value.clone().into() };
                let request = TxnRequest {
                    compare: vec![proto::Compare::holds(register(key), expected.as_deref())],
                    success: vec![proto::RequestOp { put }],
                };
                let done: TxnResponse = channel.call(proto::TXN, &request).await?;
                Ok(if done.succeeded { Answer::Applied } else { Answer::Mismatch })
            }
            Operation::Add { member } => put(channel, [SET, member].concat().into(), member).await,
            Operation::Members => {
                let request =
                    RangeRequest { key: SET.into(), range_end: SET_END.into(), serializable };
                let found: RangeResponse = channel.call(proto::RANGE, &request).await?;
                Ok(Answer::Members(found.kvs.iter().map(|pair| text(&pair.value)).collect()))
            }
        }
    }
}

async fn put(channel: &mut Channel, key: Vec<u8>, value: &str) -> Result<Answer, CallError> {
    channel.call::<()>(proto::PUT, &PutRequest { key, value: value.into() }).await?;
    Ok(Answer::Applied)
}

/// Returns once each node has served a read and one has taken a write.
async fn ready(channels: &mut [Channel], home: NodeId) {
    let mut log = Log::default();
    for (node, channel) in (0..u8::MAX).map(NodeId).zip(&mut *channels) {
        while let Err(error) = catch_up(channel).await {
            log.note(format_args!("{node} does not serve reads: {error}"));
            sleep(BACK_OFF).await;
        }
    }
    while let Err(error) = put(&mut channels[home.index()], READY.into(), "").await {
        log.note(format_args!("{home} does not take writes: {error}"));
        sleep(BACK_OFF).await;
    }
}

/// All or none, so that a silent node is never mistaken for one that agrees.
async fn replicas(channels: &mut [Channel]) -> Result<Vec<Replica>, GuestError> {
    let everything = RangeRequest { key: vec![0], range_end: vec![0], serializable: true };
    let mut replicas = Vec::new();
    for (node, channel) in (0..u8::MAX).map(NodeId).zip(channels) {
        let found: RangeResponse = channel
            .call(proto::RANGE, &everything)
            .await
            .map_err(|error| GuestError::NoAnswer { node, cause: error.to_string() })?;
        let entry = |pair: &proto::KeyValue| {
            (text(&pair.key), json!([text(&pair.value), pair.mod_revision]))
        };
        let mut state: Map<_, _> = found.kvs.iter().map(entry).collect();
        state.insert("revision".into(), found.header.revision.into());
        replicas.push(Replica { replica: node, state: state.into() });
    }
    Ok(replicas)
}

/// Escapes, so that two different corruptions never print alike.
fn text(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

#[cfg(test)]
mod tests {
    use faultgate_corpus::{Seed, VirtualTime};
    use prost::Message;

    use super::*;
    use crate::grpc::mock::{Reply, serve};

    /// Holds one key, whose value says how it was read.
    async fn telltale() -> Channel {
        serve(|method, request| match method {
            proto::RANGE => {
                let local = RangeRequest::decode(request).unwrap().serializable;
                let value = if local { "local" } else { "agreed" }.into();
                let kvs = vec![proto::KeyValue { key: b"/\xff".into(), mod_revision: 4, value }];
                let header = proto::ResponseHeader { revision: 9, ..Default::default() };
                Reply::of(&RangeResponse { header, kvs })
            }
            _ => Reply::of(&()),
        })
        .await
    }

    async fn printed(phase: Phase, reads: Reads, channels: Vec<Channel>) -> (bool, String) {
        let assignment = Assignment {
            phase,
            client: 0,
            clients: 1,
            node: NodeId(0),
            nodes: vec![String::new(); channels.len()],
            seed: Seed(1),
            operations: 30,
            duration: VirtualTime::ZERO,
            config: Default::default(),
        };
        let mut out = Vec::new();
        let result = perform(channels, reads, &assignment, &mut out).await;
        (result.is_ok(), String::from_utf8(out).unwrap())
    }

    #[tokio::test]
    async fn serializable_reads_apply_to_the_run_phase_only() {
        for (phase, reads, local) in [
            (Phase::Run, Reads::Linearizable, false),
            (Phase::Run, Reads::Serializable, true),
            (Phase::Final, Reads::Serializable, false),
        ] {
            let (_, out) = printed(phase, reads, vec![telltale().await]).await;
            assert_eq!((out.contains("local"), out.contains("agreed")), (local, !local), "{out}");
        }
    }

    #[tokio::test]
    async fn replicas_are_local_and_need_every_node() {
        let line = r#"{"replica":"n1","state":{"/\\xff":["local",4],"revision":9}}"#;
        let whole = printed(Phase::Replicas, Reads::Linearizable, vec![telltale().await]).await;
        assert_eq!(whole, (true, format!("{line}\n")));

        let channels = vec![telltale().await, serve(|_, _| Reply::HangUp).await];
        assert_eq!(
            printed(Phase::Replicas, Reads::Linearizable, channels).await,
            (false, "".into())
        );
    }

    #[tokio::test]
    async fn a_cas_is_applied_only_if_the_compare_held() {
        let cas = Operation::Cas { key: "x", expected: None, value: "c0-0".into() };
        for (succeeded, answer) in [(true, Answer::Applied), (false, Answer::Mismatch)] {
            let channels = vec![serve(move |_, _| Reply::of(&TxnResponse { succeeded })).await];
            let mut store = Etcd { channels, reads: Reads::Linearizable };
            assert_eq!(store.attempt(NodeId(0), &cas).await, Ok(answer));
        }
    }
}
