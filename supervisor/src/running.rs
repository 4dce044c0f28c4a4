//! The supervisor's life while the job runs: it relays, watches the network, and enforces limits.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::eventfd::{EfdFlags, EventFd};
use th_policy::{Limits, Size, Span};
use th_probes::{NetworkAccess, Watched};

use crate::channel::Channel;
use crate::failure::{During, Refusal, Stage};
use crate::limits::Meter;
use crate::pool::Builders;
use crate::protocol::{Ending, Held, Launch, Order, Report};
use crate::spawner::{Enclosure, Process};
use crate::stdio::Streams;
use crate::{Execution, Outcome, Status, waiting};

/// How long a reader may take over the last output of a job that was stopped.
const DRAIN_GRACE: Duration = Duration::from_secs(1);

/// Ends a job from another thread. Its receipt says `error`, and that it was cancelled.
#[derive(Clone)]
pub struct Cancel(Arc<EventFd>);

impl Cancel {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?)))
    }

    pub fn cancel(&self) {
        // Only an overflow of the counter fails, and then it is set already.
        let _ = self.0.write(1);
    }

    pub fn is_cancelled(&self) -> bool {
        let events = waiting::any([(Some(self.0.as_fd()), PollFlags::POLLIN)], Some(Duration::ZERO));
        events.is_ok_and(|[events]| !events.is_empty())
    }
}

/// Why the supervisor ended the job.
struct Stop {
    status: Status,
    limit: Option<&'static str>,
    reason: String,
}

pub struct Running {
    pub init: Process,
    pub watched: Watched,
    pub streams: Streams,
    pub meter: Meter,
    pub limits: Limits,
    pub cancel: Option<Cancel>,
}

/// What is known of a released job so far.
struct Progress {
    started: Instant,
    stop: Option<Stop>,
}

impl Running {
    /// Releases the job. That this value exists shows that it was attested or waived.
    pub fn release(
        mut self,
        hold: Channel,
        launch: &Launch,
        contents: Option<File>,
        builders: Option<Builders>,
    ) -> Result<Outcome, Refusal> {
        let mut progress = Progress { started: Instant::now(), stop: None };
        hold.send(launch, contents.as_ref().map(File::as_fd).as_slice()).during(Stage::Channel)?;
        drop((builders, contents));
        let ending = self.supervise(&mut progress).unwrap_or_else(|error| {
            self.init.destroy();
            if self.init.enclosure == Enclosure::InPlace {
                // Nothing shows that the job is gone, and the watch ends here.
                self.watched.lose_sight();
            }
            Ending { fault: Some(format!("the sandbox was lost: {error}")), ..Ending::default() }
        });
        let duration = progress.started.elapsed();
        // The channel closed at `execve`, or has word of why that failed.
        if let Ok(Err(failure)) = hold.receive::<Held>().map(|held| held.message) {
            return Err(Refusal { boundary: Some(Box::new(self.watched.conclude())), ..failure.into() });
        }
        self.meter.sample_the_end(ending.cpu_time_ms);
        self.drain(&mut progress);
        self.check_limits(&mut progress);
        Ok(self.conclude(ending, duration, progress.stop))
    }

    fn supervise(&mut self, progress: &mut Progress) -> io::Result<Ending> {
        loop {
            let live = progress.stop.is_none();
            let timeout = [self.time_left(progress), self.meter.time_to_sample()]
                .into_iter()
                .flatten()
                .min()
                .filter(|_| live);
            let [a, b, c, d, e, f, g] = self.streams.sources();
            let [report, network, cancel, streams @ ..] = waiting::any(
                [
                    (Some(self.init.channel.as_fd()), PollFlags::POLLIN),
                    (self.watched.events().filter(|_| live), PollFlags::POLLIN),
                    (self.cancel.as_ref().filter(|_| live).map(|cancel| cancel.0.as_fd()), PollFlags::POLLIN),
                    a,
                    b,
                    c,
                    d,
                    e,
                    f,
                    g,
                ],
                timeout,
            )?;
            if !network.is_empty() && !self.watched.still_holds() {
                progress.stop_for(Status::Error, None, "the sandbox's network changed".to_owned());
            }
            if !cancel.is_empty() {
                progress.stop_for(Status::Error, None, "the caller cancelled the run".to_owned());
            }
            self.streams.serve(streams, &self.init.channel)?;
            if !report.is_empty() {
                match self.init.channel.receive()?.message {
                    Report::Ended(ending) => return Ok(ending),
                    Report::Stopped { signal } => self.streams.job_stopped(signal, &self.init.channel)?,
                    other => return Err(io::Error::other(format!("unexpected {other:?}"))),
                }
            }
            self.meter.sample_if_due();
            self.check_limits(progress);
            self.check_time(progress);
            if live && progress.stop.is_some() {
                // If the init is gone or done, the next wait says so.
                let _ = self.init.channel.send(&Order::Kill, &[]);
            }
        }
    }

    /// Passes on the output that is still in the pipes.
    fn drain(&mut self, progress: &mut Progress) {
        self.streams.end_input();
        let mut give_up = None;
        while !self.streams.is_drained() {
            if progress.stop.is_some() || self.streams.was_interrupted() {
                give_up.get_or_insert_with(|| Instant::now() + DRAIN_GRACE);
            }
            let timeout =
                give_up.map(|at| at.saturating_duration_since(Instant::now())).or(self.time_left(progress));
            let served = waiting::any(self.streams.sources(), timeout).map_err(io::Error::from);
            if let Err(error) = served.and_then(|events| self.streams.serve(events, &self.init.channel)) {
                return progress.stop_for(
                    Status::Error,
                    None,
                    format!("cannot relay the job's output: {error}"),
                );
            }
            if give_up.is_some_and(|at| at <= Instant::now()) {
                return;
            }
            if !self.streams.is_drained() {
                self.check_time(progress);
            }
        }
    }

    fn time_left(&self, progress: &Progress) -> Option<Duration> {
        Some(Duration::from_millis(self.limits.timeout_ms?).saturating_sub(progress.started.elapsed()))
    }

    fn check_time(&self, progress: &mut Progress) {
        if let (Some(Duration::ZERO), Some(limit)) = (self.time_left(progress), self.limits.timeout_ms) {
            progress.stop_at(Status::TimedOut, "timeout", Span::from_millis(limit));
        }
    }

    fn check_limits(&self, progress: &mut Progress) {
        let Limits { memory_bytes, cpu_time_ms, max_output_bytes, .. } = self.limits;
        let usage = self.meter.usage();
        if let Some(limit) = memory_bytes.filter(|_| usage.out_of_memory) {
            progress.stop_at(Status::OutOfMemory, "memory", Size::from_bytes(limit));
        }
        if let Some(limit) = cpu_time_ms.filter(|limit| usage.cpu_time_ms >= *limit) {
            progress.stop_at(Status::CpuLimit, "cpu-time", Span::from_millis(limit));
        }
        if let Some(limit) = max_output_bytes.filter(|_| self.streams.overflowed()) {
            progress.stop_at(Status::OutputLimit, "max-output", Size::from_bytes(limit));
        }
        if usage.too_many_processes {
            progress.stop_at(Status::Failed, "max-processes", self.limits.processes());
        }
        if let Some(fault) = usage.fault.clone().or_else(|| self.streams.fault()) {
            progress.stop_for(Status::Error, None, fault);
        }
    }

    fn conclude(self, ending: Ending, duration: Duration, stop: Option<Stop>) -> Outcome {
        let claimed = matches!(self.watched, Watched::Attested(_));
        let boundary = self.watched.conclude();
        let breach =
            boundary.failures().filter(|_| claimed && boundary.network_access() == NetworkAccess::Unknown);
        let fault = breach.or(ending.fault).map(|reason| Stop { status: Status::Error, limit: None, reason });
        let stop = fault.or(stop);
        let usage = self.meter.usage();
        let chosen = if ending.exit_code == Some(0) { Status::Passed } else { Status::Failed };
        let limit =
            stop.as_ref().and_then(|stop| stop.limit).or(usage.refused_a_process.then_some("max-processes"));
        let execution = Execution {
            status: stop.as_ref().map_or(chosen, |stop| stop.status),
            exit_code: ending.exit_code,
            signal: ending.signal,
            duration_ms: duration.as_millis() as u64,
            cpu_time_ms: usage.cpu_time_ms,
            peak_memory_bytes: usage.peak_memory_bytes.max(ending.peak_resident_bytes),
            limit_hit: limit.map(str::to_owned),
            mechanisms: self.meter.mechanisms(),
            reason: stop.map(|stop| stop.reason),
            timed_out: None,
        };
        let (stdout, stderr) = self.streams.finish();
        Outcome {
            boundary,
            execution,
            stdout,
            stderr,
            changes: ending.changes,
            moved_aside: ending.moved_aside,
        }
    }
}

impl Progress {
    /// The first cause is the one that counts.
    fn stop_for(&mut self, status: Status, limit: Option<&'static str>, reason: String) {
        self.stop.get_or_insert(Stop { status, limit, reason });
    }

    fn stop_at(&mut self, status: Status, flag: &'static str, limit: impl std::fmt::Display) {
        self.stop_for(
            status,
            Some(flag),
            format!("the job reached its limit of {limit}. To allow more, raise --{flag}"),
        );
    }
}
