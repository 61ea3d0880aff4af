//! What happened to the nodes in one run, for drawing it.

use serde::{Deserialize, Serialize};

use crate::{NodeId, VirtualTime};

pub const LANES_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lanes {
    pub version: u32,
    /// Each change, in order.
    pub states: Vec<(VirtualTime, NodeId, State)>,
    /// The steps that fired.
    pub faults: Vec<Span>,
    /// In order. Only framed connections have any.
    pub messages: Vec<Arrival>,
    pub healed: Option<VirtualTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Down,
    /// It runs, and has reported no role yet.
    Up,
    Role(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// Numbered from 1.
    pub step: usize,
    pub action: String,
    pub nodes: Vec<NodeId>,
    pub from: VirtualTime,
    pub to: VirtualTime,
}

/// A message as it reaches its receiver's host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub at: VirtualTime,
    pub from: NodeId,
    pub to: NodeId,
    pub kind: String,
    /// 0 if a fault dropped it.
    pub copies: u32,
}
