//! This crate plans a campaign and decides whether the system may ship.
//!
//! [`plan()`] turns a campaign, a policy and a seed into a [`Plan`], which lists scenarios. The
//! caller runs them and collects what happened in [`RunResults`]. [`decide()`] then takes the plan,
//! the results and a [`DecisionContext`] (the time, waivers and approvals), and returns a
//! [`Decision`].
//!
//! Two metrics recur. P is an upper bound on the chance that a random scenario breaks an invariant.
//! U is the weighted share of configurations and fault families that went untested.
//!
//! Nothing here does I/O, so `faultgate run` and `faultgate verify` get the same decision from the
//! same inputs.

mod assurance;
mod base;
mod bound;
mod cells;
mod claims;
mod context;
mod debt;
mod decide;
mod decision;
mod deployment;
mod groups;
mod inputs;
mod judge;
mod limits;
mod matching;
mod plan;
mod policy;
mod replays;
mod results;
mod review;
mod risk;
mod rules;
mod run;
mod scope;
mod search;
mod shortfalls;

pub use assurance::Assurance;
pub use base::{Base, BaseRun};
pub use cells::{Cell, Mark, Row};
pub use claims::{Claim, ControlResult};
pub use context::{DecisionContext, Waiver};
pub use debt::Debt;
pub use decide::decide;
pub use decision::{ControlFigures, Decision, Inconclusive, Verdict};
pub use deployment::{Deployment, Fate, Key};
pub use groups::Group;
pub use limits::{MAX_CELLS, MAX_SCENARIOS, PlanError};
pub use matching::{Flaw, flaws};
pub use plan::{Budget, Control, Plan, Planned, default_seed, plan, plan_under};
pub use policy::{DebtRule, Inherited, Policy};
pub use replays::{ReplayResult, ReplayStatus};
pub use results::{
    FrontierCoverage, IslandSummary, LeftOut, Omission, ReplayEntry, RunResults, SearchSummary,
    Unconfirmed,
};
pub use review::{Edit, Review, allowed_campaign, allowed_policy, deployed_change};
pub use risk::{Episode, Risk, Sample, risk_at};
pub use rules::Rules;
pub use run::{counts_as_finding, findings_in};
pub use scope::{Scope, WorkloadFigures};
pub use search::SearchFigures;
