//! Drafts. A draft is a list of steps in the making, which it fills up to the campaign's limit.
//!
//! A run is a function of its scenario, and a step changes nothing before it is applied. So a draft
//! that keeps a run's seed and earlier steps reaches any injection point of that run exactly.
//! Further steps can only expect their points, from what has followed such faults in other runs.

use std::rc::Rc;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::point::Point;
use faultgate_corpus::profile::{Profile, log_uniform};
use faultgate_corpus::scenario::{IoKind, Moment, Step, Target, Trigger};
use faultgate_corpus::{Rng, VirtualTime};

use super::injection_index::{Answer, Cause, InjectionIndex};
use super::injection_point::InjectionPoint;
use crate::action::{Action, expecting, trigger};
use crate::chance::by_weight;
use crate::setups::Setup;

/// Between the end of one fault and an unrelated one, in sixtieths of the workload.
const REST: std::ops::RangeInclusive<u64> = 1..=2;
/// A trigger for an exact injection point counts from this much earlier if it can, to survive small
/// changes.
const LEAD: VirtualTime = VirtualTime::from_secs(1);

/// One in this many steps that come inside a fault takes over from it, so that one node recovers
/// just as another is hit.
pub const HAND_OVER: u64 = 3;
/// The fewest steps that are drawn for a chase, which is a fault that moves from node to node.
const CHASE: usize = 3;
/// A chase gets no further step once the chance that it comes so far is below this.
const CHASE_REACH: f64 = 0.1;

/// The longest that all but a few packets take on a sound network.
const FLIGHT: VirtualTime = VirtualTime::from_micros(500);

/// The context that all drafts of one island share.
pub struct DraftContext<'a> {
    pub campaign: &'a Campaign,
    pub profile: Profile<'a>,
    pub actions: Vec<Action>,
    pub injections: InjectionIndex,
    pub rng: Rng,
}

pub fn most_steps(campaign: &Campaign) -> usize {
    campaign.faults.per_searched_scenario.unwrap_or(campaign.faults.per_scenario) as usize
}

/// The previous step of a draft, which the next step may follow up.
struct PreviousStep {
    cause: Cause,
    when: Trigger,
    on: Target,
    began: VirtualTime,
    ended: VirtualTime,
}

impl PreviousStep {
    fn is_long(&self) -> bool {
        self.cause.as_ref().is_some_and(|(action, _)| action.long)
    }

    /// A time in the run that showed an injection point, as that long after this step.
    fn shifted(&self, point: &InjectionPoint, time: VirtualTime) -> VirtualTime {
        match point.anchor {
            Some((true, anchor)) => self.ended + (time - anchor),
            Some((false, anchor)) => self.began + (time - anchor),
            None => VirtualTime::NEVER,
        }
    }
}

/// A draft: the steps so far, and the times at which they are expected to end.
pub struct Draft<'k, 'a> {
    context: &'k mut DraftContext<'a>,
    setup: Setup,
    duration: VirtualTime,
    steps: Vec<Step>,
    last: Option<PreviousStep>,
    /// About when all steps have ended, and when all nodes are up again.
    quiet: VirtualTime,
    whole: VirtualTime,
}

impl<'k, 'a> Draft<'k, 'a> {
    /// `steps` are there already, and have all ended by `quiet`.
    pub fn new(
        context: &'k mut DraftContext<'a>,
        (setup, duration): (Setup, VirtualTime),
        (steps, quiet): (Vec<Step>, VirtualTime),
    ) -> Self {
        Self { context, setup, duration, steps, last: None, quiet, whole: VirtualTime::ZERO }
    }

    fn room(&self) -> usize {
        most_steps(self.context.campaign).saturating_sub(self.steps.len())
    }

    /// Adds a step at an injection point of the run whose earlier steps and seed this draft has.
    pub fn exactly(&mut self, point: &InjectionPoint, action: Action, takes_over: bool) {
        let seen = &point.seen;
        let from = seen.clear_from.max(seen.at - LEAD);
        let round = (from + VirtualTime(999_999)).coarse();
        let from = if round <= seen.at { round } else { from };
        let when = after_delivery(point, action, seen.at)
            .unwrap_or_else(|| trigger(&point.exact, from, 1));
        let aim = (when, Target::Node(seen.node));
        self.add(action, aim, seen.at, &seen.situation.role).takes_over = takes_over;
    }

    /// Fills the fault budget, as far as the workload lasts.
    pub fn fill(mut self) -> Vec<Step> {
        while self.room() > 0
            && (self.reload().is_some()
                || self.context.rng.chance(1, 2) && self.follow_up()
                || self.begin())
        {}
        self.steps
    }

    /// Adds a step that strikes a cluster with no fault: for its own sake, or for what it leads to.
    fn begin(&mut self) -> bool {
        let (twentieth, sixtieth) = (self.duration.0 / 20, self.duration.0 / 60);
        let rest = self.context.rng.within(REST.start() * sixtieth..=REST.end() * sixtieth);
        let from = (self.quiet + VirtualTime(rest)).coarse();
        if from.0 >= 17 * twentieth {
            return false;
        }
        if self.room() >= CHASE
            && from.0 < 10 * twentieth
            && self.context.rng.chance(1, 4)
            && self.chase(from).is_some()
        {
            return true;
        }
        if self.room() > 1
            && from.0 < 15 * twentieth
            && self.context.rng.chance(1, 2)
            && self.provoke(from).is_some()
        {
            return true;
        }
        if let Some((point, action)) = self.pick(self.context.injections.routine(from).collect()) {
            self.add_in_routine(&point, action, from);
            self.accompany(action, &point.seen.situation.role);
            return true;
        }
        // No run has shown an injection point yet.
        let DraftContext { campaign, actions, injections, rng, .. } = &mut *self.context;
        let Some(action) = injections.in_turn(actions, |_| 1.0, rng) else { return false };
        injections.took_turn(action);
        let on = match &campaign.faults.roles[..] {
            [] => Target::Any,
            roles => Target::Role(rng.pick(roles).clone()),
        };
        self.add(action, (Trigger::Time { at: from }, on), from, &None);
        true
    }

    fn add_in_routine(&mut self, point: &InjectionPoint, action: Action, from: VirtualTime) {
        let aim = (expecting(&point.landmark, from), self.by_role(point));
        self.add(action, aim, from, &point.seen.situation.role);
    }

    /// Picks the best that can be done inside any recovery, and adds the step that leads there
    /// first.
    fn provoke(&mut self, from: VirtualTime) -> Option<()> {
        let DraftContext { injections, actions, rng, .. } = &mut *self.context;
        let (causes, points): (Vec<_>, Vec<_>) = injections.sample(rng).into_iter().unzip();
        let (index, action) = injections.aim(&points, (actions, Some(&self.setup)), rng)?;
        let (point, (opener, role)) = (&points[index].0, causes[index].clone()?);
        let fault_free: Vec<_> = injections
            .routine(from)
            .filter(|(fault_free, _)| fault_free.seen.situation.role == role)
            .collect();
        let (start, _) = injections.aim(&fault_free, (&[opener], Some(&self.setup)), rng)?;
        self.add_in_routine(&fault_free[start].0, opener, from);
        let last = self.last.take()?;
        // The opener has to last until the injection point, if that came while it did. It may end
        // there.
        let mut takes_over = false;
        if let Some((false, anchor)) = point.anchor {
            let (opener, limits) = (self.steps.last_mut()?, &self.context.campaign.faults);
            let needed = limits.longest.min((point.seen.at - anchor).coarse() + limits.shortest);
            opener.lasts = opener.lasts.max(needed);
            takes_over = point.is_event() && self.context.rng.chance(1, HAND_OVER);
        }
        self.after(&last, point, action);
        self.steps.last_mut()?.takes_over = takes_over;
        Some(())
    }

    /// A fault that moves from node to node, to each that changes its state in answer to it. Such
    /// a cascade of unfinished recoveries leaves states behind that no single one does.
    fn chase(&mut self, from: VirtualTime) -> Option<()> {
        let room = self.room() as u64;
        let DraftContext { injections, actions, rng, .. } = &mut *self.context;
        let (opener, role, answers) = injections.chase_candidates(actions, rng)?;
        let short = Some(Action { long: false, ..opener }).filter(|short| actions.contains(short));
        let length = rng.within(CHASE as u64..=room);
        let on = self.declared(&role).unwrap_or(Target::Any);
        self.add(opener, (Trigger::Time { at: from }, on), from, &role);
        let weights: Vec<_> = answers.iter().map(|answer| answer.weight).collect();
        let mut reach = 1.0;
        for _ in 1..length {
            if reach < CHASE_REACH {
                break;
            }
            let (last, rng) = (self.last.take()?, &mut self.context.rng);
            let Answer { point, chance, .. } = &answers[by_weight(&weights, rng)?];
            reach *= chance;
            let action = short.filter(|_| rng.chance(1, 4)).unwrap_or(opener);
            let (at, longest) =
                (last.shifted(point, point.seen.at), self.context.campaign.faults.longest);
            // A long fault is ended by the next, and must not give out just before.
            if let Some(step) = self.steps.last_mut().filter(|_| last.is_long()) {
                step.lasts = longest;
            }
            (self.quiet, self.whole) = (at, at);
            let aim = (expecting(&point.landmark, from), self.by_role(point));
            self.add(action, aim, at, &point.seen.situation.role).takes_over = true;
        }
        Some(())
    }

    /// May stop the last step's node soon after that step. A node works from its memory, so harm
    /// that the step did to its files shows only if it loads them before it has replaced them.
    fn reload(&mut self) -> Option<()> {
        let DraftContext { campaign, actions, injections, rng, .. } = &mut *self.context;
        let last = self.last.as_ref()?;
        let (cause, role) = last.cause.clone()?;
        let (shortest, longest) = (campaign.faults.shortest, campaign.faults.longest);
        // With no delay, the node never gets to do what the fault has held up.
        let delay = VirtualTime::from_millis(if !cause.hints().reloads && rng.chance(1, 3) {
            0
        } else {
            log_uniform(rng, 1 + shortest.as_millis() / 4, 1 + longest.as_millis() / 3)
        });
        let at = last.ended + delay;
        if at >= self.duration || !rng.chance(cause.hints().reloads_in_eight, 8) {
            return None;
        }
        let action = injections.reloading(actions, rng)?;
        let on = last.on.clone();
        let when = Trigger::Step { step: self.steps.len(), moment: Moment::Ended, delay };
        self.add(action, (when, Target::Same), at, &role);
        let last = self.last.as_mut()?;
        (last.when, last.on) = (Trigger::Time { at }, on);
        Some(())
    }

    /// Adds a step that strikes while the last is being handled.
    fn follow_up(&mut self) -> bool {
        let Some(last) = self.last.take() else { return false };
        let (duration, whole) = (self.duration, self.whole);
        let in_time = |point: &InjectionPoint| {
            let at = last.shifted(point, point.seen.at);
            at < duration
                && (at >= whole || !point.seen.situation.may_stop)
                && (at < last.ended || point.anchor.is_some_and(|(after, _)| after))
        };
        let points = self.context.injections.pool(&last.cause).filter(|(point, _)| in_time(point));
        self.pick(points.collect())
            .map(|(point, action)| self.after(&last, &point, action))
            .is_some()
    }

    fn after(&mut self, last: &PreviousStep, point: &InjectionPoint, action: Action) {
        let (situation, at) = (&point.seen.situation, last.shifted(point, point.seen.at));
        // An event may come sooner than it did, while routine fits at once.
        let from = if point.is_event() { last.shifted(point, point.seen.clear_from) } else { at };
        let same_node = situation.recovering || situation.under.is_some();
        let aim = match &last.on {
            Target::Node(_) if same_node => {
                (expecting(&point.landmark, from.coarse()), last.on.clone())
            }
            _ if point.is_event() => (expecting(&point.landmark, from.coarse()), Target::Any),
            // Later, another node may have the role too. At the same trigger only this one has.
            _ if situation.under.is_some()
                && !action.is_timing_sensitive()
                && !action.stops_node() =>
            {
                (last.when.clone(), last.on.clone())
            }
            _ => (expecting(&point.landmark, from.coarse()), self.by_role(point)),
        };
        let delayed = situation.under.and_then(|_| after_delivery(point, action, at));
        let aim = delayed.map_or(aim, |when| (when, last.on.clone()));
        self.add(action, aim, at, &situation.role);
    }

    /// A node that runs on under a long fault can take one of another family at the same time.
    fn accompany(&mut self, first: Action, role: &Option<String>) {
        let room = self.room();
        let DraftContext { campaign, profile, actions, injections, rng } = &mut *self.context;
        let goes_on = |action: &Action| action.long && !action.stops_node();
        let mut others = actions.clone();
        others.retain(|other| {
            goes_on(other)
                && !other.is_timing_sensitive()
                && other.kind.family() != first.kind.family()
        });
        if let Some(PreviousStep { when, on, .. }) =
            self.last.as_ref().filter(|_| room > 0 && goes_on(&first))
            && rng.chance(1, 2)
            && let Some(partner) = injections.partner((first, role), &others, rng)
        {
            self.steps.push(partner.step((campaign, profile), (when.clone(), on.clone()), rng));
        }
    }

    fn pick(
        &mut self,
        points: Vec<(Rc<InjectionPoint>, f64)>,
    ) -> Option<(Rc<InjectionPoint>, Action)> {
        let DraftContext { injections, actions, rng, .. } = &mut *self.context;
        let (index, action) = injections.aim(&points, (actions, Some(&self.setup)), rng)?;
        Some((points[index].0.clone(), action))
    }

    fn declared(&self, role: &Option<String>) -> Option<Target> {
        role.clone()
            .filter(|role| self.context.campaign.faults.roles.contains(role))
            .map(Target::Role)
    }

    fn by_role(&self, point: &InjectionPoint) -> Target {
        let otherwise = if point.is_event() { Target::Any } else { Target::Node(point.seen.node) };
        self.declared(&point.seen.situation.role).unwrap_or(otherwise)
    }

    /// The trigger is expected to come `at`, on a node that has `role`.
    fn add(
        &mut self,
        action: Action,
        (when, on): (Trigger, Target),
        at: VirtualTime,
        role: &Option<String>,
    ) -> &mut Step {
        let DraftContext { campaign, profile, rng, .. } = &mut *self.context;
        let step = action.step((campaign, profile), (when.clone(), on.clone()), rng);
        let ended = at + step.lasts;
        let cause = Some((action, role.clone()));
        self.quiet = self.quiet.max(ended);
        if action.stops_node()
            && (campaign.faults.max_down == 1 || action.kind.properties().hits_every_node)
        {
            self.whole = self.whole.max(ended);
        }
        self.last = Some(PreviousStep { cause, when, on, began: at, ended });
        self.steps.push_mut(step)
    }
}

/// A trigger just after a sent message has arrived, for a fault that would lose it in flight. A
/// node breaks a promise only if the promise was delivered.
fn after_delivery(point: &InjectionPoint, action: Action, at: VirtualTime) -> Option<Trigger> {
    let sends = matches!(point.landmark.point, Point::Io { op: IoKind::Send, .. });
    let loses_packets = action.hints().loses_packets_in_flight;
    (sends && loses_packets && point.seen.situation.dirty)
        .then_some(Trigger::Time { at: at + FLIGHT })
}
