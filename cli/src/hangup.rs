//! Notices that the program on the other end of stdout is gone.

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Returns once nobody can read stdout. For a file that is never.
pub fn wait() {
    let stdout = std::io::stdout();
    // A hang-up is reported whatever is asked for.
    let mut watched = [PollFd::new(std::os::fd::AsFd::as_fd(&stdout), PollFlags::empty())];
    while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
}
