//! Checking a bundle, with trust in nothing but the caller's key.

use std::fmt::Display;
use std::path::Path;

use faultgate_attest::{Artifact, Envelope, PublicKey, Statement, merkle_root};
use faultgate_corpus::campaign::{CAMPAIGN_VERSION, Campaign, Subject};
use faultgate_corpus::record::Record;
use faultgate_corpus::{Digest, toml_file};
use faultgate_policies::{Decision, PLAN_VERSION, Plan, Policy, decide, default_seed, flaws, plan};

use super::directory::{self, Difference};
use super::predicate::{Metrics, PREDICATE_TYPE, Predicate};
use super::{CAMPAIGN, ENVELOPE, POLICY, RECORDS};

/// A valid bundle. Its verdict may be any of the three.
pub struct Verified {
    pub predicate: Predicate,
    pub subjects: Vec<Subject>,
    pub policy: Policy,
    /// Recomputed from the records.
    pub decision: Decision,
    campaign: Campaign,
    plan: Plan,
    records: Vec<Record>,
}

impl Verified {
    pub fn decide_under(&self, policy: &Policy) -> Decision {
        decide(&self.campaign, policy, &self.plan, &self.records)
    }
}

/// Why a bundle is invalid, a sentence each. They may quote the bundle's text.
type Problems = Vec<String>;

pub fn verify(dir: &Path, key: &PublicKey) -> Result<Verified, Problems> {
    let Statement { subject, predicate, .. } = open_envelope(dir, key)?;
    let differences = directory::compare(dir, &predicate.files);
    // Changed records are refused below, once the plan can say which of them are missing.
    if !matches!(&differences[..], [Difference::Changed(name)] if name == RECORDS) {
        none_of(differences)?;
    }
    let text = |name| signed_text(dir, &predicate, name);

    let campaign: Campaign = toml_file::parse(CAMPAIGN, &text(CAMPAIGN)?).map_err(problem)?;
    let mut policy = Policy::parse(POLICY, &text(POLICY)?).map_err(problem)?;
    policy.name.clone_from(&predicate.policy);
    require(
        predicate.plan_version == PLAN_VERSION && campaign.version == CAMPAIGN_VERSION,
        format_args!("faultgate {} planned it in a way that this one cannot", predicate.faultgate),
    )?;
    let subjects = subjects(&subject)?;
    require(
        predicate.seed_derived == (predicate.seed == default_seed(&campaign, &subjects)),
        "it misstates whether its seed derives from its campaign and subjects",
    )?;

    let plan =
        plan(&campaign, &policy, predicate.seed, predicate.overrides.budget).map_err(problem)?;
    let lines = text(RECORDS).map_err(|changed| [changed, unsigned_flaws(dir, &plan)].concat())?;
    let lines: Vec<_> = lines.lines().collect();
    let records = records(&lines)?;
    none_of(flaws(&plan, &records))?;
    require(records.is_sorted_by_key(|record| record.slot), "the records are out of order")?;
    require(
        Digest(merkle_root(&lines)) == predicate.records_root,
        "the records do not have the signed Merkle root",
    )?;

    let decision = decide(&campaign, &policy, &plan, &records);
    let (signed, actual) = (predicate.verdict, decision.verdict);
    require(signed == actual, format_args!("it says {signed}, but its records give {actual}"))?;
    let difference = predicate.metrics.difference(&Metrics::of(&decision));
    none_of(difference.map(|name| format!("its {name} is not what its records give")))?;
    Ok(Verified { predicate, subjects, policy, decision, campaign, plan, records })
}

fn open_envelope(dir: &Path, key: &PublicKey) -> Result<Statement<Predicate>, Problems> {
    let located = |error| problem(format_args!("{ENVELOPE}: {error}"));
    let json = directory::read(dir, ENVELOPE).map_err(problem)?;
    let envelope = Envelope::parse(&json).map_err(located)?;
    let statement = Statement::open(&envelope, PREDICATE_TYPE, key).map_err(located)?;
    require(envelope.is_as_written(&json), Difference::Changed(ENVELOPE.into()))?;
    Ok(statement)
}

/// Hashes again the very bytes that will be parsed, in case the file has just been changed.
fn signed_text(dir: &Path, predicate: &Predicate, name: &str) -> Result<String, Problems> {
    let bytes = directory::read(dir, name).map_err(problem)?;
    let signed = predicate.files.get(name) == Some(&Digest::of(&bytes));
    require(signed, Difference::Changed(name.into()))?;
    String::from_utf8(bytes).map_err(|error| problem(format_args!("{name}: {error}")))
}

/// What is wrong with records that are known not to be the signed ones.
fn unsigned_flaws(dir: &Path, plan: &Plan) -> Problems {
    let bytes = directory::read(dir, RECORDS).unwrap_or_default();
    match records(&String::from_utf8_lossy(&bytes).lines().collect::<Vec<_>>()) {
        Ok(records) => flaws(plan, &records).iter().map(ToString::to_string).collect(),
        Err(problems) => problems,
    }
}

fn subjects(artifacts: &[Artifact]) -> Result<Vec<Subject>, Problems> {
    require(!artifacts.is_empty(), "it names no file that was tested")?;
    let subject = |artifact: &Artifact| {
        let sha256 = artifact.sha256().unwrap_or_default().parse().map_err(problem)?;
        Ok(Subject { name: artifact.name.clone(), sha256 })
    };
    artifacts.iter().map(subject).collect()
}

fn records(lines: &[&str]) -> Result<Vec<Record>, Problems> {
    let record = |(number, line): (usize, &&str)| {
        serde_json::from_str(line)
            .map_err(|error| problem(format_args!("{RECORDS}:{number}: {error}")))
    };
    (1..).zip(lines).map(record).collect()
}

fn problem(what: impl Display) -> Problems {
    vec![what.to_string()]
}

fn require(holds: bool, otherwise: impl Display) -> Result<(), Problems> {
    if holds { Ok(()) } else { Err(problem(otherwise)) }
}

fn none_of(problems: impl IntoIterator<Item: Display>) -> Result<(), Problems> {
    let problems: Problems = problems.into_iter().map(|problem| problem.to_string()).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}
