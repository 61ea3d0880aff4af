//! End-to-end tests of the `faultgate` binary.

mod campaigns;
mod check;
mod corpus;
mod coverage;
mod driver;
mod etcd;
mod faults;
mod fetch;
mod fidelity;
mod isolation;
mod keys;
mod messages;
mod phases;
mod points;
mod raft;
mod search;
mod support;
#[path = "../systems/mod.rs"]
mod systems;
