//! The init where there are no namespaces. It adopts the job's orphans, and keeps its private folder.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use caps::CapSet;
use nix::sys::prctl;

use super::{become_user, detach, start_job, watch};
use crate::channel::{Channel, Received};
use crate::failure::{During, Failure, Stage};
use crate::family;
use crate::protocol::{Blueprint, Report, Step};
use crate::sys::OneThread;

pub fn run(alone: &OneThread, supervisor: &Channel) {
    let mut private = None;
    super::finish(build(alone, supervisor, &mut private), supervisor);
    if let Some(top) = private {
        // What is left after that is no more than litter.
        let _ = fs::remove_dir_all(&top).or_else(|_| reopen(&top).and_then(|()| fs::remove_dir_all(&top)));
    }
}

fn build(
    alone: &OneThread,
    supervisor: &Channel,
    private: &mut Option<PathBuf>,
) -> Result<watch::Watch, Failure> {
    detach().during(Stage::StartJob)?;
    prctl::set_child_subreaper(true).during(Stage::Family)?;
    family::check_listable().during(Stage::Family)?;
    supervisor.send(&Report::Network, &[]).during(Stage::Channel)?;
    let Received { message: blueprint, descriptors, .. } =
        supervisor.receive::<Blueprint>().during(Stage::Channel)?;
    // Now or never: the capability goes with root's id. If this fails, the readings show it.
    let _ = caps::clear(None, CapSet::Bounding);
    become_user(&blueprint).during(Stage::Privileges)?;

    let top = blueprint.private_folder.as_deref().ok_or(nix::Error::EINVAL).during(Stage::PrivateFolder)?;
    make_folder(top, 0o700).during(Stage::PrivateFolder)?;
    *private = Some(top.to_owned());
    blueprint.steps.iter().try_for_each(carry_out).during(Stage::PrivateFolder)?;
    let open_meters = || Ok(vec![OwnedFd::from(File::open(top)?)]);
    start_job(alone, supervisor, &blueprint, descriptors, None, open_meters)
}

fn carry_out(step: &Step) -> io::Result<()> {
    match step {
        Step::Folder { path, mode } => make_folder(path, *mode),
        Step::File { path, contents } => super::mounts::write_new(path, contents),
        Step::Link { path, target } => symlink(&**target, &**path),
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
