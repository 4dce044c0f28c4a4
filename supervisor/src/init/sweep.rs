//! After a job, moves aside the protected names that it created.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    Access, AtFlags, CWD, Mode, OFlags, RenameFlags, ResolveFlags, openat2, renameat_with, statat,
};
use rustix::io::Errno;

use super::scratch::path_to;
use crate::MovedAside;
use crate::protocol::Place;

/// The names beneath each folder that exists. The folders are held open, since a job can rename the
/// private ones above its workspace.
pub struct Reserved(BTreeMap<PathBuf, (OwnedFd, Vec<PathBuf>)>);

impl Reserved {
    pub fn new(paths: &[Place]) -> io::Result<Self> {
        let mut reserved = BTreeMap::<PathBuf, (OwnedFd, Vec<PathBuf>)>::new();
        for path in paths {
            for folder in path.ancestors().skip(1) {
                if !reserved.contains_key(folder) {
                    match open_folder(CWD, folder) {
                        Err(Errno::NOENT) => continue,
                        opened => reserved.insert(folder.to_owned(), (opened?, Vec::new())),
                    };
                }
                let rest = path.strip_prefix(folder).map_err(io::Error::other)?;
                reserved.entry(folder.to_owned()).and_modify(|(_, names)| names.push(rest.to_owned()));
                break;
            }
        }
        Ok(Self(reserved))
    }

    /// Moves aside each reserved name that now exists. Returns the moves, and the first failure.
    pub fn sweep(&self) -> (Vec<MovedAside>, Option<String>) {
        let (mut moves, mut fault) = (Vec::new(), None);
        for (path, (folder, names)) in &self.0 {
            // The job may have shut the folder, and the init cannot always pass over that.
            let shut = rustix::fs::fstat(folder)
                .ok()
                .map(|found| found.st_mode)
                .filter(|mode| mode & 0o300 != 0o300);
            let set_mode = |mode| rustix::fs::chmod(path_to(folder), Mode::from_raw_mode(mode));
            let opened = shut.filter(|mode| set_mode(mode | 0o300).is_ok());
            for name in names {
                let text = |name: &Path| path.join(name).to_string_lossy().into_owned();
                match move_aside(folder.as_fd(), name) {
                    Ok(moved) => {
                        moves.extend(moved.map(|(from, to)| MovedAside { path: text(&from), to: text(&to) }))
                    }
                    Err(error) => {
                        fault.get_or_insert(format!(
                            "the job made {:?}, which cannot be moved aside: {error}. Remove it",
                            text(name)
                        ));
                    }
                }
            }
            let _ = opened.map(set_mode);
        }
        (moves, fault)
    }
}

fn open_folder(base: BorrowedFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(
        base,
        path,
        OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

fn is_writable(base: BorrowedFd, folder: &Path) -> bool {
    rustix::fs::accessat(base, folder.join("."), Access::WRITE_OK, AtFlags::EACCESS).is_ok()
}

fn move_aside(folder: BorrowedFd, name: &Path) -> io::Result<Option<(PathBuf, PathBuf)>> {
    let first = name.iter().next().map_or(name, Path::new);
    // Nearly always so, and cheaper to learn than by opening it.
    if matches!(statat(folder, first, AtFlags::SYMLINK_NOFOLLOW), Err(Errno::NOENT)) {
        return Ok(None);
    }
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let made = match openat2(folder, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(_) if is_writable(folder, name.parent().unwrap_or(name)) => name,
        Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
        // A link on the way leads wherever the job chose, and a folder can be shut. So the first name goes.
        _ => first,
    };
    // The job cannot take a name that it cannot guess.
    let aside =
        made.with_added_extension(format!("th-moved-{:08x}", u32::from_ne_bytes(th_policy::random())));
    renameat_with(folder, made, folder, &aside, RenameFlags::NOREPLACE)?;
    Ok(Some((made.to_owned(), aside)))
}
