//! One module a subcommand, each with its `Args` and a `run`.

mod check;
mod exec;
mod fetch;
mod guest;
mod keygen;
mod verify;

use crate::exit::{Exit, Stop};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run one program under the supervisor
    Exec(exec::Args),
    /// Unpack a campaign's packages into the cache, and print where its binaries are
    Fetch(fetch::Args),
    /// Check a history file against a model
    Check(check::Args),
    /// Check a bundle's signature and files, and recompute its verdict
    Verify(verify::Args),
    /// Make a key pair for signing evidence
    Keygen(keygen::Args),
    /// Run a shipped workload or probe
    #[command(hide = true)]
    Guest(guest::Args),
}

impl Command {
    pub fn run(self, json: bool) -> Result<Exit, Stop> {
        match self {
            Self::Exec(args) => exec::run(args, json),
            Self::Fetch(args) => fetch::run(args, json),
            Self::Check(args) => check::run(args, json),
            Self::Verify(args) => verify::run(args, json),
            Self::Keygen(args) => keygen::run(args, json),
            Self::Guest(args) => guest::run(args, json),
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
