//! A node's command line: its place in the cluster, the bug switch and twelve parameters.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

/// The README describes each.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Bug {
    None,
    VoteNotPersisted,
    VoteIgnoresIndex,
    AckBeforeSync,
    CommitOldTerm,
    CommitGoesBack,
    InstallNotAtomic,
    SnapshotIndexAhead,
    RetryAppliedTwice,
    StaleLeaseRead,
    TornTailFatal,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Reads {
    /// Every read is an entry
    Log,
    /// A leader answers from memory once a majority has confirmed that it still leads
    Leader,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogLevel {
    Info,
    Debug,
}

#[derive(Args)]
pub struct Options {
    /// This node's name among --nodes
    #[arg(long)]
    pub node: String,
    /// Every node's host name, in the same order on all
    #[arg(long, required = true, value_delimiter = ',')]
    pub nodes: Vec<String>,
    #[arg(long)]
    pub data: PathBuf,
    #[arg(long, default_value = "none")]
    pub bug: Bug,

    #[arg(long, default_value = "log")]
    pub reads: Reads,
    /// Applied entries between snapshots
    #[arg(long, default_value_t = 10_000)]
    pub snapshot_every: u64,
    /// The most entries in one message
    #[arg(long, default_value = "64")]
    pub max_batch: NonZeroUsize,
    /// The most bytes in one write to the log
    #[arg(long, default_value = "65536")]
    pub write_chunk: NonZeroUsize,
    #[arg(long, default_value_t = 100)]
    pub heartbeat_ms: u64,
    /// A node campaigns after between one and two of these without a leader
    #[arg(long, default_value_t = 500)]
    pub election_ms: u64,
    /// How long a follower waits before it forwards a request again
    #[arg(long, default_value_t = 200)]
    pub retry_ms: u64,
    #[arg(long, default_value_t = 1000)]
    pub connect_ms: u64,
    /// Messages held for a slow peer before more are dropped
    #[arg(long, default_value = "256")]
    pub send_queue: NonZeroUsize,
    /// Bytes buffered for each incoming connection
    #[arg(long, default_value = "8192")]
    pub read_buffer: NonZeroUsize,
    /// A name for the log
    #[arg(long, default_value = "raft")]
    pub cluster_name: String,
    #[arg(long, default_value = "info")]
    pub log_level: LogLevel,
}

impl Options {
    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.election_ms / 2)
    }
}
