//! What about this host made a step fail. Many causes give the same errno, and each has its own fix.

use std::fs;

use nix::errno::Errno::{self, *};
use serde::Serialize;
use th_probes::canaries;

use crate::failure::{Failure, Stage};
use crate::sys;

const APPARMOR_RESTRICTION: &str = "kernel/apparmor_restrict_unprivileged_userns";
const NAMESPACE_KINDS: [&str; 7] = ["user", "mnt", "pid", "ipc", "uts", "cgroup", "net"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    InsideTh,
    Apparmor,
    NamespaceLimit,
    UnprivilegedCloneOff,
    ContainerProfile,
    OuterSandbox,
    MaskedProc,
    LandlockAbsent,
    LandlockOff,
    NoCgroup,
}

pub struct Obstacle {
    pub cause: Cause,
    /// The cause in words, then the fix.
    pub advice: String,
}

impl Obstacle {
    /// `None` when the failure is the run's own, and not the host's.
    pub fn behind(failure: &Failure) -> Option<Self> {
        use Stage::*;
        let (cause, advice) = match (&failure.stage, Errno::from_raw(failure.errno)) {
            (Namespaces | NetworkNamespace, ENOSPC | EUSERS) => {
                (Cause::NamespaceLimit, limit_advice(&failure.stage))
            }
            (Namespaces | NetworkNamespace | Loopback | IdMaps | Root, EPERM | EACCES | EINVAL | ENOSYS | EROFS) => {
                let (cause, advice) = forbidder(failure.stage == Namespaces);
                (cause, advice.to_owned())
            }
            (Proc, EPERM | EACCES) => (
                Cause::MaskedProc,
                "part of /proc is masked, which forbids a fresh one; unmask it (Docker: `--security-opt systempaths=unconfined`; systemd: turn off ProtectKernelTunables, ProtectKernelLogs and ProtectHostname)".to_owned(),
            ),
            (Landlock, ENOSYS | EPERM) => (
                Cause::LandlockAbsent,
                "this kernel has no Landlock, or an old container runtime hides it; use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK".to_owned(),
            ),
            (Landlock, EOPNOTSUPP) => (
                Cause::LandlockOff,
                "Landlock is switched off; add `landlock` to the kernel's `lsm=` boot parameter, and reboot".to_owned(),
            ),
            _ => return None,
        };
        Some(Self { cause, advice })
    }
}

/// Who refuses a user namespace, or the use of one.
fn forbidder(at_creation: bool) -> (Cause, &'static str) {
    let is_root = nix::unistd::geteuid().is_root();
    let is_filtered = || procfs::process::Process::myself()?.status().map(|status| status.seccomp == Some(2));
    let in_container = th_probes::container_markers().runtime.is_some();
    if canaries::filtered_by_th(sys::attempt) {
        (
            Cause::InsideTh,
            "this already runs inside a th sandbox, which allows no other; run the command directly, and the outer receipt covers it",
        )
    } else if in_container && is_filtered().unwrap_or(false) {
        (
            Cause::ContainerProfile,
            "the container's profile forbids namespaces; start it with `--network none` and TRUTH_HARNESS_CONTAINER=1, and th confines the job in place",
        )
    } else if !is_root && at_creation && sysctl("kernel/unprivileged_userns_clone") == Some(0) {
        (
            Cause::UnprivilegedCloneOff,
            "user namespaces are for root only; run `sudo sysctl -w kernel.unprivileged_userns_clone=1`",
        )
    } else if !is_root && apparmor_restricts() {
        (
            Cause::Apparmor,
            "AppArmor restricts user namespaces, as on Ubuntu 24.04; install a profile for th with `sudo \"$(command -v th)\" doctor --fix`",
        )
    } else {
        (
            Cause::OuterSandbox,
            "an outer sandbox, a chroot or a security module forbids user namespaces; run th outside it (systemd: turn off RestrictNamespaces), or in a container with `--network none` and TRUTH_HARNESS_CONTAINER=1",
        )
    }
}

fn limit_advice(stage: &Stage) -> String {
    let limit = |kind: &&str| sysctl(&format!("user/max_{kind}_namespaces"));
    match NAMESPACE_KINDS.iter().find(|kind| limit(kind) == Some(0)) {
        Some(kind) => format!(
            "{kind} namespaces are switched off; run `sudo sysctl -w user.max_{kind}_namespaces=16384`"
        ),
        None if *stage == Stage::NetworkNamespace => {
            "network namespaces are used up; raise the sysctl user.max_net_namespaces".to_owned()
        }
        None => "namespaces are used up; raise the sysctl user.max_user_namespaces, or whichever user.max_*_namespaces is low".to_owned(),
    }
}

pub fn apparmor_restricts() -> bool {
    sysctl(APPARMOR_RESTRICTION) == Some(1)
}

fn sysctl(name: &str) -> Option<u64> {
    fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok()
}
