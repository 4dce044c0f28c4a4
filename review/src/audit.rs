//! The release audit: everything stored verifies, every claim holds, and what the flags name is there.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use th_engines::{CaseStatus, Engine, Question, Trust as Label};
use th_probes::NetworkAccess;

use crate::question::{command, describe};
use crate::review::{Signed, StoredCheck};
use crate::{Gap, GapKind, Review, Standing};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    /// An attested sandbox finding, and `networkAccess: none` in all else that is required.
    pub sandbox: bool,
    /// A stored run in which each passed its fixtures.
    pub engines: BTreeSet<Engine>,
}

#[derive(Debug, Serialize)]
pub struct Audit {
    pub passed: bool,
    pub requirements: Requirements,
    /// How many stored receipts verified.
    pub receipts: usize,
    pub claims: Vec<Standing>,
    /// The stored evidence that holds.
    pub cited: Vec<Citation>,
    /// In the order in which to close them.
    pub gaps: Vec<Gap>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Citation {
    pub what: String,
    pub result: String,
    pub run_id: String,
    pub created_at: String,
    pub network_access: NetworkAccess,
}

impl Audit {
    fn cite<T>(
        &mut self,
        what: String,
        result: impl ToString,
        signed: &Signed<T>,
        network_access: NetworkAccess,
    ) {
        let (run_id, created_at) = (signed.id.clone(), signed.created_at.clone());
        self.cited.push(Citation { what, result: result.to_string(), run_id, created_at, network_access });
    }

    /// The commands that would close the gaps, each once.
    pub fn commands(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.gaps
            .iter()
            .filter_map(|gap| gap.command.as_deref())
            .filter(|command| seen.insert(*command))
            .collect()
    }
}

impl Review<'_> {
    /// Starts no engine and builds no sandbox, so it gives the same answer on any machine.
    pub fn audit(&self, requirements: Requirements) -> Audit {
        let claims = self.standings();
        let receipts = self.stored.receipts.len();
        let mut audit = Audit {
            passed: false,
            requirements,
            receipts,
            claims,
            cited: Vec::new(),
            gaps: Vec::new(),
            warnings: Vec::new(),
        };
        for fault in self.faults() {
            audit.gaps.push(Gap::new(GapKind::Forged, fault.path.to_string_lossy(), &fault.cause, None));
        }
        if self.stored.name.is_none() && receipts == 0 && audit.gaps.is_empty() {
            audit.gaps.push(Gap::new(
                GapKind::Missing,
                ".truth-harness",
                "this folder holds no evidence",
                Some("th workspace init".into()),
            ));
        } else if receipts == 0 {
            audit.warnings.push("no verified receipt is stored, so there is no evidence of anything".into());
        }
        audit.gaps.extend(self.open_repairs());
        audit.gaps.extend(audit.claims.iter().flat_map(|claim| claim.gaps(audit.requirements.sandbox)));
        self.audit_sandbox(&mut audit);
        self.audit_engines(&mut audit);
        self.audit_checks(&mut audit);
        audit.passed = audit.gaps.is_empty();
        audit
    }

    fn audit_sandbox(&self, audit: &mut Audit) {
        match self.findings.iter().rfind(|finding| finding.record.network_access == NetworkAccess::None) {
            Some(finding) => {
                audit.cite("the sandbox".into(), "passed every check", finding, NetworkAccess::None)
            }
            None if audit.requirements.sandbox => {
                let detail = "no finding with a signed receipt attests networkAccess: none";
                audit.gaps.push(Gap::new(
                    GapKind::Missing,
                    "the sandbox",
                    detail,
                    Some("th sandbox-status --write".into()),
                ));
            }
            None => {}
        }
    }

    fn audit_engines(&self, audit: &mut Audit) {
        let Requirements { sandbox, engines } = audit.requirements.clone();
        let flags: String =
            engines.iter().map(|engine| format!(" --require-{}", engine.facts().id)).collect();
        let counted = || {
            self.engine_runs
                .iter()
                .rev()
                .filter(|run| !sandbox || run.record.network_access == NetworkAccess::None)
        };
        for engine in Engine::ALL {
            // A host that lacks the engine takes nothing from an earlier run on one that has it.
            let tested = counted().find_map(|run| {
                let was_tested = |status| matches!(status, CaseStatus::Passed | CaseStatus::Failed);
                Some((
                    run,
                    run.record.cases.iter().find(|case| case.engine == engine && was_tested(case.status))?,
                ))
            });
            let (kind, detail) = match tested {
                Some((run, case)) if case.status == CaseStatus::Passed => {
                    audit.cite(engine.name().into(), "passed its fixtures", run, run.record.network_access);
                    continue;
                }
                Some((run, case)) => (GapKind::Rejected, format!("{} (in {})", case.summary, run.id)),
                None => (GapKind::Missing, "no stored run shows that it works".to_owned()),
            };
            if engines.contains(&engine) {
                audit.gaps.push(Gap::new(
                    kind,
                    engine.name(),
                    detail,
                    Some(format!("th engines verify --write{flags}")),
                ));
            }
        }
    }

    /// A label that is stored must be for the source as it is, whether or not a claim cites it.
    fn audit_checks(&self, audit: &mut Audit) {
        let labelled = || self.checks.iter().rev().filter(|stored| stored.check().trust != Label::Unverified);
        let mut seen = BTreeSet::new();
        for stored in labelled() {
            let check = stored.check();
            let what = describe(&check.question, &check.source.path);
            let is_superseded = || labelled().any(|newer| newer.is_current() && supersedes(newer, stored));
            if (!stored.is_current() && is_superseded()) || !seen.insert(what.clone()) {
                continue;
            }
            let command = Some(command(&check.question, &check.source.path));
            let is_claimed = audit
                .claims
                .iter()
                .flat_map(|claim| &claim.needs)
                .any(|need| need.check_id.as_ref() == Some(&stored.signed.id));
            if stored.is_current() {
                audit.cite(
                    what,
                    format_args!("{} ({})", check.trust, check.status),
                    &stored.signed,
                    check.network_access,
                );
            } else if Path::new(&check.source.path).is_absolute() {
                audit.warnings.push(format!(
                    "{} is outside the workspace, so {} counts for nothing here",
                    check.source.path, stored.signed.id
                ));
            } else if !is_claimed {
                let detail = format!(
                    "its source has changed or gone since it was checked. To withdraw it, remove {}",
                    stored.signed.path.display()
                );
                audit.gaps.push(Gap::new(GapKind::Stale, what, detail, command));
            }
        }
    }
}

fn supersedes(newer: &StoredCheck, older: &StoredCheck) -> bool {
    let (newer, older) = (newer.check(), older.check());
    newer.source.path == older.source.path
        && match (&newer.question, &older.question) {
            (Question::Proof(new), Question::Proof(old)) => {
                new.declaration.is_none() || new.declaration == old.declaration
            }
            (new, old) => new.kind() == old.kind(),
        }
}
