//! The label that a claim has earned, computed from verified checks of its sources as they are now.

use std::path::Path;

use serde::Serialize;
use th_engines::{
    Answer, Check, Opinion, Question, Solver, Source, SourceId, Status, Theorem, Trust as Label,
};
use th_probes::NetworkAccess;

use crate::question::{command, describe};
use crate::review::{Signed, StoredCheck};
use crate::{Claim, Gap, GapKind, Need, Review};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub claim_id: String,
    pub created_at: String,
    pub statement: String,
    /// The weakest of its needs' labels, and `unverified` unless all are met.
    pub label: Label,
    pub state: State,
    pub needs: Vec<NeedStanding>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NeedStanding {
    #[serde(flatten)]
    pub need: Need,
    pub description: String,
    pub state: State,
    pub label: Label,
    pub detail: String,
    /// The check that settled it, or that was the last to try.
    pub check_id: Option<String>,
    pub network_access: Option<NetworkAccess>,
    /// `None` when no check can meet it any more.
    pub command: Option<String>,
    pub warnings: Vec<String>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Met,
    /// No check has settled it.
    Open,
    /// Its source has changed.
    Stale,
    Rejected,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Met => "met",
            Self::Open => "open",
            Self::Stale => "stale",
            Self::Rejected => "rejected",
        })
    }
}

/// From weakest to strongest.
const LABELS: [Label; 3] = [Label::CrossChecked, Label::SmtChecked, Label::Proved];

impl Review<'_> {
    pub fn standings(&self) -> Vec<Standing> {
        self.claims.iter().map(|claim| self.standing(claim)).collect()
    }

    /// The claim with this id.
    pub fn standing_of(&self, id: &str) -> Result<Standing, th_evidence::Error> {
        let missing = || {
            th_evidence::Error::Missing(format!(
                "no verified claim here has the id {id:?}. `th claim list` lists them"
            ))
        };
        self.claims.iter().find(|claim| claim.id == id).map(|claim| self.standing(claim)).ok_or_else(missing)
    }

    fn standing(&self, claim: &Signed<Claim>) -> Standing {
        let needs: Vec<_> =
            claim.record.needs.iter().map(|need| self.need_standing(need, &claim.path)).collect();
        let state = needs.iter().map(|need| need.state).max().unwrap_or(State::Open);
        let weakest = LABELS.into_iter().find(|label| needs.iter().any(|need| need.label == *label));
        Standing {
            claim_id: claim.id.clone(),
            created_at: claim.created_at.clone(),
            statement: claim.record.statement.clone(),
            label: weakest.filter(|_| state == State::Met).unwrap_or(Label::Unverified),
            state,
            needs,
        }
    }

    fn need_standing(&self, need: &Need, claim_file: &Path) -> NeedStanding {
        let newest_first = || self.checks.iter().rev().filter(|stored| is_about(need, stored.check()));
        let current = || newest_first().filter(|stored| stored.is_current());
        let accepted = |stored: &&StoredCheck| accepts(need, stored.check());
        let meets = || current().filter(accepted).filter(|stored| self.keeps_meaning(need, stored.check()));
        let said = |stored: &StoredCheck| stored.check().message.clone();

        let best = meets().find(|stored| stored.had_no_network()).or_else(|| meets().next());
        let says_something_else =
            self.is_rewritten(need) || (best.is_none() && current().any(|stored| accepted(&stored)));

        let (state, stored, detail) = if says_something_else {
            let what = if need.question.project().is_some() { "the file or its project" } else { "the file" };
            let detail = format!(
                "{what} is not as the claim recorded it, and may say something else. Put it back, or remove {} and add the claim again",
                claim_file.display()
            );
            (State::Stale, None, detail)
        } else if let Some(stored) = current().find(|stored| gives_other_answer(need, stored.check())) {
            (State::Rejected, Some(stored), "a solver gave the other answer".to_owned())
        } else if let Some(passed) = best {
            match current().find(|other| meets().all(|passed| disputes(other.check(), passed.check()))) {
                Some(failed) => {
                    let detail = format!(
                        "one check passed, and another failed: {}. If that engine was at fault, remove {}",
                        said(failed),
                        failed.signed.path.display()
                    );
                    (State::Rejected, Some(failed), detail)
                }
                None => (State::Met, Some(passed), said(passed)),
            }
        } else if let Some(stored) =
            current().find(|stored| matches!(stored.check().status, Status::Rejected | Status::Failed))
        {
            (State::Rejected, Some(stored), said(stored))
        } else if let Some(stored) = newest_first().find(accepted) {
            (State::Stale, Some(stored), "its source has changed or gone since it was checked".to_owned())
        } else {
            let tried = current().next();
            (State::Open, tried, tried.map_or("no check of it is stored".to_owned(), said))
        };
        let met = stored.map(StoredCheck::check).filter(|_| state == State::Met);
        NeedStanding {
            need: need.clone(),
            description: describe(&need.question, need.path()),
            state,
            label: met.map_or(Label::Unverified, |check| check.trust),
            detail,
            check_id: stored.map(|stored| stored.signed.id.clone()),
            network_access: met.map(|check| check.network_access),
            command: (!says_something_else).then(|| command(&need.question, need.path())),
            warnings: met.map_or_default(|check| check.findings.warnings.clone()),
        }
    }

    /// The file is the whole question, and is no longer the one that was claimed.
    fn is_rewritten(&self, need: &Need) -> bool {
        let differs = |then: &SourceId| {
            Source::inside(self.workspace.path(), need.path().as_ref())
                .is_ok_and(|now| now.id().sha256 != then.sha256)
        };
        !has_statement(need) && need.source.as_ref().is_some_and(differs)
    }

    /// A check of an edited file or project counts only if it proves the claim's statement in the sense that it had.
    fn keeps_meaning(&self, need: &Need, check: &Check) -> bool {
        let is_as_claimed = |check: &&Check| {
            need.source.as_ref().is_none_or(|then| *then == check.source)
                && need.project_sha256 == check.findings.project_sha256
        };
        let as_claimed = || {
            let checks = self.checks.iter().map(StoredCheck::check).filter(is_as_claimed);
            checks.flat_map(|old| &old.findings.theorems)
        };
        let is_kept = |new: &Theorem| new.definitions.is_empty() || as_claimed().any(|old| old.is_same(new));
        is_as_claimed(&check) || (has_statement(need) && check.findings.theorems.iter().all(is_kept))
    }
}

/// The check put this need's question, to some version of its source.
fn is_about(need: &Need, check: &Check) -> bool {
    match (&need.question, &check.question) {
        (Question::Smt(_), Question::Smt(_)) => check.source.path == need.path(),
        (Question::Proof(needed), Question::Proof(asked)) => {
            check.source.path == need.path()
                && (&needed.declaration, &needed.project) == (&asked.declaration, &asked.project)
                && (needed.statement.is_none() || same_text(&needed.statement, &asked.statement))
        }
        (Question::Cas(needed), Question::Cas(asked)) => {
            needed.operation == asked.operation
                && needed.expression.trim() == asked.expression.trim()
                && same_text(&needed.result, &asked.result)
                && (!needed.operation.is_calculus() || needed.variable == asked.variable)
        }
        _ => false,
    }
}

pub(crate) fn same_text(one: &Option<String>, other: &Option<String>) -> bool {
    one.as_deref().map(str::trim) == other.as_deref().map(str::trim)
}

fn accepts(need: &Need, check: &Check) -> bool {
    match (&need.question, &check.question) {
        (Question::Smt(needed), Question::Smt(asked)) => {
            let queries = &check.findings.queries;
            check.trust == Label::SmtChecked
                && !queries.is_empty()
                && queries.iter().all(|query| Some(query.status) == needed.expect.map(Status::from))
                && (needed.solver != Solver::Both || asked.solver == Solver::Both)
        }
        (Question::Cas(_), _) => check.trust == Label::CrossChecked && check.status == Status::Passed,
        (Question::Proof(_), _) => check.trust == Label::Proved && check.status == Status::Accepted,
        _ => false,
    }
}

fn has_statement(need: &Need) -> bool {
    matches!(&need.question, Question::Proof(proof) if proof.statement.is_some())
}

fn gives_other_answer(need: &Need, check: &Check) -> bool {
    let Question::Smt(needed) = &need.question else { return false };
    let other = if needed.expect == Some(Answer::Sat) { Answer::Unsat } else { Answer::Sat };
    check.findings.queries.iter().any(|query| query.got(other))
}

/// Of two checks of the same algebra. An engine that could not decide says nothing against another that could.
fn disputes(failed: &Check, passed: &Check) -> bool {
    failed.status == Status::Failed
        && failed.findings.opinions.iter().any(|(engine, opinion)| match opinion {
            Opinion::Equal => false,
            Opinion::Undecided => passed.findings.opinions.contains_key(engine),
            _ => true,
        })
}

impl Standing {
    pub(crate) fn gaps(&self, require_sandbox: bool) -> impl Iterator<Item = Gap> {
        self.needs.iter().filter_map(move |need| {
            let (kind, detail) = match need.state {
                State::Met if require_sandbox && need.network_access != Some(NetworkAccess::None) => {
                    (GapKind::Missing, "its check did not attest networkAccess: none")
                }
                State::Met => return None,
                State::Open => (GapKind::Missing, need.detail.as_str()),
                State::Stale => (GapKind::Stale, need.detail.as_str()),
                State::Rejected => (GapKind::Rejected, need.detail.as_str()),
            };
            Some(Gap::new(
                kind,
                &self.claim_id,
                format!("it needs \"{}\": {detail}", need.description),
                need.command.clone(),
            ))
        })
    }
}

#[cfg(test)]
mod tests;
