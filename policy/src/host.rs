//! The caller's side: who starts `th`, where, and with which variables.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use nix::unistd::{getegid, geteuid};

use crate::{Error, lookups, paths};

#[derive(Clone, Debug)]
pub struct Host {
    pub variables: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    /// With its links resolved, where it exists.
    pub home: Option<PathBuf>,
    pub state: PathBuf,
    /// The running `th`.
    pub executable: Option<PathBuf>,
    pub uid: u32,
    pub gid: u32,
}

impl Host {
    pub fn current() -> Result<Self, Error> {
        let home = absolute_variable("HOME");
        Ok(Self {
            variables: env::vars_os().collect(),
            cwd: env::current_dir().map_err(Error::CurrentFolder)?,
            home: lookups::checked(|| {
                Ok(home.map(|home| paths::resolve(&home).map_or(home, |found| found.path)))
            })?,
            state: state_folder()?,
            executable: lookups::checked(|| Ok(lookups::link(Path::new("/proc/self/exe")).ok()))?,
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
        })
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The folder that `variable` names, else `default` in the home folder.
    pub(crate) fn located(&self, variable: &str, default: &str) -> Option<PathBuf> {
        match self.variable(variable).map(Path::new) {
            Some(path) if path.is_absolute() => Some(path.to_owned()),
            _ => self.home.as_ref().map(|home| home.join(default)),
        }
    }

    /// The checkouts that hold a path, nearest first. Any of them may have been a job's workspace.
    pub(crate) fn checkouts_above<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let folders = path.ancestors().skip(1).take_while(|folder| !self.is_too_wide(folder));
        folders.filter(|folder| lookups::entry(&folder.join(".git")).is_ok())
    }

    /// Too wide to grant unless it is named: the root, the home folder or one that holds it.
    pub(crate) fn is_too_wide(&self, path: &Path) -> bool {
        path.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(path))
    }
}

fn absolute_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Where the key and the ledger are kept.
pub fn state_folder() -> Result<PathBuf, Error> {
    if let Some(named) = env::var_os("TH_STATE_DIR").filter(|named| !named.is_empty()) {
        return std::path::absolute(named).map_err(Error::CurrentFolder);
    }
    let base =
        absolute_variable("XDG_STATE_HOME").or_else(|| Some(absolute_variable("HOME")?.join(".local/state")));
    base.map(|base| base.join("th")).ok_or(Error::NoStateFolder)
}

/// A variable is true when it is `1`, `true` or `yes`, in any case.
pub fn variable_is_true(name: &str) -> bool {
    env::var(name)
        .is_ok_and(|value| ["1", "true", "yes"].iter().any(|word| value.trim().eq_ignore_ascii_case(word)))
}

/// Random bytes straight from the kernel. The `getrandom` crate keeps a descriptor open in a static
/// program, and a sandbox's init has closed that.
pub fn random<const BYTES: usize>() -> [u8; BYTES] {
    const { assert!(BYTES <= 256, "only so many are sure to come whole") };
    let mut bytes = [0; BYTES];
    let drawn = rustix::io::retry_on_intr(|| {
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
    });
    assert_eq!(drawn, Ok(BYTES), "every supported kernel has getrandom");
    bytes
}
