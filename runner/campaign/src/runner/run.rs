//! These methods run a whole campaign, or one shard of it.

use faultgate_corpus::entry::Signature;
use faultgate_corpus::record::{Facts, Phase, Record, Slot};
use faultgate_policies::{counts_as_finding, decide};
use faultgate_search::SearchConfig;
use faultgate_sim::Abort;

use super::schedule::{Schedule, ScheduleResult};
use super::{CampaignRunner, Note};
use crate::artifacts::Artifacts;
use crate::inputs::RunInputs;
use crate::journal::Journal;
use crate::result::{CampaignResult, Halt};
use crate::shard_break::ShardBreak;

/// A `ProgressEvent` is something that a running campaign reports to its caller.
pub enum ProgressEvent<'a> {
    /// A scenario's result, whether new or from the journal.
    Ran(Slot, &'a Facts),
    /// A sentence for the user.
    Note(String),
}

/// A `ShardSummary` counts the scenarios of one shard.
pub struct ShardSummary {
    pub scenarios: usize,
    /// Apart from the controls'.
    pub breaks: Vec<ShardBreak>,
    /// The scenarios with a finding that is not waived.
    pub findings: usize,
}

impl CampaignRunner<'_> {
    /// Runs the campaign, decides, and updates the corpus. A halt is normally part of the result.
    /// It is an error only if there is no record yet, a program could not start, or a shard failed
    /// its audit.
    pub fn run(&self, mut report: impl FnMut(ProgressEvent)) -> Result<CampaignResult, Halt> {
        let RunInputs { campaign, policy, context, .. } = self.inputs;
        let ScheduleResult { results, search_results, opened, snapshots, mut halt } =
            self.run_scenarios(&mut report);
        let fatal = |halt: &mut Halt| {
            results.records.is_empty()
                || self.caught().is_some()
                || matches!(halt.abort, Abort::CannotStart(_))
        };
        if let Some(halt) = halt.take_if(fatal) {
            return Err(halt);
        }
        let decision = decide(campaign, policy, &self.plan, &results, context);
        let artifacts = Artifacts {
            opened,
            snapshots,
            unlearned: self.unlearned.clone(),
            ..Artifacts::default()
        };
        let (plan, context) = (self.plan.clone(), context.clone());
        let mut result = CampaignResult { plan, results, context, decision, halt, artifacts };
        let note: Note = &mut |note| report(ProgressEvent::Note(note));
        self.repeat_controls(&mut result);
        let second_runs = self.confirm_search_breaks(&mut result);
        self.replay_shard_breaks(&mut result, note);
        self.shrink(&mut result, self.inputs.shrink, note);
        self.replay_known_findings(&mut result, note);
        // Deciding again may have made new groups, or given one another example.
        self.shrink(&mut result, 0, note);
        // The comparison may change an example too: it prefers a scenario that the base survives.
        self.compare_with_base(&mut result, note);
        self.shrink(&mut result, self.inputs.shrink, note);
        self.keep_details(&mut result, second_runs);
        self.find_causes(&mut result, note);
        self.explain_findings(&mut result, note);
        let (observed, seeds) = self.collect_search_results(&mut result, search_results, note);
        if let Err(error) = self.update_corpus(&mut result, &seeds, observed, note) {
            note(format!("the corpus was not brought up to date: {error}"));
        }
        self.decide_again(&mut result);
        Ok(result)
    }

    pub fn run_shard(&self, mut report: impl FnMut(ProgressEvent)) -> Result<ShardSummary, Halt> {
        let ScheduleResult { results, halt, snapshots, .. } = self.run_scenarios(&mut report);
        if snapshots.failed > 0 {
            report(ProgressEvent::Note(format!("snapshots: {snapshots}")));
        }
        let RunInputs { campaign, policy, .. } = self.inputs;
        let mut summary =
            ShardSummary { scenarios: results.records.len(), breaks: Vec::new(), findings: 0 };
        for Record { slot, facts, .. } in &results.records {
            let scenario = results.scenario(&self.plan, *slot);
            let Some(scenario) = scenario.filter(|_| slot.phase != Phase::Control) else {
                continue;
            };
            summary.findings += usize::from(self.blocks(scenario, facts));
            for signature in facts.breaks().map(Signature::of) {
                let blocks = counts_as_finding((campaign, policy), (scenario, facts), &signature);
                if !summary.breaks.iter().any(|it| it.signature == signature && it.blocks == blocks)
                {
                    let (scenario, fired) = (scenario.clone(), facts.fired.clone());
                    summary.breaks.push(ShardBreak {
                        slot: *slot,
                        signature,
                        blocks,
                        scenario,
                        fired,
                    });
                }
            }
        }
        halt.map_or(Ok(summary), Err)
    }

    fn run_scenarios(&self, report: &mut impl FnMut(ProgressEvent)) -> ScheduleResult {
        let RunInputs { campaign, strategy, seed, .. } = self.inputs;
        match self.journal.as_ref().map(Journal::earlier_results) {
            Ok(0) => {}
            Ok(count) => report(ProgressEvent::Note(format!(
                "resuming: an earlier run of this campaign finished {count} scenarios"
            ))),
            Err(error) => report(ProgressEvent::Note(format!(
                "this run cannot be resumed, as its journal cannot be opened: {error}"
            ))),
        }
        let search_config = SearchConfig {
            campaign,
            strategy,
            seed,
            budget: self.plan.search_budget(),
            model: &self.initial.model.merged(),
            seeds: &self.corpus.seeds(campaign, self.origin),
            origin: self.origin,
        };
        Schedule::run(self, search_config, &mut |slot, facts| {
            report(ProgressEvent::Ran(slot, facts))
        })
    }
}
