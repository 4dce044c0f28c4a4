//! `th show`.

use std::path::PathBuf;

use serde_json::Value;
use th_evidence::run::{KeptOutput, restrictions};
use th_evidence::{Measurement, Run, Trust, select};
use th_policy::{Host, Size};
use th_probes::{Boundary, judge};
use th_supervisor::Status;

use crate::present::{Answer, Page, print, print_json, warn, word};

/// Shown above, or too long for a person.
const NOT_REPEATED: &[&str] =
    &["schemaVersion", "runId", "createdAt", "ledger", "producer", "networkAccess", "runs"];

#[derive(clap::Args)]
pub struct Args {
    /// A receipt's id or file [default: the newest run]
    #[arg(value_name = "ID|FILE")]
    receipt: Option<PathBuf>,
    /// Trust this public key, in place of your own
    #[arg(long, value_name = "PEM")]
    key: Vec<PathBuf>,
    /// Print the receipt's predicate
    #[arg(long)]
    json: bool,
    /// Print the signed receipt itself, to hand to someone else
    #[arg(long, conflicts_with = "json")]
    envelope: bool,
}

pub fn run(args: Args) -> Answer {
    let host = Host::current()?;
    let receipt = select(args.receipt.as_deref(), &host)?;
    let verified = Trust::named(&args.key, &host)?.verify(&receipt);
    if args.json || args.envelope {
        if let Err(rejection) = &verified {
            warn(format_args!("NOT VERIFIED: {rejection}"));
        }
        if args.json {
            print_json(&receipt.predicate::<Value>()?)
        } else {
            print(th_evidence::text::terminal_lines(receipt.line()))
        }?;
        return Ok(true);
    }

    let mut page = Page::default();
    let header = &receipt.header;
    page.row("Receipt", format_args!("{} ({}), {}", header.run_id, header.schema_version, header.created_at));
    match &verified {
        Ok(verified) => {
            page.row("Signature", format_args!("verified, key {}", verified.signer().id()));
            verified.network_access().iter().for_each(|access| page.row("Network", word(access)));
        }
        Err(rejection) => {
            page.row("Signature", format_args!("NOT VERIFIED: {rejection}"));
            page.row("Network", "unknown. What follows is only what the receipt says");
        }
    }
    if let Some(run) = receipt.record::<Run>()? {
        describe(&run, &mut page);
        effects(&run, &mut page);
        if let Some(kept) = KeptOutput::load(&host.state, &receipt) {
            for (name, text) in
                [("stdout", kept.stdout), ("stderr", kept.stderr)].iter().filter(|(_, text)| !text.is_empty())
            {
                page.heading(format_args!("Kept {name} (only its hash is signed)"));
                page.quote(text);
            }
        }
        run.boundary.iter().for_each(|boundary| checks(boundary, &mut page));
        explain(&run, &mut page);
    } else if let Some(measurement) = receipt.record::<Measurement>()? {
        measurement.reason.iter().for_each(|reason| page.row("Reason", reason));
        measurement.boundary.iter().for_each(|boundary| checks(boundary, &mut page));
    } else {
        let fields: serde_json::Map<_, _> = receipt.predicate()?;
        for (name, value) in
            fields.iter().filter(|(name, value)| !NOT_REPEATED.contains(&name.as_str()) && !value.is_null())
        {
            page.row(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
    }
    page.print().map(|_| true)
}

fn describe(run: &Run, page: &mut Page) {
    let Run { caller, command, inputs, execution, .. } = run;
    let ending = match (execution.exit_code, execution.signal) {
        (Some(code), _) => format!(", exit code {code}"),
        (_, Some(signal)) => format!(", signal {signal}"),
        _ => String::new(),
    };
    page.row("Status", word(execution.status) + &ending);
    execution.reason.iter().flat_map(|reason| reason.lines()).for_each(|line| page.row("Reason", line));
    let id = caller.id.as_ref().map(Value::to_string);
    for (label, value) in [("Title", &caller.title), ("Purpose", &caller.purpose), ("Caller's id", &id)] {
        value.iter().for_each(|value| page.row(label, value));
    }
    page.row("Command", command.line());
    if let Some(path) = &command.resolved_path {
        page.row(
            "Executable",
            format_args!("{path}, sha256 {}", command.sha256.as_deref().unwrap_or("not read")),
        );
    }
    page.row("Folder", &command.working_directory);
    inputs.git_commit.iter().for_each(|commit| page.row("Git commit", commit));
    for input in inputs.paths.iter().chain(&inputs.files) {
        page.row("Input", format_args!("{}, sha256 {}", input.path, input.sha256));
    }
    if execution.status != Status::Refused {
        let memory = Size::from_bytes(execution.peak_memory_bytes);
        page.row(
            "Used",
            format_args!(
                "{} ms, {} ms of CPU, {memory} at most",
                execution.duration_ms, execution.cpu_time_ms
            ),
        );
    }
    for (label, stream) in
        [(if run.stderr.is_some() { "Stdout" } else { "Output" }, &run.stdout), ("Stderr", &run.stderr)]
    {
        if let Some(stream) = stream {
            let cut = if stream.truncated { ", truncated" } else { "" };
            page.row(label, format_args!("{} bytes{cut}, sha256 {}", stream.byte_length, stream.sha256));
        }
    }
}

fn effects(run: &Run, page: &mut Page) {
    for artifact in &run.artifacts {
        artifact.made().for_each(|(path, sha256)| page.row("Made", format_args!("{path}, sha256 {sha256}")));
        if let Some(problem) = &artifact.problem {
            page.row("Artifact", format_args!("{}: {problem}", artifact.path));
        } else if artifact.made().next().is_none() {
            page.row("Not made", format_args!("{}: the run made or changed no file there", artifact.path));
        }
    }
    if let Some(changes) = &run.changes {
        page.heading(format_args!("Changes on the scratch workspace, all dropped: {}", changes.total));
        changes
            .listed
            .iter()
            .for_each(|change| page.line(format_args!("  {:<9}{}", word(change.kind), change.path)));
    }
    if !run.moved_aside.is_empty() {
        page.heading("Protected names that the job made, moved aside");
        run.moved_aside
            .iter()
            .for_each(|moved| page.line(format_args!("  {} is now {}", moved.path, moved.to)));
    }
}

/// The readings are judged again: the stored checks are not shown.
pub fn checks(boundary: &Boundary, page: &mut Page) {
    page.heading(format_args!("Boundary: {}", word(boundary.provider)));
    for check in judge(boundary.provider, &boundary.readings) {
        page.line(format_args!(
            "  {}  {:<17} {}",
            if check.passed { "pass" } else { "FAIL" },
            check.id.title(),
            check.detail
        ));
    }
    boundary.unenforced.iter().for_each(|rule| page.line(format_args!("  not enforced: {rule}")));
    boundary.channels.iter().for_each(|channel| page.line(format_args!("  channel: {channel}")));
}

fn explain(run: &Run, page: &mut Page) {
    if matches!(run.execution.status, Status::Passed | Status::Refused) {
        return;
    }
    page.heading("What the policy kept from the job, in case that is why it failed");
    for restriction in restrictions(run) {
        page.line(format_args!("  {}", restriction.what));
        if !restriction.names.is_empty() {
            page.line(format_args!("      {}", restriction.names.join(" ")));
        }
        page.line(format_args!("      Fix: {}", restriction.fix));
    }
}
