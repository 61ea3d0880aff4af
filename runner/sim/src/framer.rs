//! The hook through which a caller teaches the supervisor a protocol's messages.

use std::any::Any;
use std::rc::Rc;

/// Makes a framer for each new connection.
pub type NewFramer = Box<dyn Fn() -> Box<dyn Framer>>;

/// What is known of one TCP connection's protocol, in both directions.
///
/// What an end sends is split once, and each piece is delivered at most once: in order, except for
/// messages that were delayed. A framer must be deterministic.
pub trait Framer {
    /// Takes the next bytes that an end sent, and returns the pieces that they complete.
    fn split(&mut self, from: End, bytes: &[u8]) -> Vec<Piece>;

    /// Returns what `split` still holds of an end, and waits no more for the rest of it.
    fn give_up(&mut self, from: End) -> Vec<Piece>;

    /// This message's turn has come, but it will be delivered later, or never.
    fn delay(&mut self, _from: End, _piece: &Piece) {}

    /// Adds what each end is to read because of a piece, a dropped message included.
    fn deliver(&mut self, from: End, piece: Piece, fate: Fate, to: &mut Ends<Vec<u8>>);
}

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

/// One value for each end of a connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ends<T>(pub [T; 2]);

impl<T> std::ops::Index<End> for Ends<T> {
    type Output = T;

    fn index(&self, end: End) -> &T {
        &self.0[end as usize]
    }
}

impl<T> std::ops::IndexMut<End> for Ends<T> {
    fn index_mut(&mut self, end: End) -> &mut T {
        &mut self.0[end as usize]
    }
}

pub struct Piece {
    /// None for what lies between messages, and for bytes that the framer does not understand.
    pub message: Option<Message>,
    /// The framer's own.
    pub content: Box<dyn Any>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub kind: Rc<str>,
    pub term: Option<u64>,
    pub promise: Promise,
}

/// What the protocol expects of the network, which no fault may therefore break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    Nothing,
    AtMostOnce,
    Reliable,
}

/// What the faults have done to a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fate {
    /// 0 if it was dropped.
    pub copies: u32,
    /// In place of its own.
    pub term: Option<u64>,
    /// Whether `delay` was called for it.
    pub late: bool,
}

impl Fate {
    pub const UNTOUCHED: Self = Self { copies: 1, term: None, late: false };
}
