//! The text of each of a bundle's files.

use std::collections::BTreeMap;

use faultgate_attest::merkle_root;
use faultgate_campaign::{Cause, Coverage};
use faultgate_corpus::Digest;
use faultgate_corpus::bundle::{
    BASE, CAMPAIGN, COVERAGE, HISTORY, LANES, MARKS, MODEL, POLICY, RECORDS, REPLAY, REPORT,
    REPORT_DATA, SEARCH, TIMELINE, scenario_path,
};
use faultgate_corpus::record::{Details, Facts, Record};
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::scenario_file::{Expected, SCENARIO_VERSION, ScenarioFile};
use faultgate_report::{Bundle, ReportData, cause_path, report_page, shrunk_path, terminal_text};
use serde::Serialize;

use super::evidence::Evidence;
use crate::signer::Signer;

/// What the campaign itself has to say, by path.
pub fn files(
    evidence: &Evidence,
    records_root: Digest,
    signer: &Signer,
) -> BTreeMap<String, String> {
    let mut files = BTreeMap::from([
        (CAMPAIGN.into(), toml::to_string(evidence.campaign).expect("a campaign came from TOML")),
        (POLICY.into(), toml::to_string(evidence.policy).expect("a policy came from TOML")),
        (RECORDS.into(), text_of(record_lines(&evidence.results.records))),
    ]);
    let Evidence { plan, results, context, decision, artifacts, .. } = *evidence;
    if !results.replayed.is_empty() {
        files.insert(REPLAY.into(), text_of(results.replayed.iter().map(json)));
    }
    if !results.model.edges.is_empty() {
        files.insert(MODEL.into(), text_of([json(&results.model)]));
    }
    files.extend(results.base.iter().map(|base| (BASE.into(), text_of([json(base)]))));
    if decision.search.is_some() {
        files.insert(SEARCH.into(), text_of(results.search_phase().map(|(_, it)| json(it))));
        files.insert(COVERAGE.into(), coverage_text(&artifacts.coverage));
    }
    for group in decision.findings.iter().chain(&decision.hazards) {
        if let Some((path, (_, it))) = shrunk_path(artifacts, group).zip(artifacts.reduction(group))
        {
            files.extend(scenario_files(evidence, path, &it.scenario, &it.facts));
        }
    }
    for cause @ Cause { reduced, .. } in &artifacts.causes {
        files.extend(scenario_files(
            evidence,
            cause_path(artifacts, cause),
            &reduced.scenario,
            &reduced.facts,
        ));
    }
    for slot in decision.examples() {
        let record = results.records.iter().find(|record| record.slot == slot);
        if let Some((scenario, record)) = results.scenario(plan, slot).zip(record) {
            files.extend(scenario_files(evidence, scenario_path(slot), scenario, &record.facts));
        }
        let details = artifacts.details.get(&slot).into_iter().flat_map(detail_files);
        files.extend(details.map(|(name, text)| (format!("scenarios/{slot}/{name}"), text)));
    }
    let data = &ReportData::new(decision, artifacts);
    let Evidence { campaign, policy, subjects, seed, overrides, .. } = *evidence;
    let page = report_page(&Bundle {
        commit: evidence.commit.map(|commit| &*commit.id),
        started: evidence.timings.started_unix_seconds,
        key: signer.key_id(),
        unlearned: &artifacts.unlearned,
        files: &files,
        campaign,
        policy,
        plan,
        results,
        context,
        decision,
        data,
        subjects,
        seed,
        flags: overrides.flags(),
        records_root,
    });
    files.extend([(REPORT_DATA.into(), text_of([json(data)])), (REPORT.into(), page)]);
    files
}

pub fn record_lines(records: &[Record]) -> Vec<String> {
    let mut lines: Vec<_> = records.iter().map(|record| (record.slot, json(record))).collect();
    lines.sort();
    lines.into_iter().map(|(_, line)| line).collect()
}

/// The scenario's file, and that of its marks if there are any.
fn scenario_files(
    evidence: &Evidence,
    path: String,
    scenario: &Scenario,
    facts: &Facts,
) -> Vec<(String, String)> {
    let file = ScenarioFile {
        version: SCENARIO_VERSION,
        scenario: scenario.clone(),
        expected: Some(Expected::of(facts, evidence.fingerprint.clone())),
        subjects: evidence.subjects.to_vec(),
        campaign: evidence.campaign.clone(),
    };
    let marks = evidence.artifacts.marks.get(&facts.trace_hash);
    let marks = marks.map(|text| (path.replace(".toml", &format!(".{MARKS}")), text.clone()));
    marks.into_iter().chain([(path, file.to_toml())]).collect()
}

fn coverage_text(coverage: &Coverage) -> String {
    let Coverage { functions, logs } = coverage;
    let mut lines = vec![
        "What the search's faulted runs reached, and its fault-free runs did not.".into(),
        String::new(),
        format!("Places in the code, by function: {}", coverage.places()),
    ];
    lines.extend(functions.iter().map(|(name, places)| format!("{places:>7}  {name}")));
    lines.extend([String::new(), format!("Log lines, with * for what varies: {}", logs.len())]);
    lines.extend(logs.iter().map(|template| format!("  {template}")));
    terminal_text(lines)
}

/// A run's history, timeline and logs, by path.
pub fn detail_files(details: &Details) -> Vec<(String, String)> {
    let timeline = details.timeline.iter().map(|(at, what)| format!("{:>9} {what}", at.coarse()));
    let mut files = vec![
        (HISTORY.into(), text_of(details.history.iter().map(json))),
        (TIMELINE.into(), text_of(timeline)),
        (LANES.into(), text_of([json(&details.lanes)])),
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

/// The Merkle root of the lines of `records.jsonl`. The order of `records` does not matter.
pub fn records_root(records: &[Record]) -> Digest {
    Digest(merkle_root(&record_lines(records)))
}
