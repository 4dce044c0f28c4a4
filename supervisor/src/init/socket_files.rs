//! Tells the job's own socket files from the host's, where Landlock cannot: below ABI 9.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustix::fs::{Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::Errno;
use rustix::net::AddressFamily;
use rustix::net::sockopt::socket_domain;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::caller::Caller;
use crate::sys;

const FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();
/// Programs reach a socket in a deep folder through these, since an address holds 108 bytes.
const OWN_DESCRIPTORS: [&str; 3] = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
const TIDY_EVERY: usize = 64;

/// The files that the job has listened on, by device and inode. Each is held open, so that its
/// number cannot pass to a file of the host's.
#[derive(Default)]
pub struct SocketFiles(HashMap<(u64, u64), OwnedFd>);

impl SocketFiles {
    /// Notes the file that `socket` is bound to, if it has one.
    pub fn note(&mut self, socket: BorrowedFd) -> io::Result<()> {
        if socket_domain(socket)? != AddressFamily::UNIX {
            return Ok(());
        }
        if self.0.len().is_multiple_of(TIDY_EVERY) {
            self.0.retain(|_, file| fstat(file).is_ok_and(|found| found.st_nlink > 0));
            let (_, ceiling) = getrlimit(Resource::RLIMIT_NOFILE)?;
            setrlimit(Resource::RLIMIT_NOFILE, ceiling, ceiling)?;
        }
        match sys::file_of(socket) {
            Err(nix::Error::ENOENT) => {}
            file => {
                let file = file?;
                self.0.insert(identity(&file)?, file);
            }
        }
        Ok(())
    }

    /// The job's own socket file that `address` names, or `None` if it names no file at all.
    pub fn find(&self, caller: Caller, socket: BorrowedFd, address: &[u8]) -> io::Result<Option<OwnedFd>> {
        let is_unix = socket_domain(socket)? == AddressFamily::UNIX;
        let path = address.strip_prefix(&FAMILY).and_then(|name| name.split(|byte| *byte == 0).next());
        let Some(path) = path.filter(|path| is_unix && !path.is_empty()) else { return Ok(None) };
        if address.len() > size_of::<libc::sockaddr_un>() {
            return Err(Errno::INVAL.into());
        }
        let found = resolve(caller, Path::new(OsStr::from_bytes(path)))?;
        match self.0.get(&identity(&found)?) {
            // The noted file and not the found one, so that even a filesystem that repeats its
            // inode numbers leads only to the job.
            Some(own) => own.try_clone().map(Some),
            None => Err(refusal(&found)?.into()),
        }
    }
}

/// The address that leads the init to an open socket file.
pub fn address_of(file: &OwnedFd) -> Vec<u8> {
    [&FAMILY[..], format!("/proc/self/fd/{}", file.as_raw_fd()).as_bytes()].concat()
}

/// Acts with the job's rights: the init has the job's ids, and here none of its own capabilities.
pub fn as_the_job<T>(act: impl FnOnce() -> T) -> io::Result<T> {
    let held = capabilities(None)?;
    set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held })?;
    let result = act();
    set_capabilities(None, held)?;
    Ok(result)
}

fn identity(file: &OwnedFd) -> io::Result<(u64, u64)> {
    Ok(fstat(file).map(|found| (found.st_dev, found.st_ino))?)
}

fn resolve(caller: Caller, path: &Path) -> io::Result<OwnedFd> {
    let through_descriptor = OWN_DESCRIPTORS.iter().find_map(|folder| {
        let mut rest = path.strip_prefix(folder).ok()?.components();
        let number: u16 = rest.next()?.as_os_str().to_str()?.parse().ok()?;
        Some((number.into(), rest.as_path()))
    });
    let (number, rest) = through_descriptor.unwrap_or((libc::AT_FDCWD, path));
    let base = caller.folder(number).map_err(|_| Errno::NOENT)?;
    if rest.is_empty() {
        return Ok(base);
    }
    // Any other magic link could lead to one of the init's own descriptors.
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(as_the_job(|| openat2(base, rest, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS))??)
}

/// `EACCES`, as from Landlock, unless nothing listens there: servers clear away a stale file when
/// they get `ECONNREFUSED`. A socket that is connected already can ask that, and cannot connect.
fn refusal(file: &OwnedFd) -> io::Result<Errno> {
    let (connected, _peer) = UnixStream::pair()?;
    connected.set_nonblocking(true)?;
    Ok(match as_the_job(|| sys::connect_briefly(connected.as_fd(), &address_of(file)))? {
        Err(nix::Error::ECONNREFUSED) => Errno::CONNREFUSED,
        _ => Errno::ACCESS,
    })
}
