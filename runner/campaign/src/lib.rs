//! This crate runs the many scenarios of a campaign.
//!
//! [`CampaignRunner`] takes [`RunInputs`], runs every phase, and returns a [`CampaignResult`].
//! [`reduce()`] shrinks a scenario that broke an invariant, and [`Corpus`] stores such scenarios so
//! that later campaigns replay them.

mod artifacts;
mod audit;
mod corpus;
mod coverage;
mod explain;
mod inputs;
mod island;
mod journal;
mod key;
mod reduce;
mod result;
mod runner;
mod scenario_runner;
mod shard_break;
mod shards;
mod tries;

pub use artifacts::{Artifacts, Cause};
pub use corpus::{Corpus, EntrySource, Insertion, NewEntry};
pub use coverage::Coverage;
pub use explain::explain;
pub use inputs::RunInputs;
pub use reduce::{Reduced, reduce};
pub use result::{CampaignResult, Halt};
pub use runner::{CampaignRunner, ProgressEvent, ShardSummary};
pub use scenario_runner::ScenarioRunner;
pub use shard_break::ShardBreak;
pub use shards::Part;
pub use tries::{many_tries, tries};
