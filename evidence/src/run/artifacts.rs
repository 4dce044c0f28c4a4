//! `--input` and `--artifact`: what a run read, and what it made.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use th_policy::{Access, Host, View};

use super::named_path::{Writable, from_root};
use super::{Hashed, Order};
use crate::error::{Error, Result, optional};
use crate::folder::Folder;
use crate::tree::{Node, Tree};

/// Of names and hashes in one receipt, which is about 10,000 files.
const MAX_LISTED_BYTES: usize = 3 << 20;
const BYTES_PER_FILE: usize = 240;
/// Inside a named folder these are left out: they change without the work changing.
const LEFT_OUT: [&str; 2] = [".git", ".truth-harness"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Artifact {
    /// Relative to the workspace, or absolute when outside it. So are the paths below.
    pub path: String,
    /// The highest part of the path that did not exist before the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absent_before: Option<String>,
    /// Regular files whose contents differ after the run. A file that was only touched is not here.
    pub changed: Vec<Changed>,
    pub unchanged: u64,
    /// Why `changed` is not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// Each hash is `None` when there was no regular file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changed {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Artifact {
    /// The name and hash of each file that is the run's work.
    pub fn made(&self) -> impl Iterator<Item = (&String, &String)> {
        self.changed.iter().filter_map(|file| Some((&file.path, file.after.as_ref()?)))
    }
}

/// The files as the job sees them.
pub struct Files {
    view: View,
    root: Folder,
    /// The throwaway view of a scratch workspace.
    scratch: Option<Folder>,
    writable: Writable,
    before: Vec<(PathBuf, Artifact, Tree)>,
}

impl Files {
    pub fn new(view: &View, scratch: Option<Folder>, order: &Order, host: &Host) -> Result<Self> {
        let writable = Writable::under(&order.request.policy, host);
        Ok(Self {
            view: view.clone(),
            root: Folder::open(Path::new("/"))?,
            scratch,
            writable,
            before: Vec::new(),
        })
    }

    pub fn input(&self, named: &Path) -> Result<Hashed> {
        let path = self.writable.resolve(named)?;
        if self.is_hidden(&path) {
            return Err(Error::Invalid(format!(
                "--input {path:?} is hidden from the job. Grant it by name with --ro"
            )));
        }
        Ok(Hashed { path: self.name(&path), sha256: self.tree(&path)?.sha256() })
    }

    /// Hashes an artifact before the job starts.
    pub fn watch(&mut self, named: &Path) -> Result<()> {
        let path = self.writable.resolve(named)?;
        if self.access(&path) != Some(Access::ReadWrite) && !self.is_scratch(&path) {
            let fix = "Name a path in the workspace, or grant its folder with --rw";
            return Err(Error::Invalid(format!("--artifact {path:?}: the job cannot write there. {fix}")));
        }
        let is_absent = |path: &&Path| {
            let (base, inside) = self.locate(path);
            base.stat(inside).is_err_and(|error| error.is_not_found())
        };
        let absent_before = path.ancestors().take_while(is_absent).last().map(|absent| self.name(absent));
        let artifact = Artifact { path: self.name(&path), absent_before, ..Artifact::default() };
        let tree = optional(self.tree(&path))?;
        // A file that vanished while its folder was hashed must not make the rest look new.
        if tree.is_none() && artifact.absent_before.is_none() {
            return Err(Error::Invalid(format!(
                "--artifact {path:?} changed while it was hashed. Stop what else writes there"
            )));
        }
        self.before.push((path, artifact, tree.unwrap_or_default()));
        Ok(())
    }

    /// Takes a path out of the scratch workspace, unless it is a file with the hash `kept`. No real file is touched.
    pub fn discard(&self, path: &Path, kept: Option<&String>) -> Result<()> {
        let path = self.writable.resolve(path)?;
        let holds_grant = self.view.grants.iter().any(|grant| grant.path.starts_with(&path));
        if !self.is_scratch(&path) || holds_grant {
            return Ok(());
        }
        if kept.is_some() && self.tree(&path).is_ok_and(|tree| tree.single().and_then(Node::file) == kept) {
            return Ok(());
        }
        let (base, inside) = self.locate(&path);
        optional(base.remove_tree(inside)).map(drop)
    }

    /// Call this once the job's last process is gone.
    pub fn artifacts(&self) -> Vec<Artifact> {
        let mut room = MAX_LISTED_BYTES;
        let compared = self.before.iter().map(|(path, artifact, before)| {
            let mut artifact = artifact.clone();
            match optional(self.tree(path)) {
                Ok(after) => self.compare(path, before, &after.unwrap_or_default(), &mut artifact, &mut room),
                Err(error) => artifact.problem = Some(error.to_string()),
            }
            artifact
        });
        compared.collect()
    }

    fn compare(&self, top: &Path, before: &Tree, after: &Tree, artifact: &mut Artifact, room: &mut usize) {
        for inside in after.0.keys().chain(before.0.keys().filter(|inside| !after.0.contains_key(*inside))) {
            let [before, after] =
                [before, after].map(|tree| tree.0.get(inside).and_then(Node::file).cloned());
            if before == after {
                artifact.unchanged += u64::from(after.is_some());
                continue;
            }
            let path = self.name(&top.join(inside).components().collect::<PathBuf>());
            let Some(left) = room.checked_sub(BYTES_PER_FILE + 2 * path.escape_default().count()) else {
                artifact.problem =
                    Some("too many files changed to list them all. Have the job pack them into one".into());
                return;
            };
            *room = left;
            artifact.changed.push(Changed { path, before, after });
        }
    }

    fn tree(&self, path: &Path) -> Result<Tree> {
        let (base, inside) = self.locate(path);
        Tree::hash(base, inside, &|path| {
            self.is_hidden(path) || LEFT_OUT.iter().any(|name| path.ends_with(name))
        })
    }

    fn locate<'a>(&self, path: &'a Path) -> (&Folder, &'a Path) {
        let in_scratch = self
            .scratch
            .as_ref()
            .and_then(|scratch| Some((scratch, path.strip_prefix(scratch.path()).ok()?)));
        in_scratch.unwrap_or((&self.root, from_root(path)))
    }

    fn access(&self, path: &Path) -> Option<Access> {
        self.view.ruling(path).map(|grant| grant.access)
    }

    /// A secret's hash is a secret too.
    fn is_hidden(&self, path: &Path) -> bool {
        self.access(path) == Some(Access::Hidden)
    }

    fn is_scratch(&self, path: &Path) -> bool {
        self.access(path) == Some(Access::Discarded)
            && self.scratch.as_ref().is_some_and(|scratch| path.starts_with(scratch.path()))
    }

    fn name(&self, path: &Path) -> String {
        match self.view.workspace.as_ref().and_then(|top| path.strip_prefix(top).ok()) {
            Some(inside) if inside.is_empty() => ".".into(),
            inside => inside.unwrap_or(path).display().to_string(),
        }
    }
}
