//! Checks entries on every core, and hands them back in their order.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, mpsc};
use std::thread;

use th_probes::NetworkAccess;

use crate::digest::sha256;
use crate::error::Result;
use crate::ledger::Archived;
use crate::receipt::{Link, Receipt};
use crate::receipts::Entry;
use crate::run::Run;
use crate::trust::{Rejection, Trust};

const BATCH_BYTES: usize = 256 << 10;
const BATCH_ENTRIES: usize = 256;

/// All that later steps need of one entry.
pub struct Scanned {
    pub line: u64,
    pub length: u64,
    pub sha256: String,
    pub is_torn: bool,
    /// As the entry has them, whether or not it is accepted.
    pub id: Option<String>,
    pub link: Option<Link>,
    pub verdict: Result<Accepted, Rejection>,
}

pub struct Accepted {
    pub key_id: String,
    pub network_access: Option<NetworkAccess>,
    pub archived: Option<Archived>,
    /// The run, if one of its subjects has a hash that is sought.
    pub maker: Option<Box<Run>>,
}

pub fn scan(
    entries: impl Iterator<Item = Result<Entry>> + Send,
    length: Option<u64>,
    trust: &Trust,
    sought: &HashSet<String>,
    each: &mut dyn FnMut(Scanned),
) -> Result<()> {
    let check = |entry: Result<Entry>| entry.map(|entry| check(&entry, trust, sought));
    if length.is_none_or(|length| length <= BATCH_BYTES as u64) {
        return entries.map(check).try_for_each(|scanned| scanned.map(&mut *each));
    }
    let source = Mutex::new((entries, 0..));
    let next_batch = || {
        let (entries, numbers) = &mut *source.lock().ok()?;
        let batch = batch_of(entries);
        (!batch.is_empty()).then_some((numbers.next()?, batch))
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let (sender, results) = mpsc::sync_channel::<(u64, Vec<_>)>(cores);
        for sender in vec![sender; cores] {
            scope.spawn(move || {
                std::iter::from_fn(next_batch).try_for_each(|(number, batch)| {
                    sender.send((number, batch.into_iter().map(check).collect())).ok()
                })
            });
        }
        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (number, batch) in results {
            early.insert(number, batch);
            while let Some(batch) = early.remove(&due) {
                batch.into_iter().try_for_each(|scanned| scanned.map(&mut *each))?;
                due += 1;
            }
        }
        Ok(())
    })
}

fn batch_of(entries: &mut impl Iterator<Item = Result<Entry>>) -> Vec<Result<Entry>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && batch.len() < BATCH_ENTRIES
        && let Some(entry) = entries.next()
    {
        bytes += entry.as_ref().map_or(BATCH_BYTES, |entry| entry.bytes.len());
        batch.push(entry);
    }
    batch
}

fn check(entry: &Entry, trust: &Trust, sought: &HashSet<String>) -> Scanned {
    let parsed = Receipt::parse_with_attestation(&entry.bytes);
    let header = parsed.as_ref().ok().map(|(receipt, _)| &receipt.header);
    let (id, link) =
        (header.map(|header| header.run_id.clone()), header.and_then(|header| header.ledger.clone()));
    let verdict = parsed.map_err(Rejection::Malformed).and_then(|(receipt, attestation)| {
        let verified = trust.accept(receipt, &attestation)?;
        let unreadable = |error: crate::Error| Rejection::Malformed(error.to_string());
        let is_sought =
            verified.header.subjects.iter().any(|subject| sought.contains(&subject.digest.sha256));
        Ok(Accepted {
            key_id: verified.signer().id().to_owned(),
            network_access: verified.network_access(),
            archived: verified.record().map_err(unreadable)?,
            maker: if is_sought { verified.record().map_err(unreadable)?.map(Box::new) } else { None },
        })
    });
    Scanned {
        line: entry.line,
        length: entry.bytes.len() as u64,
        sha256: sha256(entry.bytes.trim_ascii()),
        // A torn line is one line. It stops short of a whole JSON value, or is the zeros that a power cut leaves.
        is_torn: !entry.is_ended
            && !entry.bytes.contains(&b'\n')
            && id.is_none()
            && is_cut_short(&entry.bytes),
        id,
        link,
        verdict,
    }
}

fn is_cut_short(bytes: &[u8]) -> bool {
    let written = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    serde_json::from_slice::<serde::de::IgnoredAny>(written).is_err_and(|error| error.is_eof())
        || written.len() < bytes.len()
}
