//! The command line: parsing, dispatch and the last word on errors.

use std::process::ExitCode;

use clap::Parser;
use faultgate_policies::Verdict;

use crate::commands::Command;
use crate::exit::Exit;

/// A release gate for distributed systems.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

pub fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    let gives_verdict = matches!(
        command,
        Command::Run(_) | Command::Merge(_) | Command::Ci(_) | Command::Submit(_)
    );
    let exit = command.run(json).unwrap_or_else(|stop| {
        crate::exit::complain(&stop.message);
        if json {
            let mut object = serde_json::json!({ "error": stop.message });
            if gives_verdict && stop.exit == Exit::UNDECIDED {
                object["verdict"] = serde_json::json!(Verdict::Undecided);
            }
            println!("{object}");
        }
        stop.exit
    });
    ExitCode::from(exit.0)
}
