//! The ledger: every receipt, one a line, each holding the hash of the line before.

mod archive;
mod lines;
mod reader;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{OFlags, fstatvfs};
use rustix::io::Errno;
use rustix::process::{Resource, geteuid, getrlimit};

use crate::error::{Context, Result, optional};
use crate::folder::Folder;
use crate::receipt::{Link, Receipt, offset_in};
pub use archive::{Age, Archived};
pub(crate) use lines::LinesBack;
pub use reader::LedgerReader;
pub(crate) use reader::settled_length;

pub const LEDGER_FILE: &str = "ledger.intoto.jsonl";
/// With less free space than this, a job does not start.
const ROOM_BYTES: u64 = 64 << 10;

/// The appending side. Threads take turns by the mutex, and processes by `flock`.
pub(crate) struct Ledger {
    file: Mutex<File>,
    path: PathBuf,
}

/// Nobody else appends while this lives.
pub(crate) struct Locked<'a> {
    file: MutexGuard<'a, File>,
    path: &'a Path,
    length: u64,
}

impl Ledger {
    pub fn open(state: &Folder) -> Result<Self> {
        Ok(Self { file: Mutex::new(open(state)?), path: state.path().join(LEDGER_FILE) })
    }

    pub fn check_room(&self) -> Result<()> {
        let file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let check = || -> std::io::Result<()> {
            let disk = fstatvfs(&*file)?;
            let is_short = |blocks: u64| blocks.saturating_mul(disk.f_frsize) < ROOM_BYTES;
            // A filesystem without a size reports no blocks at all. Root may use the reserve.
            if disk.f_blocks > 0
                && is_short(disk.f_bavail)
                && (is_short(disk.f_bfree) || !geteuid().is_root())
            {
                return Err(Errno::NOSPC.into());
            }
            match getrlimit(Resource::Fsize).current {
                Some(limit) if limit < file.metadata()?.len() + ROOM_BYTES => Err(Errno::FBIG.into()),
                _ => Ok(()),
            }
        };
        check().to("append to", &self.path)
    }

    pub fn lock(&self, state: &Folder) -> Result<Locked<'_>> {
        let file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut locked = Locked { file, path: &self.path, length: 0 };
        loop {
            rustix::io::retry_on_intr(|| {
                rustix::fs::flock(&*locked.file, rustix::fs::FlockOperation::LockExclusive)
            })
            .to("lock", &self.path)?;
            let held = locked.file.metadata().to("read", &self.path)?;
            // Archiving puts a new file under the name.
            if optional(state.stat(LEDGER_FILE))?.is_some_and(|named| named.st_ino == held.ino()) {
                locked.length = held.len();
                return Ok(locked);
            }
            locked.file.unlock().to("unlock", &self.path)?;
            *locked.file = open(state)?;
        }
    }
}

fn open(state: &Folder) -> Result<File> {
    state.open_with(Path::new(LEDGER_FILE), OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)
}

impl Locked<'_> {
    /// `sign` gets the new receipt's link and offset. One write stores it, so only a crash or a
    /// full disk can tear it.
    pub fn append(&mut self, sign: impl FnOnce(Link, u64) -> Result<Receipt>) -> Result<Receipt> {
        let (link, offset) = self.next_place().to("read", self.path)?;
        let receipt = sign(link, offset)?;
        if let Err(error) = self.file.write_all(receipt.line().as_bytes()) {
            // If this fails too, the next append drops the torn line.
            let _ = self.file.set_len(self.length);
            return Err(error).to("append to", self.path);
        }
        self.length += receipt.line().len() as u64;
        Ok(receipt)
    }

    /// Mends the end of the file, and finds the newest receipt. Other lines are left for `th verify` to name.
    fn next_place(&mut self) -> std::io::Result<(Link, u64)> {
        let mut file: &File = &self.file;
        let mut torn_bytes = None;
        for line in LinesBack::new(file, self.length) {
            let line = line?;
            let receipt = Receipt::parse(&line.bytes).ok();
            if !line.is_ended && receipt.is_some() {
                file.write_all(b"\n")?;
                self.length += 1;
            } else if !line.is_ended {
                file.set_len(line.start)?;
                torn_bytes = Some(self.length - line.start);
                self.length = line.start;
            }
            if let Some(receipt) = receipt
                && let Some(Link { sequence, .. }) = receipt.header.ledger
            {
                let link = Link {
                    sequence: sequence.saturating_add(1),
                    previous: Some(receipt.sha256()),
                    torn_bytes,
                };
                let offset = offset_in(receipt.id()).unwrap_or(line.start);
                return Ok((link, offset.saturating_add(self.length - line.start)));
            }
        }
        Ok((Link { sequence: 1, previous: None, torn_bytes }, self.length))
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Closing the file releases it too.
        let _ = self.file.unlock();
    }
}
