//! The repair loop: a rejected Lean proof is an obligation until Lean accepts the same statement.

use th_engines::{Check, MISSTATED, ProofQuestion, Question, Status, Theorem, Trust as Label};

use crate::question::{command, describe};
use crate::review::StoredCheck;
use crate::standing::same_text;
use crate::{Gap, GapKind, Review};

impl Review<'_> {
    /// Oldest first.
    pub(crate) fn open_repairs(&self) -> Vec<Gap> {
        let proofs = || {
            self.checks.iter().filter_map(|stored| match &stored.check().question {
                Question::Proof(question) => Some((stored, question)),
                _ => None,
            })
        };
        let accepted: Vec<_> = proofs()
            .filter(|(stored, _)| stored.is_current() && stored.check().trust == Label::Proved)
            .collect();
        let mut gaps: Vec<Gap> = Vec::new();
        for (rejected, asked) in proofs().filter(|(stored, _)| stored.check().status == Status::Rejected) {
            if accepted.iter().any(|(repair, proved)| closes(repair.check(), proved, rejected.check(), asked))
            {
                continue;
            }
            let is_attempt = |stored: &StoredCheck| {
                stored.is_current() && stored.check().source.path == rejected.check().source.path
            };
            let attempt = proofs()
                .rev()
                .find(|(stored, question)| is_attempt(stored) && question.declaration == asked.declaration);
            let gap = obligation(rejected, asked, attempt.map(|(stored, _)| stored.check()));
            if !gaps.iter().any(|known| known.subject == gap.subject && known.command == gap.command) {
                gaps.push(gap);
            }
        }
        gaps
    }
}

fn closes(repair: &Check, proved: &ProofQuestion, rejected: &Check, asked: &ProofQuestion) -> bool {
    let (was, is) = (&rejected.findings.theorems, &repair.findings.theorems);
    let covers = match &asked.declaration {
        Some(_) => proved.declaration == asked.declaration || asked.statement.is_none(),
        None => proved.declaration.is_none() && repair.source.path == rejected.source.path,
    };
    if asked.statement.is_none() {
        return covers && !was.is_empty() && was.iter().all(|old| is.iter().any(|new| new.is_same(old)));
    }
    // The same words are a weaker statement if a definition that they use has changed.
    // Only a theorem that was rejected as another statement is free to change with its definitions.
    let was_misstated = rejected.message.contains(MISSTATED);
    let is_redefined = |old: &Theorem| {
        let is_held =
            |new: &Theorem| new.statement == old.statement || !(was_misstated || new.definitions.is_empty());
        is.iter().any(|new| new.name == old.name && is_held(new) && !new.is_same(old))
    };
    covers && same_text(&proved.statement, &asked.statement) && !was.iter().any(is_redefined)
}

/// `attempt` is the newest check of the file as it is now.
fn obligation(rejected: &StoredCheck, asked: &ProofQuestion, attempt: Option<&Check>) -> Gap {
    let Check { question, source, findings, message, .. } = rejected.check();
    let mut subject = describe(question, &source.path);
    let withdraw = format!("To withdraw it, remove {}", rejected.signed.path.display());
    match &findings.theorems[..] {
        _ if asked.statement.is_some() => {}
        [] => {
            let detail = format!(
                "{message}. Lean read no statement, so no repair can be held to one. {withdraw}; then check with --statement"
            );
            return Gap::new(GapKind::Rejected, subject, detail, None);
        }
        [only] if asked.declaration.is_some() => subject += &format!(" : {}", only.statement),
        _ => {}
    }
    let detail = match attempt {
        Some(attempt) if attempt.trust == Label::Proved => format!(
            "Lean accepts the file as it is now, but not for the statement that it rejected. {withdraw}"
        ),
        Some(attempt) => format!("{}. Repair the proof, and keep its statement", attempt.message),
        None => "the file has changed since it was last checked".to_owned(),
    };
    Gap::new(GapKind::Rejected, subject, detail, Some(command(question, &source.path)))
}
