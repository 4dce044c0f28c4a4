//! Lets a job rename the folders of a scratch workspace.
//!
//! An unprivileged overlay answers `EXDEV` for a folder that its lower layer has. So each rename
//! waits here while such a folder is rebuilt in the upper layer, under the same name, and then goes
//! on to the kernel as it was. This decides nothing: a job that rewrites the path meanwhile only
//! gets its `EXDEV`.

use std::ffi::OsStr;
use std::fs::{self, File, FileTimes};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, fstat, openat2, statx,
};

use super::caller::Caller;
use super::scratch::{Scratch, path_to};

const SPARE_NAME: &str = ".th-rename";

/// Prepares the rename that `call` asks for.
pub fn prepare(call: &libc::seccomp_notif, scratch: &Scratch) -> io::Result<()> {
    let [first, second, ..] = call.data.args;
    let takes_folder = [libc::SYS_renameat, libc::SYS_renameat2].contains(&call.data.nr.into());
    let (folder, address) = if takes_folder { (first as i32, second) } else { (libc::AT_FDCWD, first) };
    let caller = Caller::of(call);
    let path = caller.path(address)?;
    let base = caller.folder(if path.is_absolute() { libc::AT_FDCWD } else { folder })?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    // No magic link, which could lead to one of the init's own descriptors.
    let parent = openat2(&base, parent.join("."), flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?;
    if fstat(&parent)?.st_dev == fstat(&scratch.changed)?.st_dev {
        lift(&parent, name)?;
    }
    Ok(())
}

/// Makes a folder wholly the upper layer's, if it is not yet.
fn lift(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let (folder, spare) = (path_to(parent).join(name), path_to(parent).join(SPARE_NAME));
    if !folder.symlink_metadata()?.is_dir() {
        return Ok(());
    }
    let old = open_folder(parent, name)?;
    match rustix::fs::renameat_with(CWD, &folder, CWD, &spare, rustix::fs::RenameFlags::NOREPLACE) {
        Err(rustix::io::Errno::XDEV) if !holds_a_mount(&old)? => rebuild(&old, parent, SPARE_NAME.as_ref())?,
        renamed => renamed?,
    }
    fs::rename(spare, folder)
}

/// Moves everything in `old` to a new folder in `parent`.
fn rebuild(old: &OwnedFd, parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let metadata = fs::metadata(path_to(old))?;
    fs::create_dir(path_to(parent).join(name))?;
    let new = open_folder(parent, name)?;
    for entry in fs::read_dir(path_to(old))?.collect::<io::Result<Vec<_>>>()? {
        match fs::rename(entry.path(), path_to(&new).join(entry.file_name())) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                rebuild(&open_folder(old, &entry.file_name())?, &new, &entry.file_name())?;
                fs::remove_dir(entry.path())?;
            }
            moved => moved?,
        }
    }
    let new = File::from(new);
    new.set_permissions(metadata.permissions())?;
    new.set_times(FileTimes::new().set_modified(metadata.modified()?))
}

/// A cover cannot move, and a half-moved folder would be worse than `EXDEV`.
fn holds_a_mount(folder: &OwnedFd) -> io::Result<bool> {
    for entry in fs::read_dir(path_to(folder))? {
        let entry = entry?;
        let found = statx(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?;
        if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
            || (entry.file_type()?.is_dir() && holds_a_mount(&open_folder(folder, &entry.file_name())?)?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The job may be swapping names meanwhile, so this stays on the overlay and follows no link.
fn open_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(openat2(
        parent.as_fd(),
        name,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV,
    )?)
}
