//! Engines that are started before their question comes. Each is in a sandbox of its own, is
//! attested and watched like any job, and answers one question.

use std::collections::BTreeMap;
use std::io::{PipeWriter, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use th_evidence::run::Begun;
use th_evidence::{Order, Recorded, Runner};
use th_policy::{Plan, Policy};
use th_supervisor::{Blank, Cancel, Spawner, Wiring};

use crate::Engine;
use crate::job::{Job, Stop};

/// The run's own time limit, after which an idle server holds no engine.
const LIFETIME: Duration = Duration::from_secs(1800);
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);

type Ending = th_evidence::Result<Recorded>;

/// At most one of each engine.
#[derive(Default)]
pub struct Ahead(Mutex<BTreeMap<Engine, Waiting>>);

pub struct Waiting {
    job: Job,
    started: Instant,
    cancel: Cancel,
    pipe: Receiver<PipeWriter>,
    /// What went into the pipe, for the receipt.
    given: Sender<Vec<u8>>,
    ending: Receiver<Ending>,
}

impl Ahead {
    fn waiting(&self) -> MutexGuard<'_, BTreeMap<Engine, Waiting>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If this fails, the next check starts the engine itself and reports why.
    pub fn start(&self, runner: &Arc<Runner>, spawner: &Arc<Spawner>, job: Job, ceiling: &Policy) {
        let (engine, mut waiting) = (job.installation.engine, self.waiting());
        let (false, Ok(cancel)) = (waiting.contains_key(&engine), Cancel::new()) else { return };
        let mut order = job.order(LIFETIME.as_millis() as u64, ceiling);
        order.request.policy.env.push("TH_AHEAD=1".into());
        order.job.cancel = Some(cancel.clone());
        let ((hand_over, pipe), (given, stdin), (end, ending)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let (runner, spawner) = (runner.clone(), spawner.clone());
        if thread::Builder::new()
            .spawn(move || end.send(run(&runner, &spawner, order, hand_over, &stdin)).is_ok())
            .is_ok()
        {
            waiting.insert(engine, Waiting { job, started: Instant::now(), cancel, pipe, given, ending });
        }
    }

    /// A run of another kind, such as asking for the version, leaves the engine waiting.
    fn take(&self, job: &Job) -> Option<Waiting> {
        let (engine, mut waiting) = (job.installation.engine, self.waiting());
        let is_same_kind = waiting.get(&engine)?.job.arguments == job.arguments;
        is_same_kind.then(|| waiting.remove(&engine))?
    }

    /// `None` when no engine waits that can serve this job.
    pub fn ask(
        &self,
        job: &Job,
        stdin: &[u8],
        timeout_ms: u64,
        cancel: Option<&Cancel>,
    ) -> Option<(Ending, Option<Stop>)> {
        let waiting = self.take(job)?;
        let timeout = Duration::from_millis(timeout_ms);
        if waiting.job != *job
            || waiting.started.elapsed() + timeout > LIFETIME
            || waiting.ending.try_recv().is_ok()
        {
            return None;
        }
        let (mut pipe, deadline) = (waiting.pipe.recv().ok()?, Instant::now() + timeout);
        waiting.given.send(stdin.to_vec()).ok()?;
        thread::scope(|scope| {
            // An engine that stops reading has ended, and its receipt says how.
            scope.spawn(move || pipe.write_all(stdin));
            let mut stop = None;
            loop {
                match waiting.ending.recv_timeout(CANCEL_INTERVAL.min(timeout)) {
                    Ok(ending) => return Some((ending, stop)),
                    Err(RecvTimeoutError::Disconnected) => return None,
                    Err(RecvTimeoutError::Timeout) => {
                        stop = (Instant::now() >= deadline)
                            .then(|| Stop::out_of_time(job.installation.engine.name()));
                        if stop.is_some() || cancel.is_some_and(Cancel::is_cancelled) {
                            waiting.cancel.cancel();
                        }
                    }
                }
            }
        })
    }
}

impl Drop for Waiting {
    /// Returns when the engine is gone and its run has a receipt.
    fn drop(&mut self) {
        self.cancel.cancel();
        let _ = self.ending.recv();
    }
}

fn run(
    runner: &Runner,
    spawner: &Spawner,
    order: Order,
    hand_over: Sender<PipeWriter>,
    stdin: &Receiver<Vec<u8>>,
) -> Ending {
    let blank = Blank::start(spawner);
    let plan = match Plan::resolve(&order.request, runner.host()) {
        Ok(plan) => plan,
        Err(error) => return runner.refuse(&order, error.to_string(), error.exit_code()),
    };
    let mut sandbox = match blank.build(&plan.view, &plan.limits, Wiring::Captured) {
        Ok(sandbox) => sandbox,
        Err(refusal) => return runner.unbuilt(&order, &plan, refusal),
    };
    let mut pending = match runner.begin(&mut sandbox, &plan, &order)? {
        Begun::Ready(pending) => pending,
        Begun::Refused(recorded) => return Ok(*recorded),
    };
    sandbox.take_stdin().map(|pipe| hand_over.send(pipe));
    let ending = sandbox.run(&plan, order.job);
    pending.set_stdin(&stdin.try_recv().unwrap_or_default());
    pending.finish(ending)
}
