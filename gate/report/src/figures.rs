//! A decision's figures and omissions as sentences. The terminal, the report, the job summary and
//! `verify` all show these same sentences.

use faultgate_campaign::Artifacts;
use faultgate_corpus::bundle::COVERAGE;
use faultgate_corpus::model::Relevance;
use faultgate_corpus::search::Stopped;
use faultgate_policies::{
    Assurance, Debt, Decision, LeftOut, Omission, Policy, ReplayStatus, SearchFigures,
};

use crate::text::{listing, percent};
use crate::{claims, deployed, scope};

pub const PROFILE_CAVEAT: &str = "P speaks of the declared fault profile, not of production.";

/// The metrics beside their thresholds, each after its name.
pub fn figures(decision: &Decision, policy: &Policy) -> Vec<(&'static str, String)> {
    let Decision { scenarios, inconclusive, repeats_matched, virtual_seconds, cells, .. } =
        decision;
    let ran = format!(
        "{scenarios} ({inconclusive} inconclusive, {repeats_matched} repeated exactly), \
         {virtual_seconds:.0} virtual seconds"
    );
    let mut u = format!(
        "{} of the weight is untested (limit {}): {} of {cells} cells",
        percent(decision.untested_high_risk),
        percent(policy.theta_u),
        decision.untested_cells.len(),
    );
    if decision.excused_cells > 0 {
        u += &format!("; the model excused {} more", decision.excused_cells);
    }
    let mut p = format!(
        "a scenario breaks with a chance of at most {} (limit {}), at {} confidence: \
         {} of {} draws were not clean",
        percent(decision.p_invariant_break),
        percent(policy.theta_p),
        percent(policy.confidence),
        decision.estimate_breaks,
        decision.estimate_scenarios,
    );
    if decision.p_with_pardoned != decision.p_invariant_break {
        p += &format!("; {} with waived and inherited breaks", percent(decision.p_with_pardoned));
    }
    if decision.p_any_boot != decision.p_invariant_break {
        let (boots, any) = (decision.estimate_groups, percent(decision.p_any_boot));
        p += &format!("; that is on a pool of {boots} boots, and at most {any} on any boot");
    }
    let mut all = vec![("scenarios", ran)];
    all.extend(claims::figures(decision));
    if !decision.replays.is_empty() {
        let count = |status| decision.replays.iter().filter(|it| it.status == status).count();
        let [hold, broke, stale, inconclusive] = [
            ReplayStatus::Holds,
            ReplayStatus::Breaks,
            ReplayStatus::Stale,
            ReplayStatus::Inconclusive,
        ]
        .map(count);
        let text = format!(
            "of the corpus's entries {hold} held, {broke} broke, {stale} went stale and {inconclusive} showed nothing"
        );
        all.push(("replay", text));
    }
    all.extend(decision.search.map(|search| ("search", search_figures(search))));
    all.extend(decision.convergence_debt.map(|Debt { pairs, slower, faster, .. }| {
        let text = format!("of {pairs} scenarios that also ran on the base, {slower} were slower than its time and the margin, and {faster} faster");
        ("convergence", text)
    }));
    all.extend([("U", u), ("P", p), ("assurance", assurance(decision))]);
    all
}

fn assurance(decision: &Decision) -> String {
    let Assurance { score, coverage, invariants, reproduction } = decision.assurance;
    let mut parts = vec![format!("{} of the faulted scenarios were clean", percent(invariants))];
    if !decision.findings.is_empty() {
        parts.push(format!("{} of the findings replayed", percent(reproduction)));
    }
    parts.push(match decision.search {
        None => "coverage adds nothing, since only a search measures it and none ran".into(),
        Some(_) => format!(
            "the search reached {} of the fault-handling code that searches with this corpus have \
             found (a first search is compared only with itself)",
            percent(coverage)
        ),
    });
    format!("{score:.2}, a score that decides nothing: {}", parts.join("; "))
}

fn search_figures(search: SearchFigures) -> String {
    let SearchFigures { strategy, budget, scenarios, fault_free, inconclusive, .. } = search;
    let why = match search.stopped {
        Stopped::Budget => "its budget was spent",
        Stopped::Saturated => "more scenarios added nothing",
        Stopped::Finding => "the campaign had a finding",
        Stopped::Blast => "a blast bound was exceeded",
        Stopped::Halted => "a scenario could not be run",
    };
    format!(
        "{scenarios} of {budget} scenarios ({strategy}; {fault_free} fault-free, {inconclusive} \
         inconclusive); it stopped as {why}"
    )
}

/// What the search learned, each after its name. No record holds it, so `verify` cannot show it.
pub fn learned(decision: &Decision, artifacts: &Artifacts) -> Vec<(&'static str, String)> {
    if decision.search.is_none() {
        return Vec::new();
    }
    let (places, lines) = (artifacts.coverage.places(), artifacts.coverage.logs.len());
    let coverage =
        format!("{places} places in the code and {lines} log lines, listed in {COVERAGE}");
    let parameters = artifacts.model.parameters();
    let named = |wanted: Relevance| {
        let found = parameters.iter().filter(|(_, relevance)| **relevance == wanted);
        listing(&wanted.to_string(), found.map(|(name, _)| name))
    };
    let model = [Relevance::Relevant, Relevance::Irrelevant, Relevance::Unknown].map(named);
    let model: Vec<_> = model.into_iter().flatten().collect();
    let mut all = vec![("fault-handling coverage", coverage)];
    all.extend((!model.is_empty()).then(|| ("parameters", model.join("; "))));
    all
}

pub fn unlearned(items: &[String]) -> Vec<String> {
    items.iter().map(|item| format!("left out of learning: {item}")).collect()
}

/// Why each entry of the corpus was left out, by its id.
pub fn not_replayed(decision: &Decision) -> serde_json::Value {
    decision.not_replayed.iter().map(|entry| (&entry.name, entry.why.as_str())).collect()
}

/// The invariants' evidence and the figures, a line each.
pub fn figure_lines(decision: &Decision, policy: &Policy) -> impl Iterator<Item = String> + use<> {
    let figures = [scope::figures(decision), figures(decision, policy)].concat();
    let lines = figures.into_iter().map(|(name, text)| format!("{name}: {text}"));
    claims::lines(decision).into_iter().chain(lines).chain([PROFILE_CAVEAT.into()])
}

/// What became of the deployed keys, and what the verdict says nothing about.
pub fn left_out(decision: &Decision, policy: &Policy) -> Vec<String> {
    let probes = match policy.probes {
        0 => "probe values left out, as this policy asks for none".into(),
        least => format!("probe values with fewer than {least} conclusive scenarios"),
    };
    let lists = [
        listing("fault families left out", &decision.families_left_out),
        listing(
            "fault kinds left out, as the campaign does not enable them",
            &decision.kinds_left_out,
        ),
        listing(&probes, &decision.untried_probes),
    ];
    let entries = decision.not_replayed.iter().map(|LeftOut { name, omission, why }| {
        let kind = if *omission == Omission::Seed { "seed" } else { "finding" };
        format!("corpus entry {name} (a {kind}) left out: {why}")
    });
    let deployed = decision.deployed.iter().flat_map(deployed::lines);
    let outdated = decision.replays.iter().filter(|it| it.finding && it.outdated);
    let outdated = listing(
        "findings that held, but were recorded on an earlier simulated machine and may only have moved",
        outdated.filter(|it| it.status == ReplayStatus::Holds).map(|it| &it.name),
    );
    let lists = claims::caveats(decision)
        .chain(scope::caveats(decision))
        .chain(lists.into_iter().flatten());
    deployed.chain(lists).chain(entries).chain(outdated).collect()
}

pub fn verdict_line(decision: &Decision, policy: &Policy) -> String {
    format!("verdict: {} (policy {})", decision.verdict, policy.name)
}

/// The verdict with its reasons and remedies.
pub fn verdict_lines(decision: &Decision, policy: &Policy) -> Vec<String> {
    let mut lines = vec![verdict_line(decision, policy)];
    lines.extend(decision.reasons.iter().map(|reason| format!("  - {reason}")));
    if !decision.remedies.is_empty() {
        lines.push("what would change it:".into());
        lines.extend(decision.remedies.iter().map(|remedy| format!("  - {remedy}")));
    }
    lines
}
