//! Hashes the job's output, and passes it on or keeps it.
//!
//! A write to the caller's stdout can block for ever, so it happens on a thread of its own, which
//! starts with the first byte. The supervisor goes on watching and timing the job meanwhile.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustix::buffer::spare_capacity;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{Errno, read, write};
use rustix::pipe::fcntl_setpipe_size;

use super::hasher::{Chunk, Hasher, MAX_HELD};
use crate::{Output, StreamDigest, sys, waiting};

/// What a new pipe holds.
const CHUNK: usize = 64 << 10;
/// Once this much has gone through, the hash gets its own thread, and a relayed pipe grows to it.
const BULK: u64 = 1 << 20;
const FLUSH_GRACE: Duration = Duration::from_millis(500);

/// What all of a job's streams share: the output limit, and a way to wake the supervisor.
pub struct Budget {
    limit: u64,
    used: AtomicU64,
    fault: OnceLock<String>,
    news: EventFd,
}

impl Budget {
    pub fn new(limit: Option<u64>) -> io::Result<Self> {
        let news = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Self { limit: limit.unwrap_or(u64::MAX), used: AtomicU64::new(0), fault: OnceLock::new(), news })
    }

    /// How many of these bytes are within the limit.
    fn spend(&self, bytes: usize) -> usize {
        let before = self.used.fetch_add(bytes as u64, Ordering::SeqCst);
        self.limit.saturating_sub(before).min(bytes as u64) as usize
    }

    pub fn overflowed(&self) -> bool {
        self.used.load(Ordering::SeqCst) > self.limit
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.get().cloned()
    }

    pub fn news(&self) -> BorrowedFd<'_> {
        self.news.as_fd()
    }

    pub fn clear_news(&self) {
        let _ = self.news.read();
    }
}

pub enum Sink {
    Forward(BorrowedFd<'static>),
    /// Keep this many bytes: the head and the tail.
    Keep(usize),
}

#[derive(Default)]
struct Tally {
    hash: Hasher,
    length: u64,
    cut: bool,
    head: Vec<u8>,
    tail: VecDeque<u8>,
}

#[derive(Default)]
struct Shared {
    tally: Mutex<Tally>,
    done: AtomicBool,
    /// Its thread holds bytes that are not written yet.
    busy: AtomicBool,
}

/// Moves one stream along.
struct Pump {
    source: OwnedFd,
    sink: Sink,
    /// Used in turn, and enough that the hasher is done with one before its next turn.
    buffers: [Chunk; MAX_HELD],
    budget: Arc<Budget>,
    shared: Arc<Shared>,
}

pub struct Stream {
    /// `None` once it has ended or a thread has it.
    pump: Option<Pump>,
    thread: Option<JoinHandle<()>>,
    shared: Arc<Shared>,
}

impl Stream {
    pub fn new(source: OwnedFd, sink: Sink, budget: Arc<Budget>) -> io::Result<Self> {
        fcntl_setfl(&source, OFlags::NONBLOCK)?;
        let shared = Arc::new(Shared::default());
        Ok(Self {
            pump: Some(Pump { source, sink, buffers: Default::default(), budget, shared: shared.clone() }),
            thread: None,
            shared,
        })
    }

    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.pump.as_ref().map(|pump| pump.source.as_fd())
    }

    pub fn advance(&mut self, events: PollFlags) -> io::Result<()> {
        // A hang-up with nothing to read just drops the pump.
        let Some(mut pump) = self.pump.take().filter(|_| events.contains(PollFlags::POLLIN)) else {
            return Ok(());
        };
        match pump.sink {
            Sink::Keep(_) => self.pump = (pump.step() != Step::Ended).then_some(pump),
            Sink::Forward(destination) => {
                let no_thread =
                    |error| io::Error::other(format!("no thread can start to relay output: {error}"));
                self.thread =
                    Some(thread::Builder::new().spawn(move || pump.forward(destination)).map_err(no_thread)?)
            }
        }
        Ok(())
    }

    /// Gives what the job has written to `source` a moment to be passed on.
    pub fn flush(&mut self, source: BorrowedFd) -> io::Result<()> {
        let deadline = Instant::now() + FLUSH_GRACE;
        while !self.is_done() && Instant::now() < deadline {
            let [events] = waiting::any([(Some(source), PollFlags::POLLIN)], Some(Duration::ZERO))?;
            if events.contains(PollFlags::POLLIN) {
                self.advance(events)?;
            } else if !self.shared.busy.load(Ordering::SeqCst) {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.shared.done.load(Ordering::SeqCst)
    }

    pub fn finish(self) -> Output {
        let done = self.is_done();
        if let Some(thread) = self.thread.filter(|_| done) {
            let _ = thread.join();
        }
        let Tally { hash, length, cut, mut head, tail } = std::mem::take(&mut *self.shared.tally());
        let mut tail = Vec::from(tail);
        if !cut {
            head.append(&mut tail);
        }
        let digest = StreamDigest {
            sha256: hash.finish(),
            byte_length: length,
            truncated: cut || !done,
            text: None,
            max_bytes: None,
        };
        Output { digest, head, tail }
    }
}

impl Shared {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(PartialEq)]
enum Step {
    Moved,
    Idle,
    Ended,
}

impl Pump {
    fn forward(&mut self, destination: BorrowedFd) {
        loop {
            self.shared.busy.store(true, Ordering::SeqCst);
            match self.step() {
                Step::Moved => {}
                Step::Ended => break,
                Step::Idle => {
                    self.shared.busy.store(false, Ordering::SeqCst);
                    // As for a thread that starts with the first byte.
                    let has_begun = self.shared.tally().length > 0;
                    let sources = [
                        (Some(self.source.as_fd()), PollFlags::POLLIN),
                        (has_begun.then_some(destination), PollFlags::empty()),
                    ];
                    // When the reader goes, closing our end tells the job, as it would have been told.
                    if waiting::any(sources, None)
                        .is_ok_and(|[ours, theirs]| ours.is_empty() && !theirs.is_empty())
                    {
                        break;
                    }
                }
            }
        }
    }

    fn step(&mut self) -> Step {
        let buffer = Arc::make_mut(&mut self.buffers[0]);
        buffer.clear();
        buffer.reserve(CHUNK);
        let length = match read(&self.source, spare_capacity(buffer)) {
            Err(Errno::AGAIN | Errno::INTR) => return Step::Idle,
            // A terminal ends with `EIO`.
            Ok(0) | Err(_) => return Step::Ended,
            Ok(length) => length,
        };
        buffer.truncate(self.budget.spend(length));
        let bytes = &self.buffers[0];
        let mut tally = self.shared.tally();
        tally.hash.update(bytes);
        if tally.length < BULK && tally.length + bytes.len() as u64 >= BULK {
            tally.hash.move_apart();
            if matches!(self.sink, Sink::Forward(_)) {
                // Or this thread would keep pushing the hasher off its processor.
                sys::stop_preempting();
                // It shares the other with the job, and the two then take fewer turns.
                let _ = fcntl_setpipe_size(&self.source, BULK as usize);
            }
        }
        tally.length += bytes.len() as u64;
        let mut whole = bytes.len() == length;
        match self.sink {
            Sink::Keep(keep) => tally.keep(bytes, keep),
            Sink::Forward(destination) => {
                drop(tally);
                if let Err(errno) = write_all(destination, bytes) {
                    whole = false;
                    if !matches!(errno, Errno::PIPE | Errno::CONNRESET) {
                        let _ = self.budget.fault.set(format!("cannot pass on the job's output: {errno}"));
                    }
                }
                tally = self.shared.tally();
            }
        }
        tally.cut |= !whole;
        self.buffers.rotate_left(usize::from(tally.length >= BULK));
        if whole { Step::Moved } else { Step::Ended }
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.shared.done.store(true, Ordering::SeqCst);
        if matches!(self.sink, Sink::Forward(_)) {
            let _ = self.budget.news.write(1);
        }
    }
}

impl Tally {
    fn keep(&mut self, bytes: &[u8], keep: usize) {
        let (for_head, rest) = bytes.split_at(bytes.len().min(keep.div_ceil(2) - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(&rest[rest.len().saturating_sub(keep / 2)..]);
        self.tail.retain_back(keep / 2);
        self.cut |= self.length > keep as u64;
    }
}

/// The caller may have left its descriptor non-blocking.
fn write_all(destination: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match write(destination, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN) => drop(waiting::any([(Some(destination), PollFlags::POLLOUT)], None)),
            Err(Errno::INTR) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}
