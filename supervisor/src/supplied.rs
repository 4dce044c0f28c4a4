//! Carries a job's supplied files to it.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};

use crate::failure::{During, Failure, Stage};

/// Their contents, one after the other.
pub fn in_one_file(files: &[(PathBuf, Vec<u8>)]) -> Result<File, Failure> {
    let total = files.iter().map(|(_, contents)| contents.len() as u64).sum();
    let write = || {
        // Past the limit the kernel would end the supervisor.
        getrlimit(Resource::Fsize).current.is_none_or(|limit| limit >= total).ok_or(nix::Error::EFBIG)?;
        let mut all = File::from(memfd_create("supplied", MemfdFlags::CLOEXEC)?);
        files.iter().try_for_each(|(_, contents)| all.write_all(contents))?;
        all.rewind().map(|()| all)
    };
    write().during(Stage::SuppliedFiles)
}
