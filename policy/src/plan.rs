//! A request, resolved against the host: everything that the job will see and be.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::gate::{self, Gate};
use crate::{Error, FileId, Host, Limits, Request, command, environment, layout, lookups};

#[derive(Clone, Debug)]
pub struct Plan {
    pub view: View,
    pub command: Command,
    pub environment: Environment,
    pub limits: Limits,
    /// The gates that the command passed.
    pub gates: Vec<Gate>,
}

impl Plan {
    pub fn resolve(request: &Request, host: &Host) -> Result<Self, Error> {
        Self::within(View::resolve(request, host)?, request, host)
    }

    /// Resolves the command and its environment in a view that was resolved for the same policy.
    pub fn within(view: View, request: &Request, host: &Host) -> Result<Self, Error> {
        let environment = environment::resolve(request, &view, host)?;
        let command = command::resolve(request, &view, &environment)?;
        let plan = Self { view, command, environment, limits: request.policy.limits(), gates: Vec::new() };
        gate::admit(plan, &request.policy, host)
    }

    /// The policy in force, as a receipt records it: it has no variable's value.
    pub fn effective_policy(&self) -> EffectivePolicy {
        let paths = |wanted: fn(&Grant) -> bool| {
            self.view.grants.iter().filter(|grant| wanted(grant)).map(|grant| text(&grant.path)).collect()
        };
        let names =
            |names: &[OsString]| names.iter().map(|name| name.to_string_lossy().into_owned()).collect();
        let passed: Vec<_> = self.environment.variables.keys().cloned().collect();
        EffectivePolicy {
            workspace: self.view.workspace.as_deref().map(text),
            workspace_access: self.view.workspace_access(),
            ro: paths(|g| g.reason == Reason::Named && g.access == Access::ReadOnly),
            rw: paths(|g| g.reason == Reason::Named && g.access == Access::ReadWrite),
            hide: paths(|g| g.reason == Reason::Named && g.access == Access::Hidden),
            env: names(&self.environment.named),
            limits: self.limits,
            allow_degraded: self.view.may_degrade,
            share_loopback: self.view.share_loopback,
            gates: self.gates.clone(),
            defaults: Defaults {
                read_only: paths(|g| matches!(g.reason, Reason::System | Reason::Toolchain)),
                discarded: paths(|g| g.reason == Reason::Cache),
                git: paths(|g| g.reason == Reason::Git),
                hidden: paths(|g| g.reason == Reason::Secret),
                protected: paths(|g| g.reason == Reason::Protected),
            },
            variables: names(&passed),
            dropped_variables: names(&self.environment.dropped),
        }
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The sandbox apart from the command in it. Two equal views are the same sandbox, down to the
/// inodes, so one can be built ahead and compared with a fresh one before use.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub workspace: Option<PathBuf>,
    /// Where a job works unless its request names a folder.
    pub working_directory: PathBuf,
    pub user: User,
    /// Host paths, parents first. The last one that contains a path rules it.
    pub grants: Vec<Grant>,
    /// Symbolic links of the host that lead to the grants, by path.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Files that the job sees in place of the host's, by path.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Protected names that do not exist yet. One that the job creates is moved aside.
    pub reserved: Vec<PathBuf>,
    pub may_degrade: bool,
    pub share_loopback: bool,
}

impl View {
    pub fn resolve(request: &Request, host: &Host) -> Result<Self, Error> {
        lookups::checked(|| layout::lay_out(request, host))
    }

    /// The grant that rules a path without symbolic links.
    pub fn ruling(&self, path: &Path) -> Option<&Grant> {
        self.grants.iter().rev().find(|grant| crate::paths::contains(&grant.path, path))
    }

    /// The job starts in an empty folder of its own, and not in the workspace.
    pub fn has_own_folder(&self) -> bool {
        self.workspace.as_ref().is_none_or(|top| !crate::paths::contains(top, &self.working_directory))
    }

    fn workspace_access(&self) -> Option<Access> {
        Some(self.ruling(self.workspace.as_ref()?)?.access)
    }
}

/// The job's user, as the job sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub name: String,
    /// A private folder, at the path of the caller's home.
    pub home: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// The same inside and outside, with no symbolic link before its last name.
    pub path: PathBuf,
    pub access: Access,
    pub reason: Reason,
    /// The file that the path named when the plan was made.
    pub id: FileId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    ReadWrite,
    /// Writable, but the host's files stay as they were.
    Discarded,
    /// Fails to open.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    System,
    Toolchain,
    Cache,
    Workspace,
    /// The repository of a linked worktree or submodule.
    Git,
    /// `--ro`, `--rw` or `--hide`.
    Named,
    /// A credential, a `.env` file or `th`'s state.
    Secret,
    /// The host would later run or obey it.
    Protected,
    /// Holds something hidden or protected, so it cannot be renamed.
    Pinned,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    /// The executable as the caller wrote it, then its arguments.
    pub argv: Vec<OsString>,
    pub working_directory: PathBuf,
    /// What `execve` is given.
    pub program: PathBuf,
    /// The host's file behind `program`. `None` for a file that is supplied with the job.
    pub resolved: Option<PathBuf>,
    /// The SHA-256 of a `program` that the gate judged and a job could change. It runs only if it still has it.
    pub pinned: Option<[u8; 32]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment {
    pub variables: BTreeMap<OsString, OsString>,
    /// Those that `--env` set or passed through.
    pub named: Vec<OsString>,
    /// The caller's variables that the job does not get.
    pub dropped: Vec<OsString>,
}

/// Part of the receipt format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct EffectivePolicy {
    pub workspace: Option<String>,
    /// `discarded` under `--scratch`.
    pub workspace_access: Option<Access>,
    pub ro: Vec<String>,
    pub rw: Vec<String>,
    pub hide: Vec<String>,
    /// The variables that `--env` named.
    pub env: Vec<String>,
    pub limits: Limits,
    pub allow_degraded: bool,
    pub share_loopback: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<Gate>,
    pub defaults: Defaults,
    pub variables: Vec<String>,
    pub dropped_variables: Vec<String>,
}

/// What the default policy found on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Defaults {
    pub read_only: Vec<String>,
    pub discarded: Vec<String>,
    pub git: Vec<String>,
    pub hidden: Vec<String>,
    pub protected: Vec<String>,
}
