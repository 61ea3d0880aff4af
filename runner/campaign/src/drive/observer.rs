//! What a run shows the search: the points that nodes pass, and the situations they pass them in.
//!
//! It only looks. Its draws come from a generator of its own, so the run is the same without it.

use std::collections::hash_map::Entry;

use faultgate_corpus::feedback::{Applied, Feedback, Landmark, Sighting, Situation, template};
use faultgate_corpus::history::EventKind;
use faultgate_corpus::point::{Point, matches};
use faultgate_corpus::scenario::{Edge, IoKind, Scenario};
use faultgate_corpus::{NodeId, Rng, VirtualTime};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Driver;
use super::nemesis::Progress;

/// How long a node is taken to recover after its fault has ended.
const RECOVERY: VirtualTime = VirtualTime::from_secs(2);
/// A commit index this far below the highest is no mere message in flight.
const LAG: u64 = 8;
/// The most templates, landmarks and sightings of one run. Text without numbers may never repeat.
const MOST: usize = 4_096;

pub struct Observer {
    feedback: Feedback,
    rng: Rng,
    nodes: Vec<Seen>,
    /// How many of the run's observations `nodes` reflects.
    statuses: usize,
    since: VirtualTime,
    landmarks: FxHashMap<Landmark, usize>,
    sightings: FxHashMap<(usize, Situation), usize>,
}

/// What has been seen of one node.
#[derive(Default)]
struct Seen {
    role: Option<String>,
    term: Option<u64>,
    commit: Option<u64>,
    /// Its role or term has changed since its last point.
    changed: bool,
    unsynced: FxHashSet<String>,
    last_io: Option<Point<'static>>,
    /// When a point last fitted each pattern.
    fitted: FxHashMap<Point<'static>, VirtualTime>,
}

impl Observer {
    pub fn new(scenario: &Scenario, nodes: u8) -> Self {
        Self {
            feedback: Feedback::default(),
            rng: Rng::new(scenario.seed.derive("observer", 0)),
            nodes: (0..nodes).map(|_| Seen::default()).collect(),
            statuses: 0,
            since: VirtualTime::ZERO,
            landmarks: FxHashMap::default(),
            sightings: FxHashMap::default(),
        }
    }

    fn note(&mut self, landmark: Landmark, mut sighting: Sighting) {
        let Feedback { landmarks, sightings, .. } = &mut self.feedback;
        let full = sightings.len() == MOST;
        sighting.landmark = match self.landmarks.entry(landmark) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(_) if full => return,
            Entry::Vacant(new) => {
                landmarks.push(new.key().clone());
                *new.insert(landmarks.len() - 1)
            }
        };
        match self.sightings.entry((sighting.landmark, sighting.situation.clone())) {
            Entry::Occupied(known) => {
                let kept = &mut sightings[*known.get()];
                kept.count += 1;
                if self.rng.chance(1, kept.count.into()) {
                    *kept = Sighting { count: kept.count, ..sighting };
                }
            }
            Entry::Vacant(_) if full => {}
            Entry::Vacant(new) => {
                new.insert(sightings.len());
                sightings.push(sighting);
            }
        }
    }
}

impl Seen {
    /// Follows an I/O point, and says whether the last call was of the same sort.
    fn follow(&mut self, point: &Point, pattern: &Point<'static>) -> bool {
        let Point::Io { edge: Edge::After, op, file, .. } = point else { return false };
        match (op, file) {
            (IoKind::Write, Some(file)) => drop(self.unsynced.insert(file.to_string())),
            (IoKind::Sync, Some(file)) => drop(self.unsynced.remove(&**file)),
            _ => {}
        }
        self.last_io.replace(pattern.clone()).is_some_and(|last| last == *pattern) && file.is_some()
    }

    /// When a point last fitted the pattern, which now one does again.
    fn fit(&mut self, pattern: &Point<'static>, now: VirtualTime) -> Option<VirtualTime> {
        // A pattern without a message type fits typed messages too.
        if let &Point::Io { edge, op, message: Some(_), .. } = pattern {
            self.fitted.insert(Point::Io { edge, op, file: None, message: None }, now);
        }
        self.fitted.insert(pattern.clone(), now)
    }
}

impl Driver<'_> {
    pub(super) fn observe(&mut self, node: NodeId, point: &Point) {
        let Some(mut observer) = self.observer.take() else { return };
        self.observe_with(&mut observer, node, point);
        self.observer = Some(observer);
    }

    fn observe_with(&mut self, observer: &mut Observer, node: NodeId, point: &Point) {
        self.follow_statuses(observer);
        let seen = &mut observer.nodes[node.index()];
        let changed = std::mem::take(&mut seen.changed);
        let pattern = match point {
            Point::Io { edge, op, file, message } => Point::Io {
                edge: *edge,
                op: *op,
                file: file.as_deref().map(|file| template(file).into()),
                message: message.as_deref().map(|message| message.to_owned().into()),
            },
            Point::Named(name) => Point::Named(name.to_string().into()),
            Point::Log(line) => {
                let (text, logs) = (template(line), &mut observer.feedback.logs);
                if logs.len() < MOST && !logs.contains(&text) {
                    logs.insert(text.clone());
                }
                let mut weighed = self.campaign.observe.weights.keys();
                match weighed.find(|pattern| matches(pattern, line)) {
                    Some(pattern) => Point::Log(pattern.clone().into()),
                    None if changed => Point::Log(text.into()),
                    None => return,
                }
            }
        };
        let Some(since) = self.faulting_since else { return };
        let at = self.sim.now() - since;
        let again = seen.follow(point, &pattern);
        let clear_from =
            seen.fit(&pattern, at).map_or(VirtualTime::ZERO, |last| last + VirtualTime(1));
        // A second point of one sort within one call cannot be told from the first by its time.
        if clear_from > at {
            return;
        }
        let on_disk = matches!(point, Point::Io { file: Some(_), .. });
        let site = on_disk.then(|| self.call_site()).flatten().map(|site| site.to_string());
        let (situation, step) = self.situation(observer, node);
        observer.since = since;
        observer.note(
            Landmark { point: pattern, site, again },
            Sighting { landmark: 0, situation, count: 1, node, at, clear_from, step },
        );
    }

    fn follow_statuses(&self, observer: &mut Observer) {
        let observations = &self.recorder.run.observations;
        for observation in &observations[observer.statuses..] {
            let status = &observation.status;
            let seen = &mut observer.nodes[status.node.index()];
            if status.role.is_some() && status.role != seen.role {
                (seen.role, seen.changed) = (status.role.clone(), true);
            }
            seen.changed |= status.term > seen.term;
            seen.term = status.term.max(seen.term);
            seen.commit = status.commit.or(seen.commit);
        }
        observer.statuses = observations.len();
        for (seen, node) in observer.nodes.iter_mut().zip(&self.nodes) {
            if node.guest.is_none() {
                (seen.role, seen.last_io) = (None, None);
                seen.unsynced.clear();
            }
        }
    }

    /// With the step that last changed anything, if that was lately.
    fn situation(&self, observer: &Observer, id: NodeId) -> (Situation, Option<usize>) {
        let (now, seen) = (self.sim.now(), &observer.nodes[id.index()]);
        let all = || observer.nodes.iter();
        let (term, commit) = (all().map(|n| n.term).max(), all().map(|n| n.commit).max());
        let peers = || (0..).zip(&self.nodes).filter(|(index, _)| *index != id.index());
        let mut others: Vec<_> = peers()
            .filter_map(|(index, node)| {
                Some((node.role.clone()?, Some(observer.nodes[index].term) == term))
            })
            .collect();
        others.sort();
        let node = &self.nodes[id.index()];
        let down = peers().filter(|(_, node)| node.is_down()).count();
        let mut situation = Situation {
            role: node.role.clone(),
            others,
            outdated: Some(seen.term) < term,
            behind: seen.commit.zip(commit.flatten()).is_some_and(|(own, most)| own + LAG < most),
            dirty: !seen.unsynced.is_empty(),
            may_stop: node.holds == 0 && down < self.campaign.faults.max_down as usize,
            ..Situation::default()
        };
        let mut latest = None;
        for (index, (progress, step)) in self.steps.iter().zip(&self.scenario.steps).enumerate() {
            let Some(moment) = progress.ended.or(progress.applied) else { continue };
            if progress.ended.is_some_and(|ended| ended + RECOVERY < now) {
                continue;
            }
            latest = latest.max(Some((moment, index)));
            match progress.ended {
                _ if !progress.nodes.contains(&id) => {}
                Some(_) => situation.recovering = true,
                None => situation.under = Some(step.fault.kind()),
            }
        }
        (situation, latest.map(|(_, index)| index))
    }

    pub(super) fn take_feedback(&mut self) -> Option<Feedback> {
        let Observer { mut feedback, since, .. } = self.observer.take()?;
        feedback.code = self.code.reached(&self.sim);
        feedback.sightings.sort_by_key(|sighting| sighting.at);
        let applied = |step: &Progress| {
            let (at, ended) = (step.applied? - since, step.ended.unwrap_or(VirtualTime::NEVER));
            Some(Applied {
                at,
                ended: ended - since,
                role: step.nodes.first().and_then(|node| step.roles.get(node)).cloned(),
            })
        };
        feedback.applied = self.steps.iter().map(applied).collect();
        let history = self.recorder.run.history.iter();
        feedback.unknown = history.filter(|event| event.kind == EventKind::Info).count() as u32;
        Some(feedback)
    }
}
