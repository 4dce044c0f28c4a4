//! Turns a view into the steps that build it and the Landlock rules that match it.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use rustix::fs::CWD;
use th_policy::{Access, ETC_FOR_ROOT, FileId, Grant, Reason, View};

use crate::failure::{During, Failure, Stage};
use crate::identity::Identity;
use crate::protocol::{Layer, Place, Rights, Slot, Source, Step};
use crate::trees;

/// The one file in the sandbox that no Landlock rule covers.
pub const CANARY: &str = "/.th-canary";

const PRIVATE_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
pub const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// What procfs shows to root's id alone, with or without capabilities.
const PROC_FOR_ROOT_ONLY: [&str; 7] =
    ["kpagecgroup", "kpagecount", "kpageflags", "pagetypeinfo", "slabinfo", "timer_list", "vmallocinfo"];

/// The descriptors that go with a blueprint.
#[derive(Default)]
pub struct Parcel(pub Vec<OwnedFd>);

impl Parcel {
    pub fn add(&mut self, descriptor: OwnedFd) -> Slot {
        self.0.push(descriptor);
        self.0.len() - 1
    }
}

#[derive(Default)]
pub struct Root {
    pub steps: Vec<Step>,
    pub rules: Vec<(Place, Rights)>,
    pub planned_rules: Vec<(Place, Rights, FileId)>,
    pub guarded: Vec<Place>,
    made: BTreeSet<PathBuf>,
}

impl Root {
    /// Fails at `Stage::IdMaps` when a grant cannot be id-mapped with `mapping`.
    pub fn draw(
        view: &View,
        identity: Identity,
        mapping: Option<&OwnedFd>,
        parcel: &mut Parcel,
    ) -> Result<Self, Failure> {
        let mut root = Self { steps: Vec::new(), ..Self::ground(identity) };
        let private = PRIVATE_FOLDERS.iter().map(|folder| (Path::new(folder), 0o1777));
        let own = [(view.user.home.as_path(), 0o700), (&view.working_directory, 0o755)];
        for (folder, mode) in private.chain(own).filter(|(folder, _)| view.ruling(folder).is_none()) {
            root.make_folder(folder, mode);
            root.rules.push((folder.into(), Rights::Write));
        }
        let mut enclosing: Vec<&Grant> = Vec::new();
        for (index, grant) in view.grants.iter().enumerate() {
            while enclosing.pop_if(|above| !grant.path.starts_with(&above.path)).is_some() {}
            let holds_more =
                view.grants.get(index + 1).is_some_and(|next| next.path.starts_with(&grant.path));
            let source = || source(grant, identity, mapping, parcel);
            root.add_grant(grant, enclosing.last().copied(), holds_more, identity, source)?;
            enclosing.push(grant);
        }
        for (path, target) in &view.links {
            // The sandbox's own folder wins over a link of the same name.
            if !root.made.contains(path) {
                root.make_parents(path);
                root.steps.push(Step::Link { path: path.into(), target: target.into() });
            }
        }
        for (path, contents) in &view.files {
            let contents = contents.clone().into();
            if view.ruling(path).is_some() {
                root.steps.push(Step::Replace { path: path.into(), contents });
            } else {
                root.make_parents(path);
                root.steps.push(Step::File { path: path.into(), contents });
                root.rules.push((path.into(), Rights::Read));
            }
        }
        let open_covers = root.steps.iter().filter_map(|step| match step {
            Step::Cover { path, sealed: false, .. } => Some(Step::Seal { path: path.clone() }),
            _ => None,
        });
        root.steps.extend(open_covers.collect::<Vec<_>>());
        Ok(root)
    }

    /// What every sandbox has.
    pub fn ground(identity: Identity) -> Self {
        let mut root = Self::default();
        root.steps.push(Step::File { path: CANARY.into(), contents: <_>::default() });
        root.rules.push(("/".into(), Rights::List));
        for folder in ["/dev/pts", "/proc", "/sys"] {
            root.make_folder(Path::new(folder), 0o755);
        }
        root.steps.extend(DEVICES.map(|device| Step::Device { path: device.into() }));
        root.steps.extend(
            DEVICE_LINKS.map(|(path, target)| Step::Link { path: path.into(), target: target.into() }),
        );
        // Root's id may write the kernel's settings there, capabilities or not.
        root.steps.extend([Step::Terminals, Step::Proc { read_only: identity == Identity::Root }]);
        root.rules.extend([("/dev".into(), Rights::Use), ("/proc".into(), Rights::Use)]);
        root.steps.push(Step::Sys);
        if identity == Identity::Root {
            let present = PROC_FOR_ROOT_ONLY
                .iter()
                .map(|name| Path::new("/proc").join(name))
                .filter(|path| path.exists());
            root.steps.extend(present.map(|path| Step::Cover {
                path: Place(path),
                id: None,
                is_folder: false,
                sealed: true,
            }));
        }
        root.rules.extend(sys_rules(identity));
        root
    }

    fn add_grant(
        &mut self,
        grant: &Grant,
        above: Option<&Grant>,
        holds_more: bool,
        identity: Identity,
        source: impl FnOnce() -> Result<Source, Failure>,
    ) -> Result<(), Failure> {
        let path = Place::from(&grant.path);
        let is_there = above.is_some_and(|above| above.access != Access::Hidden);
        // An overlay gives its files other device numbers, and the host cannot replace them.
        let on_host = above.is_some_and(|above| above.access != Access::Discarded);
        let id = on_host.then_some(grant.id);
        if grant.access == Access::Hidden {
            if is_there {
                self.guarded.extend(on_host.then(|| path.clone()));
                self.made.insert(grant.path.clone());
                self.steps.push(Step::Cover { path, id, is_folder: grant.id.is_folder, sealed: !holds_more });
            }
            return Ok(());
        }
        if matches!(grant.reason, Reason::Protected | Reason::Pinned) {
            self.guarded.push(path.clone());
            self.steps.push(Step::Pin { path, id, read_only: grant.access == Access::ReadOnly });
            return Ok(());
        }

        if !is_there && grant.id.is_folder {
            self.make_folder(&grant.path, 0o755);
        } else if !is_there {
            self.make_parents(&grant.path);
            self.steps.push(Step::File { path: path.clone(), contents: <_>::default() });
        } else if grant.access == Access::ReadOnly
            && above.is_some_and(|above| above.access == Access::ReadWrite)
        {
            self.guarded.push(path.clone());
        }
        self.rules.extend(grant_rules(grant, identity));
        let source = source()?;
        self.steps.push(match (grant.access, grant.reason) {
            (Access::Discarded, Reason::Cache) => Step::Overlay { path, source, use_as: Layer::Cache },
            (Access::Discarded, Reason::Git) => Step::Overlay { path, source, use_as: Layer::Repository },
            (Access::Discarded, _) => Step::Overlay { path, source, use_as: Layer::Scratch },
            _ => Step::Bind { path, source },
        });
        Ok(())
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.made.contains(path)
    }

    /// No step is to make this folder or those above it.
    pub fn assume_folder(&mut self, path: &Path) {
        self.made.extend(path.ancestors().map(Path::to_owned));
    }

    pub fn make_folder(&mut self, path: &Path, mode: u32) {
        if path.parent().is_some() && self.made.insert(path.to_owned()) {
            self.make_parents(path);
            self.steps.push(Step::Folder { path: path.into(), mode });
        }
    }

    pub fn make_parents(&mut self, path: &Path) {
        path.parent().into_iter().for_each(|parent| self.make_folder(parent, 0o755));
    }
}

fn source(
    grant: &Grant,
    identity: Identity,
    mapping: Option<&OwnedFd>,
    parcel: &mut Parcel,
) -> Result<Source, Failure> {
    let read_only = grant.access != Access::ReadWrite;
    if !identity.is_borrowed() || grant.reason == Reason::System {
        return Ok(Source::Path { id: grant.id, read_only });
    }
    let tree = trees::copy(CWD, &grant.path, Some(grant.id), read_only);
    let tree = tree.map_err(|error| match (error.raw_os_error(), identity) {
        // Root in name only, as in a container: it cannot make mounts out here.
        (Some(libc::EPERM), Identity::StandIn(_)) => Failure { stage: Stage::IdMaps, errno: libc::EPERM },
        (errno, _) => Failure {
            stage: Stage::Mount(format!("open {:?}", grant.path)),
            errno: errno.unwrap_or(libc::EIO),
        },
    })?;
    let mapped = mapping.map_or(Ok(()), |namespace| trees::map_ids(tree.as_fd(), namespace.as_fd()));
    // A toolchain that cannot be mapped is still there to read.
    if !matches!(grant.reason, Reason::Toolchain | Reason::Cache) {
        mapped.during(Stage::IdMaps)?;
    }
    Ok(Source::Passed(parcel.add(tree)))
}

pub fn grant_rules(grant: &Grant, identity: Identity) -> Vec<(Place, Rights)> {
    let is_etc = grant.reason == Reason::System && grant.path == Path::new("/etc");
    match grant.access {
        Access::ReadOnly if is_etc && identity == Identity::Root => {
            etc_for_root().map(|path| (Place(path), Rights::Read)).collect()
        }
        Access::ReadOnly => vec![((&grant.path).into(), Rights::Read)],
        _ => vec![((&grant.path).into(), Rights::Write)],
    }
}

pub fn sys_rules(identity: Identity) -> impl Iterator<Item = (Place, Rights)> {
    let readable: &[_] =
        if identity == Identity::Root { &["/sys/devices/system", "/sys/kernel/mm"] } else { &["/sys"] };
    readable.iter().map(|path| (path.into(), Rights::Read))
}

/// The parts of `/etc` that a job with root's id may read.
fn etc_for_root() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    let prefixes = || ETC_FOR_ROOT.iter().filter_map(|name| name.strip_suffix('*'));
    let by_prefix = entries.filter(move |entry| {
        prefixes().any(|prefix| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    let by_name =
        ETC_FOR_ROOT.iter().filter(|name| !name.ends_with('*')).map(|name| Path::new("/etc").join(name));
    by_name.chain(by_prefix.map(|entry| entry.path()))
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, path) = match self {
            Self::Folder { path, .. } | Self::File { path, .. } | Self::Link { path, .. } => {
                ("make", &**path)
            }
            Self::Bind { path, .. } | Self::Device { path } => ("mount", &**path),
            Self::Overlay { path, .. } => ("make a throwaway view of", &**path),
            Self::Pin { path, .. } => ("protect", &**path),
            Self::Cover { path, .. } | Self::Seal { path } => ("hide", &**path),
            Self::Replace { path, .. } => ("replace", &**path),
            Self::Terminals => ("mount", Path::new("/dev/pts")),
            Self::Proc { .. } => ("mount", Path::new("/proc")),
            Self::Sys => ("mount", Path::new("/sys")),
        };
        write!(f, "{verb} {path:?} in the sandbox")
    }
}
