//! The handlers that start, list, show, pause, resume and cancel campaigns, and replay findings.

use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::call::Call;
use super::response;
use crate::campaign::{Campaign, State};
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::messages::Defaults;
use crate::queue::key;
use crate::stage::{Replayed, Stage, Task, paths};
use crate::store::Txn;
use crate::{Repo, Request, Source};

const PAGE: usize = 100;

#[derive(Serialize, JsonSchema)]
pub struct Page {
    pub campaigns: Vec<Campaign>,
    /// `before` for the next page, if there may be one.
    pub next: Option<u64>,
}

pub async fn defaults(call: Call) -> Result<Response> {
    let settings = call.gate.config.settings(&call.repo()?);
    response::json(Defaults {
        campaign: settings.campaigns[0].clone(),
        policy: settings.policy.clone(),
    })
}

pub async fn start(call: Call) -> Result<Response> {
    let (repo, mut request) = (call.repo()?, call.json::<Request>().await?);
    if let Some(workflow) = call.caller.workflow.clone() {
        if request.source.iter().chain(&request.base).any(|it| !matches!(it, Source::Artifact(_))) {
            return Err(Error::forbidden("a workflow uploads its source"));
        } else if workflow.base_line.is_some() != request.base.is_some() {
            return Err(Error::bad(
                "a pull request or merge group comes with its base, and nothing else does",
            ));
        }
        request.commit_time.take_if(|_| request.commit.as_ref() != Some(&workflow.commit));
        (request.line, request.base_line, request.commit) =
            (workflow.line, workflow.base_line, Some(workflow.commit));
    }
    response::json(admit(&call, &repo, request).await?)
}

pub async fn admit(call: &Call, repo: &Repo, request: Request) -> Result<Campaign> {
    let start = |txn: &mut Txn| {
        let campaign =
            call.gate.queue.admit(txn, repo, request, &format!("token {}", call.caller.name))?;
        txn.save(&campaign).map(|()| campaign)
    };
    call.gate.store.write(start).await
}

pub fn page(call: &Call) -> Result<Page> {
    let limit =
        Some(call.option("limit")?.unwrap_or(PAGE)).filter(|limit| (1..=PAGE).contains(limit));
    let limit = limit.ok_or_else(|| Error::bad(format!("limit: expected 1 to {PAGE}")))?;
    let (store, before) =
        (&call.gate.store, key::number(call.option("before")?.unwrap_or(u64::MAX)));
    let ids = store.scan_below(&key::listed(&call.repo()?), &before).rev().take(limit);
    let campaigns = ids.map(|pair| store.campaign(pair?.1)).collect::<Result<Vec<_>>>()?;
    Ok(Page { next: campaigns.get(limit - 1).map(|last| last.id), campaigns })
}

pub async fn list(call: Call) -> Result<Response> {
    response::json(page(&call)?)
}

pub async fn findings(call: Call) -> Result<Response> {
    let (Page { campaigns, next }, mut all) = (page(&call)?, Vec::new());
    for Campaign { id, request, result, .. } in campaigns {
        let own = result.into_iter().flat_map(|result| result.findings);
        all.extend(
            own.map(|finding| json!({ "campaign": id, "line": request.line, "finding": finding })),
        );
    }
    response::json(json!({ "findings": all, "next": next }))
}

pub fn with_progress(gate: &Gate, campaign: &Campaign) -> serde_json::Value {
    let mut object = json!(campaign);
    object["progress"] = gate.leases.progress(campaign).into();
    object
}

pub async fn show(call: Call) -> Result<Response> {
    response::json(with_progress(&call.gate, &call.campaign()?))
}

/// Returns the id of the campaign in the path, if the caller may change its state. A workflow may
/// change only the campaigns of its own line, and none that a check waits for.
fn controllable_id(call: &Call) -> Result<u64> {
    let Campaign { id, request, check, .. } = call.campaign()?;
    let allowed =
        call.caller.workflow.as_ref().is_none_or(|it| it.line == request.line && check.is_none());
    allowed.then_some(id).ok_or_else(|| Error::forbidden("that campaign is not this workflow's"))
}

/// `Action` is a change of state that a caller can ask of a campaign.
pub enum Action {
    Pause,
    Resume,
    Cancel,
}

pub async fn apply_action(call: &Call, action: Action) -> Result<Campaign> {
    let id = controllable_id(call)?;
    let change = |txn: &mut Txn, from: &[State], change: fn(&mut Campaign)| {
        txn.change(id, from, |_, campaign| {
            change(campaign);
            Ok(())
        })
    };
    let write = call.gate.store.write(|txn| match action {
        Action::Pause => {
            change(txn, &[State::Queued, State::Running], |it| it.state = State::Paused)
        }
        Action::Resume => change(txn, &[State::Paused], Campaign::resume),
        Action::Cancel => txn.cancel(id, &format!("token {} cancelled it", call.caller.name)),
    });
    write.await
}

pub async fn pause(call: Call) -> Result<Response> {
    response::json(apply_action(&call, Action::Pause).await?)
}

pub async fn resume(call: Call) -> Result<Response> {
    response::json(apply_action(&call, Action::Resume).await?)
}

pub async fn cancel(call: Call) -> Result<Response> {
    response::json(apply_action(&call, Action::Cancel).await?)
}

pub async fn replayed(call: &Call) -> Result<Replayed> {
    let (gate, Campaign { repository: repo, result, files, .. }) = (&call.gate, call.campaign()?);
    let index = call.part::<usize>("number")?.wrapping_sub(1);
    let finding = result.and_then(|result| result.findings.into_iter().nth(index));
    let scenario = finding.ok_or_else(|| Error::missing("such finding"))?.scenario;
    let busy = |_| Error::unavailable("another finding is being replayed; try again soon");
    let _turn = gate.replaying.try_lock().map_err(busy)?;
    let mut stage = Stage::new(Task::Replay { scenario }, &gate.config.visible, None);
    for (name, place) in [(paths::BUNDLE, paths::HEAD), (paths::BINARIES, paths::BIN)] {
        stage.mount(&gate.data.file(&repo, files[name]), place)?;
    }
    stage.mount(&gate.data.cache(&repo), paths::CACHE)?.run(|_| {}).await
}

pub async fn replay(call: Call) -> Result<Response> {
    response::json(replayed(&call).await?)
}
