//! Finds an engine, and the folders that it needs, without running anything.

use std::collections::{BTreeMap, BTreeSet};
use std::env::split_paths;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use th_policy::Host;

use crate::Engine;

/// What of a prefix such as `/opt/lean` belongs to its programs. A prefix can be the home folder.
const PREFIX_PARTS: &[&str] = &["lib", "lib64", "libexec", "pyvenv.cfg", "share/maxima"];
/// Every sandbox has these.
const SYSTEM: &[&str] = &["/usr", "/bin", "/lib", "/lib64"];

#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    pub engine: Engine,
    pub program: PathBuf,
    pub folders: BTreeSet<PathBuf>,
    /// Of the program, once [`crate::Checker`] has read it. A waiting engine serves only the same one.
    pub sha256: Option<String>,
}

/// Where the person who started `th` keeps the engines. No request has a say in it.
pub struct Finder<'a> {
    pub host: &'a Host,
    pub commands: &'a BTreeMap<Engine, PathBuf>,
    /// Jobs write here, so a program inside is used only when it is named.
    pub writable: Vec<&'a Path>,
}

impl Finder<'_> {
    /// The error says how to get the engine.
    pub fn find(&self, engine: Engine) -> Result<Installation, String> {
        let variable = engine.variable();
        let named =
            self.commands.get(&engine).cloned().or_else(|| self.host.variable(&variable).map(PathBuf::from));
        let program = match &named {
            Some(path) if path.components().count() > 1 => {
                self.real_program(engine, &self.host.cwd.join(path))
            }
            Some(name) => self.search(engine, &[name]),
            None => self.beside_lean(engine).or_else(|| self.search(engine, engine.facts().programs)),
        };
        let program = program.ok_or_else(|| match named {
            Some(named) => format!("{} is not a program. Correct --{} or {variable}", named.display(), engine.flag()),
            None => format!(
                "{} was not found on PATH, outside the workspace. Install it (`{}`), or name its `{}` in {variable}",
                engine.name(),
                engine.facts().install,
                engine.facts().programs[0],
            ),
        })?;
        Ok(Installation { engine, folders: folders(&program), program, sha256: None })
    }

    fn beside_lean(&self, engine: Engine) -> Option<PathBuf> {
        let lean = (engine == Engine::Lake).then(|| self.find(Engine::Lean))?.ok()?;
        self.real_program(engine, &lean.program.with_file_name("lake"))
    }

    fn search(&self, engine: Engine, names: &[impl AsRef<Path>]) -> Option<PathBuf> {
        let folders: Vec<_> =
            split_paths(self.host.variable("PATH")?).filter(|folder| folder.is_absolute()).collect();
        let candidates = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        candidates
            .filter(|path| is_program(path) && !self.is_in_workspace(path))
            .filter_map(|path| self.real_program(engine, &path))
            .find(|program| !self.is_in_workspace(program) && (engine != Engine::Sympy || has_sympy(program)))
    }

    fn is_in_workspace(&self, program: &Path) -> bool {
        let real = |path: &Path| {
            path.canonicalize().is_ok_and(|path| self.writable.iter().any(|top| path.starts_with(top)))
        };
        program.ancestors().any(real)
    }

    /// pyenv and elan put launchers on `PATH`, which would obey files in the workspace. This takes
    /// the user's default version instead.
    fn real_program(&self, engine: Engine, path: &Path) -> Option<PathBuf> {
        let (folder, name) = (path.parent()?, path.file_name()?);
        let root = folder.parent().unwrap_or(folder);
        let program = if folder.ends_with("shims") && root.join("versions").is_dir() {
            let versions =
                self.setting("PYENV_VERSION").or_else(|| fs::read_to_string(root.join("version")).ok())?;
            let mut programs = versions
                .split([':', '\n', ' '])
                .map(|version| root.join("versions").join(version).join("bin").join(name));
            programs.find(|program| is_program(program))?
        } else if is_elan_launcher(path) {
            self.elan_toolchain()?.join("bin").join(name)
        } else {
            path.to_owned()
        };
        // Python finds its virtual environment by the path that it was started under.
        let program = if engine == Engine::Sympy { program } else { program.canonicalize().ok()? };
        is_program(&program).then_some(program)
    }

    fn elan_toolchain(&self) -> Option<PathBuf> {
        let home = self
            .setting("ELAN_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(self.host.home.as_ref()?.join(".elan")))?;
        let default = || {
            let settings: toml::Table = fs::read_to_string(home.join("settings.toml")).ok()?.parse().ok()?;
            Some(settings.get("default_toolchain")?.as_str()?.to_owned())
        };
        let name = self.setting("ELAN_TOOLCHAIN").or_else(default)?;
        let named = home.join("toolchains").join(name.replace('/', "--").replace(':', "---"));
        // A channel such as `stable` has no folder of its own.
        let newest = || {
            entries(&home.join("toolchains"))
                .max_by_key(|path| path.metadata().and_then(|m| m.modified()).ok())
        };
        if named.is_dir() { Some(named) } else { newest() }
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.host.variable(name).map(|value| value.to_string_lossy().into_owned())
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn is_elan_launcher(path: &Path) -> bool {
    let length = |path: &Path| path.metadata().map(|file| file.len()).ok();
    length(&path.with_file_name("elan")).is_some_and(|elan| Some(elan) == length(path))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folder above `bin`, by the program's own path and by its real one.
fn prefixes(program: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let prefix =
        |program: PathBuf| Some(program.parent().filter(|bin| bin.ends_with("bin"))?.parent()?.to_owned());
    [Some(program.to_owned()), program.canonicalize().ok()].into_iter().flatten().filter_map(prefix)
}

fn has_sympy(python: &Path) -> bool {
    let Some(prefix) = prefixes(python).next() else { return false };
    let mut libraries = ["lib", "lib64", "local/lib"].into_iter().flat_map(|lib| entries(&prefix.join(lib)));
    libraries.any(|library| {
        library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python3"))
            && ["site-packages/sympy", "dist-packages/sympy"]
                .iter()
                .any(|package| library.join(package).is_dir())
    })
}

fn folders(program: &Path) -> BTreeSet<PathBuf> {
    let is_own = |path: &PathBuf| !SYSTEM.iter().any(|system| path.starts_with(system));
    if program.starts_with("/nix/store") {
        return ["/nix/store".into()].into();
    }
    let mut folders = BTreeSet::from([program.to_owned()]);
    for prefix in prefixes(program).filter(is_own) {
        if prefix.join("conda-meta").is_dir() && !prefix.join("envs").exists() {
            folders.insert(prefix);
            continue;
        }
        // Lean starts its neighbours, such as the SAT solver behind `bv_decide`.
        let tools = prefix.join("lib/lean").is_dir().then_some(&"bin");
        folders.extend(
            PREFIX_PARTS.iter().chain(tools).map(|part| prefix.join(part)).filter(|part| part.exists()),
        );
    }
    folders.retain(|folder| is_own(folder) || folder.canonicalize().is_ok_and(|real| is_own(&real)));
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(path: PathBuf) -> PathBuf {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn find(engine: Engine, home: &Path, path: &str) -> Result<Installation, String> {
        let variables = [("PATH".into(), home.join(path).into())].into();
        let host = Host { variables, home: Some(home.into()), ..Host::current().unwrap() };
        Finder { host: &host, commands: &BTreeMap::new(), writable: vec![&home.join("project")] }.find(engine)
    }

    #[test]
    fn a_program_in_the_home_folder_does_not_bring_the_home_folder() {
        let home = tempfile::tempdir().unwrap();
        let z3 = program(home.path().join("bin/z3"));
        assert_eq!(find(Engine::Z3, home.path(), "bin").unwrap().folders, [z3].into());
    }

    #[test]
    fn a_program_that_a_job_could_write_is_passed_over() {
        let home = tempfile::tempdir().unwrap();
        let planted = program(home.path().join("project/bin/z3"));
        std::os::unix::fs::symlink(planted, home.path().join("z3")).unwrap();
        for path in ["project/bin", ""] {
            assert!(find(Engine::Z3, home.path(), path).unwrap_err().contains("TRUTH_HARNESS_Z3"));
        }
    }

    #[test]
    fn launchers_lead_to_the_default_version() {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| home.path().join(path);
        for launcher in [".pyenv/shims/python3", ".elan/bin/elan", ".elan/bin/lean"] {
            program(at(launcher));
        }
        let python = program(at(".pyenv/versions/3.12.1/bin/python3"));
        let lean = program(at(".elan/toolchains/leanprover--lean4---v4.33.0/bin/lean"));
        fs::create_dir_all(at(".pyenv/versions/3.12.1/lib/python3.12/site-packages/sympy")).unwrap();
        fs::write(at(".pyenv/version"), "3.12.1\n").unwrap();
        fs::write(at(".elan/settings.toml"), "default_toolchain = \"leanprover/lean4:v4.33.0\"").unwrap();
        assert_eq!(find(Engine::Sympy, home.path(), ".pyenv/shims").unwrap().program, python);
        assert_eq!(find(Engine::Lean, home.path(), ".elan/bin").unwrap().program, lean);
    }
}
