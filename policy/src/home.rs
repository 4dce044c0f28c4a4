//! Gives the job's user a name, a home and git's identity.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::git::config;
use crate::layout::Layout;
use crate::lookups::{read_settings, read_start};
use crate::{Access, Reason, User, paths};

const FALLBACK_HOME: &str = "/home/th";

/// Settings that change what a commit holds. The rest can carry tokens.
#[rustfmt::skip]
const GIT_SETTINGS: &[&str] = &[
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
    "init.defaultbranch", "core.autocrlf", "core.eol", "pull.rebase", "pull.ff", "merge.ff", "merge.conflictstyle",
    // Without these, a large file would be committed in place of its pointer.
    "filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required",
];

pub fn user(layout: &mut Layout, (uid, gid): (u32, u32)) -> User {
    let host = layout.host;
    // A home that is absent or the root, as in many containers, has to be made somewhere writable.
    let usable = |home: &&PathBuf| {
        !crate::system::is_sandboxes_own(home)
            && layout.ruling(home).is_none_or(|grant| grant.reason != Reason::System)
    };
    let home = host.home.as_ref().filter(usable).cloned().unwrap_or_else(|| FALLBACK_HOME.into());
    if let Some(named) = host
        .variable("HOME")
        .filter(|named| *named != home)
        .and_then(|named| paths::resolve(named.as_ref()).ok())
    {
        layout.keep_links(named.links);
    }

    // Names are read from the files alone: a directory service is out of the job's reach too.
    let passwd = read_start(Path::new("/etc/passwd")).unwrap_or_default();
    let own = entry(&passwd, uid);
    let callers = host
        .variable("USER")
        .and_then(|name| name.to_str())
        .filter(|name| uid == host.uid && !name.contains([':', '\n']));
    let name = own.as_ref().map(|fields| fields[0]).or(callers).unwrap_or("th").to_owned();
    if own.is_none_or(|fields| fields.get(5).map(Path::new) != Some(&home)) {
        let line =
            format!("{name}:x:{uid}:{gid}::{}:/bin/sh\n", home.to_string_lossy().replace([':', '\n'], "_"));
        replace(layout, "/etc/passwd", line + &passwd);
    }
    let groups = read_start(Path::new("/etc/group")).unwrap_or_default();
    if entry(&groups, gid).is_none() {
        replace(layout, "/etc/group", format!("{name}:x:{gid}:\n{groups}"));
    }
    // The sandbox's host name is `localhost`.
    let hosts = read_start(Path::new("/etc/hosts")).unwrap_or_default();
    if !hosts
        .lines()
        .any(|line| line.starts_with("127.0.0.1") && line.split_whitespace().any(|word| word == "localhost"))
    {
        replace(layout, "/etc/hosts", format!("127.0.0.1 localhost\n::1 localhost\n{hosts}"));
    }
    User { uid, gid, name, home }
}

/// The fields of the line in `/etc/passwd` or `/etc/group` with this id.
fn entry(table: &str, id: u32) -> Option<Vec<&str>> {
    let id = id.to_string();
    table.lines().find(|line| line.split(':').nth(2) == Some(&id)).map(|line| line.split(':').collect())
}

fn replace(layout: &mut Layout, path: &str, text: String) {
    if let Some(found) =
        paths::resolve(Path::new(path)).ok().filter(|found| layout.access(&found.path) == Access::ReadOnly)
    {
        layout.files.insert(found.path, text.into_bytes());
    }
}

pub fn add_git_settings(layout: &mut Layout, user: &User, workspace: Option<&Path>) {
    let (settings_file, ignore_file) = (user.home.join(".gitconfig"), user.home.join(".gitignore"));
    if layout.ruling(&settings_file).is_some() || layout.ruling(&ignore_file).is_some() {
        return;
    }
    let host = layout.host;
    let mut settings = BTreeMap::new();
    // People keep a work identity under `includeIf "gitdir:~/work/"`.
    let applies = |folder: &Path, key: &str| {
        let pattern = key.strip_circumfix("includeif.gitdir:", ".path");
        let above = pattern.map(|pattern| config::path(pattern.trim_end_matches('*'), folder, host));
        key == "include.path"
            || workspace.zip(above).is_some_and(|(top, above)| top.join(".git").starts_with(above))
    };
    for file in config::user_files(host) {
        config::visit(&file, host, &applies, &mut |file, key, value| {
            if !layout.is_untrusted(file) || key != "core.excludesfile" {
                settings.insert(key, value);
            }
        });
    }
    let mut text = String::new();
    for (key, value) in
        GIT_SETTINGS.iter().filter_map(|key| Some((key.rsplit_once('.')?, settings.get(*key)?)))
    {
        text += &format!("[{}]\n\t{} = {}\n", key.0, key.1, config::quote(value));
    }
    // The user shares checkouts with others. Whatever one makes git run is in the sandbox too.
    if settings.contains_key("safe.directory") {
        text += "[safe]\n\tdirectory = *\n";
    }

    let ignores = match settings.get("core.excludesfile") {
        Some(named) => Some(config::path(named, &host.cwd, host)),
        None => host.located("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("git/ignore")),
    };
    let ignores = ignores.and_then(|file| layout.resolve_trusted(&file));
    let mut ignores = ignores.and_then(|file| read_settings(&file.path)).unwrap_or_default();
    // `git add -A` would stop at a file that fails to open.
    let hidden = layout.grants().filter(|grant| grant.access == Access::Hidden);
    for inside in hidden.filter_map(|grant| grant.path.strip_prefix(workspace?).ok()) {
        ignores += &format!("\n/{}\n", inside.display());
    }
    if !ignores.is_empty() {
        text += "[core]\n\texcludesfile = ~/.gitignore\n";
        layout.files.insert(ignore_file, ignores.into_bytes());
    }
    if !text.is_empty() {
        layout.files.insert(settings_file, text.into_bytes());
    }
}
