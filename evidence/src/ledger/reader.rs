//! Finds and lists receipts in a ledger, at a cost that does not grow with it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::LEDGER_FILE;
use super::lines::LinesBack;
use crate::error::{Context, Result, optional};
use crate::receipt::{MAX_RECEIPT_BYTES, Receipt, offset_in};
use crate::text::without_mark;

/// The ledger as it was when this was opened. Open another to see newer receipts.
pub struct LedgerReader {
    file: File,
    path: PathBuf,
    length: u64,
}

impl LedgerReader {
    /// `None` until the first receipt is stored.
    pub fn in_state(state: &Path) -> Result<Option<Self>> {
        optional(Self::open(&state.join(LEDGER_FILE)))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).to("open", path)?;
        let length = settled_length(&file).to("read", path)?;
        Ok(Self { file, path: path.to_owned(), length })
    }

    /// Lines that are not receipts are left out; `th verify` names them.
    pub fn newest_first(&self) -> impl Iterator<Item = Result<Receipt>> {
        self.newest_placed().map(|placed| placed.map(|(_, receipt)| receipt))
    }

    pub(crate) fn newest_placed(&self) -> impl Iterator<Item = Result<(u64, Receipt)>> {
        self.before(self.length)
    }

    /// The receipts older than this one, newest first, or `None` if it is not here.
    pub fn older_than(&self, id: &str) -> Result<Option<impl Iterator<Item = Result<Receipt>> + use<'_>>> {
        Ok(self
            .locate(id)?
            .map(|(start, _)| self.before(start).map(|placed| placed.map(|(_, receipt)| receipt))))
    }

    pub fn find(&self, id: &str) -> Result<Option<Receipt>> {
        Ok(self.locate(id)?.map(|(_, receipt)| receipt))
    }

    /// Each receipt that ends by `end`, with where it starts.
    pub(crate) fn before(&self, end: u64) -> impl Iterator<Item = Result<(u64, Receipt)>> + use<'_> {
        LinesBack::new(&self.file, end).filter_map(|line| match line {
            Ok(line) => Some(Ok((line.start, Receipt::parse(without_mark(&line.bytes).ok()?).ok()?))),
            Err(error) => Some(Err(error).to("read", &self.path)),
        })
    }

    pub(crate) fn locate(&self, id: &str) -> Result<Option<(u64, Receipt)>> {
        let Some(offset) = offset_in(id) else { return Ok(None) };
        let Some(newest) = self.before(self.length).next().transpose()? else { return Ok(None) };
        // Ids count archived bytes too. Each receipt's id shows how many those are.
        let archived = |(start, receipt): &(u64, Receipt)| offset_in(receipt.id())?.checked_sub(*start);
        if let Some(shift) = archived(&newest) {
            let start = offset.saturating_sub(shift).min(newest.0);
            let nearest = match self.at(start)? {
                Some(receipt) => Some((start, receipt)),
                None => self.before(start).next().transpose()?,
            };
            // No line was moved there, so the receipt is nowhere else.
            if let Some(nearest) = nearest.filter(|nearest| archived(nearest) == Some(shift)) {
                return Ok((nearest.1.id() == id).then_some(nearest));
            }
        }
        self.before(self.length)
            .find(|placed| placed.as_ref().map_or(true, |(_, receipt)| receipt.id() == id))
            .transpose()
    }

    pub(crate) fn at(&self, start: u64) -> Result<Option<Receipt>> {
        let mut line = Vec::new();
        let mut file = &self.file;
        file.seek(SeekFrom::Start(start)).to("read", &self.path)?;
        BufReader::new(file.take(MAX_RECEIPT_BYTES as u64))
            .read_until(b'\n', &mut line)
            .to("read", &self.path)?;
        Ok(Receipt::parse(&line).ok())
    }
}

/// The length between two appends, so that a line being written is not taken for a torn one.
pub(crate) fn settled_length(file: &File) -> std::io::Result<u64> {
    let is_locked = file.lock_shared().is_ok();
    let length = file.metadata().map(|metadata| metadata.len());
    if is_locked {
        file.unlock()?;
    }
    length
}
