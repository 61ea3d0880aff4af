//! The plan that a seed calls for, the metrics U and P, and the ship decision.
//!
//! Nothing here does I/O, so `run` and `verify` get the same answers from the same inputs.

mod bound;
mod cells;
mod chosen;
mod decide;
mod decision;
mod judge;
mod ledger;
mod plan;
mod policy;

pub use cells::{Cell, MAX_CELLS};
pub use decide::decide;
pub use decision::{Decision, Group, Inconclusive, Replay, SearchFigures, Standing, Verdict};
pub use ledger::{Flaw, findings_in, flaws, shows_finding};
pub use plan::{
    Budget, LeftOut, MAX_SCENARIOS, Omission, PLAN_VERSION, Plan, PlanError, Planned, Replayed,
    Search, Searched, Unconfirmed, default_seed, plan,
};
pub use policy::Policy;
