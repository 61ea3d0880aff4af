//! The atlas: the instants that runs have shown, what has been tried at each, and so where to aim.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::fault::FaultKind;
use faultgate_corpus::feedback::{Feedback, Landmark, Sighting, Situation};
use faultgate_corpus::point::{Point, matches};
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::{Rng, VirtualTime};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::action::{Action, is_long};
use crate::chance::{by_weight, unit};
use crate::setups::Setup;

/// The most spots that follow one cause. Later ones replace earlier ones at random.
const POOL: usize = 1_500;
/// A landmark that comes no more often than this in a run marks an event, and not routine.
const RARE: u32 = 6;
/// After this many runs that showed a landmark, values that none of them had are taken to hide it.
const EVIDENCE: u32 = 4;

pub fn key(of: impl Hash) -> u64 {
    FxBuildHasher.hash_one(of)
}

/// A sighting, with what the search needs to weigh it and to reach it again.
pub struct Spot {
    pub landmark: Rc<Landmark>,
    pub seen: Sighting,
    /// Whether the landmark came only a few times in its run.
    pub rare: bool,
    /// For one that followed a step: whether that had ended, and when it began or ended.
    pub anchor: Option<(bool, VirtualTime)>,
    /// From the campaign file, else from rarity; at most 1.
    pub weight: f64,
    /// The keys of the landmark with the role, and of the situation.
    place: u64,
    state: u64,
}

impl Spot {
    /// A change of role, or a point that the program or the campaign names.
    pub fn is_state_point(&self) -> bool {
        !matches!(self.landmark.point, Point::Io { .. })
    }

    pub fn has_two_leaders(&self) -> bool {
        self.seen.situation.count_of("leader") > 1
    }
}

/// What a step did, as far as it decides what follows. `None` is the calm between faults.
pub type Cause = Option<(FaultKind, bool, Option<String>)>;

#[derive(Default)]
struct Place {
    runs: u32,
    setups: Setup,
}

#[derive(Default)]
pub struct Atlas {
    pools: BTreeMap<Cause, Vec<Rc<Spot>>>,
    pooled: FxHashSet<u64>,
    places: FxHashMap<u64, Place>,
    /// In how many runs each situation was seen.
    states: FxHashMap<u64, u32>,
    tried: FxHashMap<u64, u32>,
}

/// What a run added to the atlas.
pub struct Charted {
    pub spots: Vec<Rc<Spot>>,
    pub new_places: usize,
    pub new_states: usize,
}

impl Atlas {
    pub fn pool(&self, cause: &Cause) -> &[Rc<Spot>] {
        self.pools.get(cause).map_or(&[], Vec::as_slice)
    }

    pub fn chart(
        &mut self,
        (campaign, scenario, setup): (&Campaign, &Scenario, &Setup),
        feedback: &Feedback,
        rng: &mut Rng,
    ) -> Charted {
        let spots = spots(campaign, feedback);
        let (mut counted, mut new_places, mut new_states) = (FxHashSet::default(), 0, 0);
        for spot in &spots {
            if counted.insert(spot.place) {
                let place = self.places.entry(spot.place).or_default();
                place.setups.resize(setup.len(), 0);
                place.setups.iter_mut().zip(setup).for_each(|(seen, now)| *seen |= now);
                place.runs += 1;
                new_places += usize::from(place.runs == 1);
            }
            if counted.insert(spot.state) {
                let runs = self.states.entry(spot.state).or_default();
                *runs += 1;
                new_states += usize::from(*runs == 1);
            }
            let cause = spot.seen.step.map(|index| {
                let role = feedback.applied[index].as_ref().and_then(|step| step.role.clone());
                let step = &scenario.steps[index];
                (step.fault.kind(), is_long(campaign, step), role)
            });
            // What a fault left behind for good is no part of the calm that a new fault meets.
            let lingers = cause.is_none() && !scenario.steps.is_empty() && spot.rare;
            let situation = &spot.seen.situation;
            if !lingers && self.pooled.insert(key((&cause, spot.place, situation))) {
                let pool = self.pools.entry(cause).or_default();
                if pool.len() == POOL {
                    pool.swap_remove(rng.below(POOL as u64) as usize);
                }
                pool.push(spot.clone());
            }
        }
        Charted { spots, new_places, new_states }
    }

    fn tries(&self, of: impl Hash) -> f64 {
        self.tried.get(&key(of)).copied().unwrap_or(0).into()
    }

    /// How much a spot is worth aiming at, whatever with.
    fn interest(&self, spot: &Spot, setup: &Setup) -> f64 {
        let place = &self.places[&spot.place];
        let hidden = place.runs >= EVIDENCE
            && place.setups.iter().zip(setup).any(|(seen, now)| seen & now == 0);
        let novelty = |runs: u32| 1.0 + 2.0 / f64::from(runs).sqrt();
        let Situation { outdated, behind, recovering, .. } = spot.seen.situation;
        spot.weight
            * novelty(place.runs.min(self.states[&spot.state]))
            * if spot.has_two_leaders() { 2.0 } else { 1.0 }
            * if outdated || behind || recovering { 1.5 } else { 1.0 }
            * if hidden { 0.1 } else { 1.0 }
    }

    /// From 1 for an action that was never tried at such a spot, down to 0.
    fn need(&self, spot: &Spot, action: Action) -> f64 {
        let in_state = 1.0 / (1.0 + self.tries((spot.state, action)));
        if !action.is_pointed() && !spot.rare {
            return in_state;
        }
        let at_place = 1.0 / (1.0 + self.tries((spot.place, action)));
        (2.0 * at_place + in_state) / 3.0 / (1.0 + self.tries((spot.place, spot.state, action)))
    }

    /// Picks an action and a spot for it, and counts that as tried.
    pub fn aim(
        &mut self,
        spots: &[Rc<Spot>],
        (actions, setup): (&[Action], &Setup),
        rng: &mut Rng,
    ) -> Option<(Rc<Spot>, Action)> {
        let interests: Vec<_> = spots.iter().map(|spot| self.interest(spot, setup)).collect();
        let (index, action) = self.in_turn(actions, rng).into_iter().find_map(|action| {
            let score = |(spot, interest): (&Rc<Spot>, &f64)| {
                let suits = action.suits(&spot.landmark, &spot.seen.situation);
                if suits == 0.0 {
                    0.0
                } else {
                    (interest * suits * self.need(spot, action)).powi(3)
                }
            };
            Some((
                by_weight(&spots.iter().zip(&interests).map(score).collect::<Vec<_>>(), rng)?,
                action,
            ))
        })?;
        let Spot { place, state, .. } = *spots[index];
        self.took_turn(action);
        for of in [key((place, action)), key((state, action)), key((place, state, action))] {
            *self.tried.entry(of).or_default() += 1;
        }
        Some((spots[index].clone(), action))
    }

    pub fn took_turn(&mut self, action: Action) {
        *self.tried.entry(key(action)).or_default() += 1;
    }

    /// The actions, those that are furthest below their share first. Draws would leave gaps.
    pub fn in_turn(&self, actions: &[Action], rng: &mut Rng) -> Vec<Action> {
        let mut due = |action: &Action| {
            let siblings = actions.iter().filter(|other| other.kind == action.kind).count();
            ((self.tries(action) + unit(rng)) * siblings as f64 / action.share(), *action)
        };
        let mut turns: Vec<_> = actions.iter().map(&mut due).collect();
        turns.sort_by(|a, b| a.0.total_cmp(&b.0));
        turns.into_iter().map(|(_, action)| action).collect()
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
}

fn spots(campaign: &Campaign, feedback: &Feedback) -> Vec<Rc<Spot>> {
    let landmarks: Vec<_> = feedback.landmarks.iter().cloned().map(Rc::new).collect();
    let mut totals = vec![0; landmarks.len()];
    feedback.sightings.iter().for_each(|seen| totals[seen.landmark] += seen.count);
    let spot = |seen: &Sighting| {
        let (landmark, total) = (landmarks[seen.landmark].clone(), totals[seen.landmark]);
        let declared = match &landmark.point {
            Point::Log(text) | Point::Named(text) => {
                campaign.observe.weights.iter().find(|(pattern, _)| matches(pattern, text))
            }
            Point::Io { .. } => None,
        };
        // Routine keeps some weight: most of a system's code is routine.
        let rarity = (f64::from(RARE) / f64::from(total)).sqrt().clamp(0.4, 1.0);
        let rarity = if matches!(landmark.point, Point::Io { .. }) { 0.7 * rarity } else { rarity };
        let anchor = seen
            .step
            .and_then(|index| feedback.applied[index].as_ref())
            .map(|step| if step.ended <= seen.at { (true, step.ended) } else { (false, step.at) });
        let Situation { role, others, outdated, behind, recovering, under, .. } = &seen.situation;
        Spot {
            place: key((&landmark, role)),
            state: key((role, others, outdated, behind, recovering, under.is_some())),
            weight: declared.map_or(rarity, |(_, weight)| f64::from(*weight) / 1_000.0),
            rare: total <= RARE || !matches!(landmark.point, Point::Io { .. }),
            seen: seen.clone(),
            landmark,
            anchor,
        }
    };
    feedback.sightings.iter().map(spot).map(Rc::new).collect()
}
