//! Puts a verified check's question again, and compares the two verdicts.

use std::path::Path;

use th_engines::{Check, Checker, Error};
use th_evidence::replay::Replay;
use th_evidence::{Result, Verified};

/// The engines are this host's: nothing in the receipt chooses a program or reaches outside `workspace`.
pub fn replay_check(receipt: &Verified, checker: &Checker, workspace: &Path) -> Result<Replay> {
    let was: Check = receipt.predicate()?;
    let mut replay = Replay { workspace: Some(workspace.to_owned()), ..Replay::of(receipt) };
    let again = match checker.again(&was, workspace) {
        Ok(again) => again,
        Err(Error::Evidence(
            error @ (th_evidence::Error::NotStarted(_) | th_evidence::Error::NotStored(_)),
        )) => return Err(error),
        Err(error) => return Ok(replay.impossible(error.to_string())),
    };
    replay.replay_id = Some(again.receipt.id().to_owned());
    let is = &again.check;
    for (index, engine) in was.engines.iter().enumerate() {
        let now = is.engines.get(index).and_then(|engine| engine.sha256.as_ref());
        replay.compare_hashes(&format!("executable of {}", engine.id.name()), engine.sha256.as_ref(), now);
    }
    let versions = |check: &Check| {
        check.engines.iter().filter_map(|engine| engine.version.clone()).collect::<Vec<_>>().join(", ")
    };
    replay.compare("versions", versions(&was), versions(is));
    replay.compare(&format!("input {}", was.source.path), &was.source.sha256, &is.source.sha256);
    if was.findings.project_sha256.is_some() {
        replay.compare("project", &was.findings.project_sha256, &is.findings.project_sha256);
    }
    replay.compare("networkAccess", was.network_access, is.network_access);
    replay.compare("status", was.status, is.status);
    replay.compare("label", was.trust, is.trust);
    let answers = |check: &Check| {
        let findings = &check.findings;
        let answers: Vec<_> = findings.queries.iter().map(|query| query.status.to_string()).collect();
        let theorems =
            findings.theorems.iter().map(|theorem| format!("{} {}", theorem.name, theorem.meaning));
        let opinions =
            findings.opinions.iter().map(|(engine, opinion)| format!("{} {opinion:?}", engine.name()));
        answers
            .into_iter()
            .chain(theorems)
            .chain(opinions)
            .chain(findings.axioms.iter().flatten().cloned())
            .collect::<Vec<_>>()
            .join(", ")
    };
    replay.compare("answers", answers(&was), answers(is));
    Ok(replay)
}
