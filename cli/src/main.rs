//! The `th` binary. It parses and presents, and decides nothing.
#![forbid(unsafe_code)]

mod plan;
mod policy_flags;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs a command inside a boundary that it builds and measures, and signs the proof.
#[derive(Parser)]
#[command(name = "th", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command with no network, and sign a receipt
    Run(run::Args),
}

fn main() -> ExitCode {
    let exit_code = match std::env::args_os().nth(1) {
        // The fast path: building every other command's parser would take a tenth of the run.
        Some(first) if first == "run" => run::from_command_line(),
        _ => dispatch(Cli::parse().command),
    };
    th_supervisor::wait_for_teardown();
    exit_code
}

fn dispatch(command: Command) -> ExitCode {
    match command {
        Command::Run(args) => run::run(args),
    }
}
