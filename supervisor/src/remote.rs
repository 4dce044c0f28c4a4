//! Finds the grants that lead off this machine. A receipt lists them as channels.

use std::path::PathBuf;

use nix::sys::statfs::statfs;
use th_policy::{Access, Reason, View};

/// Filesystems whose reads and writes reach a server or a program outside, by their magic numbers.
const REMOTE_FILESYSTEMS: [(u32, &str); 10] = [
    (0x6969, "nfs"),
    (0x517b, "smb"),
    (0xff53_4d42, "cifs"),
    (0xfe53_4d42, "smb2"),
    (0x6573_5546, "fuse"),
    (0x0102_1997, "9p"),
    (0x00c3_6400, "ceph"),
    (0x6b41_4653, "afs"),
    (0x5346_414f, "afs"),
    (0x0bd0_0bd0, "lustre"),
];

pub fn remote_grants(view: &View) -> Vec<String> {
    let granted = view.grants.iter().filter(|grant| {
        grant.access != Access::Hidden && !matches!(grant.reason, Reason::Protected | Reason::Pinned)
    });
    let remote = |path: &PathBuf| {
        let magic = statfs(path).ok()?.filesystem_type().0 as u32;
        let (_, name) = REMOTE_FILESYSTEMS.iter().find(|(known, _)| *known == magic)?;
        Some(format!("{} is on {name}", path.display()))
    };
    granted.filter_map(|grant| remote(&grant.path)).collect()
}
