//! A small Raft key-value server with bugs that a switch turns on, and its workload.

mod client;
mod machine;
mod net;
mod node;
mod options;
mod requests;
mod storage;
mod wire;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Mode {
    /// Run one node
    Serve(options::Options),
    /// Run the phase of the workload that the FAULTGATE_* variables assign
    Client,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match Mode::parse() {
        Mode::Serve(options) => net::serve(options).await,
        Mode::Client => client::run().await,
    };
    // After a failed write or sync nobody knows what the disk holds, so a node stops.
    outcome.map_or_else(
        |error| {
            eprintln!("stopping: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
