//! Reads receipts from a file as people save one: a receipt a line, or indented JSON.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use th_policy::Host;

use crate::error::{Context, Error, Result};
use crate::ledger::{LedgerReader, settled_length};
use crate::receipt::{MAX_RECEIPT_BYTES, Predicate, Receipt, is_id};
use crate::run::Run;
use crate::text;

/// Gives one receipt's bytes at a time, in bounded memory.
pub struct ReceiptFile {
    source: BufReader<io::Take<File>>,
    path: PathBuf,
    lines_read: u64,
    /// The length of a regular file.
    pub length: Option<u64>,
}

pub struct Entry {
    /// Counts from 1.
    pub line: u64,
    /// Cut short just past the size limit.
    pub bytes: Vec<u8>,
    /// False for a last line without a line ending.
    pub is_ended: bool,
}

impl ReceiptFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(File::open(path).to("open", path)?, path)
    }

    pub(crate) fn new(file: File, path: &Path) -> Result<Self> {
        let is_regular = file.metadata().to("read", path)?.is_file();
        let length = is_regular.then(|| settled_length(&file)).transpose().to("read", path)?;
        let mut source = BufReader::with_capacity(256 << 10, file.take(length.unwrap_or(u64::MAX)));
        let start = source.fill_buf().to("read", path)?;
        let mark = start.len() - text::without_mark(start).map_err(io::Error::other).to("read", path)?.len();
        source.consume(mark);
        Ok(Self { source, path: path.to_owned(), lines_read: 0, length })
    }

    /// Adds a line to `bytes`, and says whether there was one.
    fn read_line(&mut self, bytes: &mut Vec<u8>) -> io::Result<bool> {
        let room = (MAX_RECEIPT_BYTES + 2).saturating_sub(bytes.len());
        let read = (&mut self.source).take(room as u64).read_until(b'\n', bytes)?;
        if read == room && !bytes.ends_with(b"\n") {
            if self.length.is_none() {
                return Err(io::Error::other(crate::receipt::too_large()));
            }
            self.source.skip_until(b'\n')?;
            bytes.push(b'\n');
        }
        self.lines_read += 1;
        Ok(read > 0)
    }

    fn read_entry(&mut self) -> io::Result<Option<Entry>> {
        let mut bytes = Vec::new();
        while bytes.trim_ascii().is_empty() {
            bytes.clear();
            if !self.read_line(&mut bytes)? {
                return Ok(None);
            }
        }
        let line = self.lines_read;
        if bytes.trim_ascii() == b"{" {
            // Indented: it goes on until its braces close. An envelope's strings hold none.
            let (mut depth, mut counted) = (1, bytes.len());
            while depth > 0 && self.read_line(&mut bytes)? {
                depth += bytes[counted..]
                    .iter()
                    .map(|byte| i64::from(*byte == b'{') - i64::from(*byte == b'}'))
                    .sum::<i64>();
                counted = bytes.len();
            }
        }
        Ok(Some(Entry { line, is_ended: bytes.ends_with(b"\n"), bytes }))
    }
}

impl Iterator for ReceiptFile {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_entry().to("read", &self.path).transpose()
    }
}

/// The receipt that a person names by its id or its file. With no name, the newest run.
pub fn select(name: Option<&Path>, host: &Host) -> Result<Receipt> {
    let Some(name) = name else { return newest(host) };
    // An id comes first: a job could leave a file with that name.
    let id = name.to_str().filter(|name| is_id(name));
    if let Some(id) = id
        && let Some(ledger) = LedgerReader::in_state(&host.state)?
        && let Some(receipt) = ledger.find(id)?
    {
        return Ok(receipt);
    }
    match id {
        Some(id) => Err(Error::Missing(format!(
            "the ledger has no receipt {id}. `th log` lists them; for a file, write ./{id}"
        ))),
        None => only_one_in(name),
    }
}

fn newest(host: &Host) -> Result<Receipt> {
    let none = || Error::Missing("there are no receipts yet. `th run -- COMMAND` makes one".into());
    let ledger = LedgerReader::in_state(&host.state)?.ok_or_else(none)?;
    let is_run = |receipt: &Result<Receipt>| {
        receipt.as_ref().map_or(true, |receipt| receipt.header.schema_version == Run::SCHEMA)
    };
    ledger.newest_first().find(is_run).or_else(|| ledger.newest_first().next()).ok_or_else(none)?
}

fn only_one_in(path: &Path) -> Result<Receipt> {
    let invalid = |cause: &str| Error::Invalid(format!("{path:?} is not a receipt: {cause}"));
    let mut entries = ReceiptFile::open(path)?;
    let first = entries.next().ok_or_else(|| invalid("it is empty"))??;
    let receipt = Receipt::parse(&first.bytes).map_err(|cause| invalid(&cause))?;
    match entries.next() {
        Some(_) => Err(invalid("it has more than one entry. Save the one you mean to a file of its own")),
        None => Ok(receipt),
    }
}
