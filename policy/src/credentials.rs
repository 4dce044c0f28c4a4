//! Hides secrets that lie inside what is granted.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::git::Repository;
use crate::layout::Layout;
use crate::paths::{self, contains};
use crate::{Access, Error, FileId, Reason, lookups};

/// Looked for in the home folder and at the top of every grant.
#[rustfmt::skip]
pub const CREDENTIALS: &[&str] = &[
    ".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", ".mozilla",
    ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/hub",
    ".aws", ".azure", ".config/gcloud", ".boto", ".s3cfg", ".oci", ".kube", ".config/rclone", ".config/sops",
    ".docker/config.json", ".config/containers/auth.json", ".vault-token", ".terraformrc",
    ".terraform.d/credentials.tfrc.json", ".pgpass", ".my.cnf",
    ".cargo/credentials", ".cargo/credentials.toml", ".pypirc", ".gem/credentials", ".m2/settings.xml",
    ".m2/settings-security.xml", ".gradle/gradle.properties", ".composer/auth.json", ".config/pypoetry/auth.toml",
    ".local/share/uv/credentials", ".cache/huggingface/token",
    ".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json",
    ".config/github-copilot", ".config/google-chrome", ".config/chromium",
    ".bash_history", ".zsh_history", ".python_history", ".psql_history",
];

/// Settings that builds need, hidden only when they hold one of `TOKEN_WORDS`.
const MAY_HOLD_TOKENS: &[&str] = &[".npmrc", ".yarnrc.yml"];
const TOKEN_WORDS: &[&str] = &["_auth", "_password", "npmAuth"];

const DOTENV_SAMPLES: &[&str] = &[".example", ".sample", ".template"];

/// The tops of `projects` hold secrets as the workspace's does.
pub fn hide(
    layout: &mut Layout,
    workspace: Option<&Path>,
    projects: &[&Path],
    repository: Option<&Repository>,
) -> Result<(), Error> {
    let host = layout.host;
    let chosen = layout.grants().filter(|grant| matches!(grant.reason, Reason::Workspace | Reason::Named));
    let tops: BTreeSet<_> = chosen
        .filter(|grant| grant.id.is_folder && grant.access != Access::Hidden)
        .map(|grant| grant.path.clone())
        .chain(projects.iter().filter(|top| layout.access(top) != Access::Hidden).map(PathBuf::from))
        .collect();
    for top in &tops {
        // Through `.`, which also needs the right to search it: a job can take that away, and give it back
        // in a run that could not look at any secret there.
        let names = match lookups::names_in(&top.join("."), |_| true) {
            Ok(names) => names,
            Err(_) if layout.ruling(top).is_some_and(|grant| grant.reason == Reason::System) => {
                hide_path(layout, top);
                continue;
            }
            Err(error) => return Err(Error::Unlistable(top.clone(), error)),
        };
        let repository = repository.filter(|_| Some(top.as_path()) == workspace);
        let is_project = Some(top.as_path()) == workspace || projects.contains(&&**top);
        let is_public = |name: &OsStr| repository.is_some_and(|repository| repository.tracks_unchanged(name));
        for name in names.iter().filter(|name| name.as_bytes().starts_with(b".")) {
            let path = top.join(name);
            let dotenv = is_project && is_dotenv(name) && !lookups::is_folder(&path);
            if (dotenv || holds_token(&path)) && !is_public(name) {
                hide_path(layout, &path);
            }
            for secret in CREDENTIALS.iter().filter(|secret| Path::new(secret).starts_with(name)) {
                hide_path(layout, &top.join(secret));
            }
        }
    }

    if let Some(home) = &host.home {
        // Most grants are nowhere near the home folder's secrets, and then this costs no call.
        for path in CREDENTIALS.iter().chain(MAY_HOLD_TOKENS).map(|secret| home.join(secret)) {
            if layout.access(&path) != Access::Hidden
                && (!has_name_in(MAY_HOLD_TOKENS, &path) || holds_token(&path))
            {
                hide_path(layout, &path);
            }
        }
    }
    // `TH_STATE_DIR` moves this run's key, and the usual one is still where it was.
    let usual_state = host.located("XDG_STATE_HOME", ".local/state").map(|folder| folder.join("th"));
    if let Some(state) =
        usual_state.filter(|state| *state != host.state && layout.access(state) != Access::Hidden)
    {
        hide_path(layout, &state);
    }
    if let Some(cargo) = host.variable("CARGO_HOME").map(|cargo| host.cwd.join(cargo)) {
        hide_path(layout, &cargo.join("credentials"));
        hide_path(layout, &cargo.join("credentials.toml"));
    }
    hide_state(layout)
}

/// Keeps hidden what was hidden when this folder was the workspace, even if it cannot be listed.
pub fn hide_in_former_workspace(layout: &mut Layout, folder: &Path) {
    let names = lookups::names_in(folder, |_| true).inspect_err(|_| hide_path(layout, folder));
    let dotenvs = names.iter().flatten().filter(|name| is_dotenv(name)).map(|name| folder.join(name));
    dotenvs.filter(|path| !lookups::is_folder(path)).for_each(|path| hide_path(layout, &path));
    for path in CREDENTIALS.iter().chain(MAY_HOLD_TOKENS).map(|secret| folder.join(secret)) {
        if layout.access(&path) != Access::Hidden {
            hide_path(layout, &path);
        }
    }
}

fn is_dotenv(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    (name == ".env" || name.starts_with(".env."))
        && !DOTENV_SAMPLES.iter().any(|ending| name.ends_with(ending))
}

fn has_name_in(names: &[&str], path: &Path) -> bool {
    names.iter().any(|name| path.ends_with(name))
}

fn holds_token(path: &Path) -> bool {
    // `${NPM_TOKEN}` only names one.
    let is_token = |line: &str| TOKEN_WORDS.iter().any(|word| line.contains(word)) && !line.contains("${");
    has_name_in(MAY_HOLD_TOKENS, path)
        && lookups::read_settings(path).is_some_and(|text| text.lines().any(is_token))
}

/// Whether a default might hide or protect this path in one of these folders.
pub fn may_be_secret(path: &Path, tops: &[PathBuf]) -> bool {
    tops.iter()
        .filter_map(|top| path.strip_prefix(top).ok())
        .any(|inside| inside.as_os_str().as_bytes().starts_with(b"."))
}

fn hide_path(layout: &mut Layout, path: &Path) {
    let found = match (paths::resolve(path), path.parent()) {
        (Ok(found), _) => found,
        // A job can shut a folder now, and open it again in a run that saw no secret there.
        (Err(error), Some(parent)) if error.kind() == ErrorKind::PermissionDenied => {
            return hide_path(layout, parent);
        }
        (Err(_), _) => return,
    };
    let is_system =
        layout.grants().any(|grant| grant.reason == Reason::System && contains(&found.path, &grant.path));
    if layout.access(&found.path) == Access::Hidden || layout.is_named(&found.path) || is_system {
        return;
    }
    // Without its link, the next run would not know that the target is secret.
    for (link, _) in &found.links {
        crate::protected::make_read_only(layout, link);
    }
    layout.revoke_defaults_in(&found.path);
    layout.rule(found.path, FileId::of(&found.metadata), Access::Hidden, Reason::Secret);
}

/// A job that could read the key could sign any receipt, so no grant unhides it.
fn hide_state(layout: &mut Layout) -> Result<(), Error> {
    let state = &layout.host.state;
    let unreachable = |source| Error::Path { flag: "the state folder", path: state.clone(), source };
    let Ok(walk) = paths::walk(state) else { return Ok(()) };
    let real: PathBuf = walk.reached.iter().chain(walk.missing.iter().map(OsStr::new)).collect();
    if let Some(inside) =
        layout.grants().find(|grant| grant.access != Access::Hidden && contains(&real, &grant.path))
    {
        return Err(Error::StateFolder(inside.path.clone()));
    }
    for (link, _) in &walk.links {
        crate::protected::make_read_only(layout, link);
    }
    if layout.access(&real) != Access::Hidden {
        // It has to exist to be covered, and the key is about to be made in it.
        DirBuilder::new().recursive(true).mode(0o700).create(&real).map_err(unreachable)?;
        let id = FileId::at(&real).map_err(unreachable)?;
        layout.rule(real, id, Access::Hidden, Reason::Secret);
    }
    Ok(())
}
