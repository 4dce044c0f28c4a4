//! Which file a name leads to, whether a job could change that, and what the file really is.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use super::launchers::{self, MULTI_CALL};
use super::{Denial, classes};
use crate::command::{self, is_path};
use crate::paths::{self, contains};
use crate::{Access, Environment, Error, FileId, Grant, Reason, View, lookups};

/// Enough to tell programs apart: it holds an ELF file's layout and build id.
const HEAD_BYTES: u64 = 4096;
/// Listing such a folder costs less than asking for each known name.
const SMALL_FOLDER_BYTES: u64 = 8192;
const MAX_PROGRAM_BYTES: u64 = 2 << 30;

pub struct Program {
    /// As the caller wrote it.
    pub name: PathBuf,
    /// Where that name was found.
    pub path: PathBuf,
    /// With every link resolved.
    pub file: PathBuf,
    links: Vec<PathBuf>,
    /// A job could have written the file.
    pub is_writable: bool,
    /// No job has a say in the file, or in the way from `path` to it.
    pub is_fixed: bool,
}

/// What one reading of a program found.
pub struct Contents {
    head: Vec<u8>,
    pub sha256: [u8; 32],
}

pub struct Finder<'a> {
    view: &'a View,
    search_path: Vec<PathBuf>,
}

impl<'a> Finder<'a> {
    pub fn new(view: &'a View, environment: &Environment) -> Self {
        Self { view, search_path: command::search_path(environment).collect() }
    }

    pub fn working_directory(&self) -> &Path {
        &self.view.working_directory
    }

    pub fn find(&self, name: &Path) -> Result<Program, Error> {
        if is_path(name) && name.is_relative() && self.view.has_own_folder() {
            return Err(Denial::Supplied(name.to_owned()).into());
        }
        self.find_in(name, &self.search_path)
    }

    fn find_in(&self, name: &Path, folders: &[PathBuf]) -> Result<Program, Error> {
        let (path, found) = command::find(name, folders.iter().cloned(), self.view)?;
        let links: Vec<_> = found.links.into_iter().map(|(link, _)| link).collect();
        let is_writable = self.is_writable(&found.path);
        let is_fixed = !is_writable && is_plain(&path) && !links.iter().any(|link| self.is_writable(link));
        Ok(Program { name: name.to_owned(), path, file: found.path, links, is_writable, is_fixed })
    }

    /// The workspace counts even when it is read-only now, since an earlier job could write it.
    fn is_writable(&self, path: &Path) -> bool {
        let is_open = |grant: &Grant| grant.access != Access::ReadOnly || grant.reason == Reason::Protected;
        self.view.workspace.iter().any(|top| contains(top, path))
            || self.view.ruling(path).is_some_and(is_open)
    }

    /// The program of this name that no job has a say in, wherever it is on `PATH`.
    fn installed(&self, name: &Path) -> Option<Program> {
        self.search_path.chunks(1).flat_map(|folder| self.find_in(name, folder)).find(|found| found.is_fixed)
    }

    /// Whether a launcher that looks the name up later is sure to find the same file.
    pub fn is_always_the_same(&self, name: &Path) -> bool {
        let Some(program) = self.find(name).ok().filter(|program| program.is_fixed) else { return false };
        let could_shadow = |folder: &PathBuf| {
            let walk = paths::walk(folder).ok().filter(|_| is_plain(folder));
            // Supplied files land in the working folder.
            let walk = walk.filter(|walk| !walk.place().starts_with(self.working_directory()));
            walk.is_none_or(|walk| {
                self.is_writable(&walk.reached) || walk.links.iter().any(|(link, _)| self.is_writable(link))
            })
        };
        let mut earlier = self.search_path.iter().take_while(|folder| folder.join(name) != program.path);
        is_path(name) || !earlier.any(could_shadow)
    }

    /// The same file under the same name: one file can be many programs. A bare name means only
    /// what is installed under it.
    pub fn is_named_by(&self, entry: &Path, starts: &[&Path], program: &Program) -> bool {
        let is_it = |named: Option<Program>| named.is_some_and(|named| named.file == program.file);
        let is_in = |folder: &PathBuf| [&program.path, &program.file].contains(&&folder.join(entry));
        entry.file_name() == program.name.file_name()
            && match is_path(entry) {
                true if entry.is_absolute() && entry.as_os_str() == program.name.as_os_str() => true,
                true => starts.iter().any(|start| is_it(self.find(&start.join(entry)).ok())),
                false => {
                    (program.is_fixed && self.search_path.iter().any(is_in)) || is_it(self.installed(entry))
                }
            }
    }

    /// The allowlist entry that would admit a program.
    pub fn entry_for(&self, program: &Program, top: &Path) -> PathBuf {
        let bare = Path::new(program.name.file_name().unwrap_or_default());
        if self.is_named_by(bare, &[], program) {
            return bare.to_owned();
        }
        let path: PathBuf = self.view.working_directory.join(&program.path).components().collect();
        path.strip_prefix(top).map(|inside| Path::new(".").join(inside)).unwrap_or(path)
    }

    /// `None` for what the system installed, which is what its names say.
    pub fn contents(&self, program: &Program) -> Result<Option<Contents>, Denial> {
        if self.view.ruling(&program.file).is_some_and(|grant| grant.reason == Reason::System)
            && !program.is_writable
        {
            return Ok(None);
        }
        let read = || {
            let file = lookups::open_regular(&program.file).ok_or(io::ErrorKind::PermissionDenied)?;
            // Only a file that can change has to be pinned.
            Contents::read(file.take(if program.is_writable { u64::MAX } else { HEAD_BYTES }))
        };
        read().map(Some).map_err(|error| Denial::Unreadable(program.file.clone(), error))
    }

    /// The plain name of the program, of each link to it, and of each known program that it is a copy of.
    pub fn names(&self, program: &Program, contents: Option<&Contents>) -> BTreeSet<String> {
        // A link to a folder on the way says nothing of the program.
        let links = program.links.iter().filter(|link| !link.is_dir());
        let mut names: BTreeSet<_> =
            links.chain([&program.name, &program.file]).map(classes::plain_name).collect();
        if program.is_writable {
            // A project's own `script` or `watch` is no launcher for having that name.
            names.retain(|name| MULTI_CALL.contains(&&**name) || !launchers::names().any(|it| it == name));
        }
        if let Some(contents) = contents {
            names.extend(
                self.known_programs().filter(|file| contents.starts_as(file)).map(classes::plain_name),
            );
        }
        // Installed under an applet's name, a multi-call program is that applet and no other.
        let own = classes::plain_name(&program.name);
        if program.is_fixed && !MULTI_CALL.iter().any(|name| own.starts_with(name)) {
            names.retain(|name| *name == own || !(MULTI_CALL.contains(&&**name) || name == "coreutils"));
        }
        names
    }

    /// Where on `PATH` the programs that have a class, or that start others, may be.
    fn known_programs(&self) -> impl Iterator<Item = PathBuf> {
        let mut seen = HashSet::new();
        let folders = self.search_path.iter().filter(|folder| is_plain(folder));
        let folders = folders.filter_map(|folder| Some((folder, lookups::target(folder).ok()?)));
        folders.filter(move |(_, found)| seen.insert(FileId::of(found))).flat_map(|(folder, found)| {
            let listed = (found.len() <= SMALL_FOLDER_BYTES)
                .then(|| lookups::names_in(folder, |_| true).ok())
                .flatten();
            let may_be_there =
                move |name: &&str| listed.as_ref().is_none_or(|names| names.iter().any(|it| it == name));
            classes::names().chain(launchers::names()).filter(may_be_there).map(|name| folder.join(name))
        })
    }
}

fn is_plain(path: &Path) -> bool {
    path.is_absolute() && !path.components().any(|part| part == Component::ParentDir)
}

fn read_head(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    file.take(HEAD_BYTES).read_to_end(&mut head).map(|_| head)
}

impl Contents {
    pub fn read(file: impl Read) -> io::Result<Self> {
        let mut file = file.take(MAX_PROGRAM_BYTES);
        let head = read_head(&mut file)?;
        let (mut hasher, mut buffer) = (Sha256::new_with_prefix(&head), vec![0; 64 << 10]);
        loop {
            match file.read(&mut buffer)? {
                0 if file.limit() == 0 => {
                    return Err(io::Error::other("it is larger than the limit of 2 GiB"));
                }
                0 => return Ok(Self { head, sha256: hasher.finalize().into() }),
                length => hasher.update(&buffer[..length]),
            }
        }
    }

    fn starts_as(&self, original: &Path) -> bool {
        let head = lookups::open_regular(original)
            .map(|mut file| lookups::noting_faults(original, || read_head(&mut file)));
        matches!(head, Some(Ok(head)) if !head.is_empty() && self.head.starts_with(&head))
    }

    /// The words that the kernel, or a shell, would put before a script's path. `None` for a binary.
    pub(super) fn interpreter(&self) -> Option<Vec<OsString>> {
        if self.head.starts_with(b"\x7fELF") {
            return None;
        }
        let line = self.head.strip_prefix(b"#!").and_then(|rest| rest.split(|byte| *byte == b'\n').next());
        let line = line.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).unwrap_or(b"/bin/sh");
        let words = line.splitn(2, u8::is_ascii_whitespace).map(<[u8]>::trim_ascii);
        Some(words.map(|word| OsStr::from_bytes(word).to_owned()).collect())
    }
}
