//! What the supervisor, the init and the held job say to each other.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::ByteBuf;
use th_policy::FileId;
use th_policy::filter::Filter;
use th_probes::Canaries;

use crate::failure::Failure;
use crate::{Changes, MovedAside};

/// A path in a message. Unlike serde's `PathBuf`, it need not be UTF-8.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "ByteBuf")]
pub struct Place(pub PathBuf);

/// The index of a descriptor among the trees, or among the job's own, that were sent with the blueprint.
pub type Slot = usize;

/// The first thing that the init is told. It needs no view, so it can be built while one is resolved.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ground {
    pub uid: u32,
    pub gid: u32,
    pub drop_groups: bool,
    /// The size of the one tmpfs behind `/tmp`, `/dev/shm`, `$HOME` and discarded writes.
    pub private_bytes: Option<u64>,
    pub steps: Vec<Step>,
}

/// Everything else that the init is to do, prepared by the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub struct Blueprint {
    /// In place: the folder that the steps fill, and that the init removes at the end.
    pub private_folder: Option<Place>,
    pub steps: Vec<Step>,
    /// How many of the descriptors are for the steps. The rest are the job's.
    pub trees: usize,
    /// Hidden and protected paths. The job ends if one loses its mount.
    pub guarded: Vec<Place>,
    pub reserved: Vec<Place>,
    /// Send the supervisor what it needs to add up the process tree.
    pub sampled: bool,
    pub job: Confinement,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Folder {
        path: Place,
        mode: u32,
    },
    File {
        path: Place,
        contents: ByteBuf,
    },
    Link {
        path: Place,
        target: Place,
    },
    /// Puts a tree of the host at its own path.
    Bind {
        path: Place,
        source: Source,
    },
    /// As `Bind`, with the writes kept in memory. For the workspace they are listed afterwards.
    Overlay {
        path: Place,
        source: Source,
        use_as: Layer,
    },
    /// Mounts what is already there on itself, which pins it in place.
    Pin {
        path: Place,
        id: Option<FileId>,
        read_only: bool,
    },
    /// Covers a path with something that fails to open. An open cover can hold mount points.
    Cover {
        path: Place,
        id: Option<FileId>,
        is_folder: bool,
        sealed: bool,
    },
    /// Makes an open cover read-only.
    Seal {
        path: Place,
    },
    /// Covers a file of the host with this text.
    Replace {
        path: Place,
        contents: ByteBuf,
    },
    Device {
        path: Place,
    },
    Terminals,
    Proc {
        read_only: bool,
    },
    Sys,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layer {
    Cache,
    Scratch,
    /// A scratch workspace's repository, where it lies outside.
    Repository,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Source {
    /// The init opens it, and checks that it is still the file that was planned.
    Path { id: FileId, read_only: bool },
    /// A supervisor that is root has opened it.
    Passed(Slot),
}

/// What the job's process does to itself before it is held.
#[derive(Debug, Serialize, Deserialize)]
pub struct Confinement {
    /// `None` is the sandbox's terminal.
    pub stdio: [Option<Slot>; 3],
    /// The job gets the terminal at once, and not when it first asks for it.
    pub foreground: bool,
    /// Files that take the writer into a cgroup.
    pub cgroups: Vec<Slot>,
    /// Not in place, where the kernel would count all of the user's processes.
    pub max_processes: Option<u64>,
    pub rules: Vec<(Place, Rights)>,
    /// In place no mount holds a grant still, so its rule is for the planned file or for none.
    pub planned_rules: Vec<(Place, Rights, FileId)>,
    /// A file that no rule covers.
    pub canary: Place,
    pub filter: Filter,
}

/// What Landlock allows beneath a path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rights {
    List,
    Read,
    /// Read and write files, but make and remove none.
    Use,
    Write,
}

/// From the supervisor to the init, once the job runs.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Comes first, just before the job is released, if there are reserved names to sweep after it.
    Begin,
    Signal {
        number: i32,
        whole_group: bool,
    },
    /// Hand the job its terminal, and let it go on.
    Foreground,
    /// Keep every process stopped, since the supervisor is about to be.
    Freeze,
    Thaw,
    Kill,
}

/// From the init to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// With two route-netlink sockets of the new network namespace, if there is one.
    Network,
    /// With the terminal's two ends, the scratch workspace and the descriptors for sampling, each if any.
    Built,
    Failed(Failure),
    Stopped {
        signal: i32,
    },
    /// No process of the job is left.
    Ended(Ending),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    pub exit_code: Option<u8>,
    pub signal: Option<u8>,
    pub cpu_time_ms: u64,
    /// Of the largest single process.
    pub peak_resident_bytes: u64,
    /// Why the init ended the job, or what it could not finish.
    pub fault: Option<String>,
    pub changes: Option<Changes>,
    pub moved_aside: Vec<MovedAside>,
}

/// From the job to the supervisor: first when it is confined, and again only if it cannot start.
pub type Held = Result<Canaries, Failure>;

/// Releases the job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: CString,
    /// The SHA-256 that `program` must have.
    pub pinned: Option<[u8; 32]>,
    pub argv: Vec<CString>,
    pub environment: Vec<CString>,
    pub working_directory: Place,
    /// With each one's length and mode. Their contents come as one file, so the job holds no second copy.
    pub files: Vec<(Place, u64, u32)>,
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Place {
    fn from(path: &P) -> Self {
        Self(path.as_ref().to_owned())
    }
}

impl std::ops::Deref for Place {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl From<ByteBuf> for Place {
    fn from(bytes: ByteBuf) -> Self {
        Self(OsString::from_vec(bytes.into_vec()).into())
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_os_str().as_encoded_bytes())
    }
}
