//! Search hints, which tell the guided search how to vary a kind of fault and where to aim it.

use super::effect::Shape;
use crate::point::{Edge, IoKind};

/// The search hints of one kind of fault.
#[derive(Clone, Copy)]
pub struct SearchHints {
    /// The variants that the search tells apart, in a cluster of so many nodes.
    pub variants: fn(u8) -> &'static [Variant],
    pub lengths: Lengths,
    /// The kind's share of the steps, where 1 is usual. Faults that lose state or messages, or
    /// that fail a call, have more cases than faults that only slow things.
    pub share: fn(Variant) -> f64,
    /// How well the fault suits an instant: 0 for not at all, and 1 for as well as usual.
    pub suits: fn(&Opportunity) -> f64,
    /// One system call sooner or later, the fault has another outcome.
    pub is_timing_sensitive: bool,
    /// The fault also loses the packets that its target has just sent.
    pub loses_packets_in_flight: bool,
    /// The target stops, and then starts from what is on its disk.
    pub reloads: bool,
    /// Of eight steps with this fault, so many are followed by a reload of their node.
    pub reloads_in_eight: u64,
    /// When the survey needs one strong fault of a family, it takes the kind with the lowest rank.
    pub survey_rank: u8,
}

impl Default for SearchHints {
    fn default() -> Self {
        Self {
            variants: |_| &[Variant::Only],
            lengths: Lengths::Long,
            share: |_| 1.0,
            // Just before one call is the same as just after the call before it.
            suits: |at| f64::from(!at.is_before_call()),
            is_timing_sensitive: false,
            loses_packets_in_flight: false,
            reloads: false,
            reloads_in_eight: 1,
            survey_rank: u8::MAX,
        }
    }
}

impl SearchHints {
    /// The defaults for a fault that does no more in a long step than in a short one.
    pub fn short() -> Self {
        Self { lengths: Lengths::Short, ..Self::default() }
    }
}

/// A variant is a class of a kind's parameters that the search treats as a fault of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    /// The kind has no other variant.
    Only,
    Shape(Shape),
    /// The parameter is positive.
    Forward,
    /// The parameter is negative.
    Back,
    /// The fault acts on the one message at the point where the step fires.
    ThisMessage,
    /// The fault acts on all messages of that one's type and direction.
    ThisType,
}

/// The lengths of step that the search tries for a kind.
#[derive(Clone, Copy)]
pub enum Lengths {
    Short,
    /// A short step would only do less of the same.
    Long,
    Both,
}

/// An opportunity is an instant in a node's run at which the search might inject a fault.
pub struct Opportunity {
    /// The call that the node stands before or after. `None` at a log line or a named point.
    pub io: Option<(Edge, IoKind)>,
    /// The call sends or receives a message whose type a framer knows.
    pub has_message_type: bool,
    /// The node's last call was of the same sort, as amid a record that takes several writes.
    pub repeats_last_call: bool,
    /// The node has written something that it has not synced.
    pub has_unsynced_data: bool,
    /// The step would be a long one.
    pub is_long_step: bool,
}

impl Opportunity {
    pub fn is_before_call(&self) -> bool {
        matches!(self.io, Some((Edge::Before, _)))
    }

    /// Whether the node is about to make one of these calls.
    pub fn is_before(&self, calls: &[IoKind]) -> bool {
        matches!(self.io, Some((Edge::Before, call)) if calls.contains(&call))
    }
}

/// The `suits` of a fault that only silences a node. Routine work outlasts a brief silence.
pub fn suits_silence(at: &Opportunity) -> f64 {
    match at.io {
        Some((Edge::Before, _)) => 0.0,
        Some(_) if !at.is_long_step => 0.25,
        _ => 1.0,
    }
}
