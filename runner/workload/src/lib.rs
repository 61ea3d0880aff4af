//! Protocol clients and role probes that run as guests.

mod assignment;

pub use assignment::{Assignment, BadAssignment, Phase};
