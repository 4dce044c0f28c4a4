//! How a run ended. The serialisable types are part of the receipt format.

use serde::{Deserialize, Serialize};
use th_probes::Boundary;

#[derive(Debug)]
pub struct Outcome {
    pub boundary: Boundary,
    pub execution: Execution,
    pub stdout: Output,
    /// `None` when it shared stdout's destination, and so its stream.
    pub stderr: Option<Output>,
    /// What the job changed on a scratch workspace.
    pub changes: Option<Changes>,
    /// Protected names that the job created.
    pub moved_aside: Vec<MovedAside>,
}

impl Outcome {
    /// What `th run` exits with.
    pub fn exit_code(&self) -> u8 {
        match (&self.execution, self.execution.status) {
            (_, Status::TimedOut) => 124,
            (_, Status::Refused | Status::Error) => 125,
            (Execution { exit_code: Some(code), .. }, Status::Passed | Status::Failed) => *code,
            (Execution { signal, .. }, _) => 128 + signal.unwrap_or(libc::SIGKILL as u8),
        }
    }
}

/// A job can choose only between the first two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    TimedOut,
    CpuLimit,
    OutOfMemory,
    OutputLimit,
    Refused,
    #[default]
    Error,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Execution {
    pub status: Status,
    pub exit_code: Option<u8>,
    pub signal: Option<u8>,
    pub duration_ms: u64,
    pub cpu_time_ms: u64,
    pub peak_memory_bytes: u64,
    /// The flag of the limit that was hit, such as `memory`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_hit: Option<String>,
    /// How each limit on the process tree was enforced.
    pub mechanisms: Mechanisms,
    /// Why `th` refused or ended the run, with the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For Truth Harness's callers. It is added to their replies, and never signed.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub timed_out: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Mechanisms {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Mechanism>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_time: Option<Mechanism>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<Mechanism>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mechanism {
    CgroupV2,
    CgroupV1,
    /// `RLIMIT_NPROC`, which counts the processes of the job's user namespace.
    Rlimit,
    /// The supervisor adds up the tree from procfs, many times a second.
    Sampling,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub digest: StreamDigest,
    /// The head and the tail of a captured stream. The tail is empty unless bytes between were dropped.
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamDigest {
    /// Hash and length cover all output, kept or not.
    pub sha256: String,
    pub byte_length: u64,
    /// Some of it was not kept or not passed on.
    pub truncated: bool,
    /// What was kept. It is added to replies, and never signed.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// How much could be kept. As `text`, but only for Truth Harness's callers.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub total: u64,
    /// The first of them, by path.
    pub listed: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub kind: ChangeKind,
    /// Relative to the workspace. A folder ends with `/`.
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Added,
    Modified,
    Removed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedAside {
    pub path: String,
    pub to: String,
}
