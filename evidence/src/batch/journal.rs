//! What lets a killed batch go on. The ledger says which jobs ran; this file says which batch they
//! belong to, and which answers reached the caller.
//!
//! Its first line is the batch's id and the ledger's sequence number at its start. Each other line
//! is the id of a receipt, or the fingerprint of a bad line, that was answered.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use th_policy::Host;
use th_supervisor::Status;

use crate::digest::{random_hex, sha256};
use crate::error::{Context, Error, Result, optional};
use crate::folder::Folder;
use crate::ledger::LedgerReader;
use crate::receipt::Receipt;
use crate::run::{Run, Runner};

const FOLDER: &str = "batches";
const KEPT_SECONDS: i64 = 30 * 24 * 60 * 60;

pub struct Journal {
    pub batch_id: String,
    file: File,
    path: PathBuf,
}

/// What an earlier attempt at the batch did.
#[derive(Default)]
pub struct Earlier {
    /// How each job ended, by its fingerprint. Equal lines share one.
    pub finished: HashMap<String, Vec<Status>>,
    pub reported_errors: HashSet<String>,
    /// Jobs that ran, and whose answer may not have been written.
    pub unanswered: Vec<Receipt>,
}

impl Journal {
    /// `source` names the input, and so the batch.
    pub fn start(source: &Path, runner: &Runner) -> Result<Self> {
        let folder = runner.store()?.folder.make_folder(FOLDER)?;
        forget_old_ones(&folder)?;
        let ledger = LedgerReader::in_state(&runner.host().state)?;
        let newest = ledger.as_ref().and_then(|ledger| ledger.newest_first().next()).transpose()?;
        let batch_id = format!("batch_{}", random_hex::<8>());
        let name = name_for(source);
        // Another batch may be reading the same input, and keeps the file that it has open.
        optional(folder.remove(&name))?;
        let file = folder.open_with(&name, OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND)?;
        let mut journal = Self { batch_id, file, path: folder.path().join(name) };
        let _ = journal.file.try_lock();
        journal.note(&format!("{} {}", journal.batch_id, newest.as_ref().map_or(0, sequence)))?;
        Ok(journal)
    }

    /// `None` when no batch of this input was started.
    pub fn resume(source: &Path, runner: &Runner) -> Result<Option<(Self, Earlier)>> {
        let (folder, name) = (runner.store()?.folder.make_folder(FOLDER)?, name_for(source));
        let Some(file) = optional(folder.open_with(&name, OFlags::RDWR | OFlags::APPEND))? else {
            return Ok(None);
        };
        let path = folder.path().join(name);
        if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::Invalid(
                "that batch is still running. Let it end, or stop it, before you resume it".into(),
            ));
        }
        let mut lines = BufReader::new(&file).lines();
        let header = lines.next().transpose().to("read", &path)?.unwrap_or_default();
        let Some((batch_id, Ok(start))) =
            header.split_once(' ').map(|(id, start)| (id.to_owned(), start.parse()))
        else {
            return Ok(None);
        };
        let answered = lines.collect::<io::Result<_>>().to("read", &path)?;
        let earlier = Earlier::read(&batch_id, start, answered, runner.host())?;
        Ok(Some((Self { batch_id, file, path }, earlier)))
    }

    pub fn note(&mut self, answered: &str) -> Result<()> {
        self.file.write_all(format!("{answered}\n").as_bytes()).to("append to", &self.path)
    }
}

impl Earlier {
    fn read(batch_id: &str, start: u64, mut answered: HashSet<String>, host: &Host) -> Result<Self> {
        let mut earlier = Self::default();
        let ledger = LedgerReader::in_state(&host.state)?;
        for receipt in ledger.iter().flat_map(LedgerReader::newest_first) {
            let receipt = receipt?;
            if sequence(&receipt) <= start {
                break;
            }
            let Ok(Some(Run { caller, execution, .. })) = receipt.record() else { continue };
            if let Some(place) = caller.batch.filter(|place| place.id == batch_id) {
                earlier.finished.entry(place.job).or_default().push(execution.status);
                if !answered.remove(receipt.id()) {
                    earlier.unanswered.push(receipt);
                }
            }
        }
        if answered.iter().any(|entry| crate::receipt::is_id(entry)) {
            return Err(Error::Invalid(
                "some of that batch's receipts are no longer in the ledger, so their jobs would run twice. Start it anew without --resume".into(),
            ));
        }
        Ok(Self { reported_errors: answered, ..earlier })
    }
}

fn sequence(receipt: &Receipt) -> u64 {
    receipt.header.ledger.as_ref().map_or(0, |link| link.sequence)
}

fn name_for(source: &Path) -> PathBuf {
    sha256(source.as_os_str().as_bytes())[..32].into()
}

fn forget_old_ones(folder: &Folder) -> Result<()> {
    let oldest = jiff::Timestamp::now().as_second() - KEPT_SECONDS;
    for name in folder.names()? {
        if folder.stat(&name).is_ok_and(|stat| stat.st_mtime < oldest) {
            optional(folder.remove(&name))?;
        }
    }
    Ok(())
}
