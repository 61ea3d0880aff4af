//! Looking for smaller or better scenarios. It runs none itself: callers say how each went.

mod needs;
mod shrink;

pub use needs::needs;
pub use shrink::{Case, shrink};
