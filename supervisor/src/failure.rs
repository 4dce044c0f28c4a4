//! A step that failed, and the refusal that it becomes.

use std::{fmt, io};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use th_probes::Boundary;

use crate::obstacle::Obstacle;

/// The job did not start.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    /// The cause and the fix.
    pub reason: String,
    pub exit_code: u8,
    /// The readings, when it came as far as taking them.
    pub boundary: Option<Box<Boundary>>,
}

impl Refusal {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), exit_code: 125, boundary: None }
    }
}

/// Why there is no sandbox. After a failed step another provider may still do.
pub enum Setback {
    Failed(Failure),
    Refused(Refusal),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Setback> for Refusal {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Failed(failure) => failure.into(),
            Setback::Refused(refusal) => refusal,
        }
    }
}

/// All that a child reports when it cannot go on: a step and an errno.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub stage: Stage,
    pub errno: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Namespaces,
    NetworkNamespace,
    Loopback,
    IdMaps,
    Root,
    /// One of the blueprint's steps, described.
    Mount(String),
    Proc,
    PrivateFolder,
    Family,
    Terminal,
    Stdio,
    Cgroup,
    Landlock,
    Privileges,
    Seccomp,
    StartJob,
    Channel,
    WorkingFolder,
    SuppliedFiles,
    SuppliedFile(String),
    Execute,
}

pub trait During<T> {
    fn during(self, stage: Stage) -> Result<T, Failure>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, stage: Stage) -> Result<T, Failure> {
        self.map_err(|error| Failure { stage, errno: error.into().raw_os_error().unwrap_or(libc::EIO) })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "create the sandbox's namespaces",
            Self::NetworkNamespace => "create a network namespace",
            Self::Loopback => "bring loopback up",
            Self::IdMaps => "set the job's user",
            Self::Root => "make the sandbox's root",
            Self::Mount(step) => step,
            Self::Proc => "mount a fresh /proc",
            Self::PrivateFolder => "make the job's private folders",
            Self::Family => "keep track of the job's processes",
            Self::Terminal => "give the job a terminal",
            Self::Stdio => "connect the job's stdio",
            Self::Cgroup => "limit the job with a cgroup",
            Self::Landlock => "enforce Landlock",
            Self::Privileges => "drop the job's privileges",
            Self::Seccomp => "install the seccomp filter",
            Self::StartJob => "start the job's process",
            Self::Channel => "hear from the sandbox",
            Self::WorkingFolder => "enter the working folder",
            Self::SuppliedFiles => "pass on the supplied files",
            Self::SuppliedFile(path) => return write!(f, "write the supplied file {path:?}"),
            Self::Execute => "execute the command",
        })
    }
}

impl Failure {
    pub fn problem(&self) -> String {
        format!("cannot {}: {}", self.stage, Errno::from_raw(self.errno).desc())
    }

    pub fn fix(&self) -> String {
        Obstacle::behind(self).map_or_else(|| self.fix_for_the_run().to_owned(), |obstacle| obstacle.advice)
    }

    fn fix_for_the_run(&self) -> &'static str {
        use Errno::*;
        use Stage::*;
        match (&self.stage, Errno::from_raw(self.errno)) {
            (Namespaces, EDEADLK) => {
                "a program with threads must start sandboxes through `Spawner::for_threads`"
            }
            (Namespaces, ENOENT) => "mount /proc",
            (Family, _) => "use a kernel that is built with CONFIG_PROC_CHILDREN",
            (PrivateFolder, _) => "set TMPDIR to a folder that has room, and that the job's user can write",
            (Mount(_) | Landlock, ESTALE) => {
                "the path changed while the sandbox was being built; run the command again"
            }
            (Seccomp, EBUSY) => {
                "--scratch needs a seccomp listener, and WSL2 or an outer sandbox holds the only one; run outside that, or on a copy without --scratch"
            }
            (_, EMFILE | ENFILE) => "raise the limit on open files (`ulimit -n`)",
            (_, EFBIG) => "raise the limit on file size (`ulimit -f`)",
            (_, EAGAIN) => "raise the limit on processes (`ulimit -u`)",
            (Mount(_) | SuppliedFile(_), ENOSPC) | (_, ENOMEM) => "raise --memory, or free some memory",
            (Execute, ESTALE | ETXTBSY) => {
                "the file changed after it was judged, or is being written; run it again"
            }
            (Execute, ENOENT) => "its interpreter or loader is missing in the sandbox; grant that with --ro",
            (Mount(_) | WorkingFolder | Execute, _) => {
                "check that the job's user can reach it; `th run --plan` shows what the job sees"
            }
            (SuppliedFile(_), _) => {
                "give each file a new path, with names of at most 255 bytes, that the job can write"
            }
            _ => "run `th doctor` to see what this host allows",
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. Fix: {}", self.problem(), self.fix())
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let exit_code = match (&failure.stage, failure.errno) {
            (Stage::Execute, libc::ENOENT) => 127,
            (Stage::Execute, _) => 126,
            _ => 125,
        };
        Self { exit_code, ..Self::new(failure.to_string()) }
    }
}
