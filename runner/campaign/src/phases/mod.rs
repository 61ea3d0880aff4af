//! A whole campaign: replay, estimate, cover and search, then the account of what they found.

mod account;
mod journal;
mod schedule;
mod voyage;

use std::path::Path;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::record::{Facts, Fingerprint, Record, Slot};
use faultgate_corpus::search::Strategy;
use faultgate_corpus::{Digest, Seed};
use faultgate_policies::{Budget, Decision, Plan, Policy, decide, plan};
use faultgate_search::Brief;
use faultgate_sim::Abort;

pub use self::account::{Account, Coverage};
use self::journal::Journal;
use self::schedule::{Ran, Schedule};
use crate::{Corpus, Image, Replays, SetupError, Source};

/// What a campaign is asked to do.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub campaign: &'a Campaign,
    pub image: &'a Image,
    pub fingerprint: &'a Fingerprint,
    pub policy: &'a Policy,
    pub seed: Seed,
    pub budget: Budget,
    pub strategy: Strategy,
    pub fail_fast: bool,
    /// Scenarios for shrinking each finding and hazard.
    pub shrink: u32,
    pub jobs: usize,
    pub corpus: &'a Path,
}

impl<'a> Order<'a> {
    fn source(self, origin: Digest) -> Source<'a> {
        let Self { campaign, image, fingerprint, .. } = self;
        Source { campaign, subjects: &image.subjects, fingerprint, origin }
    }
}

/// What a campaign says while it runs.
pub enum Report<'a> {
    /// A scenario's result, whether new or from the journal.
    Ran(&'a Facts),
    /// A sentence for the user.
    Note(String),
}

/// Why a campaign stopped before its plan was done.
#[derive(Debug)]
pub struct Halt {
    pub slot: Slot,
    pub abort: Abort,
}

pub struct Outcome {
    /// With the replay and search phases.
    pub plan: Plan,
    pub records: Vec<Record>,
    pub decision: Decision,
    pub halt: Option<Halt>,
    pub account: Account,
}

/// A campaign that is ready to run.
pub struct Phases<'a> {
    order: Order<'a>,
    /// Names this run in the corpus, where it ignores what it has itself added.
    origin: Digest,
    corpus: Corpus,
    plan: Plan,
    left_out: Vec<(String, String)>,
    journal: std::io::Result<Journal>,
}

impl<'a> Phases<'a> {
    pub fn prepare(order: Order<'a>) -> Result<Self, SetupError> {
        let Order { campaign, image, policy, seed, budget, strategy, .. } = order;
        let mut plan = plan(campaign, policy, seed, budget)
            .map_err(|error| SetupError::BadInput(error.to_string()))?;
        let origin = Digest::of_json(&(&image.subjects, campaign, policy, seed, budget, strategy));
        let corpus = Corpus::open(order.corpus, campaign)?;
        let Replays { entries, left_out } = corpus.replays(order.source(origin));
        plan.recall(entries, corpus.model().without(origin));
        let journal = Journal::open(Digest::of_json(&(origin, order.fingerprint)));
        Ok(Self { order, origin, corpus, plan, left_out: left_out.into_iter().collect(), journal })
    }

    /// The most scenarios that will get a record.
    pub fn size(&self) -> usize {
        self.plan.len() + self.plan.search_budget() as usize
    }

    /// Also adds to the corpus. A halt before any record, or for want of a program, is an error.
    pub fn run(&self, mut report: impl FnMut(Report)) -> Result<Outcome, Halt> {
        let Order { campaign, policy, strategy, seed, .. } = self.order;
        match self.journal.as_ref().map(Journal::inherited) {
            Ok(0) => {}
            Ok(count) => report(Report::Note(format!(
                "resuming: an earlier run of this campaign finished {count} scenarios"
            ))),
            Err(error) => report(Report::Note(format!(
                "this run cannot be resumed, as its journal cannot be opened: {error}"
            ))),
        }
        let brief = Brief {
            campaign,
            strategy,
            seed,
            budget: self.plan.search_budget(),
            model: self.plan.model(),
            seeds: &self.corpus.seeds(campaign, self.origin),
            origin: self.origin,
        };
        let Ran { plan, records, harvests, mut halt } =
            Schedule::run(self, brief, &mut |facts| report(Report::Ran(facts)));
        let fatal =
            |halt: &mut Halt| records.is_empty() || matches!(halt.abort, Abort::CannotStart(_));
        if let Some(halt) = halt.take_if(fatal) {
            return Err(halt);
        }
        let decision = decide(campaign, policy, &plan, &records);
        let mut outcome = Outcome { plan, records, decision, halt, account: Account::default() };
        outcome.account = self.account(&outcome, harvests, &mut |note| report(Report::Note(note)));
        Ok(outcome)
    }

    /// For when the evidence is safe: the same command will then run every scenario anew.
    pub fn finish(self) {
        self.journal.into_iter().for_each(Journal::remove);
    }
}
