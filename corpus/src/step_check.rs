//! Checks that a step, as a person wrote it in a scenario file, makes sense for its campaign.

use crate::campaign::Campaign;
use crate::fault::{Family, Fault, MAX_TIME};
use crate::framing::Framer;
use crate::scenario::{IoKind, Step, Target, Trigger};
use crate::toml_file::{Invalid, suggest};

/// Serde lets any key pass beside the tag of a variant that has no fields.
pub fn check_fault_keys(fault: Fault, written: Option<&toml::Value>) -> Result<(), Invalid> {
    let known = toml::Table::try_from(fault).expect("a fault is a table");
    let mut keys = written.and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys);
    match keys.find(|key| !known.contains_key(*key)) {
        Some(key) => Err(Invalid::new(&["fault"], format!("{} takes no `{key}`", fault.kind()))),
        None => Ok(()),
    }
}

pub fn check_step(index: usize, step: &Step, campaign: &Campaign) -> Result<(), Invalid> {
    let system = &campaign.system;
    let check_target = |target: &Target, key| match target {
        Target::Any => Ok(()),
        Target::Same => {
            let follows = matches!(step.when, Trigger::Step { .. });
            require(follows, key, "`same node` needs a trigger of the kind `step`")
        }
        Target::Node(node) => {
            let message = format!("there is no {node} among {} nodes", system.nodes);
            require(node.0 < system.nodes, key, &message)
        }
        Target::Role(role) => {
            let roles = || campaign.faults.roles.iter().chain(system.roles.keys()).cloned();
            let targets = roles().chain(campaign.nodes().map(|node| node.to_string()));
            let message = format!("unknown role `{role}`; {}", suggest(role, targets));
            require(roles().any(|known| known == *role), key, &message)
        }
    };
    check_target(&step.on, "on")?;
    if let Some(awaited) = step.when.awaited() {
        require(awaited.nth > 0, "when", "`nth` counts from 1")?;
        awaited.of.iter().try_for_each(|of| check_target(of, "when"))?;
    }
    if let Trigger::Boot { nth, .. } = step.when {
        require(nth > 0, "when", "`nth` counts from 1")?;
        let message = format!("{} cannot come during the boot", step.fault.kind());
        require(step.fault.kind().fits_boot(), "fault", &message)?;
    }
    if let Trigger::Step { step, .. } = step.when {
        let message = format!("step {} can follow only an earlier step, from 1", index + 1);
        require((1..=index).contains(&step), "when", &message)?;
    }
    check_messages(step, campaign)?;
    let commands = &campaign.faults.commands;
    match (&step.command, step.fault.kind().properties().takes_command) {
        (Some(name), true) => {
            let message = format!("unknown command; {}", suggest(name, commands.keys()));
            require(commands.contains_key(name), "command", &message)?;
        }
        (None, true) => require(false, "fault", "name the step's `command`")?,
        (name, false) => require(name.is_none(), "command", "only a command fault takes this key")?,
    }
    let kind = step.fault.kind();
    let is_checked = kind.family().needs_setup() && !step.fault.is_roll();
    if let Some(what) = campaign.lacks_for(kind).filter(|_| is_checked) {
        return require(false, "fault", &format!("{kind} needs {what}"));
    }
    let wait = *step.when.clone().time_mut();
    require(wait <= MAX_TIME, "when", "a time is at most a day")?;
    require(step.lasts <= MAX_TIME, "lasts", "a time is at most a day")?;
    step.fault.check(&campaign.capabilities()).map_err(|why| Invalid::new(&["fault"], why))
}

fn check_messages(step: &Step, campaign: &Campaign) -> Result<(), Invalid> {
    let framers = &campaign.observe.framers;
    let moves_messages = |op| matches!(op, IoKind::Send | IoKind::Receive);
    if let Trigger::Io { op, message: Some(_), file, .. } = &step.when {
        require(moves_messages(*op), "when", "only a send or a receive has a `message`")?;
        require(file.is_none(), "when", "a send or a receive has no `file`")?;
        require(!framers.is_empty(), "when", "`message` needs the campaign's observe.framer")?;
    }
    if step.fault.kind().family() != Family::Message {
        return require(step.only.is_none(), "only", "only a message fault takes this key");
    }
    require(!framers.is_empty(), "fault", "a message fault needs the campaign's observe.framer")?;
    if step.fault.kind().properties().needs_term {
        let message = "no framer of the campaign says where the term is";
        require(framers.iter().any(Framer::finds_term), "fault", message)?;
    }
    let Some(only) = &step.only else { return Ok(()) };
    require(only.op.is_none_or(moves_messages), "only", "`op` is `send` or `receive`")?;
    require(only.count != Some(0), "only", "`count` is at least 1")
}

fn require(holds: bool, key: &str, message: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(&[key], message)) }
}
