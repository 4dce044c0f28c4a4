//! `th.run.v1`: the record of one run or refusal. Fields may be added; none may change its meaning.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use th_policy::{EffectivePolicy, Host, Plan};
use th_probes::{Boundary, NetworkAccess};
use th_supervisor::{Changes, Execution, MovedAside, Outcome, Refusal, Status, StreamDigest};

use super::{Artifact, Order};
use crate::digest::sha256;
use crate::error::{Error, Result};
use crate::receipt::{MAX_RECEIPT_BYTES, Predicate, Subject};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    #[serde(flatten)]
    pub caller: Caller,
    pub command: Command,
    #[serde(default)]
    pub inputs: Inputs,
    /// `None` when the request was refused before it had a plan.
    pub policy: Option<EffectivePolicy>,
    /// `None` when no sandbox was measured.
    pub boundary: Option<Boundary>,
    pub network_access: NetworkAccess,
    pub execution: Execution,
    pub stdout: Option<StreamDigest>,
    /// `None` when it shared stdout's destination, and so its stream.
    pub stderr: Option<StreamDigest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moved_aside: Vec<MovedAside>,
}

/// What the caller says of the run. It is signed, but nothing checks it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Caller {
    /// The interface, such as `code-run` or `batch`. Absent for `th run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code_refs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub input_refs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_refs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence_refs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<crate::batch::Place>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub executable: String,
    pub args: Vec<String>,
    /// The executable and its arguments in hex, when one of them is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argv_hex: Option<Vec<String>>,
    pub working_directory: String,
    pub resolved_path: Option<String>,
    /// `None` when the file could not be read.
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inputs {
    /// What `HEAD` named. It says nothing of uncommitted changes.
    pub git_commit: Option<String>,
    /// What `--input` named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Hashed>,
    /// Variables that `--env` set to a value of the caller's choosing, not passed through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set_variables: Vec<String>,
    /// Files that came with the job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Hashed>,
    /// Stdin that came with the job. Relayed stdin is not hashed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<Stdin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hashed {
    pub path: String,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stdin {
    pub sha256: String,
    pub byte_length: u64,
}

impl Predicate for Run {
    const SCHEMA: &str = "th.run.v1";
    const ID_PREFIX: &str = "run";

    fn subjects(&self) -> Vec<Subject> {
        // In-toto wants each name once, and one artifact can lie in another.
        let mut named = HashSet::new();
        self.artifacts
            .iter()
            .flat_map(Artifact::made)
            .filter(|(name, _)| named.insert(name.to_string()))
            .map(|(name, sha256)| Subject::new(name, sha256))
            .collect()
    }
}

impl Run {
    pub(super) fn ordered(order: &Order, plan: Option<&Plan>, host: &Host) -> Result<Self> {
        let command = Command::new(&order.request.command, plan, host);
        // Half is left for base64 and for the rest of the record.
        let limit = MAX_RECEIPT_BYTES / 2;
        if serde_json::to_vec(&(&command, &order.caller)).map_or(true, |json| json.len() > limit) {
            return Err(Error::Invalid(format!(
                "the command and its description pass {} MiB. Put the long text in a file",
                limit >> 20
            )));
        }
        Ok(Self {
            caller: order.caller.clone(),
            command,
            inputs: Inputs::default(),
            policy: plan.map(Plan::effective_policy),
            boundary: None,
            network_access: NetworkAccess::Unknown,
            execution: Execution::default(),
            stdout: None,
            stderr: None,
            artifacts: Vec::new(),
            changes: None,
            moved_aside: Vec::new(),
        })
    }

    pub(super) fn ended(&mut self, outcome: &Outcome) {
        self.network_access = outcome.boundary.network_access();
        self.boundary = Some(outcome.boundary.clone());
        self.execution = outcome.execution.clone();
        self.stdout = Some(outcome.stdout.digest.clone());
        self.stderr = outcome.stderr.as_ref().map(|stderr| stderr.digest.clone());
        self.changes = outcome.changes.clone();
        self.moved_aside = outcome.moved_aside.clone();
    }

    /// Nothing ran, so nothing is attested, whatever the readings were.
    pub(super) fn refused(&mut self, refusal: Refusal) {
        self.boundary = refusal.boundary.map(|boundary| *boundary);
        self.execution =
            Execution { status: Status::Refused, reason: Some(refusal.reason), ..Execution::default() };
    }
}

impl Command {
    fn new(argv: &[OsString], plan: Option<&Plan>, host: &Host) -> Self {
        let mut words = argv.iter().map(|word| word.to_string_lossy().into_owned());
        let is_text = argv.iter().all(|word| word.to_str().is_some());
        Self {
            executable: words.next().unwrap_or_default(),
            args: words.collect(),
            argv_hex: (!is_text).then(|| argv.iter().map(|word| hex::encode(word.as_bytes())).collect()),
            working_directory: plan
                .map_or(&host.cwd, |plan| &plan.command.working_directory)
                .display()
                .to_string(),
            resolved_path: plan.and_then(|plan| Some(plan.command.resolved.as_ref()?.display().to_string())),
            sha256: None,
        }
    }

    /// As a person would type it.
    pub fn line(&self) -> String {
        crate::text::command([&self.executable].into_iter().chain(&self.args))
    }
}

impl Inputs {
    pub(super) fn supplied(Order { request, job, .. }: &Order) -> Self {
        let set_variables = request
            .policy
            .env
            .iter()
            .filter_map(|setting| Some(setting.split_once('=')?.0.to_owned()))
            .collect();
        let files = job
            .files
            .iter()
            .map(|(path, bytes)| Hashed { path: path.display().to_string(), sha256: sha256(bytes) });
        Self { set_variables, files: files.collect(), stdin: Stdin::of(&job.stdin), ..Self::default() }
    }

    pub(super) fn supplied_sha256(&self, program: &Path) -> Option<String> {
        let parts = |path| Path::components(path).filter(|part| *part != Component::CurDir);
        let file = self.files.iter().rfind(|file| parts(Path::new(&file.path)).eq(parts(program)))?;
        Some(file.sha256.clone())
    }
}

impl Stdin {
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        (!bytes.is_empty()).then(|| Self { sha256: sha256(bytes), byte_length: bytes.len() as u64 })
    }
}
