//! The command line: parsing, dispatch and the last word on errors.

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

/// A release gate for distributed systems.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

pub fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    let exit = command.run(json).unwrap_or_else(|stop| {
        eprintln!("error: {}", stop.message);
        if json {
            println!("{}", serde_json::json!({ "error": stop.message }));
        }
        stop.exit
    });
    ExitCode::from(exit.0)
}
