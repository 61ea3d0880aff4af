//! The data that faultgate's parts share, and its hashes.
//!
//! A *campaign* says what to test. A *scenario* is one run of the system: a configuration, a seed
//! and a list of *steps*, each of which injects one *fault*. A run yields a *history* of client
//! operations, which the *invariants* judge, and a *record* holds the result.
//!
//! This crate is internal to faultgate: the stable surface is the command line and the file
//! formats.

mod branch;
pub mod bundle;
pub mod campaign;
pub mod config_file;
pub mod control;
mod digest;
pub mod entry;
pub mod explanation;
pub mod fault;
pub mod feedback;
pub mod framing;
pub mod history;
pub mod inspection;
pub mod lanes;
pub mod model;
mod node;
pub mod point;
pub mod profile;
pub mod record;
mod rng;
pub mod scenario;
pub mod scenario_file;
pub mod seal;
pub mod search;
mod size;
mod step;
mod step_check;
mod text;
mod text_form;
pub mod toml_file;
mod trigger;
mod units;

pub use digest::Digest;
pub use node::NodeId;
pub use rng::{Rng, Seed};
pub use size::Size;
pub use text::{shorten, truncate};
pub use units::{ByteSize, VirtualTime};
