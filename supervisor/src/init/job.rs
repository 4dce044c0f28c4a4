//! The job's process: it confines itself, waits to be released, and becomes the command.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Read, Take};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, execve, getpid, setpgid, tcsetpgrp};
use rustix::net::{Shutdown, shutdown};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use th_policy::filter::{Filter, UnixSockets};
use th_probes::{Canaries, canaries};

use super::{landlock, pinned};
use crate::channel::{Channel, Received};
use crate::failure::{During, Failure, Stage};
use crate::protocol::{Confinement, Held, Launch};
use crate::spawner::move_off_this_processor;
use crate::sys::{self, OneThread};

/// The sandbox's root, at the time of the fork.
#[derive(Clone, Copy)]
pub enum Root<'a> {
    Awaited,
    /// With the sandbox's terminal, if it has one.
    Ready(Option<BorrowedFd<'a>>),
}

/// A job that is giving up its privileges and installing its filter.
pub struct Forked {
    pid: Pid,
    /// If the job awaits its root, or has a listener to hand over.
    channel: Option<Channel>,
    notifies: bool,
}

impl Forked {
    /// Tells the job that its root is ready. Returns it, and the listener of its filter if that has one.
    pub fn admit(self) -> (Pid, Option<OwnedFd>) {
        let Some(channel) = self.channel else { return (self.pid, None) };
        // A message would wake it on this processor, which still has work. If the init gives up
        // instead, the job goes on just the same, but is never released.
        let _ = shutdown(&channel, Shutdown::Write);
        let listener = || channel.receive::<()>().ok()?.descriptors.pop();
        (self.pid, self.notifies.then(listener).flatten())
    }
}

/// The job closes `passed` before it is measured, all but the last, which holds it.
pub fn fork(
    alone: &OneThread,
    confinement: &Confinement,
    mut passed: Vec<OwnedFd>,
    root: Root,
) -> Result<Forked, Failure> {
    let supervisor = Channel::from(passed.pop().ok_or(Errno::EBADF).during(Stage::Channel)?);
    if let Root::Ready(Some(terminal)) = root {
        passed.push(terminal.try_clone_to_owned().during(Stage::Stdio)?);
    }
    let (is_early, notifies) = (matches!(root, Root::Awaited), confinement.filter.notifies());
    let (channel, to_init) =
        (is_early || notifies).then(Channel::pair).transpose().during(Stage::Channel)?.unzip();

    let mut keep: Vec<_> = passed.iter().map(AsRawFd::as_raw_fd).collect();
    keep.extend(to_init.iter().chain([&supervisor]).map(AsRawFd::as_raw_fd));
    let job = sys::fork(alone, CloneFlags::empty(), Some(Signal::SIGCHLD), &keep, move |_| {
        let held = settle(confinement, passed).and_then(|()| confine(confinement, to_init));
        if supervisor.send::<Held>(&held, &[]).is_ok() && held.is_ok() {
            let launch = supervisor.receive().during(Stage::Channel);
            let Err(failure) = launch.and_then(become_command);
            let _ = supervisor.send::<Held>(&Err(failure), &[]);
        }
    });
    let pid = job.during(Stage::StartJob)?;
    is_early.then(|| move_off_this_processor(pid.as_raw())).transpose().during(Stage::StartJob)?;
    Ok(Forked { pid, channel, notifies })
}

/// Takes its place: cgroups, stdio, process group and limits.
fn settle(confinement: &Confinement, passed: Vec<OwnedFd>) -> Result<(), Failure> {
    for slot in &confinement.cgroups {
        nix::unistd::write(&passed[*slot], b"0").during(Stage::Cgroup)?;
    }
    let stdio = confinement.stdio.map(|slot| &passed[slot.unwrap_or(passed.len() - 1)]);
    dup2_stdin(stdio[0])
        .and_then(|()| dup2_stdout(stdio[1]))
        .and_then(|()| dup2_stderr(stdio[2]))
        .during(Stage::Stdio)?;
    setpgid(Pid::from_raw(0), Pid::from_raw(0)).during(Stage::StartJob)?;
    if confinement.foreground {
        tcsetpgrp(stdio[0], getpid()).during(Stage::Terminal)?;
    }
    if let Some(limit) = confinement.max_processes {
        // The count is the user namespace's, so it has the init in it.
        let (_, ceiling) = getrlimit(Resource::RLIMIT_NPROC).during(Stage::StartJob)?;
        let processes = ceiling.min(limit + 1);
        setrlimit(Resource::RLIMIT_NPROC, processes, processes).during(Stage::StartJob)?;
    }
    // The supervisor has to read its descriptors.
    prctl::set_dumpable(true).during(Stage::StartJob)
}

fn confine(confinement: &Confinement, to_init: Option<Channel>) -> Result<Canaries, Failure> {
    drop_privileges().during(Stage::Privileges)?;
    install_filter(confinement, to_init.as_ref()).during(Stage::Seccomp)?;
    to_init.map(|to_init| nix::unistd::read(to_init, &mut [0])).transpose().during(Stage::Channel)?;
    // The pivot changed our root, but not our working folder.
    std::env::set_current_dir("/").during(Stage::Root)?;
    let landlock = landlock::enforce(confinement).during(Stage::Landlock)?;
    Ok(canaries::try_all(confinement.filter.mark, landlock, sys::attempt))
}

fn drop_privileges() -> io::Result<()> {
    // The ambient set goes with these, and the init has emptied the bounding set.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(prctl::set_no_new_privs()?)
}

fn install_filter(confinement: &Confinement, to_init: Option<&Channel>) -> io::Result<()> {
    let Some(to_init) = to_init.filter(|_| confinement.filter.notifies()) else {
        return apply_filter(&confinement.filter);
    };
    match sys::apply_filter_with_listener(&confinement.filter.compile()) {
        Ok(listener) => to_init.send(&(), &[listener.as_fd()]),
        // A process can have one listener, and WSL2 or an outer sandbox may hold it. Pairs need none.
        Err(Errno::EBUSY | Errno::EINVAL) if !confinement.filter.announce_renames => {
            let unix_sockets = match confinement.filter.unix_sockets {
                UnixSockets::Mediated => UnixSockets::Pairs,
                unmediated => unmediated,
            };
            apply_filter(&Filter { unix_sockets, set_id_folders: false, ..confinement.filter })
        }
        Err(errno) => Err(errno.into()),
    }
}

fn apply_filter(filter: &Filter) -> io::Result<()> {
    seccompiler::apply_filter(&filter.compile()).map_err(|error| match error {
        seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => cause,
        other => io::Error::other(other),
    })
}

fn become_command(
    Received { message, mut descriptors, .. }: Received<Launch>,
) -> Result<Infallible, Failure> {
    let Launch { program, pinned, argv, environment, working_directory, files } = &message;
    std::env::set_current_dir(&**working_directory).during(Stage::WorkingFolder)?;
    if let Some(contents) = descriptors.pop().map(File::from) {
        for (path, length, mode) in files {
            let stage = Stage::SuppliedFile(path.to_string_lossy().into_owned());
            supply(path, *mode, (&contents).take(*length)).during(stage)?;
        }
    }
    // Rust ignores SIGPIPE, and the init blocks everything.
    sys::reset_signal(Signal::SIGPIPE)
        .and_then(|()| SigSet::empty().thread_set_mask())
        .during(Stage::StartJob)?;
    if let Some(sha256) = pinned {
        return pinned::execute(program, sha256, argv, environment).during(Stage::Execute);
    }
    match execve(program, argv, environment) {
        // A script without `#!`, which a shell would run.
        Err(Errno::ENOEXEC) => {
            let argv: Vec<_> =
                [c"sh", program].into_iter().chain(argv.iter().skip(1).map(AsRef::as_ref)).collect();
            execve(c"/bin/sh", &argv, environment)
        }
        failed => failed,
    }
    .during(Stage::Execute)
}

/// Written from inside the boundary, so it can land only where the job itself could write.
fn supply(path: &Path, mode: u32, mut contents: Take<&File>) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    io::copy(&mut contents, &mut File::options().write(true).create_new(true).mode(mode).open(path)?)
        .map(drop)
}
