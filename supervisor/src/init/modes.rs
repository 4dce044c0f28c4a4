//! Lets a job set the set-group-id bit on folders, which a filter cannot tell from programs.
//!
//! In a tree that a group shares, every `chmod` of a folder passes that bit back. The init makes the
//! change itself, through a descriptor that is known to be a folder's.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use th_policy::syscalls::FCHMODAT2;

use super::caller::Caller;
use super::scratch::path_to;
use super::socket_files::as_the_job;

pub fn change(call: &libc::seccomp_notif) -> io::Result<()> {
    let (caller, [first, second, third, fourth, ..]) = (Caller::of(call), call.data.args);
    let (base, path, mode, flags) = match call.data.nr.into() {
        libc::SYS_fchmod => (first as i32, ".".into(), second, 0),
        libc::SYS_fchmodat => (first as i32, caller.path(second)?, third, 0),
        FCHMODAT2 => (first as i32, caller.path(second)?, third, fourth as i32),
        _ => (libc::AT_FDCWD, caller.path(first)?, second, 0),
    };
    // The C library changes a mode without following a link by naming its own descriptor.
    let own = path.strip_prefix("/proc/self/fd").ok().and_then(|number| number.to_str()?.parse().ok());
    let (base, path) = match own {
        Some(number) => (number, ".".into()),
        None if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 => (base, ".".into()),
        None => (if path.is_absolute() { libc::AT_FDCWD } else { base }, path),
    };
    let base = caller.folder(base)?;
    let mut how = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    how.set(OFlags::NOFOLLOW, flags & libc::AT_SYMLINK_NOFOLLOW != 0);
    as_the_job(|| {
        // No magic link, which could lead to one of the init's own descriptors.
        match openat2(&base, &path, how, Mode::empty(), ResolveFlags::NO_MAGICLINKS) {
            Ok(folder) => fs::set_permissions(path_to(&folder), Permissions::from_mode(mode as u32)),
            Err(Errno::NOTDIR) => Err(Errno::PERM.into()),
            Err(errno) => Err(errno.into()),
        }
    })?
}
