//! The `admin` family: commands that an operator runs while the cluster serves.

use super::effect::{Effect, Firing, Verb};
use super::family::Family;
use super::kind::{Capabilities, Kind, LastsMeans, Precondition, Properties};
use super::search_hints::{Opportunity, SearchHints};
use crate::point::{Edge, IoKind};

fn admin() -> Properties {
    Properties { fits_boot: false, ..Properties::of(Family::Admin) }
}

fn operation(start: &'static [Verb], end: &'static [Verb]) -> Effect {
    Effect { fires: Firing::OnContact, lingers: true, ..Effect::verbs(start, end) }
}

/// A command runs the step's `command` for the target, until it succeeds or the step ends.
pub struct Command;

impl Kind for Command {
    fn properties() -> Properties {
        Properties {
            takes_command: true,
            lasts: LastsMeans::RetryTime,
            precondition: Precondition::Luck,
            lacks: |campaign| (!campaign.has_commands).then_some("faults.commands"),
            search: SearchHints {
                // One action stands for all the campaign's commands.
                share: |_| 3.0,
                suits: suits_command,
                is_timing_sensitive: true,
                reloads_in_eight: 3,
                ..SearchHints::short()
            },
            ..admin()
        }
    }

    fn effect(&self) -> Effect {
        operation(&[Verb::RunCommand], &[])
    }
}

/// A command races with what the node is about to do, above all to its files.
fn suits_command(at: &Opportunity) -> f64 {
    match at.io {
        Some((Edge::Before, _)) => 0.0,
        Some((_, IoKind::Send | IoKind::Receive | IoKind::Accept)) => 0.25,
        _ => 1.0,
    }
}

/// A member replacement takes the running target out of the cluster with `faults.remove`. When the
/// step ends, the node is wiped and joins again.
pub struct ReplaceMember;

impl Kind for ReplaceMember {
    fn properties() -> Properties {
        Properties { takes_node_down: true, lacks: lacks_replacement, ..admin() }
    }

    fn effect(&self) -> Effect {
        operation(&[Verb::ExpectDeparture, Verb::RunCommand], &[Verb::Wipe, Verb::Fire])
    }

    fn phrase(&self) -> Option<String> {
        Some("member replacement".into())
    }
}

fn lacks_replacement(campaign: &Capabilities) -> Option<&'static str> {
    campaign.lacks_rejoin().or((!campaign.has_remove).then_some("faults.remove"))
}
