//! Detached copies of the host's mount trees.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::stat::fstat;
use rustix::mount::{OpenTreeFlags, open_tree};
use th_policy::FileId;

use crate::sys;

/// Copies the tree at `path`, with no device or set-id program in it.
pub fn copy(
    folder: BorrowedFd,
    path: &Path,
    planned: Option<FileId>,
    read_only: bool,
) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = open_tree(folder, path, flags)?;
    check(tree.as_fd(), planned)?;
    let attr_set = libc::MOUNT_ATTR_NOSUID
        | libc::MOUNT_ATTR_NODEV
        | if read_only { libc::MOUNT_ATTR_RDONLY } else { 0 };
    // Private, or mounts would travel between the copy and the host.
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation: libc::MS_PRIVATE, userns_fd: 0 };
    sys::mount_setattr(tree.as_fd(), Path::new(""), true, &attributes)?;
    Ok(tree)
}

/// Fails with `ESTALE` if a link or a rename has put another file in the planned one's place.
pub fn check(opened: BorrowedFd, planned: Option<FileId>) -> io::Result<()> {
    match planned {
        Some(planned) if FileId::from(fstat(opened)?) != planned => Err(Errno::ESTALE.into()),
        _ => Ok(()),
    }
}

pub fn make_read_only(folder: BorrowedFd, path: &Path) -> io::Result<()> {
    let attributes =
        libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    Ok(sys::mount_setattr(folder, path, false, &attributes)?)
}

/// Shows the files of a detached tree as their owners appear in `namespace`.
pub fn map_ids(tree: BorrowedFd, namespace: BorrowedFd) -> io::Result<()> {
    let userns_fd = namespace.as_raw_fd() as u64;
    let attributes =
        libc::mount_attr { attr_set: libc::MOUNT_ATTR_IDMAP, attr_clr: 0, propagation: 0, userns_fd };
    Ok(sys::mount_setattr(tree, Path::new(""), true, &attributes)?)
}
