//! The evaluation of the campaigns that have tested a binary or a branch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use faultgate_corpus::Digest;
use faultgate_policies::Verdict;
use serde::Serialize;

use super::supersede::PassingCampaign;
use super::verifier::PolicyVerifier;
use crate::campaign::Campaign;
use crate::config::Repository;
use crate::error::Result;
use crate::file_name::file_name;
use crate::queue::key;
use crate::store::Store;
use crate::{Repo, github};

/// How many of a repository's latest campaigns, of all lines, the trends and the badge look at.
pub const RECENT_CAMPAIGNS: usize = 1_000;

/// `PassCriterion` is what a campaign has to do to count as a pass.
#[derive(Clone, Copy, PartialEq)]
pub enum PassCriterion {
    /// Ship under the verifier's policy, as a deployment has to.
    Deployment,
    /// Ship under the policy that it ran under, with nothing left out.
    OwnPolicy,
}

/// `Severity` orders the evidence on one campaign file. The most severe evidence decides for that
/// file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Unknown,
    Pass,
    /// A block was lifted by a campaign that does not meet the criterion. No earlier pass counts.
    Withdrawn,
    Block,
}

/// `Evidence` is what one campaign says about its binaries.
#[derive(Clone, Serialize)]
pub struct Evidence {
    pub campaign: u64,
    pub verdict: Verdict,
    pub problems: Vec<String>,
    pub reasons: Option<Vec<String>>,
    #[serde(skip)]
    pub severity: Severity,
    #[serde(skip)]
    pub of: Arc<Campaign>,
}

/// `Evaluator` answers one request's questions about a repository, and remembers each binary's
/// evidence.
pub struct Evaluator<'a> {
    store: &'a Store,
    repo: &'a Repo,
    settings: &'a Repository,
    criterion: PassCriterion,
    verifier: PolicyVerifier<'a>,
    known: BTreeMap<Digest, Vec<Evidence>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        store: &'a Store,
        repo: &'a Repo,
        settings: &'a Repository,
        criterion: PassCriterion,
        verifier: PolicyVerifier<'a>,
    ) -> Self {
        Self { store, repo, settings, criterion, verifier, known: BTreeMap::new() }
    }

    /// Returns the evidence on a binary that still counts, the newest first.
    pub async fn current_evidence(&mut self, binary: Digest) -> Result<&[Evidence]> {
        if !self.known.contains_key(&binary) {
            let all = self.collect_evidence(binary).await?;
            self.known.insert(binary, all);
        }
        Ok(&self.known[&binary])
    }

    async fn collect_evidence(&self, binary: Digest) -> Result<Vec<Evidence>> {
        let (store, mut all, mut passes) = (self.store, Vec::new(), Vec::<PassingCampaign>::new());
        let joined = store.get(key::JOINED)?.unwrap_or(0);
        for pair in store.scan(&key::tested(self.repo, binary)).rev().collect::<Vec<_>>() {
            let campaign = Arc::new(store.campaign(pair?.1)?);
            let later = passes.iter().filter(|it| it.supersedes(&campaign, self.settings, joined));
            let later = later.max_by_key(|pass| pass.deploys);
            if later.is_some_and(|pass| self.criterion == PassCriterion::OwnPolicy || pass.deploys)
                || !self.settings.gates(&campaign.request.line)
            {
                continue;
            }
            let (mut evidence, pass) = self.evaluate(campaign).await?;
            if let Some(PassingCampaign { campaign, .. }) =
                later.filter(|_| evidence.severity == Severity::Block)
            {
                (evidence.verdict, evidence.severity) = (Verdict::Undecided, Severity::Withdrawn);
                evidence.problems.push(format!(
                    "campaign {} has lifted this block, but does not meet this policy",
                    campaign.id
                ));
            }
            all.push(evidence);
            passes.extend(pass);
        }
        Ok(all)
    }

    async fn evaluate(
        &self,
        campaign: Arc<Campaign>,
    ) -> Result<(Evidence, Option<PassingCampaign>)> {
        let verified = self.verifier.verify(&campaign).await?;
        let own = campaign.result.as_ref().map(|result| result.verdict);
        // One that has no plan does not say whether it is about this binary.
        let mut unplanned = Vec::new();
        for other in github::siblings(self.store, &campaign)? {
            if self.store.campaign(other)?.plan.is_none() {
                unplanned.push(format!("campaign {other} of the same commit has not been planned"));
            }
        }
        let blocks = verified.verdict == Some(Verdict::Block)
            || own == Some(Verdict::Block)
                && (self.criterion == PassCriterion::OwnPolicy || !verified.valid);
        let could_pass = !blocks && unplanned.is_empty();
        let deploys = could_pass && verified.passed;
        let is_whole = could_pass
            && verified.valid
            && own == Some(Verdict::Ship)
            && verified.shortfalls.is_empty();
        let (verdict, severity) = match self.criterion {
            _ if blocks => (Verdict::Block, Severity::Block),
            PassCriterion::Deployment if deploys => (Verdict::Ship, Severity::Pass),
            PassCriterion::OwnPolicy if is_whole || deploys => (Verdict::Ship, Severity::Pass),
            _ => (Verdict::Undecided, Severity::Unknown),
        };
        // Whoever chooses the seed can choose one that misses the bug.
        let pass = (deploys || is_whole && verified.signed.seed_derived).then(|| PassingCampaign {
            campaign: campaign.clone(),
            deploys,
            held: verified.signed.metrics.held.clone(),
        });
        let (problems, reasons) = match self.criterion {
            PassCriterion::OwnPolicy if verified.valid && !blocks => (&verified.shortfalls, None),
            _ => (&verified.problems, verified.reasons.clone()),
        };
        let problems = [&problems[..], &unplanned].concat();
        Ok((
            Evidence { campaign: campaign.id, verdict, problems, reasons, severity, of: campaign },
            pass,
        ))
    }

    /// Returns the evidence that overrides a campaign's own verdict of `ship` on the pages, if any.
    ///
    /// A block counts if it is on the same binaries, or if it came earlier on the same line and
    /// shares one. Otherwise a client that never changes would carry a block to every build of the
    /// server. A pull request keeps its own verdict, as it may be the repair.
    pub async fn objection(&mut self, campaign: &Campaign) -> Result<Option<Evidence>> {
        let Campaign { request, result, .. } = campaign;
        let ships = result.as_ref().is_some_and(|result| result.verdict == Verdict::Ship);
        if !ships || request.line.starts_with("pull/") {
            return Ok(None);
        }
        if let Some(block) = self.block_on(campaign).await? {
            return Ok(Some(block));
        } else if !self.settings.gates(&request.line) {
            return Ok(None);
        }
        let (own, _) = self.evaluate(campaign.clone().into()).await?;
        Ok(Some(own).filter(|own| own.verdict != Verdict::Ship))
    }

    async fn block_on(&mut self, campaign: &Campaign) -> Result<Option<Evidence>> {
        let concerns = |Evidence { severity, of, .. }: &&Evidence| {
            *severity == Severity::Block
                && (of.binaries() == campaign.binaries()
                    || of.request.line == campaign.request.line && of.id < campaign.id)
        };
        for binary in campaign.binaries() {
            if let Some(block) = self.current_evidence(binary).await?.iter().find(concerns) {
                return Ok(Some(block.clone()));
            }
        }
        Ok(None)
    }

    /// Returns the verdict on the first gated branch, from the latest campaign of each configured
    /// campaign file. The branch's very latest campaign can block too, whatever its file. Unless the
    /// repository `is_listed` in the configuration, every file that has run on the branch counts.
    pub async fn branch(&mut self, is_listed: bool) -> Result<Branch> {
        let (store, name) = (self.store, self.settings.branches[0].clone());
        let line = format!("branch/{name}");
        let ids = store.scan(&key::listed(self.repo)).rev().take(RECENT_CAMPAIGNS);
        let mut ended = ids.map(|pair| store.campaign(pair?.1)).collect::<Result<Vec<_>>>()?;
        ended.retain(|it| it.request.line == line && it.result.is_some());
        // A file that was only mistyped has no plan, and must not keep the badge undecided for ever.
        let planned = ended.iter().enumerate().filter(|(age, it)| *age == 0 || it.plan.is_some());
        let mut wanted: BTreeSet<_> = match is_listed || ended.is_empty() {
            true => self.settings.campaigns.iter().map(|it| file_name(it)).collect(),
            false => planned.map(|(_, it)| it.request.file()).collect(),
        };
        // However many campaigns have followed, a file that once ran here is not forgotten.
        for pair in store.scan::<u64>(&key::latest(self.repo, &line, "")).filter(|_| !is_listed) {
            wanted.insert(pair?.0);
        }
        let (mut verdicts, mut objections, mut files) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_latest = true;
        for campaign in ended {
            let Some(result) = &campaign.result else { continue };
            let objection = if wanted.remove(&campaign.request.file()) {
                verdicts.push(result.verdict);
                files.push((campaign.request.file(), campaign.id, result.verdict));
                match result.verdict {
                    Verdict::Undecided => self.block_on(&campaign).await?,
                    _ => self.objection(&campaign).await?,
                }
            } else if is_latest {
                self.block_on(&campaign).await?
            } else {
                None
            };
            verdicts.extend(objection.iter().map(|it| it.verdict));
            objections.extend(objection);
            is_latest = false;
            if wanted.is_empty() {
                break;
            }
        }
        objections.dedup_by_key(|it| it.campaign);
        let verdict = match () {
            () if verdicts.contains(&Verdict::Block) => "block",
            () if verdicts.contains(&Verdict::Undecided) => "undecided",
            () if !wanted.is_empty() => "untested",
            () => "ship",
        };
        Ok(Branch { name, verdict, files, objections, missing: wanted })
    }

    /// Verifies several bundles at a time, ahead of the questions about them.
    pub async fn prepare(&self, campaigns: &[Campaign]) -> Result<()> {
        let gated = campaigns.iter().filter(|it| self.settings.gates(&it.request.line));
        futures_util::future::try_join_all(gated.map(|it| self.verifier.verify(it))).await.map(drop)
    }

    /// Returns the chance of a break with waived and inherited breaks counted. It reads the bundle
    /// if the stored outcome lacks that figure.
    pub async fn whole_p(&self, campaign: &Campaign) -> Result<Option<f64>> {
        match campaign.result.as_ref().and_then(|result| result.whole_p()) {
            Some(p) => Ok(Some(p)),
            None => Ok(self.verifier.verify(campaign).await?.signed.metrics.p_with_pardoned),
        }
    }
}

/// `Branch` is the verdict on a branch, as the pages and the badge show it.
#[derive(Serialize)]
pub struct Branch {
    name: String,
    pub verdict: &'static str,
    /// Each campaign file that counts, with its latest campaign and that one's own verdict.
    files: Vec<(String, u64, Verdict)>,
    /// The evidence that makes the verdict worse than the campaigns' own verdicts.
    objections: Vec<Evidence>,
    /// The campaign files that have no result on it.
    missing: BTreeSet<String>,
}
