//! Moves old entries to a file of their own. A signed entry records where the ledger now begins.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{LEDGER_FILE, settled_length};
use crate::error::{Context, Error, Result};
use crate::folder::Folder;
use crate::receipt::{MAX_RECEIPT_BYTES, Predicate, Receipt};
use crate::store::Store;
use crate::trust::Trust;
use crate::verification::{Demands, verify_files};

/// `th.archive.v1`: these entries left the ledger on purpose.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Archived {
    pub file: String,
    pub first_sequence: u64,
    pub last_sequence: u64,
    /// The hash of the last of them.
    pub head: String,
}

impl Predicate for Archived {
    const SCHEMA: &str = "th.archive.v1";
    const ID_PREFIX: &str = "archive";
}

/// Which entries are old. With neither bound, all are.
#[derive(Debug, Default)]
pub struct Age {
    pub before: Option<Timestamp>,
    /// How many of the newest stay in any case.
    pub keep: u64,
}

impl Store {
    /// Runs can go on meanwhile, and a crash at any point loses nothing. `None` if no entry is old.
    pub fn archive(
        &self,
        out: &Path,
        age: &Age,
        trust: &Trust,
        progress: &dyn Fn(u64),
    ) -> Result<Option<Archived>> {
        let path = self.folder.path().join(LEDGER_FILE);
        let old = self.folder.file(LEDGER_FILE)?;
        let length = settled_length(&old).to("read", &path)?;
        if length == 0 {
            return Ok(None);
        }
        // The signed entry would vouch for the new beginning, and so cover up a break before it.
        let checked = verify_files(std::slice::from_ref(&path), trust, &Demands::default(), progress)?;
        if !checked.verified {
            return Err(Error::Missing(
                "the ledger does not verify, so nothing was archived. `th verify` names the entries".into(),
            ));
        }
        let most = checked.files.iter().map(|file| file.entries).sum::<u64>().saturating_sub(age.keep);
        let Some((cut, archived)) = find_cut(&old, length, most, age.before, out).to("read", &path)? else {
            return Ok(None);
        };

        let (folder, name) = Folder::holding(out)?;
        let mut archive = folder.private().draft(name)?;
        copy(&old, 0..cut, &mut archive.file).to("write", out)?;
        if !archive.add()? {
            return Err(Error::Invalid(format!("{out:?} exists. Name a new file")));
        }
        self.sign(&archived)?;
        self.drop_start(&old, cut).map(|()| Some(archived))
    }

    fn drop_start(&self, old: &File, cut: u64) -> Result<()> {
        let path = self.folder.path().join(LEDGER_FILE);
        let mut rest = self.folder.draft(Path::new(LEDGER_FILE))?;
        // Most of it is copied before the lock. The last stretch may hold a torn line that is about to be dropped.
        let settled =
            settled_length(old).to("read", &path)?.saturating_sub(MAX_RECEIPT_BYTES as u64).max(cut);
        copy(old, cut..settled, &mut rest.file).and_then(|()| rest.file.sync_data()).to("write", &path)?;
        let locked = self.ledger.lock(&self.folder)?;
        if locked.open.file.metadata().to("read", &path)?.ino() != old.metadata().to("read", &path)?.ino() {
            return Err(Error::Invalid(
                "another `th log archive` got there first. Nothing is lost; run it again".into(),
            ));
        }
        copy(old, settled..locked.length, &mut rest.file).to("write", &path)?;
        rest.replace()
    }
}

/// Where the old entries end, and their record.
fn find_cut(
    ledger: &File,
    length: u64,
    most: u64,
    before: Option<Timestamp>,
    out: &Path,
) -> io::Result<Option<(u64, Archived)>> {
    let mut lines = BufReader::new(ledger.take(length));
    let (mut line, mut offset, mut count, mut cut) = (Vec::new(), 0, 0, None::<(u64, Archived)>);
    let file = out.file_name().unwrap_or_default().to_string_lossy();
    while count < most && lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        offset += line.len() as u64;
        if let Ok(receipt) = Receipt::parse(&line)
            && let Some(link) = &receipt.header.ledger
        {
            if before.is_some_and(|before| receipt.created().is_none_or(|created| created >= before)) {
                break;
            }
            let first_sequence = cut.map_or(link.sequence, |(_, earlier)| earlier.first_sequence);
            cut = Some((
                offset,
                Archived {
                    file: file.to_string(),
                    first_sequence,
                    last_sequence: link.sequence,
                    head: receipt.sha256(),
                },
            ));
            count += 1;
        }
        line.clear();
    }
    Ok(cut)
}

fn copy(mut from: &File, range: Range<u64>, to: &mut File) -> io::Result<()> {
    let length = range.end - range.start;
    from.seek(SeekFrom::Start(range.start))?;
    if io::copy(&mut from.take(length), to)? == length {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
