//! Feeds the job's stdin, and takes from the caller's only what the job has read.
//!
//! Data is copied to the job's pipe without being consumed. When the job has emptied the pipe, that
//! much is consumed and the next part is copied. So `while read x; do th run ...; done` works.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::poll::PollFlags;
use rustix::fs::{FileType, OFlags, SeekFrom, fcntl_setfl, fstat, seek, tell};
use rustix::io::{Errno, ioctl_fionread, pread, read, write};
use rustix::net::{RecvFlags, recv};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice, tee};

use crate::sys;

const CHUNK: usize = 64 << 10;
/// Once this much has gone through, the pipes grow to it, so that each turn moves more.
const BULK: usize = 1 << 20;

enum Source {
    Pipe(BorrowedFd<'static>),
    File(BorrowedFd<'static>),
    Socket(BorrowedFd<'static>),
    /// A device: what is read cannot be put back.
    Other(BorrowedFd<'static>),
    Given {
        bytes: Vec<u8>,
        sent: usize,
    },
}

pub struct Input {
    source: Source,
    /// Kept to count what is unread.
    reader: OwnedFd,
    /// `None` after the end of the input.
    writer: Option<OwnedFd>,
    /// Bytes that were copied to the job and are still in the source.
    lent: usize,
    consumed: usize,
}

impl Input {
    pub fn give((reader, writer): (OwnedFd, OwnedFd), bytes: Vec<u8>) -> io::Result<Self> {
        let writer = (!bytes.is_empty())
            .then(|| fcntl_setfl(&writer, OFlags::NONBLOCK).map(|()| writer))
            .transpose()?;
        Ok(Self { source: Source::Given { bytes, sent: 0 }, reader, writer, lent: 0, consumed: 0 })
    }

    pub fn relay((reader, writer): (OwnedFd, OwnedFd), callers: BorrowedFd<'static>) -> io::Result<Self> {
        let source = match FileType::from_raw_mode(fstat(callers)?.st_mode) {
            FileType::Fifo => Source::Pipe(callers),
            FileType::RegularFile | FileType::BlockDevice if tell(callers).is_ok() => Source::File(callers),
            FileType::Socket => Source::Socket(callers),
            _ => Source::Other(callers),
        };
        sys::signal_on_reads(writer.as_fd())?;
        Ok(Self { source, reader, writer: Some(writer), lent: 0, consumed: 0 })
    }

    pub fn source(&self) -> (Option<BorrowedFd<'_>>, PollFlags) {
        match (&self.source, &self.writer) {
            (Source::Given { .. }, Some(writer)) => (Some(writer.as_fd()), PollFlags::POLLOUT),
            (Source::Pipe(fd) | Source::File(fd) | Source::Socket(fd) | Source::Other(fd), Some(_))
                if self.lent == 0 =>
            {
                (Some(*fd), PollFlags::POLLIN)
            }
            _ => (None, PollFlags::empty()),
        }
    }

    /// `ready` says that [`Self::source`] was.
    pub fn advance(&mut self, ready: bool) -> io::Result<()> {
        if self.lent > 0 && ioctl_fionread(&self.reader)? == 0 {
            let read = std::mem::take(&mut self.lent);
            self.consume(read);
        }
        if ready {
            match self.lend() {
                Ok(0) => self.writer = None,
                Ok(_) if matches!(self.source, Source::Given { .. }) => {}
                Ok(lent) => self.lent = lent,
                // Only a job that writes to its own stdin can have filled it.
                Err(Errno::AGAIN)
                    if !matches!(self.source, Source::Given { .. }) && ioctl_fionread(&self.reader)? > 0 =>
                {
                    self.writer = None
                }
                Err(Errno::AGAIN | Errno::INTR) => {}
                // Stdin is write-only, a folder, or reset: there is nothing to read.
                Err(Errno::BADF | Errno::ISDIR | Errno::CONNRESET | Errno::NOTCONN) => self.writer = None,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    fn lend(&mut self) -> rustix::io::Result<usize> {
        let Some(writer) = &self.writer else { return Ok(0) };
        let copy = |fill: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>, size| {
            let mut buffer = vec![0; size];
            fill(&mut buffer).and_then(|length| write(writer, &buffer[..length]))
        };
        match &mut self.source {
            Source::Pipe(fd) => tee(*fd, writer, BULK, SpliceFlags::NONBLOCK),
            Source::File(fd) => {
                let start = tell(*fd)?;
                match splice(*fd, Some(&mut { start }), writer, None, BULK, SpliceFlags::NONBLOCK) {
                    // Files of procfs and the like cannot be spliced.
                    Err(Errno::INVAL) => copy(&|buffer| pread(*fd, buffer, start), CHUNK),
                    spliced => spliced,
                }
            }
            Source::Socket(fd) => {
                copy(&|buffer| Ok(recv(*fd, buffer, RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0), CHUNK)
            }
            // No more than an empty pipe is sure to take.
            Source::Other(fd) => copy(&|buffer| read(*fd, buffer), libc::PIPE_BUF),
            Source::Given { bytes, sent } => write(writer, &bytes[*sent..]).inspect(|length| *sent += length),
        }
    }

    /// Another reader of the caller's stdin may have been quicker, so this neither waits nor fails.
    fn consume(&mut self, length: usize) {
        match self.source {
            Source::Pipe(fd) => {
                let null = std::fs::File::options().write(true).open("/dev/null");
                let _ = null.map(|null| splice(fd, None, null, None, length, SpliceFlags::NONBLOCK));
            }
            Source::File(fd) => drop(seek(fd, SeekFrom::Current(length as i64))),
            Source::Socket(fd) => drop(recv(fd, &mut vec![0; length][..], RecvFlags::DONTWAIT)),
            Source::Other(_) | Source::Given { .. } => {}
        }
        if self.consumed < BULK && self.consumed + length >= BULK {
            let _ = fcntl_setpipe_size(&self.reader, BULK);
            if let Source::Pipe(fd) = self.source {
                let _ = fcntl_setpipe_size(fd, BULK);
            }
        }
        self.consumed += length;
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if self.lent > 0 {
            let unread = ioctl_fionread(&self.reader).unwrap_or(0) as usize;
            self.consume(self.lent.saturating_sub(unread));
        }
    }
}
