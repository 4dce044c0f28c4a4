//! The operator's ceiling, and the request that a call makes under it.

use std::path::{Path, PathBuf};

use super::{Call, Denial};
use crate::{Error, Host, Policy, Request, Site, Span, paths, supplied, variable_is_true, workspace};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const MAX_TIMEOUT_MS: u64 = 120_000;
const ROOT_VARIABLES: [&str; 2] = ["TRUTH_HARNESS_ROOT", "CLAUDE_PROJECT_DIR"];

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
