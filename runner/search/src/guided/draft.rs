//! A schedule in the making: aiming a step at a spot, and filling the rest of the fault budget.
//!
//! A run is a function of its scenario, and a step changes nothing before it is applied. So a draft
//! that keeps a run's seed and earlier steps reaches any spot of that run exactly. Further steps
//! can only expect their spots, from what has followed such faults in other runs.

use std::rc::Rc;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::fault::FaultKind;
use faultgate_corpus::profile::Profile;
use faultgate_corpus::scenario::{Step, Target, Trigger};
use faultgate_corpus::{Rng, VirtualTime};

use super::atlas::{Atlas, Cause, Spot};
use crate::action::{Action, is_long};
use crate::setups::Setup;

/// Between the end of one fault and an unrelated one, in twentieths of the workload.
const REST: std::ops::RangeInclusive<u64> = 1..=2;
/// A trigger for an exact spot counts from this much earlier if it can, to survive small changes.
const LEAD: VirtualTime = VirtualTime::from_secs(1);

/// What every draft of one island works with.
pub struct Kit<'a> {
    pub campaign: &'a Campaign,
    pub profile: Profile<'a>,
    pub actions: Vec<Action>,
    pub atlas: Atlas,
    pub rng: Rng,
}

/// The step that the next may follow up.
struct Last {
    cause: Cause,
    on: Target,
    began: VirtualTime,
    ended: VirtualTime,
}

pub struct Draft<'k, 'a> {
    kit: &'k mut Kit<'a>,
    setup: Setup,
    duration: VirtualTime,
    steps: Vec<Step>,
    last: Option<Last>,
    /// About when all steps have ended, and when all nodes are up again.
    quiet: VirtualTime,
    whole: VirtualTime,
}

impl<'k, 'a> Draft<'k, 'a> {
    /// `steps` are there already, and have all ended by `quiet`.
    pub fn new(
        kit: &'k mut Kit<'a>,
        (setup, duration): (Setup, VirtualTime),
        (steps, quiet): (Vec<Step>, VirtualTime),
    ) -> Self {
        Self { kit, setup, duration, steps, last: None, quiet, whole: VirtualTime::ZERO }
    }

    fn has_room(&self) -> bool {
        self.steps.len() < self.kit.campaign.faults.per_scenario as usize
    }

    /// Adds a step at a spot of the run whose earlier steps and seed this draft has.
    pub fn exactly(&mut self, spot: &Spot, action: Action) {
        let seen = &spot.seen;
        let from = seen.clear_from.max(seen.at - LEAD);
        let round = (from + VirtualTime(999_999)).coarse();
        let from = if round <= seen.at { round } else { from };
        let aim = (trigger(spot, from, 1), Target::Node(seen.node));
        self.add(action, aim, seen.at, &seen.situation.role);
    }

    /// Adds a step of the parent's, if there is still room.
    pub fn keep(&mut self, step: Step, ended: VirtualTime) {
        if self.has_room() {
            self.steps.push(step);
            (self.quiet, self.last) = (self.quiet.max(ended), None);
        }
    }

    /// Fills the fault budget, as far as the workload lasts. Most steps follow up the last.
    pub fn fill(mut self) -> Vec<Step> {
        while self.has_room() && (self.kit.rng.chance(3, 5) && self.follow_up() || self.begin()) {}
        self.steps
    }

    /// Adds a step that strikes a calm cluster.
    fn begin(&mut self) -> bool {
        let twentieth = self.duration.0 / 20;
        let rest = self.kit.rng.within(REST.start() * twentieth..=REST.end() * twentieth);
        let from = (self.quiet + VirtualTime(rest)).coarse();
        if from.0 >= 17 * twentieth {
            return false;
        }
        if let Some((spot, action)) = self.pick(&None, |_| true) {
            let aim = (expecting(&spot, from), self.by_role(&spot));
            self.add(action, aim, from, &spot.seen.situation.role);
            return true;
        }
        // No run has shown a spot yet.
        let Kit { campaign, actions, atlas, rng, .. } = &mut *self.kit;
        let Some(action) = atlas.in_turn(actions, |_| 1.0, rng) else { return false };
        atlas.took_turn(action);
        let on = match &campaign.faults.roles[..] {
            [] => Target::Any,
            roles => Target::Role(rng.pick(roles).clone()),
        };
        self.add(action, (Trigger::Time { at: from }, on), from, &None);
        true
    }

    /// Adds a step that strikes while the last is being handled.
    fn follow_up(&mut self) -> bool {
        let Some(Last { cause, on, began, ended }) = self.last.take() else { return false };
        let shifted = |spot: &Spot, time: VirtualTime| match spot.anchor {
            Some((true, anchor)) => ended + (time - anchor),
            Some((false, anchor)) => began + (time - anchor),
            None => VirtualTime::NEVER,
        };
        let (duration, whole) = (self.duration, self.whole);
        let in_time = |spot: &Spot| {
            let at = shifted(spot, spot.seen.at);
            at < duration
                && (at >= whole) == spot.seen.situation.may_stop
                && (at < ended || spot.anchor.is_some_and(|(after, _)| after))
        };
        let Some((spot, action)) = self.pick(&cause, in_time) else { return false };
        let (situation, at) = (&spot.seen.situation, shifted(&spot, spot.seen.at));
        // An event may come sooner than it did, while routine fits at once.
        let from = if spot.is_event() { shifted(&spot, spot.seen.clear_from) } else { at };
        let same_node = situation.recovering || situation.under.is_some();
        let on = match on {
            Target::Node(_) if same_node => on,
            _ if spot.is_event() => Target::Any,
            _ => self.by_role(&spot),
        };
        self.add(action, (expecting(&spot, from.coarse()), on), at, &situation.role);
        true
    }

    fn pick(&mut self, cause: &Cause, fits: impl Fn(&Spot) -> bool) -> Option<(Rc<Spot>, Action)> {
        let Kit { atlas, actions, rng, .. } = &mut *self.kit;
        let spots: Vec<_> = atlas.pool(cause).filter(|(spot, _)| fits(spot)).collect();
        atlas.aim(&spots, (actions, &self.setup), rng)
    }

    fn by_role(&self, spot: &Spot) -> Target {
        let (campaign, role) = (self.kit.campaign, &spot.seen.situation.role);
        match role.as_ref().filter(|role| campaign.faults.roles.contains(role)) {
            Some(role) => Target::Role(role.clone()),
            None if spot.is_event() => Target::Any,
            None => Target::Node(spot.seen.node),
        }
    }

    /// The trigger is expected to come `at`, on a node that has `role`.
    fn add(
        &mut self,
        action: Action,
        (when, on): (Trigger, Target),
        at: VirtualTime,
        role: &Option<String>,
    ) {
        let Kit { campaign, profile, actions, atlas, rng } = &mut *self.kit;
        let step = action.step((campaign, profile), (when.clone(), on.clone()), rng);
        let ended = at + step.lasts;
        let cause = Some((action.kind, is_long(campaign, &step), role.clone()));
        self.steps.push(step);

        // A node that runs on under a long fault can take one of another family at the same time.
        let goes_on = |action: &Action| action.long && !action.stops_node();
        let mut others = actions.clone();
        others.retain(|other| {
            goes_on(other) && !other.is_pointed() && other.kind.family() != action.kind.family()
        });
        if goes_on(&action)
            && self.steps.len() < campaign.faults.per_scenario as usize
            && rng.chance(1, 2)
            && let Some(partner) = atlas.partner((action, role), &others, rng)
        {
            self.steps.push(partner.step((campaign, profile), (when, on.clone()), rng));
        }
        self.quiet = self.quiet.max(ended);
        if action.stops_node()
            && (campaign.faults.max_down == 1 || action.kind == FaultKind::Blackout)
        {
            self.whole = self.whole.max(ended);
        }
        self.last = Some(Last { cause, on, began: at, ended });
    }
}

fn trigger(spot: &Spot, from: VirtualTime, count: u32) -> Trigger {
    let mut when = spot.landmark.point.first_from(from, None);
    if let Trigger::Io { site, nth, .. } = &mut when {
        (*site, *nth) = (spot.landmark.site.clone(), count);
    }
    when
}

/// The trigger for a spot like this one in another run.
fn expecting(spot: &Spot, from: VirtualTime) -> Trigger {
    trigger(spot, from, 1 + u32::from(spot.landmark.again))
}
