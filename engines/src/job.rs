//! One run of an engine: what it may see and use, and how it ended.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use th_evidence::{Caller, Order, Run};
use th_policy::{Policy, Reason, Request, Site, Size, Span, View};
use th_supervisor::{Execution, Outcome, Output, Status as Ending};

use crate::installation::Installation;
use crate::text::excerpt;
use crate::{Engine, Kind, Status};

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub installation: Installation,
    pub arguments: Vec<String>,
    /// As `NAME=value`.
    pub variables: Vec<String>,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Read-only, besides the installation.
    pub folders: Vec<PathBuf>,
    /// Those of `folders` that a job could replace with a link.
    pub in_workspace: Vec<PathBuf>,
    /// In place of the check's own.
    pub timeout_ms: Option<u64>,
}

impl Job {
    pub fn new(installation: Installation, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(|&argument| argument.into()).collect();
        Self {
            installation,
            arguments,
            variables: Vec::new(),
            files: Vec::new(),
            folders: Vec::new(),
            in_workspace: Vec::new(),
            timeout_ms: None,
        }
    }

    pub fn with_file(mut self, path: impl Into<PathBuf>, contents: impl AsRef<[u8]>) -> Self {
        self.files.push((path.into(), contents.as_ref().to_vec()));
        self
    }

    /// The folder that no longer is where it was found. The sandbox then mounts the very inodes of the view.
    pub fn replaced_in(&self, view: &View) -> Option<&PathBuf> {
        let is_granted = |folder: &Path| {
            view.grants.iter().any(|grant| grant.path == folder && grant.reason == Reason::Named)
        };
        self.in_workspace.iter().find(|folder| !is_granted(folder))
    }

    /// `ceiling` can hide more and allow less. None of its grants is passed on.
    pub fn order(&self, timeout_ms: u64, ceiling: &Policy) -> Order {
        let Installation { engine, program, folders, .. } = &self.installation;
        let (memory, output) = most_bytes(engine.facts().kind);
        let project = ceiling.project.as_ref();
        let policy = Policy {
            // Each once: of two readings of a path, one could go through a link unnoticed.
            ro: BTreeSet::from_iter(folders.iter().chain(&self.folders)).into_iter().cloned().collect(),
            env: self.variables.clone(),
            timeout: Some(Span::from_millis(self.timeout_ms.unwrap_or(timeout_ms))),
            hide: ceiling.hide.iter().chain(project.filter(|top| may_hide(top, program))).cloned().collect(),
            project: project.cloned(),
            memory: Some(Size::from_bytes(ceiling.memory.map_or(memory, |most| most.bytes().min(memory)))),
            cpu_time: ceiling.cpu_time,
            max_processes: ceiling.max_processes,
            max_output: Some(Size::from_bytes(output)),
            require_sandbox: true,
            ..Policy::default()
        };
        let command = std::iter::once(program.into()).chain(self.arguments.iter().map(Into::into)).collect();
        Order {
            request: Request { command, site: Site::Bare, policy },
            job: th_supervisor::Job {
                files: self.files.clone(),
                keep: 2 * output as usize,
                ..Default::default()
            },
            caller: Caller {
                via: Some("engine".into()),
                purpose: Some(engine.facts().id.into()),
                ..Caller::default()
            },
            ..Order::default()
        }
    }
}

/// Whether a workspace in a system folder can be hidden whole, and not only its secrets. It can be
/// a part of the system, such as `/usr/lib`, and a container may allow no mounts.
fn may_hide(workspace: &Path, program: &Path) -> bool {
    let is_project = workspace.starts_with("/usr/src") || workspace.join(".git").exists();
    is_project && !program.starts_with(workspace) && !th_probes::declares_container()
}

/// Of memory, and of output.
pub fn most_bytes(kind: Kind) -> (u64, u64) {
    if kind == Kind::Proof { (8 << 30, 512 << 20) } else { (4 << 30, 64 << 20) }
}

/// Why a check has no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// The engine is missing, or did not start.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Broken(String),
    /// A receipt could not be stored.
    #[error(transparent)]
    Fatal(#[from] th_evidence::Error),
}

impl Stop {
    pub fn out_of_time(name: &str) -> Self {
        Self::Limit(format!("{name} ran out of time. To allow more, raise timeoutMs or --timeout-ms"))
    }

    pub fn status(&self, kind: Kind) -> Status {
        match (self, kind) {
            (Self::Unavailable(_), Kind::Proof) => Status::BackendUnavailable,
            (Self::Unavailable(_), _) => Status::SolverUnavailable,
            (Self::Limit(_), Kind::Smt) => Status::Unknown,
            _ => Status::Error,
        }
    }
}

pub struct Ran {
    name: &'static str,
    execution: Execution,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Ran {
    pub fn new(engine: Engine, run: &Run, outcome: Option<Outcome>) -> Result<Self, Stop> {
        let (name, execution) = (engine.name(), run.execution.clone());
        let Some(Outcome { stdout, stderr, .. }) = outcome else {
            return Err(Stop::Unavailable(format!(
                "{name} did not start: {}",
                execution.reason.unwrap_or_default()
            )));
        };
        let whole = |Output { head, tail, .. }| [head, tail].concat();
        let stderr = String::from_utf8_lossy_owned(stderr.map_or_default(whole));
        Ok(Self { name, execution, stdout: whole(stdout), stderr })
    }

    /// The engine's exit code, if it ended by itself and all its output is here.
    pub fn ended(&self) -> Result<u8, Stop> {
        let Self { name, execution, .. } = self;
        match (execution.status, &execution.limit_hit, execution.exit_code) {
            (Ending::TimedOut, ..) => Err(Stop::out_of_time(name)),
            // Without a cgroup, a job that only fills its process limit is said to have hit it.
            (Ending::Passed, _, Some(code)) | (Ending::Failed, None, Some(code)) => Ok(code),
            (_, Some(limit), _) => Err(Stop::Limit(format!(
                "{name} reached its {limit} limit. Ask something smaller, or raise a server's --{limit} if it has one"
            ))),
            _ => Err(self.broke()),
        }
    }

    pub fn broke(&self) -> Stop {
        Stop::Broken(format!("{} gave no verdict: {}", self.name, self.last_words()))
    }

    pub fn did_not_start(&self) -> Stop {
        match self.ended() {
            Err(limit @ Stop::Limit(_)) => limit,
            _ => Stop::Unavailable(format!(
                "{} did not start, or is another program: {}",
                self.name,
                self.last_words()
            )),
        }
    }

    fn last_words(&self) -> String {
        let ending = match &self.execution {
            Execution { reason: Some(reason), .. } => return reason.clone(),
            Execution { exit_code: Some(code), .. } => format!("it exited with {code}"),
            Execution { signal, .. } => format!("signal {} ended it", signal.unwrap_or_default()),
        };
        let last = self.stderr.lines().rfind(|line| !line.trim().is_empty());
        last.map_or(ending.clone(), |line| format!("{ending}, saying \"{}\"", excerpt(line, 300)))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use th_policy::Host;

    use super::*;

    #[test]
    fn a_package_that_became_a_link_is_noticed() {
        let temporary = tempfile::tempdir().unwrap();
        let at = |path: &str| temporary.path().canonicalize().unwrap().join(path);
        let installation = Installation {
            engine: Engine::Lean,
            program: "/bin/true".into(),
            folders: Default::default(),
            sha256: None,
        };
        let package = vec![at("packages/dep")];
        let job = Job { folders: package.clone(), in_workspace: package, ..Job::new(installation, &[]) };
        let is_replaced = || {
            let request = job.order(1000, &Policy::default()).request;
            job.replaced_in(&View::resolve(&request, &Host::current().unwrap()).unwrap()).is_some()
        };
        fs::create_dir_all(at("packages/dep")).unwrap();
        assert!(!is_replaced());
        for replaced in ["packages/dep", "packages"] {
            let elsewhere = at(&format!("elsewhere-{}", replaced.len()));
            fs::rename(at(replaced), &elsewhere).unwrap();
            std::os::unix::fs::symlink(elsewhere, at(replaced)).unwrap();
            assert!(is_replaced(), "{replaced}");
        }
    }
}
