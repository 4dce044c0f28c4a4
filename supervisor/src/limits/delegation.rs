//! Makes a delegated cgroup v2 usable. The kernel hands controllers down only from a group that
//! holds no process, so `th` first moves itself into a leaf beside its jobs.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use nix::unistd::getpid;

use crate::family;

const LEAF: &str = "th-supervisor";

/// The group that the caller was started in, given the one that it is in now.
pub fn origin(current: &Path) -> &Path {
    current.parent().filter(|_| current.ends_with(LEAF)).unwrap_or(current)
}

/// Has `group` hand `controller` down to its children. Fails, with nothing changed, unless the
/// group does so already or is `th`'s alone.
pub fn enable(group: &Path, controller: &str) -> io::Result<()> {
    let lists = |file| {
        fs::read_to_string(group.join(file))
            .map(|names| names.split_whitespace().any(|name| name == controller))
    };
    if lists("cgroup.subtree_control")? {
        return Ok(());
    }
    let members = || fs::read_to_string(group.join("cgroup.procs"));
    if !(is_delegated(group) && lists("cgroup.controllers")? && are_ours(&members()?)) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let leaf = group.join(LEAF);
    fs::create_dir_all(&leaf)?;
    // Twice, since the spawner may clone an init just before it is moved itself.
    for _ in 0..2 {
        for member in members()?.lines() {
            // One that has just ended is no failure, and one that stays fails the next step.
            let _ = fs::write(leaf.join("cgroup.procs"), member);
        }
    }
    fs::write(group.join("cgroup.subtree_control"), format!("+{controller}"))
}

/// A manager starts nothing more in a scope or in a group that it has marked, and removes either
/// with all beneath it. In any other, a command that it starts later would fail.
fn is_delegated(group: &Path) -> bool {
    let mut mark = [0];
    group.extension().is_some_and(|kind| kind == "scope")
        || (rustix::fs::getxattr(group, "user.delegate", &mut mark).is_ok() && mark == *b"1")
}

fn are_ours(members: &str) -> bool {
    let ours: HashSet<_> = family::with_descendants(getpid()).map(|process| process.pid).collect();
    members.lines().all(|member| member.parse().is_ok_and(|pid| ours.contains(&pid)))
}
