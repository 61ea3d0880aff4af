//! One module a subcommand, each with its `Args` and a `run`.

mod guest;

use crate::exit::{Exit, Stop};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a shipped workload or probe
    #[command(hide = true)]
    Guest(guest::Args),
}

impl Command {
    pub fn run(self, json: bool) -> Result<Exit, Stop> {
        match self {
            Self::Guest(args) => guest::run(args, json),
        }
    }
}
