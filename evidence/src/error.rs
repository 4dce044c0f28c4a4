//! Why evidence could not be stored or read. Each message names the fix.

use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path:?}: {}", explained(source))]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{origin}: {problem}")]
    Key { origin: String, problem: String },
    #[error("the job did not start, because its receipt could not be stored: {0}")]
    NotStarted(Box<Error>),
    #[error("the job ended, but its receipt was NOT stored: {0}")]
    NotStored(Box<Error>),
    /// Bad input, described in full.
    #[error("{0}")]
    Invalid(String),
    /// What was asked for is not there.
    #[error("{0}")]
    Missing(String),
    #[error(transparent)]
    Policy(#[from] th_policy::Error),
    #[error(transparent)]
    Refused(#[from] th_supervisor::Refusal),
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }
}

fn explained(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::LOOP) => {
            "it is a symbolic link, which a job could have planted. Put the real file there".into()
        }
        Some(Errno::NOSPC | Errno::DQUOT) => format!("{error}. Free some space"),
        Some(Errno::FBIG) => format!("{error}. Raise `ulimit -f`"),
        Some(Errno::ACCESS | Errno::PERM | Errno::ROFS) => {
            format!("{error}. Check its owner, mode and mount")
        }
        _ => error.to_string(),
    }
}

pub(crate) trait Context<T> {
    fn to(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn to(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.as_ref().to_owned(), source: source.into() })
    }
}

/// Turns "it does not exist" into `None`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
