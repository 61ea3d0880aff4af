//! This module computes the metrics and findings of a run from its records, and then has the
//! `judge` module set the verdict.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::campaign::{Campaign, InvariantName};
use faultgate_corpus::entry::Signature;
use faultgate_corpus::fault::{Family, FaultKind};
use faultgate_corpus::record::{Excuse, Phase};

use crate::assurance::assurance;
use crate::bound;
use crate::cells::{self, Test};
use crate::claims::claims;
use crate::context::DecisionContext;
use crate::debt::debt;
use crate::decision::{ControlFigures, Decision, Inconclusive, Verdict};
use crate::deployment::Deployment;
use crate::groups::{Group, groups};
use crate::inputs::Inputs;
use crate::judge::judge;
use crate::matching::MatchedRecords;
use crate::plan::Plan;
use crate::policy::Policy;
use crate::replays::replays;
use crate::results::RunResults;
use crate::rules::Rules;
use crate::run::Run;
use crate::scope::Scope;
use crate::search::search_figures;

/// Decides whether the system may ship. `policy` need not be the one that made `plan`, because a
/// verifier applies its own.
pub fn decide(
    campaign: &Campaign,
    policy: &Policy,
    plan: &Plan,
    results: &RunResults,
    context: &DecisionContext,
) -> Decision {
    let inputs = Inputs { campaign, policy, plan, results, context };
    let matched = MatchedRecords::new(campaign, plan, results);
    let firsts = || matched.runs.iter().filter(|run| run.slot.phase != Phase::Repeat);
    let faulted = || firsts().filter(|run| !run.is_idle());
    let conclusive: Vec<_> =
        faulted().filter(|run| run.sole && run.doubt(campaign).is_none()).collect();

    let (findings, hazards) = groups(inputs, &matched.runs);
    let estimate_scenarios = plan.count(Phase::Estimate);
    // A hazard counts against P too: the fault that excuses it may not be what caused it.
    let breaks_but = |pardoned: &[Signature]| {
        let clean = |run: &&&Run| {
            run.slot.phase == Phase::Estimate
                && run.facts.breaks().all(|broken| pardoned.contains(&Signature::of(broken)))
        };
        let mut unclean = BTreeSet::from_iter(0..estimate_scenarios);
        conclusive.iter().filter(clean).for_each(|run| _ = unclean.remove(&run.slot.index));
        unclean
    };
    let pardoned = findings.iter().chain(&hazards).filter(|group| policy.pardons(group));
    let unclean = breaks_but(&pardoned.map(Group::signature).collect::<Vec<_>>());
    let estimate_breaks = unclean.len() as u32;
    let over =
        |breaks, size| bound::over_groups(breaks, (estimate_scenarios, size), policy.confidence);
    // A verifier's own policy may allow less sharing than the plan had.
    let group = if plan.per_boot() > policy.scenarios_per_boot { plan.per_boot() } else { 1 };

    let drawn = campaign.fault_kinds();
    let declared = &campaign.faults.families;
    let tests = tests(campaign, &drawn, &conclusive);
    let broken = firsts().filter(|run| run.has_finding(campaign));
    let broken: Vec<_> = broken.map(|run| test(run, &drawn)).collect();
    let coverage = cells::coverage(campaign, policy.k, (&tests, &broken), &results.model.merged());
    let is_extra = |run: &&Run| matches!(run.slot.phase, Phase::Repeat | Phase::Control);
    let doubts = doubts(campaign, faulted().chain(matched.runaways().filter(is_extra)));
    let promised =
        |run: &&Run| run.excuses(campaign, &InvariantName::Converges.to_string()).is_empty();
    let recoveries: Vec<_> = matched.runs.iter().filter(promised).collect();
    let time = matched.runs.iter().chain(&matched.repeats).map(|run| run.facts.virtual_time);

    let mut decision = Decision {
        verdict: Verdict::Ship,
        untested_high_risk: coverage.untested_share,
        p_invariant_break: over(unclean.clone(), group),
        p_with_pardoned: over(breaks_but(&[]), group),
        p_any_boot: over(unclean, plan.per_boot()),
        estimate_groups: estimate_scenarios.div_ceil(plan.per_boot()),
        estimate_scenarios,
        estimate_breaks,
        scenarios: firsts().map(|run| run.slot).collect::<BTreeSet<_>>().len() as u32,
        inconclusive: doubts.iter().map(|doubt| doubt.count).sum(),
        repeats_matched: matched.repeats.len() as u32,
        virtual_seconds: time.reduce(|a, b| a + b).unwrap_or_default().as_secs_f64(),
        slowest_convergence: recoveries.iter().filter_map(|run| run.facts.convergence).max(),
        convergence_debt: (policy.convergence_debt).map(|rule| debt(rule, inputs, &matched.runs)),
        scope: Scope::of(campaign, &conclusive),
        invariants: claims(campaign, plan, &matched, &conclusive),
        controls: (plan.rules() == Rules::Current).then(|| control_figures(&matched)),
        excused: excused(firsts()),
        assurance: assurance(
            policy.assurance,
            results,
            (&conclusive, faulted().count()),
            &findings,
            coverage.untested_share,
        ),
        findings,
        hazards,
        doubts,
        tested_values: tested_values(&conclusive),
        cells: coverage.cells,
        untested_cells: coverage.untested,
        map: coverage.map,
        excused_cells: coverage.excused,
        replays: replays(campaign, &results.replayed, &matched.runs),
        not_replayed: results.left_out.clone(),
        search: search_figures(campaign, plan.search_budget(), &results.search, &matched.runs),
        unmet_goals: unmet_goals(campaign, &matched.runs),
        untried_probes: untried_probes(campaign, policy, &conclusive),
        families_left_out: Family::ALL.into_iter().filter(|f| !declared.contains(f)).collect(),
        kinds_left_out: (FaultKind::ALL.into_iter())
            .filter(|kind| declared.contains(&kind.family()) && !drawn.contains(kind))
            .collect(),
        deployed: Deployment::of(campaign, policy.k, &tests),
        reasons: Vec::new(),
        remedies: Vec::new(),
    };

    judge(inputs, &matched, &recoveries, &mut decision);
    decision
}

fn control_figures(
    MatchedRecords { runs, repeats, controls, .. }: &MatchedRecords,
) -> ControlFigures {
    let [runs, repeats, own] = [runs, repeats, controls]
        .map(|runs| runs.iter().map(|run| run.facts.stops as f64).sum::<f64>());
    ControlFigures { scenarios: controls.len() as u32, cost: own / (runs + repeats + own).max(1.0) }
}

fn excused<'a>(runs: impl Iterator<Item = &'a Run<'a>>) -> BTreeMap<Excuse, u32> {
    let mut all = BTreeMap::<_, u32>::new();
    for (excuse, count) in runs.flat_map(|run| &run.facts.excused) {
        let sum = all.entry(*excuse).or_default();
        *sum = sum.saturating_add(*count);
    }
    all
}

/// Returns the runs that test cells. A run tests none if it has a `probe` value, a hazard or a
/// resized workload.
fn tests<'a>(campaign: &Campaign, drawn: &[FaultKind], conclusive: &[&Run<'a>]) -> Vec<Test<'a>> {
    let counts = |run: &&&Run| {
        run.scenario.size.is_none()
            && run.probes(campaign).next().is_none()
            && !run.has_hazard(campaign)
    };
    conclusive.iter().filter(counts).map(|run| test(run, drawn)).collect()
}

fn test<'a>(run: &Run<'a>, drawn: &[FaultKind]) -> Test<'a> {
    static NONE: BTreeSet<String> = BTreeSet::new();
    Test {
        config: &run.scenario.config,
        families: run.scenario.families_tested(&run.facts.fired, drawn).into_iter().collect(),
        // On another release it may have been another value's.
        witnessed: if run.scenario.changes_release() { &NONE } else { &run.facts.witnessed },
    }
}

fn tested_values(conclusive: &[&Run]) -> BTreeMap<String, BTreeSet<String>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, value) in conclusive.iter().flat_map(|run| &run.scenario.config) {
        all.entry(name.clone()).or_default().insert(value.to_string());
    }
    all
}

fn doubts<'a>(campaign: &Campaign, runs: impl Iterator<Item = &'a Run<'a>>) -> Vec<Inconclusive> {
    let mut causes = BTreeMap::new();
    for (why, run) in runs.filter_map(|run| Some((run.doubt(campaign)?, run))) {
        let (example, is_runaway) = (run.slot, run.facts.is_runaway());
        let first = Inconclusive { why: why.clone(), count: 0, example, is_runaway };
        causes.entry(why).or_insert(first).count += 1;
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.sort_by_key(|cause| (!cause.is_runaway, Reverse(cause.count), cause.example));
    causes
}

fn unmet_goals(campaign: &Campaign, runs: &[Run]) -> Vec<String> {
    let mut goals = BTreeMap::new();
    for run in runs {
        let counts =
            run.sole && run.doubt(campaign).is_none() && run.probes(campaign).next().is_none();
        for (name, met) in &run.facts.goals {
            *goals.entry(name).or_insert(false) |= counts && *met;
        }
    }
    goals.into_iter().filter(|(_, met)| !met).map(|(name, _)| name.clone()).collect()
}

fn untried_probes(campaign: &Campaign, policy: &Policy, conclusive: &[&Run]) -> Vec<String> {
    let untried = cells::probe_values(campaign).filter(|(name, value)| {
        let tries = conclusive.iter().filter(|run| run.scenario.config.get(*name) == Some(value));
        tries.count() < policy.probes.max(1) as usize
    });
    untried.map(|(name, value)| format!("{name}={value}")).collect()
}
