//! Files beneath a folder descriptor. No path leaves the folder, and no link is followed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::digest::random_hex;
use crate::error::{Context, Result};

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// Opening a planted FIFO must not block.
const FILE: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Folder {
    fd: OwnedFd,
    path: PathBuf,
    /// Permission bits that nothing made here gets.
    withheld: u32,
}

impl Folder {
    /// Opens a folder that the user named, so links on the way to it are followed.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(fs::open(path, FOLDER, Mode::empty()).to("open the folder", path)?, path))
    }

    /// The folder of a file that the user named, and the file's name in it.
    pub(crate) fn holding(path: &Path) -> Result<(Self, &Path)> {
        let name = path.file_name().ok_or(Errno::ISDIR).to("write", path)?;
        let parent = path.parent().filter(|parent| !parent.is_empty());
        Ok((Self::open(parent.unwrap_or(Path::new(".")))?, Path::new(name)))
    }

    pub(crate) fn new(fd: OwnedFd, path: &Path) -> Self {
        Self { fd, path: path.to_owned(), withheld: 0 }
    }

    /// What is made here is for its owner alone.
    pub(crate) fn private(self) -> Self {
        Self { withheld: 0o077, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self, path: impl AsRef<Path>) -> Result<Self> {
        self.descend(path.as_ref(), false)
    }

    pub fn make_folder(&self, path: impl AsRef<Path>) -> Result<Self> {
        self.descend(path.as_ref(), true)
    }

    /// Opens a regular file for reading.
    pub fn file(&self, path: impl AsRef<Path>) -> Result<File> {
        let file = self.open_with(path.as_ref(), OFlags::RDONLY)?;
        let is_file = file.metadata().map(|metadata| metadata.is_file());
        let checked = is_file.and_then(|is_file| is_file.then_some(file).ok_or_else(not_a_file));
        checked.to("read", self.path.join(path))
    }

    pub fn read(&self, path: impl AsRef<Path>, limit: usize) -> Result<Vec<u8>> {
        read_within(self.file(&path)?, limit).to("read", self.path.join(path))
    }

    pub(crate) fn open_with(&self, path: &Path, flags: OFlags) -> Result<File> {
        let mode = Mode::from(0o666 & !self.withheld);
        self.in_parent(path, "open", |parent, name| Ok(fs::openat(parent, name, flags | FILE, mode)?.into()))
    }

    /// Of the name itself, even if it is a link.
    pub(crate) fn stat(&self, path: impl AsRef<Path>) -> Result<Stat> {
        self.in_parent(path.as_ref(), "inspect", |parent, name| {
            fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)
        })
    }

    pub(crate) fn kind(&self, path: impl AsRef<Path>) -> Result<FileType> {
        self.stat(path).map(|stat| FileType::from_raw_mode(stat.st_mode))
    }

    pub(crate) fn link_target(&self, path: &Path) -> Result<Vec<u8>> {
        self.in_parent(
            path,
            "read",
            |parent, name| Ok(fs::readlinkat(parent, name, Vec::new())?.into_bytes()),
        )
    }

    pub(crate) fn remove(&self, path: impl AsRef<Path>) -> Result<()> {
        self.in_parent(path.as_ref(), "remove", |parent, name| fs::unlinkat(parent, name, AtFlags::empty()))
    }

    pub(crate) fn remove_tree(&self, path: &Path) -> Result<()> {
        if self.kind(path)? != FileType::Directory {
            return self.remove(path);
        }
        let folder = self.folder(path)?;
        folder.names()?.iter().try_for_each(|name| folder.remove_tree(Path::new(name)))?;
        self.in_parent(path, "remove", |parent, name| fs::unlinkat(parent, name, AtFlags::REMOVEDIR))
    }

    /// The names in this folder, sorted.
    pub fn names(&self) -> Result<Vec<OsString>> {
        let list = || -> rustix::io::Result<Vec<_>> {
            let entries = Dir::new(self.readable()?)?;
            entries.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned())).collect()
        };
        let mut names = list().to("list", &self.path)?;
        names.retain(|name| name != "." && name != "..");
        names.sort();
        Ok(names)
    }

    /// Writes a file whole or not at all, syncs it, and makes its folders.
    pub fn write(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        self.draft_of(path.as_ref(), bytes)?.replace()
    }

    /// As [`Self::write`], but a file that is already there stays, and the answer is false.
    pub fn write_new(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<bool> {
        self.draft_of(path.as_ref(), bytes)?.add()
    }

    fn draft_of(&self, path: &Path, bytes: &[u8]) -> Result<Draft> {
        let mut draft = self.draft(path)?;
        draft.file.write_all(bytes).to("write", self.path.join(path))?;
        Ok(draft)
    }

    pub(crate) fn draft(&self, path: &Path) -> Result<Draft> {
        let name =
            path.file_name().ok_or_else(leaves_the_folder).to("write", self.path.join(path))?.to_owned();
        let folder = self.make_folder(path.parent().unwrap_or(path))?;
        let temporary = format!("{DRAFT_PREFIX}{}", random_hex::<8>());
        let mode = Mode::from(0o666 & !self.withheld);
        let made =
            fs::openat(&folder, &temporary, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | FILE, mode);
        let file = made.to("write", self.path.join(path))?.into();
        folder.hand_over(&file);
        Ok(Draft { folder, temporary, name, file })
    }

    fn descend(&self, path: &Path, make: bool) -> Result<Self> {
        let mut reached: Option<Self> = None;
        for part in path.components().filter(|part| *part != Component::CurDir) {
            let Component::Normal(name) = part else { return Err(leaves_the_folder()).to("open", path) };
            reached = Some(reached.as_ref().unwrap_or(self).child(name, make)?);
        }
        reached.map_or_else(|| self.child(OsStr::new("."), false), Ok)
    }

    fn child(&self, name: &OsStr, make: bool) -> Result<Self> {
        let path = if name == "." { self.path.clone() } else { self.path.join(name) };
        let open = || fs::openat(self, name, FOLDER | OFlags::NOFOLLOW, Mode::empty());
        let fd = match open() {
            Err(Errno::NOENT) if make => match fs::mkdirat(self, name, Mode::from(0o777 & !self.withheld)) {
                Ok(()) => open().inspect(|fd| self.hand_over(fd)),
                Err(Errno::EXIST) => open(),
                Err(errno) => return Err(errno).to("make the folder", path),
            },
            Err(Errno::NOTDIR) if matches!(self.kind(name), Ok(FileType::Symlink)) => Err(Errno::LOOP),
            other => other,
        };
        Ok(Self { fd: fd.to("open the folder", &path)?, path, withheld: self.withheld })
    }

    fn in_parent<T>(
        &self,
        path: &Path,
        action: &'static str,
        call: impl FnOnce(&Self, &OsStr) -> rustix::io::Result<T>,
    ) -> Result<T> {
        let Some(name) = path.file_name() else { return Err(leaves_the_folder()).to(action, path) };
        let result = match path.parent().filter(|parent| !parent.is_empty()) {
            Some(parent) => call(&self.folder(parent)?, name),
            None => call(self, name),
        };
        result.or_else(|errno| Err(errno).to(action, self.path.join(path)))
    }

    /// What root makes in a user's workspace must stay that user's to change.
    fn hand_over(&self, made: &impl AsFd) {
        if self.withheld == 0
            && rustix::process::geteuid().is_root()
            && let Ok(Stat { st_uid, st_gid, .. }) = fs::fstat(self)
        {
            let (owner, group) = (fs::Uid::from_raw(st_uid), fs::Gid::from_raw(st_gid));
            // Without CAP_CHOWN the file is still whole, and root's.
            let _ = fs::chownat(made, "", Some(owner), Some(group), AtFlags::EMPTY_PATH);
        }
    }

    fn readable(&self) -> rustix::io::Result<OwnedFd> {
        fs::openat(self, ".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Starts the name of a file that is still being written.
pub(crate) const DRAFT_PREFIX: &str = ".th-draft-";

/// A file under a temporary name, which is removed unless it gets its real one.
pub(crate) struct Draft {
    folder: Folder,
    temporary: String,
    name: OsString,
    pub file: File,
}

impl Draft {
    pub fn replace(self) -> Result<()> {
        self.name_it(|Self { folder, temporary, name, .. }| fs::renameat(folder, temporary, folder, name))
    }

    /// False if the name is taken.
    pub fn add(self) -> Result<bool> {
        let mut added = true;
        self.name_it(|Self { folder, temporary, name, .. }| {
            let named = match fs::renameat_with(folder, temporary, folder, name, fs::RenameFlags::NOREPLACE) {
                // NFS lacks that flag, and FAT lacks links.
                Err(Errno::INVAL) => fs::linkat(folder, temporary, folder, name, AtFlags::empty()),
                other => other,
            };
            added = named != Err(Errno::EXIST);
            if added { named } else { Ok(()) }
        })?;
        Ok(added)
    }

    fn name_it(&self, call: impl FnOnce(&Self) -> rustix::io::Result<()>) -> Result<()> {
        fs::fsync(&self.file).and_then(|()| call(self)).to("write", self.folder.path.join(&self.name))?;
        // Not every folder can be read or synced, and the file itself is safe.
        let _ = self.folder.readable().and_then(fs::fsync);
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.folder.remove(&self.temporary);
    }
}

pub(crate) fn read_within(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {limit} bytes")));
    }
    Ok(bytes)
}

fn not_a_file() -> io::Error {
    io::Error::other("it is not a regular file")
}

fn leaves_the_folder() -> io::Error {
    io::Error::other("the path must be relative, with no `..`")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_path_or_link_leads_out() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let secret = outside.path().join("secret");
        std::fs::write(&secret, "kept").unwrap();
        symlink(outside.path(), inside.path().join("door")).unwrap();
        symlink(&secret, inside.path().join("link")).unwrap();
        let folder = Folder::open(inside.path()).unwrap();

        let climbing = Path::new("..").join(outside.path().file_name().unwrap()).join("secret");
        for path in [Path::new("door/secret"), &secret, &climbing] {
            assert_eq!(std::fs::read(inside.path().join(path)).unwrap(), b"kept");
            assert!(folder.read(path, 100).is_err(), "{path:?}");
            assert!(folder.write(path, b"changed").is_err(), "{path:?}");
        }
        assert!(folder.read("link", 100).is_err());
        folder.write("link", b"replaces the link").unwrap();
        assert_eq!(std::fs::read(&secret).unwrap(), b"kept");
    }

    #[test]
    fn a_fifo_does_not_block_a_reader() {
        let top = tempfile::tempdir().unwrap();
        let folder = Folder::open(top.path()).unwrap();
        fs::mknodat(&folder, "fifo", FileType::Fifo, Mode::from(0o600), 0).unwrap();
        assert!(folder.read("fifo", 100).unwrap_err().to_string().contains("not a regular file"));
    }

    #[test]
    fn the_first_writer_of_a_new_file_wins_and_no_draft_stays() {
        let top = tempfile::tempdir().unwrap();
        let folder = Folder::open(top.path()).unwrap();
        assert!(folder.write_new("a/b", b"first").unwrap());
        assert!(!folder.write_new("a/b", b"second").unwrap());
        assert_eq!(folder.read("a/b", 5).unwrap(), b"first");
        assert_eq!(folder.folder("a").unwrap().names().unwrap(), ["b"]);
    }
}
