//! What a run shows the search. It steers later scenarios, and is no part of a record.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Asks a run for feedback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// Places in the code that need no breakpoint, since fault-free runs reach them.
    pub known_code: BTreeSet<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    /// The places in the code that nodes reached, other than the known ones.
    pub code: BTreeSet<u32>,
}
