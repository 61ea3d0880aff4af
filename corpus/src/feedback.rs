//! Feedback: what a run tells the search about the code and the states that it reached.
//!
//! Feedback steers later scenarios, and is no part of a record.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::fault::FaultKind;
use crate::point::Point;
use crate::{NodeId, VirtualTime};

/// How long a node is taken to recover after its fault has ended.
pub const RECOVERY: VirtualTime = VirtualTime::from_secs(2);

/// A watch is the search's request that a run return feedback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// Places in the code that need no breakpoint, since fault-free runs reach them.
    pub known_code: BTreeSet<u32>,
}

/// The feedback of one run. Its times count from the start of the workload, like those of triggers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    /// The places in the code that nodes reached, other than the known ones.
    pub code: BTreeSet<u32>,
    /// The templates of the nodes' log lines.
    pub logs: BTreeSet<String>,
    pub landmarks: Vec<Landmark>,
    /// One for each landmark in each situation, in order of time.
    pub sightings: Vec<Sighting>,
    /// For each step, if it was applied.
    pub applied: Vec<Option<Applied>>,
}

/// The times at which a step was applied and ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub at: VirtualTime,
    pub ended: VirtualTime,
    pub node: NodeId,
    /// The role that its node had.
    pub role: Option<String>,
}

/// A landmark is a class of points that a trigger can wait for, such as "after a write of *.wal".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Landmark {
    /// A pattern. A log line is a landmark only if it changes a role or term, or has a weight.
    pub point: Point<'static>,
    pub site: Option<String>,
    /// The node's last I/O was of this very sort, as amid a record that takes several writes.
    pub again: bool,
}

/// A sighting says that a landmark came in a situation. It holds one such instant, picked evenly
/// among all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// An index into [`Feedback::landmarks`].
    pub landmark: usize,
    pub situation: Situation,
    /// How many such instants there were.
    pub count: u32,
    pub node: NodeId,
    pub at: VirtualTime,
    /// From this time on, no other point of this node fits the landmark first.
    pub clear_from: VirtualTime,
    /// The step that was last applied or ended. Numbered from 0.
    pub step: Option<usize>,
}

/// A situation is the state of a node and its cluster, coarse enough that different runs share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Situation {
    pub role: Option<String>,
    /// The roles of the other running nodes, sorted, each with whether it is in the latest term.
    pub others: Vec<(String, bool)>,
    /// Another node has a later term.
    pub outdated: bool,
    /// Another node has committed much more.
    pub behind: bool,
    /// It has written something that it has not synced.
    pub dirty: bool,
    /// A fault on it has just ended.
    pub recovering: bool,
    /// The latest fault that is acting on it.
    pub under: Option<FaultKind>,
    /// `max_down` allows it to be taken down.
    pub may_stop: bool,
}

/// Replaces the numbers in a log line or a path with `*`, so that the result is a pattern for all
/// texts that differ only in their numbers.
pub fn template(text: &str) -> String {
    const LONGEST: usize = 200;
    let mut out = String::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        if out.len() >= LONGEST {
            return if out.ends_with('*') { out } else { out + "*" };
        }
        let word = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len());
        let (piece, after) = rest.split_at(word.max(first.len_utf8()));
        if !piece.contains(|c: char| c.is_ascii_digit()) {
            out += piece;
        } else if let Some(star) = out.rfind('*').filter(|at| is_joint(&out[at + 1..])) {
            // An address, a date or a list of numbers is one variable, however long.
            out.truncate(star + 1);
        } else {
            out.push('*');
        }
        rest = after;
    }
    out
}

fn is_joint(between: &str) -> bool {
    between.len() <= 2 && between.chars().all(|c| "-.:,+/ ".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::point::matches;

    #[test]
    fn a_template_hides_the_numbers_and_matches_its_text() {
        let long = "é word ".repeat(99);
        for (text, expected) in [
            ("leader in term 12", "leader in term *"),
            ("2020-01-01T00:00:01.5Z 8e9e05 lost n2 [1, 2, 3]", "* lost * [*]"),
            ("/data/wal/0000-00a1.wal", "/data/wal/*.wal"),
            ("a * b", "a * b"),
            ("", ""),
            (&long, &format!("{}*", &long[..200])),
        ] {
            assert_eq!(template(text), expected);
            assert!(matches(expected, text), "{text}");
        }
    }
}
