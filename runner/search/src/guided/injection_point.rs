//! Injection points: the instants of a run that a step can be aimed at.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::feedback::{Feedback, Landmark, RECOVERY, Sighting, Situation};
use faultgate_corpus::point::{Point, matches};
use rustc_hash::{FxHashMap, FxHashSet, FxSeededState};

/// A landmark that comes no more often than this in a run marks an event.
pub const RARE: u32 = 6;
/// The least weight that rarity gives: most of a system's code is routine.
pub const ROUTINE: f64 = 0.35;

pub fn key(of: impl Hash) -> u64 {
    // Unseeded, this hash is 0 for every value that is all zeros.
    FxSeededState::with_seed(0x9e37_79b9).hash_one(of)
}

/// An injection point is a sighting, with what the search needs to weigh it and to reach it again.
pub struct InjectionPoint {
    /// The landmark as a step of another run waits for it.
    pub landmark: Rc<Landmark>,
    /// The landmark with the file's name that it had in this run.
    pub exact: Rc<Landmark>,
    pub seen: Sighting,
    /// How often the landmark came in its run.
    pub count: u32,
    /// The share of those, for this role and step, that came in this situation.
    pub typical: f64,
    /// For one that followed a step: whether that had ended, and when it began or ended.
    pub anchor: Option<(bool, VirtualTime)>,
    /// From the campaign file, else from rarity; at most 1.
    pub weight: f64,
    /// The hash of the landmark.
    pub mark: u64,
    /// The hash of the landmark with the node's role.
    pub place: u64,
    /// The hash of the situation of the whole cluster.
    pub state: u64,
    /// The hash of this node's part in that situation.
    pub part: u64,
}

impl InjectionPoint {
    /// A change of role, or a point that the program or the campaign names.
    pub fn is_state_point(&self) -> bool {
        !matches!(self.landmark.point, Point::Io { .. })
    }

    /// Whether it is a change of state on another node, while a step was in force.
    pub fn is_answer(&self) -> bool {
        self.is_state_point()
            && self.seen.situation.under.is_none()
            && matches!(self.anchor, Some((false, _)))
    }

    pub fn is_on_disk(&self) -> bool {
        matches!(self.landmark.point, Point::Io { file: Some(_), .. })
    }

    /// Whether it takes this very run to come here again, or the fault before it.
    pub fn is_worth_keeping(&self) -> bool {
        self.anchor.is_some() || self.is_event() || self.typical < 0.5
    }

    /// Whether it marks something other than routine.
    pub fn is_event(&self) -> bool {
        self.count <= RARE || self.is_state_point()
    }
}

/// `awaited` has the feedback's landmarks as other runs wait for them. `calm` has the marks of those
/// that need no fault. Only these count as no step's doing once the last step is long past, since
/// some systems take long to recover.
pub fn injection_points(
    campaign: &Campaign,
    feedback: &Feedback,
    awaited: Vec<Landmark>,
    calm: &FxHashSet<u64>,
) -> Vec<Rc<InjectionPoint>> {
    let marks: Vec<_> = awaited.iter().map(key).collect();
    let attributed = |seen: &Sighting| {
        let applied = seen.step.and_then(|index| feedback.applied[index].as_ref());
        let is_calm = applied.is_some_and(|step| seen.at - step.ended > RECOVERY)
            && calm.contains(&marks[seen.landmark]);
        Sighting { step: seen.step.filter(|_| !is_calm), ..seen.clone() }
    };
    let sightings: Vec<_> = feedback.sightings.iter().map(attributed).collect();
    let landmarks: Vec<_> = awaited.into_iter().map(Rc::new).collect();
    let exact: Vec<_> = feedback.landmarks.iter().cloned().map(Rc::new).collect();
    let mut totals = FxHashMap::<_, u32>::default();
    let mut alike = FxHashMap::<_, u32>::default();
    for seen in &sightings {
        let mark = marks[seen.landmark];
        *totals.entry(mark).or_default() += seen.count;
        *alike.entry((mark, &seen.situation.role, seen.step)).or_default() += seen.count;
    }
    let point = |seen: &Sighting| {
        let (landmark, mark) = (landmarks[seen.landmark].clone(), marks[seen.landmark]);
        let total = totals[&mark];
        let declared = match &landmark.point {
            Point::Log(text) | Point::Named(text) => {
                campaign.observe.weights.iter().find(|(pattern, _)| matches(pattern, text))
            }
            Point::Io { .. } => None,
        };
        let rarity = (f64::from(RARE) / f64::from(total)).sqrt().clamp(ROUTINE, 0.75);
        let rarity =
            if matches!(landmark.point, Point::Io { .. }) { rarity } else { rarity / 0.75 };
        let anchor = seen
            .step
            .and_then(|index| feedback.applied[index].as_ref())
            .map(|step| if step.ended <= seen.at { (true, step.ended) } else { (false, step.at) });
        let Situation { role, others, outdated, behind, recovering, under, .. } = &seen.situation;
        InjectionPoint {
            mark,
            place: key((&landmark, role, seen.situation.dirty.then_some(under))),
            state: key((role, others, outdated, behind, recovering, under.is_some())),
            part: key((role, outdated, behind, recovering, under.is_some())),
            weight: declared.map_or(rarity, |(_, weight)| f64::from(*weight) / 1_000.0),
            count: total,
            typical: f64::from(seen.count) / f64::from(alike[&(mark, role, seen.step)]),
            seen: seen.clone(),
            exact: exact[seen.landmark].clone(),
            landmark,
            anchor,
        }
    };
    sightings.iter().map(point).map(Rc::new).collect()
}
