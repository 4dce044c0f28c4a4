//! Every question that a view asks of the host's files.
//!
//! Callers take a failure for "absent". That is safe only for the errors that describe the files,
//! so any other is noted here, and [`checked`] then refuses the whole result.
#![allow(clippy::disallowed_methods)]

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs::{self, File, FileType, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use libc::{EACCES, EINVAL, ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR, ENXIO};

use crate::Error;
use crate::views::{Interest, Watches};

const MAX_SETTINGS_BYTES: u64 = 4 << 20;

thread_local! {
    static FAULT: Cell<Option<Error>> = const { Cell::new(None) };
    /// While a view is being learnt, each path is watched before it is looked at.
    pub static WATCHES: RefCell<Option<Watches>> = const { RefCell::new(None) };
}

/// Fails if a look-up in `work` did, for a reason that says nothing about the files.
pub fn checked<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let outer = FAULT.take();
    let result = work();
    FAULT.replace(outer).map_or(result, Err)
}

pub fn look<T>(path: &Path, interest: Interest, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    WATCHES.with_borrow_mut(|watches| watches.as_mut().map(|watches| watches.add(path, interest)));
    noting_faults(path, call)
}

/// For a call on a file that [`open_regular`] gave, which is watched already.
pub fn noting_faults<T>(path: &Path, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    call().inspect_err(|error| {
        let describes_files = [ENOENT, ENOTDIR, EACCES, ELOOP, ENAMETOOLONG, EINVAL, ENXIO];
        if !describes_files.map(Some).contains(&error.raw_os_error()) {
            FAULT.set(Some(Error::Unreadable(path.to_owned(), error.to_string())));
        }
    })
}

/// Of the path itself, even if it is a link.
pub fn entry(path: &Path) -> io::Result<Metadata> {
    look(path, Interest::Entry, || fs::symlink_metadata(path))
}

/// Of what the path leads to.
pub fn target(path: &Path) -> io::Result<Metadata> {
    look(path, Interest::Entry, || fs::metadata(path))
}

pub fn is_folder(path: &Path) -> bool {
    target(path).is_ok_and(|found| found.is_dir())
}

pub fn is_file(path: &Path) -> bool {
    target(path).is_ok_and(|found| found.is_file())
}

pub fn link(path: &Path) -> io::Result<PathBuf> {
    look(path, Interest::Entry, || fs::read_link(path))
}

/// The names in a folder that are of a wanted kind, sorted so that equal folders give equal views.
pub fn names_in(folder: &Path, wanted: fn(&FileType) -> bool) -> io::Result<Vec<OsString>> {
    look(folder, Interest::Names, || {
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            names.extend(wanted(&entry.file_type()?).then(|| entry.file_name()));
        }
        names.sort();
        Ok(names)
    })
}

/// Opens a regular file. A FIFO or device that a job left in its place neither blocks nor is read.
pub fn open_regular(path: &Path) -> Option<File> {
    let open = || {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        Ok(file.metadata()?.is_file().then_some(file))
    };
    look(path, Interest::Contents, open).ok()?
}

/// The text at the start of a table that may be huge.
pub fn read_start(path: &Path) -> Option<String> {
    read(path, |_| Ok(()))
}

/// The whole text of a settings file, if there is one.
pub fn read_settings(path: &Path) -> Option<String> {
    read(path, |length| (length < MAX_SETTINGS_BYTES).ok_or_else(|| io::Error::other("it is over 4 MiB")))
}

fn read(path: &Path, check_length: impl FnOnce(u64) -> io::Result<()>) -> Option<String> {
    let (mut file, mut bytes) = (open_regular(path)?.take(MAX_SETTINGS_BYTES), Vec::with_capacity(4096));
    noting_faults(path, || check_length(file.read_to_end(&mut bytes)? as u64)).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}
