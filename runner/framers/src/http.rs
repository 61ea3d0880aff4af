//! This framer reads HTTP/1.1, and does to its requests what a proxy can.
//!
//! The head of a request or a response is the message, and its body shares the head's fate. Nothing
//! overtakes within a connection. Only one request at a time is followed, so all bytes pass untouched
//! once a client pipelines, or the connection stops being plain HTTP.

use std::collections::BTreeMap;
use std::rc::Rc;

use faultgate_corpus::feedback::template;
use faultgate_sim::{DeliveryGuarantee, End, Framer, Message, MessageEffects, PerEnd, Piece};

use crate::http1::{Head, Part, Reader, wrap};
use crate::pieces::{content, piece};
use crate::rules::MessageRules;
use crate::scan::MAX_MESSAGE;

const UNAVAILABLE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";

pub fn framer(rules: Rc<MessageRules>) -> Box<dyn Framer> {
    Box::new(Http {
        rules,
        directions: PerEnd::default(),
        asked: None,
        asked_to_close: false,
        copy: None,
    })
}

/// `Http` is the framer for one connection.
struct Http {
    rules: Rc<MessageRules>,
    directions: PerEnd<Direction>,
    /// The type of the request that waits for its response.
    asked: Option<String>,
    asked_to_close: bool,
    copy: Option<Duplicate>,
}

/// A `Direction` is the state of the bytes that one end sends.
#[derive(Default)]
struct Direction {
    reader: Reader,
    is_chunked: bool,
    /// The pieces are numbered. Those that have come before their turn wait here.
    waiting: BTreeMap<u64, (Content, MessageEffects)>,
    made: u64,
    delivered: u64,
    fate: Fate,
}

/// A `Duplicate` is a request that a proxy repeats. It is sent again once the server has answered the first, and
/// the client gets only the second answer.
struct Duplicate {
    bytes: Vec<u8>,
    is_whole: bool,
    is_answered: bool,
}

/// The `Fate` of the message that is under way in one direction.
#[derive(Clone, Copy, Default, PartialEq)]
enum Fate {
    #[default]
    Passed,
    Refused,
    /// It answers the first of two copies.
    Swallowed,
    /// It was dropped. So is all that follows, which would otherwise be taken for it.
    Dropped,
}

/// The `Content` of a piece: some bytes, and their place in a message.
struct Content {
    number: u64,
    bytes: Vec<u8>,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Head,
    FirstAnswer,
    Inside,
    End,
}

fn has_line(head: &[u8], start: &str) -> bool {
    lines(head).any(|line| line.to_ascii_lowercase().starts_with(start.as_bytes()))
}

fn lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    head.split_inclusive(|byte| *byte == b'\n')
}

/// Whether the server will take another request on this connection.
fn stays_open(Head { bytes, chunked, summary }: &Head) -> bool {
    let has_end = *chunked || has_line(bytes, "content-length:") || summary == "204";
    bytes.starts_with(b"HTTP/1.1") && has_end && !has_line(bytes, "connection: close")
}

impl Http {
    fn push(&mut self, from: End, bytes: Vec<u8>, place: Place, message: Option<Message>) -> Piece {
        let number = self.directions[from].made;
        self.directions[from].made += 1;
        piece(message, Content { number, bytes, place })
    }

    /// Its place, and its message if a fault may act on it.
    fn read_head(&mut self, from: End, head: &Head) -> (Place, Option<Message>) {
        let kind = match from {
            End::Dialer => {
                self.asked_to_close = has_line(&head.bytes, "connection: close");
                // The response to these has no body, whatever its head says.
                let is_odd = ["HEAD ", "CONNECT "].iter().any(|it| head.summary.starts_with(it));
                let kind = template(head.summary.split('?').next().unwrap_or_default());
                if self.asked.replace(kind.clone()).is_some()
                    || is_odd
                    || has_line(&head.bytes, "upgrade:")
                {
                    self.copy.take_if(|copy| !copy.is_answered);
                    self.directions.0.iter_mut().for_each(|it| it.reader.stop());
                    return (Place::Head, None);
                }
                kind
            }
            End::Listener if head.summary.starts_with('1') => return (Place::Head, None),
            End::Listener => {
                let was_asked = self.asked_to_close && self.copy.is_none();
                if !was_asked || head.bytes.starts_with(b"HTTP/1.0") {
                    self.rules.closes.set(!stays_open(head));
                }
                self.copy.take_if(|copy| !copy.is_whole || !stays_open(head));
                if let Some(copy) = &mut self.copy {
                    copy.is_answered = true;
                    return (Place::FirstAnswer, None);
                }
                let Some(asked) = self.asked.take() else { return (Place::Head, None) };
                format!("{asked}.reply")
            }
        };
        let mut message = self.rules.describe(&kind, None);
        // A copy could not follow on a closed connection, and the fault must not count as tested.
        if from == End::Listener || !message.is_proxied || self.rules.closes.get() {
            message.promise = message.promise.max(DeliveryGuarantee::AtMostOnce);
        }
        (Place::Head, Some(message))
    }

    fn pass(
        &mut self,
        from: End,
        content: Content,
        effects: MessageEffects,
        to: &mut PerEnd<Vec<u8>>,
    ) {
        let (Content { mut bytes, place, .. }, fate) = (content, &mut self.directions[from].fate);
        match place {
            _ if *fate == Fate::Dropped => return,
            Place::Head if effects.refusal.is_some() => *fate = Fate::Refused,
            Place::Head if effects.copies == 0 => *fate = Fate::Dropped,
            Place::FirstAnswer => *fate = Fate::Swallowed,
            _ => {}
        }
        if effects.copies > 1 {
            self.copy =
                Some(Duplicate { bytes: bytes.clone(), is_whole: false, is_answered: false });
            let stays = |line: &&[u8]| !has_line(line, "connection:");
            bytes = lines(&bytes).filter(stays).flatten().copied().collect();
        } else if let Some(copy) =
            self.copy.as_mut().filter(|it| from == End::Dialer && !it.is_whole)
        {
            copy.bytes.extend(&bytes);
            copy.is_whole = place == Place::End;
            self.copy.take_if(|copy| copy.bytes.len() > MAX_MESSAGE);
        }
        match (*fate, from, place) {
            (Fate::Passed, ..) => to[from.other()].extend(bytes),
            (Fate::Refused, End::Listener, Place::Head) => to[End::Dialer].extend(UNAVAILABLE),
            (Fate::Refused, End::Dialer, Place::End) => {
                to[End::Dialer].extend(UNAVAILABLE);
                self.asked = None;
            }
            (Fate::Swallowed, _, Place::End) => {
                to[End::Listener].extend(self.copy.take().into_iter().flat_map(|copy| copy.bytes));
            }
            _ => {}
        }
        if place == Place::End && *fate != Fate::Dropped {
            *fate = Fate::Passed;
        }
    }
}

impl Framer for Http {
    fn split(&mut self, from: End, bytes: &[u8]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for part in self.directions[from].reader.read(bytes, from == End::Dialer) {
            let (bytes, (place, message)) = match part {
                Part::Head(head) => {
                    self.directions[from].is_chunked = head.chunked;
                    let read = self.read_head(from, &head);
                    (head.bytes, read)
                }
                Part::Body(bytes) => {
                    (wrap(&bytes, self.directions[from].is_chunked), (Place::Inside, None))
                }
                Part::End(bytes) => (bytes, (Place::End, None)),
                Part::Foreign(bytes) => (bytes, (Place::Inside, None)),
            };
            pieces.push(self.push(from, bytes, place, message));
        }
        pieces
    }

    fn give_up(&mut self, from: End) -> Vec<Piece> {
        let kept = self.directions[from].reader.give_up();
        kept.into_iter().map(|kept| self.push(from, kept, Place::Inside, None)).collect()
    }

    fn deliver(
        &mut self,
        from: End,
        piece: Piece,
        effects: MessageEffects,
        to: &mut PerEnd<Vec<u8>>,
    ) {
        let content: Content = content(piece);
        self.directions[from].waiting.insert(content.number, (content, effects));
        for from in [End::Listener, End::Dialer] {
            // A further request must not get between a request and its copy.
            while from == End::Listener || self.copy.as_ref().is_none_or(|copy| !copy.is_answered) {
                let Direction { waiting, delivered, .. } = &mut self.directions[from];
                let Some((content, effects)) = waiting.remove(delivered) else { break };
                *delivered += 1;
                self.pass(from, content, effects, to);
            }
        }
    }
}
