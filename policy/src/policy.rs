//! What a caller asks for.

use std::ffi::OsString;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::gate::Gate;
use crate::{Size, Span};

const DEFAULT_MAX_PROCESSES: u64 = 4096;

/// One command to run, and the policy to run it under.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The executable, then its arguments.
    pub command: Vec<OsString>,
    pub site: Site,
    pub policy: Policy,
}

/// Where the job works.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Site {
    /// In the workspace: in the caller's folder if that is inside it, else at its top.
    #[default]
    Workspace,
    /// In this folder of the workspace. A relative path starts at the workspace's top.
    Folder(PathBuf),
    /// In an empty private folder, with the workspace at its usual path.
    Beside,
    /// In an empty private folder, with no workspace.
    Empty,
    /// As `Empty`, without the caller's toolchains, settings and variables: for an engine.
    Bare,
}

/// A policy for `th`. Its keys are the flags of `th run`, and the flags win.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Policy {
    /// The folder that the job may write. By default the enclosing git checkout, else the current folder.
    pub workspace: Option<PathBuf>,
    /// Paths that the job may read.
    pub ro: Vec<PathBuf>,
    /// Paths that the job may read and write.
    pub rw: Vec<PathBuf>,
    /// Paths that fail to open.
    pub hide: Vec<PathBuf>,
    /// The workspace too is read-only.
    pub read_only: bool,
    /// Work on a throwaway view of the workspace: changes are listed, then dropped.
    pub scratch: bool,
    /// `NAME=value` sets a variable. `NAME` and `PREFIX_*` pass the caller's through.
    pub env: Vec<String>,
    /// Wall-clock time.
    pub timeout: Option<Span>,
    /// CPU time of all the job's processes together.
    pub cpu_time: Option<Span>,
    /// Memory of all the job's processes together, and of its files in `/tmp` and `$HOME`.
    pub memory: Option<Size>,
    /// Processes and threads at one time. 4096 by default.
    pub max_processes: Option<std::num::NonZeroU32>,
    /// Bytes on stdout and stderr together.
    pub max_output: Option<Size>,
    /// Where no boundary can be attested, run with the layers that the host allows.
    pub allow_degraded: bool,
    /// Refuse to run without an attested boundary, whatever else is allowed.
    pub require_sandbox: bool,
    /// In a container, let the job use the loopback that it shares with other processes.
    pub share_loopback: bool,
    /// Only these executables may start: a name on `PATH`, or a path. It also closes each class that is not allowed below.
    pub allow_executable: Option<Vec<String>>,
    /// Shells, and programs such as `xargs` that start any other.
    pub allow_shell_launcher: Option<bool>,
    /// `curl`, `ssh` and their like. They still have no network.
    pub allow_network_command: Option<bool>,
    /// `rm`, `rmdir`, `shutdown` and `reboot`.
    pub allow_destructive_command: Option<bool>,
    /// Installing, removing, updating or publishing packages.
    pub allow_package_mutation: Option<bool>,
    /// `git push`, `reset`, `checkout` and their like.
    pub allow_git_mutation: Option<bool>,
    /// What one call allows itself. A command has to pass this as well as the keys above.
    #[serde(skip)]
    pub call_gate: Option<Gate>,
    /// A folder in view whose top is hidden and protected as a workspace's is.
    #[serde(skip)]
    pub project: Option<PathBuf>,
    /// The file that this policy came from, which the job must not change.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Policy {
    /// This policy with `flags` on top: lists add up, and single values are replaced.
    pub fn overridden_by(self, flags: Self) -> Self {
        // A path that the flags name is no longer the file's to rule on.
        let named = [&flags.ro[..], &flags.rw, &flags.hide].concat();
        let merged = |mut ours: Vec<PathBuf>, theirs| {
            ours.retain(|path| {
                !named.iter().any(|name| std::path::absolute(name).is_ok_and(|name| name == *path))
            });
            [ours, theirs].concat()
        };
        Self {
            workspace: flags.workspace.or(self.workspace),
            ro: merged(self.ro, flags.ro),
            rw: merged(self.rw, flags.rw),
            hide: merged(self.hide, flags.hide),
            read_only: flags.read_only || self.read_only,
            scratch: flags.scratch || self.scratch,
            env: [self.env, flags.env].concat(),
            timeout: flags.timeout.or(self.timeout),
            cpu_time: flags.cpu_time.or(self.cpu_time),
            memory: flags.memory.or(self.memory),
            max_processes: flags.max_processes.or(self.max_processes),
            max_output: flags.max_output.or(self.max_output),
            allow_degraded: flags.allow_degraded || self.allow_degraded,
            require_sandbox: flags.require_sandbox || self.require_sandbox,
            share_loopback: flags.share_loopback || self.share_loopback,
            allow_executable: flags.allow_executable.or(self.allow_executable),
            allow_shell_launcher: flags.allow_shell_launcher.or(self.allow_shell_launcher),
            allow_network_command: flags.allow_network_command.or(self.allow_network_command),
            allow_destructive_command: flags.allow_destructive_command.or(self.allow_destructive_command),
            allow_package_mutation: flags.allow_package_mutation.or(self.allow_package_mutation),
            allow_git_mutation: flags.allow_git_mutation.or(self.allow_git_mutation),
            call_gate: flags.call_gate.or(self.call_gate),
            project: flags.project.or(self.project),
            file: flags.file.or(self.file),
        }
    }

    pub fn limits(&self) -> Limits {
        Limits {
            timeout_ms: self.timeout.map(Span::millis),
            cpu_time_ms: self.cpu_time.map(Span::millis),
            memory_bytes: self.memory.map(Size::bytes),
            max_processes: self.max_processes.map(|count| count.get().into()),
            max_output_bytes: self.max_output.map(Size::bytes),
        }
    }
}

/// The limits that were asked for. Each covers the job's whole process tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub timeout_ms: Option<u64>,
    pub cpu_time_ms: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub max_processes: Option<u64>,
    pub max_output_bytes: Option<u64>,
}

impl Limits {
    /// The process limit in force.
    pub fn processes(&self) -> u64 {
        self.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES)
    }
}
