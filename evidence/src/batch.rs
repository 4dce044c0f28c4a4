//! Many jobs, each in an empty sandbox of its own: a line in, a line out.

mod answers;
mod job;
mod journal;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufRead;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, mpsc};
use std::thread;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use th_policy::{Host, Policy, Request, Site, supplied};
use th_supervisor::{Spawner, Status};

use self::answers::Answers;
use self::job::JobLine;
use self::journal::{Earlier, Journal};
use crate::error::{Context, Error, Result};
use crate::json_lines::{JsonLines, Line};
use crate::warm::WarmRunner;

/// Where a job stood in its batch. Part of the receipt format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub id: String,
    pub line: u64,
    /// A hash of the job's line.
    pub job: String,
}

pub struct Settings {
    /// Every job's policy, and the ceiling for the limits that a job asks for.
    pub policy: Policy,
    /// How many run at once.
    pub jobs: usize,
    /// Of each stream, for a job that does not say.
    pub kept_bytes: Option<u64>,
    /// Names the input, so that a later attempt finds this one.
    pub source: PathBuf,
    pub resume: bool,
    /// Each answer carries its signed receipt.
    pub with_envelopes: bool,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// Of every job in the input, those of an earlier attempt too.
    pub statuses: BTreeMap<Status, u64>,
    pub bad_lines: u64,
    /// Lines that an earlier attempt had answered.
    pub skipped: u64,
}

struct Batch<R, P> {
    settings: Settings,
    id: String,
    warm: WarmRunner,
    input: Mutex<JsonLines<R>>,
    earlier: Mutex<Earlier>,
    answers: Mutex<Answers>,
    tally: Mutex<Tally>,
    progress: P,
    has_failed: AtomicBool,
    /// Held for reading while a job runs.
    busy: RwLock<()>,
}

/// Answers each line of `input` as soon as its job ends. `progress` is called after each.
///
/// An error means that the input, the output or the ledger failed.
pub fn run(
    spawner: Spawner,
    host: Host,
    settings: Settings,
    input: impl BufRead + Send + 'static,
    output: File,
    progress: impl Fn() + Send + Sync + 'static,
) -> Result<Tally> {
    if settings.policy.workspace.is_some() {
        return Err(Error::Invalid(
            "a batch has no workspace: each job gets an empty folder. Share a folder with --ro DIR".into(),
        ));
    }
    supplied::kept_bytes(settings.kept_bytes)?;
    let warm = WarmRunner::for_throughput(spawner, host, settings.jobs)?;
    warm.warm_up(&Request { site: Site::Empty, policy: settings.policy.clone(), ..Request::default() })?;
    let resumed =
        settings.resume.then(|| Journal::resume(&settings.source, warm.runner())).transpose()?.flatten();
    let (journal, earlier) = match resumed {
        Some(resumed) => resumed,
        None => (Journal::start(&settings.source, warm.runner())?, Earlier::default()),
    };
    let mut answers = Answers { output, journal, with_envelopes: settings.with_envelopes };
    if settings.resume {
        answers.catch_up(&earlier.unanswered, &warm.runner().host().state)?;
    }
    let batch = Arc::new(Batch {
        settings,
        id: answers.journal.batch_id.clone(),
        warm,
        input: Mutex::new(JsonLines::new(input)),
        earlier: Mutex::new(earlier),
        answers: Mutex::new(answers),
        tally: Mutex::default(),
        progress,
        has_failed: AtomicBool::new(false),
        busy: RwLock::new(()),
    });

    // Not scoped: after a failure, a worker that waits for input is left behind.
    let (report, reports) = mpsc::channel();
    for _ in 0..batch.settings.jobs {
        let (batch, report) = (batch.clone(), report.clone());
        let work = move || {
            let result = batch.work();
            drop(batch);
            let _ = report.send(result);
        };
        thread::Builder::new().spawn(work).to("start a thread for", "-j")?;
    }
    drop(report);
    let result = reports.iter().collect::<Result<()>>();
    batch.has_failed.store(result.is_err(), Ordering::Relaxed);
    drop(batch.busy.write());
    result.map(|()| std::mem::take(&mut *lock(&batch.tally)))
}

impl<R: BufRead, P: Fn()> Batch<R, P> {
    fn work(&self) -> Result<()> {
        loop {
            let line = lock(&self.input).next();
            let Some(line) = line.transpose().to("read", &self.settings.source)? else { return Ok(()) };
            let _busy = self.busy.read();
            if self.has_failed.load(Ordering::Relaxed) {
                return Ok(());
            }
            self.answer(&line)?;
            (self.progress)();
        }
    }

    fn answer(&self, line: &Line) -> Result<()> {
        let given = line.id().filter(job::is_id);
        let id = given.clone().unwrap_or(line.number.into());
        let fingerprint = job::fingerprint(&id, line);
        if let Some(status) = lock(&self.earlier).finished.get_mut(&fingerprint).and_then(Vec::pop) {
            lock(&self.tally).skipped += 1;
            self.count(status);
            return Ok(());
        }
        let place = Place { id: self.id.clone(), line: line.number, job: fingerprint.clone() };
        let order = match line.parse::<JobLine>().and_then(|job| job.into_order(&id, place, &self.settings)) {
            Ok(order) => order,
            Err(error) => return self.reject(given, line, &fingerprint, error),
        };
        match self.warm.run(order) {
            Ok(recorded) => {
                self.count(recorded.run.execution.status);
                let record = recorded.record();
                lock(&self.answers).record(&id, line.number, record, &recorded.receipt)
            }
            // Too large for a receipt: the line's fault, not the ledger's.
            Err(Error::NotStarted(cause)) if matches!(*cause, Error::Invalid(_)) => {
                self.reject(given, line, &fingerprint, cause.to_string())
            }
            Err(error) => Err(error),
        }
    }

    fn count(&self, status: Status) {
        *lock(&self.tally).statuses.entry(status).or_default() += 1;
    }

    fn reject(&self, id: Option<Value>, line: &Line, fingerprint: &str, error: String) -> Result<()> {
        lock(&self.tally).bad_lines += 1;
        if lock(&self.earlier).reported_errors.contains(fingerprint) {
            lock(&self.tally).skipped += 1;
            return Ok(());
        }
        lock(&self.answers).error(&id.unwrap_or_default(), line.number, &error, fingerprint)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
