//! The input of a check. It is read once, and the bytes that were hashed are the bytes that are checked.

use std::path::Path;

use th_evidence::text::without_mark;
use th_evidence::{Folder, sha256};

use crate::{Error, SourceId};

const MAX_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Source {
    pub(crate) id: SourceId,
    bytes: Vec<u8>,
}

impl Source {
    /// A file that the person who started `th` named. It can be anywhere.
    pub fn open(path: &Path, workspace: Option<&Path>) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Error::Input(format!("{path:?} is not a regular file. Save the input in one")));
        }
        let name = Self::name(path, workspace)?;
        let real = workspace.unwrap_or("/".as_ref()).join(&name);
        Self::new(
            &name,
            &Folder::open("/".as_ref())?.read(real.strip_prefix("/").unwrap_or(&real), MAX_BYTES)?,
        )
    }

    /// A file that an agent or a receipt named. It must be in the workspace, with no link on the way.
    pub fn inside(workspace: &Path, path: &Path) -> Result<Self, Error> {
        let relative = path.strip_prefix(workspace).unwrap_or(path);
        let bytes = Folder::open(workspace)?.read(relative, MAX_BYTES)?;
        Self::new(&Self::name(&workspace.join(relative), Some(workspace))?, &bytes)
    }

    /// Text that came with a request.
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let text =
            without_mark(bytes).map_err(|problem| Error::Input(format!("cannot read {name}: {problem}")))?;
        Ok(Self { id: SourceId { path: name.into(), sha256: sha256(bytes) }, bytes: text.to_vec() })
    }

    /// How a record names a file or a folder: relative to the workspace, or absolute when outside it.
    pub fn name(path: &Path, workspace: Option<&Path>) -> Result<String, Error> {
        let real =
            path.canonicalize().map_err(|error| Error::Input(format!("cannot read {path:?}: {error}")))?;
        let name = workspace.and_then(|top| real.strip_prefix(top).ok()).unwrap_or(&real);
        match name.to_str() {
            None => Err(Error::Input(format!("the name {name:?} is not UTF-8: rename it"))),
            Some("") => Ok(".".into()),
            Some(name) => Ok(name.into()),
        }
    }

    pub fn id(&self) -> &SourceId {
        &self.id
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
