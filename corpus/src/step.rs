//! A step of a scenario: one fault, with its trigger, its target and its length.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::VirtualTime;
use crate::fault::{Fault, LastsMeans};
use crate::point::IoKind;
use crate::trigger::{Target, Trigger};

/// A step injects one fault.
///
/// A step whose trigger has come waits until its target exists, is running, and may go down within
/// `max_down`. If the workload ends first, the step never fires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub when: Trigger,
    pub on: Target,
    pub fault: Fault,
    /// For a disk fault, counted from the first call that it touches.
    pub lasts: VirtualTime,
    /// For a message fault: the messages that it acts on, if not all of the target's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Messages>,
    /// For a `command` fault: its name among `faults.commands`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// It waits until the step before it has lasted `faults.shortest`, and ends that one as it is
    /// applied itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_over: bool,
}

impl Step {
    pub fn new(when: Trigger, on: Target, fault: Fault, lasts: VirtualTime) -> Self {
        Self { when, on, fault, lasts, only: None, command: None, takes_over: false }
    }

    /// Such as "crash", or "command `compact`".
    pub fn action(&self) -> String {
        let name = self.command.as_ref().map(|name| format!(" `{name}`"));
        format!("{}{}", self.fault, name.unwrap_or_default())
    }

    pub fn sentence(&self) -> String {
        let Step { when, on, fault, lasts, only, takes_over, .. } = self;
        let mut when = when.to_string();
        when[..1].make_ascii_uppercase();
        if *takes_over {
            when += ", in place of the step before";
        }
        let properties = fault.kind().properties();
        let target = match on {
            _ if properties.hits_every_node => "every node".into(),
            Target::Node(node) => node.to_string(),
            Target::Role(role) => format!("a {role}"),
            Target::Any => "any node".into(),
            Target::Same => "the same node".into(),
        };
        let only = only.as_ref().map(|only| format!(", only {only}")).unwrap_or_default();
        match properties.lasts {
            LastsMeans::Nothing => format!("{when}: {fault} on {target}."),
            LastsMeans::RetryTime => {
                format!("{when}: {} on {target}, tried for {lasts}.", self.action())
            }
            LastsMeans::PauseBetweenNodes => {
                format!("{when}: {fault} from {target} on, {lasts} apart.")
            }
            LastsMeans::Duration => format!("{when}: {fault} on {target}, for {lasts}{only}."),
        }
    }
}

/// A selection of the messages between a node and its peers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Messages {
    /// `send` or `receive`; both if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op: Option<IoKind>,
    /// A pattern for the type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The fault acts on no more than this many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
}

impl fmt::Display for Messages {
    /// Such as "the next 2 `vote` messages that it sends".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the ")?;
        match self.count {
            Some(1) => f.write_str("next ")?,
            Some(count) => write!(f, "next {count} ")?,
            None => {}
        }
        self.message.iter().try_for_each(|pattern| write!(f, "`{pattern}` "))?;
        f.write_str(if self.count == Some(1) { "message" } else { "messages" })?;
        self.op.iter().try_for_each(|op| write!(f, " that it {op}s"))
    }
}
