//! Which user of the host the job really is.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use caps::CapSet;
use caps::Capability::{CAP_CHOWN, CAP_SETGID, CAP_SETUID};
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};
use nix::unistd::{Pid, getegid, geteuid, setfsgid, setfsuid};
use th_policy::View;

/// Ids that own nothing: one that no distribution hands out, then `nobody` for a narrow id range.
const STAND_INS: [u32; 2] = [0x7fff_7468, 65_534];

/// A user and a group.
pub type Ids = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Identity {
    /// An ordinary user, as itself.
    Caller,
    /// Root runs the job as the workspace's owner.
    Owner { uid: u32, gid: u32 },
    /// Root's job is root only in name. Its grants are id-mapped, so their files stay root's, and
    /// everything else that only root may read is closed to it.
    StandIn(u32),
    /// Where mounts cannot be id-mapped the job keeps root's id, and gets less of `/etc` and `/proc`.
    Root,
}

impl Identity {
    /// The identities to try for a job with these ids, best first.
    pub fn candidates((uid, gid): Ids, workspace: Option<&Path>) -> Vec<Self> {
        if !geteuid().is_root() {
            return vec![Self::Caller];
        }
        if uid != 0 {
            return vec![Self::Owner { uid, gid }];
        }
        let on_overlay = |top| statfs(top).is_ok_and(|stat| stat.filesystem_type() == OVERLAYFS_SUPER_MAGIC);
        let stand_ins = if workspace.is_some_and(on_overlay) { &[] } else { &STAND_INS[..] };
        stand_ins.iter().copied().map(Self::StandIn).chain([Self::Root]).collect()
    }

    /// With no user namespace, root can take the owner's id only if it has kept the capabilities for that.
    pub fn in_place(view: &View) -> Self {
        let has = |capability| caps::has_cap(None, CapSet::Effective, capability).unwrap_or(false);
        match Self::candidates((view.user.uid, view.user.gid), None)[0] {
            Self::Caller => Self::Caller,
            owner @ Self::Owner { .. } if [CAP_SETUID, CAP_SETGID, CAP_CHOWN].into_iter().all(has) => owner,
            _ => Self::Root,
        }
    }

    /// Lets this thread read the job in procfs. A container's root cannot read another user's process.
    pub fn while_reading<T>(self, read: impl FnOnce() -> T) -> T {
        let Self::Owner { uid, gid } = self else { return read() };
        let (own_gid, own_uid) = (setfsgid(gid.into()), setfsuid(uid.into()));
        let result = read();
        setfsuid(own_uid);
        setfsgid(own_gid);
        result
    }

    /// The job's user and group on the host.
    pub fn host_ids(self) -> Ids {
        match self {
            Self::Caller | Self::Root => (geteuid().as_raw(), getegid().as_raw()),
            Self::Owner { uid, gid } => (uid, gid),
            Self::StandIn(id) => (id, id),
        }
    }

    /// The job is another user than the supervisor, so the supervisor opens its grants for it.
    pub fn is_borrowed(self) -> bool {
        matches!(self, Self::Owner { .. } | Self::StandIn(_))
    }

    /// Maps the job's ids to this identity in the init's user namespace. Returns that namespace if
    /// the grants have to be id-mapped with it.
    pub fn map(self, init: Pid, inside: Ids) -> io::Result<Option<OwnedFd>> {
        let (uid, gid) = self.host_ids();
        let write = |file: &str, text: String| fs::write(format!("/proc/{init}/{file}"), text);
        write("uid_map", format!("{} {uid} 1", inside.0))?;
        if !self.is_borrowed() {
            write("setgroups", "deny".to_owned())?;
        }
        write("gid_map", format!("{} {gid} 1", inside.1))?;
        let namespace = || File::open(format!("/proc/{init}/ns/user")).map(OwnedFd::from);
        matches!(self, Self::StandIn(_)).then(namespace).transpose()
    }
}
