//! The `faultgate` command.

mod cli;
mod commands;
mod evidence;
mod exit;
mod progress;
mod scenario;
mod verdict;

fn main() -> std::process::ExitCode {
    cli::main()
}
