//! The `disk` family: faults of a node's storage. Those that leave the node running last from the
//! first call that they touch.

use super::effect::{Effect, Firing, Impairment, Verb};
use super::family::Family;
use super::kind::{Capabilities, Kind, Precondition, Properties, check_delay};
use super::search_hints::SearchHints;
use crate::point::IoKind;
use crate::rng::log_uniform_millis;
use crate::{Rng, VirtualTime};

fn disk(precondition: Precondition, search: SearchHints) -> Properties {
    let search = SearchHints { is_timing_sensitive: true, ..search };
    Properties { precondition, search, ..Properties::of(Family::Disk) }
}

fn armed(impairment: Impairment) -> Effect {
    Effect { fires: Firing::Armed, ..Effect::impair(impairment) }
}

/// A slow sync adds a delay to each of the target's syncs.
pub struct SlowSync {
    pub by: VirtualTime,
}

impl SlowSync {
    pub fn draw(rng: &mut Rng, _nodes: u8) -> Self {
        Self { by: log_uniform_millis(rng, 10, 2_000) }
    }
}

impl Kind for SlowSync {
    fn properties() -> Properties {
        let search = SearchHints {
            suits: |at| at.is_before(&[IoKind::Sync]).into(),
            survey_rank: 0,
            ..SearchHints::default()
        };
        disk(Precondition::Sync, search)
    }

    fn effect(&self) -> Effect {
        armed(Impairment::DelaySyncs(self.by))
    }

    fn phrase(&self) -> Option<String> {
        Some(format!("syncs slower by {}", self.by))
    }

    fn check(&self, _: &Capabilities) -> Result<(), &'static str> {
        check_delay(self.by)
    }

    fn strength(&self) -> u64 {
        self.by.0
    }
}

/// An I/O error fails the target's writes and syncs with `EIO`. The node may stop over it.
pub struct IoError;

impl Kind for IoError {
    fn properties() -> Properties {
        let search = SearchHints {
            share: |_| 2.0,
            suits: |at| {
                at.is_before(&[IoKind::Write, IoKind::Sync, IoKind::Rename, IoKind::Remove]).into()
            },
            reloads_in_eight: 6,
            ..SearchHints::short()
        };
        Properties { takes_node_down: true, ..disk(Precondition::Write, search) }
    }

    fn effect(&self) -> Effect {
        armed(Impairment::FailDisk)
    }

    fn phrase(&self) -> Option<String> {
        Some("disk error (EIO)".into())
    }
}

/// A full disk fails the writes that need new space with `ENOSPC`. The node may stop over it.
pub struct DiskFull;

impl Kind for DiskFull {
    fn properties() -> Properties {
        let search = SearchHints {
            share: |_| 2.0,
            suits: |at| at.is_before(&[IoKind::Write]).into(),
            reloads_in_eight: 6,
            ..SearchHints::short()
        };
        Properties { takes_node_down: true, ..disk(Precondition::Luck, search) }
    }

    fn effect(&self) -> Effect {
        armed(Impairment::FillDisk)
    }
}

/// A torn write is a power loss at the target's next sync, which only some sectors survive.
pub struct TornWrite;

impl Kind for TornWrite {
    fn properties() -> Properties {
        let search = SearchHints {
            share: |_| 2.0,
            suits: |at| (at.is_before(&[IoKind::Sync]) && at.has_unsynced_data).into(),
            ..SearchHints::short()
        };
        Properties { takes_node_down: true, ..disk(Precondition::Sync, search) }
    }

    fn effect(&self) -> Effect {
        let before_sync = &[Verb::CutPowerAndTear, Verb::Fire];
        Effect { before_sync, fires: Firing::Armed, ..Effect::default() }
    }
}

fn corruption() -> Properties {
    Properties {
        takes_node_down: true,
        fits_boot: false,
        is_outside_model: true,
        // With no peer there is nothing to repair the file from.
        lacks: Capabilities::lacks_peers,
        search: SearchHints { share: |_| 2.0, ..SearchHints::short() },
        ..Properties::of(Family::Disk)
    }
}

/// A bit flip is a crash after which one bit of one of the target's files has changed.
pub struct BitFlip;

impl Kind for BitFlip {
    fn properties() -> Properties {
        corruption()
    }

    fn effect(&self) -> Effect {
        Effect { lingers: true, ..Effect::verbs(&[Verb::Kill, Verb::FlipBit], &[]) }
    }
}

/// A truncation is a crash after which one of the target's files has lost its end.
pub struct Truncation;

impl Kind for Truncation {
    fn properties() -> Properties {
        corruption()
    }

    fn effect(&self) -> Effect {
        Effect { lingers: true, ..Effect::verbs(&[Verb::Kill, Verb::Truncate], &[]) }
    }
}
