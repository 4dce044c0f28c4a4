//! Resolves paths while keeping every symbolic link on the way, since a job may have planted one.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::FileStat;

use crate::lookups;
use crate::views::Interest;

const MAX_LINKS: usize = 40;

/// Which file a path named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    pub is_folder: bool,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino(), is_folder: metadata.is_dir() }
    }

    /// Of the path itself, even if it is a link.
    pub fn at(path: &Path) -> io::Result<Self> {
        lookups::entry(path).map(|metadata| Self::of(&metadata))
    }
}

impl From<FileStat> for FileId {
    fn from(stat: FileStat) -> Self {
        Self {
            device: stat.st_dev,
            inode: stat.st_ino,
            is_folder: stat.st_mode & libc::S_IFMT == libc::S_IFDIR,
        }
    }
}

#[derive(Debug)]
pub struct Resolved {
    pub path: PathBuf,
    pub metadata: Metadata,
    /// Each link that was followed, with what it holds.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// `Path::starts_with` for absolute paths in normal form, at a fraction of the cost.
pub fn contains(folder: &Path, path: &Path) -> bool {
    let folder = folder.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')) || folder == b"/")
}

/// Resolves an absolute path that exists.
pub fn resolve(path: &Path) -> io::Result<Resolved> {
    lookups::look(path, Interest::Entry, || resolve_unnoted(path))
}

fn resolve_unnoted(path: &Path) -> io::Result<Resolved> {
    // Most paths have no link, and the kernel can say so in one call.
    if !path.components().any(|part| part == Component::ParentDir) {
        let how =
            OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        match openat2(AT_FDCWD, path, how) {
            Ok(fd) => {
                let metadata = File::from(fd).metadata()?;
                return Ok(Resolved { path: path.components().collect(), metadata, links: Vec::new() });
            }
            Err(Errno::ENOENT) => return Err(Errno::ENOENT.into()),
            Err(_) => {}
        }
    }
    let Walk { reached, missing, links } = walk(path)?;
    if !missing.is_empty() {
        return Err(Errno::ENOENT.into());
    }
    Ok(Resolved { metadata: lookups::entry(&reached)?, path: reached, links })
}

/// A path followed as far as it exists.
pub struct Walk {
    pub reached: PathBuf,
    /// The names that are left, the first of which does not exist.
    pub missing: Vec<OsString>,
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Walk {
    /// Where the path would be, if what is missing were made.
    pub fn place(&self) -> PathBuf {
        self.missing.iter().fold(self.reached.clone(), |path, name| path.join(name))
    }
}

pub fn walk(path: &Path) -> io::Result<Walk> {
    walk_by(path, lookups::link)
}

pub fn walk_by(path: &Path, mut read_link: impl FnMut(&Path) -> io::Result<PathBuf>) -> io::Result<Walk> {
    let names =
        |path: &Path| path.components().rev().map(|part| part.as_os_str().to_owned()).collect::<Vec<_>>();
    let (mut reached, mut ahead, mut links) = (PathBuf::from("/"), names(path), Vec::new());
    while let Some(name) = ahead.pop() {
        if name == ".." {
            reached.pop();
        } else if name == "/" {
            reached = name.into();
        } else if name != "." {
            let next = reached.join(&name);
            match read_link(&next) {
                Ok(_) if links.len() == MAX_LINKS => return Err(Errno::ELOOP.into()),
                Ok(target) => {
                    ahead.extend(names(&target));
                    links.push((next, target));
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => reached = next,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    ahead.push(name);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
    }
    ahead.reverse();
    Ok(Walk { reached, missing: ahead, links })
}
