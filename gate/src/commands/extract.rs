//! `faultgate extract`: files for the scenarios of a bundle, which itself has them only for examples.

use std::fs;
use std::path::PathBuf;

use faultgate_corpus::record::{Phase, Record, Slot};
use faultgate_corpus::scenario_file::{Expected, SCENARIO_VERSION, ScenarioFile};
use faultgate_evidence::bundle::LIMITS;
use faultgate_evidence::{Verified, archive};
use faultgate_report::{Answer, CliError};
use serde_json::json;

use crate::bundle::{read_whole, require_outside};
use crate::scenario::{require_new, write_new};

#[derive(clap::Args)]
pub struct Args {
    /// The directory that `faultgate run` wrote, or a .tar.gz of it
    bundle: PathBuf,
    /// Scenarios such as search-12 [default: all that broke or were inconclusive]
    scenarios: Vec<String>,
    /// A new directory for the files
    #[arg(long, value_name = "DIR", default_value = "extracted")]
    out: PathBuf,
}

pub fn run(Args { bundle, scenarios, out }: &Args) -> Result<Answer, CliError> {
    require_outside(bundle, out)?;
    require_new(out)?;
    let opened = archive::open(bundle, LIMITS)?.map_err(|why| vec![why]);
    let verified = match opened.and_then(|it| read_whole(&it.dir)) {
        Ok((verified, _)) => verified,
        Err(problems) => return Ok(Answer::new(json!({}), Vec::new()).unless("invalid", problems)),
    };
    let records = picked(&verified.results.records, scenarios)?;
    if records.is_empty() {
        let line = "no scenario broke or was inconclusive; name those that you want".into();
        return Ok(Answer::new(json!({ "scenarios": [] }), vec![line]));
    }
    fs::create_dir(out).map_err(|why| CliError::bad_input(format!("{}: {why}", out.display())))?;
    let (mut written, mut lines) = (Vec::new(), Vec::new());
    for Record { slot, facts, .. } in records {
        let path = out.join(format!("{slot}.toml"));
        let expected = Expected::of(facts, verified.predicate.fingerprint.clone());
        let broken = expected.broken.clone();
        write_new(&path, &file_of(&verified, *slot, expected).to_toml())?;
        let result = match facts.doubt() {
            _ if !broken.is_empty() => format!("breaks {}", broken.join(", ")),
            Some(_) => "is inconclusive".into(),
            None => "passes".into(),
        };
        lines.push(format!("{} {result}", path.display()));
        written.push(
            json!({ "file": path.to_string_lossy(), "broken": broken, "inconclusive": facts.doubt() }),
        );
    }
    Ok(Answer::new(json!({ "scenarios": written }), lines))
}

fn picked<'a>(records: &'a [Record], names: &[String]) -> Result<Vec<&'a Record>, CliError> {
    let is_named = |record: &Record, name: &String| record.slot.to_string() == *name;
    if let Some(name) = names.iter().find(|name| !records.iter().any(|it| is_named(it, name))) {
        return Err(CliError::bad_input(format!(
            "the bundle has no scenario `{name}`; a name is a phase and a number, such as estimate-0"
        )));
    }
    // A control is meant to break, and a repeat is a copy.
    let has_failed = |Record { slot, facts, .. }: &Record| {
        !matches!(slot.phase, Phase::Control | Phase::Repeat)
            && (facts.breaks().next().is_some() || facts.doubt().is_some())
    };
    let is_wanted = |record: &&Record| match names {
        [] => has_failed(record),
        _ => names.iter().any(|name| is_named(record, name)),
    };
    Ok(records.iter().filter(is_wanted).collect())
}

fn file_of(verified: &Verified, slot: Slot, expected: Expected) -> ScenarioFile {
    let Verified { campaign, plan, results, subjects, .. } = verified;
    let scenario = results.scenario(plan, slot).expect("a whole bundle plans its records");
    ScenarioFile {
        version: SCENARIO_VERSION,
        scenario: scenario.clone(),
        expected: Some(expected),
        subjects: subjects.clone(),
        campaign: campaign.clone(),
    }
}
