//! The `[observe]` section.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CommandLine;
use crate::framing::Framer;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Observe {
    /// Runs throughout and prints a `Status` a line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<CommandLine>,
    /// Log patterns whose groups `role`, `term` and `commit` make a `Status`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub status: Vec<String>,
    /// Log patterns that mean a node has panicked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub panic: Vec<String>,
    #[serde(default, rename = "framer", skip_serializing_if = "Vec::is_empty")]
    pub framers: Vec<Framer>,
    /// Jars among the binaries that nodes run with a probe in each block.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instrument: Vec<String>,
    /// How much the search cares for a named point or log line, from 0 to 1000, by a pattern for
    /// the whole of it in which `*` is any text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub weights: BTreeMap<String, u32>,
}
