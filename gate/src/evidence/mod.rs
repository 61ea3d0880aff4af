//! The bundle: a directory of files, and the signed statement that binds them.

mod contents;
mod directory;
mod predicate;
mod report;
mod signer;
#[cfg(test)]
pub mod tests;
mod verify;

use std::path::Path;

use faultgate_attest::{Artifact, Statement, merkle_root};
use faultgate_campaign::Account;
use faultgate_corpus::campaign::{Campaign, Subject};
use faultgate_corpus::record::{Fingerprint, Record};
use faultgate_corpus::{Digest, Seed};
use faultgate_policies::{Decision, PLAN_VERSION, Plan, Policy, default_seed};

pub use self::contents::{detail_files, scenario_path, shrunk_path};
pub use self::directory::check_out;
use self::predicate::{Metrics, PREDICATE_TYPE, Predicate};
pub use self::predicate::{Overrides, Timings};
pub use self::signer::Signer;
pub use self::verify::{Verified, verify};
use crate::exit::Stop;

pub const ENVELOPE: &str = "evidence.dsse.json";
pub const REPORT: &str = "report.html";
const CAMPAIGN: &str = "campaign.toml";
const POLICY: &str = "policy.toml";
const RECORDS: &str = "records.jsonl";
const REPLAY: &str = "replay.jsonl";
const SEARCH: &str = "search.jsonl";
const MODEL: &str = "model.json";
pub const COVERAGE: &str = "coverage.txt";

/// A campaign that has run.
pub struct Evidence<'a> {
    pub campaign: &'a Campaign,
    pub policy: &'a Policy,
    pub overrides: &'a Overrides,
    pub commit: Option<&'a str>,
    pub seed: Seed,
    pub subjects: &'a [Subject],
    pub fingerprint: &'a Fingerprint,
    pub timings: Timings,
    pub plan: &'a Plan,
    /// In any order.
    pub records: &'a [Record],
    pub decision: &'a Decision,
    pub account: &'a Account,
}

/// Replaces what `dir` holds, which [`check_out`] must allow, with a signed bundle.
/// Gives its records root.
pub fn write_bundle(dir: &Path, evidence: &Evidence, signer: &Signer) -> Result<Digest, Stop> {
    let records_root = records_root(evidence.records);
    let files = contents::files(evidence, records_root, signer);
    let predicate = Predicate {
        faultgate: env!("CARGO_PKG_VERSION").into(),
        plan_version: PLAN_VERSION,
        system: evidence.campaign.system.name.clone(),
        policy: evidence.policy.name.clone(),
        commit: evidence.commit.map(Into::into),
        overrides: evidence.overrides.clone(),
        seed: evidence.seed,
        seed_derived: evidence.seed == default_seed(evidence.campaign, evidence.subjects),
        self_attested: signer.local_public_path().is_some(),
        fingerprint: evidence.fingerprint.clone(),
        timings: evidence.timings,
        search: Some(evidence.plan.search().clone()).filter(|search| !search.islands.is_empty()),
        stopped_at: evidence.plan.stopped_at(),
        not_replayed: evidence.plan.left_out().to_vec(),
        unconfirmed: evidence.plan.unconfirmed().to_vec(),
        records_root,
        files: files
            .iter()
            .map(|(name, text)| (name.clone(), Digest::of(text.as_bytes())))
            .collect(),
        metrics: Metrics::of(evidence.decision),
        verdict: evidence.decision.verdict,
    };
    let artifact = |s: &Subject| Artifact::new(s.name.clone(), s.sha256.to_string());
    let subjects = evidence.subjects.iter().map(artifact).collect();
    let envelope = Statement::new(subjects, PREDICATE_TYPE, predicate).sign(signer.key());
    directory::replace(dir, &envelope.to_json(), &files).map(|()| records_root)
}

/// The Merkle root of the lines of `records.jsonl`. The order of `records` does not matter.
pub fn records_root(records: &[Record]) -> Digest {
    Digest(merkle_root(&contents::record_lines(records)))
}
