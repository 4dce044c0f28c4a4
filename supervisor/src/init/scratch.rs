//! Throwaway views: an overlay where the kernel has a good one, else a copy.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, XattrFlags, fstat, mkdir, setxattr};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string,
    fsmount, fsopen,
};

use super::mounts::attach_at;
use crate::protocol::Layer;
use crate::trees;

/// The init's handles on a scratch workspace. None of them has the job's covers.
pub struct Scratch {
    pub original: OwnedFd,
    pub changed: OwnedFd,
    /// The overlay's upper layer, which holds only what was touched. A copy has none.
    pub touched: Option<OwnedFd>,
}

/// A detached view of `tree` whose writes stay in memory.
pub fn throwaway(tree: OwnedFd, spare: &Path, use_as: Layer) -> io::Result<(OwnedFd, Option<Scratch>)> {
    let [lower, upper, work, merged] =
        ["lower", "upper", "work", "merged"].map(|part| spare.with_extension(part));
    mkdir(&upper, Mode::from_raw_mode(fstat(&tree)?.st_mode))?;
    for folder in [&lower, &work] {
        mkdir(folder, Mode::RWXU)?;
    }
    attach_at(tree.as_fd(), CWD, &lower)?;
    let copy_of = |path: &Path| trees::copy(CWD, path, None, false);
    if use_as == Layer::Cache {
        // Too large to copy, and still of use when it can only be read.
        return Ok((overlay(&lower, &upper, &work).or_else(|_| copy_of(&lower))?, None));
    }

    // An overlay needs attributes on its upper layer to remove folders, which tmpfs has from 6.6.
    // It would also show a mount beneath the tree as an empty folder.
    let suits = setxattr(&work, "user.th", b"", XattrFlags::empty()).is_ok() && !has_submounts(&lower)?;
    let original = copy_of(&lower)?;
    if let Some(Ok(view)) = suits.then(|| overlay(&lower, &upper, &work)) {
        mkdir(&merged, Mode::RWXU)?;
        attach_at(view.as_fd(), CWD, &merged)?;
        let scratch = Scratch { original, changed: copy_of(&merged)?, touched: Some(copy_of(&upper)?) };
        return Ok((copy_of(&merged)?, Some(scratch)));
    }
    copy_into(&original, &upper)?;
    Ok((copy_of(&upper)?, Some(Scratch { original, changed: copy_of(&upper)?, touched: None })))
}

fn overlay(lower: &Path, upper: &Path, work: &Path) -> io::Result<OwnedFd> {
    let overlay = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (option, path) in [("lowerdir", lower), ("upperdir", upper), ("workdir", work)] {
        fsconfig_set_string(&overlay, option, path)?;
    }
    fsconfig_set_flag(&overlay, "userxattr")?;
    fsconfig_create(&overlay)?;
    Ok(fsmount(
        &overlay,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV,
    )?)
}

fn has_submounts(lower: &Path) -> io::Result<bool> {
    let beneath = format!(" /{}/", lower.display());
    Ok(String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?).contains(&beneath))
}

/// Copies what the job's user can read, with modes and times, so that builds stay fresh.
pub fn copy_into(from: &OwnedFd, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path_to(from))? {
        let entry = entry?;
        let (source, copy, metadata) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
        // Another job can put a link in an entry's place meanwhile, and the init is not confined.
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = || rustix::fs::open(&source, flags, Mode::empty()).map_err(io::Error::from);
        let copied = match metadata.file_type() {
            kind if kind.is_dir() => {
                fs::create_dir(&copy).and_then(|()| open()).and_then(|folder| copy_into(&folder, &copy))
            }
            kind if kind.is_file() => open()
                .and_then(|file| io::copy(&mut File::from(file), &mut File::create_new(&copy)?).map(drop)),
            kind if kind.is_symlink() => {
                symlink(fs::read_link(&source)?, &copy)?;
                continue;
            }
            // A cover may need the name, but a socket, pipe or device has nothing to copy.
            _ => {
                rustix::fs::mknodat(CWD, &copy, rustix::fs::FileType::Socket, Mode::empty(), 0)?;
                continue;
            }
        };
        match copied {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
            copied => copied?,
        }
        let copy = File::open(&copy)?;
        copy.set_permissions(metadata.permissions())?;
        copy.set_times(FileTimes::new().set_modified(metadata.modified()?))?;
    }
    Ok(())
}

/// A path to an open folder, for the init's own use.
pub fn path_to(folder: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}/", folder.as_raw_fd()).into()
}
