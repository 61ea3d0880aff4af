//! `verify --replay`: running some of a bundle's records again.

use std::path::Path;

use faultgate_corpus::bundle::{IMAGE, LOCK, RUNTIME};
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::record::{Facts, SIMULATION};
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::{Rng, Seed};
use faultgate_evidence::Verified;
use faultgate_image::{Image, Runtime, describe_host};
use faultgate_report::CliError;
use faultgate_scenario::Job;
use serde_json::json;
use tempfile::TempDir;

use super::assessment::Assessment;
use crate::scenario::{prepare, rig};

/// `Claimed` is a run whose result the evidence states, and which `verify` can therefore run again.
struct Claimed<'a> {
    name: String,
    stage: (&'a Campaign, &'a Image),
    scenario: &'a Scenario,
    facts: &'a Facts,
}

/// It runs this faultgate and never the bundle's, which could print whatever its signer liked.
pub fn replay(
    (dir, verified): (&Path, &Verified),
    count: usize,
    bin: Option<&Path>,
    assessment: &mut Assessment,
) -> Result<(), CliError> {
    let Verified { campaign, plan, results, predicate, .. } = verified;
    let scratch = TempDir::new().map_err(CliError::undecided)?;
    let image = image(dir, verified, bin, scratch.path())?;
    let mut all = Vec::new();
    for record in results.records.iter().filter(|record| !record.facts.has_stalled()) {
        let scenario =
            results.scenario(plan, record.slot).expect("a valid bundle's records are planned");
        let (name, stage) = (record.slot.to_string(), (campaign, &image));
        all.push(Claimed { name, stage, scenario, facts: &record.facts });
    }
    let base = results.base.as_ref();
    let base_image = base.map(|base| Image::cached(&base.subjects)).transpose()?.flatten();
    match (base, &base_image) {
        (Some(base), Some(image)) if faultgate_config::validate(&base.campaign).is_ok() => {
            for trial in base.breaks.iter().chain(&base.samples) {
                let (name, stage) =
                    (format!("{} on the base", trial.slot), (&base.campaign, image));
                all.push(Claimed { name, stage, scenario: &trial.scenario, facts: &trial.facts });
            }
        }
        (Some(_), _) => assessment
            .lines
            .push("no run on the base was replayed, as its binaries are not here".into()),
        _ => {}
    }
    // The signer must not know which will be picked.
    Rng::new(Seed(getrandom::u64().map_err(CliError::undecided)?)).shuffle(&mut all);
    all.truncate(count);

    let here = faultgate_image::fingerprint(campaign);
    let mut changed: Vec<_> = here
        .into_iter()
        .filter(|(key, it)| predicate.fingerprint.get(key) != Some(it))
        .map(|(key, _)| key)
        .collect();
    changed.retain(|key| image.machine.is_none() || !key.starts_with("mount "));
    let host = describe_host(&image).map_err(CliError::undecided)?;
    let others = Vec::from_iter(predicate.hosts.iter().filter(|it| **it != host).cloned());
    let jobs = all.iter().map(|it| Job::new(it.stage.0, it.scenario, it.stage.1)).collect();
    let (mut matched, mut differing) = (Vec::new(), Vec::new());
    for (claimed, result) in all.iter().zip(Job::run_on(rig(campaign, &image).jobs, jobs)) {
        let (name, then) = (&claimed.name, claimed.facts);
        match result {
            Ok(run) if run.facts == *then => matched.push(name),
            Ok(run) if run.facts.has_stalled() => {
                let why = run.facts.inconclusive.unwrap_or_default();
                assessment.doubts.push(format!("{name} could not be replayed: {why}"));
            }
            Ok(run) => {
                let now = run.facts.trace_hash;
                differing.push(name);
                assessment
                    .problems
                    .extend((changed.is_empty() && others.is_empty()).then(|| match now == then.trace_hash {
                    true => format!(
                        "{name} replays with its trace hash, but not with the rest of its record"
                    ),
                    false => format!(
                        "{name} replays with the trace hash {}, and its record has {}",
                        now.short(),
                        then.trace_hash.short()
                    ),
                }));
            }
            Err(abort) => assessment.doubts.push(format!("{name} could not be replayed: {abort}")),
        }
    }
    assessment.lines.push(format!(
        "replayed: {} of {} picked records ran exactly as recorded",
        matched.len(),
        all.len()
    ));
    if !changed.is_empty() && !differing.is_empty() {
        let archived = changed.iter().any(|key| key == SIMULATION.0) && verified.is_archived();
        let hint = if archived {
            format!("; the bundle has its own as {IMAGE}/faultgate")
        } else {
            String::new()
        };
        assessment.doubts.push(format!(
            "{} records ran differently, which is no sign of tampering: this environment differs in {}{hint}",
            differing.len(),
            changed.join(", ")
        ));
    } else if !others.is_empty() && !differing.is_empty() {
        assessment.doubts.push(format!(
            "{} records ran differently. Either they are false, or the system can tell this machine \
             ({host}) from where they were made ({})",
            differing.len(),
            others.join("; ")
        ));
    }
    assessment.object["replay"] =
        json!({ "matched": matched, "differing": differing, "environment_differs": changed });
    Ok(())
}

fn image(
    dir: &Path,
    verified: &Verified,
    bin: Option<&Path>,
    scratch: &Path,
) -> Result<Image, CliError> {
    let Verified { campaign, subjects, predicate, .. } = verified;
    let has_runtime = predicate.files.contains_key(RUNTIME.0);
    let mut checked = campaign.clone();
    // An archived runtime stands in for mounts that this machine need not have.
    checked
        .system
        .mounts
        .iter_mut()
        .filter(|_| has_runtime)
        .for_each(|mount| *mount = "/usr".into());
    faultgate_config::validate(&checked)
        .map_err(|why| CliError::undecided(format!("its campaign cannot run here: {why}")))?;
    let lock = predicate.files.contains_key(LOCK).then(|| dir.join(LOCK));
    let mut image = match bin {
        None if verified.is_archived() => Image::restore(&dir.join(IMAGE), subjects)?,
        None => {
            Image::cached(subjects)?.map_or_else(|| prepare(campaign, lock.as_deref(), None), Ok)?
        }
        bin => prepare(campaign, lock.as_deref(), bin)?,
    };
    if let Some(other) = subjects.iter().find(|subject| !image.subjects.contains(subject)) {
        let name = &other.name;
        return Err(CliError::undecided(format!(
            "cannot replay, as the tested {name} is not here; --bin DIR names its place"
        )));
    }
    if has_runtime {
        let list = std::fs::read(dir.join(RUNTIME.0)).map_err(CliError::undecided)?;
        let runtime: Runtime = serde_json::from_slice(&list)
            .map_err(|why| CliError::refused(format!("{}: {why}", RUNTIME.0)))?;
        image.machine = Some(runtime.restore(&dir.join(RUNTIME.1), scratch)?);
    }
    Ok(image)
}
