//! End-to-end tests of the `faultgate` binary.

mod action;
mod audit;
mod campaigns;
mod check;
mod configs;
mod corpus;
mod coverage;
mod deployed;
mod driver;
mod durability;
mod etcd;
mod faults;
mod fetch;
mod fidelity;
mod frozen;
mod isolation;
mod keys;
mod libraries;
mod messages;
mod origin;
mod own;
mod phases;
mod points;
mod policies;
mod raft;
mod roots;
mod search;
mod service;
mod shards;
mod support;
#[path = "../systems/mod.rs"]
mod systems;
mod targets;
mod vectors;
mod zookeeper;
