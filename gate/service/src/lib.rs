//! The faultgate service: a queue of campaigns, its HTTP API, the GitHub App, schedules and
//! runners.
//!
//! The service never parses a repository's files and decides no verdict. It leaves both to stages,
//! which are runs of faultgate itself in a sandbox. The module [`stage`] is their interface.

mod api;
mod auth;
mod campaign;
mod config;
mod crontab;
mod data;
mod engine;
mod gate;
mod github;
mod kubernetes;
mod leases;
mod log_reader;
mod markdown;
mod merge_queue;
mod metrics;
mod queue;
mod reconciler;
mod runner;
mod scheduler;
mod serve;
mod signal;
pub mod stage;
mod store;
pub mod submit;
mod verdicts;

use faultgate_remote::{address, backoff, client, error, file_name, messages, repo, request};

pub use campaign::{Limits, Outcome};
pub use client::Client;
pub use config::Config;
pub use data::Data;
pub use error::Error;
pub use repo::Repo;
pub use request::{Request, Source};
pub use runner::Runner;
pub use serve::{block_on, serve};

/// Returns the time in seconds since 1970.
fn now() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

/// Returns 256 random bits, in hex.
fn random() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("Linux has randomness");
    hex::encode(bytes)
}

/// Locks a mutex, even a poisoned one. No code here leaves a locked value half updated.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
