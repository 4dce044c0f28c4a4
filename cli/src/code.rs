//! `th code run` and `th code list`.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::json;
use th_evidence::code_run::{self, Reply};
use th_evidence::run::kept_text;
use th_evidence::{Runner, text};
use th_policy::gate::{Call, Operator, OptIns};
use th_policy::{Host, find_workspace};
use th_supervisor::{Blank, Spawner, Wiring};

use crate::policy_flags::PolicyFlags;
use crate::present::{Answer, Page, print_json, warn, word};

#[derive(clap::Args)]
pub struct RunArgs {
    /// Why the code is run
    #[arg(required = true)]
    purpose: Vec<String>,
    /// The executable
    #[arg(long, value_name = "EXE")]
    command: OsString,
    /// One argument, passed exactly as given
    #[arg(long = "arg", value_name = "ARG", allow_hyphen_values = true)]
    args: Vec<OsString>,
    /// Allow an executable: a name on PATH, or a path
    #[arg(long, value_name = "NAME")]
    allow_executable: Vec<String>,
    /// Allow shells, and launchers such as xargs
    #[arg(long)]
    allow_shell_launcher: bool,
    /// Allow curl, ssh and their like; there is still no network
    #[arg(long)]
    allow_network_command: bool,
    /// Allow rm, rmdir, shutdown and reboot
    #[arg(long)]
    allow_destructive_command: bool,
    /// Allow installing, removing, updating and publishing packages
    #[arg(long)]
    allow_package_mutation: bool,
    /// Allow git push, reset, checkout and their like
    #[arg(long)]
    allow_git_mutation: bool,
    /// The folder to start in, relative to the workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// A short name for lists [default: the purpose]
    #[arg(long)]
    title: Option<String>,
    /// A workspace path of the code that runs, for the receipt
    #[arg(long, value_name = "REF")]
    code: Vec<String>,
    /// A workspace path that it reads, for the receipt
    #[arg(long, value_name = "REF")]
    input: Vec<String>,
    /// A workspace path that it writes, for the receipt
    #[arg(long, value_name = "REF")]
    output: Vec<String>,
    /// A workspace path of related evidence, for the receipt
    #[arg(long, value_name = "REF")]
    evidence: Vec<String>,
    /// End the job after this long; at most 120000, or --timeout [default: 10000]
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
    /// Bytes of each stream to keep; at most 1048576 [default: 65536]
    #[arg(long, value_name = "N")]
    max_output_bytes: Option<u64>,
    /// Exit 1 unless the job passed
    #[arg(long)]
    fail_on_nonzero: bool,
    /// Print the record as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Policy")]
    policy: PolicyFlags,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// The workspace [default: the enclosing git checkout, else this folder]
    path: Option<PathBuf>,
    /// Show only this many
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: RunArgs) -> Answer {
    let blank = Blank::start(&Spawner::Direct);
    let runner = Runner::new(Host::current()?);
    let operator = Operator::at_command_line(args.policy.into_policy(runner.host())?, runner.host());
    let call = Call {
        purpose: args.purpose.join(" "),
        command: args.command,
        args: args.args,
        working_directory: args.cwd,
        title: args.title,
        code_refs: args.code,
        input_refs: args.input,
        output_refs: args.output,
        evidence_refs: args.evidence,
        timeout_ms: args.timeout_ms,
        max_output_bytes: args.max_output_bytes,
        fail_on_nonzero: args.fail_on_nonzero,
        policy: OptIns {
            allowed_executables: Some(args.allow_executable).filter(|names| !names.is_empty()),
            require_sandbox: None,
            allow_shell_launcher: args.allow_shell_launcher.then_some(true),
            allow_network_command: args.allow_network_command.then_some(true),
            allow_destructive_command: args.allow_destructive_command.then_some(true),
            allow_package_mutation: args.allow_package_mutation.then_some(true),
            allow_git_mutation: args.allow_git_mutation.then_some(true),
        },
        ..Call::default()
    };
    let reply =
        code_run::run(call, None, &operator, &runner, |order| runner.run(blank, Wiring::Captured, order))?;
    if reply.recorded.outcome.is_none() {
        warn(&reply.message);
    }
    if args.json {
        print_json(&json!({ "error": reply.is_error, "record": reply.record(), "message": reply.message }))?;
    } else if reply.recorded.outcome.is_some() {
        page(&reply).print()?;
    }
    Ok(!reply.is_error)
}

fn page(Reply { message, recorded, .. }: &Reply) -> Page {
    let mut page = Page::default();
    page.row("Run", recorded.receipt.id());
    page.row("Command", recorded.run.command.line());
    page.row("Status", format_args!("{}. {message}", word(recorded.run.execution.status)));
    page.row("Network", word(recorded.run.network_access));
    let streams = recorded
        .outcome
        .iter()
        .flat_map(|outcome| [("stdout", Some(&outcome.stdout)), ("stderr", outcome.stderr.as_ref())]);
    for (name, output) in streams {
        if let Some(output) = output.filter(|output| output.digest.byte_length > 0) {
            page.heading(name);
            page.quote(&kept_text(output));
        }
    }
    page
}

pub fn list(args: ListArgs) -> Answer {
    let host = Host::current()?;
    let list = code_run::list(
        &find_workspace(args.path.as_deref(), &host)?,
        args.limit.unwrap_or(usize::MAX),
        &host,
    )?;
    if args.json {
        return print_json(&list).map(|_| true);
    }
    let mut page = Page::default();
    page.line(format_args!("Code runs: {}", list.total));
    for run in &list.records {
        let (status, title) = (word(run.status), text::command([&run.title]));
        page.line(format_args!("{}  {}  {status:<9}  {title}  {}", run.run_id, run.created_at, run.command));
    }
    page.print().map(|_| true)
}
