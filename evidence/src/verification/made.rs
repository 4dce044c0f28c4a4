//! `th verify --artifact`: finds the verified run that made a file or folder.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use th_probes::NetworkAccess;
use th_supervisor::Status;

use super::{ProblemKind, Verification};
use crate::error::{Context, Result};
use crate::folder::Folder;
use crate::run::{Artifact, Run, from_root};
use crate::tree::{Node, Tree};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Made {
    pub path: String,
    pub run_id: String,
    /// Its name in the receipt. Contents are compared, so a file may have been renamed since.
    pub made_as: String,
    pub status: Status,
    pub network_access: NetworkAccess,
}

pub struct Wanted(Vec<Want>);

struct Want {
    path: String,
    tree: Tree,
    made: Option<Made>,
    /// Why the nearest run is not the maker.
    nearest: Option<String>,
}

impl Wanted {
    pub fn hash(paths: &[PathBuf]) -> Result<Self> {
        let want = |path: &PathBuf| {
            let real = path.canonicalize().to("read the artifact", path)?;
            let tree = Tree::hash(&Folder::open(Path::new("/"))?, from_root(&real), &|_| false)?;
            Ok(Want { path: path.display().to_string(), tree, made: None, nearest: None })
        };
        paths.iter().map(want).collect::<Result<_>>().map(Self)
    }

    pub fn hashes(&self) -> HashSet<String> {
        self.0.iter().flat_map(|want| want.tree.0.values().filter_map(Node::file)).cloned().collect()
    }

    /// A later run replaces an earlier one as the maker.
    pub fn offer(&mut self, run_id: &str, run: &Run) {
        for want in &mut self.0 {
            for artifact in &run.artifacts {
                match name_in(artifact, &want.tree) {
                    Ok(made_as) => {
                        let (status, network_access) = (run.execution.status, run.network_access);
                        want.made = Some(Made {
                            path: want.path.clone(),
                            run_id: run_id.to_owned(),
                            made_as,
                            status,
                            network_access,
                        });
                    }
                    Err(Some(difference)) => {
                        want.nearest = Some(format!("it is not what {run_id} made: {difference}"))
                    }
                    Err(None) => {}
                }
            }
        }
    }

    pub fn conclude(self, found: &mut Verification) {
        for Want { path, made, nearest, .. } in self.0 {
            let none =
                "no verified run made these contents. A file that was there before a run is not its work";
            match made {
                Some(made) => found.artifacts.push(made),
                None => found.report(ProblemKind::Artifact, path, None, nearest.unwrap_or(none.into())),
            }
        }
    }
}

/// A folder must hold all that the run made in it, and nothing else.
fn name_in(artifact: &Artifact, tree: &Tree) -> Result<String, Option<String>> {
    if let Some(node) = tree.single() {
        return artifact
            .made()
            .find(|(_, sha256)| node.file() == Some(sha256))
            .map(|(name, _)| name.clone())
            .ok_or(None);
    }
    let top = Path::new(&artifact.path);
    let inside = |name: &'_ String| Path::new(name).strip_prefix(top).unwrap_or(Path::new(name)).to_owned();
    let made: BTreeMap<_, _> = artifact.made().map(|(name, sha256)| (inside(name), sha256)).collect();
    if let Some((name, _)) =
        tree.0.iter().find(|(name, node)| node.file().is_none_or(|sha256| made.get(*name) != Some(&sha256)))
    {
        return Err(Some(format!("that run did not make {name:?}")));
    }
    match made.keys().find(|name| !tree.0.contains_key(*name)) {
        Some(name) => Err(Some(format!("{name:?} is missing"))),
        None if artifact.problem.is_some() || made.is_empty() => Err(artifact.problem.clone()),
        None => Ok(artifact.path.clone()),
    }
}
