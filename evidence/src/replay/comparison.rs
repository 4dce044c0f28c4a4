//! What a replay found. It matches only if everything was compared and was the same.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use th_probes::DescriptorKind;
use th_supervisor::Status;

use crate::receipt::Receipt;
use crate::run::Run;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub matched: bool,
    pub run_id: String,
    /// The receipt of the second run.
    pub replay_id: Option<String>,
    pub workspace: Option<PathBuf>,
    pub compared: Vec<Compared>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Compared {
    pub what: String,
    pub verdict: Verdict,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Same,
    Differs,
    NotCompared,
}

impl Replay {
    pub fn of(receipt: &Receipt) -> Self {
        let run_id = receipt.id().to_owned();
        Self {
            matched: false,
            run_id,
            replay_id: None,
            workspace: None,
            compared: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn impossible(mut self, reason: String) -> Self {
        self.add("the run", Verdict::NotCompared, reason);
        self
    }

    pub fn compare(&mut self, what: &str, recorded: impl Serialize, replayed: impl Serialize) {
        let shown = |value: &Value| match value {
            Value::Null => "none".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        match (json!(recorded), json!(replayed)) {
            (was, is) if was == is => self.add(what, Verdict::Same, shown(&is)),
            (was, is) => self.add(what, Verdict::Differs, format!("was {}, is {}", shown(&was), shown(&is))),
        }
    }

    /// For a hash that both sides must have.
    pub fn compare_hashes(&mut self, what: &str, recorded: Option<&String>, replayed: Option<&String>) {
        match recorded.zip(replayed) {
            Some((was, is)) => self.compare(what, was, is),
            None => self.add(what, Verdict::NotCompared, "one of the two receipts has no hash of it".into()),
        }
    }

    fn add(&mut self, what: &str, verdict: Verdict, detail: String) {
        self.matched = (self.matched || self.compared.is_empty()) && verdict == Verdict::Same;
        self.compared.push(Compared { what: what.to_owned(), verdict, detail });
    }

    pub(super) fn of_runs(mut self, was: &Run, is: &Run) -> Self {
        if is.execution.status == Status::Refused {
            return self.impossible(is.execution.reason.clone().unwrap_or_default());
        }
        self.compare_hashes("executable", was.command.sha256.as_ref(), is.command.sha256.as_ref());
        if was.inputs.git_commit.is_some() {
            self.compare("git commit", &was.inputs.git_commit, &is.inputs.git_commit);
        }
        for (index, input) in was.inputs.paths.iter().enumerate() {
            let again = is.inputs.paths.get(index).map(|input| &input.sha256);
            self.compare_hashes(&format!("input {}", input.path), Some(&input.sha256), again);
        }
        self.compare("networkAccess", was.network_access, is.network_access);
        self.compare("status", was.execution.status, is.execution.status);
        self.compare("exit code", was.execution.exit_code, is.execution.exit_code);
        if was.execution.signal.or(is.execution.signal).is_some() {
            self.compare("signal", was.execution.signal, is.execution.signal);
        }
        if was.execution.status == Status::Error {
            self.add("ending", Verdict::NotCompared, "th ended the recorded run on an error".into());
        }
        if was.caller.via.is_none() {
            self.notes.push(
                "Stdin was not compared: a receipt of `th run` does not record it, and a replay gets none."
                    .into(),
            );
        }
        self.streams(was, is);
        self.artifacts(was, is);
        self
    }

    fn streams(&mut self, was: &Run, is: &Run) {
        let [stdout, stdout_again, stderr, stderr_again] =
            [&was.stdout, &is.stdout, &was.stderr, &is.stderr].map(|stream| Some(&stream.as_ref()?.sha256));
        self.compare_hashes(if stderr.is_some() { "stdout" } else { "output" }, stdout, stdout_again);
        if stderr.is_some() {
            self.compare_hashes("stderr", stderr, stderr_again);
        }
        if (stdout, stderr) != (stdout_again, stderr_again) {
            let mut descriptors =
                was.boundary.iter().flat_map(|boundary| boundary.readings.descriptors.iter().flatten());
            if descriptors.any(|descriptor| descriptor.kind == DescriptorKind::Terminal) {
                self.notes.push("The recorded run had a terminal, which changes line endings. Pipe the output of a run that is to be replayed.".into());
            }
            let id = self.replay_id.as_deref().unwrap_or_default();
            self.notes.push(format!("`th show {id}` has the replay's output."));
        }
    }

    fn artifacts(&mut self, was: &Run, is: &Run) {
        for artifact in was.artifacts.iter().chain(&is.artifacts) {
            if let Some(problem) = &artifact.problem {
                self.add(&format!("artifact {}", artifact.path), Verdict::NotCompared, problem.clone());
            }
        }
        let [made, made_again] = [was, is].map(|run| {
            let changed = run.artifacts.iter().flat_map(|artifact| &artifact.changed);
            changed
                .map(|file| (&file.path, file.after.as_deref().unwrap_or("removed")))
                .collect::<BTreeMap<_, _>>()
        });
        for path in made.keys().chain(made_again.keys()).collect::<BTreeSet<_>>() {
            let [was, is] =
                [&made, &made_again].map(|files| files.get(path).copied().unwrap_or("not made or changed"));
            self.compare(&format!("artifact {path}"), was, is);
        }
        for artifact in
            was.artifacts.iter().filter(|artifact| artifact.changed.is_empty() && artifact.unchanged > 0)
        {
            let detail =
                "it was there before the recorded run and did not change, so the receipt has no hash of it";
            self.add(&format!("artifact {}", artifact.path), Verdict::NotCompared, detail.into());
        }
    }
}
