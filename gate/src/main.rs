//! The `faultgate` command.

mod cli;
mod commands;
mod exit;

fn main() -> std::process::ExitCode {
    cli::main()
}
