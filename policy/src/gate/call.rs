//! A request to run code, as a tool call or `th code run` gives it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{Class, Gate, Party};
use crate::Policy;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Call {
    /// Why the code is run, in a few words. It goes into the receipt.
    pub purpose: String,
    /// The executable alone, such as "python3". No shell splits it: its arguments go in `args`.
    #[serde(deserialize_with = "word")]
    #[schemars(with = "String")]
    pub command: OsString,
    /// Passed exactly as given.
    #[serde(default, deserialize_with = "words")]
    #[schemars(with = "Vec<String>", skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<OsString>,
    /// Text for the command's stdin.
    pub stdin: Option<String>,
    /// New files by relative path, such as {"snippet.py": "print(1)"}. With these the job works on a throwaway view of the workspace: it can read everything as usual, and nothing that it writes is kept. In a container it works in an empty private folder instead.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// A project folder inside the server's root. By default the root.
    pub workspace_path: Option<PathBuf>,
    /// Where the command starts, relative to the workspace.
    pub working_directory: Option<PathBuf>,
    /// A short name for lists. By default the purpose.
    pub title: Option<String>,
    /// Workspace paths of the code that runs, for the receipt.
    #[serde(default)]
    pub code_refs: Vec<String>,
    /// Workspace paths that it reads, for the receipt.
    #[serde(default)]
    pub input_refs: Vec<String>,
    /// Workspace paths that it writes, for the receipt.
    #[serde(default)]
    pub output_refs: Vec<String>,
    /// Workspace paths of related evidence, for the receipt.
    #[serde(default)]
    pub evidence_refs: Vec<String>,
    /// Wall-clock limit. 10000 by default and at most 120000, unless the operator set another.
    pub timeout_ms: Option<u64>,
    /// Bytes of each stream to return, half head and half tail. 65536 by default, at most 1048576.
    pub max_output_bytes: Option<u64>,
    /// Report a run that does not pass as an error.
    #[serde(default)]
    pub fail_on_nonzero: bool,
    #[serde(default)]
    pub policy: OptIns,
}

/// What this call allows itself. It cannot widen the operator's policy.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(inline)]
pub struct OptIns {
    /// Must hold the command: a name such as "python3", or a path such as "./build/tool". By default the operator's list, if there is one.
    pub allowed_executables: Option<Vec<String>>,
    /// Refuse to run without an attested boundary, even if the operator would allow it.
    pub require_sandbox: Option<bool>,
    /// Shells, and launchers such as xargs.
    pub allow_shell_launcher: Option<bool>,
    /// curl, wget, ssh and their like. There is still no network.
    pub allow_network_command: Option<bool>,
    /// rm, rmdir, shutdown and reboot.
    pub allow_destructive_command: Option<bool>,
    /// install, add, remove, update or publish in npm, pnpm, yarn, bun, pip or cargo.
    pub allow_package_mutation: Option<bool>,
    /// git push, pull, fetch, clone, reset, clean, checkout, switch, merge or rebase.
    pub allow_git_mutation: Option<bool>,
}

fn word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<OsString, D::Error> {
    String::deserialize(deserializer).map(OsString::from)
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<OsString>, D::Error> {
    Vec::<String>::deserialize(deserializer).map(|words| words.into_iter().map(OsString::from).collect())
}

impl Call {
    pub fn argv(&self) -> Vec<OsString> {
        [&self.command].into_iter().chain(&self.args).cloned().collect()
    }
}

impl OptIns {
    /// What the call leaves unsaid is closed, unless the operator opened it by name.
    pub(super) fn gate(&self, operator: &Policy) -> Gate {
        let asked = |class| match class {
            Class::ShellLauncher => self.allow_shell_launcher,
            Class::NetworkCommand => self.allow_network_command,
            Class::DestructiveCommand => self.allow_destructive_command,
            Class::PackageMutation => self.allow_package_mutation,
            Class::GitMutation => self.allow_git_mutation,
        };
        let is_closed = |class: &Class| asked(*class).or(class.in_policy(operator)) != Some(true);
        Gate {
            of: Party::Call,
            executables: self
                .allowed_executables
                .clone()
                .or_else(|| operator.allow_executable.is_none().then(Vec::new)),
            closed: Class::ALL.into_iter().filter(is_closed).collect(),
        }
    }
}
