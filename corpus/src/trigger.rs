//! Triggers and targets, which say when a step of a scenario comes and which node it hits.

use std::borrow::Cow;
use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::point::{Edge, IoKind, Point};
use crate::text_form::{display_as_in_files, text_form};
use crate::{NodeId, VirtualTime};

/// A trigger says when a step comes. Its times count from the start of the workload, so they do not
/// depend on how long booting took.
///
/// A trigger that waits for a point comes at the `nth` (from 1) that fits, counted from `from`. It
/// counts the points of `of`, or else those of the step's target. In patterns `*` is any text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Trigger {
    Time {
        at: VirtualTime,
    },
    Io {
        from: VirtualTime,
        edge: Edge,
        op: IoKind,
        nth: u32,
        /// A pattern for the file's path.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<String>,
        /// A pattern for the type of the message that is sent or received.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        /// A pattern for the call site.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        site: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        of: Option<Target>,
    },
    /// Just after a node has printed a line.
    Log {
        from: VirtualTime,
        line: String,
        nth: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        of: Option<Target>,
    },
    /// Just after a node has reported a named point.
    Point {
        from: VirtualTime,
        name: String,
        nth: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        of: Option<Target>,
    },
    /// At an I/O point of any kind while the cluster first boots. Its `from` counts from the start
    /// of the scenario. If the cluster serves before the point comes, the step never fires.
    Boot {
        #[serde(default)]
        from: VirtualTime,
        nth: u32,
    },
    /// A delay after an earlier step (numbered from 1) began or ended.
    Step {
        step: usize,
        moment: Moment,
        delay: VirtualTime,
    },
}

/// The moment of an earlier step from which a later one counts its delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    Began,
    Ended,
}

display_as_in_files!(Moment);

/// The awaited point of a trigger, with the keys that all triggers for points share.
pub struct Awaited<'a> {
    pub point: Point<'a>,
    pub site: Option<&'a str>,
    pub from: VirtualTime,
    pub nth: u32,
    pub of: Option<&'a Target>,
}

impl Trigger {
    pub fn awaited(&self) -> Option<Awaited<'_>> {
        let (point, site, from, nth, of) = match self {
            Self::Io { from, edge, op, nth, file, message, site, of } => {
                let [file, message] = [file, message].map(|text| text.as_deref().map(Cow::from));
                (Point::Io { edge: *edge, op: *op, file, message }, site.as_deref(), from, nth, of)
            }
            Self::Log { from, line, nth, of } => (Point::Log(line.into()), None, from, nth, of),
            Self::Point { from, name, nth, of } => (Point::Named(name.into()), None, from, nth, of),
            Self::Time { .. } | Self::Boot { .. } | Self::Step { .. } => return None,
        };
        Some(Awaited { point, site, from: *from, nth: *nth, of: of.as_ref() })
    }

    /// The time that it comes at or counts from, or its delay after another step.
    pub fn time_mut(&mut self) -> &mut VirtualTime {
        match self {
            Self::Time { at: time }
            | Self::Io { from: time, .. }
            | Self::Log { from: time, .. }
            | Self::Point { from: time, .. }
            | Self::Boot { from: time, .. }
            | Self::Step { delay: time, .. } => time,
        }
    }
}

impl Point<'_> {
    /// The trigger that waits for the first such point from a time on.
    pub fn first_from(&self, from: VirtualTime, of: Option<Target>) -> Trigger {
        let text = |text: &Cow<str>| text.to_string();
        match self {
            Self::Io { edge, op, file, message } => Trigger::Io {
                from,
                edge: *edge,
                op: *op,
                nth: 1,
                file: file.as_ref().map(text),
                message: message.as_ref().map(text),
                site: None,
                of,
            },
            Self::Log(line) => Trigger::Log { from, line: text(line), nth: 1, of },
            Self::Named(name) => Trigger::Point { from, name: text(name), nth: 1, of },
        }
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time { at } => return write!(f, "at {at}"),
            Self::Boot { nth, .. } => return write!(f, "during the boot, at I/O point #{nth}"),
            Self::Step { step, moment, delay } => {
                return write!(f, "{delay} after step {step} {moment}");
            }
            _ => {}
        }
        let Some(Awaited { point, site, from, nth, of }) = self.awaited() else { return Ok(()) };
        point.fmt(f)?;
        site.iter().try_for_each(|site| write!(f, " in {site}"))?;
        of.iter().try_for_each(|of| write!(f, " on {of}"))?;
        write!(f, " (#{nth} from {from})")
    }
}

/// A target is the node that a step hits. Files write `n2`, `any`, `same node`, or a role such as
/// `leader`.
#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    Node(NodeId),
    /// One node that has this role when the step fires.
    Role(String),
    /// Whichever node reaches the trigger's point, or else one that the seed picks.
    Any,
    /// The node that was hit by the step which a [`Trigger::Step`] names.
    Same,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => node.fmt(f),
            Self::Role(role) => f.write_str(role),
            Self::Any => f.write_str("any"),
            Self::Same => f.write_str("same node"),
        }
    }
}

impl FromStr for Target {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.parse() {
            Ok(node) => Self::Node(node),
            Err(_) if text == "any" => Self::Any,
            Err(_) if text == "same node" => Self::Same,
            Err(_) => Self::Role(text.into()),
        })
    }
}

text_form!(Target);
