//! The runs of one check. Engines start only here, so no run can be left out of the check's receipt.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use th_evidence::run::REFUSED;
use th_evidence::{Folder, Recorded, Run, sha256};
use th_policy::Plan;
use th_probes::NetworkAccess;
use th_supervisor::Wiring;

use crate::installation::Installation;
use crate::job::{Job, Ran, Stop};
use crate::label::Verdict;
use crate::{
    Backend, Call, Check, Checked, Checker, Engine, Error, Findings, Kind, Question, SourceId, Status,
};

const MAX_TIMEOUT_MS: u64 = 86_400_000;
const MAX_CACHED_BYTES: usize = 64 << 20;

pub struct Session<'a> {
    checker: &'a Checker,
    call: &'a Call,
    timeout_ms: u64,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    backends: BTreeMap<Engine, Backend>,
    runs: Vec<(String, Run)>,
}

impl<'a> Session<'a> {
    pub fn new(checker: &'a Checker, call: &'a Call, kind: Kind) -> Result<Self, Error> {
        let timeout_ms = call.timeout_ms.unwrap_or(if kind == Kind::Proof { 120_000 } else { 30_000 });
        if !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms) {
            return Err(Error::Input(format!("the timeout must be 1 to {MAX_TIMEOUT_MS} ms")));
        }
        Ok(Self { checker, call, timeout_ms, seen: Mutex::default() })
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn find(&self, engine: Engine) -> Result<Installation, Stop> {
        let found = self.checker.installed(engine, self.call)?;
        let (command, sha256) = (Some(found.program.display().to_string()), found.sha256.clone());
        self.seen().backends.entry(engine).or_insert(Backend { id: engine, version: None, command, sha256 });
        Ok(found)
    }

    pub fn note_version(&self, engine: Engine, version: &str) {
        let version = Some(crate::text::excerpt(version, 80));
        self.seen().backends.entry(engine).and_modify(|backend| backend.version = version);
    }

    /// Asks the engines at the same time.
    pub fn each<T: Send>(&self, engines: &[Engine], ask: impl Fn(Engine) -> T + Sync) -> Vec<T> {
        let Some((last, others)) = engines.split_last() else { return Vec::new() };
        std::thread::scope(|scope| {
            let others: Vec<_> = others.iter().map(|engine| scope.spawn(|| ask(*engine))).collect();
            let last = ask(*last);
            let joined = others
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.chain([last]).collect()
        })
    }

    pub fn run(&self, job: &Job, stdin: &[u8]) -> Result<Ran, Stop> {
        let cancel = self.call.cancel.as_ref();
        let answered =
            self.checker.ahead.as_ref().and_then(|ahead| ahead.ask(job, stdin, self.timeout_ms, cancel));
        let (recorded, stop) = answered.unwrap_or_else(|| (self.start(job, stdin), None));
        let Recorded { receipt, run, outcome, .. } = recorded?;
        let ran = Ran::new(job.installation.engine, &run, outcome);
        self.seen().runs.push((receipt.id().into(), run));
        stop.map_or(ran, Err)
    }

    fn start(&self, job: &Job, stdin: &[u8]) -> th_evidence::Result<Recorded> {
        let Checker { runner, warm, .. } = self.checker;
        let mut order = job.order(self.timeout_ms, &self.checker.ceiling(self.call));
        (order.job.stdin, order.job.cancel) = (stdin.to_vec(), self.call.cancel.clone());
        if let Some(warm) = warm.as_ref().filter(|_| job.installation.engine.facts().kind == Kind::Smt) {
            return warm.run(order);
        }
        let blank = self.checker.blank().expect(&order.request, runner.host());
        let plan = match Plan::resolve(&order.request, runner.host()) {
            Ok(plan) => plan,
            Err(error) => return runner.refuse(&order, error.to_string(), error.exit_code()),
        };
        match job.replaced_in(&plan.view) {
            Some(folder) => {
                runner.refuse(&order, format!("{folder:?} was replaced by a link during the check"), REFUSED)
            }
            None => runner.run_planned(blank, &plan, Wiring::Captured, order),
        }
    }

    /// What `build` makes of `script` with this Lean, from the state folder if it was made before.
    pub fn cached(
        &self,
        lean: &Installation,
        script: &str,
        build: impl FnOnce() -> Result<Vec<u8>, Stop>,
    ) -> Result<Vec<u8>, Stop> {
        let library = lean.program.with_file_name("../lib/lean/Init.olean").metadata();
        let Ok(library) = library else { return build() };
        let key = format!(
            "{:?} {} {} {} {script}",
            lean.program,
            library.ino(),
            library.ctime(),
            library.ctime_nsec()
        );
        let (state, path) =
            (Folder::open(&self.checker.runner.host().state)?, format!("engines/{}", sha256(key)));
        // A failed write only costs the next check some time.
        state
            .read(&path, MAX_CACHED_BYTES)
            .or_else(|_| build().inspect(|built| drop(state.write(&path, built))))
    }

    /// Signs the check.
    pub fn seal(
        &self,
        engines: &[Engine],
        question: Question,
        source: SourceId,
        verdict: Result<Verdict, Stop>,
        findings: Findings,
    ) -> Result<Checked, Error> {
        let Seen { mut backends, runs } = std::mem::take(&mut *self.seen());
        let (run_ids, runs): (_, Vec<_>) = runs.into_iter().unzip();
        let network_access = network_access(&runs);
        let verdict = match verdict {
            Ok(verdict) if verdict.earned.is_some() && network_access != NetworkAccess::None => {
                Verdict::unverified(Status::Error, "a run was not attested. Run `th doctor`")
            }
            Ok(verdict) => verdict,
            Err(Stop::Fatal(error)) => return Err(error.into()),
            Err(stop) => Verdict::unverified(stop.status(question.kind()), stop.to_string()),
        };
        let missing = |id| Backend { id, version: None, command: None, sha256: None };
        let mut engines: Vec<_> =
            engines.iter().map(|engine| backends.remove(engine).unwrap_or(missing(*engine))).collect();
        engines.extend(backends.into_values());
        let (trust, Verdict { status, message, .. }) = (verdict.trust(), verdict);
        let (timeout_ms, backend) = (self.timeout_ms, engines[0].clone());
        let check = Check {
            status,
            trust,
            message,
            network_access,
            question,
            source,
            timeout_ms,
            backend,
            engines,
            findings,
            run_ids,
            runs,
        };
        Ok(Checked { receipt: self.checker.runner.store()?.sign(&check)?, check })
    }
}

pub fn network_access(runs: &[Run]) -> NetworkAccess {
    let is_attested = !runs.is_empty() && runs.iter().all(|run| run.network_access == NetworkAccess::None);
    if is_attested { NetworkAccess::None } else { NetworkAccess::Unknown }
}
