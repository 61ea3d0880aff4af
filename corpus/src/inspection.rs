//! What a run shows of itself beyond its history and logs, from which a break is explained.

use serde::{Deserialize, Serialize};

use crate::point::IoKind;
use crate::{NodeId, VirtualTime};

/// An `Inspection` has the instants of one run's steps, and what its nodes did to their disks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// When the first boot ended, if it did.
    pub booted: Option<VirtualTime>,
    /// When each step was applied, if it was.
    pub applied: Vec<Option<VirtualTime>>,
    /// The calls and the crashes are noted only for a job that asks for them.
    pub calls: Vec<DiskCall>,
    pub crashes: Vec<Crash>,
    /// The program whose core was dumped, as its node sees it.
    pub dumped: Option<String>,
}

/// A `DiskCall` is a write, a sync or a rename that a node has finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskCall {
    pub at: VirtualTime,
    pub node: NodeId,
    pub op: IoKind,
    pub file: String,
    /// The functions that made it, innermost first, if the binary has symbols.
    pub site: Option<String>,
}

impl std::fmt::Display for DiskCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.op, self.file)?;
        self.site.iter().try_for_each(|site| write!(f, " in {site}"))
    }
}

/// A `Crash` is a step's kill or power loss on one node, with the state of that node's disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    pub at: VirtualTime,
    pub node: NodeId,
    /// Numbered from 1.
    pub step: usize,
    /// Such as "power loss".
    pub action: String,
    /// The node's last calls, in order.
    pub last_calls: Vec<DiskCall>,
    /// The lost ones come first.
    pub unsynced: Vec<UnsyncedChange>,
    /// How many more changes there were than `unsynced` lists.
    pub unlisted: usize,
}

/// An `UnsyncedChange` is a change to a file that was not yet durable when its node crashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnsyncedChange {
    /// When it was made.
    pub at: VirtualTime,
    pub file: String,
    /// Such as "its creation", or "bytes 512 to 640".
    pub what: String,
    pub is_lost: bool,
    /// The site of the call that made it, if that is known.
    pub site: Option<String>,
}
