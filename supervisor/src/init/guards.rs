//! Notices when a hidden or protected path loses its mount.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use crate::protocol::Place;

pub struct Guards {
    guarded: Vec<Place>,
    /// Polls with `POLLPRI` when the host's rename or unlink takes a mount away.
    mount_table: Option<File>,
}

pub fn is_mounted(path: &Path) -> bool {
    let found = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_DONT_SYNC, StatxFlags::empty());
    found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

impl Guards {
    pub fn new(guarded: &[Place]) -> io::Result<Self> {
        let mount_table = (!guarded.is_empty()).then(|| File::open("/proc/self/mountinfo")).transpose()?;
        // The table does not tell of a mount that went before it was opened.
        match guarded.iter().all(|path| is_mounted(path)) {
            true => Ok(Self { guarded: guarded.to_vec(), mount_table }),
            false => Err(nix::Error::ESTALE.into()),
        }
    }

    pub fn mount_table(&self) -> Option<BorrowedFd<'_>> {
        self.mount_table.as_ref().map(AsFd::as_fd)
    }

    /// Says which hidden or protected path is no longer under its mount, if any.
    pub fn lapse(&self) -> Option<String> {
        let Place(path) = self.guarded.iter().find(|path| !is_mounted(path))?;
        Some(format!(
            "{path:?} was replaced or moved while the job ran, so it was no longer hidden or protected. Run the command again"
        ))
    }
}
