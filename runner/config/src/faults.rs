//! Validates the `[faults]` section.

use faultgate_corpus::campaign::{Campaign, Faults, Release};
use faultgate_corpus::fault::{Family, FaultKind};
use faultgate_corpus::toml_file::{Invalid, suggest};
use faultgate_corpus::{NodeId, VirtualTime};

use crate::observe::StatusSources;
use crate::rules::{Checked, bounded, check_wait, plain_name, require};
use crate::{system, template};

/// Real systems act on timeouts of 10 to 60 seconds, which no shorter fault sets off.
pub const DEFAULT_TAIL: VirtualTime = VirtualTime::from_secs(60);
/// The boot and the final checks cost a run the same with any number of steps, so it takes many.
pub const DEFAULT_SEARCHED_STEPS: u32 = 12;
const MAX_ENTRIES: usize = 32;
const MAX_LATENCY: VirtualTime = VirtualTime::from_secs(10);

pub fn check(campaign: &Campaign, statuses: &StatusSources) -> Checked {
    let faults = &campaign.faults;
    require(!faults.families.is_empty(), &["families"], "name at least one family of faults")?;
    bounded("per_scenario", faults.per_scenario, 1..=64)?;
    bounded("per_searched_scenario", faults.per_searched_scenario.unwrap_or(1), 1..=64)?;
    bounded("max_down", faults.max_down, 0..=campaign.system.nodes.into())?;
    check_wait("shortest", faults.shortest)?;
    check_wait("longest", faults.longest)?;
    let message =
        format!("longest ({}) is less than shortest ({})", faults.longest, faults.shortest);
    require(faults.shortest <= faults.longest, &[], message)?;
    let kinds = campaign.fault_kinds();
    for family in &faults.families {
        let mut own = FaultKind::ALL.into_iter().filter(|kind| kind.family() == *family);
        let message = match own.next().and_then(|kind| campaign.lacks_for(kind)) {
            Some(what) if family.needs_setup() => format!("{family} faults need {what}"),
            _ => format!(
                "no {family} fault can be drawn with this `except`, `max_down` and number of nodes"
            ),
        };
        require(kinds.iter().any(|kind| kind.family() == *family), &["families"], message)?;
    }
    for (index, role) in faults.roles.iter().enumerate() {
        let path = ["roles", &index.to_string()];
        system::role_name(role, &path)?;
        require(!faults.roles[..index].contains(role), &path, format!("`{role}` appears twice"))?;
        require(index < 32, &path, "more than 32 roles")?;
        if !campaign.system.roles.contains_key(role) {
            statuses.require(&["role"], &path)?;
        }
    }
    check_amounts(faults)?;
    check_releases(campaign)?;
    check_commands(campaign)
}

fn check_amounts(faults: &Faults) -> Checked {
    faults.tail.iter().try_for_each(|tail| check_wait("tail", *tail))?;
    faults.burst.iter().try_for_each(|burst| check_wait("burst", *burst))?;
    for (key, time) in [("latency", faults.latency), ("sync_latency", faults.sync_latency)] {
        bounded(key, time.unwrap_or_default(), VirtualTime::ZERO..=MAX_LATENCY)?;
    }
    let message = format!("there are more than {MAX_ENTRIES}");
    require(faults.messages.len() <= MAX_ENTRIES, &["messages"], &message)?;
    require(faults.commands.len() <= MAX_ENTRIES, &["commands"], message)?;
    let both = [Family::Identity, Family::Message].iter().all(|it| faults.families.contains(it));
    require(!both, &["families"], "`identity` turns TLS on, in which no framer can find messages")
}

fn check_releases(campaign: &Campaign) -> Checked {
    let faults = &campaign.faults;
    let named = faults.previous.keys().map(|name| ("previous", name));
    for (key, name) in named.chain(faults.uniform.iter().map(|name| ("uniform", name))) {
        let message =
            format!("unknown parameter `{name}`; {}", suggest(name, campaign.config.keys()));
        require(campaign.config.contains_key(name), &[key], message)?;
    }
    let config = campaign.config_of(Release::Previous, &campaign.baseline());
    campaign.nodes().try_for_each(|node| {
        match template::node(campaign, &config, node, template::StartFlags::default()) {
            Err(why) if campaign.has_previous() => Err(Invalid::new(&["previous"], why)),
            _ => Ok(()),
        }
    })
}

fn check_commands(campaign: &Campaign) -> Checked {
    let renders = |line, path: &[&str]| {
        let argv = template::command(campaign, &campaign.baseline(), line, NodeId(0));
        let argv = argv.map_err(|invalid| invalid.within(path))?;
        require(!argv.is_empty(), path, "the command names no program")
    };
    for (name, line) in &campaign.faults.commands {
        plain_name(name, &["commands", name])?;
        renders(line, &["commands", name])?;
    }
    campaign.faults.remove.iter().try_for_each(|line| renders(line, &["remove"]))
}
