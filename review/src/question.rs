//! A check's question, for a person and for a shell.

use th_engines::{Cas, Question, Solver};
use th_evidence::text;

/// The question in words.
pub(crate) fn describe(question: &Question, path: &str) -> String {
    match question {
        Question::Smt(smt) => {
            smt.expect.map_or(format!("{path} has an answer"), |answer| format!("{path} is {answer}"))
        }
        Question::Cas(algebra) => {
            let variable = algebra.variable.as_ref().filter(|_| algebra.operation.is_calculus());
            let variable = variable.map_or_default(|name| format!(" in {name}"));
            format!(
                "{} {}{variable} gives {}",
                algebra.operation,
                algebra.expression,
                algebra.result.as_deref().unwrap_or("a result")
            )
        }
        Question::Proof(proof) => {
            let statement = proof.statement.as_ref().map_or_default(|statement| format!(" : {statement}"));
            format!("{path} proves {}{statement}", proof.declaration.as_deref().unwrap_or("all its theorems"))
        }
    }
}

/// The command that puts the question and stores its receipt, from the top of the workspace.
pub(crate) fn command(question: &Question, path: &str) -> String {
    let file = if path.starts_with('-') { format!("./{path}") } else { path.to_owned() };
    let (start, options) = match question {
        Question::Smt(smt) => (
            vec!["smt", "check", &file],
            vec![
                ("backend", (smt.solver != Solver::Z3).then(|| smt.solver.to_string())),
                ("expect", smt.expect.map(|answer| answer.to_string())),
            ],
        ),
        Question::Cas(algebra) => (
            vec!["cas", "check"],
            vec![
                ("operation", Some(algebra.operation.to_string())),
                ("expression", Some(algebra.expression.clone())),
                ("result", algebra.result.clone()),
                ("variable", algebra.variable.clone().filter(|_| algebra.operation.is_calculus())),
                ("backend", (algebra.cas != Cas::Maxima).then(|| algebra.cas.to_string())),
            ],
        ),
        Question::Proof(proof) => (
            vec!["proof", "check", &file],
            vec![
                ("declaration", proof.declaration.clone()),
                ("statement", proof.statement.clone()),
                ("project", proof.project.clone()),
            ],
        ),
    };
    let mut words: Vec<_> = ["th"].into_iter().chain(start).map(String::from).collect();
    for (flag, value) in options {
        match value {
            Some(value) if value.starts_with('-') => words.push(format!("--{flag}={value}")),
            Some(value) => words.extend([format!("--{flag}"), value]),
            None => {}
        }
    }
    text::command(words) + " --write"
}
