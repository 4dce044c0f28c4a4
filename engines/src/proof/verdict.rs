//! Decides from the kernel's report whether a proof is the one that was asked for.

use std::collections::{HashMap, HashSet};

use super::outline::{Outline, last_part};
use super::stages::{KernelReport, Reading};
use super::{ProofQuestion, Theorem};
use crate::Status;
use crate::label::{Earned, Verdict};
use crate::text::excerpt;

const STANDARD_AXIOMS: [&str; 3] = ["propext", "Classical.choice", "Quot.sound"];
/// In the message of a check that rejected a sound proof of another statement.
pub const MISSTATED: &str = "does not have the statement asked for";

/// The kernel accepted what was asked about, on the standard axioms and with the statement asked for.
#[derive(Debug)]
pub(crate) struct Accepted(());

/// For a file that compiled.
pub fn judge(
    question: &ProofQuestion,
    outline: &Outline,
    diagnostics: &str,
    report: &KernelReport,
    readings: &[Reading],
) -> Verdict {
    if let Some(problem) = objection(question, outline, diagnostics, report, readings) {
        return Verdict::unverified(Status::Rejected, problem);
    }
    let what = match (&question.declaration, outline.theorems.len()) {
        (Some(name), _) => name.clone(),
        (None, 1) => "the file's theorem".into(),
        (None, count) => format!("all {count} theorems"),
    };
    let message = format!("Lean's kernel accepted {what}");
    Verdict { status: Status::Accepted, earned: Some(Earned::Accepted(Accepted(()))), message }
}

fn objection(
    question: &ProofQuestion,
    outline: &Outline,
    diagnostics: &str,
    report: &KernelReport,
    readings: &[Reading],
) -> Option<String> {
    if let Some(axiom) = report.axioms.iter().find(|axiom| !STANDARD_AXIOMS.contains(&&*axiom.name)) {
        let cause =
            if axiom.name == "sorryAx" { "`sorry`".into() } else { format!("the axiom {}", axiom.name) };
        return Some(excerpt(&format!("{} rests on {cause}", axiom.used_by), 500));
    }
    let gap = match &question.declaration {
        Some(name) => {
            report.theorems.is_empty().then(|| format!("the file has no proof with the full name {name}"))
        }
        None => gap_in_file(outline, diagnostics, report),
    };
    if gap.is_some() || question.statement.is_none() {
        return gap;
    }
    if readings.len() != report.theorems.len() {
        return Some("the statement was not compared".into());
    }
    let is_asked = asked(question, outline);
    let mut compared = report.theorems.iter().zip(readings).filter(|(theorem, _)| is_asked(theorem));
    compared.find_map(|(Theorem { name, statement, definitions, .. }, reading)| match reading {
        Reading::Compared { same: true, .. } => None,
        Reading::Compared { same: false, .. } => {
            let hint = if definitions.is_empty() {
                ""
            } else {
                ", which uses the file's own definitions or instances"
            };
            Some(format!("{name} {MISSTATED}. It proves `{}`{hint}", excerpt(statement, 500)))
        }
        Reading::Unread { problem } => {
            Some(format!("Lean cannot read the statement: {}", excerpt(problem, 1000)))
        }
    })
}

/// Why the theorems that the kernel accepted are not all that a reader would take the file to prove.
fn gap_in_file(outline: &Outline, diagnostics: &str, report: &KernelReport) -> Option<String> {
    let mut unmatched: HashMap<_, isize> = HashMap::new();
    report.theorems.iter().for_each(|theorem| *unmatched.entry(last_part(&theorem.name)).or_default() += 1);
    let mut is_compiled = |name| {
        let left = unmatched.entry(last_part(name)).or_default();
        *left -= 1;
        *left >= 0
    };
    let problem = if outline.exits || diagnostics.contains("using 'exit' to interrupt Lean") {
        "the file stops at `#exit`".into()
    } else if outline.theorems.is_empty() {
        // Lean's own lemmas about a new type do not count.
        "the file states no theorem".into()
    } else if let Some(name) = outline.theorems.iter().find(|name| !is_compiled(name)) {
        format!("the theorem {name:.200} never reached Lean's kernel")
    } else if diagnostics.lines().any(|line| line.contains("declaration uses") && line.contains("sorry")) {
        "the file uses `sorry`".into()
    } else {
        return None;
    };
    Some(format!("{problem}. To check one proof, name its declaration"))
}

/// Lean generates more theorems than a file states.
pub fn asked<'a>(question: &'a ProofQuestion, outline: &Outline<'a>) -> impl Fn(&Theorem) -> bool + use<'a> {
    let stated: HashSet<_> = outline.theorems.iter().map(|name| last_part(name)).collect();
    move |theorem| question.declaration.is_some() || stated.contains(last_part(&theorem.name))
}
