//! The `th` binary. It parses and presents, and decides nothing.
#![forbid(unsafe_code)]
// GNU ld warns that a static program cannot look up users or hosts, even for code that it then drops.
#![allow(linker_messages)]

mod batch;
mod claim;
mod code;
mod doctor;
mod engines;
mod hangup;
mod key;
mod log;
mod manual;
mod mcp;
mod plan;
mod policy_flags;
mod present;
mod replay;
mod run;
mod sandbox_status;
mod show;
mod verify;
mod web;
mod workspace;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use th_engines::{HeadStart, Kind};
use th_supervisor::{Blank, Refusal, Spawner};

use crate::present::exit_code;

/// Runs a command inside a boundary that it builds and measures, and signs the proof.
#[derive(Parser)]
#[command(name = "th", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command with no network, and sign a receipt
    Run(run::Args),
    /// Build a sandbox, measure it, and say whether this host can attest no network
    SandboxStatus(sandbox_status::Args),
    /// Try the whole set-up, and say what works on this host and how to fix the rest
    Doctor(doctor::Args),
    /// List receipts, newest first
    Log(log::Args),
    /// Show one receipt, and what the policy kept from a job that failed
    Show(show::Args),
    /// Print the public key that verifies your receipts, as PEM
    Key(key::Args),
    /// Check signatures, readings and the ledger's chain
    Verify(verify::Args),
    /// Run a receipt again on a scratch workspace, and compare
    Replay(replay::Args),
    /// The code-run gate
    #[command(subcommand)]
    Code(Code),
    #[command(flatten)]
    Engines(engines::Command),
    /// Serve the code-run gate to an agent, over MCP on stdio
    Mcp(mcp::Args),
    /// Run many jobs, each in a sandbox of its own: JSON Lines in, JSON Lines out
    Batch(batch::Args),
    /// Make claims, whose labels come only from verified checks
    #[command(subcommand)]
    Claim(claim::Command),
    /// Keep and audit evidence in a workspace
    #[command(subcommand)]
    Workspace(workspace::Command),
    /// Serve the workbench: runs, claims and checks in a browser
    Web(web::Args),
    /// Print the reference of every command, as Markdown
    Manual(manual::Args),
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Code {
    /// Run an allowed command in the workspace, and answer with its output and receipt
    Run(Box<code::RunArgs>),
    /// List the code runs of a workspace, newest first
    List(code::ListArgs),
    /// The same as `th sandbox-status`
    SandboxStatus(sandbox_status::Args),
}

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1).map(|word| word.into_string().unwrap_or_default());
    let exit_code = match (words.next().as_deref(), words.next().as_deref()) {
        // Their namespaces are begun before any flag is read.
        (Some("run"), _) => run::from_command_line(),
        (Some("smt"), Some("check")) => {
            parse_and_dispatch(Some(HeadStart::new(Kind::Smt)), Spawner::for_threads)
        }
        // Each sandbox starts as a copy of the helper, and a parser would leave its heap full of holes.
        (Some("batch" | "mcp"), _) => {
            let helper = Spawner::for_threads();
            parse_and_dispatch(None, || helper)
        }
        _ => parse_and_dispatch(None, Spawner::for_threads),
    };
    th_supervisor::wait_for_teardown();
    exit_code
}

fn parse_and_dispatch(
    begun: Option<HeadStart>,
    helper: impl FnOnce() -> Result<Spawner, Refusal>,
) -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        // Exiting here would leave a child unreaped.
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(error.exit_code() as u8);
        }
    };
    match command {
        Command::Run(args) => run::run(args, Blank::start(&Spawner::Direct)),
        Command::SandboxStatus(args) | Command::Code(Code::SandboxStatus(args)) => {
            exit_code(sandbox_status::run(args))
        }
        Command::Doctor(args) => exit_code(doctor::run(args)),
        Command::Code(Code::Run(args)) => exit_code(code::run(*args)),
        Command::Code(Code::List(args)) => exit_code(code::list(args)),
        Command::Mcp(args) => exit_code(mcp::run(args, helper())),
        Command::Batch(args) => exit_code(batch::run(args, helper())),
        Command::Log(args) => exit_code(log::run(args)),
        Command::Show(args) => exit_code(show::run(args)),
        Command::Manual(args) => exit_code(manual::run(args, Cli::command())),
        Command::Completions { shell } => exit_code(manual::completions(shell, Cli::command())),
        Command::Key(args) => exit_code(key::run(args)),
        Command::Replay(args) => exit_code(replay::run(args)),
        Command::Verify(args) => exit_code(verify::run(args)),
        Command::Engines(command) => exit_code(engines::run(command, begun)),
        Command::Claim(command) => exit_code(claim::run(command)),
        Command::Web(args) => exit_code(web::run(args)),
        Command::Workspace(command) => exit_code(workspace::run(command)),
    }
}
