//! An engines' run in Truth Harness's formats.

use serde_json::{Value, json};
use th_evidence::{Finding, Predicate, Workspace, Written, random_hex};
use th_probes::NetworkAccess;

use super::{CASES, CaseStatus, EngineRun, Verification};
use crate::{Checked, Checker, Error};

const LIMITATION: &str =
    "Two fixtures show that the engine works here. They earn no label for any other claim.";

impl Verification {
    fn is_attested(&self) -> bool {
        self.run.network_access == NetworkAccess::None
    }

    fn command(&self) -> String {
        let required = self.run.cases.iter().filter(|case| case.required);
        required.fold("th engines verify".into(), |command, case| {
            format!("{command} --require-{}", case.engine.facts().id)
        })
    }

    /// Truth Harness's report. It cannot say `unknown`, so an unattested run gives our own records.
    pub fn report(&self) -> Value {
        if !self.is_attested() {
            let checks: Vec<_> = self.fixtures.iter().flatten().map(Checked::record).collect();
            let (schema, network, cases) = (EngineRun::SCHEMA, self.run.network_access, &self.run.cases);
            return json!({"schemaVersion": schema, "status": self.status(), "networkAccess": network, "cases": cases, "checks": checks});
        }
        let passed = self.passed();
        let cases = CASES.iter().zip(&self.run.cases).zip(&self.fixtures).map(
            |(((engine, id, capability), case), [truth, _])| {
                let is_passed = case.status == CaseStatus::Passed;
                json!({
                    "id": id,
                    "capabilityId": capability,
                    "displayName": engine.name(),
                    "lane": "math",
                    "required": case.required,
                    "status": case.status,
                    "trust": if is_passed { json!(truth.check.trust) } else { json!("none") },
                    "evidenceMinted": is_passed,
                    "summary": case.summary,
                    "command": truth.check.backend.command.as_deref().unwrap_or(engine.facts().programs[0]),
                    "replay": format!("th engines verify --require-{}", engine.facts().id),
                    "evidence": {"checkIds": case.check_ids, "engines": truth.check.engines},
                    "limitations": [LIMITATION],
                    "warnings": [],
                })
            },
        );
        json!({
            "schemaVersion": "truth-harness.engine-verification.v0",
            "createdAt": self.created_at,
            "localOnly": true,
            "networkAccess": self.run.network_access,
            "status": self.status(),
            "requiredPassed": self.count(|case| case.required && case.status == CaseStatus::Passed),
            "requiredTotal": self.count(|case| case.required),
            "concretePassed": passed,
            "concreteTotal": self.count(|case| case.status != CaseStatus::NotRequired),
            "evidenceMinted": passed,
            "cases": cases.collect::<Vec<_>>(),
            "docker": {},
            "trustBoundary": {},
            "warnings": [],
        })
    }

    /// Stores every fixture's receipt, and the report too if its runs were attested.
    pub fn write(&self, workspace: &Workspace, checker: &Checker) -> Result<Option<Written>, Error> {
        let store = checker.runner.store()?;
        for checked in self.fixtures.iter().flatten() {
            workspace.publish(&checked.receipt)?;
        }
        if !self.is_attested() {
            workspace.publish(&store.sign(&self.run)?)?;
            return Ok(None);
        }
        let passed = self.passed();
        let finding = Finding {
            schema_version: "truth-harness.engine-run.v0",
            run_id: format!("engine_run_{}", random_hex::<8>()),
            folder: "engine-runs",
            suffix: "",
            title: "Engine verification".into(),
            summary: format!(
                "{passed} of {} engines accepted a true fixture and refused a false one.",
                CASES.len()
            ),
            status: self.status(),
            replay: format!("{} --write --json", self.command()),
            body: ("report", self.report()),
            details: self
                .run
                .cases
                .iter()
                .map(|case| format!("{}: {}. {}", case.engine.name(), case.status, case.summary))
                .collect(),
            tags: ["engine-verification", "network-none-attested", self.status()].map(String::from).into(),
            limitations: vec![LIMITATION.into()],
            warnings: Vec::new(),
        };
        Ok(Some(
            workspace.publish_finding(store, finding, |finding| EngineRun { finding, ..self.run.clone() })?,
        ))
    }
}
