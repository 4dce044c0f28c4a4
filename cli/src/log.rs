//! `th log` and `th log archive`.

use std::path::PathBuf;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use th_evidence::{Age, Filter, LEDGER_FILE, LedgerReader, Listed, Store, Trust, text};
use th_policy::{Host, Span, find_workspace};
use th_probes::NetworkAccess;

use crate::present::{Answer, bytes_progress, print, print_json, warn, word};

const SUMMARY_CHARACTERS: usize = 100;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// How many receipts to list
    #[arg(short = 'n', long, default_value_t = 20, value_name = "N")]
    limit: usize,
    /// List every receipt that matches
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Only receipts older than this one: the next page
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    /// Only these statuses, such as failed,timed-out
    #[arg(long, value_delimiter = ',')]
    status: Vec<String>,
    /// Only this networkAccess
    #[arg(long, value_parser = ["none", "unknown"])]
    network: Option<String>,
    /// Only this kind of receipt
    #[arg(long, value_parser = ["run", "check", "status", "engines", "claim", "pack", "archive"])]
    kind: Option<String>,
    /// Only from this time on: 2h, 2026-03-01 (UTC) or 2026-03-01T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only runs in this workspace
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Only receipts with this text in their id, command, purpose or title
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
    /// List this ledger or archive
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Trust this public key, in place of your own
    #[arg(long, value_name = "PEM")]
    key: Vec<PathBuf>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Move old entries to a file of their own; the chain still verifies
    Archive(ArchiveArgs),
}

#[derive(clap::Args)]
struct ArchiveArgs {
    /// A new file for the old entries
    out: PathBuf,
    /// Only entries from before this time: 90d, 2026-03-01 (UTC) or 2026-03-01T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    before: Option<Timestamp>,
    /// Leave this many of the newest entries
    #[arg(long, default_value_t = 0, value_name = "N")]
    keep: u64,
    /// Trust this public key, in place of your own
    #[arg(long, value_name = "PEM")]
    key: Vec<PathBuf>,
    /// Print the archive's record as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Answer {
    let host = Host::current()?;
    if let Some(Action::Archive(args)) = args.action {
        return archive(args, &host);
    }
    let workspace = args.workspace.map(|named| find_workspace(Some(&named), &host)).transpose()?;
    let filter = Filter {
        kind: args.kind,
        statuses: args.status,
        network_access: args
            .network
            .map(|word| if word == "none" { NetworkAccess::None } else { NetworkAccess::Unknown }),
        since: args.since,
        until: args.until,
        workspace: workspace.map(|top| top.display().to_string()),
        text: args.grep,
        before: args.before,
    };
    let trust = Trust::named(&args.key, &host)?;
    let ledger = match &args.file {
        Some(file) => Some(LedgerReader::open(file)?),
        None => LedgerReader::in_state(&host.state)?,
    };
    let listed = ledger.as_ref().map(|ledger| ledger.list(&filter, &trust)).transpose()?;
    let mut listed =
        listed.into_iter().flatten().take(if args.all { usize::MAX } else { args.limit }).peekable();
    if listed.peek().is_none() && !args.json {
        warn("no receipts to list. `th run -- COMMAND` makes one");
    }
    if args.json {
        print("[")?;
    }
    while let Some(entry) = listed.next().transpose()? {
        let comma = if listed.peek().is_some() { "," } else { "" };
        if !print(if args.json { text::json(&entry) + comma } else { line(&entry) })? {
            break;
        }
    }
    if args.json {
        print("]")?;
    }
    Ok(true)
}

fn line(entry: &Listed) -> String {
    let network = match entry.network_access {
        _ if !entry.verified => "NOT VERIFIED".into(),
        Some(access) => format!("network {}", word(access)),
        None => String::new(),
    };
    let status = match (entry.status.as_deref(), entry.exit_code) {
        (Some("failed"), Some(code)) => format!("failed ({code})"),
        (status, _) => status.unwrap_or_default().to_owned(),
    };
    let mut summary: String = entry.summary.chars().take(SUMMARY_CHARACTERS).collect();
    if summary.len() < entry.summary.len() {
        summary += "...";
    }
    let time = entry.created_at.split('.').next().unwrap_or_default();
    text::terminal(format!("{:<23} {time}Z  {status:<13} {network:<15} {summary}", entry.run_id).trim_end())
}

fn archive(args: ArchiveArgs, host: &Host) -> Answer {
    let bar = bytes_progress(host.state.join(LEDGER_FILE).metadata().map_or(0, |ledger| ledger.len()));
    let (store, age) = (Store::open(host)?, Age { before: args.before, keep: args.keep });
    let archived =
        store.archive(&args.out, &age, &Trust::named(&args.key, host)?, &|bytes| bar.inc(bytes))?;
    drop(bar);
    match archived {
        _ if args.json => print_json(&serde_json::json!({"archived": archived})),
        Some(moved) => print(format_args!(
            "Moved entries {} to {} to {:?}.",
            moved.first_sequence, moved.last_sequence, args.out
        )),
        None => print("No entry is old enough. Nothing was written."),
    }?;
    Ok(true)
}

fn moment(text: &str) -> Result<Timestamp, String> {
    let day = || {
        Some(
            text.parse::<Date>()
                .ok()
                .filter(|_| text.len() == 10)?
                .to_zoned_datetime(TimeZone::UTC)
                .ok()?
                .timestamp(),
        )
    };
    let ago = || {
        // A bare number could as well be a year.
        let span = text.parse::<Span>().ok().filter(|_| text.contains(char::is_alphabetic))?;
        Timestamp::now().checked_sub(SignedDuration::from_millis(span.millis() as i64)).ok()
    };
    let fix = "give a time ago (2h, 30d), a day in UTC (2026-03-01), or a time with its zone (2026-03-01T12:00:00Z)";
    text.parse().ok().or_else(day).or_else(ago).ok_or_else(|| fix.into())
}
