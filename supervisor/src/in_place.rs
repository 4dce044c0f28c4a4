//! A view without mounts: the Landlock rules that come closest, and what they cannot enforce.

mod private_folder;
mod unenforced;

use std::path::Path;

use th_policy::filter::{Filter, UnixSockets};
use th_policy::{Access, Grant, Reason, View};

pub use self::private_folder::PrivateFolder;
use crate::blueprint::{DEVICES, Root, grant_rules, sys_rules};
use crate::failure::Refusal;
use crate::identity::Identity;
use crate::protocol::Rights;

/// No rule covers the root folder, and every user may open it.
pub const CANARY: &str = "/";

pub struct InPlace {
    pub private: PrivateFolder,
    pub unenforced: Vec<String>,
    pub shares_loopback: bool,
}

impl InPlace {
    pub fn draw(view: &View, identity: Identity, abi: u32) -> Result<(Self, Root), Refusal> {
        view.grants.iter().try_for_each(|grant| check_enforceable(view, grant))?;
        let mut root = Root::default();
        let private = PrivateFolder::draw(view, &mut root)?;
        // Not /dev/pts, which has the caller's terminals, nor /dev/shm, which other processes use.
        root.rules.extend(DEVICES.map(|device| (device.into(), Rights::Use)));
        // Landlock keeps the job from the memory, variables and descriptors of other processes there.
        root.rules.push(("/proc".into(), Rights::Read));
        root.rules.extend(sys_rules(identity));
        for grant in view.grants.iter().filter(|grant| opens(grant)) {
            for (path, rights) in grant_rules(grant, identity) {
                // Writes cannot be discarded, so there are none. A scratch workspace has its copy for them.
                let rights = if grant.access == Access::Discarded { Rights::Read } else { rights };
                match *path == grant.path {
                    true => root.planned_rules.push((path, rights, grant.id)),
                    false => root.rules.push((path, rights)),
                }
            }
        }
        let unenforced = unenforced::list(view, identity, abi);
        Ok((Self { private, unenforced, shares_loopback: view.share_loopback }, root))
    }

    /// Closes by the filter what no namespace closes.
    pub fn narrow(&self, filter: Filter, abi: u32) -> Filter {
        Filter {
            unix_sockets: UnixSockets::Pairs,
            loopback: self.shares_loopback,
            ipc: false,
            announce_renames: false,
            set_id_folders: false,
            truncation: abi >= unenforced::ABI_WITH_TRUNCATION,
            init: None,
            ..filter
        }
    }

    pub fn channel(&self) -> Option<String> {
        self.shares_loopback.then(|| "loopback is shared with the container's other processes".to_owned())
    }
}

/// The grant gives access, and is not one that only takes some away.
fn opens(grant: &Grant) -> bool {
    grant.access != Access::Hidden && !matches!(grant.reason, Reason::Protected | Reason::Pinned)
}

/// The grants whose rules reach `path`. Landlock adds them up, and cannot carve a hole.
fn reaching<'a>(view: &'a View, path: &'a Path) -> impl Iterator<Item = &'a Grant> {
    view.grants.iter().filter(move |grant| opens(grant) && path.starts_with(&grant.path))
}

pub fn scratch_workspace(view: &View) -> Option<&Grant> {
    view.grants.iter().find(|grant| grant.reason == Reason::Workspace && grant.access == Access::Discarded)
}

fn is_state(path: &Path) -> bool {
    th_policy::state_folder()
        .is_ok_and(|state| state.canonicalize().is_ok_and(|state| state.starts_with(path)))
}

fn check_enforceable(view: &View, grant: &Grant) -> Result<(), Refusal> {
    let path = &grant.path;
    let overlaps = |workspace: &Grant| workspace.path.starts_with(path) || path.starts_with(&workspace.path);
    let (problem, fix) = match (grant.access, reaching(view, path).next()) {
        (Access::ReadWrite, _) if scratch_workspace(view).is_some_and(overlaps) => (
            format!("{path:?} cannot be writable while the workspace is a scratch copy"),
            "drop --scratch or that --rw",
        ),
        (Access::Hidden, Some(Grant { path: above, .. })) => (
            format!("{path:?} cannot be hidden inside {above:?}"),
            match grant.reason {
                Reason::Named => "move it out, or drop the --hide",
                _ if is_state(path) => "it has th's signing key, so set TH_STATE_DIR to a folder outside",
                _ => "move it out, or let the job read it by naming it with --ro",
            },
        ),
        _ => return Ok(()),
    };
    Err(Refusal::new(format!("{problem}, since this host allows no mounts. Fix: {fix}")))
}
