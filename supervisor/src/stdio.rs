//! The job's stdio. It never holds the caller's own: with those it could type into a terminal,
//! write back into a pipe, or talk over an inherited socket.

mod hasher;
mod input;
mod output;
mod signals;
mod streams;
mod terminal;

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

use nix::fcntl::OFlag;

use nix::sys::stat::fstat;
use nix::unistd::{fchown, pipe2};
use rustix::stdio::{stderr, stdin, stdout};
use th_policy::FileId;

pub use self::streams::Streams;
use self::terminal::Terminal;

use crate::blueprint::Parcel;

use crate::identity::Identity;
use crate::protocol::Slot;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wiring {
    /// To this process's stdio, terminal and signals, as if the job ran in its place.
    Relayed,
    /// Stdin is given, and output is kept.
    Captured,
    /// As `Captured`, with stderr in the same stream as stdout.
    Merged,
}

/// Where the job's stdout or stderr goes.
enum Outlet {
    Pipe(OwnedFd),
    Terminal,
    /// Stderr, into the same pipe as stdout, which keeps them in order.
    WithStdout,
}

/// The supervisor's ends, before the job is released.
pub struct Stdio {
    wiring: Wiring,
    /// Both ends of the stdin pipe, unless stdin is the terminal.
    stdin: Option<(OwnedFd, OwnedFd)>,
    outlets: [Outlet; 2],
    terminal: Option<Terminal>,
    jobs_ends: Vec<FileId>,
}

impl Stdio {
    /// Also returns the slots of the job's three descriptors; `None` stands for the terminal.
    pub fn new(
        wiring: Wiring,
        identity: Identity,
        parcel: &mut Parcel,
    ) -> io::Result<(Self, [Option<Slot>; 3])> {
        let callers = [stdin(), stdout(), stderr()];
        let mut destinations = [None; 3];
        let mut callers_terminal = None;
        if wiring == Wiring::Relayed {
            for (destination, fd) in destinations.iter_mut().zip(callers) {
                *destination = Some(FileId::from(fstat(fd)?));
            }
            // Stdout first: that is where the terminal's output belongs.
            callers_terminal = [1, 2, 0].into_iter().find(|index| callers[*index].is_terminal());
        }
        let on_terminal = destinations
            .map(|destination| callers_terminal.is_some_and(|index| destination == destinations[index]));
        let terminal = callers_terminal
            .map(|index| Terminal::new(callers[index], on_terminal[0] && on_terminal[1]))
            .transpose()?;

        let mut jobs_ends = Vec::new();
        let mut pipe = || {
            let (reader, writer) = pipe2(OFlag::O_CLOEXEC)?;
            if identity.is_borrowed() {
                // Opening /dev/stdout opens the pipe anew, and that checks its owner.
                fchown(&reader, Some(identity.host_ids().0.into()), None)?;
            }
            jobs_ends.push(fstat(&reader)?.into());
            io::Result::Ok((reader, writer))
        };
        let mut slots = [None; 3];
        let stdin = (!on_terminal[0]).then(&mut pipe).transpose()?;
        slots[0] = stdin
            .as_ref()
            .map(|(reader, _)| reader.try_clone())
            .transpose()?
            .map(|reader| parcel.add(reader));
        let mut outlets = [Outlet::Terminal, Outlet::Terminal];
        for index in [1, 2].into_iter().filter(|index| !on_terminal[*index]) {
            if index == 2 && wiring != Wiring::Captured && destinations[1] == destinations[2] {
                (outlets[1], slots[2]) = (Outlet::WithStdout, slots[1]);
            } else {
                let (reader, writer) = pipe()?;
                (outlets[index - 1], slots[index]) = (Outlet::Pipe(reader), Some(parcel.add(writer)));
            }
        }
        Ok((Self { wiring, stdin, outlets, terminal, jobs_ends }, slots))
    }

    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    pub fn starts_in_foreground(&self) -> bool {
        self.terminal.as_ref().is_some_and(Terminal::is_wanted)
    }

    /// Takes the two ends of the terminal that the init made, if there is one.
    pub fn take_terminal(&mut self, handed: &mut impl Iterator<Item = OwnedFd>) -> io::Result<()> {
        let Some(terminal) = &mut self.terminal else { return Ok(()) };
        let (Some(master), Some(slave)) = (handed.next(), handed.next()) else {
            return Err(io::Error::other("no terminal came"));
        };
        self.jobs_ends.push(fstat(&slave)?.into());
        terminal.attach(master)
    }

    pub fn take_stdin(&mut self) -> Option<OwnedFd> {
        self.stdin.take().map(|(_, writer)| writer)
    }

    pub fn jobs_ends(&self) -> &[FileId] {
        &self.jobs_ends
    }
}
