//! `th run`.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use th_policy::{Host, Plan, Policy, Request};
use th_supervisor::{Blank, ChangeKind, Job, Outcome, Spawner, Wiring};

use crate::plan::{self, shown};
use crate::policy_flags::PolicyFlags;

/// `th` refused or failed. Bad usage is this too, since 2 could be the job's own code.
const REFUSED: u8 = 125;

/// Run a command with no network, and sign a receipt
#[derive(Parser)]
#[command(name = "th run", bin_name = "th run")]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFlags,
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
    match Args::try_parse_from(std::env::args_os().skip(1)) {
        Ok(args) => run(args),
        Err(error) => {
            let _ = error.print();
            ExitCode::from(if error.use_stderr() { REFUSED } else { 0 })
        }
    }
}

pub fn run(args: Args) -> ExitCode {
    ExitCode::from(try_run(args).unwrap_or_else(|(code, reason)| {
        eprintln!("th: {reason}");
        code
    }))
}

fn try_run(args: Args) -> Result<u8, (u8, String)> {
    if args.policy_schema {
        println!("{:#}", Policy::schema());
        return Ok(0);
    }
    let blank = (!args.plan).then(|| Blank::start(&Spawner::Direct));
    let resolve = || {
        let host = Host::current()?;
        let request =
            Request { command: args.command, policy: args.policy.into_policy(&host)?, ..Request::default() };
        Plan::resolve(&request, &host)
    };
    let plan = resolve().map_err(|error| (error.exit_code(), error.to_string()))?;
    let Some(blank) = blank else {
        return plan::print(&plan, args.json).map(|()| 0).map_err(|error| (REFUSED, error.to_string()));
    };
    let outcome = blank
        .build(&plan.view, &plan.limits, Wiring::Relayed)
        .and_then(|sandbox| sandbox.run(&plan, Job::default()));
    let outcome = outcome.map_err(|refusal| (refusal.exit_code, refusal.reason))?;
    report(&outcome);
    Ok(outcome.exit_code())
}

/// Says what the caller would otherwise miss. A plain run says nothing.
fn report(outcome: &Outcome) {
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
    if let Some(reason) = &outcome.execution.reason {
        eprintln!("th: {reason}");
    }
}
