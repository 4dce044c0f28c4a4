//! Answers the system calls that the job's filter sends to the init.
//!
//! A `connect` is made here, on the job's socket and with a copy of its address. It never goes on
//! to the kernel, since the job could change either in between.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use rustix::net::AddressFamily;
use rustix::net::sockopt::{Timeout, socket_domain, socket_timeout};

use super::caller::Caller;
use super::scratch::Scratch;
use super::socket_files::{SocketFiles, address_of, as_the_job};
use super::{modes, renames};
use crate::sys;

const RETRY_INTERVAL: Duration = Duration::from_millis(5);

pub struct Calls {
    listener: OwnedFd,
    /// The answer to the first `connect`, which is the held job's canary.
    mark: Option<i32>,
    socket_files: SocketFiles,
    /// Connections that wait for room in a server's backlog, each with its next turn.
    waiting: VecDeque<(Instant, Connection)>,
}

struct Connection {
    call: libc::seccomp_notif,
    socket: OwnedFd,
    address: Vec<u8>,
    file: Option<OwnedFd>,
    started: Instant,
}

enum Answer {
    /// An errno, or 0.
    Return(i32),
    /// On to the kernel. Only for a call of which the init decides nothing.
    Continue,
}

impl Calls {
    pub fn new(listener: OwnedFd, mark: i32) -> Self {
        Self { listener, mark: Some(mark), socket_files: SocketFiles::default(), waiting: VecDeque::new() }
    }

    /// Readable when a call has come.
    pub fn listener(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    /// A caller that has just been killed is no failure.
    pub fn take_next(&mut self, scratch: Option<&Scratch>) {
        let Ok(call) = sys::next_call(self.listener()) else { return };
        let answer = match call.data.nr.into() {
            libc::SYS_connect => match self.read_connection(call) {
                Ok(connection) => return self.try_to_connect(connection),
                Err(error) => error.into(),
            },
            libc::SYS_listen => {
                let socket = Caller::of(&call).descriptor(call.data.args[0] as i32);
                let noted = socket.and_then(|socket| self.socket_files.note(socket.as_fd()));
                noted.map_or_else(Answer::from, |()| Answer::Continue)
            }
            number if th_policy::syscalls::RENAME.contains(&number) => {
                if let Some(scratch) = scratch.filter(|scratch| scratch.touched.is_some()) {
                    // If this fails, the kernel gives the job the error.
                    let _ = renames::prepare(&call, scratch);
                }
                Answer::Continue
            }
            number if th_policy::syscalls::CHANGE_MODE.iter().any(|(call, _)| *call == number) => {
                modes::change(&call).map_or_else(Answer::from, |()| Answer::Return(0))
            }
            _ => Answer::Return(libc::EPERM),
        };
        self.answer(&call, answer);
    }

    pub fn time_to_retry(&self) -> Option<Duration> {
        self.waiting.front().map(|(turn, _)| turn.saturating_duration_since(Instant::now()))
    }

    /// Only one, so that no number of them keeps the init from its other work.
    pub fn retry_one(&mut self) {
        if let Some((_, connection)) = self.waiting.pop_front_if(|(turn, _)| *turn <= Instant::now()) {
            self.try_to_connect(connection);
        }
    }

    fn read_connection(&mut self, call: libc::seccomp_notif) -> io::Result<Connection> {
        if let Some(mark) = self.mark.take() {
            return Err(io::Error::from_raw_os_error(mark));
        }
        let (caller, [number, pointer, length, ..]) = (Caller::of(&call), call.data.args);
        let socket = caller.descriptor(number as i32)?;
        let mut address = [0; size_of::<libc::sockaddr_storage>()];
        let address = address.get_mut(..length as u32 as usize).ok_or(Errno::EINVAL)?;
        if caller.read(pointer, address)? < address.len() {
            return Err(Errno::EFAULT.into());
        }
        let file = self.socket_files.find(caller, socket.as_fd(), address)?;
        Ok(Connection { call, socket, address: address.to_vec(), file, started: Instant::now() })
    }

    fn try_to_connect(&mut self, connection: Connection) {
        // If the caller is gone, its id may have named another thread when it was read.
        if !sys::call_still_waits(self.listener(), connection.call.id) {
            return;
        }
        match connection.attempt().unwrap_or_else(|error| Some(error.into())) {
            Some(answer) => {
                let call = connection.call;
                // Or the socket would stay open for a moment after the job has closed it.
                drop(connection);
                self.answer(&call, answer);
            }
            None => self.waiting.push_back((Instant::now() + RETRY_INTERVAL, connection)),
        }
    }

    fn answer(&self, call: &libc::seccomp_notif, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Return(errno) => (-errno, 0),
            Answer::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
        let _ = sys::answer_call(self.listener(), &answer);
    }
}

impl Connection {
    /// `None` while the kernel would keep the caller waiting. An interrupted `connect` can be made again.
    fn attempt(&self) -> io::Result<Option<Answer>> {
        let address = self.file.as_ref().map_or_else(|| self.address.clone(), address_of);
        let errno = match as_the_job(|| sys::connect_briefly(self.socket.as_fd(), &address))? {
            Ok(()) => Some(0),
            Err(Errno::EINTR) => self.timeout()?.or_else(|| Caller::of(&self.call).interruption()),
            Err(errno) => Some(errno as i32),
        };
        Ok(errno.map(Answer::Return))
    }

    /// The kernel's errno, once `SO_SNDTIMEO` has passed.
    fn timeout(&self) -> io::Result<Option<i32>> {
        let passed =
            socket_timeout(&self.socket, Timeout::Send)?.is_some_and(|limit| self.started.elapsed() >= limit);
        let is_unix = socket_domain(&self.socket)? == AddressFamily::UNIX;
        Ok(passed.then_some(if is_unix { libc::EAGAIN } else { libc::EINPROGRESS }))
    }
}

impl From<io::Error> for Answer {
    fn from(error: io::Error) -> Self {
        Self::Return(error.raw_os_error().unwrap_or(libc::EIO))
    }
}
