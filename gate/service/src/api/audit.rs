//! The files with which an auditor checks a bundle on another machine, behind signed links that
//! expire.

use axum::response::{IntoResponse, Response};
use faultgate_report::{Value, context};

use super::call::Call;
use super::{evidence, status};
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::{Repo, now};

/// The log has every bundle of its repository, so its link must not outlive a token by much.
const LIFETIME: u64 = 3_600;
/// Links change this seldom, so that a live page stays as it is.
const STEP: u64 = 600;

fn message(repo: &Repo, until: u64) -> String {
    format!("audit {repo} {until}")
}

/// Returns what a page shows of the key, and the address below which the files are.
pub fn audit_values(gate: &Gate, repo: &Repo) -> Result<Value> {
    let until = (now() + LIFETIME).next_multiple_of(STEP);
    let path = format!("/audit/{repo}/{until}/{}", gate.signer.sign(&message(repo, until)));
    let pem = std::fs::read_to_string(gate.data.path("gate.key.pub"))?;
    Ok(
        context! { url => format!("{}{path}", gate.url), path, until, pem, id => gate.key.public().id() },
    )
}

pub async fn file(call: Call) -> Result<Response> {
    let (repo, until) = (call.repo()?, call.part("until")?);
    if !call.gate.signer.verify(&message(&repo, until), &call.path["seal"]) {
        return Err(Error::unauthorized("this service made no such link"));
    } else if until < now() {
        return Err(Error::unauthorized("this link has expired; load its page again"));
    }
    call.gate.auth.rates.take(&format!("(audit {repo})"))?;
    match &*call.path["name"] {
        "key.pem" => status::key(call).await,
        "log.tar.gz" => evidence::export(call).await,
        "checkpoint.txt" => {
            let answer = evidence::run_on_log(&call, "log checkpoint", &[]).await?;
            Ok(answer["text"].as_str().unwrap_or_default().to_owned().into_response())
        }
        _ => Err(Error::missing("such file")),
    }
}
