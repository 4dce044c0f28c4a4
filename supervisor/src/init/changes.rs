//! Lists what a job changed on a scratch workspace. Its processes are gone by now.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::scratch::{Scratch, path_to};
use crate::{Change, ChangeKind, Changes};

/// More than this are counted, but would only swell the receipt.
const MAX_LISTED: usize = 1000;

struct Comparison {
    before: PathBuf,
    after: PathBuf,
    touched: Option<PathBuf>,
    changes: Changes,
}

pub fn list(scratch: &Scratch) -> Changes {
    let mut comparison = Comparison {
        before: path_to(&scratch.original),
        after: path_to(&scratch.changed),
        touched: scratch.touched.as_ref().map(path_to),
        changes: Changes::default(),
    };
    // Breadth first, so that one large build folder does not crowd the sources out of the list.
    let mut folders = std::collections::VecDeque::from([PathBuf::new()]);
    while let Some(folder) = folders.pop_front() {
        comparison.compare(&folder, &mut folders);
    }
    comparison.changes.listed.sort_by(|a, b| a.path.cmp(&b.path));
    comparison.changes
}

impl Comparison {
    fn compare(&mut self, folder: &Path, pending: &mut impl Extend<PathBuf>) {
        let (before, after) = (names(&self.before, folder), names(&self.after, folder));
        let touched = self.touched.as_ref().map(|top| names(top, folder));
        for name in before.union(&after) {
            let path = folder.join(name);
            if before.contains(name)
                && after.contains(name)
                && touched.as_ref().is_some_and(|touched| !touched.contains(name))
            {
                continue;
            }
            let look = |top: &Path, names: &BTreeSet<PathBuf>| {
                names.contains(name).then(|| top.join(&path).symlink_metadata().ok()).flatten()
            };
            let (old, new) = (look(&self.before, &before), look(&self.after, &after));
            let is_folder = [&old, &new].iter().any(|side| side.as_ref().is_some_and(Metadata::is_dir));
            let kind = match (&old, &new) {
                (Some(old), Some(new)) => self.differs(&path, old, new).then_some(ChangeKind::Modified),
                (Some(_), None) => Some(ChangeKind::Removed),
                (None, _) => Some(ChangeKind::Added),
            };
            if let Some(kind) = kind {
                self.changes.total += 1;
                if self.changes.listed.len() < MAX_LISTED {
                    let path = format!("{}{}", path.display(), if is_folder { "/" } else { "" });
                    self.changes.listed.push(Change { kind, path });
                }
            }
            pending.extend(is_folder.then_some(path));
        }
    }

    fn differs(&self, path: &Path, old: &Metadata, new: &Metadata) -> bool {
        let (before, after) = (self.before.join(path), self.after.join(path));
        match old.file_type() {
            kind if kind.is_dir() => old.mode() != new.mode(),
            kind if kind.is_symlink() => fs::read_link(before).ok() != fs::read_link(after).ok(),
            kind if kind.is_file() => {
                old.mode() != new.mode()
                    || old.len() != new.len()
                    || !same_bytes(&before, &after).unwrap_or(false)
            }
            _ => new.is_file() || new.is_dir() || new.is_symlink(),
        }
    }
}

/// Nothing, unless `folder` is a real folder under `top`: a link in its place is not followed.
fn names(top: &Path, folder: &Path) -> BTreeSet<PathBuf> {
    let is_real =
        |part: &Path| part.is_empty() || top.join(part).symlink_metadata().is_ok_and(|found| found.is_dir());
    let entries = folder.ancestors().all(is_real).then(|| fs::read_dir(top.join(folder)).ok()).flatten();
    entries.into_iter().flatten().flatten().map(|entry| entry.file_name().into()).collect()
}

fn same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
