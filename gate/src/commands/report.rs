//! `faultgate report`: a bundle's page, made anew from its evidence.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use faultgate_attest::{Role, TrustedKey};
use faultgate_corpus::bundle::REPORT_DATA;
use faultgate_evidence::bundle::{self, LIMITS};
use faultgate_evidence::{Auditor, Keys, Verified, archive, verify};
use faultgate_report::{Answer, Bundle, CliError, report_page};
use serde_json::json;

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
    let folder = std::path::absolute(out).and_then(|it| it.with_file_name("").canonicalize());
    let folder = folder.map_err(cannot)?;
    if bundle.canonicalize().is_ok_and(|bundle| folder.starts_with(bundle)) {
        return Err(CliError::bad_input(
            "--out is inside the bundle, which that would make invalid",
        ));
    }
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
    let key = bundle::claimed_signer(dir).map_err(|why| vec![why])?;
    let keys = Keys::only(vec![TrustedKey::new("its own key", key.clone(), [Role::Gate])]);
    let Verified {
        predicate, subjects, policy, decision, campaign, plan, results, context, ..
    } = &verify(dir, Auditor { keys: &keys, trusted_log: None })?;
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
