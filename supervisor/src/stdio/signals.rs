//! Passes `th`'s signals to the job, and follows the job when it is suspended.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::terminal::Terminal;
use crate::channel::Channel;
use crate::protocol::Order;

/// A terminal sends these to a whole process group, and so do we.
const TO_THE_GROUP: [Signal; 3] = [SIGINT, SIGQUIT, SIGHUP];
const TO_THE_JOB: [Signal; 4] = [SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
const OUR_OWN: [Signal; 4] = [SIGTSTP, SIGCONT, SIGWINCH, SIGIO];

/// They stay blocked for good, so that a late one cannot cost the run its receipt.
pub struct Signals {
    caught: SignalFd,
    interrupted: bool,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let set: SigSet = TO_THE_GROUP.into_iter().chain(TO_THE_JOB).chain(OUR_OWN).collect();
        set.thread_block()?;
        Ok(Self {
            caught: SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            interrupted: false,
        })
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupted
    }

    pub fn forward(&mut self, init: &Channel, terminal: Option<&mut Terminal>) -> io::Result<()> {
        let Some(caught) = self.caught.read_signal()? else { return Ok(()) };
        match (Signal::try_from(caught.ssi_signo as i32)?, terminal) {
            (SIGTSTP, terminal) => return suspend(init, terminal, || raise(SIGTSTP)),
            (SIGCONT, terminal) => {
                terminal.map(Terminal::resume).transpose()?;
                order(init, Order::Signal { number: SIGCONT as i32, whole_group: true });
            }
            (SIGWINCH, Some(terminal)) => terminal.copy_size(),
            (SIGIO, _) => {}
            (signal, _) => {
                self.interrupted |= signal == SIGTERM || TO_THE_GROUP.contains(&signal);
                order(
                    init,
                    Order::Signal { number: signal as i32, whole_group: TO_THE_GROUP.contains(&signal) },
                );
            }
        }
        Ok(())
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.caught.as_fd()
    }
}

/// The job may have ended already, and then there is nobody to tell.
pub fn order(init: &Channel, order: Order) {
    let _ = init.send(&order, &[]);
}

pub fn job_stopped(signal: i32, init: &Channel, terminal: &mut Terminal) -> io::Result<()> {
    if matches!(signal, libc::SIGTTIN | libc::SIGTTOU) {
        terminal.want();
        // A background `th` waits for `fg`, as the job would have. Only a shell can put it there.
        if !terminal.is_ours() {
            suspend(init, Some(terminal), || raise(SIGTTIN))?;
        }
        terminal.resume()?;
        order(init, Order::Foreground);
    } else if terminal.was_just_used() {
        // Our raw mode kept the caller's terminal from stopping its own process group.
        suspend(init, Some(terminal), || kill(Pid::from_raw(0), SIGTSTP))?;
    } else if terminal.is_wanted() {
        // A job must not stop its supervisor unasked, and nobody else could continue it.
        order(init, Order::Signal { number: libc::SIGCONT, whole_group: true });
    }
    Ok(())
}

/// Stops `th` by `stop`, and all of the job for as long: nothing may run unwatched.
fn suspend(
    init: &Channel,
    mut terminal: Option<&mut Terminal>,
    stop: impl FnOnce() -> nix::Result<()>,
) -> io::Result<()> {
    order(init, Order::Freeze);
    terminal.iter_mut().for_each(|terminal| terminal.restore());
    stop()?;
    // The stop is pending until here.
    SigSet::from(SIGTSTP).thread_unblock()?;
    SigSet::from(SIGTSTP).thread_block()?;
    terminal.map(Terminal::resume).transpose()?;
    order(init, Order::Thaw);
    Ok(())
}
