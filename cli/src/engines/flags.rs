//! The flags that the engines' commands share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use th_engines::{Call, Checked, Checker, Engine, Error, HeadStart};
use th_evidence::{Runner, Workspace};
use th_policy::{Host, find_workspace};
use th_supervisor::{Refusal, Spawner};

use super::pages;
use crate::present::{Answer, print_json};

#[derive(Args)]
pub struct CheckFlags {
    /// Exit 1 when no label is earned
    #[arg(long, visible_alias = "fail-on-unproved")]
    pub fail_on_unverified: bool,
    /// Store the signed receipt in the workspace
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    setting: Setting,
}

#[derive(Args)]
pub struct Setting {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// The workspace [default: the enclosing git checkout, else this folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// For each run of an engine [default: 30000, and 120000 for Lean]
    #[arg(long, value_name = "N")]
    timeout_ms: Option<u64>,
    #[command(flatten)]
    programs: Programs,
}

#[derive(Args)]
#[command(next_help_heading = "Programs, in place of TRUTH_HARNESS_Z3 and its like, or PATH")]
pub struct Programs {
    #[arg(long, value_name = "PATH")]
    z3_command: Option<PathBuf>,
    #[arg(long, value_name = "PATH")]
    cvc5_command: Option<PathBuf>,
    #[arg(long, value_name = "PATH")]
    maxima_command: Option<PathBuf>,
    #[arg(long, value_name = "PATH")]
    sage_command: Option<PathBuf>,
    #[arg(long, value_name = "PATH")]
    python_command: Option<PathBuf>,
    #[arg(long, value_name = "PATH")]
    lean_command: Option<PathBuf>,
    #[arg(long, value_name = "PATH")]
    lake_command: Option<PathBuf>,
}

impl Programs {
    pub fn checker(&self, helper: Result<Spawner, Refusal>) -> Result<Checker, th_evidence::Error> {
        let spawner = helper.map_err(|refusal| th_evidence::Error::Invalid(refusal.reason))?;
        let commands = [
            (Engine::Z3, &self.z3_command),
            (Engine::Cvc5, &self.cvc5_command),
            (Engine::Maxima, &self.maxima_command),
            (Engine::Sage, &self.sage_command),
            (Engine::Sympy, &self.python_command),
            (Engine::Lean, &self.lean_command),
            (Engine::Lake, &self.lake_command),
        ];
        let commands =
            commands.into_iter().filter_map(|(engine, path)| Some((engine, path.clone()?))).collect();
        Ok(Checker::new(Arc::new(Runner::new(Host::current()?)), Arc::new(spawner), commands))
    }
}

impl Setting {
    /// Opens the workspace only to `write`. A check alone needs none.
    pub fn open(
        &self,
        helper: Result<Spawner, Refusal>,
        write: bool,
    ) -> Result<(Checker, Call, Option<Workspace>), th_evidence::Error> {
        let checker = self.programs.checker(helper)?;
        let top = match find_workspace(self.workspace.as_deref(), checker.host()) {
            Err(th_policy::Error::ImplicitWorkspace(_)) if !write => None,
            found => Some(found?),
        };
        let workspace = top.as_deref().filter(|_| write).map(Workspace::open).transpose()?;
        Ok((checker, Call { workspace: top, timeout_ms: self.timeout_ms, cancel: None }, workspace))
    }
}

impl CheckFlags {
    pub fn report(
        &self,
        HeadStart { blank, helper }: HeadStart,
        check: impl FnOnce(&Checker, &Call) -> Result<Checked, Error>,
    ) -> Answer {
        let (checker, call, workspace) = self.setting.open(helper, self.write)?;
        let checked = check(&checker.starting_in(blank), &call)?;
        let path = workspace.map(|workspace| workspace.publish(&checked.receipt)).transpose()?;
        match &path {
            _ if !self.setting.json => pages::check(&checked, path.as_deref()).print(),
            Some(path) => print_json(
                &serde_json::json!({"record": checked.record(), "written": true, "receiptPath": path}),
            ),
            None => print_json(&checked.record()),
        }?;
        Ok(checked.is_verified() || !self.fail_on_unverified)
    }
}
