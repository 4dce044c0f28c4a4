//! Verifies files of receipts: each signature, each attestation, and the chain between them.

mod chain;
mod made;
mod scan;

use std::path::{Path, PathBuf};

use serde::Serialize;
use th_probes::NetworkAccess;

use crate::error::Result;
use crate::ledger::LEDGER_FILE;
use crate::receipts::ReceiptFile;
use crate::trust::Trust;
use chain::Chain;
pub use made::Made;
use made::Wanted;
use scan::{Scanned, scan};

/// Problems past this many are counted, not listed.
const MAX_LISTED: usize = 100;

/// What must hold besides the signatures and the chain.
#[derive(Debug, Default)]
pub struct Demands {
    pub require_sandbox: bool,
    /// A head from an earlier check, which must still be in the chain.
    pub head: Option<String>,
    /// Files or folders that a verified run must have made.
    pub artifacts: Vec<PathBuf>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub verified: bool,
    pub files: Vec<FileSummary>,
    pub problem_count: u64,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    pub artifacts: Vec<Made>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileSummary {
    pub path: String,
    /// Its chain was checked: it is named as a ledger, or has several entries.
    pub is_ledger: bool,
    pub entries: u64,
    /// The entries that a trusted key signed and whose readings earn what they say.
    pub accepted: u64,
    pub network_none: u64,
    /// The hash of the chain's last entry.
    pub head: Option<String>,
    /// The last accepted receipt.
    pub run_id: Option<String>,
    pub key_id: Option<String>,
    pub network_access: Option<NetworkAccess>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub kind: ProblemKind,
    /// `FILE:LINE`, or a path.
    pub place: String,
    pub run_id: Option<String>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemKind {
    Malformed,
    Untrusted,
    Edited,
    Removed,
    Reordered,
    Foreign,
    Unearned,
    NotSandboxed,
    Artifact,
    Pack,
}

impl Verification {
    pub fn report(
        &mut self,
        kind: ProblemKind,
        place: String,
        run_id: Option<&str>,
        detail: impl Into<String>,
    ) {
        self.verified = false;
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED {
            self.problems.push(Problem {
                kind,
                place,
                run_id: run_id.map(str::to_owned),
                detail: detail.into(),
            });
        }
    }

    fn note(&mut self, note: String) {
        if self.notes.len() < MAX_LISTED {
            self.notes.push(note);
        }
    }
}

/// Files that continue one another, such as archives and then the ledger, are checked as one chain.
/// `progress` gets the number of bytes that were just checked.
pub fn verify_files(
    paths: &[PathBuf],
    trust: &Trust,
    demands: &Demands,
    progress: &dyn Fn(u64),
) -> Result<Verification> {
    let mut verifier = Verifier {
        demands,
        wanted: Wanted::hash(&demands.artifacts)?,
        found: Verification { verified: true, ..Verification::default() },
        chain: Chain::default(),
        saw_head: false,
    };
    for path in paths {
        verifier.file(path, trust, progress)?;
    }
    Ok(verifier.conclude())
}

struct Verifier<'a> {
    demands: &'a Demands,
    wanted: Wanted,
    found: Verification,
    chain: Chain,
    saw_head: bool,
}

impl Verifier<'_> {
    fn file(&mut self, path: &Path, trust: &Trust, progress: &dyn Fn(u64)) -> Result<()> {
        let mut entries = ReceiptFile::open(path)?;
        let length = entries.length;
        let opening: Vec<_> = entries.by_ref().take(2).collect();
        let is_ledger = path.ends_with(LEDGER_FILE) || opening.len() > 1;
        let mut summary =
            FileSummary { path: path.display().to_string(), is_ledger, ..FileSummary::default() };
        let sought = self.wanted.hashes();
        scan(opening.into_iter().chain(entries), length, trust, &sought, &mut |entry| {
            progress(entry.length);
            self.entry(entry, &mut summary);
        })?;
        if summary.entries == 0 {
            self.found.report(ProblemKind::Malformed, summary.path.clone(), None, "it holds no receipt");
        }
        summary.head = self.chain.head().filter(|_| is_ledger);
        self.found.files.push(summary);
        Ok(())
    }

    fn entry(&mut self, mut entry: Scanned, summary: &mut FileSummary) {
        let found = &mut self.found;
        let place = format!("{}:{}", summary.path, entry.line);
        if summary.is_ledger && entry.is_torn {
            let bytes = entry.length;
            return found.note(format!("{place}: the last line is torn ({bytes} bytes), as a crash leaves it. The next receipt takes its place"));
        }
        if summary.entries == 0 && !self.chain.is_continued_by(&entry) {
            self.chain.restart(found);
        }
        summary.entries += 1;
        self.chain.add(&entry, &place, summary.is_ledger, found);
        let Ok(accepted) = &mut entry.verdict else { return };

        let is_attested = accepted.network_access == Some(NetworkAccess::None);
        // A ledger also holds records of things that run nothing, such as claims.
        let is_exempt = summary.is_ledger && accepted.network_access.is_none();
        if self.demands.require_sandbox && !is_attested && !is_exempt {
            found.report(
                ProblemKind::NotSandboxed,
                place,
                entry.id.as_deref(),
                "its networkAccess is not none, and --require-sandbox was given",
            );
        }
        self.saw_head |= self.demands.head.as_ref() == Some(&entry.sha256);
        if let Some(run) = accepted.maker.take() {
            self.wanted.offer(entry.id.as_deref().unwrap_or_default(), &run);
        }
        summary.accepted += 1;
        summary.network_none += u64::from(is_attested);
        summary.network_access = accepted.network_access;
        summary.key_id = Some(std::mem::take(&mut accepted.key_id));
        summary.run_id = entry.id;
    }

    fn conclude(mut self) -> Verification {
        self.chain.end(&mut self.found);
        if let Some(head) = self.demands.head.as_ref().filter(|_| !self.saw_head) {
            let detail = "no entry has this hash: the tail was cut, or this is another ledger. If it was archived, name the archive too";
            self.found.report(ProblemKind::Removed, format!("--head {head}"), None, detail);
        }
        self.wanted.conclude(&mut self.found);
        self.found
    }
}
