//! These methods collect what a campaign has learned, and store it in the corpus for later
//! campaigns.

use std::collections::BTreeSet;

use faultgate_corpus::model::Model;
use faultgate_corpus::record::Phase;
use faultgate_corpus::scenario::Scenario;
use faultgate_image::{CodeMap, SetupError};
use faultgate_policies::ReplayStatus;
use faultgate_search::{Covered, SearchResult};

use super::{CampaignRunner, Note};
use crate::corpus::{Insertion, NewEntry};
use crate::coverage::Coverage;
use crate::result::CampaignResult;

impl CampaignRunner<'_> {
    /// Adds the islands' coverage and observations to `result`. Returns the observations and the
    /// seeds, for the corpus.
    pub(super) fn collect_search_results(
        &self,
        result: &mut CampaignResult,
        search_results: Vec<SearchResult>,
        note: Note,
    ) -> (Model, Vec<Scenario>) {
        let (mut covered, mut observed, mut seeds) = (BTreeSet::new(), Model::default(), vec![]);
        for found in search_results {
            covered.extend(found.coverage);
            result.artifacts.growth.push(found.growth);
            observed.absorb(found.model);
            seeds.extend(found.seeds);
        }
        let map = (covered.iter().any(|item| matches!(item, Covered::Code(_))))
            .then(|| CodeMap::of(self.inputs.campaign, self.inputs.image))
            .and_then(|map| map.map_err(|e| note(format!("cannot name functions: {e}"))).ok());
        let coverage = Coverage::named(covered, map.as_ref());
        let (frontier, counts) = coverage.merge_into_frontier(self.corpus.frontier(), map.as_ref());
        (result.artifacts.coverage, result.artifacts.frontier) = (coverage, frontier);
        result.results.coverage = counts;
        result.artifacts.model = result.results.model.merged();
        result.artifacts.model.absorb(observed.clone());
        (observed, seeds)
    }

    /// Adds the findings, seeds, observations and coverage to the corpus, and retires stale seeds.
    pub(super) fn update_corpus(
        &self,
        CampaignResult { decision, artifacts, .. }: &mut CampaignResult,
        seeds: &[Scenario],
        observed: Model,
        note: Note,
    ) -> Result<(), SetupError> {
        let (corpus, origin) = (&self.corpus, self.origin);
        let source = self.inputs.source(origin);
        for group in decision.findings.iter().chain(&decision.hazards) {
            // What this run added to the replay phase says nothing of other builds' entries.
            let replayed = group.first.phase == Phase::Replay
                && self.initial.scenario(&self.plan, group.first).is_some();
            let first = artifacts.reduction(group).map(|(_, reduced)| reduced);
            let all = first.into_iter().chain(artifacts.causes_of(group).map(|it| &it.reduced));
            for reduced in all.filter(|it| self.is_finding(it)) {
                if let Insertion::New(id) =
                    corpus.add_within_caps(source, NewEntry::Finding { reduced, replayed })?
                {
                    note(format!("later campaigns will replay {}", corpus.path(&id).display()));
                }
            }
        }
        // A seed that showed nothing may owe that to this build alone.
        let stale = decision.replays.iter().filter(|it| it.status == ReplayStatus::Stale);
        for replay in stale.filter(|replay| !replay.finding) {
            let Some(why) = replay.status.doubt() else { continue };
            let entry = corpus.change(&replay.name, |entry| {
                // An altered seed may be a finding in disguise.
                if entry.is_live() && entry.check(source.signer).is_ok() {
                    entry.retire(why, Some(origin), source.signer);
                }
                Ok(())
            })?;
            if !entry.is_live() {
                note(format!("retired the seed {}, which is {why}", replay.name));
            }
        }
        for seed in seeds {
            corpus.add_within_caps(source, NewEntry::Seed(seed))?;
        }
        artifacts.unlearned.extend(corpus.learn(source, observed)?);
        corpus.save_frontier(artifacts.frontier.clone(), source.signer)
    }
}
