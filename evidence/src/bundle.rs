//! A folder that a signed manifest covers whole: no file can change, go or be added.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use th_policy::{Host, Policy};

use crate::digest::sha256;
use crate::error::{Error, Result, optional};
use crate::folder::Folder;
use crate::receipt::{Predicate, Receipt, Subject};
use crate::run::{Writable, from_root};
use crate::store::Store;
use crate::stored::{Fault, read_exact};
use crate::tree::Tree;
use crate::trust::{Trust, Verified};

pub const MANIFEST_FILE: &str = "pack.intoto.jsonl";

pub struct BundleWriter {
    top: Folder,
    files: BTreeMap<PathBuf, Subject>,
}

impl BundleWriter {
    /// `out` must be absent or empty.
    pub fn create(out: &Path, host: &Host) -> Result<Self> {
        let path = Writable::under(&Policy::default(), host).resolve(&host.cwd.join(out))?;
        let top = Folder::open(Path::new("/"))?.make_folder(from_root(&path))?;
        if !top.names()?.is_empty() {
            return Err(Error::Invalid(format!("{out:?} is not empty. Name a new folder")));
        }
        Ok(Self { top, files: BTreeMap::new() })
    }

    pub fn folder(&self) -> &Folder {
        &self.top
    }

    pub fn add(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        let path: PathBuf = path.components().collect();
        let name = path
            .to_str()
            .ok_or_else(|| Error::Invalid(format!("the name {path:?} is not UTF-8. Rename it")))?;
        let subject = Subject::new(name, sha256(bytes));
        if self.files.get(&path) != Some(&subject) {
            self.top.write(&path, bytes)?;
            self.files.insert(path, subject);
        }
        Ok(())
    }

    /// `manifest` makes the predicate to sign. Its subjects must be those that it is given.
    pub fn seal<P: Predicate>(
        self,
        store: &Store,
        manifest: impl FnOnce(Vec<Subject>) -> P,
    ) -> Result<Receipt> {
        let receipt = store.sign(&manifest(self.files.into_values().collect()))?;
        self.top.write(MANIFEST_FILE, receipt.line().as_bytes()).map(|()| receipt)
    }
}

/// The manifest, if it verifies, and each way in which the folder differs from it.
pub fn check(top: &Folder, trust: &Trust) -> Result<(Option<Verified>, Vec<Fault>)> {
    let fault = |path: &Path, cause: &str| Fault { path: path.to_owned(), cause: cause.to_owned() };
    let manifest_path = Path::new(MANIFEST_FILE);
    if optional(top.stat(manifest_path))?.is_none() {
        return Ok((None, vec![fault(manifest_path, "it is missing, so this folder is not a whole pack")]));
    }
    let manifest = match read_exact(top, manifest_path, trust) {
        Ok(manifest) => manifest,
        Err(cause) => return Ok((None, vec![fault(manifest_path, &cause)])),
    };
    // The manifest's names are only looked up among the files found, so none is ever opened.
    let Tree(mut found) = Tree::hash(top, Path::new(""), &|_| false)?;
    found.remove(manifest_path);
    let mut faults = Vec::new();
    for Subject { name, digest } in &manifest.header.subjects {
        match found.remove(Path::new(name)) {
            None => faults.push(fault(name.as_ref(), "it is missing")),
            Some(node) if node.file() != Some(&digest.sha256) => {
                faults.push(fault(name.as_ref(), "it was changed after it was signed"))
            }
            Some(_) => {}
        }
    }
    faults.extend(found.keys().map(|path| fault(path, "it was added after the pack was signed")));
    Ok((Some(manifest), faults))
}
