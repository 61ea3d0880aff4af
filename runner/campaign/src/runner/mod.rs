//! The campaign runner takes a campaign from its inputs to a decision.
//!
//! This file prepares a run. `run` gives the order of the work: `schedule` runs the phases,
//! `recheck` runs what may still change the decision, `examples` shrinks the breaks, `causes`
//! explains them, `base` compares them with the base branch, and `learn` updates the corpus.

mod base;
mod causes;
mod examples;
mod learn;
mod recheck;
mod run;
mod schedule;

use std::path::{Path, PathBuf};

use faultgate_corpus::record::{Facts, Phase, Slot};
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::{Digest, Rng, Seed};
use faultgate_image::{IoContext, SetupError};
use faultgate_policies::{Plan, Planned, RunResults, decide, findings_in, plan};
use faultgate_search::island_budgets;

pub use self::run::{ProgressEvent, ShardSummary};
use crate::audit::Audit;
use crate::corpus::{Corpus, Replays};
use crate::inputs::RunInputs;
use crate::journal::Journal;
use crate::reduce::Reduced;
use crate::result::CampaignResult;
use crate::shard_break::ShardBreak;
use crate::shards::{Part, ShardAssignment};

/// A `Note` is a callback that shows a sentence to the user.
type Note<'a> = &'a mut dyn FnMut(String);

/// A `CampaignRunner` is a campaign that has been planned and is ready to run.
pub struct CampaignRunner<'a> {
    inputs: RunInputs<'a>,
    /// Names this command in the corpus. The entries that it added in an earlier run are ignored.
    origin: Digest,
    key: Digest,
    corpus: Corpus,
    unlearned: Vec<String>,
    plan: Plan,
    /// The results before any scenario has run. They hold only what the run takes from the corpus.
    initial: RunResults,
    /// The scenarios that are known from the start, in the order of their slots: the replay phase
    /// and the plan.
    scheduled: Vec<Planned>,
    journal: std::io::Result<Journal>,
    assignment: ShardAssignment,
    /// For a merge: each shard's results, if it has any.
    shards: Vec<Option<Journal>>,
    audit: Audit,
    /// For a merge: what broke in shards that ran on other machines.
    shard_breaks: Vec<ShardBreak>,
}

impl<'a> CampaignRunner<'a> {
    /// Makes the plan, and opens the corpus and the journal. It runs no scenario.
    pub fn prepare(inputs: RunInputs<'a>) -> Result<Self, SetupError> {
        let RunInputs { campaign, image, policy, seed, budget, strategy, .. } = inputs;
        let plan = plan(campaign, policy, seed, budget)
            .map_err(|error| SetupError::BadInput(error.to_string()))?;
        let origin = Digest::of_json(&(&image.subjects, campaign, policy, seed, budget, strategy));
        let mut corpus = Corpus::open(inputs.corpus, campaign)?;
        let unlearned =
            corpus.verify_signatures(&campaign.system.name, inputs.signer, inputs.logged);
        let Replays { entries, left_out } = corpus.replays(inputs.source(origin));
        let model = corpus.model().without(origin);
        let initial = RunResults { replayed: entries, left_out, model, ..RunResults::default() };
        let scheduled: Vec<_> = (initial.scenarios(&plan).into_iter())
            .map(|(slot, scenario)| Planned { slot, scenario: scenario.clone() })
            .collect();
        let (shard, files) = match inputs.part {
            Part::Whole => (None, &[][..]),
            Part::Shard { index, count } => (Some((index, count)), &[][..]),
            Part::Merge(files) => (None, files),
        };
        let key = inputs.key(&initial, &corpus, origin);
        let journal = Journal::open(Digest::of_json(&(key, shard)));
        let open = |file: &Option<PathBuf>| {
            file.clone().map(|file| Journal::at(file.clone()).at(&file)).transpose()
        };
        let shards = files.iter().map(open).collect::<Result<_, _>>()?;
        let assignment = ShardAssignment::new(&scheduled, &plan, inputs.part);
        Ok(Self {
            inputs,
            origin,
            key,
            corpus,
            unlearned,
            plan,
            initial,
            scheduled,
            journal,
            assignment,
            shards,
            audit: Audit::default(),
            shard_breaks: Vec::new(),
        })
    }

    /// Returns a digest of everything that can change the verdict on this machine.
    pub fn key(&self) -> Digest {
        self.key
    }

    /// Returns a digest of what the run takes from the corpus, on which all shards and their merge
    /// must agree. It covers only the first try of each entry, because the other tries follow from
    /// that one.
    pub fn corpus_digest(&self) -> Digest {
        let firsts: Vec<_> =
            self.initial.replayed.iter().map(|entry| entry.tries.first()).collect();
        let seeds = self.corpus.seeds(self.inputs.campaign, self.origin);
        Digest::of_json(&(
            self.origin,
            firsts,
            self.initial.replay_phase().count(),
            self.initial.model.merged(),
            seeds,
        ))
    }

    /// Whether a scenario is this process's to run or to look up.
    fn is_own(&self, slot: Slot, island: Option<usize>) -> bool {
        !matches!(self.inputs.part, Part::Shard { index, .. } if index != self.assignment.shard_of(slot, island))
    }

    /// Makes a merge run a sample of these shards' scenarios itself. `secret` picks the sample.
    pub fn audit(&mut self, shards: impl Iterator<Item = usize>, secret: Seed) {
        let mut rng = Rng::new(secret);
        for shard in shards {
            self.audit.add_shard(shard, self.assignment.planned_of(shard), &mut rng);
        }
    }

    /// Makes a merge look for these breaks again, if its own records lack them.
    pub fn expect_breaks(&mut self, breaks: impl Iterator<Item = ShardBreak>) {
        self.shard_breaks.extend(breaks);
    }

    /// Returns the shard that failed the audit, if one did.
    pub fn caught(&self) -> Option<usize> {
        self.audit.caught()
    }

    pub fn corpus(&self) -> &Corpus {
        &self.corpus
    }

    /// The most scenarios that the phases will run.
    pub fn size(&self) -> usize {
        let any = Slot { phase: Phase::Search, index: 0 };
        let islands = (0..).zip(island_budgets(self.plan.search_budget()));
        let searched =
            islands.filter(|(island, _)| self.is_own(any, Some(*island))).map(|(_, size)| size);
        let planned = self.scheduled.iter().filter(|planned| self.is_own(planned.slot, None));
        planned.count() + searched.sum::<u32>() as usize
    }

    /// Whether a run has a finding that no waiver covers.
    fn blocks(&self, scenario: &Scenario, facts: &Facts) -> bool {
        let RunInputs { campaign, context, .. } = self.inputs;
        findings_in(campaign, scenario, facts)
            .iter()
            .any(|it| !context.waives(&campaign.system.name, it))
    }

    fn is_finding(&self, Reduced { scenario, facts, signature, .. }: &Reduced) -> bool {
        findings_in(self.inputs.campaign, scenario, facts).contains(signature)
    }

    fn decide_again(&self, result: &mut CampaignResult) {
        let RunInputs { campaign, policy, .. } = self.inputs;
        result.decision = decide(campaign, policy, &result.plan, &result.results, &result.context);
    }

    /// Writes a shard's results to a file, for its merge. Gives the file's size.
    pub fn save_results(&self, to: &Path) -> std::io::Result<u64> {
        self.journal.as_ref().map_err(|error| std::io::Error::other(error.to_string()))?.copy(to)
    }

    /// Deletes the journal. Call it once the evidence is stored; the same command will then run
    /// every scenario again.
    pub fn finish(self) {
        self.journal.into_iter().for_each(Journal::remove);
    }
}
