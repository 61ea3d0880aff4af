//! The `process` family: faults that stop or freeze a node.

use super::effect::{Effect, Verb};
use super::family::Family;
use super::kind::{Capabilities, Kind, Properties, require};
use super::search_hints::{Lengths, Opportunity, SearchHints, suits_silence};
use crate::point::{Edge, IoKind};

fn stops_target(search: SearchHints) -> Properties {
    Properties {
        takes_node_down: true,
        removes_peer: true,
        search,
        ..Properties::of(Family::Process)
    }
}

/// A crash kills the target with `SIGKILL`. The node starts again when the step ends.
pub struct Crash;

impl Kind for Crash {
    fn properties() -> Properties {
        stops_target(SearchHints {
            lengths: Lengths::Both,
            share: |_| 4.0,
            suits: suits_crash,
            is_timing_sensitive: true,
            reloads: true,
            reloads_in_eight: 2,
            survey_rank: 0,
            ..SearchHints::default()
        })
    }

    fn effect(&self) -> Effect {
        Effect::verbs(&[Verb::Kill], &[])
    }
}

/// A crash matters amid a record, where the disk has just changed, or where a promise was made.
fn suits_crash(at: &Opportunity) -> f64 {
    match at.io {
        Some((Edge::Before, _)) => 0.0,
        // A node that is back before the cluster has moved on shows what it has forgotten.
        None if !at.is_long_step => 1.5,
        _ if at.repeats_last_call => 2.5,
        Some((_, IoKind::Receive | IoKind::Accept)) => 0.25,
        Some((_, IoKind::Sync | IoKind::Send)) => 0.6,
        _ => 1.0,
    }
}

/// A power loss stops the target, loses its unsynced data, and closes no connection.
pub struct PowerLoss;

impl Kind for PowerLoss {
    fn properties() -> Properties {
        stops_target(SearchHints { survey_rank: 1, ..power_hints() })
    }

    fn effect(&self) -> Effect {
        Effect::verbs(&[Verb::CutPower], &[])
    }
}

/// A blackout is a power loss on every node at once.
pub struct Blackout;

impl Kind for Blackout {
    fn properties() -> Properties {
        Properties {
            hits_every_node: true,
            search: power_hints(),
            ..Properties::of(Family::Process)
        }
    }

    fn effect(&self) -> Effect {
        Effect::verbs(&[Verb::CutPower], &[Verb::StaggerStart])
    }
}

fn power_hints() -> SearchHints {
    SearchHints {
        share: |_| 2.5,
        suits: suits_power_loss,
        is_timing_sensitive: true,
        loses_packets_in_flight: true,
        reloads: true,
        ..SearchHints::short()
    }
}

fn suits_power_loss(at: &Opportunity) -> f64 {
    match at.io {
        Some((Edge::Before, _)) => 0.0,
        // With nothing unsynced, a power loss is only a crash.
        Some(_) if !at.has_unsynced_data => 0.25,
        // The worst case: the node has just told another of data that it has not synced.
        Some((_, IoKind::Send)) => 4.0,
        _ => 1.0,
    }
}

/// A pause keeps the target's threads from running. Packets still arrive.
pub struct Pause;

impl Kind for Pause {
    fn properties() -> Properties {
        stops_target(SearchHints {
            lengths: Lengths::Both,
            suits: suits_silence,
            ..SearchHints::default()
        })
    }

    fn effect(&self) -> Effect {
        Effect::verbs(&[Verb::Pause], &[Verb::Resume])
    }
}

/// A restart sends `SIGTERM`, and then `SIGKILL` if the target still runs when the step ends.
pub struct Restart;

impl Kind for Restart {
    fn properties() -> Properties {
        stops_target(SearchHints { reloads: true, survey_rank: 2, ..SearchHints::short() })
    }

    fn effect(&self) -> Effect {
        Effect::verbs(&[Verb::Terminate], &[Verb::Kill])
    }
}

/// A wipe is a crash that also empties the target's data directory.
pub struct Wipe;

impl Kind for Wipe {
    fn properties() -> Properties {
        Properties {
            fits_boot: false,
            lacks: Capabilities::lacks_rejoin,
            ..stops_target(SearchHints::short())
        }
    }

    fn effect(&self) -> Effect {
        Effect::verbs(&[Verb::Wipe], &[])
    }

    fn check(&self, campaign: &Capabilities) -> Result<(), &'static str> {
        require(campaign.has_rejoin, "a wipe needs the campaign's system.rejoin")
    }
}
