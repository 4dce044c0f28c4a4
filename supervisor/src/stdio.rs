//! The job's stdio. It never holds the caller's own: with those it could type into a terminal,
//! write back into a pipe, or talk over an inherited socket.

mod hasher;
mod input;
mod output;
mod signals;
mod terminal;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::fcntl::OFlag;
use nix::poll::PollFlags;
use nix::sys::stat::fstat;
use nix::unistd::{fchown, pipe2};
use rustix::stdio::{stderr, stdin, stdout};
use th_policy::FileId;

use self::input::Input;
use self::output::{Budget, Sink, Stream};
use self::signals::Signals;
use self::terminal::Terminal;
use crate::Output;
use crate::blueprint::Parcel;
use crate::channel::Channel;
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

    pub fn connect(mut self, given: Vec<u8>, keep: usize, max_output: Option<u64>) -> io::Result<Streams> {
        let relayed = self.wiring == Wiring::Relayed;
        let signals = relayed.then(Signals::catch).transpose()?;
        let budget = Arc::new(Budget::new(max_output)?);
        let stream = |source, destination| {
            Stream::new(
                source,
                if relayed { Sink::Forward(destination) } else { Sink::Keep(keep) },
                budget.clone(),
            )
        };
        let mut streams = [None, None, None];
        let mut shown = [TERMINAL; 2];
        for (index, (outlet, destination)) in self.outlets.into_iter().zip([stdout(), stderr()]).enumerate() {
            match outlet {
                Outlet::Pipe(reader) => {
                    (streams[index], shown[index]) = (Some(stream(reader, destination)?), index)
                }
                Outlet::WithStdout => shown[index] = 0,
                Outlet::Terminal => {}
            }
        }
        if let Some(terminal) = &mut self.terminal {
            streams[TERMINAL] = Some(stream(terminal.output()?, terminal.callers())?);
            terminal.resume()?;
        }
        let input = self
            .stdin
            .map(|ends| if relayed { Input::relay(ends, stdin()) } else { Input::give(ends, given) })
            .transpose()?;
        Ok(Streams { input, streams, shown, budget, terminal: self.terminal, signals })
    }
}

/// The index of the terminal's stream, after stdout's and stderr's.
const TERMINAL: usize = 2;

/// The supervisor's ends while the job runs.
pub struct Streams {
    input: Option<Input>,
    streams: [Option<Stream>; 3],
    /// Which of `streams` stdout and stderr are.
    shown: [usize; 2],
    budget: Arc<Budget>,
    terminal: Option<Terminal>,
    signals: Option<Signals>,
}

impl Streams {
    /// What to wait for. The events go to [`Self::serve`].
    pub fn sources(&self) -> [(Option<BorrowedFd<'_>>, PollFlags); 7] {
        let nothing = (None, PollFlags::empty());
        let [a, b, c] = self
            .streams
            .each_ref()
            .map(|stream| (stream.as_ref().and_then(Stream::source), PollFlags::POLLIN));
        [
            self.input.as_ref().map_or(nothing, Input::source),
            self.terminal.as_ref().map_or(nothing, Terminal::source),
            (self.signals.as_ref().map(AsFd::as_fd), PollFlags::POLLIN),
            (Some(self.budget.news()), PollFlags::POLLIN),
            a,
            b,
            c,
        ]
    }

    pub fn serve(&mut self, events: [PollFlags; 7], init: &Channel) -> io::Result<()> {
        let [input, keys, signal, news, outputs @ ..] = events;
        if !news.is_empty() {
            self.budget.clear_news();
        }
        if let Some(signals) = self.signals.as_mut().filter(|_| !signal.is_empty()) {
            signals.forward(init, self.terminal.as_mut())?;
        }
        // SIGIO says that the job has read.
        if let Some(stdin) = self.input.as_mut().filter(|_| !(input | signal).is_empty()) {
            stdin.advance(!input.is_empty())?;
        }
        if let Some(terminal) = self.terminal.as_mut().filter(|_| !keys.is_empty()) {
            terminal.relay_keys(init);
        }
        for (stream, events) in self.streams.iter_mut().zip(outputs).filter(|(_, events)| !events.is_empty())
        {
            stream.as_mut().map(|stream| stream.advance(events)).transpose()?;
        }
        Ok(())
    }

    pub fn job_stopped(&mut self, signal: i32, init: &Channel) -> io::Result<()> {
        let (Some(terminal), Some(stream)) = (&mut self.terminal, &mut self.streams[TERMINAL]) else {
            return Ok(());
        };
        // An editor puts the screen back just before it stops.
        stream.flush(terminal.output()?.as_fd())?;
        signals::job_stopped(signal, init, terminal)
    }

    /// Leaves what the job did not read for the next command.
    pub fn end_input(&mut self) {
        self.input = None;
        self.terminal.iter_mut().for_each(Terminal::stop_reading);
    }

    pub fn is_drained(&self) -> bool {
        self.streams.iter().flatten().all(Stream::is_done)
    }

    /// `th` was told to end.
    pub fn was_interrupted(&self) -> bool {
        self.signals.as_ref().is_some_and(Signals::was_interrupted)
    }

    pub fn overflowed(&self) -> bool {
        self.budget.overflowed()
    }

    /// Output was lost for another reason than that its reader went away.
    pub fn fault(&self) -> Option<String> {
        self.budget.fault()
    }

    /// Stdout, and stderr unless it is the same stream.
    pub fn finish(mut self) -> (Output, Option<Output>) {
        let [stdout, stderr] = self.shown.map(|index| self.streams[index].take().map(Stream::finish));
        (stdout.expect("stdout is a pipe or the terminal"), stderr)
    }
}
