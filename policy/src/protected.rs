//! Protects what the host would later run or obey.

use std::io::ErrorKind;
use std::path::Path;

use crate::git::Repository;
use crate::layout::Layout;
use crate::{Access, FileId, Reason, lookups, paths};

/// At the top of every writable grant: settings that agents and editors act on, and our evidence.
#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    ".truth-harness", ".mcp.json",
    ".claude", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".roo", ".kiro", ".amazonq", ".opencode",
    "opencode.json", ".aider.conf.yml", ".vscode", ".idea", ".zed",
];

/// In the home folder, when a grant makes it writable: what a login runs.
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish",
    ".gitconfig", ".config/git", ".config/systemd", ".config/autostart", ".ssh",
];

pub fn protect(layout: &mut Layout, repository: Option<&Repository>, policy_file: Option<&Path>) {
    let host = layout.host;
    let writable = layout.grants().filter(|grant| {
        grant.access == Access::ReadWrite
            && grant.id.is_folder
            && matches!(grant.reason, Reason::Workspace | Reason::Named)
    });
    for top in writable.map(|grant| grant.path.clone()).collect::<Vec<_>>() {
        protect_top(layout, &top, repository);
    }
    if let Some(home) = host.home.as_ref().filter(|home| layout.access(home) == Access::ReadWrite) {
        for name in IN_HOME {
            protect_path(layout, &home.join(name));
        }
    }
    if let Some(file) = policy_file {
        protect_path(layout, &host.cwd.join(file));
    }
    if let Some(executable) = &host.executable {
        make_read_only(layout, executable);
    }
}

pub fn protect_top(layout: &mut Layout, top: &Path, repository: Option<&Repository>) {
    for name in NAMES {
        protect_in(layout, top, name);
    }
    match repository.filter(|repository| repository.top == top) {
        Some(repository) => repository.protect(layout),
        None => Repository::at(top).into_iter().for_each(|other| other.protect(layout)),
    }
}

/// As [`protect_path`], in one call for a plain name in a folder whose path has no link.
pub fn protect_in(layout: &mut Layout, folder: &Path, name: &str) {
    let path = folder.join(name);
    match lookups::entry(&path) {
        Ok(metadata) if metadata.is_symlink() => protect_path(layout, &path),
        Ok(_) => make_read_only(layout, &path),
        Err(error) if error.kind() == ErrorKind::NotFound => reserve(layout, &path),
        Err(_) => protect_path(layout, &path),
    }
}

/// Makes a path and the links on its way read-only, or reserves it if it is absent.
pub fn protect_path(layout: &mut Layout, path: &Path) {
    let Ok(walk) = paths::walk(path) else {
        // A job can shut a folder now, and open it again in a run that saw nothing to protect there.
        let obstacle = path.ancestors().find(|above| lookups::entry(above).is_ok());
        let real =
            obstacle.and_then(|last| Some(paths::resolve(last.parent()?).ok()?.path.join(last.file_name()?)));
        return real.into_iter().for_each(|obstacle| make_read_only(layout, &obstacle));
    };
    for (link, _) in &walk.links {
        make_read_only(layout, link);
    }
    match walk.missing.first() {
        None => make_read_only(layout, &walk.reached),
        Some(_) if walk.missing.iter().any(|name| name == "..") => {
            reserve(layout, &walk.reached.join(&walk.missing[0]))
        }
        Some(_) => reserve(layout, &walk.missing.iter().fold(walk.reached, |path, name| path.join(name))),
    }
}

pub fn make_read_only(layout: &mut Layout, path: &Path) {
    if layout.access(path) == Access::ReadWrite
        && !layout.is_named(path)
        && let Ok(id) = FileId::at(path)
    {
        layout.rule(path.to_owned(), id, Access::ReadOnly, Reason::Protected);
    }
}

fn reserve(layout: &mut Layout, path: &Path) {
    if layout.access(path) == Access::ReadWrite {
        layout.reserved.push(path.to_owned());
    }
}
