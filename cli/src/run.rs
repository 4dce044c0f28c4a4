//! `th run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use th_evidence::{Order, Runner};
use th_policy::{Host, Plan, Policy, Request};
use th_probes::Provider;
use th_supervisor::{Blank, ChangeKind, Outcome, Spawner, Wiring};

use crate::plan::{self, shown};
use crate::policy_flags::PolicyFlags;
use crate::present::warn;

/// `th` refused or failed. Bad usage is this too, since 2 could be the job's own code.
const REFUSED: u8 = 125;

/// Run a command with no network, and sign a receipt
#[derive(Parser)]
#[command(name = "th run", bin_name = "th run")]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFlags,
    /// Also write the receipt to this file
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    /// Hash this file or folder before the run
    #[arg(long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// Hash this file or folder before and after: what the run made is a subject of the receipt
    #[arg(long, value_name = "PATH")]
    artifact: Vec<PathBuf>,
    /// Print the resolved plan, and run nothing
    #[arg(long)]
    plan: bool,
    /// Print the plan as JSON
    #[arg(long, requires = "plan")]
    json: bool,
    /// Print the JSON Schema of policy files
    #[arg(long, exclusive = true)]
    policy_schema: bool,
    /// The command and its arguments
    #[arg(value_name = "CMD", required_unless_present_any = ["policy_schema"], trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn from_command_line() -> ExitCode {
    // The kernel makes the namespaces while the flags are read.
    let blank = Blank::start(&Spawner::Direct);
    match Args::try_parse_from(std::env::args_os().skip(1)) {
        Ok(args) => run(args, blank),
        Err(error) => {
            let _ = error.print();
            ExitCode::from(if error.use_stderr() { REFUSED } else { 0 })
        }
    }
}

pub fn run(args: Args, blank: Blank) -> ExitCode {
    ExitCode::from(try_run(args, blank).unwrap_or_else(|(code, reason)| {
        warn(reason);
        code
    }))
}

fn try_run(args: Args, blank: Blank) -> Result<u8, (u8, String)> {
    if args.policy_schema {
        println!("{:#}", Policy::schema());
        return Ok(0);
    }

    let unplanned = |error: th_policy::Error| (error.exit_code(), error.to_string());
    let runner = Runner::new(Host::current().map_err(unplanned)?);
    let policy = args.policy.into_policy(runner.host());
    let mut order = Order {
        request: Request { command: args.command, ..Request::default() },
        receipt_file: args.receipt,
        inputs: args.input,
        artifacts: args.artifact,
        ..Order::default()
    };
    if args.plan {
        order.request.policy = policy.map_err(unplanned)?;
        let plan = Plan::resolve(&order.request, runner.host()).map_err(unplanned)?;
        return plan::print(&plan, args.json).map(|()| 0).map_err(|error| (REFUSED, error.to_string()));
    }
    let recorded = match policy {
        Ok(policy) => {
            order.request.policy = policy;
            runner.run(blank, Wiring::Relayed, order)
        }
        Err(error) => {
            // The message can quote a line of the policy file, and that can hold a variable's value.
            warn(&error);
            runner.refuse(&order, "the policy file cannot be used".into(), error.exit_code())
        }
    };
    let recorded = recorded.map_err(|error| (REFUSED, error.to_string()))?;
    recorded.outcome.iter().for_each(report);
    for artifact in &recorded.run.artifacts {
        artifact
            .problem
            .iter()
            .for_each(|problem| warn(format_args!("--artifact {}: {problem}", artifact.path)));
    }
    recorded.run.execution.reason.iter().for_each(warn);
    Ok(recorded.exit_code)
}

/// Says what the caller would otherwise miss. A plain run says nothing.
fn report(outcome: &Outcome) {
    if outcome.boundary.provider == Provider::Degraded {
        warn("ran degraded, so networkAccess is unknown. `th show` lists what was not enforced");
    }
    for change in outcome.changes.iter().flat_map(|changes| &changes.listed) {
        let kind = match change.kind {
            ChangeKind::Added => "added",
            ChangeKind::Modified => "modified",
            ChangeKind::Removed => "removed",
        };
        eprintln!("th: scratch: {kind} {}", shown(&change.path));
    }
    if let Some(more @ 1..) =
        outcome.changes.as_ref().map(|changes| changes.total - changes.listed.len() as u64)
    {
        eprintln!("th: scratch: and {more} more changes");
    }
    for moved in &outcome.moved_aside {
        eprintln!(
            "th: the job made {}, which is protected; it is now {}",
            shown(&moved.path),
            shown(&moved.to)
        );
    }
}
