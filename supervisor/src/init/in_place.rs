//! The init where there are no namespaces. It adopts the job's orphans, and keeps its private folder.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::Path;

use nix::sys::prctl;

use super::scratch::{Scratch, copy_into};
use super::{become_user, detach, start_job, watch};
use crate::channel::{Channel, Received};
use crate::failure::{During, Failure, Stage};
use crate::in_place::PrivateFolder;
use crate::protocol::{Blueprint, Report, Source, Step};
use crate::spawner::Origin;
use crate::sys::OneThread;
use crate::{family, trees};

pub fn run(alone: &OneThread, supervisor: &Channel, origin: Origin) {
    let mut private = None;
    super::finish(build(alone, supervisor, origin, &mut private), supervisor);
    if let Some(folder) = private {
        // The supervisor reads a scratch copy after the run, and holds a lock on it until then.
        let _ = File::open(folder.scratch()).and_then(|copy| copy.lock());
        let top = folder.top;
        // What is left after that is no more than litter.
        let _ = fs::remove_dir_all(&top).or_else(|_| reopen(&top).and_then(|()| fs::remove_dir_all(&top)));
    }
}

fn build(
    alone: &OneThread,
    supervisor: &Channel,
    origin: Origin,
    private: &mut Option<PrivateFolder>,
) -> Result<watch::Watch, Failure> {
    detach(origin).during(Stage::StartJob)?;
    prctl::set_child_subreaper(true).during(Stage::Family)?;
    family::check_listable().during(Stage::Family)?;
    supervisor.send(&Report::Network, &[]).during(Stage::Channel)?;
    become_user(&supervisor.receive().during(Stage::Channel)?.message).during(Stage::Privileges)?;
    let Received { message: blueprint, descriptors, .. } =
        supervisor.receive::<Blueprint>().during(Stage::Channel)?;

    let top = blueprint.private_folder.as_deref().ok_or(nix::Error::EINVAL).during(Stage::PrivateFolder)?;
    make_folder(top, 0o700).during(Stage::PrivateFolder)?;
    let folder = private.insert(PrivateFolder { top: top.to_owned() });
    let mut scratch = None;
    for step in &blueprint.steps {
        carry_out(step, folder, &mut scratch).during(Stage::PrivateFolder)?;
    }
    let open_meters = || File::open(top).map(|top| Some(vec![top.into()])).during(Stage::PrivateFolder);
    start_job(alone, supervisor, &blueprint, descriptors, false, |_| Ok(scratch), open_meters)
}

fn carry_out(step: &Step, folder: &PrivateFolder, scratch: &mut Option<Scratch>) -> io::Result<()> {
    match step {
        Step::Folder { path, mode } => make_folder(path, *mode),
        Step::File { path, contents } => super::mounts::write_new(path, contents),
        Step::Link { path, target } => symlink(&**target, &**path),
        Step::Overlay { path, source: Source::Path { id, .. }, .. } => {
            let original = OwnedFd::from(File::open(&**path)?);
            trees::check(original.as_fd(), Some(*id))?;
            make_folder(&folder.scratch(), 0o700)?;
            copy_into(&original, &folder.scratch())?;
            let changed = File::open(folder.scratch())?;
            changed.lock_shared()?;
            *scratch = Some(Scratch { original, changed: changed.into(), touched: None });
            Ok(())
        }
        _ => Err(nix::Error::EINVAL.into()),
    }
}

fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().mode(mode).create(path)
}

/// Opens the folders that the job left shut, as Go does with its cache.
fn reopen(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            reopen(&entry.path())?;
        }
    }
    Ok(())
}
