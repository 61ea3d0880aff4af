//! The `Campaign` type, which joins all sections of a campaign file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::compose::Compose;
use super::deployed::Deployed;
use super::faults::Faults;
use super::invariant::{Invariant, InvariantName};
use super::observe::Observe;
use super::parameter::{Configuration, Parameter, Value};
use super::system::System;
use super::workload::Workload;
use crate::{ByteSize, Digest, NodeId, Rng, VirtualTime};

pub const CAMPAIGN_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Campaign {
    /// 1. A file may leave it out.
    pub version: u32,
    pub system: System,
    #[serde(default)]
    pub config: BTreeMap<String, Parameter>,
    pub faults: Faults,
    pub workload: Workload,
    /// The other workloads, by name, which a scenario may ask for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub workloads: BTreeMap<String, Workload>,
    #[serde(default)]
    pub observe: Observe,
    pub invariants: BTreeMap<InvariantName, Invariant>,
    pub blast: Blast,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployed: Option<Deployed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compose: Option<Compose>,
}

impl Campaign {
    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.system.nodes).map(NodeId)
    }

    /// Each parameter's first `ship` value.
    pub fn baseline(&self) -> Configuration {
        let first =
            |(name, p): (&String, &Parameter)| Some((name.clone(), p.ship.first()?.clone()));
        self.config.iter().filter_map(first).collect()
    }

    /// Each parameter's value drawn uniformly from `ship`.
    pub fn draw_config(&self, rng: &mut Rng) -> Configuration {
        self.config.iter().map(|(name, p)| (name.clone(), rng.pick(&p.ship).clone())).collect()
    }

    /// The values outside `ship` that a configuration uses.
    pub fn probes_in<'a>(
        &self,
        config: &'a Configuration,
    ) -> impl Iterator<Item = (&'a String, &'a Value)> {
        config
            .iter()
            .filter(|(name, value)| self.config.get(*name).is_some_and(|p| !p.ship.contains(value)))
    }
}

/// Exceeding any of these ends the scenario, and the campaign cannot ship.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Blast {
    /// The resident memory of one scenario's guests and their supervisor.
    pub memory: ByteSize,
    /// The data that one scenario's guests store.
    pub disk: ByteSize,
    /// The number of processes in one scenario.
    pub processes: u32,
    /// The real time of one scenario.
    pub wall_per_scenario: VirtualTime,
    /// The number of system calls in one scenario. Without the key it is 250,000 for each second of
    /// the workload, and at least 5 million.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stops: Option<u64>,
}
