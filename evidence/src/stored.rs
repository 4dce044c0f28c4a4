//! Reads and verifies all the evidence that a workspace holds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::digest::sha256;
use crate::error::{Result, optional};
use crate::folder::{DRAFT_PREFIX, Folder};
use crate::receipt::{MAX_RECEIPT_BYTES, Subject};
use crate::trust::{Trust, Verified};
use crate::workspace::{HARNESS, PROJECT_FILE, Workspace, name_if_sound};

const OURS: &str = ".truth-harness/th";
const MAX_DEPTH: usize = 4;
/// Truth Harness's folders that hold findings, and what the name of one of ours has in it.
const FINDINGS: [(&str, &str); 2] = [("findings", "sandbox_run_"), ("engine-runs", "engine_run_")];

#[derive(Default)]
pub struct Stored {
    /// Verified, each with its findings intact. Oldest first.
    pub receipts: Vec<Published>,
    /// Files that are forged, changed or missing. Nothing in them counts.
    pub faults: Vec<Fault>,
    /// The project's name, if there is a sound project file.
    pub name: Option<String>,
}

pub struct Published {
    /// Relative to the workspace.
    pub path: PathBuf,
    pub receipt: Verified,
    /// The findings that it vouches for.
    pub findings: Vec<Subject>,
}

pub struct Fault {
    pub path: PathBuf,
    pub cause: String,
}

impl Workspace {
    pub fn stored(&self, trust: &Trust) -> Result<Stored> {
        let mut stored = Stored::default();
        match self.project().and_then(|project| project.as_ref().map(name_if_sound).transpose()) {
            Ok(name) => stored.name = name,
            Err(error) => stored.fault(PROJECT_FILE, error),
        }
        let mut vouched = BTreeSet::new();
        for path in stored.files_in(&self.top, Path::new(OURS)) {
            match read_exact(&self.top, &path, trust) {
                Ok(receipt) => stored.add(&self.top, path, receipt, &mut vouched),
                Err(cause) => stored.fault(path, cause),
            }
        }
        for (folder, mark) in FINDINGS {
            for path in stored.files_in(&self.top, &Path::new(HARNESS).join(folder)) {
                if path.to_string_lossy().contains(mark) && !vouched.contains(&path) {
                    stored.fault(path, "no verified receipt vouches for this finding");
                }
            }
        }
        stored.receipts.sort_by_cached_key(|Published { receipt, .. }| {
            (receipt.created(), receipt.header.ledger.as_ref().map(|link| link.sequence))
        });
        stored.receipts.dedup_by(|one, other| one.receipt.line() == other.receipt.line());
        Ok(stored)
    }
}

impl Stored {
    fn fault(&mut self, path: impl Into<PathBuf>, cause: impl ToString) {
        self.faults.push(Fault { path: path.into(), cause: cause.to_string() });
    }

    fn files_in(&mut self, top: &Folder, folder: &Path) -> Vec<PathBuf> {
        let names = optional(top.folder(folder).and_then(|folder| folder.names())).unwrap_or_else(|error| {
            self.fault(folder, error);
            None
        });
        let mut files = Vec::new();
        for name in names
            .into_iter()
            .flatten()
            .filter(|name| !name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()))
        {
            let path = folder.join(name);
            match top.kind(&path) {
                Ok(FileType::Directory) if path.iter().count() <= MAX_DEPTH => {
                    files.extend(self.files_in(top, &path))
                }
                _ => files.push(path),
            }
        }
        files
    }

    fn add(&mut self, top: &Folder, path: PathBuf, receipt: Verified, vouched: &mut BTreeSet<PathBuf>) {
        let is_finding = |subject: &&Subject| {
            FINDINGS
                .iter()
                .any(|(folder, _)| Path::new(&subject.name).starts_with(Path::new(HARNESS).join(folder)))
        };
        // A job's artifact or a checked source can have any name, so neither vouches for a finding.
        let vouches = matches!(&*receipt.header.schema_version, "th.sandbox-status.v1" | "th.engine-run.v1");
        let findings: Vec<_> =
            receipt.header.subjects.iter().filter(|_| vouches).filter(is_finding).cloned().collect();
        let faults = self.faults.len();
        for finding in &findings {
            vouched.insert(PathBuf::from(&finding.name));
            if let Err(cause) = read_subject(top, finding) {
                self.fault(&finding.name, format_args!("{cause}. Its receipt is {}", path.display()));
            }
        }
        if self.faults.len() == faults {
            self.receipts.push(Published { path, receipt, findings });
        }
    }
}

const LINE_ENDINGS: &str =
    "its line endings were changed. Have git keep them: `.truth-harness/** -text` in .gitattributes";

/// A file, if it still has the hash that a receipt gives it.
pub fn read_subject(top: &Folder, subject: &Subject) -> Result<Vec<u8>, String> {
    let bytes = optional(top.read(&subject.name, 4 * MAX_RECEIPT_BYTES))
        .map_err(|error| error.to_string())?
        .ok_or("it is missing")?;
    if sha256(&bytes) == subject.digest.sha256 {
        return Ok(bytes);
    }
    let has_other_endings =
        sha256(String::from_utf8_lossy(&bytes).replace("\r\n", "\n")) == subject.digest.sha256;
    Err(if has_other_endings { LINE_ENDINGS } else { "it was changed after it was signed" }.into())
}

/// A receipt that `th` stored, down to the bytes that its signature does not cover.
pub(crate) fn read_exact(top: &Folder, path: &Path, trust: &Trust) -> Result<Verified, String> {
    let bytes = top.read(path, MAX_RECEIPT_BYTES).map_err(|error| error.to_string())?;
    let receipt =
        trust.verify_bytes(crate::text::without_mark(&bytes)?).map_err(|rejection| rejection.to_string())?;
    match receipt.exact_line() {
        line if line.as_bytes() == bytes => Ok(receipt),
        _ if bytes.ends_with(b"\r\n") => Err(LINE_ENDINGS.into()),
        _ => {
            Err("its signature holds, but the file was changed: its spacing, byte-order mark or key id"
                .into())
        }
    }
}
