//! The init's life while the job runs, and the job's end.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeValLike;
use nix::unistd::{Pid, tcsetpgrp};
use rustix::process::{WaitOptions, wait};

use super::calls::Calls;
use super::changes;
use super::guards::Guards;
use super::scratch::Scratch;
use super::sweep::Reserved;
use crate::channel::Channel;
use crate::family;
use crate::protocol::{Ending, Order, Report};

/// A guarded file that is renamed away takes its mount along, and that raises no event.
const GUARD_INTERVAL: Duration = Duration::from_millis(50);
/// In place a process can slip past one round of signals.
const KILL_INTERVAL: Duration = Duration::from_millis(2);

pub struct Watch {
    job: Pid,
    children: SignalFd,
    guards: Guards,
    reserved: Reserved,
    terminal: Option<OwnedFd>,
    scratch: Option<Scratch>,
    calls: Option<Calls>,
    frozen: bool,
    has_begun: bool,
    ending: Ending,
}

impl Watch {
    pub fn new(
        job: Pid,
        guards: Guards,
        reserved: Reserved,
        terminal: Option<OwnedFd>,
        scratch: Option<Scratch>,
        calls: Option<Calls>,
    ) -> io::Result<Self> {
        let children = SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_CLOEXEC)?;
        Ok(Self {
            job,
            children,
            guards,
            reserved,
            terminal,
            scratch,
            calls,
            frozen: false,
            has_begun: false,
            ending: Ending::default(),
        })
    }

    /// Returns when no process of the job is left, whether it ended or the supervisor did.
    pub fn until_the_end(&mut self, supervisor: &Channel) -> Ending {
        if let Err(error) = self.serve(supervisor) {
            self.ending.fault.get_or_insert(format!("the sandbox's init failed: {error}"));
        }
        while let Ok(reaped) = self.reap(WaitOptions::NOHANG, supervisor) {
            if !reaped {
                family::signal_all(Signal::SIGKILL);
                let exits = [(Some(self.children.as_fd()), PollFlags::POLLIN)];
                if crate::waiting::any(exits, Some(KILL_INTERVAL)).is_ok_and(|[exit]| !exit.is_empty()) {
                    let _ = self.children.read_signal();
                }
            }
        }
        // It may hold every descriptor that the init can have.
        self.calls = None;
        // What appeared beside a job that was never released is the host's own.
        let (moved_aside, unswept) = if self.has_begun || is_beginning(supervisor) {
            self.reserved.sweep()
        } else {
            Default::default()
        };
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok();
        Ending {
            cpu_time_ms: usage
                .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_milliseconds() as u64),
            peak_resident_bytes: usage.map_or(0, |usage| usage.max_rss() as u64 * 1024),
            fault: unswept.or(self.ending.fault.take()).or_else(|| self.guards.lapse()),
            changes: self.scratch.as_ref().map(changes::list),
            moved_aside,
            ..std::mem::take(&mut self.ending)
        }
    }

    fn serve(&mut self, supervisor: &Channel) -> io::Result<()> {
        let mut checked = Instant::now();
        while self.ending.exit_code.is_none() && self.ending.signal.is_none() && self.ending.fault.is_none() {
            let [child, order, call, unmount] = self.wait(supervisor)?;
            if child {
                self.children.read_signal()?;
                while self.reap(WaitOptions::NOHANG | WaitOptions::UNTRACED, supervisor).unwrap_or(false) {}
            }
            if order {
                match supervisor.receive() {
                    Ok(order) => self.obey(order.message),
                    Err(error) if matches!(error.raw_os_error(), Some(libc::EPIPE | libc::ECONNRESET)) => {
                        break;
                    }
                    Err(error) => {
                        // Whatever it was, it is not before `Begin`.
                        self.has_begun = true;
                        return Err(error);
                    }
                }
            }
            if self.frozen {
                // A timer of the job's can send it SIGCONT.
                family::signal_all(Signal::SIGSTOP);
            }
            if let Some(calls) = &mut self.calls {
                if call {
                    calls.take_next(self.scratch.as_ref());
                }
                calls.retry_one();
            }
            if unmount || checked.elapsed() >= GUARD_INTERVAL {
                self.ending.fault = self.guards.lapse();
                checked = Instant::now();
            }
        }
        Ok(())
    }

    fn wait(&self, supervisor: &Channel) -> io::Result<[bool; 4]> {
        let sources = [
            (Some(self.children.as_fd()), PollFlags::POLLIN),
            (Some(supervisor.as_fd()), PollFlags::POLLIN),
            (self.calls.as_ref().map(Calls::listener), PollFlags::POLLIN),
            (self.guards.mount_table(), PollFlags::POLLPRI),
        ];
        let timeout = (self.frozen || self.guards.mount_table().is_some()).then_some(GUARD_INTERVAL);
        let timeout = timeout.into_iter().chain(self.calls.as_ref().and_then(Calls::time_to_retry)).min();
        Ok(crate::waiting::any(sources, timeout)?
            .map(|events| events.intersects(PollFlags::POLLIN | PollFlags::POLLPRI)))
    }

    /// Reaps one child, if one is ready. Fails when there is none left.
    fn reap(&mut self, options: WaitOptions, supervisor: &Channel) -> io::Result<bool> {
        // Children of any kind: a job can clone one that has no exit signal.
        let Some((pid, status)) = wait(options | WaitOptions::from_bits_retain(libc::__WALL as u32))? else {
            return Ok(false);
        };
        if pid.as_raw_pid() == self.job.as_raw() {
            match status.stopping_signal() {
                Some(signal) => {
                    // A job that makes us its tracer by `PTRACE_TRACEME` would stay stopped.
                    let _ = nix::sys::ptrace::detach(
                        self.job,
                        Signal::try_from(signal).ok().filter(|signal| *signal != Signal::SIGTRAP),
                    );
                    if !self.frozen && self.terminal.is_some() {
                        let _ = supervisor.send(&Report::Stopped { signal }, &[]);
                    }
                }
                None if self.ending.exit_code.is_none() && self.ending.signal.is_none() => {
                    self.ending.exit_code = status.exit_status().map(|code| code as u8);
                    self.ending.signal = status.terminating_signal().map(|signal| signal as u8);
                }
                None => {}
            }
        }
        Ok(true)
    }

    /// A target that has just gone is no failure.
    fn obey(&mut self, order: Order) {
        let _ = match order {
            Order::Begin => return self.has_begun = true,
            Order::Signal { number, whole_group } => {
                Signal::try_from(number).and_then(|signal| match whole_group {
                    true => killpg(self.job, signal).or_else(|_| kill(self.job, signal)),
                    false => kill(self.job, signal),
                })
            }
            Order::Freeze | Order::Thaw => {
                self.frozen = matches!(order, Order::Freeze);
                return family::signal_all(if self.frozen { Signal::SIGSTOP } else { Signal::SIGCONT });
            }
            Order::Kill => return family::signal_all(Signal::SIGKILL),
            Order::Foreground => {
                let handed = self
                    .terminal
                    .as_ref()
                    .map_or(Err(Errno::ENOTTY), |terminal| tcsetpgrp(terminal, self.job));
                handed.and_then(|()| killpg(self.job, Signal::SIGCONT))
            }
        };
    }
}

/// Whether the order to begin is waiting to be read.
fn is_beginning(supervisor: &Channel) -> bool {
    let events = crate::waiting::any([(Some(supervisor.as_fd()), PollFlags::POLLIN)], Some(Duration::ZERO));
    events.is_ok_and(|[events]| !events.is_empty()) && supervisor.receive::<Order>().is_ok()
}
