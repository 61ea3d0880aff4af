//! A work order: a campaign that the service has planned, for its runners and then its merge.

use std::collections::BTreeMap;

use faultgate_attest::{Role, TrustedKey};
use faultgate_campaign::Part;
use faultgate_corpus::Digest;
use faultgate_corpus::campaign::{Campaign, Subject};
use faultgate_corpus::entry::Entry;
use faultgate_evidence::bundle::{self, Commit};
use faultgate_evidence::log::Signed;
use faultgate_evidence::{Keys, Signer};
use faultgate_image::Image;
use faultgate_report::CliError;
use serde::{Deserialize, Serialize};

use crate::args::PathArgs;
use crate::run_signer::{LogState, RunSigner};
use crate::session::{Given, Prepared, Session};
use crate::spec::RunSpec;

/// `WorkOrder` is a planned campaign that the service hands to its runners. Only the build of
/// faultgate that wrote an order reads it, so it has no version.
#[derive(Serialize, Deserialize)]
pub struct WorkOrder {
    spec: RunSpec,
    pub subjects: Vec<Subject>,
    base: Option<(Campaign, Vec<Subject>)>,
    keys: Keys,
    /// The findings that only the log has, as their files.
    logged: BTreeMap<String, String>,
    commit: Option<Commit>,
    pub logs_corpus: bool,
}

impl Session<'_> {
    /// Runs and logs nothing.
    pub fn plan(&self, commit: Option<Commit>) -> Result<(WorkOrder, Planned), CliError> {
        let Self { spec, image, base, run_signer: RunSigner { signer, .. }, .. } = self;
        self.prepare(Part::Whole, |Prepared { runner, log_state, logged, seed, .. }| {
            let attempt = Signed::by(signer, self.attempt(seed, commit.as_ref(), None));
            let attempt = attempt.seal(signer, bundle::artifacts(&image.subjects));
            // What is measured on the base, or waits for an approver, is decided anew each time.
            let stands_alone = spec.policy.convergence_debt.is_none()
                && spec
                    .review
                    .as_ref()
                    .is_none_or(|review| review.edits.is_empty() && review.deployed.is_none());
            // The campaign's key has the recipe and the terms. These say what the evidence cites.
            let LogState { keys, configs, context: _ } = log_state;
            let configs = Vec::from_iter(configs.iter().map(|config| config.id));
            let inputs = (runner.key(), &spec.overrides, keys, configs, signer.key().public());
            let binaries = image.subjects.iter().filter(|subject| !subject.is_library());
            let planned = Planned {
                scenarios: runner.size() as u64,
                subjects: binaries.map(|subject| (subject.name.clone(), subject.sha256)).collect(),
                inputs: Digest::of_json(&inputs),
                stands_alone,
                commit: commit.as_ref().map(|commit| commit.id.clone()),
                attempt: String::from_utf8(attempt).map_err(CliError::undecided)?,
            };
            let order = WorkOrder {
                spec: spec.clone(),
                subjects: image.subjects.clone(),
                base: base
                    .as_ref()
                    .map(|(campaign, image)| (campaign.clone(), image.subjects.clone())),
                keys: log_state.keys.clone(),
                logged: logged.iter().map(|(id, entry)| (id.clone(), entry.to_toml())).collect(),
                commit,
                logs_corpus: false,
            };
            Ok((order, planned))
        })
    }
}

impl WorkOrder {
    /// A shard's, or with the attempt's entry the merge's.
    pub fn session(
        self,
        paths: &PathArgs,
        (signer, image): (Signer, Image),
        attempt: Option<u64>,
    ) -> Result<Session<'_>, CliError> {
        let Self { mut spec, base, mut keys, logged, commit, logs_corpus, .. } = self;
        spec.policy.name.clone_from(&spec.policy_name);
        faultgate_config::validate(&spec.campaign)
            .map_err(|why| CliError::undecided(format!("the campaign cannot run here: {why}")))?;
        // Whether its results count is for the merge to say.
        keys.add(TrustedKey::new("this runner", signer.key().public(), [Role::Runner]));
        let staged = |(campaign, subjects): (Campaign, Vec<Subject>)| {
            let gone = || CliError::undecided("the base's binaries have left the cache");
            Ok::<_, CliError>((campaign, Image::cached(&subjects)?.ok_or_else(gone)?))
        };
        let base = base.filter(|_| attempt.is_some()).map(staged).transpose()?;
        let parsed =
            logged.into_iter().map(|(id, text)| Entry::parse(&id, &text).map(|it| (id, it)));
        let logged = parsed.collect::<Result<_, _>>().map_err(CliError::undecided)?;
        let run_signer = RunSigner::new(signer, keys, &spec.policy, attempt.is_none());
        let given = Some(Given { logged, commit, attempt, logs_corpus });
        Ok(Session { spec, image, base, run_signer, paths, given })
    }
}

/// `Planned` is what the service learns of a work order.
#[derive(Serialize, Deserialize)]
pub struct Planned {
    pub scenarios: u64,
    pub subjects: BTreeMap<String, Digest>,
    pub inputs: Digest,
    /// Whether earlier evidence on the same inputs may be reused.
    pub stands_alone: bool,
    pub commit: Option<String>,
    /// The signed statement that announces the campaign in the log.
    pub attempt: String,
}
