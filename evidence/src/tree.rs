//! Hashes a file, or every file in a folder, following no link.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::digest::{sha256, sha256_of};
use crate::error::{Context, Result};
use crate::folder::Folder;

const MAX_DEPTH: usize = 64;
const MAX_ENTRIES: usize = 1_000_000;

/// By path inside the folder. A single file has the empty path.
#[derive(Debug, Default)]
pub struct Tree(pub BTreeMap<PathBuf, Node>);

#[derive(Debug, PartialEq)]
pub enum Node {
    File(String),
    /// The hash of where it points.
    Link(String),
    /// A FIFO, socket or device.
    Special,
}

impl Node {
    pub fn file(&self) -> Option<&String> {
        if let Self::File(sha256) = self { Some(sha256) } else { None }
    }
}

impl Tree {
    /// `is_skipped` gets absolute paths.
    pub fn hash(base: &Folder, path: &Path, is_skipped: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let mut tree = Self::default();
        if path.is_empty() {
            tree.add_folder(base, Path::new(""), is_skipped)?;
        } else {
            tree.add(base, path, Path::new(""), is_skipped)?;
        }
        Ok(tree)
    }

    fn add(
        &mut self,
        parent: &Folder,
        name: &Path,
        inside: &Path,
        is_skipped: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        let node = match parent.kind(name)? {
            FileType::Directory => return self.add_folder(&parent.folder(name)?, inside, is_skipped),
            FileType::RegularFile => {
                Node::File(sha256_of(parent.file(name)?).to("read", parent.path().join(name))?)
            }
            FileType::Symlink => Node::Link(sha256(parent.link_target(name)?)),
            _ => Node::Special,
        };
        self.0.insert(inside.to_owned(), node);
        Ok(())
    }

    fn add_folder(
        &mut self,
        folder: &Folder,
        inside: &Path,
        is_skipped: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        let names = folder.names()?;
        if inside.components().count() >= MAX_DEPTH || self.0.len() + names.len() > MAX_ENTRIES {
            let limits =
                format!("the limits are {MAX_ENTRIES} files and {MAX_DEPTH} levels. Name a smaller folder");
            return Err(io::Error::other(limits)).to("hash", folder.path());
        }
        for name in names {
            if !is_skipped(&folder.path().join(&name)) {
                self.add(folder, Path::new(&name), &inside.join(&name), is_skipped)?;
            }
        }
        Ok(())
    }

    pub fn single(&self) -> Option<&Node> {
        self.0.get(Path::new(""))
    }

    /// A file's own hash. For a folder, that of `KIND HASH PATH\0` for each entry, in path order.
    pub fn sha256(&self) -> String {
        if let Some(Node::File(sha256)) = self.single() {
            return sha256.clone();
        }
        let mut listing = Vec::new();
        for (path, node) in &self.0 {
            let (kind, hash) = match node {
                Node::File(hash) => ("file", hash.as_str()),
                Node::Link(hash) => ("link", hash.as_str()),
                Node::Special => ("special", "-"),
            };
            listing.extend(
                [kind.as_bytes(), b" ", hash.as_bytes(), b" ", path.as_os_str().as_bytes(), b"\0"].concat(),
            );
        }
        sha256(listing)
    }
}
