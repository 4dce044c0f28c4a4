//! Joins the caller's terminal to the job's own.
//!
//! When stdin and stdout are both the terminal, the job has it from the start. In a pipeline or in
//! the background it starts without, so that a pager keeps its keys, and gets it when it first reads
//! or configures it: the kernel then stops it with `SIGTTIN` or `SIGTTOU`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use rustix::io::{Errno, read, write};
use rustix::process::getpgrp;
use rustix::termios::{
    OptionalActions, OutputModes, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize,
};

use super::signals::order;
use crate::channel::Channel;
use crate::protocol::Order;

/// A stop this soon after a key is taken for the user's wish.
const JUST_NOW: Duration = Duration::from_secs(2);

pub struct Terminal {
    callers: BorrowedFd<'static>,
    /// The caller's settings, to put back.
    settings: Termios,
    master: Option<OwnedFd>,
    /// The job had it from the start, and its own terminal turns newlines into CRLF.
    whole: bool,
    wanted: bool,
    raw: bool,
    reading: bool,
    /// Keys that the job's terminal had no room for yet.
    keys: Vec<u8>,
    last_key: Option<Instant>,
}

impl Terminal {
    pub fn new(callers: BorrowedFd<'static>, interactive: bool) -> io::Result<Self> {
        let settings = tcgetattr(callers)?;
        let whole = interactive && is_ours(callers);
        Ok(Self {
            callers,
            settings,
            master: None,
            whole,
            wanted: whole,
            raw: false,
            reading: true,
            keys: Vec::new(),
            last_key: None,
        })
    }

    pub fn attach(&mut self, master: OwnedFd) -> io::Result<()> {
        let mut settings = self.settings.clone();
        if !self.whole {
            settings.output_modes -= OutputModes::OPOST;
        }
        tcsetattr(&master, OptionalActions::Now, &settings)?;
        self.master = Some(master);
        Ok(())
    }

    pub fn callers(&self) -> BorrowedFd<'static> {
        self.callers
    }

    /// Where the job's terminal writes to.
    pub fn output(&self) -> io::Result<OwnedFd> {
        self.master.as_ref().ok_or(Errno::NOTTY)?.try_clone()
    }

    pub fn is_ours(&self) -> bool {
        is_ours(self.callers)
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted
    }

    pub fn want(&mut self) {
        self.wanted = true;
    }

    pub fn was_just_used(&mut self) -> bool {
        self.last_key.take().is_some_and(|at| at.elapsed() < JUST_NOW)
    }

    /// Takes the caller's terminal over, if the job wants it and we are in the foreground.
    pub fn resume(&mut self) -> io::Result<()> {
        self.copy_size();
        self.raw = self.wanted && self.is_ours();
        if self.raw {
            let mut raw = self.settings.clone();
            raw.make_raw();
            if !self.whole {
                raw.output_modes = self.settings.output_modes;
            }
            tcsetattr(self.callers, OptionalActions::Now, &raw)?;
        }
        Ok(())
    }

    /// A terminal that has gone needs no restoring.
    pub fn restore(&mut self) {
        if std::mem::take(&mut self.raw) {
            let _ = tcsetattr(self.callers, OptionalActions::Now, &self.settings);
        }
    }

    pub fn copy_size(&self) {
        if let (Ok(size), Some(master)) = (tcgetwinsize(self.callers), &self.master) {
            let _ = tcsetwinsize(master, size);
        }
    }

    pub fn stop_reading(&mut self) {
        self.reading = false;
    }

    pub fn source(&self) -> (Option<BorrowedFd<'_>>, PollFlags) {
        match self.keys.is_empty() {
            true => ((self.reading && self.raw).then_some(self.callers), PollFlags::POLLIN),
            false => (self.master.as_ref().filter(|_| self.reading).map(AsFd::as_fd), PollFlags::POLLOUT),
        }
    }

    pub fn relay_keys(&mut self, init: &Channel) {
        if self.keys.is_empty() {
            let mut keys = [0; 4096];
            match read(self.callers, &mut keys) {
                Ok(length @ 1..) => self.keys.extend(&keys[..length]),
                Err(Errno::AGAIN | Errno::INTR) => return,
                Ok(_) | Err(_) => {
                    self.reading = false;
                    return order(init, Order::Signal { number: libc::SIGHUP, whole_group: true });
                }
            }
            self.last_key = Some(Instant::now());
        }
        match self.master.as_ref().map(|master| write(master, &self.keys)) {
            Some(Ok(written)) => drop(self.keys.drain(..written)),
            Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            _ => self.reading = false,
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore();
    }
}

/// We are in the foreground, or it is not our controlling terminal and has no foreground.
fn is_ours(terminal: BorrowedFd) -> bool {
    tcgetpgrp(terminal).ok().is_none_or(|group| group == getpgrp())
}
