//! The Raft server after a change that has nothing to do with its bugs: it reports its uptime.
//! That moves every trace, and the hash map moves the seed of the election timers.

mod client;
mod machine;
mod net;
mod node;
mod options;
mod requests;
mod storage;
mod wire;

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

#[derive(Parser)]
enum Mode {
    Serve(options::Options),
    Client,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match Mode::parse() {
        Mode::Serve(options) => {
            tokio::spawn(report(HashMap::from([("uptime_ms", 0)])));
            net::serve(options).await
        }
        Mode::Client => client::run().await,
    };
    outcome.map_or_else(
        |error| {
            eprintln!("stopping: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn report(mut metrics: HashMap<&str, u64>) {
    const EVERY_MS: u64 = 370;
    loop {
        println!("{metrics:?}");
        tokio::time::sleep(Duration::from_millis(EVERY_MS)).await;
        metrics.values_mut().for_each(|value| *value += EVERY_MS);
    }
}
