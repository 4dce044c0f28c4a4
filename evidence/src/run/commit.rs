//! The workspace's git commit, read without running git, which would obey the repository's settings.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use rustix::fs::OFlags;
use th_policy::{Access, View};

use crate::folder::{Folder, read_within};

const MAX_POINTER_BYTES: usize = 4096;
const MAX_PACKED_BYTES: u64 = 64 << 20;

pub fn checked_out(view: &View) -> Option<String> {
    let top = view.workspace.as_deref()?;
    let (own, common) = match Folder::open(top).ok()?.folder(".git") {
        Ok(folder) => (folder, None),
        Err(error) if error.is_not_found() => return None,
        Err(_) => {
            let own = follow(&Folder::open(top).ok()?, ".git", "gitdir:", view)?;
            let common = follow(&own, "commondir", "", view);
            (own, common)
        }
    };
    let head = first_line(&own, "HEAD")?;
    let commit = match head.strip_prefix("ref: ") {
        Some(name) if name.starts_with("refs/") => {
            let common = common.as_ref().unwrap_or(&own);
            first_line(common, name).or_else(|| packed(common, name))?
        }
        _ => head,
    };
    (matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(commit)
}

/// A job can write a pointer, so it is followed only to what the job can see anyway.
fn follow(folder: &Folder, file: &str, prefix: &str, view: &View) -> Option<Folder> {
    let target =
        folder.path().join(first_line(folder, file)?.strip_prefix(prefix)?.trim()).canonicalize().ok()?;
    view.ruling(&target).filter(|grant| grant.access != Access::Hidden)?;
    Folder::open(&target).ok()
}

fn first_line(folder: &Folder, path: &str) -> Option<String> {
    let bytes =
        read_within(folder.open_with(Path::new(path), OFlags::RDONLY).ok()?, MAX_POINTER_BYTES).ok()?;
    Some(str::from_utf8(&bytes).ok()?.lines().next()?.trim().to_owned())
}

fn packed(folder: &Folder, name: &str) -> Option<String> {
    let lines = BufReader::new(folder.file("packed-refs").ok()?.take(MAX_PACKED_BYTES)).lines();
    lines.map_while(Result::ok).find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
}
