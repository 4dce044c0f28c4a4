//! The rules that need mounts, a private process table or a newer kernel. Each starts with its name.

use caps::{CapSet, Capability};
use th_policy::{Access, View};

use super::{reaching, scratch_workspace};
use crate::identity::Identity;

pub const ABI_WITH_TRUNCATION: u32 = 3;
const ABI_WITH_SIGNALS: u32 = 6;

pub fn list(view: &View, identity: Identity, abi: u32) -> Vec<String> {
    let is_writable = |path| reaching(view, path).any(|grant| grant.access == Access::ReadWrite);
    let meant_read_only =
        view.grants.iter().filter(|grant| matches!(grant.access, Access::ReadOnly | Access::Discarded));
    let holes: Vec<_> = meant_read_only
        .filter(|grant| is_writable(&grant.path))
        .map(|grant| grant.path.to_string_lossy())
        .collect();
    let holes_rule = format!("protected-paths: the job can change {}", holes.join(", "));
    let can_clear = caps::has_cap(None, CapSet::Effective, Capability::CAP_SETPCAP).unwrap_or(false);
    let keeps_bounding = !can_clear && !caps::read(None, CapSet::Bounding).is_ok_and(|set| set.is_empty());
    [
        (!holes.is_empty(), &*holes_rule),
        (
            scratch_workspace(view).is_some(),
            "scratch-path: the job works on a copy at another path, and the workspace's own is read-only",
        ),
        (
            true,
            "file-metadata: the job can see which paths exist, and change the mode, times and attributes of any file of its user's",
        ),
        (
            true,
            "process-table: the job can list other processes and their arguments, and change the priority of its user's",
        ),
        (
            abi < ABI_WITH_SIGNALS,
            "signals: the job can signal its user's processes, th among them, and so escape its limits and outlive the run",
        ),
        (keeps_bounding, "bounding-set: it is not empty, though no_new_privs keeps the job from using it"),
        (identity == Identity::Root, "root-files: the job has root's id, and can read what /proc shows only to root"),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, rule)| rule.to_owned())
    .collect()
}
