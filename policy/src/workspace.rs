//! Finds the workspace.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::paths::{self, Resolved};
use crate::{Error, Host, Request, Site, lookups};

/// The named folder, else the enclosing git checkout, else the current folder.
pub fn find(named: Option<&Path>, host: &Host) -> Result<PathBuf, Error> {
    lookups::checked(|| resolve(named, host)).map(|found| found.path)
}

/// The user and group that a request's job runs as, and its workspace where that decides them.
pub fn job_owner(request: &Request, host: &Host) -> ((u32, u32), Option<PathBuf>) {
    let found =
        (host.uid == 0).then(|| lookups::checked(|| of_request(request, host)).ok()).flatten().flatten();
    (owner(found.as_ref(), host), found.map(|found| found.path))
}

/// Root's job runs as the workspace's owner.
pub(crate) fn owner(workspace: Option<&Resolved>, host: &Host) -> (u32, u32) {
    let top = workspace.filter(|_| host.uid == 0);
    top.map_or((host.uid, host.gid), |top| (top.metadata.uid(), top.metadata.gid()))
}

pub(crate) fn of_request(request: &Request, host: &Host) -> Result<Option<Resolved>, Error> {
    let has_one = matches!(request.site, Site::Workspace | Site::Folder(_) | Site::Beside);
    has_one.then(|| resolve(request.policy.workspace.as_deref(), host)).transpose()
}

fn resolve(named: Option<&Path>, host: &Host) -> Result<Resolved, Error> {
    let path = match named {
        Some(named) => host.cwd.join(named),
        None if host.is_too_wide(&host.cwd) => return Err(Error::ImplicitWorkspace(host.cwd.clone())),
        None => checkout(host).unwrap_or(&host.cwd).to_owned(),
    };
    let found = paths::resolve(&path).map_err(|source| Error::Path {
        flag: "--workspace",
        path: path.clone(),
        source,
    })?;
    if !found.metadata.is_dir() {
        return Err(Error::WorkspaceNotAFolder(path));
    }
    // An earlier job, run from here with the default workspace, could write all of that.
    if !found.links.is_empty() && !host.is_too_wide(&host.cwd) {
        let default = checkout(host).unwrap_or(&host.cwd);
        // It could also have made that default narrower, with a `.git` of its own.
        let tops: Vec<_> = host.checkouts_above(default).chain([default]).collect();
        let leaves =
            |link: &Path| tops.iter().any(|top| link.starts_with(top) && !found.path.starts_with(top));
        if let Some((link, _)) = found.links.iter().find(|(link, _)| leaves(link)) {
            return Err(Error::PlantedLink { path, link: link.clone(), target: found.path });
        }
    }
    Ok(found)
}

fn checkout(host: &Host) -> Option<&Path> {
    let owner = lookups::target(&host.cwd).ok()?.uid();
    let mut folders = host.cwd.ancestors().take_while(|folder| !host.is_too_wide(folder));
    let (top, marker) =
        folders.find_map(|folder| Some((folder, lookups::entry(&folder.join(".git")).ok()?)))?;
    // Anyone can leave a `.git` in a shared folder such as /tmp.
    let shared = top != host.cwd && lookups::target(top).ok()?.mode() & libc::S_ISVTX != 0;
    ([owner, host.uid].contains(&marker.uid()) && !shared).then_some(top)
}
