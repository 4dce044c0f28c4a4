//! Follows the hash chain, and names what broke it.

use std::collections::HashSet;
use std::ops::Range;

use super::scan::Scanned;
use super::{MAX_LISTED, ProblemKind, Verification};
use crate::ledger::Archived;
use crate::receipt::Link;
use crate::trust::Rejection;

#[derive(Default)]
pub struct Chain {
    /// The newest entry that is in its place.
    tip: Option<Seen>,
    /// The tip before it, if the tip skipped ahead.
    before_jump: Option<Option<Seen>>,
    /// The first entry, if it says that others came before it.
    late_start: Option<(Seen, Option<String>)>,
    /// Sequence numbers that have not come, with the entry that skipped them.
    gaps: Vec<(Range<u64>, Seen)>,
    /// Hashes of entries that came too early.
    displaced: HashSet<String>,
    /// What signed entries record of archives.
    archives: Vec<Archived>,
    /// Where the file before ended, if this chain does not continue it.
    earlier_end: Option<Seen>,
    /// Lines since the tip that were named already. Each may stand for a missing entry.
    damaged: u64,
    is_ledger: bool,
}

#[derive(Clone)]
struct Seen {
    sequence: u64,
    sha256: String,
    id: Option<String>,
    place: String,
}

fn follows(link: &Link, tip: Option<&Seen>) -> bool {
    link.sequence.checked_sub(1) == Some(tip.map_or(0, |tip| tip.sequence))
        && link.previous.as_ref() == tip.map(|tip| &tip.sha256)
}

impl Chain {
    pub fn head(&self) -> Option<String> {
        self.tip.as_ref().map(|tip| tip.sha256.clone())
    }

    pub fn is_continued_by(&self, entry: &Scanned) -> bool {
        self.tip.is_some() && entry.link.as_ref().is_some_and(|link| follows(link, self.tip.as_ref()))
    }

    pub fn add(&mut self, entry: &Scanned, place: &str, is_ledger: bool, found: &mut Verification) {
        self.is_ledger |= is_ledger;
        let mut report =
            |kind, detail: &str| found.report(kind, place.to_owned(), entry.id.as_deref(), detail);
        match &entry.verdict {
            Ok(accepted) => self.archives.extend(accepted.archived.clone()),
            Err(rejection @ Rejection::Unearned(_)) => report(ProblemKind::Unearned, &rejection.to_string()),
            Err(rejection) => {
                let (kind, detail) = self.diagnose(entry, rejection, is_ledger);
                report(kind, &detail);
                self.damaged += 1;
                return;
            }
        }
        match &entry.link {
            Some(link) => {
                let seen = Seen {
                    sequence: link.sequence,
                    sha256: entry.sha256.clone(),
                    id: entry.id.clone(),
                    place: place.to_owned(),
                };
                self.link(link, seen, found);
            }
            None if is_ledger => report(ProblemKind::Foreign, "it has no place in any chain"),
            None => {}
        }
    }

    fn diagnose(&self, entry: &Scanned, rejection: &Rejection, is_ledger: bool) -> (ProblemKind, String) {
        let due = self.tip.as_ref().map(|tip| tip.sequence.saturating_add(1 + self.damaged));
        let fits = entry.link.as_ref().is_some_and(|link| due.is_none_or(|due| due == link.sequence));
        match rejection {
            Rejection::Malformed(cause) if is_ledger => (ProblemKind::Malformed, format!("an edited or foreign line: {cause}")),
            Rejection::Malformed(cause) => (ProblemKind::Malformed, cause.clone()),
            _ if !is_ledger || self.tip.is_none() => (ProblemKind::Untrusted, rejection.to_string()),
            _ if fits => (ProblemKind::Edited, "it was edited, or is foreign: no trusted key signed these bytes. If another key of yours did, add it with --key".into()),
            _ => (ProblemKind::Foreign, "no trusted key signed it, and it does not belong in this chain".into()),
        }
    }

    fn link(&mut self, link: &Link, seen: Seen, found: &mut Verification) {
        if let Some(bytes) = link.torn_bytes {
            found.note(format!(
                "{}: recovered from a crash here, by dropping a torn line of {bytes} bytes",
                seen.place
            ));
        }
        let before_jump = self.before_jump.take();
        let due = self.tip.as_ref().map_or(0, |tip| tip.sequence).saturating_add(1);
        let after_displaced =
            link.previous.as_ref().is_some_and(|previous| self.displaced.contains(previous));
        if follows(link, self.tip.as_ref()) || (after_displaced && link.sequence == due.saturating_add(1)) {
            // In its place.
        } else if let Some((early, before)) =
            self.tip.as_ref().zip(before_jump).filter(|(_, before)| follows(link, before.as_ref()))
        {
            let detail = format!(
                "entry {} stands before entry {}: it was moved, or comes from another ledger",
                early.sequence, seen.sequence
            );
            early.report(found, ProblemKind::Reordered, detail);
            self.gaps.retain(|(_, after)| after.sha256 != early.sha256);
            self.late_start.take_if(|_| before.is_none());
            self.displaced.insert(early.sha256.clone());
        } else if link.sequence < due {
            return self.came_late(&seen, found);
        } else if link.sequence > due {
            self.skip(due, link, &seen, found);
        } else if self.damaged == 0 {
            let detail = format!(
                "its hash is not the one that the next entry holds ({}): it was edited, or one of the two is foreign",
                seen.place
            );
            self.tip.as_ref().unwrap_or(&seen).report(found, ProblemKind::Edited, detail);
        }
        self.tip = Some(seen);
        self.damaged = 0;
    }

    fn skip(&mut self, due: u64, link: &Link, seen: &Seen, found: &mut Verification) {
        self.before_jump = Some(self.tip.clone());
        let missing = due.saturating_add(self.damaged)..link.sequence;
        if self.tip.is_none() && self.damaged == 0 {
            self.late_start = Some((seen.clone(), link.previous.clone()));
        } else if self.tip.is_none() || missing.is_empty() {
            // The damaged lines were named, and account for it.
        } else if self.gaps.len() < MAX_LISTED {
            self.gaps.push((missing, seen.clone()));
        } else {
            report_removed(&missing, seen, found);
        }
    }

    fn came_late(&mut self, seen: &Seen, found: &mut Verification) {
        let sequence = seen.sequence;
        let Some(index) = self.gaps.iter().position(|(gap, _)| gap.contains(&sequence)) else {
            return seen.report(
                found,
                ProblemKind::Reordered,
                format!("entry {sequence} is out of order, repeated, or from another ledger"),
            );
        };
        let (gap, after) = self.gaps.remove(index);
        seen.report(
            found,
            ProblemKind::Reordered,
            format!("entry {sequence} belongs before {}", after.place),
        );
        let rest = [gap.start..sequence, sequence + 1..gap.end];
        self.gaps.extend(rest.into_iter().filter(|gap| !gap.is_empty()).map(|gap| (gap, after.clone())));
    }

    /// Ends this chain, and begins one for the next file.
    pub fn restart(&mut self, found: &mut Verification) {
        let earlier_end = self.tip.clone().filter(|_| self.is_ledger);
        std::mem::replace(self, Self { earlier_end, ..Self::default() }).end(found);
    }

    pub fn end(self, found: &mut Verification) {
        if let Some(end) = &self.earlier_end
            && let Some(archive) = self
                .archives
                .iter()
                .find(|archive| (archive.first_sequence..archive.last_sequence).contains(&end.sequence))
        {
            let cut = entries(&(end.sequence + 1..archive.last_sequence.saturating_add(1)));
            end.report(found, ProblemKind::Removed, format!("{cut} cut from the end of this archive"));
        }
        for (gap, after) in &self.gaps {
            report_removed(gap, after, found);
        }
        let Some((first, previous)) = self.late_start.filter(|_| self.is_ledger) else { return };
        let earlier = first.sequence - 1;
        if previous.is_some_and(|previous| self.archives.iter().any(|archive| archive.head == previous)) {
            found.note(format!("entries 1 to {earlier} were archived, as a signed entry records. To check them too, name the archives first"));
        } else {
            let fix =
                "If they are in an archive, name it first. Receipts that are no ledger go in separate files";
            first.report(
                found,
                ProblemKind::Removed,
                format!("{} removed before this one. {fix}", entries(&(1..first.sequence))),
            );
        }
    }
}

impl Seen {
    fn report(&self, found: &mut Verification, kind: ProblemKind, detail: String) {
        found.report(kind, self.place.clone(), self.id.as_deref(), detail);
    }
}

fn report_removed(gap: &Range<u64>, after: &Seen, found: &mut Verification) {
    after.report(found, ProblemKind::Removed, format!("{} removed before this one", entries(gap)));
}

fn entries(range: &Range<u64>) -> String {
    match (range.start, range.end - 1) {
        (first, last) if first == last => format!("entry {first} was"),
        (first, last) => format!("entries {first} to {last} were"),
    }
}
