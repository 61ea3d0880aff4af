//! The scope of a campaign: what it ran, and how much of it. A verdict says nothing beyond that.

use std::collections::BTreeMap;

use faultgate_corpus::campaign::{Campaign, InvariantName, Package};
use faultgate_corpus::fault::FaultKind;
use serde::Serialize;

use crate::run::Run;

/// The invariants that most clusters could be held to. The others suit only some workloads.
const COMMON: [InvariantName; 7] = {
    use InvariantName::*;
    [Linearizable, NoLostWrite, ReplicasAgree, SingleLeader, Converges, Available, NoCrash]
};

/// A `Scope` counts only the conclusive scenarios in which a fault fired.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scope {
    pub nodes: u8,
    /// The packages as the campaign names them, with their versions. The binaries come from
    /// them unless the run was given its own.
    pub packages: Vec<String>,
    pub workloads: Vec<WorkloadFigures>,
    /// How often each kind fired. A kind that may be drawn is listed even if it never did.
    pub faults: BTreeMap<FaultKind, u64>,
    /// The common invariants that no workload declares.
    pub unchecked: Vec<InvariantName>,
}

/// `WorkloadFigures` says how much one workload ran.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkloadFigures {
    pub name: String,
    pub clients: u32,
    pub scenarios: u32,
    pub attempted: u64,
    pub acknowledged: u64,
}

impl Scope {
    pub(crate) fn of(campaign: &Campaign, conclusive: &[&Run]) -> Self {
        let mut faults: BTreeMap<_, _> =
            campaign.search_kinds().into_iter().map(|it| (it, 0)).collect();
        for fired in conclusive.iter().flat_map(|run| &run.facts.fired) {
            *faults.entry(fired.kind).or_default() += 1;
        }
        let workloads = campaign.all_workloads().map(|(name, workload)| {
            let own = || conclusive.iter().filter(|run| run.scenario.workload.as_ref() == name);
            WorkloadFigures {
                name: name.unwrap_or(&workload.name).clone(),
                clients: workload.clients,
                scenarios: own().count() as u32,
                attempted: own().map(|run| u64::from(run.facts.attempted)).sum(),
                acknowledged: own().map(|run| u64::from(run.facts.acknowledged)).sum(),
            }
        });
        let is_declared = |name: &InvariantName| {
            campaign.all_workloads().any(|(_, it)| campaign.invariants_under(it).contains_key(name))
        };
        Self {
            nodes: campaign.system.nodes,
            packages: packages(campaign),
            workloads: workloads.collect(),
            faults,
            unchecked: COMMON.into_iter().filter(|name| !is_declared(name)).collect(),
        }
    }
}

fn packages(campaign: &Campaign) -> Vec<String> {
    let system = &campaign.system;
    let debian = system.pins.debian.iter().flat_map(|it| &it.files);
    let pins = debian.chain(system.pins.conda.iter().flat_map(|it| &it.files));
    let named = system.packages.iter().map(|package| match package {
        Package::Debian(spec) | Package::Conda(spec) => {
            let name = spec.split(['/', '=']).next().unwrap_or_default();
            let pin = pins.clone().find(|pin| pin.name == name);
            pin.map_or(spec.clone(), |pin| format!("{name} {}", pin.version))
        }
        Package::Maven(spec) => spec.clone(),
        Package::Go(program) => program.spec.clone(),
        // The rest of an address may hold a login.
        Package::Url(file) => file
            .url
            .split('?')
            .next()
            .and_then(|it| it.rsplit('/').next())
            .unwrap_or_default()
            .into(),
    });
    named.collect()
}
