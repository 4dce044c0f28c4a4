//! The workspace's repository: where it is, and which of its files git obeys.

pub mod config;
mod index;

use std::ffi::OsStr;
use std::fs::FileType;
use std::path::{Path, PathBuf};

use crate::layout::Layout;
use crate::paths::{self, Resolved};
use crate::protected::{make_read_only, protect_in, protect_path};
use crate::{Access, FileId, Reason, lookups};

/// In every git folder: what makes git run a program, or look for such files elsewhere.
const OBEYED: &[&str] = &["hooks", "config", "config.worktree", "commondir", "gitdir"];
const SYSTEM_CONFIG: &str = "/etc/gitconfig";
const MAX_MODULE_DEPTH: usize = 16;

pub struct Repository {
    pub top: PathBuf,
    /// This checkout's own git folder.
    folder: PathBuf,
    /// The one that it shares with the repository's other worktrees.
    common: PathBuf,
}

impl Repository {
    /// The repository whose `.git` is in `top`. A pointer is followed, but not yet believed.
    pub fn at(top: &Path) -> Option<Self> {
        let dot_git = paths::resolve(&top.join(".git")).ok()?;
        let folder = match dot_git.metadata.is_dir() {
            true => Some(dot_git.path),
            false => follow(&dot_git.path, top, "gitdir:").map(|found| found.path),
        };
        let folder = folder.unwrap_or_else(|| top.join(".git"));
        let common =
            follow(&folder.join("commondir"), &folder, "").map_or_else(|| folder.clone(), |found| found.path);
        Some(Self { top: top.to_owned(), folder, common })
    }

    /// Finds the workspace's repository, and grants it if it lies outside and points back here.
    pub fn grant(layout: &mut Layout, top: &Path) -> Option<Self> {
        let repository = Self::at(top)?;
        if layout.ruling(&repository.common).is_none()
            && repository.points_back(layout)
            && let Some(common) = layout.resolve_trusted(&repository.common)
        {
            layout.keep_links(follow(&top.join(".git"), top, "gitdir:").map_or_default(|found| found.links));
            layout.grant(common, layout.access(top), Reason::Git);
        }
        Some(repository)
    }

    /// A job can write any pointer in the workspace, but not the repository's record of this checkout.
    fn points_back(&self, layout: &Layout) -> bool {
        let is_here =
            |found: Option<Resolved>, expected: &Path| found.is_some_and(|found| found.path == expected);
        let recorded = if self.folder == self.common {
            is_here(worktree_of(&self.folder), &self.top)
        } else {
            self.folder.parent() == Some(&self.common.join("worktrees"))
                && is_here(follow(&self.folder.join("gitdir"), &self.folder, ""), &self.top.join(".git"))
        };
        recorded
            && !layout.is_untrusted(&self.folder)
            && !layout.host.is_too_wide(&self.common)
            && lookups::is_folder(&self.common.join("objects"))
            // An earlier job could dress these up as a repository, to get them without their guards.
            && lookups::entry(&self.common.join(".git")).is_err()
            && !self.common.ends_with("worktrees")
    }

    /// A granted repository with an unusual name may be an earlier job's make-believe, in or at the top
    /// of its workspace. These are the folders that this workspace can have been.
    pub fn possible_workspaces(&self, layout: &Layout) -> Vec<PathBuf> {
        let granted = layout.ruling(&self.common).is_some_and(|grant| grant.reason == Reason::Git);
        if !granted || self.common.iter().any(|name| name == ".git") {
            return Vec::new();
        }
        self.common
            .ancestors()
            .take_while(|folder| !layout.host.is_too_wide(folder))
            .map(Path::to_owned)
            .collect()
    }

    /// Git tracks this file at the top, with these very contents. Being listed is not enough: a job
    /// can add a name to the index without being able to read the file.
    pub fn tracks_unchanged(&self, name: &OsStr) -> bool {
        let sha256 = config::read(&self.common.join("config"))
            .any(|(key, value)| key == "extensions.objectformat" && value == "sha256");
        index::holds(&self.folder.join("index"), sha256, name, &self.top.join(name)).unwrap_or(false)
    }

    pub fn protect(&self, layout: &mut Layout) {
        protect_pointer(layout, &self.top);
        // With `.git` broken, git would take a top folder that has `HEAD` for a bare repository.
        protect_in(layout, &self.top, "HEAD");
        if self.folder != self.common {
            protect_folder(layout, &self.folder, Some(&self.top), 0);
        }
        protect_folder(layout, &self.common, Some(&self.top), 0);
        // The user's and the system's settings can name a hooks folder inside every checkout.
        for file in config::user_files(layout.host).into_iter().chain([SYSTEM_CONFIG.into()]) {
            protect_named_in(layout, &file, &self.top);
        }
        // A submodule that was added from a clone in place keeps its repository in its own folder.
        for (_, path) in config::read(&self.top.join(".gitmodules")).filter(|(key, _)| key.ends_with(".path"))
        {
            let found = paths::resolve(&self.top.join(path).join(".git")).ok();
            if let Some(found) = found.filter(|found| found.metadata.is_dir()) {
                protect_folder(layout, &found.path, found.path.parent(), 1);
            }
        }
    }
}

fn follow(file: &Path, base: &Path, prefix: &str) -> Option<Resolved> {
    paths::resolve(&base.join(lookups::read_settings(file)?.strip_prefix(prefix)?.trim())).ok()
}

/// Where a submodule's git folder says that its checkout is.
fn worktree_of(folder: &Path) -> Option<Resolved> {
    let (_, worktree) =
        config::read(&folder.join("config")).filter(|(key, _)| key == "core.worktree").last()?;
    paths::resolve(&folder.join(worktree)).ok()
}

/// A `.git` folder stays writable for commits. A `.git` file or link must keep its aim.
fn protect_pointer(layout: &mut Layout, checkout: &Path) {
    let dot_git = checkout.join(".git");
    match lookups::entry(&dot_git) {
        Ok(metadata) if metadata.is_dir() => {}
        Ok(metadata) if metadata.is_symlink() && lookups::is_folder(&dot_git) => {
            make_read_only(layout, &dot_git)
        }
        _ => protect_path(layout, &dot_git),
    }
}

fn protect_folder(layout: &mut Layout, folder: &Path, checkout: Option<&Path>, depth: usize) {
    if layout.access(folder) != Access::ReadWrite || depth > MAX_MODULE_DEPTH {
        return;
    }
    for name in OBEYED {
        protect_in(layout, folder, name);
    }
    protect_hooks(layout, &folder.join("hooks"));
    for file in ["config", "config.worktree"] {
        protect_named_in(layout, &folder.join(file), checkout.unwrap_or(folder));
    }
    for worktree in subfolders(layout, &folder.join("worktrees")) {
        protect_worktree(layout, &worktree);
    }
    // `git submodule update` adopts a folder that it finds there, hooks and all, so none may be added.
    let modules = folder.join("modules");
    if lookups::entry(&modules).is_ok_and(|metadata| metadata.is_dir()) {
        protect_modules(layout, &modules, depth);
    }
    protect_in(layout, folder, "modules");
}

/// The state of a checkout that the job cannot write is none of its business.
fn protect_worktree(layout: &mut Layout, folder: &Path) {
    let pointer = follow(&folder.join("gitdir"), folder, "");
    match pointer
        .filter(|pointer| pointer.path.parent().is_some_and(|top| layout.access(top) == Access::ReadWrite))
    {
        Some(pointer) => {
            make_read_only(layout, &pointer.path);
            protect_folder(layout, folder, None, 0);
        }
        None => make_read_only(layout, folder),
    }
}

/// A submodule's name can have slashes, so its git folder is at any depth.
fn protect_modules(layout: &mut Layout, modules: &Path, depth: usize) {
    for folder in subfolders(layout, modules).into_iter().filter(|_| depth < MAX_MODULE_DEPTH) {
        if lookups::is_file(&folder.join("config")) {
            if layout.access(&folder) == Access::ReadWrite
                && !layout.is_named(&folder)
                && let Ok(id) = FileId::at(&folder)
            {
                layout.rule(folder.clone(), id, Access::ReadWrite, Reason::Git);
            }
            let checkout = worktree_of(&folder).map(|found| found.path);
            checkout.iter().for_each(|checkout| protect_pointer(layout, checkout));
            protect_folder(layout, &folder, checkout.as_deref(), depth + 1);
        } else {
            protect_modules(layout, &folder, depth + 1);
        }
    }
}

/// What cannot be looked into is made read-only as a whole.
fn subfolders(layout: &mut Layout, folder: &Path) -> Vec<PathBuf> {
    let names = lookups::names_in(folder, FileType::is_dir);
    if names.as_ref().is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound) {
        make_read_only(layout, folder);
    }
    names.into_iter().flatten().map(|name| folder.join(name)).collect()
}

/// Projects link their hooks to scripts in the checkout.
fn protect_hooks(layout: &mut Layout, hooks: &Path) {
    if !hooks.ends_with(".git/hooks") {
        protect_path(layout, hooks);
    }
    // Husky's generated hooks run the scripts one folder up.
    if let Some(husky) = hooks.parent().filter(|parent| parent.ends_with(".husky")) {
        protect_path(layout, husky);
    }
    for name in lookups::names_in(hooks, FileType::is_symlink).unwrap_or_default() {
        protect_path(layout, &hooks.join(name));
    }
}

/// Protects the hooks folder and the included files that a config file names.
fn protect_named_in(layout: &mut Layout, file: &Path, checkout: &Path) {
    let host = layout.host;
    config::visit(file, host, &|_, key| config::is_include(key), &mut |file, key, value| {
        if key == "core.hookspath" {
            protect_hooks(layout, &config::path(&value, checkout, host));
        } else if config::is_include(&key) {
            protect_path(layout, &config::path(&value, file.parent().unwrap_or(checkout), host));
        }
    });
}
