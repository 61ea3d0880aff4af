//! The `Kind` trait, by which each kind of fault describes itself.

use super::effect::Effect;
use super::family::Family;
use super::search_hints::{SearchHints, Variant};
use crate::VirtualTime;

/// The longest time that a scenario file may name.
pub const MAX_TIME: VirtualTime = VirtualTime::from_secs(86_400);

/// A kind of fault. The struct that implements it has the fault's parameters as its fields.
///
/// A kind without parameters needs only the first two methods.
pub trait Kind {
    /// What holds for every fault of the kind, whatever its parameters.
    fn properties() -> Properties
    where
        Self: Sized;

    /// What the fault does to the cluster, and how that is undone.
    fn effect(&self) -> Effect;

    /// The fault's name in a sentence, such as "30% packet loss". `None` uses the kind's name.
    fn phrase(&self) -> Option<String> {
        None
    }

    /// Refuses a fault that a scenario file may not hold.
    fn check(&self, _campaign: &Capabilities) -> Result<(), &'static str> {
        Ok(())
    }

    /// A number that grows with the severity of the parameters. The search prefers strong faults.
    fn strength(&self) -> u64 {
        0
    }

    /// The one of [`SearchHints::variants`] that the parameters belong to.
    fn variant(&self) -> Variant {
        Variant::Only
    }

    /// The fault with its parameters changed to fit a variant.
    fn with_variant(self, _variant: Variant) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// The variant that replaces this one where a step has to fire, if this one may not.
    fn surer_variant(&self) -> Option<Variant> {
        None
    }
}

/// The properties that all faults of one kind share.
#[derive(Clone, Copy)]
pub struct Properties {
    pub family: Family,
    /// The target counts against `faults.max_down` while the step lasts.
    pub takes_node_down: bool,
    /// The fault stops every node, whatever `faults.max_down` says. The step's target only says
    /// whose I/O the trigger counts.
    pub hits_every_node: bool,
    /// The fault can strike a cluster that has not yet formed.
    pub fits_boot: bool,
    /// Only a node or a disk that lies could cause the fault. A system that tolerates crashes does
    /// not promise to survive that, so a campaign has to ask for it in `faults.outside_model`.
    pub is_outside_model: bool,
    /// A scenario with such a step boots on the previous release.
    pub rolls_out: bool,
    /// A campaign can run the fault even if it does not name the family.
    pub is_always_allowed: bool,
    /// The step names one of `faults.commands`.
    pub takes_command: bool,
    /// Some framer has to say where the term is in a message.
    pub needs_term: bool,
    /// The other nodes lose touch with the target, and may wait for it until a long timeout. A plan
    /// prefers such a step when it makes one step of a scenario last long.
    pub removes_peer: bool,
    pub lasts: LastsMeans,
    pub precondition: Precondition,
    /// Names what a campaign lacks for the fault to do anything. The fault is then not drawn.
    pub lacks: fn(&Capabilities) -> Option<&'static str>,
    pub search: SearchHints,
}

impl Properties {
    /// The defaults: a fault that leaves its target running, and that any campaign can inject.
    pub fn of(family: Family) -> Self {
        Self {
            family,
            takes_node_down: false,
            hits_every_node: false,
            fits_boot: true,
            is_outside_model: false,
            rolls_out: false,
            is_always_allowed: false,
            takes_command: false,
            needs_term: false,
            removes_peer: false,
            lasts: LastsMeans::Duration,
            precondition: Precondition::BusyNode,
            lacks: |_| None,
            search: SearchHints::default(),
        }
    }
}

/// The meaning of a step's `lasts` key, which decides how the step reads as a sentence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastsMeans {
    /// How long the fault is in force.
    Duration,
    /// Nothing: the fault happens once, and the end of the step does not undo it.
    Nothing,
    /// How long a command is tried.
    RetryTime,
    /// The pause between two nodes of a rolling restart.
    PauseBetweenNodes,
}

/// The precondition for a fault to touch anything, from the most certain to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precondition {
    /// A node runs and talks to its peers.
    BusyNode,
    /// The target writes to its disk.
    Write,
    /// The target syncs a file.
    Sync,
    /// Something uncertain happens: a packet is lost, a command succeeds, or a file grows.
    Luck,
}

/// The facts about a campaign that decide which kinds of fault it can inject.
pub struct Capabilities {
    pub nodes: u8,
    /// `system.rejoin` says how a wiped node gets back into the cluster.
    pub has_rejoin: bool,
    /// `faults.remove` says how a node is taken out of the cluster.
    pub has_remove: bool,
    /// `faults.commands` is not empty.
    pub has_commands: bool,
    /// The campaign knows the release that ran before the one under test.
    pub has_previous_release: bool,
    /// Some parameter has another value that a node can restart into.
    pub has_other_values: bool,
    /// The hosts get certificates, since `faults.families` names `identity`.
    pub has_tls: bool,
    /// Some framer has `proxied`.
    pub has_proxy: bool,
}

impl Capabilities {
    pub fn lacks_peers(&self) -> Option<&'static str> {
        (self.nodes == 1).then_some("more than one node")
    }

    /// What is missing for a node that has lost its data to get it back from its peers.
    pub fn lacks_rejoin(&self) -> Option<&'static str> {
        self.lacks_peers().or((!self.has_rejoin).then_some("system.rejoin"))
    }
}

pub fn require(holds: bool, message: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(message) }
}

/// Checks the `by` parameter of a fault that delays something.
pub fn check_delay(by: VirtualTime) -> Result<(), &'static str> {
    require(by > VirtualTime::ZERO && by <= MAX_TIME, "`by` is more than 0s and at most a day")
}
