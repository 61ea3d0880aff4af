//! The HTML report: one page that is made from a bundle's contents and from nothing else.

mod bundle;
mod charts;
mod cycle;
mod timeline;

use faultgate_corpus::bundle::scenario_path;
use faultgate_corpus::model::{Edge, Model};
use faultgate_corpus::record::{Phase, Slot};
use faultgate_corpus::shorten;
use faultgate_policies::{Decision, Group, Mark, Row};
use minijinja::{Value, context};

use crate::breaks::pardon;
use crate::deployed::located;
use crate::explanation::explanation_values;
use crate::figures::{PROFILE_CAVEAT, figures, left_out, unlearned};
use crate::templates::render;
use crate::{claims, scope};

pub use self::bundle::Bundle;

const MOST_BYTES: usize = 5_000_000;
const MOST_STEPS: usize = 64;
const SENTENCE_CHARS: usize = 1_000;
const MOST_BREAKS: usize = 100;
const MOST_TIMELINES: usize = 8;
const MOST_ROWS: usize = 200;
const FEED_BYTES: usize = 2_000_000;

/// Timelines take most of the room, so a page that is too large gets fewer.
pub fn report_page(bundle: &Bundle) -> String {
    let mut pages = [MOST_TIMELINES, 2].into_iter().map(|timelines| page_with(bundle, timelines));
    pages.find(|page| page.len() < MOST_BYTES).unwrap_or_else(|| page_with(bundle, 0))
}

fn page_with(bundle: &Bundle, timelines: usize) -> String {
    let Bundle { campaign, decision, policy, data, .. } = *bundle;
    let labelled = |label, groups| <[Group]>::iter(groups).map(move |group| (label, group));
    let groups =
        labelled("Finding", &decision.findings).chain(labelled("Hazard", &decision.hazards));
    let count = groups.clone().count();
    let room = FEED_BYTES / count.clamp(1, MOST_TIMELINES);
    let firsts = bundle.results.records.iter().filter(|it| it.slot.phase < Phase::Repeat);
    let breaks = groups.take(MOST_BREAKS).enumerate().map(|(index, (label, group))| {
        bundle.broken(label, group, Some(room).filter(|_| index < timelines))
    });
    let doubts = decision.doubts.iter().take(Decision::EXPLAINED_DOUBTS);
    let doubts = doubts.map(|doubt| (doubt.count, &doubt.why, replay_of(doubt.example)));
    let own_figures =
        figures(decision, policy).into_iter().filter(|it| !["U", "P", "excused"].contains(&it.0));
    let own_figures = own_figures.map(|(name, text)| (name.to_owned(), text));
    let values = context! {
        decision,
        policy,
        policy_name => policy.name,
        system => campaign.system.name,
        caveat => PROFILE_CAVEAT,
        breaks => Vec::from_iter(breaks),
        unshown => count.saturating_sub(MOST_BREAKS),
        unrecovered => firsts.filter(|it| it.facts.convergence.is_none()).count(),
        doubts => Vec::from_iter(doubts),
        claims => Vec::from_iter(decision.invariants.iter().map(claims::row)),
        families => campaign.faults.families,
        map => gravest(&decision.map),
        rows => decision.map.len(),
        left_out => [left_out(decision, policy), unlearned(bundle.unlearned)].concat(),
        edges => edges(&data.model, &bundle.results.model),
        stopped => bundle.stopped(),
        convergence => charts::convergence(bundle),
        growth => charts::growth(data),
        figures => Vec::from_iter(own_figures.chain(data.learned.clone())),
        scope => scope::figures(decision),
        excused => claims::figures(decision).into_iter().find(|it| it.0 == "excused").map(|it| it.1),
        pardoned => Vec::from_iter(decision.findings.iter().filter(|it| policy.pardons(it)).filter_map(|it| {
            Some(format!("{}: {}; {}", it.invariant, it.symptom, pardon(it)?))
        })),
        started => bundle.started,
        subjects => bundle.subjects,
        previous => campaign.faults.previous_binaries,
        commit => bundle.commit,
        seed => bundle.seed,
        overrides => bundle.flags,
        records_root => bundle.records_root,
        key => bundle.key,
        self_attested => bundle.context.self_attested,
    };
    render("report.html", values)
}

fn replay_of(slot: Slot) -> String {
    format!("faultgate replay {}", scenario_path(slot))
}

impl Bundle<'_> {
    /// `room` is the bytes that its timeline's lines may take, if it has one.
    fn broken(&self, label: &str, group: &Group, room: Option<usize>) -> Value {
        let shrunk = self.data.of(group);
        context! {
            label,
            group,
            first => group.first.to_string(),
            pardon => pardon(group),
            sentence => shorten(&located(self.decision, shrunk.map_or(&group.symptom, |it| &it.sentence)), SENTENCE_CHARS),
            steps => shrunk.map(|it| Vec::from_iter(it.steps.iter().take(MOST_STEPS).map(|it| shorten(it, SENTENCE_CHARS)))),
            replay => replay_of(group.example),
            shrunk => shrunk.and_then(|it| Some(format!("faultgate replay {}", it.shrunk.as_ref()?))),
            same_cause => shrunk.and_then(|it| Some(it.same_cause? + 1)),
            causes => shrunk.map_or(&[][..], |it| &it.causes),
            explanation => shrunk.and_then(|it| it.explanation.as_ref()).map(explanation_values),
            timeline => room.and_then(|room| timeline::of(self, group, room)),
        }
    }

    fn stopped(&self) -> String {
        let planned = self.results.scenarios(self.plan).len();
        match (self.results.stopped_at, self.results.records.len()) {
            (Some(slot), _) => {
                format!("It stopped at its first finding, in {slot}, as it was asked to.")
            }
            (None, ran) if ran < planned => {
                format!("It was cut short after {ran} of {planned} runs.")
            }
            _ => "It ran all that was planned.".into(),
        }
    }
}

/// In their own order, unless there are too many.
fn gravest(map: &[Row]) -> Vec<&Row> {
    let mut rows = Vec::from_iter(map);
    if rows.len() > MOST_ROWS {
        let gravity = |row: &Row| {
            ([Mark::Broken, Mark::Untested].map(|it| row.marks.contains(&it)), row.weight)
        };
        rows.sort_by_key(|row| std::cmp::Reverse(gravity(row)));
        rows.truncate(MOST_ROWS);
    }
    rows
}

/// `stored` has an edge for each earlier run's observations, with that run's seal.
fn edges(model: &Model, stored: &Model) -> Vec<Value> {
    let shown = |edge: &Edge| {
        let earlier = Vec::from_iter(stored.edges.iter().filter(|it| it.joins_the_same_as(edge)));
        let mut sources: Vec<_> = (earlier.iter().flat_map(|it| &it.provenance))
            .map(|seal| {
                let approval = seal.approval.as_ref().map(|it| format!(", under {it}"));
                format!("{} (key {:.16}{})", seal.author, seal.key, approval.unwrap_or_default())
            })
            .collect();
        sources.sort();
        sources.dedup();
        let is_new = |seen| earlier.iter().all(|it| !it.observations.contains(seen));
        sources.extend(edge.observations.iter().any(is_new).then(|| "this campaign".into()));
        context! {
            setting => format!("{}={}", edge.parameter, edge.value),
            baseline => edge.baseline.to_string(),
            family => edge.family,
            relevance => edge.relevance(),
            comparisons => edge.observations.len(),
            sources,
        }
    };
    let mut all = Vec::from_iter(&model.edges);
    all.sort_by_key(|edge| std::cmp::Reverse(edge.relevance()));
    all.into_iter().take(MOST_ROWS).map(shown).collect()
}
