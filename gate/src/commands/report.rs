//! `faultgate report`: a bundle's page, made anew from its evidence.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use faultgate_corpus::bundle::REPORT_DATA;
use faultgate_evidence::bundle::LIMITS;
use faultgate_evidence::{Verified, archive};
use faultgate_report::{Answer, Bundle, CliError, report_page};
use serde_json::json;

use crate::bundle::{read_whole, require_outside};

#[derive(clap::Args)]
pub struct Args {
    /// The directory that `faultgate run` wrote, or a .tar.gz of it
    bundle: PathBuf,
    /// Where the page goes
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    out: PathBuf,
}

pub fn run(Args { bundle, out }: &Args) -> Result<Answer, CliError> {
    let cannot = |error| CliError::bad_input(format!("{}: {error}", out.display()));
    require_outside(bundle, out)?;
    let opened = archive::open(bundle, LIMITS)?.map_err(|why| vec![why]);
    let (html, verdict) = match opened.and_then(|it| made_of(&it.dir)) {
        Ok(both) => both,
        Err(problems) => return Ok(Answer::new(json!({}), Vec::new()).unless("invalid", problems)),
    };
    fs::write(out, html).map_err(cannot)?;
    let lines = vec![
        format!("wrote {}; the verdict is {verdict}", out.display()),
        "the bundle is whole; `faultgate verify` says whether you can trust its signer".into(),
    ];
    Ok(Answer::new(json!({ "report": out.to_string_lossy(), "verdict": verdict }), lines))
}

/// The page and the verdict, or why the bundle is not whole.
fn made_of(dir: &Path) -> Result<(String, String), Vec<String>> {
    let (verified, key) = read_whole(dir)?;
    let Verified {
        predicate, subjects, policy, decision, campaign, plan, results, context, ..
    } = &verified;
    let wanted =
        predicate.files.keys().filter(|it| *it == REPORT_DATA || it.starts_with("scenarios/"));
    let read = |name: &String| match fs::read_to_string(dir.join(name)) {
        Ok(text) => Ok((name.clone(), text)),
        Err(error) => Err(vec![format!("{name}: {error}")]),
    };
    let files: &BTreeMap<_, _> = &wanted.map(read).collect::<Result<_, _>>()?;
    let data = files.get(REPORT_DATA).map(|text| serde_json::from_str(text)).transpose();
    let html = report_page(&Bundle {
        data: &data.map_err(|why| vec![format!("{REPORT_DATA}: {why}")])?.unwrap_or_default(),
        commit: predicate.commit.as_deref(),
        started: predicate.timings.started_unix_seconds,
        seed: predicate.seed,
        flags: predicate.overrides.flags(),
        records_root: predicate.records_root,
        key: key.id(),
        unlearned: &predicate.unlearned,
        campaign,
        policy,
        plan,
        results,
        context,
        decision,
        subjects,
        files,
    });
    Ok((html, decision.verdict.to_string()))
}
