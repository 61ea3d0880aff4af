//! The index of injection points: the instants that runs have shown, and the actions that have been
//! tried at each. The search picks its next action and instant from it.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::feedback::Feedback;
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::{Rng, VirtualTime};
use rustc_hash::{FxHashMap, FxHashSet};

use super::file_names::FileNames;
use super::injection_point::{InjectionPoint, RARE, ROUTINE, injection_points, key};
use super::rediscoveries::Rediscoveries;
use crate::action::Action;
use crate::chance::{by_weight, unit};
use crate::setups::Setup;

/// The most injection points that follow one cause. Later ones replace earlier ones at random.
const POOL: usize = 1_500;
/// After this many runs that showed a landmark, values that none of them had are taken to hide it.
const EVIDENCE: u32 = 4;
/// A situation in which a landmark came this often is no passing moment.
const LASTING: u32 = 3;

/// The reward at which an action's share doubles. An action that was never tried is taken to earn
/// it.
const FAIR_REWARD: f64 = 8.0;

/// The candidates for a chase: an action, the role that it hits, and the answers to it.
pub type Candidates = (Action, Option<String>, Vec<Answer>);

/// An answer is a point at which another node has changed its state, because of a step.
pub struct Answer {
    pub point: Rc<InjectionPoint>,
    /// The chance that it comes again after such a step.
    pub chance: f64,
    pub weight: f64,
}

/// A cause is what precedes an injection point: the last step's action, and the role of its target.
/// `None` stands for the time between faults.
pub type Cause = Option<(Action, Option<String>)>;

/// The statistics of one landmark: how many runs showed it, and under which values.
#[derive(Default)]
struct LandmarkStats {
    runs: u32,
    setups: Setup,
}

/// The index of all injection points that an island has seen, by their cause.
#[derive(Default)]
pub struct InjectionIndex {
    pools: BTreeMap<Cause, Vec<Rc<InjectionPoint>>>,
    pooled: FxHashSet<u64>,
    places: FxHashMap<u64, LandmarkStats>,
    file_names: FileNames,
    /// The marks of the landmarks that have come before any step.
    calm: FxHashSet<u64>,
    /// For each of those, the latest instant that runs have shown it at between faults.
    latest: FxHashMap<u64, VirtualTime>,
    /// The situations that runs have shown.
    states: FxHashSet<u64>,
    tried: FxHashMap<u64, u32>,
    /// How often each cause has come, and how often each landmark has followed it.
    followed: FxHashMap<u64, u32>,
    /// For each action, a moving mean of the root of the coverage that its runs added.
    rewards: BTreeMap<Action, f64>,
    pub rediscoveries: Rediscoveries,
}

/// An indexed run: its injection points, and whether any of its landmarks or situations was new.
pub struct IndexedRun {
    pub points: Vec<Rc<InjectionPoint>>,
    pub is_new: bool,
}

impl InjectionIndex {
    /// The injection points that have followed a cause, each with the chance that it does so again.
    pub fn pool(&self, cause: &Cause) -> impl Iterator<Item = (Rc<InjectionPoint>, f64)> {
        self.pools.get(cause).into_iter().flatten().map(move |point| {
            (point.clone(), point.typical * self.chance(cause, key((point.place, point.state))))
        })
    }

    /// The injection points between faults that may still come at a time. Some belong only to the
    /// beginning of a workload. Runs show only a few of the instants, so there is a margin.
    pub fn routine(&self, from: VirtualTime) -> impl Iterator<Item = (Rc<InjectionPoint>, f64)> {
        self.pool(&None).filter(move |(point, _)| from.0 <= 2 * self.latest[&point.mark].0)
    }

    /// The chance that a cause is followed by what has this key.
    fn chance(&self, cause: &Cause, follower: u64) -> f64 {
        let count = |key| self.followed.get(&key).copied().map_or(0.0, f64::from);
        count(key((cause, follower))) / (count(key(cause)) + 0.5)
    }

    /// A few of the injection points that have followed any step, each with its cause and its
    /// chance.
    pub fn sample(&self, rng: &mut Rng) -> Vec<(Cause, (Rc<InjectionPoint>, f64))> {
        let all: u64 = self.pools.values().map(|pool| pool.len() as u64).sum();
        let mut sample = Vec::new();
        for cause in self.pools.keys() {
            let Some((opener, _)) = cause else { continue };
            let unspoilt = self.rediscoveries.chance_of_none(opener.kind);
            let some = self.pool(cause).filter(|_| rng.chance(POOL as u64, all));
            sample.extend(some.map(|(point, chance)| (cause.clone(), (point, chance * unspoilt))));
        }
        sample
    }

    pub fn add_run(
        &mut self,
        (campaign, scenario, setup): (&Campaign, &Scenario, &Setup),
        feedback: &Feedback,
        rng: &mut Rng,
    ) -> IndexedRun {
        let awaited = self.file_names.add_run(&feedback.landmarks);
        let unprovoked = feedback.sightings.iter().filter(|seen| seen.step.is_none());
        self.calm.extend(unprovoked.map(|seen| key(&awaited[seen.landmark])));
        let points = injection_points(campaign, feedback, awaited, &self.calm);
        let (mut places, mut followers) = (FxHashSet::default(), FxHashSet::default());
        let mut is_new = false;
        let cause_of = |index: usize| -> Cause {
            let (step, applied) = (&scenario.steps[index], feedback.applied[index].as_ref()?);
            Some((Action::of(campaign, step), applied.role.clone()))
        };
        for cause in (0..scenario.steps.len()).filter_map(cause_of).map(Some).chain([None]) {
            *self.followed.entry(key(cause)).or_default() += 1;
        }
        for point in &points {
            if places.insert(point.place) {
                let place = self.places.entry(point.place).or_default();
                place.setups.resize(setup.len(), 0);
                place.setups.iter_mut().zip(setup).for_each(|(seen, now)| *seen |= now);
                place.runs += 1;
                is_new |= place.runs == 1;
            }
            is_new |= self.states.insert(point.state);
            let cause = point.seen.step.and_then(cause_of);
            if cause.is_none() {
                let latest = self.latest.entry(point.mark).or_default();
                *latest = point.seen.at.max(*latest);
            }
            // What is rare between faults may not come again.
            if cause.is_none() && point.count <= RARE {
                continue;
            }
            let exact = key((point.place, point.state));
            if followers.insert((point.seen.step, exact)) {
                *self.followed.entry(key((&cause, exact))).or_default() += 1;
            }
            if point.is_answer() && followers.insert((point.seen.step, point.place)) {
                *self.followed.entry(key((&cause, point.place))).or_default() += 1;
            }
            if self.pooled.insert(key((&cause, point.place, &point.seen.situation))) {
                let pool = self.pools.entry(cause).or_default();
                if pool.len() == POOL {
                    pool.swap_remove(rng.below(POOL as u64) as usize);
                }
                pool.push(point.clone());
            }
        }
        IndexedRun { points, is_new }
    }

    fn tries(&self, of: impl Hash) -> f64 {
        self.tried.get(&key(of)).copied().unwrap_or(0).into()
    }

    /// How much a landmark is worth aiming at.
    fn appeal(&self, point: &InjectionPoint, setup: Option<&Setup>) -> f64 {
        let place = &self.places[&point.place];
        let hides = |setup| place.setups.iter().zip(setup).any(|(seen, now)| seen & now == 0);
        let hidden = place.runs >= EVIDENCE && setup.is_some_and(hides);
        point.weight * novelty(place.runs) * if hidden { 0.1 } else { 1.0 }
    }

    /// What is left to learn from an action at an injection point, given the `appeal` of its
    /// landmark.
    fn need(&self, point: &InjectionPoint, action: Action, appeal: f64) -> f64 {
        let here = || 1.0 + self.tries((point.place, point.state, action));
        let anywhere = || 1.0 + self.tries((point.place, action));
        match (action.is_timing_sensitive(), point.is_state_point()) {
            // A change of state is another event in each situation. A call is much the same in all.
            (true, true) => appeal / here() / anywhere().sqrt().sqrt().sqrt(),
            // Each change to the disk is worth one stop, of any kind, before any is worth many.
            (true, false) if action.stops_node() && point.is_on_disk() => {
                let stops = 1.0 + self.tries(point.mark);
                appeal / here().sqrt() / anywhere().sqrt() * (0.7 + 3.0 / (stops * stops))
            }
            (true, false) => appeal / here().sqrt() / anywhere().sqrt(),
            (false, true) => appeal.min(1.0) / here() / anywhere().sqrt(),
            // Where in routine such a fault begins makes no difference, if the situation lasts.
            (false, false) if point.is_event() || point.seen.count < LASTING => 0.0,
            (false, false) => appeal.min(ROUTINE) * 3.0 / (1.0 + self.tries((point.part, action))),
        }
    }

    /// Picks an action and the index of one of `points`, and counts the pair as tried. Each point
    /// comes with the chance that a run reaches it. `setup` is that run's, if it may have other
    /// values than the runs that showed the points.
    pub fn aim(
        &mut self,
        points: &[(Rc<InjectionPoint>, f64)],
        (actions, setup): (&[Action], Option<&Setup>),
        rng: &mut Rng,
    ) -> Option<(usize, Action)> {
        let worths: Vec<_> = (points.iter())
            .map(|(point, chance)| (chance.sqrt(), self.appeal(point, setup)))
            .collect();
        let scores = |action: Action| -> Vec<f64> {
            let score =
                |((point, _), (worth, appeal)): (&(Rc<InjectionPoint>, f64), &(f64, f64))| {
                    match action.suits(&point.landmark, &point.seen.situation) {
                        0.0 => 0.0,
                        suits => worth * suits * self.need(point, action, *appeal),
                    }
                };
            points.iter().zip(&worths).map(score).collect()
        };
        let best = |action| scores(action).into_iter().fold(0.0, |best, s| f64::max(best, s * s));
        let action = self.in_turn(actions, best, rng)?;
        let sharpened: Vec<_> = scores(action).into_iter().map(|s| s * s * s).collect();
        let index = by_weight(&sharpened, rng)?;
        let InjectionPoint { mark, place, state, part, .. } = *points[index].0;
        self.took_turn(action);
        *self.tried.entry(key(mark)).or_default() += u32::from(action.stops_node());
        for of in [key((place, action)), key((part, action)), key((place, state, action))] {
            *self.tried.entry(of).or_default() += 1;
        }
        Some((index, action))
    }

    /// Picks an action and a role to chase, and prefers those that are reliably answered.
    pub fn chase_candidates(&self, actions: &[Action], rng: &mut Rng) -> Option<Candidates> {
        let mut found = Vec::new();
        for (cause, pool) in &self.pools {
            let Some((action, role)) = cause.clone().filter(|(action, _)| action.long) else {
                continue;
            };
            let mut answers = BTreeMap::new();
            for point in pool.iter().filter(|point| point.is_answer()) {
                let chance = self.chance(cause, point.place);
                let succeeds = if point.seen.situation.role == role { 4.0 } else { 1.0 };
                // A chase needs its answer several times in a row.
                let weight = point.weight * succeeds * chance * chance;
                answers.entry(point.place).or_insert(Answer {
                    point: point.clone(),
                    chance,
                    weight,
                });
            }
            let answered: f64 = answers.values().map(|answer| answer.weight).sum();
            let weight = self.share(action, actions) * answered;
            found.push((weight, (action, role, answers.into_values().collect())));
        }
        let weights: Vec<_> = found.iter().map(|(weight, _)| *weight).collect();
        Some(found.swap_remove(by_weight(&weights, rng)?).1)
    }

    /// Rewards the actions of a run for the coverage that the run added.
    pub fn credit(&mut self, actions: impl Iterator<Item = Action>, covered: usize) {
        for action in actions {
            let reward = self.rewards.entry(action).or_insert(FAIR_REWARD);
            *reward = (*reward + (covered as f64).sqrt()) / 2.0;
        }
    }

    pub fn took_turn(&mut self, action: Action) {
        *self.tried.entry(key(action)).or_default() += 1;
    }

    /// The action that is furthest below its share of the steps. The share grows with its `worth`,
    /// and with the coverage that it has added lately. Independent draws would leave some actions
    /// out.
    pub fn in_turn(
        &self,
        actions: &[Action],
        worth: impl Fn(Action) -> f64,
        rng: &mut Rng,
    ) -> Option<Action> {
        let due = |&action: &Action| {
            let reward = self.rewards.get(&action).copied().unwrap_or(FAIR_REWARD);
            let bonus = 1.0 + 2.0 * reward / (reward + FAIR_REWARD);
            let share = self.share(action, actions) * bonus * worth(action);
            (share > 0.0).then(|| ((self.tries(action) + 0.25 + unit(rng)) / share, action))
        };
        actions.iter().filter_map(due).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, action)| action)
    }

    /// The candidate that has least often struck a node of this role together with `first`.
    pub fn partner(
        &mut self,
        (first, role): (Action, &Option<String>),
        candidates: &[Action],
        rng: &mut Rng,
    ) -> Option<Action> {
        let pair = |second: &Action| key((first, role, *second));
        let turns = candidates.iter().map(|second| {
            (f64::from(self.tried.get(&pair(second)).copied().unwrap_or(0)) + unit(rng), second)
        });
        let (_, second) = turns.min_by(|a, b| a.0.total_cmp(&b.0))?;
        *self.tried.entry(pair(second)).or_default() += 1;
        Some(*second)
    }

    /// Draws one of the short actions after which one node loads its files anew. A power loss shows
    /// what was never synced, but it can also undo the harm that a crash would show.
    pub fn reloading(&self, actions: &[Action], rng: &mut Rng) -> Option<Action> {
        let weight = |&action: &Action| {
            let is_local = !action.long && !action.kind.properties().hits_every_node;
            f64::from(action.hints().reloads && is_local) * self.share(action, actions)
        };
        Some(actions[by_weight(&Vec::from_iter(actions.iter().map(weight)), rng)?])
    }

    fn share(&self, action: Action, actions: &[Action]) -> f64 {
        let alike = actions.iter().filter(|other| other.kind == action.kind).count();
        // An action that gets fewer turns keeps more untried points, whose worth would make up for
        // most of a plain factor.
        action.share() / alike as f64 * self.rediscoveries.chance_of_none(action.kind).powi(3)
    }
}

/// From 2 for what one run has shown, down to 1.
fn novelty(runs: u32) -> f64 {
    1.0 + 1.0 / f64::from(runs).sqrt()
}
