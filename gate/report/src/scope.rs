//! Sentences about what a campaign tested: its software, cluster, workloads, values and faults.

use faultgate_policies::{Decision, Scope, WorkloadFigures};

use crate::deployed;
use crate::text::{counted, listing};

/// Of a longer list, only so many are named.
const MOST_NAMED: usize = 24;

fn joined(items: impl Iterator<Item = String>, between: &str) -> Option<String> {
    let mut items = Vec::from_iter(items);
    if items.len() > MOST_NAMED {
        let more = items.split_off(MOST_NAMED).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(between))
}

/// Each after its name.
pub fn figures(decision: &Decision) -> Vec<(&'static str, String)> {
    let Scope { nodes, packages, workloads, faults, .. } = &decision.scope;
    let workloads = workloads.iter().map(|it| {
        let WorkloadFigures { name, clients, scenarios, attempted, acknowledged } = it;
        let [clients, scenarios] = [(clients, "client"), (scenarios, "scenario")].map(|(n, it)| counted(*n as usize, it));
        format!("{name}, by {clients} in {scenarios}, with {acknowledged} of {attempted} operations acknowledged")
    });
    let values = decision.tested_values.iter().map(|(name, values)| {
        format!("{name}={}", Vec::from_iter(values.iter().map(String::as_str)).join("|"))
    });
    let fired = faults.iter().filter(|(_, count)| **count > 0);
    let fired = Vec::from_iter(fired.map(|(kind, count)| format!("{count} × {kind}")));
    let all = [
        ("declared packages", joined(packages.iter().cloned(), ", ")),
        ("cluster", Some(counted((*nodes).into(), "node"))),
        ("workloads", joined(workloads, "; ")),
        ("values", joined(values, ", ")),
        ("deployed keys that were tested", joined(deployed::tested(decision), ", ")),
        (
            "faults that fired",
            Some(if fired.is_empty() { "none".into() } else { fired.join(", ") }),
        ),
    ];
    all.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}

/// What lies outside the scope.
pub fn caveats(Decision { scope, .. }: &Decision) -> impl Iterator<Item = String> {
    let unfired = scope.faults.iter().filter(|(_, count)| **count == 0).map(|(kind, _)| kind);
    let lists = [
        listing("invariants not checked, as the campaign does not declare them", &scope.unchecked),
        listing("fault kinds that fired in no conclusive scenario", unfired),
    ];
    lists.into_iter().flatten()
}
