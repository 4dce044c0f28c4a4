//! Tells when the mounts of a process have changed.

use std::io;
use std::os::fd::OwnedFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{Mode, OFlags};

pub struct MountTable {
    file: OwnedFd,
    changes: u64,
}

impl MountTable {
    /// `process` is its name in procfs.
    pub fn of(process: impl std::fmt::Display) -> io::Result<Self> {
        let file = rustix::fs::open(format!("/proc/{process}/mountinfo"), OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { file, changes: 0 })
    }

    /// How many times it was seen to have changed. A failure to look counts as one.
    pub fn count_changes(&mut self) -> u64 {
        let file = std::os::fd::AsFd::as_fd(&self.file);
        self.changes +=
            u64::from(poll(&mut [PollFd::new(file, PollFlags::POLLPRI)], PollTimeout::ZERO) != Ok(0));
        self.changes
    }
}
