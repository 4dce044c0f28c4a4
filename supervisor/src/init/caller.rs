//! A thread of the job that waits in a system call for the init's answer.

use std::ffi::{CStr, OsStr};
use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use procfs::process::{Process, Status};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use crate::family;

/// `PIDFD_THREAD`, from Linux 6.9.
const ONE_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
/// No descriptor has this number. `rustix` takes a negative one for a bug of ours.
const ABSENT: i32 = i32::MAX;
/// The kernel turns this into a restart or `EINTR`, as the signal's handler asks.
const ERESTARTSYS: i32 = 512;

#[derive(Clone, Copy)]
pub struct Caller(i32);

impl Caller {
    pub fn of(call: &libc::seccomp_notif) -> Self {
        Self(call.pid as i32)
    }

    /// False where an outer filter or Yama would keep the init from a job's descriptors.
    pub fn can_be_read() -> bool {
        let own = pidfd_open(getpid(), PidfdFlags::empty());
        own.and_then(|own| pidfd_getfd(own, ABSENT, PidfdGetfdFlags::empty())).err() == Some(Errno::BADF)
            && !std::fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.starts_with(b"3"))
    }

    /// Copies its memory into `bytes`, as far as that is mapped. Returns how far.
    pub fn read(self, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        Ok(process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(bytes)], &remote)?)
    }

    /// A copy of the path that it has at `address`.
    pub fn path(self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        self.read(address, &mut bytes)?;
        let path = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
        Ok(OsStr::from_bytes(path.to_bytes()).into())
    }

    /// A copy of one of its descriptors.
    pub fn descriptor(self, number: i32) -> io::Result<OwnedFd> {
        let open = |pid, flags| pidfd_open(rustix::process::Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
        let handle = match open(self.0, ONE_THREAD).or_else(|_| open(self.0, PidfdFlags::empty())) {
            Ok(handle) => handle,
            Err(_) => open(self.status()?.tgid, PidfdFlags::empty())?,
        };
        Ok(pidfd_getfd(handle, if number < 0 { ABSENT } else { number }, PidfdGetfdFlags::empty())?)
    }

    /// Where a relative path starts for an `*at` call with this descriptor.
    pub fn folder(self, number: i32) -> io::Result<OwnedFd> {
        if number != libc::AT_FDCWD {
            return self.descriptor(number);
        }
        Ok(rustix::fs::open(format!("/proc/{}/cwd", self.0), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
    }

    /// The errno to end its call with, if a signal waits for it.
    pub fn interruption(self) -> Option<i32> {
        let Status { sigpnd, shdpnd, sigblk, threads, .. } = self.status().ok()?;
        // Another thread may take the process's signal first, and then nothing would restart the call.
        let is_its_own = sigpnd & !sigblk != 0 || threads == 1;
        ((sigpnd | shdpnd) & !sigblk != 0).then_some(if is_its_own { ERESTARTSYS } else { libc::EINTR })
    }

    fn status(self) -> io::Result<Status> {
        Process::new(self.0).ok().and_then(|thread| family::read(&thread, "status")).ok_or(Errno::SRCH.into())
    }
}
