//! Finds the file that will run, as the job's own view would.

use std::env::split_paths;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::paths::{self, Resolved, contains};
use crate::{Access, Command, Environment, Error, Request, View};

pub fn resolve(request: &Request, view: &View, environment: &Environment) -> Result<Command, Error> {
    let name = Path::new(request.command.first().ok_or(Error::NoCommand)?);
    let mut texts = request.command.iter().chain(environment.variables.values());
    if texts.any(|text| text.as_bytes().contains(&0)) {
        return Err(Error::NulByte);
    }
    let folder = &view.working_directory;
    let command = |program: PathBuf, resolved| Command {
        argv: request.command.clone(),
        working_directory: folder.clone(),
        program,
        resolved,
        pinned: None,
    };

    if is_path(name) && view.has_own_folder() && name.is_relative() {
        return Ok(command(name.to_owned(), None));
    }
    let (program, found) = find(name, search_path(environment), view)?;
    Ok(command(program, Some(found.path)))
}

pub fn is_path(name: &Path) -> bool {
    name.as_os_str().as_bytes().contains(&b'/')
}

pub fn search_path(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    environment.variables.get(OsStr::new("PATH")).into_iter().flat_map(split_paths)
}

/// The path by which a name is found, and the file behind that.
pub fn find(
    name: &Path,
    search_path: impl Iterator<Item = PathBuf>,
    view: &View,
) -> Result<(PathBuf, Resolved), Error> {
    let folder = &view.working_directory;
    let candidates: Vec<_> = if is_path(name) {
        vec![name.to_owned()]
    } else {
        search_path.map(|entry| entry.join(name)).collect()
    };
    let mut nearest_miss = None;
    for program in candidates.iter().filter(|_| !name.is_empty()) {
        let Ok(found) = paths::resolve(&folder.join(program)) else { continue };
        if let Some(path) = hidden_part(view, &found) {
            let grant =
                path.parent().filter(|parent| view.ruling(parent).is_none()).unwrap_or(path).to_owned();
            nearest_miss.get_or_insert(Error::HiddenCommand {
                name: name.to_owned(),
                path: path.to_owned(),
                grant,
            });
        } else if found.metadata.is_file() && found.metadata.mode() & 0o111 != 0 {
            return Ok((program.clone(), found));
        } else if candidates.len() == 1 || !found.metadata.is_dir() {
            nearest_miss.get_or_insert(Error::NotExecutable(program.clone()));
        }
    }
    Err(nearest_miss.unwrap_or_else(|| Error::NotFound(name.to_owned())))
}

/// The file, or else the first link on the way to it, that the job cannot see.
fn hidden_part<'a>(view: &View, found: &'a Resolved) -> Option<&'a Path> {
    let granted = |path: &Path| view.ruling(path).is_some_and(|grant| grant.access != Access::Hidden);
    let kept = |link: &Path| view.links.keys().any(|kept| contains(kept, link));
    if !granted(&found.path) {
        return Some(&found.path);
    }
    found.links.iter().map(|(link, _)| link.as_path()).find(|link| !granted(link) && !kept(link))
}
