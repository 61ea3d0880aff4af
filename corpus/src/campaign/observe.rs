//! The `[observe]` section, which says how faultgate learns the nodes' roles, panics and messages.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::CommandLine;
use crate::VirtualTime;
use crate::framing::Framer;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Observe {
    /// A command that prints the nodes' roles, terms and commit indices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<CommandLine>,
    /// Log patterns with groups named `role`, `term` or `commit`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub status: Vec<String>,
    /// Log patterns that mean a node has panicked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub panic: Vec<String>,
    /// Log patterns for lines that are no panic, although they match `panic`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_panic: Vec<String>,
    /// Log patterns by which a node says that it stops on purpose, to be started again. Its exit is
    /// then no crash.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gives_up: Vec<String>,
    /// Log patterns by which a node says why it fails, long before it exits. The text of their
    /// groups, or else the whole match, goes into the symptom.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cause: Vec<String>,
    /// How long after a disk error a node may take to exit, to say that it stops, or to close its
    /// ports. Without the key it is 2 s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reacts_within: Option<VirtualTime>,
    /// How long a node may take to exit once it has begun to stop with an excuse. Without the key it
    /// is 15 s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stops_within: Option<VirtualTime>,
    /// How the bytes between nodes divide into messages.
    #[serde(default, rename = "framer", skip_serializing_if = "Vec::is_empty")]
    pub framers: Vec<Framer>,
    /// Jars among the binaries that nodes run with a probe in each block.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instrument: Vec<String>,
    /// How much the search cares for a named point or a log line, from 0 to 1000. At most 256 keys,
    /// each for the whole text, with `*` for any text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub weights: BTreeMap<String, u32>,
}

impl Observe {
    pub fn reaction(&self) -> VirtualTime {
        self.reacts_within.unwrap_or(VirtualTime::from_secs(2))
    }

    pub fn shutdown(&self) -> VirtualTime {
        self.stops_within.unwrap_or(VirtualTime::from_secs(15))
    }
}
