//! `th verify`.

use std::path::PathBuf;

use th_evidence::verification::{Demands, FileSummary};
use th_evidence::{Error, LEDGER_FILE, Trust};
use th_policy::Host;
use th_review::{Checked, verify};

use crate::present::{Answer, Page, bytes_progress, print_json, word};

#[derive(clap::Args)]
pub struct Args {
    /// Receipts, ledgers, archives (oldest first) or packs [default: your ledger]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Trust this public key, in place of your own
    #[arg(long, value_name = "PEM")]
    key: Vec<PathBuf>,
    /// Fail any receipt whose networkAccess is not none
    #[arg(long)]
    require_sandbox: bool,
    /// Fail unless a verified run made this file or folder
    #[arg(long, value_name = "PATH")]
    artifact: Vec<PathBuf>,
    /// Fail unless the chain still holds this head, which an earlier `th verify` printed
    #[arg(long, value_name = "SHA256", value_parser = head)]
    head: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args) -> Answer {
    let host = Host::current()?;
    if args.files.is_empty() {
        let ledger = host.state.join(LEDGER_FILE);
        if ledger.try_exists().is_ok_and(|exists| !exists) {
            return Err(Error::Missing(format!(
                "there is no ledger at {ledger:?}. Name a file, or make a receipt with `th run`"
            )));
        }
        args.files.push(ledger);
    }
    let trust = Trust::named(&args.key, &host)?;
    let demands =
        Demands { require_sandbox: args.require_sandbox, head: args.head, artifacts: args.artifact };
    let bar = bytes_progress(args.files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum());
    let checked = verify(&args.files, &trust, &demands, &|bytes| bar.inc(bytes))?;
    drop(bar);
    if args.json { print_json(&checked) } else { page(&checked).print() }?;
    Ok(checked.verification.verified)
}

fn page(Checked { verification, packs }: &Checked) -> Page {
    let mut page = Page::default();
    for pack in packs {
        page.line(format_args!(
            "{}: {}, {} files, signed by key {}",
            pack.path, pack.run_id, pack.files, pack.key_id
        ));
        crate::workspace::describe(&pack.audit, &mut page);
    }
    verification.files.iter().for_each(|file| page.line(summary(file)));
    for made in &verification.artifacts {
        let run = format!("{}, network {}", word(made.status), word(made.network_access));
        page.line(format_args!("{}: made by {} ({run}) as {}", made.path, made.run_id, made.made_as));
    }
    verification.notes.iter().for_each(|note| page.line(format_args!("Note: {note}")));
    for problem in &verification.problems {
        let id = problem.run_id.as_ref().map_or_default(|id| format!(" ({id})"));
        page.line(format_args!("FAIL {}: {}{id}: {}", word(problem.kind), problem.place, problem.detail));
    }
    if !verification.verified {
        let count = verification.problem_count;
        page.line(format_args!("NOT VERIFIED: {count} problem{}.", if count == 1 { "" } else { "s" }));
        return page;
    }
    page.line(match (packs.is_empty(), packs.iter().all(|pack| pack.audit.passed)) {
        (true, _) => "Verified.",
        (false, true) => "Verified: every file is as it was signed.",
        (false, false) => "Every file is as it was signed, and they record an audit that did NOT pass.",
    });
    if let Some(head) = verification.files.iter().rev().find_map(|file| file.head.as_ref()) {
        page.heading(
            "A chain cannot show that its tail was cut. Keep this head elsewhere, and check it later:",
        );
        page.line(format_args!("  th verify --head {head}"));
    }
    page
}

fn summary(file: &FileSummary) -> String {
    let FileSummary { path, entries, accepted, network_none, .. } = file;
    match (&file.run_id, &file.key_id) {
        (Some(id), Some(key)) if *entries == 1 => {
            let network =
                file.network_access.map_or_default(|access| format!(", networkAccess: {}", word(access)));
            format!("{path}: {id}, signed by key {key}{network}")
        }
        _ => format!(
            "{path}: {accepted} of {entries} receipts accepted, {network_none} with networkAccess: none"
        ),
    }
}

fn head(text: &str) -> Result<String, &'static str> {
    let digits = text.trim().trim_start_matches("sha256:").to_lowercase();
    let is_hash = digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then_some(digits).ok_or("a head is 64 hex digits")
}
