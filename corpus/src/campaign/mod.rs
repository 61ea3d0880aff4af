//! The resolved campaign: a campaign file after `extends`, `--profile` and `--set`.
//!
//! These types are also the file's schema. Strings marked as templates are Jinja.

mod deployed;
mod faults;
mod invariant;
mod observe;
mod release;
mod system;
mod workload;

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::{Configuration, Scenario};
use crate::toml_file::{Invalid, suggest};
use crate::{ByteSize, Digest, NodeId, Rng, VirtualTime};
pub use deployed::*;
pub use faults::*;
pub use invariant::*;
pub use observe::*;
pub use release::*;
pub use system::*;
pub use workload::*;

pub const CAMPAIGN_VERSION: u32 = 1;

/// A program and its arguments, each a template. An argument that renders empty is left out.
pub type CommandLine = Vec<String>;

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
}

impl Campaign {
    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.system.nodes).map(NodeId)
    }

    /// The workload that a scenario runs: the campaign's own, unless it names one of the others.
    pub fn workload_of(&self, scenario: &Scenario) -> &Workload {
        let other = scenario.workload.as_ref().and_then(|name| self.workloads.get(name));
        other.unwrap_or(&self.workload)
    }

    pub fn workload_of_mut(&mut self, scenario: &Scenario) -> &mut Workload {
        let other = scenario.workload.as_ref().and_then(|name| self.workloads.get_mut(name));
        other.unwrap_or(&mut self.workload)
    }

    /// Refuses a scenario that asks for a workload which this campaign does not have.
    pub fn check_workload_of(&self, scenario: &Scenario) -> Result<(), Invalid> {
        let known = || [&self.workload.name].into_iter().chain(self.workloads.keys());
        match scenario.workload.as_ref().filter(|name| known().all(|known| known != *name)) {
            Some(name) => {
                let message = format!("unknown workload `{name}`; {}", suggest(name, known()));
                Err(Invalid::new(&["workload"], message))
            }
            None => Ok(()),
        }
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    /// The values that you run or support. The first is the baseline. A break under these is a
    /// finding.
    pub ship: Vec<Value>,
    /// Other values of interest. A break that needs one is a hazard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probe: Vec<Value>,
    /// Its weight in U. Values of two `high` parameters are also tested in pairs.
    #[serde(default)]
    pub impact: Impact,
    /// A parameter of the `workload` gets no `flag`. Clients read it from `FAULTGATE_CONFIG` or a
    /// template.
    #[serde(default)]
    pub of: Owner,
    /// A pattern for a log line or named point without which a scenario does not test this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<String>,
    /// The file's own baseline, where `--set` or a deployed file has pinned another value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub unpinned: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a parameter's value must be a string, a number or a boolean")]
pub enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

impl Value {
    const UNSET: &str = "(unset)";

    /// Stands for a key that is left out. Templates do not see such a parameter.
    pub fn unset() -> Self {
        Self::Text(Self::UNSET.into())
    }

    pub fn is_unset(&self) -> bool {
        matches!(self, Self::Text(text) if text == Self::UNSET)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => value.fmt(f),
        }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    Low,
    #[default]
    Medium,
    High,
}

crate::text_form::display_as_in_files!(Impact);

/// Whose parameter it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Owner {
    #[default]
    System,
    Workload,
}

/// Exceeding any of these stops the campaign.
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
}

fn count<const N: u32>() -> u32 {
    N
}

fn millis<const N: u64>() -> VirtualTime {
    VirtualTime::from_millis(N)
}

fn seconds<const N: u64>() -> VirtualTime {
    VirtualTime::from_secs(N)
}
