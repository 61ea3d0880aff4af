//! Looking for smaller or better scenarios. It runs none itself: callers say how each went.

mod island;
mod needs;
mod shrink;

pub use island::{Brief, Covered, Generation, Harvest, Island, island_budgets};
pub use needs::needs;
pub use shrink::{Case, shrink};
