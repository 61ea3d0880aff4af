//! The guests that drive and observe etcd.

pub mod probe;
mod proto;
pub mod registers;
pub mod rejoin;

use std::io;
use std::net::ToSocketAddrs;

use faultgate_corpus::NodeId;

use self::proto::{RANGE, RangeRequest, RangeResponse};
use self::registers::Reads;
use crate::call::{CallError, TIMEOUT};
use crate::grpc::Channel;
use crate::{Assignment, GuestError};

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
/// A key outside the history.
const READY: &str = "/ready";

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Guest {
    /// Reads, writes, compare-and-swaps and set additions on etcd
    EtcdRegisters {
        /// How the run phase reads
        #[arg(long, value_enum, default_value = "linearizable")]
        reads: Reads,
    },
    /// Report each etcd node's role and commit index, for ever
    EtcdProbe,
    /// Replace the etcd member of a node that is down and wiped
    EtcdRejoin { node: NodeId },
}

impl Guest {
    pub async fn perform(self, assignment: &Assignment) -> Result<(), GuestError> {
        let hosts = &assignment.nodes;
        match self {
            Self::EtcdRegisters { reads } => {
                let channels = channels(hosts)?;
                registers::perform(channels, reads, assignment, &mut io::stdout()).await
            }
            Self::EtcdProbe => Err(probe::watch(channels(hosts)?).await.into()),
            Self::EtcdRejoin { node } => rejoin::rejoin(channels(hosts)?, hosts, node).await,
        }
    }
}

/// A channel to each node, by index. Resolving here, once, keeps a guest to one thread.
pub fn channels(hosts: &[String]) -> Result<Vec<Channel>, GuestError> {
    let channel = |host: &String| {
        let unresolved = |cause| GuestError::Usage(format!("cannot resolve {host:?}: {cause}"));
        let found = (host.as_str(), CLIENT_PORT).to_socket_addrs();
        let address = found.map_err(|error| unresolved(error.to_string()))?.next();
        Ok(Channel::new(address.ok_or_else(|| unresolved("no address".into()))?, TIMEOUT))
    };
    hosts.iter().map(channel).collect()
}

/// A linearizable read: once it succeeds, this node has applied all that was committed before.
async fn catch_up(channel: &mut Channel) -> Result<(), CallError> {
    let request = RangeRequest { key: READY.into(), ..Default::default() };
    channel.call::<RangeResponse>(RANGE, &request).await.map(drop)
}
