//! Refuses a campaign that would test nothing, or that would fail only after it had started.

use std::collections::BTreeSet;

use faultgate_corpus::campaign::{Campaign, Parameter, Value};

use crate::deployed::check_deployed;
use crate::observe::{StatusSources, check_excuses, check_weights, pattern};
use crate::rules::{Checked, WORKLOAD, check_version, plain_name, require};
use crate::{compose, faults, framing, invariants, rendering, system, workloads};

const MAX_PARAMETERS: usize = 64;
const MAX_VALUES: usize = 16;

/// The first thing that is wrong with a campaign, for a run on this machine.
pub fn validate(campaign: &Campaign) -> Checked {
    check_version(campaign.version)?;
    compose::check(campaign)?;
    system::check(&campaign.system).map_err(|invalid| invalid.within(&["system"]))?;
    let has_programs = !campaign.system.binaries.is_empty() || campaign.compose.is_some();
    require(has_programs, &["system", "binaries"], "name at least one file under test")?;
    let message = format!("there are more than {MAX_PARAMETERS} parameters");
    let declared = campaign.config.keys().filter(|name| !campaign.adds(name));
    require(declared.count() <= MAX_PARAMETERS, &["config"], message)?;
    check_deployed(campaign)?;
    for (name, parameter) in &campaign.config {
        check_parameter(name, parameter).map_err(|invalid| invalid.within(&["config", name]))?;
    }
    framing::check(campaign)?;
    let statuses = StatusSources::of(campaign)?;
    faults::check(campaign, &statuses).map_err(|invalid| invalid.within(&["faults"]))?;
    if campaign.system.rescue.as_ref().is_some_and(|rescue| rescue.unless.is_some()) {
        statuses.require(&["role"], &["system", "rescue", "unless"])?;
    }
    workloads::check_workloads(campaign)?;
    check_excuses(campaign).map_err(|invalid| invalid.within(&["observe"]))?;
    check_weights(campaign).map_err(|invalid| invalid.within(&["observe", "weights"]))?;
    invariants::check_invariants(campaign, &statuses)?;
    check_blast(campaign)?;
    rendering::check(campaign)
}

fn check_parameter(name: &str, parameter: &Parameter) -> Checked {
    plain_name(name, &[])?;
    require(name != WORKLOAD, &[], "`--set workload=NAME` needs this name; choose another")?;
    require(!parameter.ship.is_empty(), &["ship"], "a parameter needs a value to ship")?;
    let mut seen = BTreeSet::new();
    for (list, values) in [("ship", &parameter.ship), ("probe", &parameter.probe)] {
        for (index, value) in values.iter().enumerate() {
            let path = [list, &index.to_string()];
            let finite = !matches!(value, Value::Float(number) if !number.is_finite());
            require(finite, &path, "a number must be finite")?;
            let message = format!("{value} appears twice among the ship and probe values");
            require(seen.insert(value.to_string()), &path, message)?;
            require(seen.len() <= MAX_VALUES, &path, format!("more than {MAX_VALUES} values"))?;
        }
    }
    parameter.witness.iter().try_for_each(|witness| pattern(witness, &["witness"]).map(drop))
}

fn check_blast(campaign: &Campaign) -> Checked {
    let blast = &campaign.blast;
    let bounds = [
        ("memory", blast.memory.0),
        ("disk", blast.disk.0),
        ("processes", blast.processes.into()),
        ("wall_per_scenario", blast.wall_per_scenario.0),
        ("stops", blast.stops.unwrap_or(1)),
    ];
    let message = "nothing can run within a bound of zero";
    bounds.into_iter().try_for_each(|(key, bound)| require(bound > 0, &["blast", key], message))
}
