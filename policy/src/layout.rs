//! Puts the view together: first what is granted, then what is hidden and protected inside that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::paths::{self, Resolved, contains};
use crate::{Access, Error, FileId, Grant, Host, Policy, Reason, Request, Site, View};
use crate::{credentials, git, home, lookups, protected, system, toolchains, workspace};

/// The working folder of a job that has no workspace.
const EMPTY_FOLDER: &str = "/tmp/job";
const MAX_GRANTS: usize = 8192;

/// A view in the making.
pub struct Layout<'a> {
    pub host: &'a Host,
    grants: BTreeMap<PathBuf, Grant>,
    links: BTreeMap<PathBuf, PathBuf>,
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    pub reserved: Vec<PathBuf>,
    /// Where this job or an earlier one could write. Nothing found there is believed.
    untrusted: Vec<PathBuf>,
}

pub fn lay_out(request: &Request, host: &Host) -> Result<View, Error> {
    let Request { policy, site, .. } = request;
    let (grants, links, files, reserved, untrusted) = Default::default();
    let mut layout = Layout { host, grants, links, files, reserved, untrusted };
    system::grant(&mut layout);

    let found = workspace::of_request(request, host)?;
    let (owner, top) =
        (workspace::owner(found.as_ref(), host), found.as_ref().map(|found| found.path.clone()));
    if let Some(found) = found {
        layout.untrusted.push(found.path.clone());
        system::check_grantable(&found.path)?;
        layout.grant(found, workspace_access(policy)?, Reason::Workspace);
    }
    layout.grant_named(policy)?;
    let repository = top.as_deref().and_then(|top| git::Repository::grant(&mut layout, top));
    if *site != Site::Bare {
        toolchains::grant(&mut layout, top.as_deref(), request.command.first());
    }

    // A project can lie where every job reads, as /usr/src/app does. A job can move its top, with a `.git`.
    let around =
        [&host.cwd].into_iter().chain(&top).chain(&policy.project).flat_map(|start| start.ancestors());
    let outside =
        |folder: &&Path| system::is_in_system(folder) && !top.iter().any(|top| contains(top, folder));
    let projects: Vec<_> = around.filter(outside).chain(policy.project.as_deref()).collect();
    credentials::hide(&mut layout, top.as_deref(), &projects, repository.as_ref())?;
    protected::protect(&mut layout, repository.as_ref(), policy.file.as_deref());
    if let Some(project) = &policy.project {
        protected::protect_top(&mut layout, project, None);
    }
    for folder in repository.map_or_default(|repository| repository.possible_workspaces(&layout)) {
        credentials::hide_in_former_workspace(&mut layout, &folder);
        protected::protect_top(&mut layout, &folder, None);
    }
    layout.pin_parents();

    let user = home::user(&mut layout, owner);
    if *site != Site::Bare {
        home::add_git_settings(&mut layout, &user, top.as_deref());
    }
    let working_directory = layout.working_directory(site, top.as_deref())?;
    if layout.grants.len() > MAX_GRANTS {
        return Err(Error::TooManyGrants(layout.grants.len(), MAX_GRANTS));
    }
    let Layout { grants, mut links, files, mut reserved, .. } = layout;
    // A link inside a grant is there already.
    links.retain(|link, _| !grants.keys().any(|grant| contains(grant, link)));
    reserved.sort();
    reserved.dedup();
    Ok(View {
        workspace: top,
        working_directory,
        user,
        grants: grants.into_values().collect(),
        links,
        files,
        reserved,
        may_degrade: policy.allow_degraded && !policy.require_sandbox,
        share_loopback: policy.share_loopback,
    })
}

fn workspace_access(policy: &Policy) -> Result<Access, Error> {
    match (policy.scratch, policy.read_only) {
        (true, true) => Err(Error::ScratchAndReadOnly),
        (true, false) => Ok(Access::Discarded),
        (false, true) => Ok(Access::ReadOnly),
        (false, false) => Ok(Access::ReadWrite),
    }
}

impl Layout<'_> {
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.values()
    }

    /// The grant that rules a path without symbolic links.
    pub fn ruling(&self, path: &Path) -> Option<&Grant> {
        self.grants.values().rev().find(|grant| contains(&grant.path, path))
    }

    pub fn access(&self, path: &Path) -> Access {
        self.ruling(path).map_or(Access::Hidden, |grant| grant.access)
    }

    /// The caller named this very path, which beats any default.
    pub fn is_named(&self, path: &Path) -> bool {
        self.grants.get(path).is_some_and(|grant| matches!(grant.reason, Reason::Named | Reason::Workspace))
    }

    pub fn is_untrusted(&self, path: &Path) -> bool {
        self.untrusted.iter().any(|folder| contains(folder, path))
    }

    /// Resolves a path that no job had a say in. One on a dead mount is passed by: that can only grant less.
    pub fn resolve_trusted(&self, path: &Path) -> Option<Resolved> {
        let found = lookups::checked(|| Ok(paths::resolve(path))).ok()?.ok()?;
        // A job that ran in another checkout could plant a link there, such as a `bin` that is on `PATH`.
        let leaves_a_checkout = |link: &Path| {
            self.ruling(link).is_none_or(|grant| grant.reason != Reason::System)
                && self.host.checkouts_above(link).any(|top| !contains(top, &found.path))
        };
        let tainted = self.is_untrusted(&found.path)
            || found.links.iter().any(|(link, _)| self.is_untrusted(link) || leaves_a_checkout(link));
        (!tainted).then_some(found)
    }

    pub fn grant(&mut self, found: Resolved, access: Access, reason: Reason) {
        self.keep_links(found.links);
        self.rule(found.path, FileId::of(&found.metadata), access, reason);
    }

    pub fn rule(&mut self, path: PathBuf, id: FileId, access: Access, reason: Reason) {
        self.grants.insert(path.clone(), Grant { path, access, reason, id });
    }

    pub fn has_link(&self, path: &Path) -> bool {
        self.links.contains_key(path)
    }

    pub fn keep_links(&mut self, links: Vec<(PathBuf, PathBuf)>) {
        self.links.extend(links.into_iter().filter(|(link, _)| !system::is_sandboxes_own(link)));
    }

    /// Takes back what the defaults granted beneath a folder.
    pub fn revoke_defaults_in(&mut self, folder: &Path) {
        self.grants.retain(|path, grant| {
            !contains(folder, path) || matches!(grant.reason, Reason::Named | Reason::Workspace)
        });
    }

    fn grant_named(&mut self, policy: &Policy) -> Result<(), Error> {
        let lists = [
            ("--rw", &policy.rw, Access::ReadWrite),
            ("--ro", &policy.ro, Access::ReadOnly),
            ("--hide", &policy.hide, Access::Hidden),
        ];
        let mut named = Vec::new();
        for (flag, paths, access) in lists {
            for path in paths.iter().flat_map(|path| system::spread_root(self.host.cwd.join(path))) {
                match paths::resolve(&path) {
                    Ok(found) => named.push((path, found, access)),
                    // One policy serves many checkouts, and what is absent is out of reach.
                    Err(error)
                        if access == Access::Hidden && error.kind() == std::io::ErrorKind::NotFound => {}
                    Err(source) => return Err(Error::Path { flag, path, source }),
                }
            }
        }
        let writable = named.iter().filter(|(_, _, access)| *access == Access::ReadWrite);
        self.untrusted.extend(writable.map(|(_, found, _)| found.path.clone()));

        for (path, found, access) in named {
            system::check_grantable(&found.path)?;
            if access != Access::Hidden {
                self.refuse_planted_link(&path, &found)?;
            }
            let earlier = self.grants.get(&found.path).map(|grant| (grant.reason, grant.access));
            if earlier.is_some_and(|(reason, earlier)| reason == Reason::Named && earlier != access) {
                return Err(Error::Conflict(found.path));
            }
            if access == Access::Hidden {
                self.grants
                    .retain(|inside, grant| grant.reason != Reason::System || !contains(&found.path, inside));
            }
            self.grant(found, access, Reason::Named);
        }
        Ok(())
    }

    /// A link in a writable folder may lead elsewhere in that folder, but not out of it.
    fn refuse_planted_link(&self, path: &Path, found: &Resolved) -> Result<(), Error> {
        if found.links.is_empty() {
            return Ok(());
        }
        // An earlier job may have had a whole checkout of which this one gets a part.
        let around = self.untrusted.iter().flat_map(|folder| self.host.checkouts_above(folder));
        let tops: Vec<_> = around.map(Path::to_owned).chain(self.untrusted.iter().cloned()).collect();
        let leaves = |link: &Path| tops.iter().any(|top| contains(top, link) && !contains(top, &found.path));
        // Nor may it unhide a secret, and those have names that start with a dot.
        let unhides = |link: &Path| {
            tops.iter().any(|top| contains(top, link)) && credentials::may_be_secret(&found.path, &tops)
        };
        match found.links.iter().find(|(link, _)| leaves(link) || unhides(link)) {
            Some((link, _)) => Err(Error::PlantedLink {
                path: path.to_owned(),
                link: link.clone(),
                target: found.path.clone(),
            }),
            None => Ok(()),
        }
    }

    /// A mount point cannot be renamed, but its parent can, and the next run would miss it there.
    fn pin_parents(&mut self) {
        let guarded = self.grants().filter(|grant| matches!(grant.access, Access::Hidden | Access::ReadOnly));
        let guarded: Vec<_> = guarded.map(|grant| &grant.path).chain(&self.reserved).cloned().collect();
        for path in guarded {
            let Some(above) = path.parent().and_then(|parent| self.ruling(parent)) else { continue };
            if above.access == Access::ReadWrite {
                let above = above.path.clone();
                for parent in path.ancestors().skip(1).take_while(|parent| *parent != above) {
                    if let Ok(id) = FileId::at(parent) {
                        self.rule(parent.to_owned(), id, Access::ReadWrite, Reason::Pinned);
                    }
                }
            }
        }
    }

    fn working_directory(&self, site: &Site, top: Option<&Path>) -> Result<PathBuf, Error> {
        let Some(top) = top.filter(|_| *site != Site::Beside) else { return Ok(EMPTY_FOLDER.into()) };
        let folder = match site {
            Site::Folder(named) => {
                let found = paths::resolve(&top.join(named)).ok();
                let found = found.filter(|found| found.metadata.is_dir() && contains(top, &found.path));
                found.ok_or_else(|| Error::WorkingFolder(named.clone()))?.path
            }
            _ if contains(top, &self.host.cwd) => self.host.cwd.clone(),
            _ => top.to_owned(),
        };
        if self.access(&folder) == Access::Hidden {
            return Err(Error::WorkingFolder(folder));
        }
        Ok(folder)
    }
}

#[cfg(test)]
mod tests;
