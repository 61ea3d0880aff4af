//! Parents, which are earlier runs that showed something new, and the scenarios that follow on from
//! them.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::feedback::Applied;
use faultgate_corpus::scenario::{Scenario, Step, Target, Trigger};

use super::draft::{Draft, DraftContext, HAND_OVER, most_steps};
use super::injection_point::InjectionPoint;
use crate::setups::setup_of;

const CAPACITY: usize = 48;
/// A child starts at the best injection point of at most this many drawn parents.
const DRAWN: usize = 4;

/// A timed step: one that was applied, with the times at which it began and ended.
type Timed = (Step, VirtualTime, VirtualTime);

/// A parent is a scenario that has run, with the injection points that it showed.
pub struct Parent {
    pub scenario: Scenario,
    pub applied: Vec<Option<Applied>>,
    /// Its injection points, without those of routine work.
    pub points: Vec<Rc<InjectionPoint>>,
}

impl Parent {
    /// In order of time. A step that refers to another by its number gets a time and a node instead,
    /// so that steps can be left out.
    pub fn applied_steps(&self) -> Vec<Timed> {
        let mut steps = Vec::new();
        for (step, applied) in self.scenario.steps.iter().zip(&self.applied) {
            let Some(applied) = applied else { continue };
            let mut step = step.clone();
            if matches!(step.when, Trigger::Step { .. }) {
                step.when = Trigger::Time { at: applied.at };
            }
            if step.on == Target::Same {
                step.on = Target::Node(applied.node);
            }
            let ended = applied.ended.min(applied.at + step.lasts + step.lasts);
            steps.push((step, applied.at, ended));
        }
        // A step that comes between two others parts them: each then keeps to its own times.
        for at in 1..steps.len() {
            let (began, taken) = (steps[at - 1].1, steps[at].1);
            if steps[at].0.takes_over
                && steps.iter().any(|(_, other, _)| began < *other && *other < taken)
            {
                steps[at - 1].0.lasts = steps[at - 1].0.lasts.min(taken - began);
                (steps[at].0.when, steps[at].0.takes_over) = (Trigger::Time { at: taken }, false);
            }
        }
        steps.sort_by_key(|(_, at, _)| *at);
        steps
    }

    /// How many steps had been applied by a time.
    fn applied_by(&self, time: VirtualTime) -> usize {
        self.applied.iter().flatten().filter(|step| step.at <= time).count()
    }
}

/// The latest parents.
#[derive(Default)]
pub struct Parents(VecDeque<Parent>);

impl Parents {
    pub fn admit(&mut self, parent: Parent) {
        self.0.push_front(parent);
        self.0.truncate(CAPACITY);
    }

    /// A child runs as its parent did up to one injection point, and has new steps from there on.
    /// `None` if the drawn parents have no point at which a step may come.
    pub fn child(&self, context: &mut DraftContext) -> Option<Scenario> {
        let DraftContext { campaign, actions, injections, rng, .. } = &mut *context;
        let count = self.0.len();
        let drawn: BTreeSet<_> = (0..DRAWN.min(count)).map(|_| rng.below(count as u64)).collect();
        let most = most_steps(campaign);
        let (owners, points): (Vec<_>, Vec<_>) = (drawn.into_iter())
            .map(|index| &self.0[index as usize])
            .flat_map(|parent| parent.points.iter().map(move |point| (parent, point)))
            .filter(|(parent, point)| parent.applied_by(point.seen.at) < most)
            .map(|(parent, point)| (parent, (point.clone(), 1.0)))
            .unzip();
        let (index, action) = injections.aim(&points, (actions, None), rng)?;
        let (parent, point) = (owners[index], &points[index].0);

        let mut steps = parent.applied_steps();
        steps.truncate(parent.applied_by(point.seen.at));
        let acting = steps.last_mut().filter(|(_, at, _)| point.anchor == Some((false, *at)));
        let acting = acting.filter(|_| rng.chance(1, HAND_OVER));
        let takes_over = acting.map(|(_, _, ended)| *ended = point.seen.at).is_some();
        let quiet = steps.iter().map(|(_, _, ended)| *ended).max().unwrap_or_default();
        let steps = steps.into_iter().map(|(step, ..)| step).collect();
        let scenario = &parent.scenario;
        let base = (setup_of(campaign, scenario), campaign.workload_of(scenario).duration);
        let mut draft = Draft::new(context, base, (steps, quiet));
        draft.exactly(point, action, takes_over);
        Some(Scenario { steps: draft.fill(), ..scenario.clone() })
    }
}
