//! Effects: what a fault does, as data that the driver of a scenario applies and undoes.
//!
//! The driver knows the verbs and impairments below, and nothing about the kinds of fault.

use serde::{Deserialize, Serialize};

use crate::VirtualTime;

/// The effect of one fault.
///
/// When the step is applied, the driver carries out `start`, queues `roll` and installs
/// `impairment`. When the step ends, it removes the impairment and carries out `end`.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub start: &'static [Verb],
    pub roll: Option<Roll>,
    pub impairment: Option<Impairment>,
    /// The verbs that wait until the target is about to sync while it has unsynced data.
    pub before_sync: &'static [Verb],
    pub end: &'static [Verb],
    pub fires: Firing,
    pub ends: Ending,
    /// The cluster may still be changed after the step has ended, so `available` is not judged
    /// for the rest of the run.
    pub lingers: bool,
}

impl Effect {
    /// An effect that carries out some verbs and fires at once.
    pub fn verbs(start: &'static [Verb], end: &'static [Verb]) -> Self {
        Self { start, end, ..Self::default() }
    }

    /// An effect that keeps an impairment in place while the step lasts.
    pub fn impair(impairment: Impairment) -> Self {
        Self { impairment: Some(impairment), fires: Firing::OnContact, ..Self::default() }
    }

    /// Whether the node's copy of the data cannot be relied on afterwards.
    pub fn spoils_copy(&self) -> bool {
        [Verb::Wipe, Verb::FlipBit, Verb::Truncate].into_iter().any(|verb| self.uses(verb))
    }

    /// Whether the effect carries out this verb at any time.
    pub fn uses(&self, verb: Verb) -> bool {
        [self.start, self.before_sync, self.end].iter().any(|verbs| verbs.contains(&verb))
    }
}

/// A verb is one action on one node. A node that a verb has stopped starts when the step ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    /// Sends `SIGKILL`, if the node still runs.
    Kill,
    /// Sends `SIGTERM`. An orderly exit is then no failure.
    Terminate,
    /// Stops the node, loses its unsynced data, and closes no connection.
    CutPower,
    /// Cuts the power, and leaves a seeded part of the unsynced sectors on the disk.
    CutPowerAndTear,
    /// Kills the node and empties its data directory. `system.rejoin` runs before its next start.
    Wipe,
    /// Flips one bit in a file of the node, which must not be running.
    FlipBit,
    /// Cuts the end off such a file.
    Truncate,
    /// Keeps the node's threads from running.
    Pause,
    Resume,
    /// Has the node start after a short random delay, so that nodes do not start in lockstep.
    StaggerStart,
    /// Resets the node's open connections.
    ResetConnections,
    /// Resets the node's open connections. If it has none, the step goes on waiting, so this verb
    /// has to be the first of `start`.
    ResetConnectionsOrWait,
    /// Gives the node a new key and a valid certificate.
    RenewCertificate,
    /// Gives the node a new key and a certificate that has just expired.
    ExpireCertificate,
    /// Runs the step's `command`, or else `faults.remove`, until it succeeds or the step ends.
    RunCommand,
    /// Notes that the node is leaving the cluster: it may exit, and its copy no longer counts.
    ExpectDeparture,
    /// Counts the step as fired, if it has not fired yet.
    Fire,
}

/// An impairment is a condition of the target's machine that holds until it is removed.
#[derive(Clone, Copy)]
pub enum Impairment {
    CutLinks(Shape),
    /// Adds latency between the target and the other nodes.
    DelayLinks(VirtualTime),
    /// Loses this percentage of the packets between the target and the other nodes.
    LosePackets(u8),
    DelaySyncs(VirtualTime),
    /// Fails writes and syncs with `EIO`.
    FailDisk,
    /// Fails writes that need new space with `ENOSPC`.
    FillDisk,
    /// Now and then keeps a thread that could run waiting, for up to this long.
    DelayThreads(VirtualTime),
    /// Keeps the thread that is running, or else the next, from running on.
    StallThread,
    /// Fails the next call that opens a file, makes a socket or accepts a connection, and then this
    /// percentage of them.
    FailOpens(u8),
    /// Adds so many milliseconds to the wall clock.
    ShiftClock(i64),
    /// Runs the wall and monotonic clocks so many percent fast, or slow if negative.
    DriftClock(i8),
    /// Delays the messages that the step's `only` selects. The next five select in the same way.
    DelayMessages(VirtualTime),
    DropMessages,
    DuplicateMessages,
    AddToTerm(i8),
    FailRequests,
    ResetRequests,
    /// Changes nothing, and makes contact when the target opens its certificate.
    WatchCertificate,
}

/// The shape of a network partition, which says which links between nodes are cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// The target and the other nodes cannot reach each other.
    Full,
    /// Nothing from the other nodes reaches the target.
    Inbound,
    /// Nothing from the target reaches the other nodes.
    Outbound,
    /// The other nodes split in two halves that reach only the target.
    Bridge,
}

crate::text_form::display_as_in_files!(Shape);

/// The rule for when a step counts as fired, and for when its `lasts` begins to count.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Firing {
    /// The step fires as it is applied.
    #[default]
    AtOnce,
    /// The step fires when its impairment touches something, its command succeeds, or its roll
    /// has restarted a node. `lasts` counts from when it was applied.
    OnContact,
    /// The step fires on contact too, but `lasts` counts only from then.
    Armed,
}

/// The rule for when a step's effect ends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    AfterLasts,
    /// The step is over as soon as it is applied. It can have no impairment and no `end` verbs.
    AtOnce,
    /// The step ends after `lasts`, but its impairment stays until the heal.
    AtHeal,
}

/// A roll is a rolling restart: nodes restart one at a time, from the step's target on.
#[derive(Clone, Copy)]
pub struct Roll {
    pub span: RollSpan,
    pub into: RollInto,
    /// The target then restarts once more, into the current release.
    pub comes_back: bool,
}

impl Roll {
    /// Whether the nodes are meant to stay off the current release, even after the heal.
    pub fn leaves_current_release(self) -> bool {
        self.into != RollInto::Current && !self.comes_back
    }
}

/// The part of the cluster that a roll restarts.
#[derive(Clone, Copy)]
pub enum RollSpan {
    Target,
    Half,
    All,
}

/// The release that a roll restarts the nodes into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RollInto {
    Current,
    Previous,
    /// Each node gets its own mix of current and previous values.
    Forked,
}
