//! Checks a pack against its manifest, and computes its labels again.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use th_evidence::stored::Stored;
use th_evidence::verification::{Demands, ProblemKind, Verification, verify_files};
use th_evidence::{Folder, Result, Run, Trust, Verified, Workspace, bundle};

use super::{COPY, Manifest, Reported};
use crate::{Audit, Review};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckedPack {
    pub path: String,
    pub run_id: String,
    pub key_id: String,
    pub files: usize,
    pub audit: Audit,
    /// The receipts of its runs.
    #[serde(skip)]
    runs: Vec<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Checked {
    #[serde(flatten)]
    pub verification: Verification,
    pub packs: Vec<CheckedPack>,
}

/// Checks receipts, ledgers and packs. It needs no state folder, and writes nothing.
pub fn verify(
    paths: &[PathBuf],
    trust: &Trust,
    demands: &Demands,
    progress: &dyn Fn(u64),
) -> Result<Checked> {
    let (folders, mut files): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.is_dir());
    let mut of_packs = Verification::default();
    let packs = folders.iter().map(|path| verify_pack(path, trust, demands.require_sandbox, &mut of_packs));
    let packs: Vec<_> = packs.filter_map(Result::transpose).collect::<Result<_>>()?;
    if !demands.artifacts.is_empty() {
        files.extend(packs.iter().flat_map(|pack| pack.runs.iter().cloned()));
    }
    let mut verification = verify_files(&files, trust, demands, progress)?;
    verification.verified &= of_packs.problem_count == 0;
    verification.problem_count += of_packs.problem_count;
    verification.problems.append(&mut of_packs.problems);
    Ok(Checked { verification, packs })
}

fn verify_pack(
    path: &Path,
    trust: &Trust,
    require_sandbox: bool,
    found: &mut Verification,
) -> Result<Option<CheckedPack>> {
    let top = Folder::open(path)?;
    let (manifest, faults) = bundle::check(&top, trust)?;
    let mut report = |kind, inside: &Path, cause: &str| {
        found.report(kind, path.join(inside).display().to_string(), None, cause)
    };
    faults.iter().for_each(|fault| report(ProblemKind::Pack, &fault.path, &fault.cause));
    let Some(receipt) = manifest.filter(|_| faults.is_empty()) else { return Ok(None) };
    let Some(manifest) = receipt.record::<Manifest>()? else {
        report(ProblemKind::Pack, bundle::MANIFEST_FILE.as_ref(), "it is not the manifest of a pack");
        return Ok(None);
    };

    let copy = Workspace::within(top.folder(COPY)?);
    let review = Review::open(&copy, trust)?;
    let audit = review.audit(manifest.requirements);
    review
        .faults()
        .iter()
        .for_each(|fault| report(ProblemKind::Pack, &Path::new(COPY).join(&fault.path), &fault.cause));
    if review.faults().is_empty() && Reported::of(&audit) != manifest.reported {
        report(
            ProblemKind::Unearned,
            "report.md".as_ref(),
            "it gives a label or a result that the pack's evidence does not earn",
        );
    }
    if require_sandbox {
        for (inside, cause) in unattested(&review.stored) {
            report(ProblemKind::NotSandboxed, &Path::new(COPY).join(inside), cause);
        }
    }
    let (run_id, key_id) = (receipt.id().to_owned(), receipt.signer().id().to_owned());
    let runs = review.stored.receipts.iter().filter(|published| published.receipt.is::<Run>());
    let runs = runs.map(|published| path.join(COPY).join(&published.path)).collect();
    Ok(Some(CheckedPack {
        runs,
        path: path.display().to_string(),
        run_id,
        key_id,
        files: receipt.header.subjects.len(),
        audit,
    }))
}

fn unattested(stored: &Stored) -> Vec<(&Path, &'static str)> {
    /// A check whose engine was missing ran nothing.
    #[derive(Deserialize)]
    struct Ran {
        runs: Option<Vec<Run>>,
    }
    let ran = |receipt: &Verified| {
        receipt.network_access().is_some()
            && !receipt.predicate::<Ran>().is_ok_and(|ran| ran.runs.is_some_and(|runs| runs.is_empty()))
    };
    if !stored.receipts.iter().any(|published| published.receipt.had_no_network()) {
        return vec![(Path::new(""), "no receipt in it attests networkAccess: none")];
    }
    let failing = stored
        .receipts
        .iter()
        .filter(|published| !published.receipt.had_no_network() && ran(&published.receipt));
    failing
        .map(|published| {
            (published.path.as_path(), "its networkAccess is not none, and --require-sandbox was given")
        })
        .collect()
}
