//! The `resource` family: a machine that other work has left short of processors or of open files.

use super::effect::{Effect, Ending, Firing, Impairment};
use super::family::Family;
use super::kind::{Capabilities, Kind, LastsMeans, Precondition, Properties, check_delay, require};
use super::search_hints::{Lengths, SearchHints};
use crate::point::IoKind;
use crate::rng::{log_uniform, log_uniform_millis};
use crate::{Rng, VirtualTime};

/// Slow threads wait for a processor, for up to `by` each time, until the heal.
///
/// Computation takes no virtual time. Without this fault, a thread that can run is therefore never
/// overtaken by a message or by a sync.
pub struct SlowThreads {
    pub by: VirtualTime,
}

impl SlowThreads {
    pub fn draw(rng: &mut Rng, _nodes: u8) -> Self {
        Self { by: log_uniform_millis(rng, 1, 50) }
    }
}

impl Kind for SlowThreads {
    fn properties() -> Properties {
        let search = SearchHints { share: |_| 2.0, survey_rank: 0, ..SearchHints::short() };
        Properties { lasts: LastsMeans::Nothing, search, ..Properties::of(Family::Resource) }
    }

    fn effect(&self) -> Effect {
        Effect {
            ends: Ending::AtHeal,
            lingers: true,
            ..Effect::impair(Impairment::DelayThreads(self.by))
        }
    }

    fn phrase(&self) -> Option<String> {
        Some(format!("threads slower by up to {}", self.by))
    }

    fn check(&self, _: &Capabilities) -> Result<(), &'static str> {
        check_delay(self.by)
    }

    fn strength(&self) -> u64 {
        self.by.0
    }
}

/// A stall keeps one thread from running while the rest of its node goes on. That is the thread at
/// the trigger's point, or else the node's next to run.
pub struct Stall;

impl Kind for Stall {
    fn properties() -> Properties {
        let search = SearchHints {
            lengths: Lengths::Both,
            share: |_| 3.0,
            is_timing_sensitive: true,
            reloads_in_eight: 3,
            ..SearchHints::default()
        };
        Properties { takes_node_down: true, search, ..Properties::of(Family::Resource) }
    }

    fn effect(&self) -> Effect {
        Effect::impair(Impairment::StallThread)
    }

    fn phrase(&self) -> Option<String> {
        Some("stall of one thread".into())
    }
}

/// At the file limit, the next call that needs a new descriptor fails with `ENFILE`, and so do
/// `percent` of those after it. The node may stop over it.
pub struct FileLimit {
    pub percent: u8,
}

impl FileLimit {
    /// Some calls always succeed, since many servers retry `accept` without a pause.
    pub fn draw(rng: &mut Rng, _nodes: u8) -> Self {
        Self { percent: log_uniform(rng, 1, 70) as u8 }
    }
}

impl Kind for FileLimit {
    fn properties() -> Properties {
        let search = SearchHints {
            share: |_| 2.0,
            suits: |at| at.is_before(&[IoKind::Open, IoKind::Accept]).into(),
            is_timing_sensitive: true,
            reloads_in_eight: 6,
            ..SearchHints::short()
        };
        Properties {
            takes_node_down: true,
            precondition: Precondition::Luck,
            search,
            ..Properties::of(Family::Resource)
        }
    }

    fn effect(&self) -> Effect {
        Effect { fires: Firing::Armed, ..Effect::impair(Impairment::FailOpens(self.percent)) }
    }

    fn phrase(&self) -> Option<String> {
        Some(format!("too many open files (one call, then {}%)", self.percent))
    }

    fn check(&self, _: &Capabilities) -> Result<(), &'static str> {
        require(self.percent <= 100, "`percent` is from 0 to 100")
    }
}
