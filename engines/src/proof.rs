//! Proof checks: Lean compiles a file in one sandbox, and its kernel judges the result in another.

mod meaning;
mod outline;
mod project;
mod stages;
mod verdict;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::outline::Outline;
use self::project::Snapshot;
pub use self::project::{Dependency, Project};
use self::stages::{Compiled, Judged, KernelReport};
pub(crate) use self::verdict::Accepted;
pub use self::verdict::MISSTATED;
use crate::job::Stop;
use crate::label::Verdict;
use crate::session::Session;
use crate::text::excerpt;
use crate::{Error, Findings, Source, Status};

/// The record lists no more than this, though all are checked.
const MAX_LISTED: usize = 1000;
/// Names in a warning, and for each theorem of the longest list.
const FEW: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProofQuestion {
    /// A full name. Without one, every theorem in the file.
    pub declaration: Option<String>,
    pub statement: Option<String>,
    /// The folder of a Lake project, named as `source.path` is.
    pub project: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Theorem {
    pub name: String,
    /// Its type, printed without the file's notations.
    pub statement: String,
    /// What the statement uses of the file and its project. Its meaning rests on these.
    pub definitions: Vec<String>,
    /// The SHA-256 of the whole statement and of those definitions. It changes when the claim does.
    pub meaning: String,
}

impl Theorem {
    pub fn is_same(&self, other: &Self) -> bool {
        self.name == other.name && !self.meaning.is_empty() && self.meaning == other.meaning
    }
}

/// A question and its files, read.
pub(crate) struct Problem<'a> {
    pub question: &'a ProofQuestion,
    pub text: &'a str,
    /// With the source's path inside it.
    pub project: Option<(Snapshot, PathBuf)>,
}

impl<'a> Problem<'a> {
    pub fn read(
        source: &'a Source,
        question: &'a ProofQuestion,
        workspace: Option<&Path>,
    ) -> Result<Self, Error> {
        if !source.id.path.to_lowercase().ends_with(".lean") {
            return Err(Error::Input(format!("{} is not a .lean file", source.id.path)));
        }
        let text = str::from_utf8(source.bytes())
            .map_err(|_| Error::Input(format!("{} is not UTF-8 text: save it as UTF-8", source.id.path)))?;
        // An editor shows a new line there, and Lean does not: a comment would hide the theorems after it.
        if let Some(index) = text.lines().position(|line| line.contains('\r')) {
            let problem = "has a lone carriage return: save the file with LF or CRLF line endings";
            return Err(Error::Input(format!("line {} of {} {problem}", index + 1, source.id.path)));
        }
        for (part, value) in [("declaration", &question.declaration), ("statement", &question.statement)] {
            if value.as_ref().is_some_and(|value| value.trim().is_empty() || value.len() > 100_000) {
                return Err(Error::Input(format!("the {part} must have 1 to 100000 characters")));
            }
        }
        let project = question
            .project
            .as_ref()
            .map(|folder| Snapshot::take(workspace.unwrap_or(folder.as_ref()), folder, source))
            .transpose()?;
        Ok(Self { question, text, project })
    }
}

pub(crate) fn check(session: &Session, problem: &Problem, findings: &mut Findings) -> Result<Verdict, Stop> {
    let rejected = |problem: String| Ok(Verdict::unverified(Status::Rejected, problem));
    if let Some((project, _)) = &problem.project {
        findings.project_sha256 = Some(project.sha256());
        if let Some(problem) = project.facts.problems.first() {
            return rejected(problem.clone());
        }
    }
    let Compiled { succeeded, export, diagnostics } = stages::compile(session, problem)?;
    findings.diagnostics = Some(excerpt(&diagnostics, 8000)).filter(|text| !text.is_empty());
    let outline = Outline::of(problem.text);
    if !succeeded {
        // What the file set out to prove is what a repair is held to.
        match (!export.is_empty()).then(|| stages::judge(session, problem.question, &export)) {
            Some(Ok(Judged { kernel: Ok(report), .. })) => {
                describe(&report, problem.question, &outline, findings)
            }
            Some(Err(fatal @ Stop::Fatal(_))) => return Err(fatal),
            _ => {}
        }
        let first = diagnostics.lines().find(|line| line.contains("error")).unwrap_or("it ended early");
        return rejected(format!("Lean did not compile the file: {}", excerpt(first, 300)));
    }
    let Judged { kernel, readings } = stages::judge(session, problem.question, &export)?;
    let report = match kernel {
        Ok(report) => report,
        Err(problem) => return rejected(format!("Lean's kernel refused it: {}", excerpt(&problem, 1000))),
    };
    describe(&report, problem.question, &outline, findings);
    Ok(verdict::judge(problem.question, &outline, &diagnostics, &report, &readings))
}

fn describe(report: &KernelReport, question: &ProofQuestion, outline: &Outline, findings: &mut Findings) {
    let is_asked = verdict::asked(question, outline);
    let asked: Vec<_> = report.theorems.iter().filter(|theorem| is_asked(theorem)).collect();
    let listed = &asked[..asked.len().min(MAX_LISTED)];
    findings.theorems = listed
        .iter()
        .map(|theorem| Theorem {
            name: excerpt(&theorem.name, 200),
            statement: excerpt(&theorem.statement, 1000),
            definitions: first(MAX_LISTED * FEW / listed.len(), &theorem.definitions),
            meaning: theorem.meaning.clone(),
        })
        .collect();
    findings.axioms = Some(first(FEW, report.axioms.iter().map(|axiom| &axiom.name)));
    let definitions: Vec<_> = distinct(asked.iter().flat_map(|theorem| &theorem.definitions)).collect();
    if !definitions.is_empty() {
        let names = first(FEW, definitions.iter().copied()).join(", ");
        let more = match definitions.len().saturating_sub(FEW) {
            0 => String::new(),
            count => format!(", and {count} more"),
        };
        findings
            .warnings
            .push(format!("what is stated depends on the author's own definitions: {names}{more}"));
    }
}

fn first<'a>(count: usize, names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    names.into_iter().take(count).map(|name| excerpt(name, 100)).collect()
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> impl Iterator<Item = &'a String> {
    let mut seen = HashSet::new();
    names.filter(move |name| seen.insert(*name))
}

#[cfg(test)]
mod tests;
