//! Process 1 of a sandbox. It builds the root, forks the job, reaps, and clears up.
//!
//! It keeps its capabilities in the sandbox's user namespace and is not dumpable. The job has none
//! and is in a Landlock domain, so it cannot trace, read, signal or renice the init.

mod caller;
mod calls;
mod changes;
pub mod guards;
pub mod in_place;
mod job;
mod landlock;
mod modes;
mod mounts;
mod pinned;
mod renames;
mod scratch;
mod socket_files;
mod sweep;
mod watch;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, sethostname, setsid};

use rustix::process::{Gid, Uid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::thread::{
    CapabilitySet, remove_capability_from_bounding_set, set_thread_groups, set_thread_res_gid,
    set_thread_res_uid,
};
use th_policy::filter::UnixSockets;
use th_probes::netlink::RouteSocket;

use crate::channel::{Channel, Received};
use crate::failure::{During, Failure, Stage};
use crate::protocol::{Blueprint, Ground, Report};
use crate::spawner::Origin;
use crate::sys::{self, OneThread};

pub fn run(alone: &OneThread, supervisor: &Channel, origin: Origin) {
    finish(build(alone, supervisor, origin), supervisor);
    if origin == Origin::Helper {
        // Taking the namespaces down at once would slow a server's reply.
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn finish(mut built: Result<watch::Watch, Failure>, supervisor: &Channel) {
    let report = match &mut built {
        Ok(watch) => Report::Ended(watch.until_the_end(supervisor)),
        Err(failure) => Report::Failed(failure.clone()),
    };
    // With the supervisor gone there is nobody left to tell.
    let _ = supervisor.send(&report, &[]);
}

/// The most that a job can be allowed without coming within reach of the host's socket files.
pub fn unix_sockets(landlock_abi: u32) -> UnixSockets {
    match landlock_abi {
        9.. => UnixSockets::Any,
        _ if caller::Caller::can_be_read() => UnixSockets::Mediated,
        _ => UnixSockets::Pairs,
    }
}

/// Of its signals and its stdio: it must see the end of its pipes when `th` ends, whatever children
/// are still dying.
pub fn let_go_of_the_caller() -> io::Result<()> {
    SigSet::all().thread_block()?;
    sys::reset_signal(Signal::SIGCHLD)?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    Ok(dup2_stdin(&null).and_then(|()| dup2_stdout(&null)).and_then(|()| dup2_stderr(&null))?)
}

fn build(alone: &OneThread, supervisor: &Channel, origin: Origin) -> Result<watch::Watch, Failure> {
    detach(origin).during(Stage::Namespaces)?;
    unshare(CloneFlags::CLONE_NEWNET).during(Stage::NetworkNamespace)?;
    let sockets = [(); 2].map(|()| RouteSocket::open()).into_iter().collect::<Result<Vec<_>, _>>();
    let sockets = sockets.during(Stage::Loopback)?;
    supervisor
        .send(&Report::Network, &sockets.iter().map(AsFd::as_fd).collect::<Vec<_>>())
        .during(Stage::Channel)?;
    drop(sockets);
    sethostname("localhost").during(Stage::Root)?;

    let ground = supervisor.receive().during(Stage::Channel)?.message;
    become_user(&ground).during(Stage::IdMaps)?;
    mounts::lay(&ground)?;
    let Received { message: blueprint, descriptors, .. } =
        supervisor.receive::<Blueprint>().during(Stage::Channel)?;
    let build_root = |passed: &[OwnedFd]| mounts::build(&blueprint, passed);
    let finish_root = || {
        mounts::drop_hosts_tree().during(Stage::Root)?;
        blueprint.sampled.then(open_meters).transpose().during(Stage::Proc)
    };
    start_job(
        alone,
        supervisor,
        &blueprint,
        descriptors,
        origin == Origin::Supervisor,
        build_root,
        finish_root,
    )
}

/// `finish_root` gives the descriptors for sampling.
fn start_job(
    alone: &OneThread,
    supervisor: &Channel,
    blueprint: &Blueprint,
    mut trees: Vec<OwnedFd>,
    overlaps: bool,
    build_root: impl FnOnce(&[OwnedFd]) -> Result<Option<scratch::Scratch>, Failure>,
    finish_root: impl FnOnce() -> Result<Option<Vec<OwnedFd>>, Failure>,
) -> Result<watch::Watch, Failure> {
    let mut jobs_own = trees.split_off(blueprint.trees);
    let mut fork_job = |root| job::fork(alone, &blueprint.job, std::mem::take(&mut jobs_own), root);
    // The job installs its filter while the root is built, unless it has to inherit a terminal from there.
    let needs_terminal = blueprint.job.stdio.contains(&None);
    let early = (overlaps && !needs_terminal).then(|| fork_job(job::Root::Awaited)).transpose()?;
    let scratch = build_root(&trees)?;
    let terminal = needs_terminal.then(open_terminal).transpose().during(Stage::Terminal)?;
    let slave = terminal.as_ref().map(|[_, slave]| slave.as_fd());
    let (job, listener) = early.map_or_else(|| fork_job(job::Root::Ready(slave)), Ok)?.admit();
    drop(trees);

    // The job is confining itself meanwhile, and is not released before `Built`.
    let meters = finish_root()?;
    let guards = guards::Guards::new(&blueprint.guarded)
        .during(Stage::Mount("guard the hidden and protected paths".into()))?;
    let reserved = sweep::Reserved::new(&blueprint.reserved).during(Stage::Root)?;

    let workspace = scratch.as_ref().map(|scratch| &scratch.changed);
    let handed: Vec<_> =
        terminal.iter().flatten().chain(workspace).chain(meters.iter().flatten()).map(AsFd::as_fd).collect();
    supervisor.send(&Report::Built, &handed).during(Stage::Channel)?;
    let terminal = terminal.map(|[_, slave]| slave);
    let calls = listener.map(|listener| calls::Calls::new(listener, blueprint.job.filter.mark));
    watch::Watch::new(job, guards, reserved, terminal, scratch, calls).during(Stage::StartJob)
}

fn detach(origin: Origin) -> io::Result<()> {
    (origin == Origin::Supervisor).then(let_go_of_the_caller).transpose()?;
    Ok(setsid().map(drop)?)
}

fn become_user(ground: &Ground) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(ground.uid), Gid::from_raw(ground.gid));
    // For the job to inherit, while the capability for it is still ours. This goes on until the kernel
    // knows no more of them. If it fails sooner, the readings show that.
    let drop = |bit| remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1_u64 << bit));
    let _ = (0..u64::BITS).try_for_each(drop);
    if ground.drop_groups {
        set_thread_groups(&[])?;
    }
    set_thread_res_gid(gid, gid, gid)?;
    set_thread_res_uid(uid, uid, uid)?;
    Ok(nix::sys::prctl::set_dumpable(false)?)
}

/// A terminal of the sandbox's own, as its master and its slave, with the init as session leader.
fn open_terminal() -> io::Result<[OwnedFd; 2]> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags)?;
    unlockpt(&master)?;
    let slave = ioctl_tiocgptpeer(&master, flags)?;
    rustix::process::ioctl_tiocsctty(&slave)?;
    Ok([master, slave])
}

/// The sandbox's process table, its private tmpfs, and its System V memory where the kernel has that.
fn open_meters() -> io::Result<Vec<OwnedFd>> {
    let mut meters = vec![File::open("/proc")?.into(), File::open("/")?.into()];
    meters.extend(File::open("/proc/sysvipc/shm").map(OwnedFd::from));
    Ok(meters)
}
