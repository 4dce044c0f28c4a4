//! `th.claim.v1`: a statement, and the checks that it needs. It holds no label.

use std::path::Path;

use serde::{Deserialize, Serialize};
use th_engines::{Call, Checker, Error, Project, Question, Source, SourceId};
use th_evidence::{Predicate, Receipt, Store, Workspace};

use crate::{NeedStanding, Review, Standing, State};

const MAX_STATEMENT_CHARACTERS: usize = 10_000;
const MAX_NEEDS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub statement: String,
    pub needs: Vec<Need>,
}

/// A question that an engine must settle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Need {
    #[serde(flatten)]
    pub question: Question,
    /// The file, as it was when the claim was made. Algebra has none.
    pub source: Option<SourceId>,
    /// Its Lake project, as that was. A claim that lacks this takes no project for the one claimed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project_sha256: Option<String>,
}

impl Predicate for Claim {
    const SCHEMA: &str = "th.claim.v1";
    const ID_PREFIX: &str = "claim";
}

impl Claim {
    /// Signs the claim and stores it in the workspace.
    pub fn add(
        statement: &str,
        needs: Vec<Need>,
        workspace: &Workspace,
        store: &Store,
    ) -> Result<Receipt, Error> {
        let statement = statement.trim().to_owned();
        if !(1..=MAX_STATEMENT_CHARACTERS).contains(&statement.chars().count()) {
            return Err(Error::Input(format!(
                "a claim's statement has 1 to {MAX_STATEMENT_CHARACTERS} characters"
            )));
        }
        if !(1..=MAX_NEEDS).contains(&needs.len()) {
            return Err(Error::Input(format!(
                "a claim needs 1 to {MAX_NEEDS} checks: an SMT file, a Lean proof or a piece of algebra"
            )));
        }
        workspace.init(None)?;
        let receipt = store.sign(&Self { statement, needs })?;
        workspace.publish_claim(&receipt)?;
        Ok(receipt)
    }
}

impl Need {
    /// `source` is a path in the workspace.
    pub fn new(mut question: Question, source: Option<&str>, workspace: &Workspace) -> Result<Self, Error> {
        let refuse = |fix: &str| Err(Error::Input(fix.into()));
        match &mut question {
            Question::Cas(algebra) => {
                algebra.computed = false;
                algebra.settle()?;
                return Ok(Self { question, source: None, project_sha256: None });
            }
            Question::Smt(smt) if smt.expect.is_none() => {
                return refuse("say which answer supports the claim: expect sat or unsat");
            }
            Question::Proof(proof) if proof.project.is_some() && proof.statement.is_none() => {
                return refuse(
                    "give the theorem's statement: in a project, other files can change what it says",
                );
            }
            _ => {}
        }
        let Some(path) = source else { return refuse("name the file that is to be checked") };
        let project = question.project();
        if let Some(path) = [path].into_iter().chain(project).find(|path| Path::new(path).is_absolute()) {
            return refuse(&format!(
                "{path:?} is outside the workspace, where no reviewer can check it. Copy it in"
            ));
        }
        let source = Source::inside(workspace.path(), path.as_ref())?;
        let project = project.map(|folder| Project::files(workspace.path(), folder, &source)).transpose()?;
        Ok(Self {
            question,
            source: Some(source.id().clone()),
            project_sha256: project.map(|(sha256, _)| sha256),
        })
    }

    pub fn path(&self) -> &str {
        self.source.as_ref().map_or("", |source| &source.path)
    }
}

impl Review<'_> {
    /// Puts each question that is not met to its engine, and stores the receipts. Open a new
    /// review to see them.
    pub fn check_needs(
        &self,
        standings: &[Standing],
        checker: &Checker,
        timeout_ms: Option<u64>,
    ) -> Result<(), Error> {
        let call = Call { workspace: Some(self.workspace.path().to_owned()), timeout_ms, ..Call::default() };
        let mut asked = Vec::new();
        for NeedStanding { need, state, command, .. } in standings.iter().flat_map(|standing| &standing.needs)
        {
            let is_there = need.source.is_none() || self.workspace.folder().file(need.path()).is_ok();
            if *state != State::Met && command.is_some() && is_there && !asked.contains(&need) {
                self.workspace.publish(&checker.put(need.question.clone(), need.path(), &call)?.receipt)?;
                asked.push(need);
            }
        }
        Ok(())
    }
}
