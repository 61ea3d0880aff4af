//! Pacing of a thread that prints the same text again and again.
//!
//! Such a thread retries something that fails at once, and often does so for ever. At full speed
//! the scenario would run out of real time before it could judge anything. Unlike [the pace of
//! other loops](super::pace), this one never ends, so the caller must not blame a missed bound on
//! the system.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::pace::advance;
use crate::model::id::Tid;
use crate::sim::Sim;

/// A thread may be this many reprints ahead of one in each period.
const FREE_REPRINTS: u64 = 10_000;
/// Each further reprint takes this many periods.
const PERIODS_PER_REPRINT: u64 = 10;
/// A new text shows progress, and makes up for this many reprints. A line about progress may come
/// in pieces, of which only one is new.
const REPRINTS_PER_NEWS: u64 = 20;
/// A thread's texts are forgotten when it has printed this many different ones.
const MOST_TEXTS: usize = 512;

impl Sim {
    /// The program and the host of the first thread that was held back for its reprints.
    pub fn reprinter(&self) -> Option<&str> {
        self.pace.reprinter.as_deref()
    }

    /// Call this with each write to the standard output or error.
    pub(crate) fn pace_reprints(&mut self, tid: Tid, text: &[u8]) {
        let (now, period, thread) = (self.now, self.pace.period, &mut self.threads[tid]);
        if !self.pace.nodes.contains(&thread.host) {
            return;
        }
        if thread.printed.len() == MOST_TEXTS {
            thread.printed.clear();
        }
        if thread.printed.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(text)) {
            thread.reprints_until =
                thread.reprints_until.saturating_sub(REPRINTS_PER_NEWS * period);
            return;
        }
        if !text.ends_with(b"\n")
            || advance(&mut thread.reprints_until, now, period, (1, FREE_REPRINTS)).is_none()
        {
            return;
        }
        // The delay does not count as a rest.
        let delay = PERIODS_PER_REPRINT * period;
        thread.reprints_until += delay;
        self.hold_back(tid, delay);
        if self.pace.reprinter.is_none() {
            self.pace.reprinter = Some(self.describe(tid));
        }
    }
}
