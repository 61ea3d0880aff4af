//! The path of messages on connections that have a [framer](crate::Framer).
//!
//! Faults can act on a message twice: as it leaves its sender, and as it reaches the receiver's
//! host. At each of those places the pieces wait in a [`MessageBatch`]. The main loop advances
//! batches before it runs anything else, and pauses at each message if the caller has asked for I/O
//! points. The caller can then add a fault that acts on that very message. The result is the same
//! whether or not the loop pauses.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::scenario::{Edge, IoKind};

use crate::clock::SECOND;
use crate::framer::{End, NewFramer, PerEnd};
use crate::model::id::ObjectId;
use crate::model::net::framing::{Arrival, Direction, FramedEnd, FramedPiece, MessageBatch};
use crate::model::net::send_queue::Segment;
use crate::model::net::stream::{StreamEnd, StreamPhase};
use crate::model::object::{IN, OUT};
use crate::model::timer::Timer;
use crate::sim::Sim;
use crate::spec::{Event, HostId, IoPoint, Refusal};

/// How long a framer may keep an end's first bytes. A protocol that it mistakes for the start of a
/// long message would otherwise wait for ever.
const FIRST_PIECE_WITHIN: u64 = SECOND / 10;

const MOST_ARRIVALS: usize = 50_000;

impl Sim {
    /// Frames the TCP connections that one of `hosts` opens to `port` of another, from now on.
    pub fn frame(&mut self, port: u16, hosts: Vec<HostId>, new: NewFramer) {
        self.network.framing.ports.push((port, hosts, new));
    }

    /// From now on, notes the first messages that reach their receivers.
    pub fn note_arrivals(&mut self) {
        self.network.framing.arrivals = Some(Vec::new());
    }

    pub fn take_arrivals(&mut self) -> Vec<Arrival> {
        self.network.framing.arrivals.take().unwrap_or_default()
    }

    pub(super) fn attach_framer(&mut self, dialer: ObjectId, accepted: ObjectId, port: u16) {
        let Some(from) = self.objects.get(dialer).map(|object| object.host) else { return };
        let to = self.objects[accepted].host;
        let found = self.network.framing.ports.iter().find(|(framed, hosts, _)| {
            *framed == port && from != to && hosts.contains(&from) && hosts.contains(&to)
        });
        let Some(framer) = found.map(|(.., new)| Rc::new(RefCell::new(new()))) else { return };
        for (id, end, peer_host) in [(dialer, End::Dialer, to), (accepted, End::Listener, from)] {
            if let Ok(stream) = self.stream_mut(id) {
                let (framer, unread) = (framer.clone(), VecDeque::new());
                let framed = FramedEnd {
                    framer,
                    end,
                    peer_host,
                    kept: 0,
                    made_piece: false,
                    read: 0,
                    unread,
                };
                stream.framed = Some(Box::new(framed));
            }
        }
    }

    pub(crate) fn framed(&self, id: ObjectId) -> Option<&FramedEnd> {
        self.stream(id)?.framed.as_deref()
    }

    fn framed_mut(&mut self, id: ObjectId) -> Option<&mut FramedEnd> {
        self.stream_mut(id).ok()?.framed.as_deref_mut()
    }

    pub(crate) fn send_framed(&mut self, id: ObjectId, bytes: &[u8], filled: bool) {
        let Some(framed) = self.framed_mut(id).filter(|_| !bytes.is_empty()) else { return };
        let pieces = framed.framer.borrow_mut().split(framed.end, bytes);
        framed.made_piece |= !pieces.is_empty();
        let begins = !framed.made_piece && framed.kept == 0;
        framed.kept += bytes.len();
        if begins {
            self.timers.set(self.now + FIRST_PIECE_WITHIN, Timer::FirstPiece(id));
        }
        let direction = Direction::Send { passed: Vec::new(), filled };
        self.start_batch(id, direction, pieces.into_iter().map(FramedPiece::new).collect());
    }

    /// The send queue that they came from waits until they have passed.
    pub(super) fn receive_framed(
        &mut self,
        sender: ObjectId,
        id: ObjectId,
        items: Vec<FramedPiece>,
        len: usize,
    ) {
        self.start_batch(id, Direction::Receive { sender, len }, items.into());
    }

    pub(crate) fn receive_late(&mut self, id: ObjectId, item: FramedPiece) {
        if let Some(stream) = self.stream(id).filter(|stream| !stream.read_closed) {
            self.receive_framed(stream.peer, id, vec![item], 0);
        }
    }

    fn start_batch(
        &mut self,
        socket: ObjectId,
        direction: Direction,
        items: VecDeque<FramedPiece>,
    ) {
        let host = self.objects[socket].host;
        self.network.framing.batches.push(MessageBatch {
            socket,
            host,
            direction,
            items,
            announced: false,
        });
    }

    /// Takes a batch to its next point or to its end. False if none has anything to do.
    pub(crate) fn advance_batches(&mut self) -> bool {
        // A sender that was paused before its message has not sent it.
        let works = |batch: &MessageBatch| {
            matches!(batch.direction, Direction::Receive { .. }) || !self.hosts[batch.host.0].paused
        };
        let Some(at) = self.network.framing.batches.iter().position(works) else { return false };
        let mut batch = self.network.framing.batches.remove(at);
        let stands = match batch.direction {
            Direction::Send { .. } => self.pass_out(&mut batch),
            Direction::Receive { sender, len } => self.pass_in(&mut batch, sender, len),
        };
        if stands {
            self.network.framing.batches.insert(at, batch);
        }
        true
    }

    /// Says whether the batch stands at a point.
    fn pass_out(&mut self, batch: &mut MessageBatch) -> bool {
        let MessageBatch {
            socket,
            host,
            direction: Direction::Send { passed, filled },
            items,
            announced,
        } = batch
        else {
            return false;
        };
        if self.stream(*socket).is_none_or(|stream| stream.phase != StreamPhase::Open) {
            return false;
        }
        let report =
            |sim: &mut Self, edge, kind| sim.report_message(*host, edge, IoKind::Send, kind);
        let plain = passed.iter().chain(&*items).all(|item| item.piece.message.is_none());
        if plain && !std::mem::replace(announced, true) && report(self, Edge::Before, None) {
            return true;
        }
        while let Some(item) = items.front_mut() {
            if let Some(message) = &item.piece.message {
                if !std::mem::replace(announced, true) && report(self, Edge::Before, item.kind()) {
                    return true;
                }
                *announced = false;
                item.delay = self.tamper(*host, IoKind::Send, message, &mut item.effects);
            }
            passed.extend(items.pop_front());
        }
        if plain {
            report(self, Edge::After, None);
        }
        for kind in passed.iter().filter_map(FramedPiece::kind) {
            report(self, Edge::After, Some(kind));
        }
        if let Some(framed) = self.framed_mut(*socket).filter(|_| !passed.is_empty()) {
            let len = std::mem::take(&mut framed.kept);
            self.send_segment(*socket, Segment::Pieces(std::mem::take(passed), len));
        } else if *filled {
            // What the framer keeps takes no room, and the rest of the message has to follow it.
            self.notify(*socket, OUT);
        }
        false
    }

    /// Says whether the batch stands at a point.
    fn pass_in(&mut self, batch: &mut MessageBatch, sender: ObjectId, len: usize) -> bool {
        let MessageBatch { socket, host, items, announced, .. } = batch;
        while let Some(item) = items.front_mut()
            && self.stream(*socket).is_some_and(|stream| stream.phase == StreamPhase::Open)
        {
            if let Some(message) = &item.piece.message
                && (item.effects.copies > 0 && item.delay == 0 && !item.received)
            {
                if !std::mem::replace(announced, true)
                    && self.report_message(*host, Edge::Before, IoKind::Receive, item.kind())
                {
                    return true;
                }
                (*announced, item.received) = (false, true);
                item.delay = self.tamper(*host, IoKind::Receive, message, &mut item.effects);
            }
            items.pop_front().into_iter().for_each(|item| self.hand_over(*socket, item));
        }
        self.free_room(sender, len);
        self.advance_send_queue(sender);
        false
    }

    fn hand_over(&mut self, id: ObjectId, mut item: FramedPiece) {
        let Some(StreamEnd { framed: Some(framed), peer, .. }) = self.stream(id) else { return };
        let (framer, from, peer) = (framed.framer.clone(), framed.end.other(), *peer);
        let (sender, receiver) = (framed.peer_host, self.objects[id].host);
        if item.delay > 0 && item.effects.copies > 0 {
            if !std::mem::replace(&mut item.effects.late, true) {
                framer.borrow_mut().delay(from, &item.piece);
            }
            let due = self.now.saturating_add(std::mem::take(&mut item.delay));
            self.timers.set(due, Timer::Late(id, Box::new(item)));
            return;
        }
        let (kind, mut to) = (item.kind(), PerEnd::default());
        if let Some((all, kind)) = self.network.framing.arrivals.as_mut().zip(kind.clone())
            && all.len() < MOST_ARRIVALS
        {
            let (at, copies) = (VirtualTime(self.now), item.effects.copies);
            all.push(Arrival { at, from: sender, to: receiver, kind, copies });
        }
        if item.effects.refusal == Some(Refusal::Reset) {
            return self.abort_stream(id);
        }
        framer.borrow_mut().deliver(from, item.piece, item.effects, &mut to);
        let kinds = kind.into_iter().cycle().take(item.effects.copies as usize);
        self.fill_inbox(id, &to[from.other()], kinds);
        if self.stream(peer).is_some_and(|stream| !stream.read_closed) {
            self.fill_inbox(peer, &to[from], std::iter::empty());
        }
    }

    fn fill_inbox(&mut self, id: ObjectId, bytes: &[u8], kinds: impl Iterator<Item = Rc<str>>) {
        if let Ok(StreamEnd { framed: Some(framed), inbox, .. }) = self.stream_mut(id)
            && !bytes.is_empty()
        {
            inbox.extend(bytes);
            framed.unread.extend(kinds.map(|kind| (framed.read + inbox.len() as u64, kind)));
            self.notify(id, IN);
        }
    }

    pub(crate) fn has_batches(&self) -> bool {
        !self.network.framing.batches.is_empty()
    }

    /// Whether a read would take part of a message, whose points stand in for the read's own.
    pub(crate) fn has_unread_message(&self, id: ObjectId) -> bool {
        self.framed(id).is_some_and(|framed| !framed.unread.is_empty())
    }

    /// Reports the messages whose last bytes a thread has just read.
    pub(crate) fn read_framed(&mut self, id: ObjectId, len: usize) {
        let host = self.objects[id].host;
        self.framed_mut(id).into_iter().for_each(|framed| framed.read += len as u64);
        while let Some(FramedEnd { read, unread, .. }) = self.framed_mut(id)
            && let Some((_, kind)) = unread.pop_front_if(|(end, _)| end <= read)
        {
            self.report_message(host, Edge::After, IoKind::Receive, Some(kind));
        }
    }

    pub(crate) fn flush_silent_framer(&mut self, id: ObjectId) {
        if self.framed(id).is_some_and(|framed| !framed.made_piece) {
            self.send_unfinished(id);
        }
    }

    pub(super) fn send_unfinished(&mut self, id: ObjectId) {
        let open = self.stream(id).filter(|stream| stream.phase == StreamPhase::Open);
        if let Some(segment) = open.and_then(|stream| self.unfinished(id, stream)) {
            self.send_segment(id, segment);
        }
    }

    /// The start of a message that will not be finished, which TCP would have carried all the same.
    pub(super) fn unfinished(&self, id: ObjectId, stream: &StreamEnd) -> Option<Segment> {
        // Pieces that were stopped in a batch come before it in the stream.
        let stopped = |batch: &MessageBatch| {
            batch.socket == id
                && matches!(batch.direction, Direction::Send { .. })
                && !batch.items.is_empty()
        };
        let framed = stream.framed.as_ref()?;
        if self.network.framing.batches.iter().any(stopped) {
            return None;
        }
        let pieces = framed.framer.borrow_mut().give_up(framed.end);
        let items: Vec<_> = pieces.into_iter().map(FramedPiece::new).collect();
        (!items.is_empty()).then_some(Segment::Pieces(items, 0))
    }

    fn report_message(
        &mut self,
        host: HostId,
        edge: Edge,
        kind: IoKind,
        message: Option<Rc<str>>,
    ) -> bool {
        let reports = self.hosts[host.0].reports_io;
        if reports {
            self.events.push_back(Event::Io(IoPoint { host, edge, kind, file: None, message }));
        }
        reports
    }
}
