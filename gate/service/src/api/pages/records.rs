//! The pages for a repository's history: the drift of its configurations, and its log.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::StatusCode;
use axum::response::Response;
use faultgate_report::context;
use serde_json::Value;

use super::request::PageRequest;
use crate::api::audit::audit_values;
use crate::api::evidence::run_on_log;
use crate::campaign::Campaign;
use crate::error::Result;
use crate::queue::key;
use crate::verdicts::RECENT_CAMPAIGNS;

const MOST_ENTRIES: usize = 200;
/// The limit on the systems or configurations of a page, since each costs one command on the log.
pub const MOST_NAMES: usize = 10;

/// Runs a command on the log, or returns null if there is no log yet.
pub async fn read_log(page: &PageRequest, command: &str, words: &[&str]) -> Result<Value> {
    match run_on_log(&page.call, command, words).await {
        Err(error) if error.status == StatusCode::NOT_FOUND => Ok(Value::Null),
        other => other,
    }
}

/// Returns a repository's latest campaigns, the oldest first.
pub fn recent(page: &PageRequest) -> Result<Vec<Campaign>> {
    let store = &page.call.gate.store;
    let ids = store.scan(&key::listed(&page.call.repo()?)).rev().take(RECENT_CAMPAIGNS);
    let mut all = ids.map(|pair| store.campaign(pair?.1)).collect::<Result<Vec<_>>>()?;
    all.reverse();
    Ok(all)
}

pub async fn drift(page: &PageRequest) -> Result<Response> {
    let listed = read_log(page, "config list", &[]).await?;
    let signed = listed["configurations"].as_array().into_iter().flatten();
    let names: BTreeSet<_> = signed.filter_map(|it| it["name"].as_str()).collect();
    let mut configurations = Vec::new();
    for name in names.into_iter().take(MOST_NAMES) {
        configurations.push((name, read_log(page, "config drift", &["--", name]).await?));
    }
    Ok(page.render("drift", context! { tab => "/drift", configurations }))
}

pub async fn log(page: &PageRequest) -> Result<Response> {
    let listed = read_log(page, "log list", &[]).await?;
    let all = listed["entries"].as_array().map_or(&[][..], Vec::as_slice);
    let checkpoint = match all {
        [] => Value::Null,
        _ => read_log(page, "log checkpoint", &[]).await?,
    };
    let mut campaigns = BTreeMap::new();
    for Campaign { id, plan, result, .. } in recent(page)? {
        let evidence = result.filter(|it| it.reuses.is_none()).and_then(|it| it.entry);
        campaigns.extend(
            plan.and_then(|it| it.attempt).into_iter().chain(evidence).map(|entry| (entry, id)),
        );
    }
    let values = context! {
        campaigns,
        audit => audit_values(&page.call.gate, &page.call.repo()?)?,
        tab => "/log",
        checkpoint => checkpoint["text"],
        count => all.len(),
        entries => Vec::from_iter(all.iter().rev().take(MOST_ENTRIES)),
    };
    Ok(page.render("log", values))
}
