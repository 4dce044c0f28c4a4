//! Reads a Lake project without running it, and takes the copy that Lake is given.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use th_evidence::text::without_mark;
use th_evidence::{Folder, sha256};

use super::outline::Outline;
use crate::{Error, Source};

const MANIFEST: &str = "lake-manifest.json";
const SETTINGS: [&str; 4] = ["lakefile.lean", "lakefile.toml", MANIFEST, "lean-toolchain"];
const MAX_FILES: usize = 5000;
const MAX_BYTES: usize = 64 << 20;
const MAX_FOLDER_DEPTH: usize = 32;

/// What `th proof project` reports. It earns no label.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub path: PathBuf,
    pub lakefile: Option<&'static str>,
    pub toolchain: Option<String>,
    pub has_manifest: bool,
    pub dependencies: Vec<Dependency>,
    pub lean_files: Vec<PathBuf>,
    /// Each of these keeps a check in this project from `proved`.
    pub problems: Vec<String>,
    #[serde(skip)]
    manifest: Value,
}

#[derive(Debug, Serialize)]
pub struct Dependency {
    pub name: String,
    /// The manifest's revision or folder for it.
    pub pinned: Option<String>,
}

impl Project {
    pub fn inspect(path: &Path) -> Result<Self, Error> {
        Self::read(&Folder::open(path)?)
    }

    /// The `projectSha256` that a check of `source` would record now, and the files that it covers.
    /// `project` and the files are relative to the workspace.
    pub fn files(workspace: &Path, project: &str, source: &Source) -> Result<(String, Vec<PathBuf>), Error> {
        let (snapshot, _) = Snapshot::take(workspace, project, source)?;
        Ok((snapshot.sha256(), snapshot.files.into_keys().collect()))
    }

    fn read(folder: &Folder) -> Result<Self, Error> {
        let text = |name: &str| match folder.read(name, MAX_BYTES) {
            Err(error) if error.is_not_found() => Ok(None),
            read => read
                .map(|bytes| Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())),
        };
        let mut problems = Vec::new();
        // Lake prefers the first, too.
        let (lakefile, required) = match (text(SETTINGS[0])?, text(SETTINGS[1])?) {
            (Some(lean), _) => {
                (Some(SETTINGS[0]), Ok(Outline::of(&lean).requires.into_iter().map(String::from).collect()))
            }
            (None, Some(toml)) => (Some(SETTINGS[1]), requires_of_toml(&toml)),
            (None, None) => {
                (None, Err("there is no lakefile.toml or lakefile.lean: `lake init` makes one".into()))
            }
        };
        let required: Vec<String> = required.map_err(|problem| problems.push(problem)).unwrap_or_default();
        let manifest = text(MANIFEST)?
            .map(|json| serde_json::from_str::<Value>(&json).ok().filter(|json| json["packages"].is_array()));
        match &manifest {
            Some(None) => {
                problems.push(format!("{MANIFEST} is not a Lake manifest: `lake update` writes it again"))
            }
            None if !required.is_empty() => {
                problems.push(format!(
                    "the project requires {}, and no {MANIFEST} pins that: run `lake update`",
                    required.join(", ")
                ));
            }
            _ => {}
        }
        let (has_manifest, manifest) = (manifest.is_some(), manifest.flatten().unwrap_or_default());
        let pinned = manifest["packages"].as_array().into_iter().flatten().map(|package| Dependency {
            name: name_of(package).into(),
            pinned: package["rev"].as_str().or(package["dir"].as_str()).map(String::from),
        });
        let dependencies = if has_manifest {
            pinned.collect()
        } else {
            required.into_iter().map(|name| Dependency { name, pinned: None }).collect()
        };
        let mut lean_files = sources(folder)?;
        lean_files.retain(|path| !SETTINGS.iter().any(|name| path.ends_with(name)));
        let toolchain = text("lean-toolchain")?.map(|name| crate::text::excerpt(&name, 200));
        Ok(Self {
            path: folder.path().into(),
            lakefile,
            toolchain,
            has_manifest,
            dependencies,
            lean_files,
            problems,
            manifest,
        })
    }
}

fn requires_of_toml(text: &str) -> Result<Vec<String>, String> {
    let table: toml::Table =
        text.parse().map_err(|error: toml::de::Error| format!("lakefile.toml: {}", error.message()))?;
    let required = table.get("require").and_then(toml::Value::as_array).into_iter().flatten();
    Ok(required
        .map(|entry| entry.get("name").and_then(toml::Value::as_str).unwrap_or("a package").into())
        .collect())
}

fn name_of(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default().trim_matches(['«', '»'])
}

/// Lean files and Lake's settings, outside hidden folders. No link is followed.
fn sources(top: &Folder) -> Result<Vec<PathBuf>, Error> {
    let (mut found, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(parent) = pending.pop() {
        let folder = top.folder(&parent)?;
        for name in folder.names()?.into_iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
            let path = parent.join(&name);
            if path.extension().is_some_and(|end| end == "lean")
                || SETTINGS.iter().any(|setting| name == *setting)
            {
                found.extend(folder.file(&name).is_ok().then_some(path));
            } else if path.iter().count() < MAX_FOLDER_DEPTH && folder.folder(&name).is_ok() {
                pending.push(path);
            }
        }
        if found.len() > MAX_FILES {
            return Err(Error::Input(format!("a project may have {MAX_FILES} Lean files at most")));
        }
    }
    found.sort();
    Ok(found)
}

/// Lake builds from these copies, so nothing that was built in the project before is believed or changed.
pub struct Snapshot {
    pub facts: Project,
    /// The project's place among `files`.
    pub folder: PathBuf,
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Fetched packages that are too large to build again. The judge checks what a proof uses of them.
    pub built_packages: Vec<PathBuf>,
}

impl Snapshot {
    /// Also gives the source's path inside the project.
    pub fn take(workspace: &Path, project: &str, source: &Source) -> Result<(Self, PathBuf), Error> {
        let path = workspace.join(project);
        let inside = workspace.join(&source.id.path).strip_prefix(&path).map(Path::to_owned);
        let inside = inside
            .map_err(|_| Error::Input(format!("{} is not in the project {project}", source.id.path)))?;
        let top = Folder::open(if path.starts_with(workspace) { workspace } else { &path })?;
        let folder = path.strip_prefix(top.path()).unwrap_or(&path).components().collect::<PathBuf>();
        let facts = Project::read(&top.folder(&folder)?)?;
        let mut snapshot =
            Self { facts, folder: folder.clone(), files: BTreeMap::new(), built_packages: Vec::new() };
        snapshot.copy(&top, &folder)?;
        snapshot.add_packages(&top)?;
        snapshot.files.insert(folder.join(&inside), source.bytes().to_vec());
        Ok((snapshot, inside))
    }

    fn copy(&mut self, top: &Folder, path: &Path) -> Result<(), Error> {
        let folder = top.folder(path)?;
        let mut room = MAX_BYTES.saturating_sub(self.files.values().map(Vec::len).sum());
        for name in sources(&folder)? {
            let bytes = folder.read(&name, room)?;
            room -= bytes.len();
            self.files.insert(path.join(name), without_mark(&bytes).unwrap_or(&bytes).to_vec());
        }
        Ok(())
    }

    /// Lake gets a manifest of local folders, so that it has no reason to run git.
    fn add_packages(&mut self, top: &Folder) -> Result<(), Error> {
        let mut manifest = self.facts.manifest.clone();
        let fetched = Path::new(manifest["packagesDir"].as_str().unwrap_or(".lake/packages")).to_owned();
        let Some(packages) = manifest.get_mut("packages").and_then(Value::as_array_mut) else {
            return Ok(());
        };
        for package in packages {
            let name = name_of(package).to_owned();
            let local = package["dir"].as_str().filter(|_| package["type"] == "path").map(PathBuf::from);
            let mut named = local
                .clone()
                .unwrap_or_else(|| fetched.join(&name).join(package["subDir"].as_str().unwrap_or_default()));
            let Some(path) = normalise(&self.folder.join(&named)).filter(|path| top.folder(path).is_ok())
            else {
                self.facts.problems.push(format!(
                    "the package {name} is not in the workspace: run `lake build`, or widen --workspace"
                ));
                continue;
            };
            if local.is_none()
                && top.folder(path.join(".lake/build")).is_ok()
                && path.starts_with(self.folder.join(".lake"))
            {
                named = top.path().join(&path);
                self.built_packages.push(named.clone());
            } else {
                self.copy(top, &path)?;
            }
            (package["type"], package["dir"]) = ("path".into(), named.to_string_lossy().into());
        }
        self.files.insert(self.folder.join(MANIFEST), manifest.to_string().into());
        Ok(())
    }

    pub fn sha256(&self) -> String {
        let files: BTreeMap<_, _> =
            self.files.iter().map(|(path, bytes)| (path.to_string_lossy(), sha256(bytes))).collect();
        sha256(serde_json::json!(files).to_string())
    }
}

/// `None` for a path that leaves its folder.
fn normalise(path: &Path) -> Option<PathBuf> {
    use std::path::Component::{CurDir, Normal, ParentDir};
    path.components().try_fold(PathBuf::new(), |mut path, part| match part {
        Normal(name) => Some(path.join(name)),
        CurDir => Some(path),
        ParentDir => path.pop().then_some(path),
        _ => None,
    })
}
