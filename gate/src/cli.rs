//! The command line: it parses the subcommand, runs it, and prints any error.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use faultgate_pipeline::CiArgs;
use faultgate_policies::Verdict;
use faultgate_report::{CliError, Exit, complain};

#[cfg(feature = "service")]
use crate::commands::service;
use crate::commands::{
    check, ci, completions, config, corpus, doctor, exec, explain, extract, fetch, guest, init,
    keygen, lock, log, merge, replay, report, run, shrink, verify, worker,
};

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

#[derive(clap::Subcommand)]
enum Command {
    /// Run a campaign, sign the evidence, and say whether to ship
    Run(Box<run::Args>),
    /// Make one verdict and one bundle of a campaign's shards
    Merge(Box<merge::Args>),
    /// Run a campaign under the base branch's rules, and write reports for a CI system
    Ci(Box<CiArgs>),
    #[cfg(feature = "service")]
    #[command(flatten)]
    Service(service::Command),
    #[cfg(not(feature = "service"))]
    #[command(hide = true, name = "serve", aliases = ["runner", "submit", "backup", "restore"])]
    Service {
        #[arg(allow_hyphen_values = true)]
        _words: Vec<String>,
    },
    /// Run one scenario again, and show what broke
    Replay(replay::Args),
    /// Write a bundle's report, as one HTML file
    Report(report::Args),
    /// Write files for a bundle's scenarios, by default for all that failed
    Extract(extract::Args),
    /// Show when a scenario's break became inevitable, how a passing run differs, and what the disks lost
    Explain(explain::Args),
    /// Cut a scenario down to what its break needs
    Shrink(shrink::Args),
    /// List and tend the scenarios that every campaign runs first
    Corpus(corpus::Args),
    /// Write a commented campaign file, and a workflow that gates pull requests
    Init(init::Args),
    /// Test whether this machine can run campaigns, or whether a system runs and repeats
    Doctor(doctor::Args),
    /// Run one program under the supervisor
    Exec(exec::Args),
    /// Unpack a campaign's packages into the cache, and print where its binaries are
    Fetch(fetch::Args),
    /// Pin a campaign's packages by version and digest, in a file beside it
    Lock(lock::Args),
    /// Check a history file against a model
    Check(check::Args),
    /// Check a bundle's signature and files, and recompute its verdict
    Verify(verify::Args),
    /// List, prove and audit the log, and add waivers and revocations to it
    Log(log::Args),
    /// Sign configurations, and compare them with what nodes run
    Config(config::Args),
    /// Make a key pair for signing evidence
    Keygen(keygen::Args),
    /// Print the script that makes a shell complete these commands
    Completions(completions::Args),
    /// Run a shipped workload or probe
    #[command(hide = true)]
    Guest(guest::Args),
    /// Run one scenario for another faultgate process
    #[command(hide = true)]
    Worker,
}

impl Command {
    fn gives_verdict(&self) -> bool {
        match self {
            #[cfg(feature = "service")]
            Self::Service(command) => matches!(command, service::Command::Submit(_)),
            other => matches!(other, Self::Run(_) | Self::Merge(_) | Self::Ci(_)),
        }
    }

    fn run(self, json: bool) -> Result<Exit, CliError> {
        match self {
            Self::Run(args) => run::run(&args, json).map_err(CliError::instead_of_verdict),
            Self::Merge(args) => merge::run(&args, json).map_err(CliError::instead_of_verdict),
            Self::Ci(args) => ci::run(*args, json),
            #[cfg(feature = "service")]
            Self::Service(command) => command.run(json),
            #[cfg(not(feature = "service"))]
            Self::Service { .. } => Err(CliError::bad_input(
                "this faultgate was built with --no-default-features, which leaves out the service; \
                 `cargo install --locked --path gate` builds all of it",
            )),
            Self::Replay(args) => replay::run(args, json).map(|answer| answer.print(json)),
            Self::Report(args) => report::run(&args).map(|answer| answer.print(json)),
            Self::Extract(args) => extract::run(&args).map(|answer| answer.print(json)),
            Self::Completions(args) => completions::run(&args, Cli::command()),
            Self::Explain(args) => explain::run(&args).map(|answer| answer.print(json)),
            Self::Shrink(args) => shrink::run(args, json),
            Self::Corpus(args) => corpus::run(args).map(|answer| answer.print(json)),
            Self::Lock(args) => lock::run(&args).map(|answer| answer.print(json)),
            Self::Log(args) => log::run(args).map(|answer| answer.print(json)),
            Self::Config(args) => config::run(args).map(|answer| answer.print(json)),
            Self::Init(args) => init::run(&args).map(|answer| answer.print(json)),
            Self::Doctor(args) => doctor::run(&args, json),
            Self::Worker => worker::run(),
            Self::Exec(args) => exec::run(args, json),
            Self::Fetch(args) => fetch::run(args, json),
            Self::Check(args) => check::run(args, json),
            Self::Verify(args) => verify::run(&args).map(|answer| answer.print(json)),
            Self::Keygen(args) => keygen::run(args, json),
            Self::Guest(args) => guest::run(args, json),
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { json, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return guest::reject(&error),
    };
    let gives_verdict = command.gives_verdict();
    let exit = command.run(json).unwrap_or_else(|error| {
        complain(&error.message);
        if json {
            let mut object = serde_json::json!({ "error": error.message });
            if gives_verdict && error.exit == Exit::UNDECIDED {
                object["verdict"] = serde_json::json!(Verdict::Undecided);
            }
            println!("{object}");
        }
        error.exit
    });
    ExitCode::from(exit.0)
}
