//! Faults: the things that a scenario makes go wrong, such as a crash or a network partition.
//!
//! A `FaultKind` names a fault, and a `Fault` adds its parameters. Everything that is particular to
//! one kind stands in the file of its family, as an implementation of the `Kind` trait. The rest of
//! faultgate reads that description, and does not match on kinds.
//!
//! To add a kind:
//!
//! 1. Implement `Kind` for a struct in the file of its family. Say what the fault does as an
//!    [`Effect`], which the driver of a scenario applies and undoes.
//! 2. Add one line to the table below.
//!
//! A campaign draws from all kinds of the families that it names. A new kind therefore changes the
//! plans of those campaigns, as well as the generated schema.

mod effect;
mod enums;
mod family;
mod kind;
mod search_hints;
#[cfg(test)]
mod tests;

mod admin;
mod clock;
mod config;
mod disk;
mod identity;
mod message;
mod network;
mod process;
mod resource;

pub use effect::{Effect, Ending, Firing, Impairment, Roll, RollInto, RollSpan, Shape, Verb};
pub use family::Family;
pub(crate) use kind::MAX_TIME;
pub use kind::{Capabilities, LastsMeans, Precondition, Properties};
pub use search_hints::{Lengths, Opportunity, SearchHints, Variant};

use crate::VirtualTime;

// Seeded draws and stored lists follow this order, so no line may move.
enums::define_faults! {
    process::Crash,
    process::PowerLoss,
    process::Blackout,
    process::Pause,
    process::Restart,
    process::Wipe,
    network::Partition { shape: Shape },
    network::Delay { by: VirtualTime },
    network::Loss { percent: u8 },
    network::Reset,
    disk::SlowSync { by: VirtualTime },
    disk::IoError,
    disk::DiskFull,
    disk::TornWrite,
    clock::ClockSkew { millis: i64 },
    clock::ClockJump { millis: i64 },
    clock::ClockDrift { percent: i8 },
    message::MessageDelay { by: VirtualTime },
    message::MessageDrop,
    message::MessageDuplicate,
    message::RewriteTerm { by: i8 },
    config::StaleConfig,
    config::Rollout,
    config::PartialRollout,
    config::Rollback,
    config::ForkedConfig,
    identity::CertRotation,
    identity::CertExpiry,
    admin::Command,
    admin::ReplaceMember,
    message::RequestFailure,
    message::RequestReset,
    disk::BitFlip,
    disk::Truncation,
    resource::SlowThreads { by: VirtualTime },
    resource::FileLimit { percent: u8 },
    resource::Stall,
}

impl FaultKind {
    pub fn family(self) -> Family {
        self.properties().family
    }

    /// See [`Properties::is_outside_model`].
    pub fn is_outside_model(self) -> bool {
        self.properties().is_outside_model
    }

    /// See [`Properties::takes_node_down`].
    pub fn takes_node_down(self) -> bool {
        self.properties().takes_node_down
    }

    /// Whether it takes its target down, or every node.
    pub fn stops_nodes(self) -> bool {
        self.takes_node_down() || self.properties().hits_every_node
    }

    /// See [`Properties::fits_boot`].
    pub fn fits_boot(self) -> bool {
        self.properties().fits_boot
    }

    /// See [`Properties::rolls_out`].
    pub fn rolls_out(self) -> bool {
        self.properties().rolls_out
    }
}

impl Fault {
    /// What the fault does to the cluster, and how that is undone.
    pub fn effect(self) -> Effect {
        self.ask(|kind| kind.effect())
    }

    /// Refuses parameters that are out of range, with a message for the author of the file.
    pub fn check(self, campaign: &Capabilities) -> Result<(), &'static str> {
        self.ask(|kind| kind.check(campaign))
    }

    /// A number that grows with the severity of the parameters, among faults of one kind.
    pub fn strength(self) -> u64 {
        self.ask(|kind| kind.strength())
    }

    /// The variant of its kind that the parameters belong to.
    pub fn variant(self) -> Variant {
        self.ask(|kind| kind.variant())
    }

    /// The fault itself, unless another variant of its kind is surer to fire.
    pub fn surest(self) -> Self {
        self.ask(|kind| kind.surer_variant()).map_or(self, |variant| self.with_variant(variant))
    }

    /// See [`Properties::is_always_allowed`].
    pub fn is_roll(self) -> bool {
        self.kind().properties().is_always_allowed
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = || self.kind().to_string().replace('-', " ");
        f.write_str(&self.ask(|kind| kind.phrase()).unwrap_or_else(name))
    }
}

crate::text_form::display_as_in_files!(FaultKind);
