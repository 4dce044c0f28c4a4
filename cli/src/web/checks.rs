//! Puts a question to the engines, and answers with its receipt.

use std::path::Path;
use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use th_engines::{Algebra, Answer, Call, Cas, Checked, ProofQuestion, SmtQuestion, Solver, Source};

use super::api::Input;
use super::reply::{Outcome, Problem};
use super::runs::describe;
use super::workbench::{Shared, Workbench};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    /// As `th ask` takes it.
    #[schemars(example = &"symbolic factor x^2 - 1")]
    request: String,
    #[serde(default)]
    backend: Cas,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Smt {
    /// SMT-LIB text. Give this or `sourcePath`.
    source: Option<String>,
    /// A file in the workspace.
    source_path: Option<String>,
    #[serde(default)]
    backend: Solver,
    /// What every query must give.
    expect: Option<Answer>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Proof {
    /// Lean text. Give this or `sourcePath`.
    source: Option<String>,
    /// A file in the workspace.
    source_path: Option<String>,
    /// The proof's full name. Without one, every theorem.
    declaration: Option<String>,
    /// What it must prove.
    statement: Option<String>,
}

pub async fn ask(State(workbench): Shared, Input(Ask { request, backend }): Input<Ask>) -> Outcome {
    answer(workbench, move |workbench, call| Ok(workbench.checker.ask(&request, backend, call)?)).await
}

pub async fn cas(State(workbench): Shared, Input(input): Input<Algebra>) -> Outcome {
    answer(workbench, |workbench, call| Ok(workbench.checker.cas(input.into(), call)?)).await
}

pub async fn smt(State(workbench): Shared, Input(input): Input<Smt>) -> Outcome {
    answer(workbench, move |workbench, call| {
        let source = source(workbench, input.source, input.source_path, "(pasted).smt2")?;
        Ok(workbench.checker.smt(
            &source,
            SmtQuestion { solver: input.backend, expect: input.expect },
            call,
        )?)
    })
    .await
}

pub async fn proof(State(workbench): Shared, Input(input): Input<Proof>) -> Outcome {
    answer(workbench, |workbench, call| {
        let source = source(workbench, input.source, input.source_path, "(pasted).lean")?;
        let question =
            ProofQuestion { declaration: input.declaration, statement: input.statement, project: None };
        Ok(workbench.checker.proof(&source, question, call)?)
    })
    .await
}

async fn answer(
    workbench: Arc<Workbench>,
    check: impl FnOnce(&Workbench, &Call) -> Result<Checked, Problem> + Send + 'static,
) -> Outcome {
    workbench.check(|workbench, call| describe(&check(workbench, &call)?.receipt, &workbench.host)).await
}

fn source(
    workbench: &Workbench,
    text: Option<String>,
    path: Option<String>,
    name_for_text: &str,
) -> Result<Source, Problem> {
    let source = match (text, path) {
        (Some(text), None) => Source::new(name_for_text, text.as_bytes()),
        (None, Some(path)) => Source::inside(workbench.workspace()?, Path::new(&path)),
        _ => return Err(Problem::bad_request("give either `source` or `sourcePath`")),
    };
    source.map_err(Problem::bad_request)
}
