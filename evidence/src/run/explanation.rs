//! What the policy kept from a job, and the flag that would grant it.

use std::path::Path;

use serde::Serialize;
use th_policy::{Access, EffectivePolicy};

use super::Run;
use crate::text;

/// The sandbox has its own of these.
const PRIVATE: &[&str] = &["/dev", "/proc", "/sys"];

#[derive(Debug, Serialize)]
pub struct Restriction {
    pub what: &'static str,
    /// Paths or variables. Empty when `what` says it all.
    pub names: Vec<String>,
    pub fix: String,
}

/// Read from the receipt alone: `th` does not watch which files a job tries.
pub fn restrictions(run: &Run) -> Vec<Restriction> {
    let Some(policy) = &run.policy else { return Vec::new() };
    let defaults = &policy.defaults;
    let listed = |what, names: Vec<String>, fix: &str| {
        (!names.is_empty()).then(|| Restriction { what, names, fix: fix.to_owned() })
    };
    let general = |what, fix: &str| Some(Restriction { what, names: Vec::new(), fix: fix.to_owned() });
    let workspace_if = |access| {
        policy.workspace.iter().filter(|_| policy.workspace_access == Some(access)).cloned().collect()
    };

    let outside: Vec<_> =
        run.command.args.iter().filter(|word| is_outside(policy, Path::new(word))).cloned().collect();
    let grants = text::command(outside.iter().flat_map(|path| ["--ro", path]));
    let limit = run.execution.limit_hit.iter().cloned().collect();
    [
        listed(
            "Limit that was hit",
            limit,
            &format!("raise --{}", run.execution.limit_hit.as_deref().unwrap_or_default()),
        ),
        listed("Named in the command, but outside the sandbox", outside, &grants),
        listed("Hidden as secrets", defaults.hidden.clone(), "--ro PATH grants one by name"),
        listed("Hidden on request", policy.hide.clone(), "remove its --hide"),
        general("Hidden: everything else outside the workspace", "--ro PATH or --rw PATH"),
        listed("Read-only workspace", workspace_if(Access::ReadOnly), "remove --read-only"),
        listed(
            "Read-only, since the host would run or obey them",
            defaults.protected.clone(),
            "--rw PATH grants one by name",
        ),
        listed("Read-only", [&policy.ro[..], &defaults.read_only].concat(), "--rw PATH"),
        listed("Writes discarded", defaults.discarded.clone(), "--rw PATH keeps them"),
        listed("Dropped from the environment", policy.dropped_variables.clone(), "-e NAME or -e 'PREFIX_*'"),
        general("The network", "no flag grants it; fetch what the job needs before the run"),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn is_outside(policy: &EffectivePolicy, path: &Path) -> bool {
    let defaults = &policy.defaults;
    let lists = [&policy.ro, &policy.rw, &defaults.read_only, &defaults.discarded, &defaults.git];
    let mut visible = lists
        .into_iter()
        .flatten()
        .chain(&policy.workspace)
        .map(String::as_str)
        .chain(PRIVATE.iter().copied());
    // `/bin` and `/lib` are links into `/usr` on most systems.
    let through_usr = Path::new("/usr").join(path.strip_prefix("/").unwrap_or(path));
    let is_linked = ["/bin", "/sbin", "/lib", "/lib64"].iter().any(|link| path.starts_with(link));
    let path = if is_linked { &through_usr } else { path };
    path.is_absolute() && path.components().count() > 2 && !visible.any(|granted| path.starts_with(granted))
}
