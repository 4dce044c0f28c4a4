//! Searches a large ledger from memory. The index only proposes receipts: each one that is listed
//! is read from the ledger and verified again.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use th_policy::Host;
use th_probes::NetworkAccess;

use super::digest::{Sought, TextDigest};
use super::{Filter, Listed, no_such_receipt};
use crate::error::Result;
use crate::ledger::LedgerReader;
use crate::receipt::Receipt;
use crate::trust::Trust;

/// Receipts read in one step of indexing.
const STEP: usize = 200;
/// One page reads no more than this, then says where to go on.
const PAGE_RECEIPTS: usize = 600;
const PAGE_BYTES: usize = 16 << 20;
/// Of each text in a page.
const SHOWN_BYTES: usize = 400;

/// Threads can share one.
pub struct Index {
    host: Host,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    oldest_first: VecDeque<Row>,
    /// While the newest row's receipt is in its place, so are the others.
    newest_id: String,
    reaches_start: bool,
    /// The signatures of this many of the oldest rows were tried.
    tried: usize,
}

struct Row {
    start: u64,
    kind: Box<str>,
    status: Option<Box<str>>,
    says_none: bool,
    is_verified: bool,
    text: TextDigest,
}

#[derive(Debug, Default, Serialize)]
pub struct Found {
    /// Newest first, with long texts cut.
    pub receipts: Vec<Listed>,
    /// The next page's `before`, while more may match.
    pub next: Option<String>,
    /// How many receipts the index holds.
    pub indexed: usize,
    /// Older receipts are still being read, and were not searched.
    pub indexing: bool,
}

impl Index {
    pub fn new(host: Host) -> Self {
        Self { host, rows: Mutex::default() }
    }

    /// Does a few milliseconds of indexing, and says whether more is left. Call it from one thread.
    pub fn advance(&self) -> Result<bool> {
        let Some(ledger) = LedgerReader::in_state(&self.host.state)? else { return Ok(false) };
        let rows = self.caught_up(&ledger)?;
        if let Some(end) = rows.oldest_start().filter(|_| !rows.reaches_start) {
            // Searches go on while the ledger is read.
            drop(rows);
            let older = ledger.before(end).take(STEP).map(|placed| placed.map(Row::new));
            let older = older.collect::<Result<Vec<_>>>()?;
            let mut rows = self.rows();
            if rows.oldest_start() == Some(end) {
                rows.reaches_start = older.len() < STEP;
                older.into_iter().for_each(|row| rows.oldest_first.push_front(row));
            }
            return Ok(true);
        }
        let first = rows.tried;
        let untried: Vec<_> = rows.oldest_first.range(first..).take(STEP).map(|row| row.start).collect();
        drop(rows);
        let trust = Trust::own(&self.host)?;
        for (position, &start) in (first..).zip(&untried) {
            let is_verified = ledger.at(start)?.is_some_and(|receipt| trust.verify(&receipt).is_ok());
            let mut rows = self.rows();
            let Some(row) = rows.oldest_first.get_mut(position).filter(|row| row.start == start) else {
                break;
            };
            row.is_verified = is_verified;
            rows.tried = position + 1;
        }
        Ok(untried.len() == STEP)
    }

    pub fn find(&self, filter: &Filter, limit: usize) -> Result<Found> {
        let Some(ledger) = LedgerReader::in_state(&self.host.state)? else { return Ok(Found::default()) };
        let end = match &filter.before {
            Some(id) => ledger.locate(id)?.ok_or_else(|| no_such_receipt(id))?.0,
            None => u64::MAX,
        };
        let sought = filter.text.as_deref().map(Sought::new);
        let rows = self.caught_up(&ledger)?;
        let older = rows.oldest_first.iter().rev().skip_while(|row| row.start >= end);
        let candidates = older.filter(|row| row.may_match(filter, sought.as_ref())).map(|row| row.start);
        let candidates: Vec<_> = candidates.take(PAGE_RECEIPTS + 1).collect();
        let mut found =
            Found { indexed: rows.oldest_first.len(), indexing: !rows.reaches_start, ..Found::default() };
        drop(rows);

        let (trust, mut last, mut bytes) = (Trust::own(&self.host)?, None, 0);
        for (read, start) in candidates.into_iter().enumerate() {
            if found.receipts.len() == limit || read == PAGE_RECEIPTS || bytes > PAGE_BYTES {
                found.next = last;
                break;
            }
            let Some(receipt) = ledger.at(start)? else { continue };
            found.receipts.extend(filter.select(&receipt, &trust).map(shortened));
            bytes += receipt.line().len();
            last = Some(receipt.header.run_id);
        }
        Ok(found)
    }

    fn rows(&self) -> MutexGuard<'_, Rows> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn caught_up(&self, ledger: &LedgerReader) -> Result<MutexGuard<'_, Rows>> {
        let mut rows = self.rows();
        if let Some(newest) = rows.oldest_first.back()
            && ledger.at(newest.start)?.is_none_or(|receipt| receipt.id() != rows.newest_id)
        {
            // The ledger was archived or edited.
            *rows = Rows::default();
        }
        let known = rows.oldest_first.back().map(|row| row.start);
        let (mut newer, mut newest_id) = (Vec::new(), None);
        for placed in ledger.newest_placed().take(if known.is_some() { usize::MAX } else { STEP }) {
            let (start, receipt) = placed?;
            if Some(start) <= known {
                break;
            }
            newest_id.get_or_insert_with(|| receipt.id().to_owned());
            newer.push(Row::new((start, receipt)));
        }
        if known.is_none() {
            rows.reaches_start = newer.len() < STEP;
        }
        if let Some(id) = newest_id {
            rows.newest_id = id;
        }
        rows.oldest_first.extend(newer.into_iter().rev());
        Ok(rows)
    }
}

impl Rows {
    fn oldest_start(&self) -> Option<u64> {
        self.oldest_first.front().map(|row| row.start)
    }
}

impl Row {
    fn new((start, receipt): (u64, Receipt)) -> Self {
        let listed = Listed::unverified(&receipt);
        Self {
            start,
            kind: listed.run_id.rsplit_once('_').unwrap_or_default().0.into(),
            says_none: listed.network_access == Some(NetworkAccess::None),
            is_verified: false,
            text: TextDigest::new(&listed.searched_texts().join("\n")),
            status: listed.status.map(Into::into),
        }
    }

    fn may_match(&self, filter: &Filter, sought: Option<&Sought>) -> bool {
        let network_may_match = match filter.network_access {
            None => true,
            Some(NetworkAccess::None) => self.says_none,
            Some(NetworkAccess::Unknown) => !(self.says_none && self.is_verified),
        };
        let has_status = |status: &String| self.status.as_deref() == Some(status);
        network_may_match
            && filter.kind.as_deref().is_none_or(|kind| self.kind.starts_with(kind))
            && (filter.statuses.is_empty() || filter.statuses.iter().any(has_status))
            && sought.is_none_or(|sought| self.text.may_hold(sought))
    }
}

fn shortened(mut listed: Listed) -> Listed {
    let texts = [Some(&mut listed.summary), listed.title.as_mut(), listed.purpose.as_mut()];
    for text in texts.into_iter().flatten().filter(|text| text.len() > SHOWN_BYTES) {
        *text = format!("{}...", &text[..text.floor_char_boundary(SHOWN_BYTES)]);
    }
    listed
}
