//! Remembers views for as long as the kernel reports no change to anything that they rest on.
//!
//! Each folder on the way to a path is watched before the next name is looked up in it, and the
//! kernel queues an event before the call that causes it returns. So silence proves a view current.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;

use crate::lookups::WATCHES;
use crate::{Host, MountTable, Policy, Request, View, paths};

const MAX_VIEWS: usize = 64;
const MAX_WATCHES: usize = 1024;
/// Filesystems that change only through this kernel: ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
const LOCAL: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010];

/// What about a path was asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Interest {
    Entry,
    Names,
    Contents,
}

pub struct Views {
    /// `None` while [`WATCHES`] has them.
    watches: Option<Watches>,
    mounts: MountTable,
    mount_changes: u64,
    /// `None` is a view that cannot be watched, and so is resolved every time.
    known: Vec<(Request, Option<View>)>,
}

pub struct Watches {
    events: OwnedFd,
    by_path: HashMap<PathBuf, i32>,
    /// The names that matter in each folder, in lower case since a folder may ignore case.
    names: HashSet<(i32, OsString)>,
    listed: HashSet<i32>,
    has_gap: bool,
}

impl Views {
    pub fn new() -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let (by_path, names, listed) = Default::default();
        let watches = Some(Watches { events, by_path, names, listed, has_gap: false });
        Ok(Self { watches, mounts: MountTable::of("self")?, mount_changes: 0, known: Vec::new() })
    }

    /// What [`View::resolve`] would give now, if that is known.
    pub fn recall(&mut self, key: &Request) -> Option<&Option<View>> {
        let mount_changes = self.mounts.count_changes();
        let watches = self.watches.as_mut()?;
        if watches.saw_change() || self.mount_changes != mount_changes {
            watches.clear();
            (self.known, self.mount_changes) = (Vec::new(), mount_changes);
        }
        self.known.iter().find(|(known, _)| known == key).map(|(_, view)| view)
    }

    /// Resolves a view under watch. That takes about three times as long as without.
    pub fn learn(&mut self, key: Request, host: &Host) {
        if self.recall(&key).is_none() && self.known.len() < MAX_VIEWS {
            WATCHES.set(self.watches.take());
            let view = View::resolve(&key, host).ok();
            self.watches = WATCHES.take();
            let is_watched =
                self.watches.as_mut().is_some_and(|watches| !std::mem::take(&mut watches.has_gap));
            self.known.push((key, view.filter(|_| is_watched)));
        }
    }

    /// A request without the parts that no view depends on.
    pub fn key(Request { command, site, policy }: &Request) -> Request {
        let policy = Policy { env: Vec::new(), timeout: None, call_gate: None, ..policy.clone() };
        Request { command: command.iter().take(1).cloned().collect(), site: site.clone(), policy }
    }
}

impl Watches {
    pub fn add(&mut self, path: &Path, interest: Interest) {
        self.has_gap = self.has_gap || !path.is_absolute() || self.try_add(path, interest).is_err();
    }

    fn try_add(&mut self, path: &Path, interest: Interest) -> io::Result<()> {
        let mut watched = Ok(());
        let walk = paths::walk_by(path, |next| {
            let (folder, name) = (next.parent().unwrap_or(next), next.file_name().unwrap_or_default());
            match self.watch(folder) {
                Ok(watch) => drop(self.names.insert((watch, name.to_ascii_lowercase()))),
                Err(error) => watched = Err(error),
            }
            Ok(nix::fcntl::readlink(next)?.into())
        });
        watched?;
        let reached = match walk {
            Ok(walk) if walk.missing.is_empty() => walk.reached,
            Err(error) if !matches!(error.raw_os_error(), Some(libc::ENOTDIR | libc::ELOOP)) => {
                return Err(error);
            }
            _ => return Ok(()),
        };
        let watch = self.watch(&reached)?;
        if interest == Interest::Names {
            self.listed.insert(watch);
        } else if interest == Interest::Contents {
            let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::MASK_ADD;
            inotify::add_watch(&self.events, &reached, writes)?;
        }
        Ok(())
    }

    fn watch(&mut self, path: &Path) -> io::Result<i32> {
        if let Some(watch) = self.by_path.get(path) {
            return Ok(*watch);
        }
        if self.by_path.len() == MAX_WATCHES || !LOCAL.contains(&(rustix::fs::statfs(path)?.f_type as u32)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        let watch = inotify::add_watch(&self.events, path, changes | WatchFlags::MASK_ADD)?;
        self.by_path.insert(path.to_owned(), watch);
        Ok(watch)
    }

    fn saw_change(&self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        loop {
            let event = match events.next() {
                Ok(event) => event,
                Err(errno) => return errno != Errno::AGAIN,
            };
            let matters = match event.file_name().map(|name| name.to_str()) {
                Some(Ok(name)) if name.is_ascii() => {
                    self.listed.contains(&event.wd())
                        || self.names.contains(&(event.wd(), OsStr::new(name).to_ascii_lowercase()))
                }
                // A queue that has overflowed names no watch, and one that `clear` removed can still speak.
                _ => event.wd() == -1 || self.by_path.values().any(|watch| *watch == event.wd()),
            };
            if matters {
                return true;
            }
        }
    }

    fn clear(&mut self) {
        for (_, watch) in self.by_path.drain() {
            let _ = inotify::remove_watch(&self.events, watch);
        }
        (self.names, self.listed) = Default::default();
    }
}

#[cfg(test)]
mod tests;
