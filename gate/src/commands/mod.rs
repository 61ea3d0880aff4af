//! One module a subcommand, each with its `Args` and a `run`.

use crate::exit::{Exit, Stop};

#[derive(clap::Subcommand)]
pub enum Command {
}

impl Command {
    pub fn run(self, json: bool) -> Result<Exit, Stop> {
        match self {
        }
    }
}
