//! A request to run code, and the operator's ceiling that it has to stay under.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{Class, Denial, Gate, Party};
use crate::{Error, Host, Policy, Request, Site, Span, paths, supplied, variable_is_true, workspace};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const MAX_TIMEOUT_MS: u64 = 120_000;
const ROOT_VARIABLES: [&str; 2] = ["TRUTH_HARNESS_ROOT", "CLAUDE_PROJECT_DIR"];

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
    fn gate(&self, operator: &Policy) -> Gate {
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

/// Whoever started `th`, and all that they allow.
#[derive(Clone, Debug)]
pub struct Operator {
    policy: Policy,
    host: Host,
    runs_code: bool,
    /// The host can give a job a throwaway view of the workspace without copying it.
    pub has_scratch: bool,
}

impl Operator {
    /// A person at a command line, who needs no opt-in.
    pub fn at_command_line(mut policy: Policy, host: &Host) -> Self {
        policy.allow_degraded |= variable_is_true("TRUTH_HARNESS_ALLOW_UNSANDBOXED_CODE_RUN");
        Self { policy, host: host.clone(), runs_code: true, has_scratch: true }
    }

    /// Of a server whose calls come from an agent.
    pub fn of_server(mut policy: Policy, host: &Host) -> Self {
        let named = ROOT_VARIABLES.iter().find_map(|name| host.variable(name)).map(PathBuf::from);
        // Left unnamed, a root that is too wide is refused at each call.
        let current = (!host.is_too_wide(&host.cwd)).then(|| host.cwd.clone());
        policy.workspace = policy.workspace.or(named).or(current);
        policy.allow_degraded = false;
        Self {
            runs_code: variable_is_true("TRUTH_HARNESS_ALLOW_CODE_RUN"),
            ..Self::at_command_line(policy, host)
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn runs_code(&self) -> bool {
        self.runs_code
    }

    pub fn root(&self) -> Result<PathBuf, Error> {
        workspace::find(self.policy.workspace.as_deref(), &self.host)
    }

    /// The folder that a call's `workspacePath` names: the root, or one inside it.
    pub fn workspace(&self, named: Option<&Path>) -> Result<PathBuf, Error> {
        folder_in(&self.root()?, "workspacePath", named)
    }

    /// What to plan for a call. The sandbox's workspace is always the root: a call that could choose
    /// another could choose `.git`.
    pub fn request(&self, call: &Call) -> Result<Request, Error> {
        if !self.runs_code {
            return Err(Denial::SwitchedOff.into());
        }
        if call.purpose.trim().is_empty() {
            return Err(Denial::NoPurpose.into());
        }
        let root = self.root()?;
        let workspace = folder_in(&root, "workspacePath", call.workspace_path.as_deref())?;
        let folder = folder_in(&workspace, "the working folder", call.working_directory.as_deref())?;
        for reference in
            [&call.code_refs, &call.input_refs, &call.output_refs, &call.evidence_refs].into_iter().flatten()
        {
            place_in(&workspace, "the reference", Path::new(reference))?;
        }
        // An allowed script would import a supplied `json.py`.
        if !call.files.is_empty() && self.policy.read_only && self.policy.allow_executable.is_some() {
            return Err(Denial::FixedWorkspace.into());
        }
        let command = Path::new(&call.command);
        if crate::command::is_path(command)
            && call.files.keys().any(|file| folder.join(file) == folder.join(command))
        {
            return Err(Denial::Supplied(command.to_owned()).into());
        }

        let mut policy = self.policy.clone();
        let ceiling = policy.timeout.map(Span::millis);
        let asked = call.timeout_ms.or(ceiling).or(Some(DEFAULT_TIMEOUT_MS));
        policy.timeout =
            supplied::limit("timeoutMs", asked, ceiling.or(Some(MAX_TIMEOUT_MS)))?.map(Span::from_millis);
        policy.require_sandbox |= call.policy.require_sandbox == Some(true);
        policy.call_gate = Some(call.policy.gate(&self.policy));
        policy.project = (workspace != root).then_some(workspace);
        // Supplied files never reach the workspace itself.
        let mut site = Site::Folder(folder);
        match (call.files.is_empty(), self.has_scratch) {
            (true, _) => {}
            (false, true) => (policy.scratch, policy.read_only) = (true, false),
            (false, false) => site = Site::Beside,
        }
        Ok(Request { command: call.argv(), site, policy })
    }
}

fn folder_in(workspace: &Path, field: &'static str, named: Option<&Path>) -> Result<PathBuf, Error> {
    let Some(named) = named else { return Ok(workspace.to_owned()) };
    let folder = Some(place_in(workspace, field, named)?).filter(|folder| folder.is_dir());
    Ok(folder.ok_or_else(|| Denial::NotAFolder { field, path: named.to_owned() })?)
}

/// Where a path leads once its links are followed. It need not exist.
fn place_in(workspace: &Path, field: &'static str, named: &Path) -> Result<PathBuf, Denial> {
    let walk =
        paths::walk(&workspace.join(named)).ok().filter(|walk| !walk.missing.iter().any(|name| name == ".."));
    let place = walk.map(|walk| walk.place());
    place.filter(|place| paths::contains(workspace, place)).ok_or_else(|| Denial::Outside {
        field,
        path: named.to_owned(),
        workspace: workspace.to_owned(),
    })
}
