//! The `[workload]` section.

use serde::{Deserialize, Serialize};

use super::{CommandLine, count, seconds};
use crate::VirtualTime;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    #[serde(default = "default_name")]
    pub name: String,
    pub command: CommandLine,
    #[serde(default = "count::<5>")]
    pub clients: u32,
    /// Attempted by all clients together.
    #[serde(default = "count::<400>")]
    pub operations: u32,
    #[serde(default = "seconds::<20>")]
    pub duration: VirtualTime,
    /// With fewer acknowledged operations a scenario is inconclusive.
    #[serde(default = "count::<40>")]
    pub min_acknowledged: u32,
}

fn default_name() -> String {
    "default".into()
}
