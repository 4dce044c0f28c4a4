//! The workspace's git commit, read without running git, which would obey the repository's settings.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use th_policy::{Access, View};

const MAX_POINTER_BYTES: u64 = 4096;
const MAX_PACKED_BYTES: u64 = 64 << 20;

pub fn checked_out(view: &View) -> Option<String> {
    let marker = view.workspace.as_ref()?.join(".git");
    let (head, common) = match open(&marker.join("HEAD")) {
        Err(Errno::NOTDIR) => {
            let own = follow(&marker, "gitdir:", view)?;
            (first_line(&own.join("HEAD"))?, follow(&own.join("commondir"), "", view).unwrap_or(own))
        }
        head => (first_line_of(head.ok()?)?, marker),
    };
    let stays_inside = |name| Path::components(name).all(|part| matches!(part, Component::Normal(_)));
    let commit = match head.strip_prefix("ref: ") {
        Some(name) if name.starts_with("refs/") && stays_inside(Path::new(name)) => {
            first_line(&common.join(name)).or_else(|| packed(&common, name))?
        }
        _ => head,
    };
    (matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(commit)
}

/// A job can write a pointer, so it is followed only to what the job can see anyway.
fn follow(pointer: &Path, prefix: &str, view: &View) -> Option<PathBuf> {
    let target = pointer.with_file_name("").join(first_line(pointer)?.strip_prefix(prefix)?.trim());
    let target = target.canonicalize().ok()?;
    view.ruling(&target).is_some_and(|grant| grant.access != Access::Hidden).then_some(target)
}

/// Follows no link that a job has planted, and does not block on a FIFO.
fn open(path: &Path) -> Result<File, Errno> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map(File::from)
}

fn lines(file: File, limit: u64) -> impl Iterator<Item = String> {
    BufReader::new(file.take(limit)).lines().map_while(Result::ok)
}

fn first_line_of(file: File) -> Option<String> {
    Some(lines(file, MAX_POINTER_BYTES).next()?.trim().to_owned())
}

fn first_line(path: &Path) -> Option<String> {
    first_line_of(open(path).ok()?)
}

fn packed(folder: &Path, name: &str) -> Option<String> {
    lines(open(&folder.join("packed-refs")).ok()?, MAX_PACKED_BYTES)
        .find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
}
