//! The job's process: it confines itself, waits to be released, and becomes the command.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Write};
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
use rustix::thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities};
use th_policy::filter::{Filter, UnixSockets};
use th_probes::{Canaries, canaries};

use super::{landlock, pinned};
use crate::channel::Channel;
use crate::failure::{During, Failure, Stage};
use crate::protocol::{Confinement, Held, Launch};
use crate::spawner::move_off_this_processor;
use crate::sys::{self, OneThread};

/// A job that has given up its privileges and installed its filter, and waits for its root.
pub struct Forked {
    pid: Pid,
    channel: Channel,
    notifies: bool,
}

impl Forked {
    /// Tells the job that its root is ready. Returns it, and the listener of its filter if that has one.
    pub fn admit(self) -> (Pid, Option<OwnedFd>) {
        // A message would wake it on this processor, which still has work. If the init gives up
        // instead, the job goes on just the same, but is never released.
        let _ = shutdown(&self.channel, Shutdown::Write);
        let listener = || self.channel.receive::<()>().ok()?.descriptors.pop();
        (self.pid, self.notifies.then(listener).flatten())
    }
}

pub fn fork(
    alone: &OneThread,
    confinement: &Confinement,
    passed: &[OwnedFd],
    terminal: Option<BorrowedFd>,
) -> Result<Forked, Failure> {
    let stdio = confinement.stdio.map(|slot| slot.map(|slot| passed[slot].as_fd()).or(terminal));
    let cgroups: Vec<_> = confinement.cgroups.iter().map(|slot| passed[*slot].as_fd()).collect();
    // Copies that the job owns, and so can close before it is measured.
    let copy = |fd: BorrowedFd| fd.try_clone_to_owned().during(Stage::Stdio);
    let stdio = stdio.into_iter().flatten().map(copy).collect::<Result<Vec<_>, _>>()?;
    let cgroups = cgroups.into_iter().map(copy).collect::<Result<Vec<_>, _>>()?;
    let supervisor = Channel::from(copy(passed[confinement.hold].as_fd())?);
    let (channel, to_init) = Channel::pair().during(Stage::Channel)?;

    let mut keep: Vec<_> = stdio.iter().chain(&cgroups).map(AsRawFd::as_raw_fd).collect();
    keep.extend([supervisor.as_raw_fd(), to_init.as_raw_fd()]);
    let job = sys::fork(alone, CloneFlags::empty(), Some(Signal::SIGCHLD), &keep, move |_| {
        let held = settle(confinement, stdio, cgroups).and_then(|()| confine(confinement, to_init));
        if supervisor.send::<Held>(&held, &[]).is_ok() && held.is_ok() {
            let launch = supervisor.receive().during(Stage::Channel);
            let Err(failure) = launch.and_then(|launch| become_command(&launch.message));
            let _ = supervisor.send::<Held>(&Err(failure), &[]);
        }
    });
    let pid = job.during(Stage::StartJob)?;
    move_off_this_processor(pid.as_raw()).during(Stage::StartJob)?;
    Ok(Forked { pid, channel, notifies: confinement.filter.notifies() })
}

/// Takes its place: cgroups, stdio, process group and limits.
fn settle(confinement: &Confinement, stdio: Vec<OwnedFd>, cgroups: Vec<OwnedFd>) -> Result<(), Failure> {
    for cgroup in cgroups {
        nix::unistd::write(cgroup, b"0").during(Stage::Cgroup)?;
    }
    dup2_stdin(&stdio[0])
        .and_then(|()| dup2_stdout(&stdio[1]))
        .and_then(|()| dup2_stderr(&stdio[2]))
        .during(Stage::Stdio)?;
    setpgid(Pid::from_raw(0), Pid::from_raw(0)).during(Stage::StartJob)?;
    if confinement.foreground {
        tcsetpgrp(&stdio[0], getpid()).during(Stage::Terminal)?;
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

fn confine(confinement: &Confinement, to_init: Channel) -> Result<Canaries, Failure> {
    drop_privileges().during(Stage::Privileges)?;
    install_filter(confinement, &to_init).during(Stage::Seccomp)?;
    nix::unistd::read(&to_init, &mut [0]).during(Stage::Channel)?;
    drop(to_init);
    // The pivot changed our root, but not our working folder.
    std::env::set_current_dir("/").during(Stage::Root)?;
    let landlock = landlock::enforce(confinement).during(Stage::Landlock)?;
    Ok(canaries::try_all(confinement.filter.mark, landlock, sys::attempt))
}

/// Goes on until the kernel knows no more capabilities. If it fails sooner, the readings show that.
pub fn empty_bounding_set() {
    let drop = |bit| remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1_u64 << bit));
    let _ = (0..u64::BITS).try_for_each(drop);
}

fn drop_privileges() -> io::Result<()> {
    empty_bounding_set();
    // The ambient set goes with these.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(prctl::set_no_new_privs()?)
}

fn install_filter(confinement: &Confinement, to_init: &Channel) -> io::Result<()> {
    if !confinement.filter.notifies() {
        return apply_filter(&confinement.filter);
    }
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

fn become_command(launch: &Launch) -> Result<Infallible, Failure> {
    let Launch { program, pinned, argv, environment, working_directory, files } = launch;
    std::env::set_current_dir(&**working_directory).during(Stage::WorkingFolder)?;
    for (path, contents) in files {
        supply(path, contents).during(Stage::SuppliedFile(path.to_string_lossy().into_owned()))?;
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
fn supply(path: &Path, contents: &[u8]) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mode = if contents.starts_with(b"#!") { 0o777 } else { 0o666 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(contents)
}
