//! `th run --plan`: the very value that the sandbox would be built from.

use std::ffi::OsStr;
use std::io::{self, Write};

use serde_json::json;
use th_policy::{Access, Plan, Reason, Size, Span};

pub fn print(plan: &Plan, as_json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return writeln!(out, "{:#}", to_json(plan));
    }
    let Plan { view, command, environment, limits, .. } = plan;
    let mut row = |label: &str, value: String| writeln!(out, "{label:<12}{value}");
    row("command", list(command.argv.iter()))?;
    row("executable", shown(command.resolved.as_ref().unwrap_or(&command.program)))?;
    row("folder", shown(&command.working_directory))?;
    row("user", format!("{} ({}:{})", shown(&view.user.name), view.user.uid, view.user.gid))?;
    let private = ["/tmp".as_ref(), "/var/tmp".as_ref(), "/dev/shm".as_ref(), view.user.home.as_path()];
    row("private", list(private.into_iter().filter(|folder| view.ruling(folder).is_none())))?;
    for grant in &view.grants {
        row(access(grant.access), format!("{}  ({})", shown(&grant.path), reason(grant.reason)))?;
    }
    row("generated", list(view.files.keys()))?;
    let reserved = view
        .reserved
        .iter()
        .map(|path| view.workspace.as_ref().and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path));
    row("reserved", list(reserved))?;
    row("variables", list(environment.variables.keys()))?;
    row("dropped", list(environment.dropped.iter()))?;
    let limits = [
        limits.timeout_ms.map(|ms| format!("timeout {}", Span::from_millis(ms))),
        limits.cpu_time_ms.map(|ms| format!("CPU time {}", Span::from_millis(ms))),
        limits.memory_bytes.map(|bytes| format!("memory {}", Size::from_bytes(bytes))),
        limits.max_output_bytes.map(|bytes| format!("output {}", Size::from_bytes(bytes))),
        Some(format!("{} processes", limits.processes())),
    ];
    row("limits", limits.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn to_json(plan: &Plan) -> serde_json::Value {
    let grants = plan.view.grants.iter();
    json!({
        "command": plan.command.argv.iter().map(|argument| argument.to_string_lossy()).collect::<Vec<_>>(),
        "executable": plan.command.resolved.as_ref().map(|path| path.to_string_lossy()),
        "workingDirectory": plan.command.working_directory.to_string_lossy(),
        "grants": grants.map(|g| json!({"path": g.path.to_string_lossy(), "access": g.access, "reason": g.reason})).collect::<Vec<_>>(),
        "reserved": plan.view.reserved.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "policy": plan.effective_policy(),
    })
}

/// Quoted and escaped, unless it is plain.
pub fn shown(text: impl AsRef<OsStr>) -> String {
    let is_plain = |text: &&str| {
        !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-+=:@,".contains(c))
    };
    text.as_ref().to_str().filter(is_plain).map_or_else(|| format!("{:?}", text.as_ref()), str::to_owned)
}

fn list(items: impl Iterator<Item = impl AsRef<OsStr>>) -> String {
    items.map(shown).collect::<Vec<_>>().join(" ")
}

fn access(access: Access) -> &'static str {
    match access {
        Access::ReadOnly => "read-only",
        Access::ReadWrite => "read-write",
        Access::Discarded => "discarded",
        Access::Hidden => "hidden",
    }
}

fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::System => "system",
        Reason::Toolchain => "toolchain",
        Reason::Cache => "cache",
        Reason::Workspace => "workspace",
        Reason::Git => "the workspace's repository",
        Reason::Named => "named by you",
        Reason::Secret => "secret",
        Reason::Protected => "protected",
        Reason::Pinned => "cannot be renamed",
    }
}
