//! Actions: the faults that the search tells apart, and the instants at which each means most.

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::fault::{Family, Fault, FaultKind, Shape};
use faultgate_corpus::feedback::{Landmark, Situation};
use faultgate_corpus::point::Point;
use faultgate_corpus::profile::Profile;
use faultgate_corpus::scenario::{Edge, IoKind, Messages, Step, Target, Trigger};
use faultgate_corpus::{Rng, VirtualTime};

/// A long step lasts at least this fraction of the longest.
const LONG: u64 = 4;

/// A fault without its exact amounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Action {
    pub kind: FaultKind,
    pub variant: Variant,
    /// It lasts a good part of what the campaign allows, and not about the least.
    pub long: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    Only,
    Shape(Shape),
    Forward,
    Back,
    /// The message at the point where it fires.
    ThisMessage,
    /// All messages of that one's type and direction.
    ThisType,
}

impl Action {
    /// All that a campaign allows.
    pub fn all(campaign: &Campaign) -> Vec<Self> {
        use FaultKind::*;
        let mut all = Vec::new();
        for kind in campaign.search_kinds() {
            let shapes = [Shape::Full, Shape::Inbound, Shape::Outbound, Shape::Bridge];
            let variants: Vec<_> = match kind.family() {
                Family::Clock => vec![Variant::Forward, Variant::Back],
                Family::Message => vec![Variant::ThisMessage, Variant::ThisType],
                _ if kind == Partition => {
                    let possible = if campaign.system.nodes < 3 { 3 } else { 4 };
                    shapes[..possible].iter().copied().map(Variant::Shape).collect()
                }
                _ => vec![Variant::Only],
            };
            for variant in variants {
                // Others only differ from their long selves in doing less.
                let lengths: &[bool] = match kind {
                    Crash | Partition | Pause => &[false, true],
                    Reset | Wipe | Restart | PowerLoss | Blackout => &[false],
                    TornWrite | IoError | DiskFull => &[false],
                    Rollout | PartialRollout | Rollback | ForkedConfig => &[false],
                    _ => &[variant != Variant::ThisMessage],
                };
                all.extend(lengths.iter().map(|&long| Self { kind, variant, long }));
            }
        }
        all
    }

    pub fn of(campaign: &Campaign, step: &Step) -> Self {
        let variant = match step.fault {
            Fault::Partition { shape } => Variant::Shape(shape),
            Fault::ClockSkew { millis: ..0 }
            | Fault::ClockJump { millis: ..0 }
            | Fault::ClockDrift { percent: ..0 } => Variant::Back,
            fault => {
                match (fault.kind().family(), step.only.as_ref().and_then(|only| only.count)) {
                    (Family::Clock, _) => Variant::Forward,
                    (Family::Message, Some(_)) => Variant::ThisMessage,
                    (Family::Message, None) => Variant::ThisType,
                    _ => Variant::Only,
                }
            }
        };
        Self {
            kind: step.fault.kind(),
            variant,
            long: step.lasts.0 >= campaign.faults.longest.0 / LONG,
        }
    }

    /// Its kind's share of the steps, if all the kind's actions were like it. Faults that lose state or messages have more cases than
    /// those that only slow things, or that a node answers by stopping.
    pub fn share(self) -> f64 {
        use FaultKind::*;
        match self.kind {
            Partition if self.variant == Variant::Shape(Shape::Full) => 9.0,
            Crash => 4.0,
            Partition => 3.0,
            PowerLoss | Blackout | MessageDrop => 2.5,
            ClockSkew | ClockJump | ClockDrift | Loss | DiskFull | IoError => 0.6,
            _ => 1.0,
        }
    }

    pub fn stops_node(self) -> bool {
        self.kind.takes_node_down() || self.kind == FaultKind::Blackout
    }

    /// Whether one call sooner or later makes it another fault.
    pub fn is_pointed(self) -> bool {
        matches!(self.kind, FaultKind::Crash | FaultKind::PowerLoss | FaultKind::Blackout)
            || matches!(self.kind.family(), Family::Disk | Family::Message)
    }

    /// How well it suits an instant, from 0 for not at all.
    pub fn suits(self, landmark: &Landmark, situation: &Situation) -> f64 {
        use FaultKind::*;
        use IoKind::*;
        if self.kind.takes_node_down() && !situation.may_stop {
            return 0.0;
        }
        let (io, typed) = match &landmark.point {
            Point::Io { edge, op, message, .. } => (Some((*edge, *op)), message.is_some()),
            _ => (None, false),
        };
        match (self.kind, io) {
            (kind, Some((Edge::Before, _))) if kind.family() == Family::Message => typed.into(),
            (TornWrite, Some((Edge::Before, Sync))) => situation.dirty.into(),
            (SlowSync, Some((Edge::Before, Sync))) => 1.0,
            (IoError, Some((Edge::Before, Write | Sync | Rename))) => 1.0,
            (DiskFull, Some((Edge::Before, Write))) => 1.0,
            // Before one call is after the one before it.
            (_, Some((Edge::Before, _))) => 0.0,
            (kind, _) if matches!(kind.family(), Family::Disk | Family::Message) => 0.0,
            // A crash matters amid a record, where the disk has just changed, or where a promise was made.
            // Back before the cluster has moved on, a node shows what it has forgotten.
            (Crash, None) if !self.long => 1.5,
            (Crash, _) if landmark.again => 2.5,
            (Crash, Some((_, Receive))) => 0.25,
            (Crash, Some((_, Sync | Send))) => 0.6,
            // With nothing unsynced a power loss is a crash. Speaking with it is the worst case.
            (PowerLoss | Blackout, Some(_)) if !situation.dirty => 0.25,
            (PowerLoss | Blackout, Some((_, Send))) => 4.0,
            // Routine outlasts a brief silence.
            (Partition | Pause, Some(_)) if !self.long => 0.25,
            _ => 1.0,
        }
    }

    /// A step of this action, for a trigger that waits for the point.
    pub fn step(
        self,
        (campaign, profile): (&Campaign, &Profile),
        (when, on): (Trigger, Target),
        rng: &mut Rng,
    ) -> Step {
        // Of three amounts the largest: a fault that is too slight shows nothing.
        let draws = [(); 3].map(|()| profile.fault(rng, &[self.kind]));
        let fault = draws.into_iter().max_by_key(|fault| amount(*fault)).expect("there are three");
        let sign = if self.variant == Variant::Back { -1 } else { 1 };
        let fault = match (fault, self.variant) {
            (_, Variant::Shape(shape)) => Fault::Partition { shape },
            (Fault::ClockSkew { millis }, _) => Fault::ClockSkew { millis: sign * millis.abs() },
            (Fault::ClockJump { millis }, _) => Fault::ClockJump { millis: sign * millis.abs() },
            (Fault::ClockDrift { percent }, _) => {
                Fault::ClockDrift { percent: sign as i8 * percent.abs() }
            }
            _ => fault,
        };
        let (shortest, longest) = (campaign.faults.shortest, campaign.faults.longest);
        let lasts = if self.long {
            rng.millis_within(shortest.max(VirtualTime(longest.0 / LONG)), longest)
        } else {
            rng.millis_within(shortest, longest.min(shortest + shortest))
        };
        let only = match &when {
            Trigger::Io { op, message: Some(message), .. }
                if self.kind.family() == Family::Message =>
            {
                let count = (self.variant == Variant::ThisMessage).then_some(1);
                Some(Messages { op: Some(*op), message: Some(message.clone()), count })
            }
            _ => None,
        };
        let command = profile.command(rng, fault);
        Step { when, on, fault, lasts: lasts.max(shortest), only, command, takes_over: false }
    }
}

fn amount(fault: Fault) -> u64 {
    match fault {
        Fault::Delay { by } | Fault::SlowSync { by } | Fault::MessageDelay { by } => by.0,
        Fault::Loss { percent } => percent.into(),
        Fault::ClockSkew { millis } | Fault::ClockJump { millis } => millis.unsigned_abs(),
        Fault::ClockDrift { percent } => percent.unsigned_abs().into(),
        _ => 0,
    }
}

/// Waits for the `count`th such landmark from a time on.
pub fn trigger(landmark: &Landmark, from: VirtualTime, count: u32) -> Trigger {
    let mut when = landmark.point.first_from(from, None);
    if let Trigger::Io { site, nth, .. } = &mut when {
        (*site, *nth) = (landmark.site.clone(), count);
    }
    when
}

/// The trigger for a landmark in another run than the one that showed it.
pub fn expecting(landmark: &Landmark, from: VirtualTime) -> Trigger {
    trigger(landmark, from, 1 + u32::from(landmark.again))
}
