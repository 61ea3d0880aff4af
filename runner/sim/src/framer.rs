//! Framers teach the supervisor a protocol, so that a fault can drop, delay or change a single
//! message of a TCP connection. The caller implements them.

use std::any::Any;
use std::rc::Rc;

use crate::spec::Refusal;

/// A `NewFramer` makes the framer for each new connection.
pub type NewFramer = Box<dyn Fn() -> Box<dyn Framer>>;

/// A `Framer` splits both directions of one TCP connection into messages, and encodes them again
/// after faults have acted on them.
///
/// The bytes that an end sends are split once, and each piece is delivered at most once. Pieces are
/// delivered in order, except for messages that a fault has delayed. A framer must be
/// deterministic.
pub trait Framer {
    /// Takes the next bytes that an end sent, and returns the pieces that they complete.
    fn split(&mut self, from: End, bytes: &[u8]) -> Vec<Piece>;

    /// Returns what `split` still holds of an end, and waits no more for the rest of it.
    fn give_up(&mut self, from: End) -> Vec<Piece>;

    /// This message's turn has come, but it will be delivered later, or never.
    fn delay(&mut self, _from: End, _piece: &Piece) {}

    /// Adds what each end is to read because of a piece, a dropped message included.
    fn deliver(
        &mut self,
        from: End,
        piece: Piece,
        effects: MessageEffects,
        to: &mut PerEnd<Vec<u8>>,
    );
}

/// An `End` is one side of a TCP connection: the one that connected, or the one that accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Dialer,
    Listener,
}

impl End {
    pub fn other(self) -> Self {
        match self {
            Self::Dialer => Self::Listener,
            Self::Listener => Self::Dialer,
        }
    }
}

/// `PerEnd` holds one value for each end of a connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PerEnd<T>(pub [T; 2]);

impl<T> std::ops::Index<End> for PerEnd<T> {
    type Output = T;

    fn index(&self, end: End) -> &T {
        &self.0[end as usize]
    }
}

impl<T> std::ops::IndexMut<End> for PerEnd<T> {
    fn index_mut(&mut self, end: End) -> &mut T {
        &mut self.0[end as usize]
    }
}

/// A `Piece` is a part of a byte stream that a framer has split off. It is either one message, or
/// bytes that are no message.
pub struct Piece {
    /// None for what lies between messages, and for bytes that the framer does not understand.
    pub message: Option<Message>,
    /// The framer's own.
    pub content: Box<dyn Any>,
}

/// A `Message` is what faults can know of a protocol message: its type, and the consensus term that
/// it carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub kind: Rc<str>,
    pub term: Option<u64>,
    pub promise: DeliveryGuarantee,
    /// Whether a proxy could refuse it.
    pub is_proxied: bool,
}

/// A `DeliveryGuarantee` is the guarantee that a protocol expects of the network for a message. No fault may
/// break it. For example, an `AtMostOnce` message may be dropped but is never duplicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeliveryGuarantee {
    Nothing,
    AtMostOnce,
    Reliable,
}

/// A `MessageEffects` is what the faults have done to one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageEffects {
    /// 0 if it was dropped.
    pub copies: u32,
    /// In place of its own.
    pub term: Option<u64>,
    /// Whether `delay` was called for it.
    pub late: bool,
    /// What came of a dropped one instead. The supervisor itself carries out a reset.
    pub refusal: Option<Refusal>,
}

impl MessageEffects {
    pub const UNTOUCHED: Self = Self { copies: 1, term: None, late: false, refusal: None };
}
