//! Resolves a path that the user named, without following a link that a job could have planted.

use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;
use th_policy::{Host, Policy, find_workspace};

use crate::error::{Context, Error, Result};

const MAX_LINKS: usize = 40;

/// The folders that this job, or an earlier one like it, can write.
pub struct Writable(Vec<PathBuf>);

impl Writable {
    pub fn under(policy: &Policy, host: &Host) -> Self {
        let workspaces = [policy.workspace.as_deref(), None].map(|named| find_workspace(named, host).ok());
        let named = policy.rw.iter().map(|path| host.cwd.join(path).canonicalize().ok());
        Self(workspaces.into_iter().chain(named).flatten().collect())
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.iter().any(|folder| path.starts_with(folder))
    }

    /// The same place with no link or `..` in its path. It need not exist.
    pub fn resolve(&self, absolute: &Path) -> Result<PathBuf> {
        self.resolve_within(absolute, MAX_LINKS)
    }

    fn resolve_within(&self, absolute: &Path, links_left: usize) -> Result<PathBuf> {
        let mut reached = PathBuf::new();
        let mut parts = absolute.components();
        while let Some(part) = parts.next() {
            if part == Component::ParentDir {
                reached.pop();
                continue;
            }
            let next = reached.join(part);
            match next.read_link() {
                Ok(target) if self.contains(&reached) => {
                    let fix = format!("If you mean {target:?}, name that");
                    return Err(Error::Invalid(format!(
                        "{next:?} is a symbolic link, which a job could have planted. {fix}"
                    )));
                }
                Ok(_) if links_left == 0 => return Err(Errno::MLINK).to("resolve", absolute),
                Ok(target) => {
                    return self.resolve_within(&reached.join(target).join(parts.as_path()), links_left - 1);
                }
                Err(_) => reached = next,
            }
        }
        Ok(reached)
    }
}

/// An absolute path as [`crate::Folder`] takes it from the root.
pub fn from_root(absolute: &Path) -> &Path {
    absolute.strip_prefix("/").unwrap_or(absolute)
}
