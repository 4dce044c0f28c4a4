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
    open: Mutex<Open>,
    path: PathBuf,
}

struct Open {
    file: File,
    /// Spares reading the newest receipt again while the file keeps its length.
    next: Option<Place>,
}

/// Where a receipt goes in a file of this length.
struct Place {
    length: u64,
    link: Link,
    offset: u64,
}

/// Nobody else appends while this lives.
pub(crate) struct Locked<'a> {
    open: MutexGuard<'a, Open>,
    path: &'a Path,
    length: u64,
}

impl Ledger {
    pub fn open(state: &Folder) -> Result<Self> {
        Ok(Self { open: Mutex::new(open(state)?), path: state.path().join(LEDGER_FILE) })
    }

    /// Checks that there is room for a receipt, and finds its place while the sandbox is being built.
    pub fn prepare(&self) -> Result<()> {
        let Open { file, next } = &mut *self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let mut check = || -> std::io::Result<()> {
            let (disk, length) = (fstatvfs(&*file)?, file.metadata()?.len());
            let is_short = |blocks: u64| blocks.saturating_mul(disk.f_frsize) < ROOM_BYTES;
            // A filesystem without a size reports no blocks at all. Root may use the reserve.
            if disk.f_blocks > 0
                && is_short(disk.f_bavail)
                && (is_short(disk.f_bfree) || !geteuid().is_root())
            {
                return Err(Errno::NOSPC.into());
            }
            if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < length + ROOM_BYTES) {
                return Err(Errno::FBIG.into());
            }
            if next.is_none() {
                // With no lock held, the end may be half written or gone.
                let newest = LinesBack::new(file, length).next().and_then(|line| line.ok());
                let newest = newest.filter(|line| line.is_ended);
                *next = newest
                    .and_then(|line| Place::after(&Receipt::parse(&line.bytes).ok()?, line.start, length));
            }
            Ok(())
        };
        check().to("append to", &self.path)
    }

    pub fn lock(&self, state: &Folder) -> Result<Locked<'_>> {
        let held = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let mut locked = Locked { open: held, path: &self.path, length: 0 };
        loop {
            rustix::io::retry_on_intr(|| {
                rustix::fs::flock(&locked.open.file, rustix::fs::FlockOperation::LockExclusive)
            })
            .to("lock", &self.path)?;
            let held = locked.open.file.metadata().to("read", &self.path)?;
            // Archiving puts a new file under the name.
            if optional(state.stat(LEDGER_FILE))?.is_some_and(|named| named.st_ino == held.ino()) {
                locked.length = held.len();
                return Ok(locked);
            }
            locked.open.file.unlock().to("unlock", &self.path)?;
            *locked.open = open(state)?;
        }
    }
}

fn open(state: &Folder) -> Result<Open> {
    let file = state.open_with(Path::new(LEDGER_FILE), OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)?;
    Ok(Open { file, next: None })
}

impl Place {
    /// `newest` begins at `start`.
    fn after(newest: &Receipt, start: u64, length: u64) -> Option<Self> {
        let sequence = newest.header.ledger.as_ref()?.sequence.saturating_add(1);
        let link = Link { sequence, previous: Some(newest.sha256()), torn_bytes: None };
        Some(Self {
            length,
            link,
            offset: offset_in(newest.id()).unwrap_or(start).saturating_add(length - start),
        })
    }
}

impl Locked<'_> {
    /// `sign` gets the new receipt's link and offset. One write stores it, so only a crash or a
    /// full disk can tear it.
    pub fn append(&mut self, sign: impl FnOnce(Link, u64) -> Result<Receipt>) -> Result<Receipt> {
        let known = self.open.next.take().filter(|next| next.length == self.length);
        let Place { link, offset, length } =
            known.map_or_else(|| self.next_place(), Ok).to("read", self.path)?;
        let receipt = sign(link, offset)?;
        if let Err(error) = self.open.file.write_all(receipt.line().as_bytes()) {
            // If this fails too, the next append drops the torn line.
            let _ = self.open.file.set_len(self.length);
            return Err(error).to("append to", self.path);
        }
        self.length += receipt.line().len() as u64;
        self.open.next = Place::after(&receipt, length, self.length);
        Ok(receipt)
    }

    /// Mends the end of the file, and finds the newest receipt. Other lines are left for `th verify` to name.
    fn next_place(&mut self) -> std::io::Result<Place> {
        let mut file: &File = &self.open.file;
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
            if let Some(place) = receipt.and_then(|receipt| Place::after(&receipt, line.start, self.length)) {
                return Ok(Place { link: Link { torn_bytes, ..place.link }, ..place });
            }
        }
        Ok(Place {
            length: self.length,
            link: Link { sequence: 1, previous: None, torn_bytes },
            offset: self.length,
        })
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Closing the file releases it too.
        let _ = self.open.file.unlock();
    }
}
