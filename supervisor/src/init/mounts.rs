//! Carries out a blueprint's steps, then leaves the host's mounts behind.
//!
//! One tmpfs is stacked on `/`. Its `root` folder becomes the sandbox's root; covers and overlay
//! layers lie beside that, where no path of the job leads. Until the pivot, absolute paths are still
//! the host's, and relative ones are in that tmpfs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, chmod, mkdir, mknodat, openat2, symlink};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount, mount_bind, mount_change,
    move_mount, unmount,
};
use rustix::process::{chdir, fchdir, pivot_root, umask};

use super::scratch::{self, Scratch};
use crate::blueprint::CANARY;
use crate::failure::{During, Failure, Stage};
use crate::protocol::{Blueprint, Ground, Layer, Source, Step};
use crate::trees;

const ROOT: &str = "root";
const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NOEXEC);

pub fn lay(ground: &Ground) -> Result<(), Failure> {
    prepare(ground.private_bytes).during(Stage::Root)?;
    carry_out_all(&ground.steps, "ground", &[]).map(drop)
}

pub fn build(blueprint: &Blueprint, passed: &[OwnedFd]) -> Result<Option<Scratch>, Failure> {
    let scratch = carry_out_all(&blueprint.steps, "view", passed)?;
    enter().during(Stage::Root)?;
    Ok(scratch)
}

fn carry_out_all(steps: &[Step], name: &str, passed: &[OwnedFd]) -> Result<Option<Scratch>, Failure> {
    let (callers_mask, mut scratch) = (umask(Mode::empty()), None);
    for (index, step) in steps.iter().enumerate() {
        if let Err(error) = carry_out(step, Path::new(&format!("{name}{index}")), passed, &mut scratch) {
            let is_proc = matches!(step, Step::Proc { .. });
            return Err(error).during(if is_proc { Stage::Proc } else { Stage::Mount(step.to_string()) });
        }
    }
    umask(callers_mask);
    Ok(scratch)
}

fn prepare(private_bytes: Option<u64>) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let tmpfs = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    if let Some(bytes) = private_bytes {
        fsconfig_set_string(&tmpfs, "size", bytes.to_string())?;
        // An empty file takes about a kilobyte of the kernel's memory, which `size` does not count.
        fsconfig_set_string(&tmpfs, "nr_inodes", (bytes / 1024).max(4096).to_string())?;
    }
    fsconfig_create(&tmpfs)?;
    let stage = fsmount(
        &tmpfs,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV,
    )?;
    move_mount(&stage, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    fchdir(&stage)?;
    let open_to_all = Mode::from_raw_mode(0o755);
    mkdir(ROOT, open_to_all).and_then(|()| chmod(ROOT, open_to_all))?;
    Ok(mount_bind(ROOT, ROOT)?)
}

fn enter() -> io::Result<()> {
    // On top of the old root the stage would take an unmount of its own, and each waits on all processors.
    move_mount(CWD, ".", CWD, "/proc", MoveMountFlags::empty())?;
    chdir(ROOT)?;
    Ok(pivot_root(".", ".")?)
}

/// Follows [`build`]. It waits on the kernel, so the job confines itself meanwhile.
pub fn drop_hosts_tree() -> io::Result<()> {
    // The old root now lies on top of the new one.
    unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}

/// `spare` is a name beside the root that is this step's to use.
fn carry_out(step: &Step, spare: &Path, passed: &[OwnedFd], scratch: &mut Option<Scratch>) -> io::Result<()> {
    match step {
        Step::Folder { path, mode } => mkdir(inside(path), Mode::from_raw_mode(*mode))?,
        Step::File { path, contents } => write_new(&inside(path), contents)?,
        Step::Link { path, target } => symlink(&**target, inside(path))?,
        Step::Bind { path, source } => attach(&open_source(path, source, passed)?, &open_inside(path)?)?,
        Step::Overlay { path, source, use_as } => {
            let (view, made) = scratch::throwaway(open_source(path, source, passed)?, spare, *use_as)?;
            attach(&view, &open_inside(path)?)?;
            if *use_as == Layer::Scratch {
                *scratch = made;
            }
        }
        Step::Pin { path, id, read_only } => {
            let place = open_inside(path)?;
            attach(&trees::copy(place.as_fd(), Path::new(""), *id, *read_only)?, &place)?;
        }
        Step::Cover { path, id, is_folder, sealed } => {
            match (is_folder, sealed) {
                // A socket with no permissions: scripts that test for a regular file pass it by.
                (false, _) => mknodat(CWD, spare, FileType::Socket, Mode::empty(), 0)?,
                (true, true) => mkdir(spare, Mode::empty())?,
                (true, false) => mkdir(spare, Mode::XUSR)?,
            }
            let place = open_inside(path)?;
            trees::check(place.as_fd(), *id)?;
            attach(&trees::copy(CWD, spare, None, *sealed)?, &place)?;
        }
        Step::Seal { path } => trees::make_read_only(open_inside(path)?.as_fd(), Path::new(""))?,
        Step::Replace { path, contents } => {
            write_new(spare, contents)?;
            attach(&trees::copy(CWD, spare, None, true)?, &open_inside(path)?)?;
        }
        Step::Device { path } => {
            let place = inside(path);
            // Any file will do to mount on, and a name costs less than an inode.
            fs::hard_link(inside(Path::new(CANARY)), &place)?;
            mount_bind(&**path, &place)?;
            // Still open to writes, but not to `chmod`.
            trees::make_read_only(CWD, &place)?;
        }
        Step::Terminals => {
            mount("devpts", "root/dev/pts", "devpts", PLAIN, c"newinstance,ptmxmode=0666,mode=0620")?
        }
        Step::Proc { read_only } => {
            let access = if *read_only { MountFlags::RDONLY } else { MountFlags::empty() };
            mount("proc", "root/proc", "proc", PLAIN | MountFlags::NODEV | access, None)?;
        }
        Step::Sys => mount_sys()?,
    }
    Ok(())
}

/// A fresh sysfs lists the sandbox's own network. Where the host masks part of its own, the kernel
/// allows none, and the job gets the part that programs count processors in.
fn mount_sys() -> io::Result<()> {
    let processors = Path::new("/sys/devices/system");
    if mount("sysfs", "root/sys", "sysfs", PLAIN | MountFlags::NODEV | MountFlags::RDONLY, None).is_err()
        && processors.exists()
    {
        fs::create_dir_all(inside(processors))?;
        attach(&trees::copy(CWD, processors, None, true)?, &open_inside(processors)?)?;
    }
    Ok(())
}

fn inside(path: &Path) -> PathBuf {
    Path::new(ROOT).join(path.strip_prefix("/").unwrap_or(path))
}

/// A place in the new root. Much of that is the workspace, so no link is followed.
fn open_inside(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(CWD, inside(path), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn open_source(path: &Path, source: &Source, passed: &[OwnedFd]) -> io::Result<OwnedFd> {
    match source {
        Source::Path { id, read_only } => trees::copy(CWD, path, Some(*id), *read_only),
        Source::Passed(slot) => passed[*slot].try_clone(),
    }
}

fn attach(tree: &OwnedFd, place: &OwnedFd) -> io::Result<()> {
    attach_at(tree.as_fd(), place.as_fd(), Path::new(""))
}

pub fn attach_at(tree: BorrowedFd, folder: BorrowedFd, name: &Path) -> io::Result<()> {
    let by_descriptor = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", folder, name, by_descriptor)?)
}

pub fn write_new(path: &Path, contents: &[u8]) -> io::Result<()> {
    if contents.is_empty() {
        return Ok(mknodat(CWD, path, FileType::RegularFile, Mode::from_raw_mode(0o644), 0)?);
    }
    File::options().write(true).create_new(true).mode(0o644).open(path)?.write_all(contents)
}
