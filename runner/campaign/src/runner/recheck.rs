//! These methods run the extra scenarios that can change the first decision. A control may have
//! missed by chance, a break may show only while the search watches the code, and a finding may be
//! known although no record holds it.

use faultgate_corpus::record::{Phase, Record};
use faultgate_policies::{
    Control, Decision, Group, ReplayEntry, Unconfirmed, counts_as_finding, findings_in,
};

use super::examples::SecondRuns;
use super::{CampaignRunner, Note};
use crate::corpus::Replays;
use crate::inputs::RunInputs;
use crate::result::CampaignResult;
use crate::shard_break::ShardBreak;
use crate::tries::tries;

impl CampaignRunner<'_> {
    /// Gives each control that has not broken all its invariants its further tries.
    pub(super) fn repeat_controls(&self, result: &mut CampaignResult) {
        while !result.ended_early() {
            let CampaignResult { plan, results, .. } = &*result;
            let record = |slot| results.records.iter().find(|record| record.slot == slot);
            let next = |(index, control): (usize, &Control)| {
                let tries: Vec<_> = plan.slots_of(index).map_while(record).collect();
                let is_met = control.is_met(tries.iter().map(|record| &record.facts));
                let slot = plan.slots_of(index).nth(tries.len()).filter(|_| !is_met)?;
                Some((slot, plan.scenario(slot)?))
            };
            let due: Vec<_> = plan.controls().iter().enumerate().filter_map(next).collect();
            if due.is_empty() {
                break;
            }
            let (slots, scenarios): (Vec<_>, Vec<_>) = due.into_iter().unzip();
            let runs = self.inputs.head().run_all(scenarios);
            result.add_runs(slots.into_iter().zip(runs));
            self.decide_again(result);
        }
    }

    /// Runs each group's example again unwatched. If a search break does not show, it is marked as
    /// unconfirmed and the group gets another example, until every example is confirmed.
    pub(super) fn confirm_search_breaks(&self, result: &mut CampaignResult) -> SecondRuns {
        let mut runs = SecondRuns::new();
        loop {
            self.run_again(result, &mut runs);
            let vanished = |group: &&Group| {
                group.example.phase == Phase::Search
                    && (runs[&group.example].as_ref()).is_ok_and(|again| {
                        !again.facts.has_stalled() && !group.signature().shows_in(&again.facts)
                    })
            };
            let groups = result.decision.findings.iter().chain(&result.decision.hazards);
            let unconfirmed: Vec<_> = (groups.filter(vanished))
                .map(|group| Unconfirmed { slot: group.example, signature: group.signature() })
                .collect();
            if unconfirmed.is_empty() {
                return runs;
            }
            result.results.unconfirmed.extend(unconfirmed);
            self.decide_again(result);
            let examples = result.decision.examples();
            runs.retain(|slot, _| examples.contains(slot));
        }
    }

    /// Extends the replay phase by the breaks of shards that the decision lacks. A finding that
    /// does not show again in nearby tries leaves the campaign undecided.
    pub(super) fn replay_shard_breaks(&self, result: &mut CampaignResult, note: Note) {
        let RunInputs { campaign, policy, context, base, .. } = self.inputs;
        for ShardBreak { slot, signature, blocks, scenario, fired } in &self.shard_breaks {
            let blocks = *blocks && !context.waives(&campaign.system.name, signature);
            let Decision { findings, hazards, .. } = &result.decision;
            let mut groups = findings.iter().chain(hazards.iter().filter(|_| !blocks));
            // A finding is inherited only if the base breaks in each of its scenarios.
            let digest = scenario.digest();
            let is_own = |it: &Record| it.scenario == digest && signature.shows_in(&it.facts);
            let is_known = groups.any(|group| group.signature() == *signature)
                && (base.is_none() || !blocks || result.results.records.iter().any(is_own));
            if is_known || result.ended_early() {
                continue;
            }
            note(format!("running {slot} again, which broke {} in a shard", signature.invariant));
            let (mut tries, mut runs) = (tries(campaign, scenario, fired, blocks), Vec::new());
            let looked = self.inputs.head().first_where(None, &tries, |facts| {
                let run = (&tries[runs.len()], facts);
                runs.push(Ok(facts.clone()));
                match blocks {
                    true => counts_as_finding((campaign, policy), run, signature),
                    false => signature.shows_in(facts),
                }
            });
            let is_missed = blocks && !matches!(looked, Ok(Some(_)));
            runs.extend(looked.err().map(Err));
            tries.truncate(runs.len());
            let entry = ReplayEntry {
                name: format!("{slot} of a shard"),
                finding: is_missed,
                signature: Some(signature.clone()),
                own: false,
                unfixed: is_missed,
                outdated: false,
                tries,
            };
            result.add_replay(entry, runs);
            self.decide_again(result);
        }
    }

    /// Extends the replay phase by the hazards that shrank to findings, and by the findings that
    /// this command made before and has now missed.
    pub(super) fn replay_known_findings(&self, result: &mut CampaignResult, note: Note) {
        // A campaign that ended early cannot ship.
        if result.ended_early() {
            return;
        }
        let campaign = self.inputs.campaign;
        for hazard in result.decision.hazards.clone() {
            let Some((_, reduced)) = result.artifacts.reduction(&hazard) else { continue };
            let (reduced, seen) = (reduced.clone(), result.finding_signatures());
            let found = findings_in(campaign, &reduced.scenario, &reduced.facts);
            if found.iter().all(|signature| seen.contains(signature)) {
                continue;
            }
            note(format!("a hazard shrank to a finding: {}", reduced.sentence));
            let name = format!("shrunk from {}", hazard.example);
            let tries = vec![reduced.scenario.clone()];
            let entry = ReplayEntry {
                name,
                finding: true,
                signature: Some(reduced.signature.clone()),
                own: true,
                unfixed: true,
                outdated: false,
                tries,
            };
            let slot = result.add_replay(entry, vec![Ok(reduced.facts.clone())]);
            result.artifacts.reduced.insert(slot, vec![reduced]);
            self.decide_again(result);
        }

        let missed =
            self.corpus.missed(self.inputs.source(self.origin), &result.finding_signatures());
        if missed == Replays::default() {
            return;
        }
        result.results.left_out.extend(missed.left_out);
        for entry in missed.entries {
            note(format!("replaying {}, which this command found before", entry.name));
            let runs = self.inputs.head().run_all(&entry.tries);
            result.add_replay(entry, runs);
        }
        self.decide_again(result);
    }
}
