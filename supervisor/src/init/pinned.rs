//! Executes a file only if it is, byte for byte, the one that the gate judged.

use std::convert::Infallible;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use nix::unistd::fexecve;

use crate::sys;

pub fn execute(
    program: &CStr,
    sha256: &[u8; 32],
    argv: &[CString],
    environment: &[CString],
) -> io::Result<Infallible> {
    let file = open(program, OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK, Mode::empty())?.into();
    // The lease lasts until `execve`, and from there the kernel lets nobody write a running program.
    // Only a file's owner gets one, and whatever a job makes is its own.
    if sys::lease_for_reading(std::fs::File::as_fd(&file)) == Err(Errno::EAGAIN) {
        return Err(Errno::ETXTBSY.into());
    }
    if th_policy::gate::Contents::read(&file)?.sha256 != *sha256 {
        return Err(Errno::ESTALE.into());
    }
    fexecve(&file, argv, environment).map_err(io::Error::from)
}
