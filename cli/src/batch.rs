//! `th batch`.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{process, thread};

use indicatif::{ProgressBar, ProgressStyle};
use th_evidence::Error;
use th_evidence::batch::{self, Settings, Tally};
use th_evidence::json_lines::JsonLines;
use th_policy::Host;
use th_supervisor::{Refusal, Spawner, Status};

use crate::hangup;
use crate::policy_flags::PolicyFlags;
use crate::present::{Answer, warn, word};

/// How long running jobs get to earn their receipts once nobody reads the answers.
const GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = r#"Each line in:  {"id": "a", "command": ["python3", "main.py"], "files": {"main.py": "print(1)"}}
               also stdin, env, purpose, timeoutMs, cpuTimeMs, memoryBytes, maxProcesses, maxOutputBytes
Each line out: {"id", "line", "record"} or {"id", "line", "error"}, as each job ends"#
)]
pub struct Args {
    /// JSON Lines, one job a line [default: stdin]
    file: Option<PathBuf>,
    /// How many jobs run at once [default: one for each processor]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Go on with the last batch of this input: skip the jobs that have a receipt
    #[arg(long)]
    resume: bool,
    /// Bytes of each stream to put in an answer, unless the job says [default: 65536]
    #[arg(long, value_name = "N")]
    max_output_bytes: Option<u64>,
    /// Add the signed receipt itself to each answer, as `receipt`
    #[arg(long)]
    envelope: bool,
    /// Exit 1 unless every job passed
    #[arg(long)]
    fail_on_nonzero: bool,
    /// Show no progress bar and no summary
    #[arg(short, long)]
    quiet: bool,
    /// The answers are always JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn run(args: Args, spawner: Result<Spawner, Refusal>) -> Answer {
    let spawner = spawner?;
    let host = Host::current()?;
    let named = args.file.filter(|path| path != Path::new("-"));
    let failed = |action, path: &Path| {
        let path = path.to_owned();
        move |source| Error::Io { action, path, source }
    };
    let input =
        named.as_ref().map_or_else(|| io::stdin().as_fd().try_clone_to_owned().map(File::from), File::open);
    let input = input.map_err(failed("open", named.as_deref().unwrap_or(Path::new("stdin"))))?;
    let output = io::stdout().as_fd().try_clone_to_owned().map_err(failed("open", Path::new("stdout")))?;
    let file = named.and_then(|path| path.canonicalize().ok()).filter(|path| path.is_file());
    let bar = if args.quiet { ProgressBar::hidden() } else { progress_bar(file.as_deref()) };
    let settings = Settings {
        policy: args.policy.into_policy(&host)?,
        jobs: args.jobs.map_or_else(|| thread::available_parallelism().map_or(1, usize::from), usize::from),
        kept_bytes: args.max_output_bytes,
        source: file.unwrap_or_else(|| host.cwd.join("<stdin>")),
        resume: args.resume,
        with_envelopes: args.envelope,
    };

    thread::spawn(|| {
        hangup::wait();
        thread::sleep(GRACE);
        process::exit(2)
    });
    let (started, shown) = (Instant::now(), bar.clone());
    let tally =
        batch::run(spawner, host, settings, BufReader::new(input), output.into(), move || shown.inc(1));
    bar.finish_and_clear();
    let tally = tally?;
    if !args.quiet {
        warn(summary(&tally, started.elapsed()));
    }
    let is_bad = |status: &Status| {
        matches!(status, Status::Refused | Status::Error)
            || (args.fail_on_nonzero && *status != Status::Passed)
    };
    Ok(tally.bad_lines == 0 && !tally.statuses.keys().any(is_bad))
}

/// Not where the answers go to a terminal too: they would tear it, and show progress themselves.
fn progress_bar(file: Option<&Path>) -> ProgressBar {
    if !io::stderr().is_terminal() || io::stdout().is_terminal() {
        return ProgressBar::hidden();
    }
    let count = |file| JsonLines::new(BufReader::new(file)).map_while(Result::ok).count() as u64;
    let (bar, template) = match file.and_then(|path| File::open(path).ok()).map(count) {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {pos}/{len} jobs, {per_sec:0}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {pos} jobs, {per_sec:0}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

fn summary(tally: &Tally, elapsed: Duration) -> String {
    let jobs: u64 = tally.statuses.values().sum();
    let statuses = tally.statuses.iter().map(|(status, count)| (*count, word(status)));
    let others = [(tally.bad_lines, "bad lines"), (tally.skipped, "answered before")]
        .map(|(count, what)| (count, what.to_owned()));
    let counts = statuses
        .chain(others)
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {what}: {count}"));
    format!(
        "{jobs} job{} in {:.1} s{}",
        if jobs == 1 { "" } else { "s" },
        elapsed.as_secs_f64(),
        counts.collect::<String>()
    )
}
