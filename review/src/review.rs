//! A workspace's verified receipts, sorted by kind and held against the files that are there now.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use th_engines::{Check, EngineRun, Kind, Project, Source};
use th_evidence::stored::{Fault, Published, Stored};
use th_evidence::{Measurement, Result, Trust, Workspace};
use th_probes::NetworkAccess;

use crate::Claim;

pub struct Review<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) stored: Stored,
    /// Each list is oldest first.
    pub(crate) claims: Vec<Signed<Claim>>,
    pub(crate) checks: Vec<StoredCheck>,
    pub(crate) engine_runs: Vec<Signed<EngineRun>>,
    /// Sandbox measurements that have their finding.
    pub(crate) findings: Vec<Signed<Measurement>>,
}

pub(crate) struct Signed<T> {
    pub id: String,
    pub created_at: String,
    pub path: PathBuf,
    pub record: T,
}

pub(crate) struct StoredCheck {
    pub signed: Signed<Check>,
    /// The files that it checked, if the workspace holds those very bytes now.
    pub sources: Option<Vec<PathBuf>>,
}

/// The hashes of a source and of its project as they are now, and their files.
type Present = Option<(String, Option<String>, Vec<PathBuf>)>;

impl<'a> Review<'a> {
    pub fn open(workspace: &'a Workspace, trust: &Trust) -> Result<Self> {
        let mut stored = workspace.stored(trust)?;
        let (mut claims, mut checks, mut engine_runs, mut findings) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for published in &stored.receipts {
            let receipt = &published.receipt;
            let mut sort = || -> Result<()> {
                claims.extend(receipt.record::<Claim>()?.map(|record| Signed::new(published, record)));
                checks.extend(receipt.record::<Check>()?.map(|record| Signed::new(published, record)));
                engine_runs
                    .extend(receipt.record::<EngineRun>()?.map(|record| Signed::new(published, record)));
                let measurement = receipt.record::<Measurement>()?.filter(|_| !published.findings.is_empty());
                findings.extend(measurement.map(|record| Signed::new(published, record)));
                Ok(())
            };
            if let Err(error) = sort() {
                stored.faults.push(Fault { path: published.path.clone(), cause: error.to_string() });
            }
        }

        // An engine's fixtures say nothing of this workspace, and half of them are false on purpose.
        let cases = engine_runs.iter().flat_map(|run| &run.record.cases);
        let fixtures: HashSet<_> = cases.flat_map(|case| &case.check_ids).collect();
        checks.retain(|check| !fixtures.contains(&check.id));
        let mut present = HashMap::new();
        let checks = checks.into_iter().map(|signed| StoredCheck {
            sources: current_sources(&signed.record, workspace.path(), &mut present),
            signed,
        });
        Ok(Self { workspace, checks: checks.collect(), stored, claims, engine_runs, findings })
    }

    /// Stored files that are forged, changed or missing. Nothing in them counts.
    pub fn faults(&self) -> &[Fault] {
        &self.stored.faults
    }
}

impl<T> Signed<T> {
    fn new(Published { path, receipt, .. }: &Published, record: T) -> Self {
        Self {
            id: receipt.id().to_owned(),
            created_at: receipt.header.created_at.clone(),
            path: path.clone(),
            record,
        }
    }
}

impl StoredCheck {
    pub fn check(&self) -> &Check {
        &self.signed.record
    }

    pub fn is_current(&self) -> bool {
        self.sources.is_some()
    }

    pub fn had_no_network(&self) -> bool {
        self.check().network_access == NetworkAccess::None
    }
}

fn current_sources(
    check: &Check,
    top: &Path,
    present: &mut HashMap<(String, Option<String>), Present>,
) -> Option<Vec<PathBuf>> {
    if check.question.kind() == Kind::Cas {
        return Some(Vec::new());
    }
    let project = check.question.project().map(String::from);
    let now = present.entry((check.source.path.clone(), project)).or_insert_with_key(|(path, project)| {
        if Path::new(path).is_absolute()
            || project.as_ref().is_some_and(|folder| Path::new(folder).is_absolute())
        {
            return None;
        }
        let source = Source::inside(top, path.as_ref()).ok()?;
        let project = project.as_ref().map(|folder| Project::files(top, folder, &source)).transpose().ok()?;
        let (project_sha256, files) = project.unzip();
        Some((
            source.id().sha256.clone(),
            project_sha256,
            [vec![path.into()], files.unwrap_or_default()].concat(),
        ))
    });
    let (sha256, project_sha256, files) = now.as_ref()?;
    (*sha256 == check.source.sha256 && *project_sha256 == check.findings.project_sha256)
        .then(|| files.clone())
}
