//! Finds the toolchains that `PATH` leads to, and the caches that they build from.

use std::collections::BTreeSet;
use std::env::split_paths;
use std::ffi::OsString;
use std::fs::FileType;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::layout::Layout;
use crate::paths::{self, Resolved};
use crate::{Access, Reason, lookups, system};

/// A toolchain manager's folder. Only the listed parts are granted: tokens lie beside them.
struct Store {
    /// The variable that moves it, and where it is in the home folder otherwise.
    variable: &'static str,
    default: &'static str,
    /// `""` is the whole folder.
    read_only: &'static [&'static str],
    /// Written to by builds, even offline ones.
    caches: &'static [&'static str],
}

const fn store(
    variable: &'static str,
    default: &'static str,
    read_only: &'static [&'static str],
    caches: &'static [&'static str],
) -> Store {
    Store { variable, default, read_only, caches }
}

#[rustfmt::skip]
const STORES: &[Store] = &[
    store("CARGO_HOME", ".cargo", &[], &["registry", "git"]),
    store("RUSTUP_HOME", ".rustup", &[""], &[]),
    store("PYENV_ROOT", ".pyenv", &[""], &[]),
    store("RBENV_ROOT", ".rbenv", &[""], &[]),
    store("ASDF_DATA_DIR", ".asdf", &[""], &[]),
    store("NVM_DIR", ".nvm", &["versions", "alias", "nvm.sh"], &[]),
    store("VOLTA_HOME", ".volta", &["tools"], &[]),
    store("ELAN_HOME", ".elan", &[""], &[]),
    store("SDKMAN_DIR", ".sdkman", &["candidates"], &[]),
    store("MISE_DATA_DIR", ".local/share/mise", &["installs", "shims"], &[]),
    store("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""], &[]),
    store("UV_TOOL_DIR", ".local/share/uv/tools", &[""], &[]),
    store("PIPX_HOME", ".local/share/pipx", &["venvs", "shared"], &[]),
    store("PYTHONUSERBASE", ".local", &["lib"], &[]),
    store("POETRY_VIRTUALENVS_PATH", ".cache/pypoetry/virtualenvs", &[""], &[]),
    store("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", &[""], &[]),
    store("UV_CACHE_DIR", ".cache/uv", &[], &[""]),
    store("npm_config_cache", ".npm", &[], &["_cacache"]),
    store("GOMODCACHE", "go/pkg/mod", &[], &[""]),
    store("GOCACHE", ".cache/go-build", &[], &[""]),
    store("GRADLE_USER_HOME", ".gradle", &[], &["caches", "wrapper"]),
    store("MAVEN_USER_HOME", ".m2", &[], &["repository", "wrapper"]),
];

/// Variables that name a whole installation.
const INSTALLATIONS: &[&str] = &["JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX"];

/// One of these beside `bin` shows that their parent is an installation and nothing else.
const INSTALLATION_MARKERS: &[&str] =
    &["pyvenv.cfg", "conda-meta", "lib/node_modules", "lib/jvm.cfg", "pkg/tool", "lib/lean"];

/// What programs in some other `bin` look for beside it. The last two are Homebrew's.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar", "opt"];

/// How many links of one folder on `PATH` are followed, besides the command's own.
const MAX_LINKED_TOOLS: usize = 64;

/// The variables that tell a tool where its toolchain is.
pub fn locators() -> impl Iterator<Item = &'static str> {
    STORES.iter().map(|store| store.variable).chain(INSTALLATIONS.iter().copied())
}

pub fn grant(layout: &mut Layout, workspace: Option<&Path>, command: Option<&OsString>) {
    let host = layout.host;
    for store in STORES {
        let Some(top) = host.located(store.variable, store.default).filter(|top| is_reachable(top)) else {
            continue;
        };
        for part in store.read_only {
            offer(layout, &top.join(part), Access::ReadOnly);
        }
        for part in store.caches {
            offer(layout, &top.join(part), Access::Discarded);
        }
    }
    for top in INSTALLATIONS.iter().filter_map(|name| host.variable(name)).map(Path::new) {
        grant_bin(layout, &top.join("bin"));
    }
    let search_path = host.variable("PATH").into_iter().flat_map(split_paths);
    let search_path: Vec<_> =
        search_path.filter(|folder| folder.is_absolute() && is_reachable(folder)).collect();
    let folders: BTreeSet<_> = search_path.iter().collect();
    for folder in &folders {
        grant_bin(layout, folder);
    }
    for folder in &folders {
        grant_linked_tools(layout, folder);
    }
    // Installers often put only a link on `PATH`.
    if let Some(name) = command.filter(|name| !name.as_bytes().contains(&b'/'))
        && let Some(path) =
            search_path.iter().map(|folder| folder.join(name)).find(|path| lookups::is_file(path))
    {
        grant_linked(layout, &path);
    }
    // A virtualenv in the workspace is the job's to rewrite, so its Python has to prove itself.
    let active = host.variable("VIRTUAL_ENV").map(PathBuf::from);
    for environment in workspace.iter().flat_map(|top| [top.join(".venv"), top.join("venv")]).chain(active) {
        grant_linked_environment(layout, &environment);
        grant_base_python(layout, &environment);
    }
    copy_cargo_settings(layout);
}

/// A dead mount on `PATH` is passed by, as a shell would. That can only grant less.
fn is_reachable(folder: &Path) -> bool {
    lookups::checked(|| Ok(lookups::is_folder(folder))).unwrap_or(false)
}

/// Grants a trusted path that nothing rules yet.
fn offer(layout: &mut Layout, path: &Path, access: Access) {
    if let Some(found) = layout.resolve_trusted(path) {
        offer_found(layout, found, access);
    }
}

fn offer_found(layout: &mut Layout, found: Resolved, access: Access) {
    let shared =
        ["/tmp", "/var/tmp", "/var", "/run", "/home"].iter().any(|shared| found.path == Path::new(shared));
    if shared || layout.host.is_too_wide(&found.path) || system::is_sandboxes_own(&found.path) {
        return;
    }
    match layout.ruling(&found.path).map(|grant| (grant.access, grant.reason)) {
        None if access == Access::ReadOnly => layout.grant(found, access, Reason::Toolchain),
        // A cache inside a system folder, as official images have, still needs its writes.
        None | Some((Access::ReadOnly, Reason::System | Reason::Toolchain))
            if access == Access::Discarded =>
        {
            layout.grant(found, access, Reason::Cache);
        }
        _ => layout.keep_links(found.links),
    }
}

/// Grants a folder of programs, and the installation that it is part of.
fn grant_bin(layout: &mut Layout, folder: &Path) {
    let is_system =
        |layout: &Layout| layout.ruling(folder).is_some_and(|grant| grant.reason == Reason::System);
    if !folder.is_absolute()
        || system::is_merged(layout, folder)
        || (is_system(layout) && lookups::link(folder).is_err())
    {
        return;
    }
    let Some(found) = layout.resolve_trusted(folder).filter(|found| found.metadata.is_dir()) else { return };
    let is_bin =
        found.path.ends_with("bin") || found.path.ends_with("sbin") || found.path.ends_with("condabin");
    if let Some(top) = found.path.parent().filter(|_| is_bin && layout.ruling(&found.path).is_none()) {
        grant_installation(layout, top);
    }
    offer_found(layout, found, Access::ReadOnly);
}

fn grant_installation(layout: &mut Layout, top: &Path) {
    if layout.host.is_too_wide(top) {
        return;
    }
    if top.ends_with(".local") {
        // Its `share` and `state` hold keyrings and histories.
        return offer(layout, &top.join("lib"), Access::ReadOnly);
    }
    let names = lookups::names_in(top, |_| true).unwrap_or_default();
    let has = |path: &&&str| names.iter().any(|name| Path::new(path).starts_with(name));
    let is_marked =
        INSTALLATION_MARKERS.iter().filter(has).any(|marker| lookups::target(&top.join(marker)).is_ok());
    // In a checkout, a job could have left the marker.
    if is_marked && !has(&&".git") {
        offer(layout, top, Access::ReadOnly);
    } else {
        for part in BESIDE_BIN.iter().filter(has) {
            offer(layout, &top.join(part), Access::ReadOnly);
        }
    }
    if is_marked {
        grant_base_python(layout, top);
    }
}

/// A script or a makefile calls such tools too.
fn grant_linked_tools(layout: &mut Layout, folder: &Path) {
    // Only a folder that has a grant to itself: /bin leads into /usr, and has hundreds of links.
    let is_own_grant = |path: &Path| {
        layout.ruling(path).map(|grant| grant.reason == Reason::Toolchain && grant.path == path)
    };
    let through_link = || is_own_grant(&paths::resolve(folder).ok()?.path);
    if system::is_merged(layout, folder) || is_own_grant(folder).or_else(through_link) != Some(true) {
        return;
    }
    let links =
        lookups::names_in(folder, FileType::is_symlink).into_iter().flatten().map(|name| folder.join(name));
    let leads_elsewhere =
        |link: &PathBuf| lookups::link(link).is_ok_and(|target| crate::command::is_path(&target));
    links.filter(leads_elsewhere).take(MAX_LINKED_TOOLS).for_each(|link| grant_linked(layout, &link));
}

fn grant_linked(layout: &mut Layout, path: &Path) {
    let is_linked_program = |found: &Resolved| {
        !found.links.is_empty() && found.metadata.is_file() && found.metadata.mode() & 0o111 != 0
    };
    let Some(found) = layout.resolve_trusted(path).filter(is_linked_program) else { return };
    if let Some(bin) = found.path.parent().filter(|folder| folder.ends_with("bin")) {
        grant_bin(layout, bin);
    }
    offer_found(layout, found, Access::ReadOnly);
}

/// Grants the programs and packages of a virtualenv that the workspace links to, once it is seen to be one.
fn grant_linked_environment(layout: &mut Layout, link: &Path) {
    let Ok(target) = lookups::link(link) else { return };
    let Some(found) = layout.resolve_trusted(&link.with_file_name("").join(target)) else { return };
    let has = |name| lookups::target(&found.path.join(name)).is_ok();
    if has("pyvenv.cfg") && has("bin/python") && !has(".git") && !layout.host.is_too_wide(&found.path) {
        for part in ["bin", "lib", "lib64", "pyvenv.cfg"] {
            offer(layout, &found.path.join(part), Access::ReadOnly);
        }
        layout.keep_links(found.links);
    }
}

/// Grants the Python that a virtualenv was made from, once it is seen to be one.
fn grant_base_python(layout: &mut Layout, environment: &Path) {
    let Some(settings) = lookups::read_settings(&environment.join("pyvenv.cfg")) else { return };
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let Some((_, bin)) = pairs.find(|(key, _)| key.trim() == "home") else { return };
    let bin = Path::new(bin.trim());
    let Some(bin) = bin.is_absolute().then(|| layout.resolve_trusted(bin)).flatten() else { return };
    let Some(top) =
        bin.path.parent().filter(|_| bin.path.ends_with("bin") && layout.ruling(&bin.path).is_none())
    else {
        return layout.keep_links(bin.links);
    };
    let versions = lookups::names_in(&top.join("lib"), |_| true).unwrap_or_default();
    let is_python = |version: &OsString| {
        lookups::is_file(&top.join("lib").join(version).join("os.py"))
            && lookups::is_file(&bin.path.join(version))
    };
    if versions.iter().any(is_python) && !layout.host.is_too_wide(top) {
        for part in ["lib", "include"] {
            offer(layout, &top.join(part), Access::ReadOnly);
        }
        offer_found(layout, bin, Access::ReadOnly);
    }
}

/// Cargo needs its source replacements to build offline, and the same file can hold tokens.
fn copy_cargo_settings(layout: &mut Layout) {
    let Some(path) = layout.host.located("CARGO_HOME", ".cargo").map(|top| top.join("config.toml")) else {
        return;
    };
    let Some(found) = layout.resolve_trusted(&path).filter(|_| layout.ruling(&path).is_none()) else {
        return;
    };
    let Some(mut settings) =
        lookups::read_settings(&found.path).and_then(|text| text.parse::<toml::Table>().ok())
    else {
        return;
    };
    remove_secrets(&mut settings);
    layout.files.insert(path, settings.to_string().into_bytes());
}

fn remove_secrets(table: &mut toml::Table) {
    table.retain(|key, _| !matches!(key, "token" | "secret-key" | "proxy"));
    table.iter_mut().filter_map(|(_, value)| value.as_table_mut()).for_each(remove_secrets);
}
