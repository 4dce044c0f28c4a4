//! Waits for whichever of a fixed set of descriptors is ready.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

/// The events of each source. One that is `None` has none.
pub fn any<const N: usize>(
    sources: [(Option<BorrowedFd>, PollFlags); N],
    timeout: Option<Duration>,
) -> nix::Result<[PollFlags; N]> {
    let mut present: Vec<_> =
        sources.iter().filter_map(|(fd, wanted)| Some(PollFd::new((*fd)?, *wanted))).collect();
    match ppoll(&mut present, timeout.map(Into::into), None) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(errno) => return Err(errno),
    }
    let mut events = present.iter().map(|polled| polled.revents().unwrap_or(PollFlags::POLLERR));
    Ok(sources.map(|(fd, _)| fd.and_then(|_| events.next()).unwrap_or(PollFlags::empty())))
}
