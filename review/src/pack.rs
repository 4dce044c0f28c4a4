//! The reviewer's pack: a copy of the evidence and its sources, a report, and a signed manifest.

mod verification;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use th_engines::Trust as Label;
use th_evidence::bundle::BundleWriter;
use th_evidence::stored::read_subject;
use th_evidence::{Error, PROJECT_FILE, Predicate, Result, Store, Subject, Trust, Verified, Workspace};
use th_policy::Host;

pub use self::verification::{Checked, CheckedPack, verify};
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
        for path in sources.chain(project).collect::<BTreeSet<_>>() {
            add(path, &top.read(path, MAX_SOURCE_BYTES)?)?;
        }
        Ok(())
    }
}
