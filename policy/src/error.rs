//! Why a request has no plan. Each message names the fix.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot tell the current folder: {0}. Change to a folder that exists")]
    CurrentFolder(io::Error),
    #[error("cannot tell where to keep receipts. Set TH_STATE_DIR or HOME")]
    NoStateFolder,
    #[error("{flag} {path:?}: {source}. Name a path that exists and that you can reach")]
    Path { flag: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot list {0:?} to look for secrets: {1}. Make the folder readable and searchable")]
    Unlistable(PathBuf, io::Error),
    #[error(
        "cannot read {0:?}, so what to hide and protect is not known: {1}. Repair or remove it, and try again"
    )]
    Unreadable(PathBuf, String),
    #[error(
        "the workspace would be {0:?}, which is or holds your home folder. Change to a project folder, or name one with --workspace"
    )]
    ImplicitWorkspace(PathBuf),
    #[error("the workspace {0:?} is not a folder")]
    WorkspaceNotAFolder(PathBuf),
    #[error("{0:?} cannot be granted: the sandbox has its own /, /dev, /proc and /sys. Name another path")]
    OwnedBySandbox(PathBuf),
    #[error(
        "{0:?} holds th's signing key and ledger, and cannot be granted. Copy what the job needs to another folder"
    )]
    StateFolder(PathBuf),
    #[error(
        "{path:?} goes through the link {link:?}, which a job could have planted, to {target:?}. If you mean that path, name it"
    )]
    PlantedLink { path: PathBuf, link: PathBuf, target: PathBuf },
    #[error("{0:?} is named twice, with different access. Keep one of --ro, --rw and --hide")]
    Conflict(PathBuf),
    #[error("--scratch and --read-only contradict each other. Keep one")]
    ScratchAndReadOnly,
    #[error("the working folder {0:?} is not a folder that the job can see in its workspace")]
    WorkingFolder(PathBuf),
    #[error(
        "there are {0} paths to grant, hide or protect, and the limit is {1}. Name their parent folders instead"
    )]
    TooManyGrants(usize, usize),
    #[error("--env number {0} is not NAME, NAME=value or PREFIX_*")]
    Variable(usize),
    #[error("there is no command. Give one after `--`")]
    NoCommand,
    #[error("an argument or variable holds a NUL byte, which no program can receive")]
    NulByte,
    #[error("{0:?}: command not found")]
    NotFound(PathBuf),
    #[error("{name:?} exists at {path:?}, but the policy hides it. Grant it with `--ro {}`", grant.to_string_lossy().escape_debug())]
    HiddenCommand { name: PathBuf, path: PathBuf, grant: PathBuf },
    #[error("{0:?} is not an executable file")]
    NotExecutable(PathBuf),
    #[error(transparent)]
    Gate(#[from] crate::gate::Denial),
    #[error("the supplied file {0:?} {1}")]
    SuppliedFile(String, &'static str),
    #[error("{name} is {asked}, and must be from {least} to {most}. Ask for a value in that range")]
    OutOfRange { name: &'static str, asked: u64, least: u64, most: u64 },
    #[error("policy file {path:?}: {problem}")]
    File { path: PathBuf, problem: String },
}

impl Error {
    /// What `th run` exits with: 126 and 127 as a shell does.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::NotFound(_) | Self::HiddenCommand { .. } => 127,
            Self::NotExecutable(_) => 126,
            _ => 125,
        }
    }
}
