//! The shipped guest programs, by name.

use std::io;

use faultgate_corpus::NodeId;

use crate::etcd::{self, registers::Reads};
use crate::{Assignment, BadAssignment};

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

#[derive(Debug, thiserror::Error)]
pub enum GuestError {
    #[error(transparent)]
    Assignment(#[from] BadAssignment),
    #[error("{0}")]
    Usage(String),
    #[error("{node} did not answer: {cause}")]
    NoAnswer { node: NodeId, cause: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Guest {
    /// Runs on this thread, with the assignment in this process's environment.
    pub fn run(self) -> Result<(), GuestError> {
        let assignment = Assignment::from_env()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(self.perform(&assignment))
    }

    async fn perform(self, assignment: &Assignment) -> Result<(), GuestError> {
        let hosts = &assignment.nodes;
        match self {
            Self::EtcdRegisters { reads } => {
                let channels = etcd::channels(hosts)?;
                etcd::registers::perform(channels, reads, assignment, &mut io::stdout()).await
            }
            Self::EtcdProbe => Err(etcd::probe::watch(etcd::channels(hosts)?).await.into()),
            Self::EtcdRejoin { node } => {
                etcd::rejoin::rejoin(etcd::channels(hosts)?, hosts, node).await
            }
        }
    }
}
