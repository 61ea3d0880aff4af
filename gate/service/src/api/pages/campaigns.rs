//! The pages that show repositories and campaigns, the forms that act on them, and the badge.

use std::collections::BTreeSet;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use faultgate_report::{Value, context};

use super::request::{PageRequest, url_prefix};
use crate::api::audit::audit_values;
use crate::api::call::Call;
use crate::api::campaigns as api;
use crate::api::campaigns::{Action, Page};
use crate::campaign::Campaign;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::queue::key;
use crate::stage::paths;
use crate::verdicts::Evaluator;
use crate::{Repo, Request, Source};

/// Returns a campaign for a template, with any evidence that overrides its own verdict.
async fn with_objection(
    gate: &Gate,
    evaluator: &mut Evaluator<'_>,
    campaign: &Campaign,
) -> Result<Value> {
    let mut object = api::with_progress(gate, campaign);
    object["commit"] = campaign.commit().into();
    object["objection"] = serde_json::json!(evaluator.objection(campaign).await?);
    Ok(Value::from_serialize(object))
}

/// Returns the initial values of the form that starts a campaign.
fn form_defaults(gate: &Gate, repo: Option<&Repo>) -> Value {
    match repo.and_then(|repo| gate.config.repository.get(repo)) {
        Some(it) => {
            context! { campaign => it.campaigns[0], branch => it.branches[0], policy => it.policy }
        }
        None => context! { campaign => "etcd", branch => "main", policy => "quick" },
    }
}

pub async fn home(page: &PageRequest) -> Result<Response> {
    let Call { gate, caller, .. } = &page.call;
    let mut names: BTreeSet<_> = gate.store.repositories()?.into_iter().collect();
    names.extend(gate.config.repository.keys().cloned());
    let mut repositories = Vec::new();
    for repo in names.into_iter().filter(|repo| caller.may_see(repo)) {
        let latest = gate.store.scan(&key::listed(&repo)).next_back().transpose()?;
        let latest = latest.map(|(_, id)| gate.store.campaign(id)).transpose()?;
        let branch = gate
            .page_evaluator(&repo)
            .await?
            .branch(gate.config.repository.contains_key(&repo))
            .await?;
        repositories.push((repo, branch, latest));
    }
    let active = gate.store.active()?.into_iter().filter(|it| caller.may_see(&it.repository));
    let active = Vec::from_iter(active.map(|it| api::with_progress(gate, &it)));
    Ok(page.render("home", context! { repositories, active, usual => form_defaults(gate, None) }))
}

pub async fn repository(page: &PageRequest) -> Result<Response> {
    let (gate, repo) = (&page.call.gate, page.call.repo()?);
    let Page { campaigns, next } = api::page(&page.call)?;
    let (mut evaluator, mut listed) = (gate.page_evaluator(&repo).await?, Vec::new());
    evaluator.prepare(&campaigns).await?;
    for campaign in &campaigns {
        listed.push(with_objection(gate, &mut evaluator, campaign).await?);
    }
    let branch = evaluator.branch(gate.config.repository.contains_key(&repo)).await?;
    let values = context! {
        next,
        listed,
        branch,
        tab => "",
        usual => form_defaults(gate, Some(&repo)),
        url => gate.url,
        badge => format!("/badges/{repo}/{}", gate.signer.sign(&format!("badge {repo}"))),
    };
    Ok(page.render("repository", values))
}

pub async fn show(page: &PageRequest) -> Result<Response> {
    let (gate, campaign) = (&page.call.gate, page.call.campaign()?);
    let links = gate.links(&campaign).replacen(&gate.url, url_prefix(gate), 1);
    let mut evaluator = gate.page_evaluator(&campaign.repository).await?;
    let whole_p = evaluator.whole_p(&campaign).await?;
    let shown = with_objection(gate, &mut evaluator, &campaign).await?;
    let reused = campaign.result.as_ref().and_then(|result| result.reuses);
    let reused = reused.map(|id| gate.store.campaign(id)).transpose()?;
    let reused_commit = reused.as_ref().and_then(Campaign::commit);
    let audit = audit_values(gate, &campaign.repository)?;
    let [bundle, binaries] =
        [paths::BUNDLE, paths::BINARIES].map(|name| format!("{}/{name}", gate.links(&campaign)));
    Ok(page.render(
        "campaign",
        context! { links, whole_p, reused_commit, audit, bundle, binaries, campaign => shown },
    ))
}

fn redirect_to_campaign(
    page: &PageRequest,
    Campaign { repository, id, .. }: Campaign,
) -> Result<Response> {
    Ok(page.redirect(&format!("/repos/{repository}/campaigns/{id}")).into_response())
}

pub async fn start(page: &PageRequest) -> Result<Response> {
    let repo = page.field("repository").parse().map_err(Error::bad)?;
    page.call.caller.check(&repo)?;
    let arguments = page.field("arguments").lines().map(str::trim).filter(|it| !it.is_empty());
    let branch = Some(page.field("branch")).filter(|name| !name.is_empty());
    // The service fetches nothing of a repository that it does not list.
    let is_listed = page.call.gate.config.repository.contains_key(&repo);
    let request = Request {
        line: branch.map(|name| format!("branch/{name}")).unwrap_or_default(),
        campaign: page.field("campaign").into(),
        policy: page.field("policy").into(),
        arguments: arguments.map(String::from).collect(),
        source: branch.filter(|_| is_listed).map(|name| Source::Branch(name.into())),
        fresh: true,
        ..Request::default()
    };
    redirect_to_campaign(page, api::admit(&page.call, &repo, request).await?)
}

pub async fn apply_action(page: &PageRequest) -> Result<Response> {
    let action = match &*page.call.path["action"] {
        "pause" => Action::Pause,
        "resume" => Action::Resume,
        "cancel" => Action::Cancel,
        _ => return Err(Error::missing("such action")),
    };
    redirect_to_campaign(page, api::apply_action(&page.call, action).await?)
}

pub async fn replay(page: &PageRequest) -> Result<Response> {
    let replayed = api::replayed(&page.call).await?;
    Ok(page.render("replay", context! { replayed, id => page.call.campaign()?.id }))
}

pub async fn badge(call: Call) -> Result<Response> {
    let (gate, repo) = (&call.gate, call.repo()?);
    if !gate.signer.verify(&format!("badge {repo}"), &call.path["seal"]) {
        return Err(Error::unauthorized("this service made no such badge"));
    }
    gate.auth.rates.take(&format!("(badge {repo})"))?;
    let verdict = gate
        .page_evaluator(&repo)
        .await?
        .branch(gate.config.repository.contains_key(&repo))
        .await?
        .verdict;
    let headers = [(header::CONTENT_TYPE, "image/svg+xml"), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, faultgate_report::render("badge.svg", context! { verdict })).into_response())
}
