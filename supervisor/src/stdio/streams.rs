//! The supervisor's ends of the job's stdio, from the job's release to its end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use nix::poll::PollFlags;
use rustix::stdio::{stderr, stdin, stdout};

use super::input::Input;
use super::output::{Budget, Sink, Stream};
use super::signals::{self, Signals};
use super::terminal::Terminal;
use super::{Outlet, Stdio, Wiring};
use crate::Output;
use crate::channel::Channel;

/// The index of the terminal's stream, after stdout's and stderr's.
const TERMINAL: usize = 2;

pub struct Streams {
    input: Option<Input>,
    streams: [Option<Stream>; 3],
    /// Which of `streams` stdout and stderr are.
    shown: [usize; 2],
    budget: Arc<Budget>,
    terminal: Option<Terminal>,
    signals: Option<Signals>,
}

impl Stdio {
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

impl Streams {
    /// Does not wait for a first byte, by when the job may have used up a limit that it shares with us.
    pub fn start_threads(&mut self) -> io::Result<()> {
        self.streams.iter_mut().flatten().try_for_each(|stream| stream.advance(PollFlags::POLLIN))
    }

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
