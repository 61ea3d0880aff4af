//! The files of a bundle, as text.

use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::Digest;
use faultgate_corpus::record::{Details, Record, Slot};
use faultgate_corpus::scenario_file::{Expected, SCENARIO_VERSION, ScenarioFile};
use faultgate_policies::Decision;
use serde::Serialize;

use super::{CAMPAIGN, Evidence, POLICY, RECORDS, REPORT, Signer, report};

/// How many causes of inconclusive scenarios get an example.
pub const EXPLAINED_DOUBTS: usize = 3;

/// Where a bundle keeps the scenario file of an example.
pub fn scenario_path(slot: Slot) -> String {
    format!("scenarios/{slot}/scenario.toml")
}

/// The runs that a bundle explains with a scenario file, a history and logs.
pub fn examples(decision: &Decision) -> BTreeSet<Slot> {
    let breaks = decision.findings.iter().chain(&decision.hazards).map(|group| group.example);
    let doubts = decision.doubts.iter().take(EXPLAINED_DOUBTS).map(|doubt| doubt.example);
    breaks.chain(doubts).collect()
}

/// Everything but the envelope, by path.
pub fn files(
    evidence: &Evidence,
    records_root: Digest,
    signer: &Signer,
) -> BTreeMap<String, String> {
    let mut files = BTreeMap::from([
        (CAMPAIGN.into(), toml::to_string(evidence.campaign).expect("a campaign came from TOML")),
        (POLICY.into(), toml::to_string(evidence.policy).expect("a policy came from TOML")),
        (RECORDS.into(), text_of(record_lines(evidence.records))),
        (REPORT.into(), report::page(evidence, records_root, signer)),
    ]);
    for slot in examples(evidence.decision) {
        files.extend(
            scenario_file(evidence, slot).map(|file| (scenario_path(slot), file.to_toml())),
        );
        let details = evidence.details.get(&slot).into_iter().flat_map(detail_files);
        files.extend(details.map(|(name, text)| (format!("scenarios/{slot}/{name}"), text)));
    }
    files
}

pub fn record_lines(records: &[Record]) -> Vec<String> {
    let mut lines: Vec<_> = records.iter().map(|record| (record.slot, json(record))).collect();
    lines.sort();
    lines.into_iter().map(|(_, line)| line).collect()
}

fn scenario_file(evidence: &Evidence, slot: Slot) -> Option<ScenarioFile> {
    let facts = &evidence.records.iter().find(|record| record.slot == slot)?.facts;
    Some(ScenarioFile {
        version: SCENARIO_VERSION,
        scenario: evidence.plan.scenario(slot)?.clone(),
        expected: Some(Expected::of(facts, evidence.fingerprint.clone())),
        subjects: evidence.subjects.to_vec(),
        campaign: evidence.campaign.clone(),
    })
}

/// A run's history, timeline and logs, by path.
pub fn detail_files(details: &Details) -> Vec<(String, String)> {
    let timeline = details.timeline.iter().map(|(at, what)| format!("{:>9} {what}", at.coarse()));
    let mut files = vec![
        ("history.jsonl".into(), text_of(details.history.iter().map(json))),
        ("timeline.txt".into(), text_of(timeline)),
    ];
    for (host, log) in &details.logs {
        let name = host.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        files.push((format!("logs/{name}.log"), log.clone()));
    }
    files
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}

fn text_of(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}
