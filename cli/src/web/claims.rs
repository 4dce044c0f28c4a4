//! Lists, makes and checks the workspace's claims. A label is computed, and never taken in.

use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use th_engines::{Algebra, Answer, ProofQuestion, Question, SmtQuestion, Solver};
use th_evidence::{Store, Trust, Workspace};
use th_review::{Claim, Need, Review};

use super::api::Input;
use super::reply::{Outcome, Problem, Reply};
use super::workbench::{Shared, Workbench};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewClaim {
    /// What is claimed, in words.
    statement: String,
    /// The checks that would settle it.
    needs: Vec<NewNeed>,
}

/// Files are named by their path in the workspace.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum NewNeed {
    Cas(Algebra),
    Smt {
        source_path: String,
        expect: Answer,
        #[serde(default)]
        backend: Solver,
    },
    Proof {
        source_path: String,
        declaration: Option<String>,
        statement: Option<String>,
    },
}

pub async fn list(State(workbench): Shared) -> Outcome {
    workbench
        .work(|workbench| {
            let workspace = Workspace::open(workbench.workspace()?)?;
            let review = review(&workspace, workbench)?;
            let faults = review.faults().iter();
            let faults =
                faults.map(|fault| json!({"path": fault.path.to_string_lossy(), "cause": fault.cause}));
            let claims = review.standings();
            Ok(Reply(json!({"total": claims.len(), "claims": claims, "faults": faults.collect::<Vec<_>>()})))
        })
        .await
}

pub async fn add(State(workbench): Shared, Input(claim): Input<NewClaim>) -> Outcome {
    workbench
        .work(move |workbench| {
            let workspace = Workspace::open(workbench.workspace()?)?;
            let needs =
                claim.needs.into_iter().map(|need| need.read(&workspace)).collect::<Result<_, _>>()?;
            let receipt = Claim::add(&claim.statement, needs, &workspace, &Store::open(&workbench.host)?)?;
            standing(receipt.id(), &workspace, workbench)
        })
        .await
}

pub async fn check(State(workbench): Shared, Path(id): Path<String>) -> Outcome {
    workbench
        .check(move |workbench, _| {
            let workspace = Workspace::open(workbench.workspace()?)?;
            let before = review(&workspace, workbench)?;
            before.check_needs(&[before.standing_of(&id)?], &workbench.checker, None)?;
            standing(&id, &workspace, workbench)
        })
        .await
}

fn review<'a>(workspace: &'a Workspace, workbench: &Workbench) -> Result<Review<'a>, Problem> {
    Ok(Review::open(workspace, &Trust::own(&workbench.host)?)?)
}

fn standing(id: &str, workspace: &Workspace, workbench: &Workbench) -> Outcome {
    Ok(Reply(json!({"claim": review(workspace, workbench)?.standing_of(id)?})))
}

impl NewNeed {
    fn read(self, workspace: &Workspace) -> Result<Need, Problem> {
        let (question, path) = match self {
            Self::Cas(algebra) => (Question::Cas(algebra.into()), None),
            Self::Smt { source_path, expect, backend } => {
                (Question::Smt(SmtQuestion { solver: backend, expect: Some(expect) }), Some(source_path))
            }
            Self::Proof { source_path, declaration, statement } => {
                (Question::Proof(ProofQuestion { declaration, statement, project: None }), Some(source_path))
            }
        };
        Need::new(question, path.as_deref(), workspace).map_err(Problem::bad_request)
    }
}
