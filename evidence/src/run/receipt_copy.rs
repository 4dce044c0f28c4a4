//! `--receipt FILE`: checked before the job starts, written after it ends.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use th_policy::{Host, Policy};

use super::named_path::{Writable, from_root};
use crate::error::{Context, Error, Result};
use crate::folder::Folder;
use crate::receipt::Receipt;

pub enum ReceiptCopy {
    /// Replaced whole. The path has no link, and none is followed when the time comes.
    File(PathBuf),
    /// A pipe, a terminal or a descriptor of the caller's, as in `/dev/fd/3`.
    Stream(File, PathBuf),
}

impl ReceiptCopy {
    pub fn prepare(named: &Path, policy: &Policy, host: &Host) -> Result<Self> {
        let named = host.cwd.join(named);
        let (Some(parent), Some(name)) = (named.parent(), named.file_name()) else {
            return Err(Errno::ISDIR).to("write", &named);
        };
        let writable = Writable::under(policy, host);
        let path = writable.resolve(parent)?.join(name);
        if path.is_dir() {
            return Err(Errno::ISDIR).to("write", &path);
        }
        if host.state.canonicalize().is_ok_and(|state| path.starts_with(state)) {
            return Err(Error::Invalid(format!(
                "{path:?} is in th's state folder. Name another file for --receipt"
            )));
        }
        let is_descriptor = path.starts_with("/proc") || parent == Path::new("/dev");
        if !writable.contains(&path) && (is_descriptor || path.metadata().is_ok_and(|found| !found.is_file()))
        {
            return Ok(Self::Stream(File::options().append(true).open(&path).to("write", &path)?, path));
        }
        Folder::open(parent)?.draft(Path::new(name))?;
        Ok(Self::File(path))
    }

    pub fn write(self, receipt: &Receipt) -> Result<()> {
        let line = receipt.line().as_bytes();
        match self {
            Self::File(path) => Folder::open(Path::new("/"))?.write(from_root(&path), line),
            Self::Stream(mut stream, path) => stream.write_all(line).to("write", path),
        }
    }
}
