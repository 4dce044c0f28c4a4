//! The reviewer's pack: a copy of the evidence and its sources, a report, and a signed manifest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use th_engines::Trust as Label;
use th_evidence::bundle::{self, BundleWriter};
use th_evidence::stored::{Stored, read_subject};
use th_evidence::verification::{Demands, ProblemKind, Verification, verify_files};
use th_evidence::{
    Error, Folder, PROJECT_FILE, Predicate, Result, Run, Store, Subject, Trust, Verified, Workspace,
};
use th_policy::Host;

use crate::report::Report;
use crate::{Audit, Requirements, Review};

/// The pack's copy of the workspace.
const COPY: &str = "workspace";
const MAX_SOURCE_BYTES: usize = 256 << 20;

/// `th.pack.v1`. Its subjects are all the pack's other files.
#[derive(Serialize, Deserialize)]
struct Manifest {
    requirements: Requirements,
    /// What the report says. Verification computes both again, and fails if they differ.
    reported: Reported,
    #[serde(skip)]
    files: Vec<Subject>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Reported {
    passed: bool,
    labels: BTreeMap<String, Label>,
}

impl Predicate for Manifest {
    const SCHEMA: &str = "th.pack.v1";
    const ID_PREFIX: &str = "pack";

    fn subjects(&self) -> Vec<Subject> {
        self.files.clone()
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Packed {
    pub path: PathBuf,
    pub run_id: String,
    /// Of the pack's own contents.
    pub audit: Audit,
}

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

impl Reported {
    fn of(audit: &Audit) -> Self {
        Self {
            passed: audit.passed,
            labels: audit.claims.iter().map(|claim| (claim.claim_id.clone(), claim.label)).collect(),
        }
    }
}

impl Review<'_> {
    /// Gaps go into the report. Only a forged file stops the pack. `extra` are receipts from elsewhere.
    pub fn pack(
        &self,
        out: &Path,
        requirements: Requirements,
        extra: &[Verified],
        trust: &Trust,
        host: &Host,
    ) -> Result<Packed> {
        if let Some(fault) = self.faults().first() {
            let fix = "`th workspace release-audit` lists every such file";
            return Err(Error::Missing(format!(
                "no pack was written. {:?}: {}. {fix}",
                fault.path, fault.cause
            )));
        }
        if self.stored.receipts.is_empty() && extra.is_empty() {
            return Err(Error::Missing(
                "the workspace holds no evidence to pack. `th sandbox-status --write` stores some".into(),
            ));
        }
        let store = Store::open(host)?;
        let mut pack = BundleWriter::create(out, host)?;
        self.copy_into(&mut pack)?;
        for receipt in extra {
            pack.add(
                &Path::new(COPY).join(th_evidence::receipt_path(receipt.id())),
                receipt.exact_line().as_bytes(),
            )?;
        }

        // The report is of the copy, so it says only what a reviewer can check.
        let copy = Workspace::within(pack.folder().folder(COPY)?);
        let review = Review::open(&copy, trust)?;
        let audit = review.audit(requirements.clone());
        let report = Report::new(&review, &audit, store.public_key());
        pack.add("report.md".as_ref(), report.markdown().as_bytes())?;
        pack.add("report.html".as_ref(), report.html().as_bytes())?;
        let path = pack.folder().path().to_owned();
        let manifest =
            pack.seal(&store, |files| Manifest { requirements, reported: Reported::of(&audit), files })?;
        Ok(Packed { path, run_id: manifest.id().to_owned(), audit })
    }

    fn copy_into(&self, pack: &mut BundleWriter) -> Result<()> {
        let top = self.workspace.folder();
        let mut add = |path: &Path, bytes: &[u8]| pack.add(&Path::new(COPY).join(path), bytes);
        for published in &self.stored.receipts {
            add(&published.path, published.receipt.line().as_bytes())?;
            for finding in &published.findings {
                add(
                    finding.name.as_ref(),
                    &read_subject(top, finding)
                        .map_err(|cause| Error::Invalid(format!("{:?}: {cause}", finding.name)))?,
                )?;
            }
        }
        // Only files whose very bytes a check covers: a receipt cannot name a secret into the pack.
        let sources =
            self.checks.iter().flat_map(|stored| stored.sources.iter().flatten()).map(PathBuf::as_path);
        let project = self.stored.name.is_some().then_some(Path::new(PROJECT_FILE));
        for path in sources.chain(project).collect::<std::collections::BTreeSet<_>>() {
            add(path, &top.read(path, MAX_SOURCE_BYTES)?)?;
        }
        Ok(())
    }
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
