//! A scenario: configuration, fault schedule and seed.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::campaign::Value;
use crate::fault::Fault;
use crate::text_form::{display_as_in_files, text_form};
use crate::{Digest, NodeId, Seed, VirtualTime};

/// One value for each parameter of the campaign.
pub type Configuration = BTreeMap<String, Value>;

/// With its campaign and binaries, everything that decides a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub seed: Seed,
    #[serde(default)]
    pub config: Configuration,
    #[serde(default)]
    pub steps: Vec<Step>,
}

impl Scenario {
    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }
}

/// A step whose trigger has come waits until its target exists, is running, and may go down
/// within `max_down`. If the workload ends first, the step never fires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub when: Trigger,
    pub on: Target,
    pub fault: Fault,
    /// For a disk fault, counted from the first call that it touches.
    pub lasts: VirtualTime,
}

/// Times count from the start of the workload, so they do not depend on how long booting took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Trigger {
    Time {
        at: VirtualTime,
    },
    /// The `nth` (from 1) matching I/O point of the step's target, counted from `from`.
    Io {
        from: VirtualTime,
        edge: Edge,
        op: IoKind,
        nth: u32,
        /// A pattern for the file's path, in which `*` stands for any text.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<String>,
    },
    /// A delay after an earlier step (numbered from 1) began or ended.
    Step {
        step: usize,
        moment: Moment,
        delay: VirtualTime,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Edge {
    Before,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IoKind {
    Write,
    Sync,
    Rename,
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    Began,
    Ended,
}

display_as_in_files!(Edge, IoKind, Moment);

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time { at } => write!(f, "at {at}"),
            Self::Io { from, edge, op, nth, file } => {
                write!(f, "{edge} {op} #{nth}")?;
                file.iter().try_for_each(|file| write!(f, " of {file}"))?;
                write!(f, " from {from}")
            }
            Self::Step { step, moment, delay } => write!(f, "{delay} after step {step} {moment}"),
        }
    }
}

/// Written `n2`, or as a role's name such as `leader`.
#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    Node(NodeId),
    /// One node that has this role when the step fires.
    Role(String),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => node.fmt(f),
            Self::Role(role) => f.write_str(role),
        }
    }
}

impl FromStr for Target {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text.parse().map_or_else(|_| Self::Role(text.into()), Self::Node))
    }
}

text_form!(Target);
