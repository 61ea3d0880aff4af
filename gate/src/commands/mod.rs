//! One module a subcommand, each with its `Args` and a `run`.

mod check;
mod corpus;
mod doctor;
mod exec;
mod fetch;
mod guest;
mod keygen;
mod replay;
mod run;
mod shrink;
mod verify;
mod worker;

use crate::exit::{Exit, Stop};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a campaign, sign the evidence, and say whether to ship
    Run(run::Args),
    /// Run one scenario again, and show what broke
    Replay(replay::Args),
    /// Cut a scenario down to what its break needs
    Shrink(shrink::Args),
    /// List and tend the scenarios that every campaign runs first
    Corpus(corpus::Args),
    /// Test whether this machine can run campaigns
    Doctor,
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
    /// Run one scenario for another faultgate process
    #[command(hide = true)]
    Worker,
}

impl Command {
    pub fn run(self, json: bool) -> Result<Exit, Stop> {
        match self {
            Self::Run(args) => run::run(args, json),
            Self::Replay(args) => replay::run(args, json),
            Self::Shrink(args) => shrink::run(args, json),
            Self::Corpus(args) => corpus::run(args, json),
            Self::Doctor => doctor::run(json),
            Self::Worker => worker::run(),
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
