//! An explanation says why a scenario broke: when the break became inevitable, how a run that
//! passes differs, and what the disks lost.

use serde::{Deserialize, Serialize};

use crate::VirtualTime;
use crate::entry::Signature;
use crate::history::Event;
use crate::inspection::Crash;
use crate::lanes::Span;

/// An `Explanation` is what further runs have shown about one break.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub signature: Signature,
    pub detail: String,
    /// The first of the history's lines that the break cites.
    pub events: Vec<Event>,
    /// The steps that fired.
    pub faults: Vec<Span>,
    /// How many scenarios ran for it.
    pub scenarios: u32,
    /// In the order of their times. The last is the end of the run itself.
    pub instants: Vec<Futures>,
    /// The share of futures that break rises most from this one of `instants` to the next. `None`
    /// if it never rises, as for a break that needs no fault and no luck.
    pub jump: Option<usize>,
    /// The last step that was applied or fired within that jump, numbered from 1, with its sentence.
    pub step: Option<(usize, String)>,
    /// The other steps within the jump. The futures have not told them from that one.
    pub rivals: Vec<usize>,
    pub difference: Option<Difference>,
    pub crashes: Vec<Crash>,
}

/// `Futures` counts the runs that were equal to the scenario's up to an instant, and then went on
/// under a new seed with no further step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Futures {
    pub at: VirtualTime,
    /// Such as "just after step 2", or nothing.
    pub label: String,
    pub runs: u32,
    pub broke: u32,
}

impl Futures {
    pub fn share(&self) -> f64 {
        f64::from(self.broke) / f64::from(self.runs.max(1))
    }
}

/// A `Difference` compares the run that broke with the nearest one that passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// How the passing scenario differs, such as "step 1 comes 1ms later".
    pub change: String,
    /// The two runs are equal up to this time.
    pub parts_at: VirtualTime,
    /// What the step's node got done in the passing run before the later step hit it.
    pub got_done: Vec<Occurrence>,
    /// What that node did in its first second after the step in the run that broke, and not in that
    /// second of the run that passes.
    pub recovery: Vec<Occurrence>,
    /// The first occurrences of sorts that the other run does not have after the parting.
    pub only_failing: Vec<Occurrence>,
    pub only_passing: Vec<Occurrence>,
}

/// An `Occurrence` is a log line, a message or a call on a disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occurrence {
    pub at: VirtualTime,
    pub host: String,
    /// `log`, `message` or `disk`.
    pub kind: String,
    pub text: String,
}
