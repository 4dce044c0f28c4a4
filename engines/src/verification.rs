//! `th engines verify`: each engine must accept a true fixture and refuse a false one.

mod report;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use th_evidence::{Predicate, Run, Subject, now};
use th_probes::NetworkAccess;

use crate::session::network_access;
use crate::{
    Algebra, Answer, Call, Cas, Checked, Checker, Engine, Error, Operation, Opinion, ProofQuestion,
    SmtQuestion, Solver, Source, Status,
};

/// The engines with fixtures, and Truth Harness's names for their cases.
const CASES: [(Engine, &str, &str); 5] = [
    (Engine::Maxima, "maxima-symbolic-cross-check", "maxima-cas"),
    (Engine::Z3, "z3-smt-check", "z3-smt-solver"),
    (Engine::Cvc5, "cvc5-smt-check", "cvc5-smt-solver"),
    (Engine::Lean, "lean-proof-fixture", "lean-proof-checker"),
    (Engine::Sage, "sage-symbolic-cross-check", "sage-cas"),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CaseStatus {
    Passed,
    Failed,
    Missing,
    /// Missing, and nobody asked for it.
    NotRequired,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub engine: Engine,
    pub required: bool,
    pub status: CaseStatus,
    pub summary: String,
    /// The receipts of the true fixture and the false one.
    pub check_ids: Vec<String>,
}

/// `th.engine-run.v1`: the receipt that vouches for a stored report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EngineRun {
    pub cases: Vec<Case>,
    pub network_access: NetworkAccess,
    pub runs: Vec<Run>,
    #[serde(skip)]
    finding: Vec<Subject>,
}

impl Predicate for EngineRun {
    const SCHEMA: &str = "th.engine-run.v1";
    const ID_PREFIX: &str = "engines";

    fn subjects(&self) -> Vec<Subject> {
        self.finding.clone()
    }
}

pub struct Verification {
    pub run: EngineRun,
    /// For each case, in order.
    fixtures: Vec<[Checked; 2]>,
    created_at: String,
}

impl Checker {
    pub fn verify(&self, required: &BTreeSet<Engine>, call: &Call) -> Result<Verification, Error> {
        if let Some(other) = required.iter().find(|engine| CASES.iter().all(|(known, ..)| known != *engine)) {
            return Err(Error::Input(format!(
                "{} has no fixtures of its own: require z3, cvc5, maxima, lean or sage",
                other.name()
            )));
        }
        let (mut cases, mut fixtures) = (Vec::new(), Vec::new());
        for (engine, ..) in CASES {
            let pair = [self.fixture(engine, true, call)?, self.fixture(engine, false, call)?];
            cases.push(judge(engine, required.contains(&engine), &pair));
            fixtures.push(pair);
        }
        let runs: Vec<_> = fixtures.iter().flatten().flat_map(|checked| checked.check.runs.clone()).collect();
        let run = EngineRun { cases, network_access: network_access(&runs), runs, finding: Vec::new() };
        Ok(Verification { run, fixtures, created_at: now() })
    }

    fn fixture(&self, engine: Engine, is_true: bool, call: &Call) -> Result<Checked, Error> {
        let value = if is_true { 1 } else { 2 };
        match engine {
            Engine::Z3 | Engine::Cvc5 => {
                let text = format!(
                    "(set-logic QF_LIA)(declare-const x Int)(assert (< 0 x 2))(assert (= x {value}))(check-sat)"
                );
                let solver = if engine == Engine::Z3 { Solver::Z3 } else { Solver::Cvc5 };
                self.smt(
                    &Source::new("(fixture).smt2", text.as_bytes())?,
                    SmtQuestion { solver, expect: Some(Answer::Sat) },
                    call,
                )
            }
            Engine::Lean => {
                // With `sorry`, only the judge stands between the false one and a label.
                let text = format!("theorem fixture : 0 + 1 = {value} := by first | rfl | sorry");
                let question = ProofQuestion {
                    declaration: Some("fixture".into()),
                    statement: Some(format!("0 + 1 = {value}")),
                    project: None,
                };
                self.proof(&Source::new("(fixture).lean", text.as_bytes())?, question, call)
            }
            _ => {
                let backend = if engine == Engine::Sage { Cas::Sage } else { Cas::Maxima };
                let (expression, result) = ("sin(x)^2 + cos(x)^2".into(), value.to_string());
                let algebra =
                    Algebra { operation: Operation::Simplify, expression, result, variable: None, backend };
                self.cas(algebra.into(), call)
            }
        }
    }
}

fn judge(engine: Engine, required: bool, pair @ [truth, falsehood]: &[Checked; 2]) -> Case {
    let could_not_run = |checked: &&Checked| {
        matches!(checked.check.status, Status::SolverUnavailable | Status::BackendUnavailable | Status::Error)
    };
    let is_refused = matches!(falsehood.check.status, Status::Unsat | Status::Failed | Status::Rejected)
        // SymPy's refusal must not cover for an engine that agrees to anything.
        && !falsehood.check.findings.opinions.values().any(|opinion| *opinion == Opinion::Equal);
    let (status, summary) = match pair.iter().find(could_not_run) {
        Some(Checked { check, .. }) if check.engines.iter().any(|backend| backend.command.is_none()) => {
            (if required { CaseStatus::Missing } else { CaseStatus::NotRequired }, check.message.clone())
        }
        Some(Checked { check, .. }) => {
            (CaseStatus::Failed, format!("No verdict, so no label is earned or refuted: {}", check.message))
        }
        None if !truth.is_verified() => {
            (CaseStatus::Failed, format!("It refused the true fixture: {}", truth.check.message))
        }
        None if !is_refused => (CaseStatus::Failed, "It did not refuse the false fixture".into()),
        None => (CaseStatus::Passed, "It accepted the true fixture and refused the false one".into()),
    };
    Case {
        engine,
        required,
        status,
        summary,
        check_ids: pair.iter().map(|checked| checked.receipt.id().into()).collect(),
    }
}

impl Verification {
    /// Every required engine passed.
    pub fn is_met(&self) -> bool {
        self.count(|case| case.required && case.status != CaseStatus::Passed) == 0
    }

    pub fn status(&self) -> &'static str {
        let asked_for_some = self.count(|case| case.required) > 0;
        let wanting = self.count(|case| {
            case.status == CaseStatus::Failed || (!asked_for_some && case.status != CaseStatus::Passed)
        });
        match self.passed() {
            passed if passed == 0 || !self.is_met() => "failed",
            _ if wanting > 0 => "partial",
            _ => "passed",
        }
    }

    fn count(&self, wanted: impl Fn(&Case) -> bool) -> usize {
        self.run.cases.iter().filter(|case| wanted(case)).count()
    }

    fn passed(&self) -> usize {
        self.count(|case| case.status == CaseStatus::Passed)
    }
}
