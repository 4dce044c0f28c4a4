//! One folder of the host stands in for the job's private `$HOME`, `/tmp` and empty or scratch working folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use th_policy::{Plan, View};

use super::{opens, reaching, scratch_workspace};
use crate::blueprint::Root;
use crate::failure::Refusal;
use crate::protocol::{Layer, Rights, Source, Step};

/// Tried after `$TMPDIR`. A container with a read-only root still has the last.
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub struct PrivateFolder {
    pub top: PathBuf,
}

impl PrivateFolder {
    /// Picks the folder's name, and adds the steps that fill it. The init makes and removes it.
    pub fn draw(view: &View, root: &mut Root) -> Result<Self, Refusal> {
        let name = u64::from_ne_bytes(th_policy::random());
        let folder = Self { top: parent(view)?.join(format!("th-job-{name:016x}")) };
        let (home, temporary) = (folder.home(), folder.temporary());
        root.assume_folder(&folder.top);
        for part in [&home, &temporary] {
            root.make_folder(part, 0o700);
            root.rules.push((part.into(), Rights::Write));
        }
        if view.has_own_folder() {
            root.make_folder(&folder.working(), 0o755);
        }
        if let Some(workspace) = scratch_workspace(view) {
            let source = Source::Path { id: workspace.id, read_only: true };
            root.steps.push(Step::Overlay { path: (&workspace.path).into(), source, use_as: Layer::Scratch });
            root.rules.push(((&folder.scratch()).into(), Rights::Write));
        }

        // Tools look for their installations, caches and settings in the home folder.
        let moved = |path: &Path| path.strip_prefix(&view.user.home).ok().map(|rest| home.join(rest));
        if view.ruling(&view.user.home).is_none() {
            let granted = view.grants.iter().filter(|grant| opens(grant)).map(|grant| &grant.path);
            let mut linked: Vec<&PathBuf> = Vec::new();
            for path in granted.chain(view.links.keys()) {
                let is_reached = linked.iter().any(|above| path.starts_with(above));
                if let Some(link) = moved(path).filter(|link| !is_reached && !root.has_folder(link)) {
                    root.make_parents(&link);
                    root.steps.push(Step::Link { path: (&link).into(), target: path.into() });
                    linked.push(path);
                }
            }
            for (path, contents) in &view.files {
                if let Some(copy) = moved(path).filter(|_| !linked.iter().any(|link| path.starts_with(link)))
                {
                    root.make_parents(&copy);
                    root.steps.push(Step::File { path: (&copy).into(), contents: contents.clone().into() });
                }
            }
        }
        Ok(folder)
    }

    /// The plan as it is carried out here. A variable that the caller named stays as it is.
    pub fn relocate(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        let mut variables = vec![("TMPDIR", self.temporary())];
        if plan.view.ruling(&plan.view.user.home).is_none() {
            variables.push(("HOME", self.home()));
        }
        let in_copy = scratch_workspace(&plan.view).and_then(|workspace| {
            let inside = plan.command.working_directory.strip_prefix(&workspace.path).ok()?;
            Some(self.scratch().iter().chain(inside).collect())
        });
        if let Some(folder) = in_copy.or_else(|| plan.view.has_own_folder().then(|| self.working())) {
            plan.command.working_directory.clone_from(&folder);
            variables.push(("PWD", folder));
        }
        variables.retain(|(name, _)| !plan.environment.named.iter().any(|named| named == OsStr::new(name)));
        plan.environment
            .variables
            .extend(variables.into_iter().map(|(name, path)| (name.into(), path.into())));
        plan
    }

    pub fn scratch(&self) -> PathBuf {
        self.top.join("workspace")
    }

    fn home(&self) -> PathBuf {
        self.top.join("home")
    }

    fn temporary(&self) -> PathBuf {
        self.top.join("tmp")
    }

    fn working(&self) -> PathBuf {
        self.temporary().join("job")
    }
}

/// Outside every grant, or the job could reach the private folders of others.
fn parent(view: &View) -> Result<PathBuf, Refusal> {
    let candidates = [std::env::temp_dir()].into_iter().chain(TEMPORARY_FOLDERS.map(PathBuf::from));
    let suits = |folder: &PathBuf| {
        reaching(view, folder).next().is_none() && access(folder, AccessFlags::W_OK).is_ok()
    };
    candidates.filter_map(|folder| folder.canonicalize().ok()).find(suits).ok_or_else(|| {
        Refusal::new(
            "there is no place for the job's private folders. Fix: set TMPDIR to a writable folder that the job is not granted",
        )
    })
}
