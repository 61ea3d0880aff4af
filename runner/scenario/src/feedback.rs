//! Collects feedback for the search: the points that nodes pass, and their situations at the time.
//!
//! Collecting only looks. Its draws come from a generator of its own, so the run is the same
//! without it.

use faultgate_corpus::feedback::{
    Applied, Feedback, Landmark, RECOVERY, Sighting, Situation, template,
};
use faultgate_corpus::point::{Point, matches};
use faultgate_corpus::{NodeId, VirtualTime};

use crate::collector::{FeedbackCollector, key};
use crate::driver::Driver;
use crate::state::StepState;

/// A commit index this far below the highest is no mere message in flight.
const LAG: u64 = 8;
/// The most templates, landmarks and sightings of one run. Text without numbers may never repeat.
const MOST_ITEMS: usize = 4_096;

impl Driver<'_> {
    pub fn observe(&mut self, node: NodeId, point: &Point) {
        let Some(mut collector) = self.collector.take() else { return };
        self.follow_statuses(&mut collector);
        let changed = std::mem::take(&mut collector.nodes[node.index()].changed);
        if let Point::Log(line) = point {
            let text = template(line);
            let weighed = self.campaign.observe.weights.keys().find(|key| matches(key, line));
            let point = Point::Log(weighed.unwrap_or(&text).into());
            if changed || weighed.is_some() {
                self.record_sighting(&mut collector, node, &point);
            }
            // A trigger would count this line, though it is no landmark now.
            if let Some(since) = self.faulting_since {
                let after = self.sim.now() - since + VirtualTime(1);
                collector.nodes[node.index()].clear.insert(key(&point), after);
            }
            if collector.feedback.logs.len() < MOST_ITEMS {
                collector.feedback.logs.insert(text);
            }
        } else {
            self.record_sighting(&mut collector, node, point);
        }
        self.collector = Some(collector);
    }

    fn record_sighting(&mut self, collector: &mut FeedbackCollector, node: NodeId, point: &Point) {
        let Some(since) = self.faulting_since else { return };
        collector.since = since;
        if collector.feedback.sightings.len() == MOST_ITEMS {
            return;
        }
        let (at, pattern) = (self.sim.now() - since, collector.pattern(point));
        let seen = &mut collector.nodes[node.index()];
        let again = seen.follow(point, pattern);
        let [clear_from, _] = collector.patterns[pattern]
            .1
            .map(|pattern| seen.clear.insert(pattern, at + VirtualTime(1)).unwrap_or_default());
        // A second point of one sort within one call cannot be told from the first by its time.
        if clear_from > at {
            return;
        }
        let on_disk = matches!(point, Point::Io { file: Some(_), .. });
        let site = on_disk.then(|| self.code.call_site(&mut self.sim)).flatten();
        let (mut situation, step) = self.situation(collector, node);
        let latest = collector.latest_term;
        let peers = self.nodes.iter().zip(&collector.nodes).enumerate();
        let others = peers
            .filter(|(index, _)| *index != node.index())
            .filter_map(|(_, (peer, seen))| Some((peer.role.as_ref()?, seen.term == latest)));
        let role = &self.nodes[node.index()].role;
        let unordered =
            others.clone().map(key).fold(0, |sum, k| k.wrapping_mul(k).wrapping_add(sum));

        let Feedback { landmarks, sightings, .. } = &mut collector.feedback;
        let landmark =
            *collector.landmarks.entry(key((pattern, &site, again))).or_insert_with(|| {
                let (point, site) =
                    (collector.patterns[pattern].0.clone(), site.as_deref().map(Into::into));
                landmarks.push(Landmark { point, site, again });
                landmarks.len() - 1
            });
        let identity = key((landmark, &situation, role, unordered));
        let index = *collector.sightings.entry(identity).or_insert_with(|| {
            situation.role.clone_from(role);
            situation.others = others.map(|(role, current)| (role.clone(), current)).collect();
            situation.others.sort();
            sightings.push(Sighting { landmark, situation, count: 0, node, at, clear_from, step });
            sightings.len() - 1
        });
        let kept = &mut sightings[index];
        kept.count += 1;
        if collector.rng.chance(1, kept.count.into()) {
            (kept.node, kept.at, kept.clear_from, kept.step) = (node, at, clear_from, step);
        }
    }

    fn follow_statuses(&self, collector: &mut FeedbackCollector) {
        let observations = &self.recorder.run.observations;
        for observation in &observations[collector.statuses..] {
            let status = &observation.status;
            let seen = &mut collector.nodes[status.node.index()];
            if status.role.is_some() && status.role != seen.role || status.term > seen.term {
                seen.role = status.role.clone().or(seen.role.take());
                (seen.changed, seen.has_committed) = (true, false);
            } else if status.commit > seen.commit {
                seen.changed |= !std::mem::replace(&mut seen.has_committed, true);
            }
            seen.term = status.term.max(seen.term);
            collector.latest_term = status.term.max(collector.latest_term);
            seen.commit = status.commit.or(seen.commit);
        }
        collector.statuses = observations.len();
        for (seen, node) in collector.nodes.iter_mut().zip(&self.nodes) {
            if node.guest.is_none() {
                (seen.role, seen.last_io) = (None, None);
                seen.unsynced.clear();
            }
        }
    }

    /// A node's situation without the roles, and the step that last began or ended.
    fn situation(&self, collector: &FeedbackCollector, id: NodeId) -> (Situation, Option<usize>) {
        let (now, seen) = (self.sim.now(), &collector.nodes[id.index()]);
        let commit = collector.nodes.iter().filter_map(|seen| seen.commit).max();
        let mut situation = Situation {
            outdated: seen.term < collector.latest_term,
            behind: seen.commit.zip(commit).is_some_and(|(own, most)| own + LAG < most),
            dirty: !seen.unsynced.is_empty(),
            may_stop: self.may_stop(id, &[]),
            ..Situation::default()
        };
        let mut latest = None;
        for (index, (state, step)) in self.steps.iter().zip(&self.scenario.steps).enumerate() {
            let Some(moment) = state.ended.or(state.applied) else { continue };
            latest = latest.max(Some((moment, index)));
            match state.ended {
                _ if !state.nodes.contains(&id) => {}
                Some(ended) => situation.recovering |= now <= ended + RECOVERY,
                None => situation.under = Some(step.fault.kind()),
            }
        }
        (situation, latest.map(|(_, index)| index))
    }

    pub fn take_feedback(&mut self) -> Option<Feedback> {
        let FeedbackCollector { mut feedback, since, .. } = *self.collector.take()?;
        feedback.code = self.code.reached(&self.sim, &self.job.watch.as_ref()?.known_code);
        feedback.sightings.sort_by_key(|sighting| sighting.at);
        let applied = |step: &StepState| {
            let (at, ended) = (step.applied? - since, step.ended.unwrap_or(VirtualTime::NEVER));
            let node = *step.nodes.first()?;
            Some(Applied { at, ended: ended - since, node, role: step.roles.get(&node).cloned() })
        };
        feedback.applied = self.steps.iter().map(applied).collect();
        Some(feedback)
    }
}
