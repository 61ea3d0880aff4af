//! Refuses a campaign that would test nothing, or that would fail only after it had started.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::campaign::{Campaign, Invariant, InvariantName, Parameter, Value, Workload};
use faultgate_corpus::toml_file::{Invalid, suggest};
use regex::Regex;

use super::overrides::WORKLOAD;
use super::{check_version, reach, system};

pub const NO_INVARIANTS: &str = "there are no [invariants], so nothing would be checked; \
                                 name at least one, such as `linearizable = {}`";

const MAX_PARAMETERS: usize = 64;
const MAX_VALUES: usize = 16;
const MAX_WORKLOADS: usize = 16;
const MAX_WEIGHTS: usize = 256;
const MILLISECOND: VirtualTime = VirtualTime::from_millis(1);
const HOUR: VirtualTime = VirtualTime::from_secs(3_600);
const STATUS_GROUPS: [&str; 3] = ["role", "term", "commit"];

pub type Checked = Result<(), Invalid>;

/// The first thing that is wrong with a campaign, for a run on this machine.
pub fn validate(campaign: &Campaign) -> Checked {
    check_version(campaign.version)?;
    system::check(&campaign.system).map_err(|invalid| invalid.within(&["system"]))?;
    let message = format!("there are more than {MAX_PARAMETERS} parameters");
    require(campaign.config.len() <= MAX_PARAMETERS, &["config"], message)?;
    for (name, parameter) in &campaign.config {
        check_parameter(name, parameter).map_err(|invalid| invalid.within(&["config", name]))?;
    }
    super::framing::check(campaign)?;
    let sight = Sight::of(campaign)?;
    check_faults(campaign, &sight).map_err(|invalid| invalid.within(&["faults"]))?;
    check_workloads(campaign)?;
    check_weights(campaign).map_err(|invalid| invalid.within(&["observe", "weights"]))?;
    check_invariants(campaign, &sight)?;
    check_blast(campaign)?;
    reach::check(campaign)
}

pub fn require(holds: bool, path: &[&str], message: impl Display) -> Checked {
    if holds { Ok(()) } else { Err(Invalid::new(path, message)) }
}

pub fn bounded<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Checked {
    let message = format!("{value} is not from {} to {}", range.start(), range.end());
    require(range.contains(&value), &[key], message)
}

pub fn a_wait(key: &str, time: VirtualTime) -> Checked {
    bounded(key, time, MILLISECOND..=HOUR)
}

/// Names reach terminals, file names and `--set NAME=VALUE`.
pub fn plain_name(name: &str, path: &[&str]) -> Checked {
    let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.+:".contains(c));
    let message = format!("{name:?} is not a name of 1 to 100 letters, digits and -_.+:");
    require(plain && (1..=100).contains(&name.len()), path, message)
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

fn pattern(text: &str, path: &[&str]) -> Result<Regex, Invalid> {
    let regex = Regex::new(text).map_err(|error| {
        // The lines above the last only draw the pattern, which the error's own line shows.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Invalid::new(path, format!("not a regular expression: {cause}"))
    })?;
    require(!regex.is_match(""), path, "the pattern matches even an empty line")?;
    Ok(regex)
}

/// What the campaign can see of its nodes' status.
struct Sight {
    probe: bool,
    patterns: Vec<Regex>,
}

impl Sight {
    fn of(campaign: &Campaign) -> Result<Self, Invalid> {
        let observe = &campaign.observe;
        for (index, text) in observe.panic.iter().enumerate() {
            pattern(text, &["observe", "panic", &index.to_string()])?;
        }
        let mut patterns = Vec::new();
        for (index, text) in observe.status.iter().enumerate() {
            let path = ["observe", "status", &index.to_string()];
            let regex = pattern(text, &path)?;
            let groups: Vec<_> = regex.capture_names().flatten().collect();
            require(
                !groups.is_empty(),
                &path,
                "the pattern needs a group named role, term or commit",
            )?;
            for group in groups {
                let message = format!("unknown group `{group}`; {}", suggest(group, STATUS_GROUPS));
                require(STATUS_GROUPS.contains(&group), &path, message)?;
            }
            patterns.push(regex);
        }
        Ok(Self { probe: observe.probe.is_some(), patterns })
    }

    fn require(&self, groups: &[&str], path: &[&str]) -> Checked {
        let has_all = |regex: &Regex| {
            groups.iter().all(|group| regex.capture_names().any(|name| name == Some(group)))
        };
        let groups = groups.join(" and ");
        let message = format!(
            "nothing observes the nodes' {groups}; add observe.probe, \
             or a pattern to observe.status that captures {groups}"
        );
        require(self.probe || self.patterns.iter().any(has_all), path, message)
    }
}

fn check_faults(campaign: &Campaign, sight: &Sight) -> Checked {
    let faults = &campaign.faults;
    require(!faults.families.is_empty(), &["families"], "name at least one family of faults")?;
    bounded("per_scenario", faults.per_scenario, 1..=64)?;
    bounded("max_down", faults.max_down, 0..=campaign.system.nodes.into())?;
    a_wait("shortest", faults.shortest)?;
    a_wait("longest", faults.longest)?;
    let message =
        format!("longest ({}) is less than shortest ({})", faults.longest, faults.shortest);
    require(faults.shortest <= faults.longest, &[], message)?;
    let kinds = campaign.fault_kinds();
    for family in &faults.families {
        let message = format!(
            "no {family} fault can be drawn with this `except`, `max_down` and number of nodes"
        );
        require(kinds.iter().any(|kind| kind.family() == *family), &["families"], message)?;
    }
    for (index, role) in faults.roles.iter().enumerate() {
        let path = ["roles", &index.to_string()];
        system::role_name(role, &path)?;
        require(!faults.roles[..index].contains(role), &path, format!("`{role}` appears twice"))?;
        require(index < 32, &path, "more than 32 roles")?;
        if !campaign.system.roles.contains_key(role) {
            sight.require(&["role"], &path)?;
        }
    }
    Ok(())
}

fn check_weights(campaign: &Campaign) -> Checked {
    let weights = &campaign.observe.weights;
    require(weights.len() <= MAX_WEIGHTS, &[], format!("more than {MAX_WEIGHTS} weights"))?;
    weights.iter().try_for_each(|(pattern, weight)| {
        let message = "a pattern is one line of 1 to 400 bytes";
        require(
            (1..=400).contains(&pattern.len()) && !pattern.contains('\n'),
            &[pattern],
            message,
        )?;
        bounded(pattern, *weight, 0..=1_000)
    })
}

fn check_workloads(campaign: &Campaign) -> Checked {
    check_workload(&campaign.workload).map_err(|invalid| invalid.within(&["workload"]))?;
    for (index, (name, workload)) in campaign.workloads.iter().enumerate() {
        let path = ["workloads", name];
        let message = format!("more than {MAX_WORKLOADS} other workloads");
        require(index < MAX_WORKLOADS, &path, message)?;
        require(*name != campaign.workload.name, &path, "the main workload has this name")?;
        require(*name == workload.name, &path, "its key is its name, so it takes no other")?;
        check_workload(workload).map_err(|invalid| invalid.within(&path))?;
    }
    Ok(())
}

fn check_workload(workload: &Workload) -> Checked {
    plain_name(&workload.name, &["name"])?;
    bounded("clients", workload.clients, 1..=64)?;
    bounded("operations", workload.operations, workload.clients..=1_000_000)?;
    bounded("duration", workload.duration, VirtualTime::from_secs(1)..=HOUR)?;
    bounded("min_acknowledged", workload.min_acknowledged, 1..=workload.operations)
}

fn check_invariants(campaign: &Campaign, sight: &Sight) -> Checked {
    require(!campaign.invariants.is_empty(), &["invariants"], NO_INVARIANTS)?;
    for (name, invariant) in &campaign.invariants {
        check_invariant(*name, invariant, sight)
            .map_err(|invalid| invalid.within(&["invariants", &name.to_string()]))?;
    }
    let kinds = campaign.fault_kinds();
    let can_block = |invariant: &Invariant| {
        invariant.tolerates.as_ref().is_none_or(|some| kinds.iter().any(|kind| some.contains(kind)))
    };
    let message = "none tolerates any fault that can be drawn, so no break could block";
    require(campaign.invariants.values().any(can_block), &["invariants"], message)
}

fn check_invariant(name: InvariantName, invariant: &Invariant, sight: &Sight) -> Checked {
    let Invariant { tolerates, budget, within, model } = invariant;
    let promises = tolerates.as_ref().is_none_or(|kinds| !kinds.is_empty());
    require(promises, &["tolerates"], "name a kind of fault, or leave the key out for all")?;
    require(*budget != Some(0), &["budget"], "with no budget the check never decides")?;
    match (name, within) {
        (InvariantName::Converges, Some(within)) => a_wait("within", *within)?,
        (InvariantName::Converges, None) => {
            return Err(Invalid::new(
                &[],
                "say how soon, as in `converges = { within = \"10s\" }`",
            ));
        }
        (_, within) => require(within.is_none(), &["within"], "only `converges` takes this key")?,
    }
    if let Some(model) = model {
        require(
            name == InvariantName::Linearizable,
            &["model"],
            "only `linearizable` takes this key",
        )?;
        model.parse::<faultgate_check::Model>().map_err(|error| Invalid::new(&["model"], error))?;
    }
    match name {
        InvariantName::SingleLeader => sight.require(&["role", "term"], &[]),
        InvariantName::MonotonicCommit => sight.require(&["commit"], &[]),
        _ => Ok(()),
    }
}

fn check_blast(campaign: &Campaign) -> Checked {
    let blast = &campaign.blast;
    let bounds = [
        ("memory", blast.memory.0),
        ("disk", blast.disk.0),
        ("processes", blast.processes.into()),
        ("wall_per_scenario", blast.wall_per_scenario.0),
    ];
    let message = "nothing can run within a bound of zero";
    bounds.into_iter().try_for_each(|(key, bound)| require(bound > 0, &["blast", key], message))
}
