//! The `faultgate` command. It parses options, calls the libraries and prints their answers.

mod arguments;
mod bundle;
mod cli;
mod commands;
mod scenario;
mod signing;

fn main() -> std::process::ExitCode {
    cli::main()
}
