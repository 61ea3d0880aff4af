//! The page of a line's trends: its figures and verdicts over time, and its findings' repairs.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use faultgate_policies::Policy;
use faultgate_report::{Chart, Mark, Series, Value, context};

use super::records::{MOST_NAMES, read_log, recent};
use super::request::{PageRequest, query_value};
use crate::campaign::{Campaign, Limits, Outcome};
use crate::error::Result;
use crate::file_name::file_name;

/// Of one chart. More marks would cover each other.
const MOST_POINTS: usize = 60;

/// A `Figure` is the subject of one chart.
struct Figure {
    title: &'static str,
    unit: &'static str,
    value: fn(&Outcome) -> Option<f64>,
    limit: fn(Limits) -> Option<f64>,
}

const FIGURES: [Figure; 4] = [
    Figure {
        title: "Chance of a break (P)",
        unit: "%",
        value: |it| Some(100.0 * it.whole_p()?),
        limit: |it| Some(100.0 * it.theta_p),
    },
    Figure {
        title: "Risk left untested (U)",
        unit: "%",
        value: |it| Some(100.0 * it.untested_high_risk?),
        limit: |it| Some(100.0 * it.theta_u),
    },
    Figure {
        title: "Slowest convergence",
        unit: " s",
        value: |it| it.convergence,
        limit: |it| it.convergence,
    },
    Figure {
        title: "Assurance",
        unit: "",
        value: |it| Some(it.assurance?.max(0.0)),
        limit: |_| None,
    },
];

/// A `Point` is a campaign with evidence, and the verdict that its own page shows.
struct Point<'a> {
    campaign: &'a Campaign,
    outcome: &'a Outcome,
    verdict: String,
}

/// Only campaigns with the same file, policy and options can be compared.
fn kind(Campaign { request, .. }: &Campaign) -> String {
    // A schedule gives each of its campaigns another seed.
    let (mut words, mut options) = (request.arguments.iter(), String::new());
    while let Some(word) = words.next() {
        match word.as_str() {
            "--seed" => _ = words.next(),
            _ if word.starts_with("--seed=") => {}
            _ => options += &format!(" {word}"),
        }
    }
    format!("{}{options}, under {}", request.file(), file_name(&request.policy))
}

fn charts(points: &[&Point]) -> Vec<(&'static str, Chart)> {
    let points = &points[points.len().saturating_sub(MOST_POINTS)..];
    let limits = points.last().and_then(|Point { campaign, outcome, .. }| {
        outcome
            .limits
            .or_else(|| Policy::shipped(&campaign.request.policy).map(|it| Limits::of(&it)))
    });
    let chart = |Figure { title, unit, value, limit }: &Figure| {
        let mark = |Point { campaign, outcome, verdict }: &&Point| {
            let title = format!("campaign {}: {verdict}", campaign.id);
            Some(Mark {
                verdict: verdict.clone(),
                title,
                across: campaign.id as f64,
                down: value(outcome)?,
            })
        };
        let marks = Vec::from_iter(points.iter().filter_map(mark));
        let series = Series {
            name: (*title).into(),
            points: marks.iter().map(|it| (it.across, it.down)).collect(),
        };
        let limit = limits.and_then(limit).map(|it| ("limit", it));
        Some((*title, Chart::marked(vec![series], marks, unit, limit)?))
    };
    FIGURES.iter().filter_map(chart).collect()
}

/// Returns each system's findings on these campaigns' line, with their repairs.
async fn repairs(page: &PageRequest, points: &[Point<'_>]) -> Vec<Value> {
    let systems = BTreeSet::from_iter(points.iter().filter_map(|it| it.outcome.system.as_deref()));
    // The log also has the evidence of other lines, whose fixes this one may never get.
    let entries = Vec::from_iter(
        points.iter().filter_map(|it| Some(format!("--entry={}", it.outcome.entry?))),
    );
    let mut all = Vec::new();
    for system in systems.into_iter().take(MOST_NAMES) {
        let words = Vec::from_iter(entries.iter().map(String::as_str).chain(["--", system]));
        let answer = read_log(page, "log risk", &words).await;
        let why = answer.as_ref().err().map(ToString::to_string);
        all.push(context! { system, why, risk => answer.unwrap_or_default()["to"] });
    }
    all
}

pub async fn trends(page: &PageRequest) -> Result<Response> {
    let (gate, repo, mut all) = (&page.call.gate, page.call.repo()?, recent(page)?);
    let has_evidence = |it: &&Campaign| it.result.as_ref().is_some_and(|it| it.entry.is_some());
    let ended = all.iter().filter(|it| it.state.is_over());
    let latest = BTreeMap::from_iter(ended.map(|it| (it.request.line.clone(), it.id)));
    let (mut pulls, lines): (Vec<_>, Vec<_>) =
        latest.keys().cloned().partition(|it| it.starts_with("pull/"));
    pulls.sort_by_key(|it| latest[it]);
    let gated = gate.config.settings(&repo).branches.iter().map(|name| format!("branch/{name}"));
    let first = gated.into_iter().find(|it| lines.contains(it));
    let line =
        page.call.query.get("line").or(first.as_ref()).or(lines.first()).or(pulls.last()).cloned();
    all.retain(|it| Some(&it.request.line) == line.as_ref());

    let (mut evaluator, mut points) = (gate.page_evaluator(&repo).await?, Vec::new());
    let shown = all.len().saturating_sub(MOST_POINTS * MOST_NAMES);
    evaluator.prepare(&all[shown..]).await?;
    for (age, campaign) in all.iter().enumerate().filter(|(_, it)| has_evidence(it)) {
        let Some(outcome) = &campaign.result else { continue };
        let objection = if age >= shown { evaluator.objection(campaign).await? } else { None };
        let verdict = objection.map_or(outcome.verdict, |it| it.verdict).to_string();
        points.push(Point { campaign, outcome, verdict });
    }
    let mut kinds = Vec::new();
    for name in
        points.iter().skip_while(|it| it.campaign.id < all[shown].id).map(|it| kind(it.campaign))
    {
        kinds.retain(|earlier| *earlier != name);
        kinds.insert(0, name);
    }
    let group = |name: &String| {
        let own = points
            .iter()
            .filter(|it| it.campaign.id >= all[shown].id && kind(it.campaign) == *name);
        context! { name, charts => charts(&Vec::from_iter(own)) }
    };
    let groups = Vec::from_iter(kinds.iter().take(MOST_NAMES).map(group));
    let older = kinds.len() - groups.len();
    let is_pull = line.as_ref().is_some_and(|it| it.starts_with("pull/"));
    let repairs = if is_pull { Vec::new() } else { repairs(page, &points).await };
    let without = Vec::from_iter(
        all.iter().filter(|it| it.state.is_over() && !has_evidence(it)).map(|it| it.id),
    );
    let [lines, pulls] =
        [lines, pulls].map(|all| Vec::from_iter(all.into_iter().map(|it| (query_value(&it), it))));
    Ok(page.render(
        "trends",
        context! { tab => "/trends", lines, pulls, line, is_pull, groups, older, without, repairs },
    ))
}
