//! Clones the init of each sandbox, always from a process with one thread.

use std::os::fd::{AsFd, AsRawFd};

use std::sync::{Mutex, PoisonError};

use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{Shutdown, shutdown};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::failure::{During, Failure, Refusal, Stage};
use crate::init;
use crate::sys::{self, OneThread};

/// The init unshares the network itself, while the supervisor goes on to plan.
const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS)
    .union(CloneFlags::CLONE_NEWCGROUP);

/// Children whose job is gone, and that are still clearing up.
static DYING: Mutex<Vec<(Pid, Enclosure)>> = Mutex::new(Vec::new());
/// The inode that the kernel gives its first pid namespace.
const HOSTS_PID_NAMESPACE: u64 = 0xefff_fffc;

pub enum Spawner {
    /// Clones this process, which must have one thread at the time.
    Direct,
    /// Asks a small copy of this process that was made at start-up.
    Helper(Mutex<Helper>),
}

pub struct Helper(Process);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Enclosure {
    Namespaces,
    InPlace,
}

/// The process that an init is a copy of.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Which waits for this one sandbox, so work is spread over the processors.
    Supervisor,
    /// Which mostly builds ahead, so the least work is best.
    Helper,
}

/// A child that ends when its channel closes. That, and not the parent-death signal, is what ends
/// a sandbox with its supervisor: it has no early gap, and follows no single thread.
pub struct Process {
    pub pid: Pid,
    pub channel: Channel,
    pub enclosure: Enclosure,
}

impl Spawner {
    /// For a program with threads. Call it before the first thread starts and before any key or
    /// job is read: a sandbox's init is a copy of the process as it is now.
    pub fn for_threads() -> Result<Self, Refusal> {
        let start = || {
            let (channel, theirs) = Channel::pair()?;
            let keep = [theirs.as_raw_fd()];
            let pid = sys::fork(&OneThread::check()?, CloneFlags::empty(), None, &keep, |alone| {
                serve(alone, &theirs)
            })?;
            // Like an init with namespaces, it leaves nothing to wait for.
            let helper = Process { pid, channel, enclosure: Enclosure::Namespaces };
            std::io::Result::Ok(Self::Helper(Mutex::new(Helper(helper))))
        };
        Ok(start().during(Stage::Namespaces)?)
    }

    pub(crate) fn spawn(&self, enclosure: Enclosure) -> Result<Process, Failure> {
        reap(|_| false);
        let (channel, theirs) = Channel::pair().during(Stage::Channel)?;
        let pid = match self {
            Self::Direct => {
                let alone = OneThread::check().during(Stage::Namespaces)?;
                let pid = clone_init(&alone, enclosure, Origin::Supervisor, &theirs)?;
                move_off_this_processor(pid).during(Stage::Namespaces)?;
                pid
            }
            Self::Helper(helper) => {
                let Helper(helper) = &*helper.lock().unwrap_or_else(PoisonError::into_inner);
                helper.channel.send(&enclosure, &[theirs.as_fd()]).during(Stage::Channel)?;
                helper.channel.receive::<Result<i32, Failure>>().during(Stage::Channel)?.message?
            }
        };
        Ok(Process { pid: Pid::from_raw(pid), channel, enclosure })
    }
}

fn clone_init(
    alone: &OneThread,
    enclosure: Enclosure,
    origin: Origin,
    channel: &Channel,
) -> Result<i32, Failure> {
    let (mut flags, run): (_, fn(&OneThread, &Channel, Origin)) = match enclosure {
        Enclosure::Namespaces => (NAMESPACES, init::run),
        Enclosure::InPlace => (CloneFlags::empty(), init::in_place::run),
    };
    // The supervisor is the parent either way, so the id stays the init's until it reaps it.
    flags.set(CloneFlags::CLONE_PARENT, origin == Origin::Helper);
    // With no exit signal, a caller that ignores SIGCHLD cannot lose the child and free its id.
    let pid = sys::fork(alone, flags, None, &[channel.as_raw_fd()], |alone| run(alone, channel, origin));
    pid.map(Pid::as_raw).during(Stage::Namespaces)
}

/// A scheduler may queue a new child behind its parent, and then none of their work overlaps.
/// The child is soon free again, and must fork nothing until this returns.
pub fn move_off_this_processor(child: i32) -> rustix::io::Result<()> {
    let child = rustix::process::Pid::from_raw(child);
    let Ok(allowed) = sched_getaffinity(None) else { return Ok(()) };
    let mut others = allowed;
    others.unset(sched_getcpu());

    sched_setaffinity(child, &others).map_or(Ok(()), |()| sched_setaffinity(child, &allowed))
}

fn serve(alone: &OneThread, requests: &Channel) {
    if init::let_go_of_the_caller().is_err() {
        return;
    }
    while let Ok(mut request) = requests.receive()
        && let Some(theirs) = request.descriptors.pop()
    {
        if requests.send(&clone_init(alone, request.message, Origin::Helper, &theirs.into()), &[]).is_err() {
            return;
        }
    }
}

impl Process {
    /// Ends the init and, with it, the job. Returns when they are gone.
    pub fn destroy(&self) {
        // In place the job would outlive a killed init, so that is left to end it.
        let _ = match self.enclosure {
            Enclosure::Namespaces => kill(self.pid, Signal::SIGKILL),
            Enclosure::InPlace => shutdown(self.channel.as_raw_fd(), Shutdown::Both),
        };
        let exited = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
        while nix::sys::wait::waitid(nix::sys::wait::Id::Pid(self.pid), exited) == Err(nix::Error::EINTR) {}
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        DYING.lock().unwrap_or_else(PoisonError::into_inner).push((self.pid, self.enclosure));
    }
}

fn reap(waits_for: impl Fn(Enclosure) -> bool) {
    DYING.lock().unwrap_or_else(PoisonError::into_inner).retain(|(pid, enclosure)| {
        let patience = if waits_for(*enclosure) { WaitPidFlag::empty() } else { WaitPidFlag::WNOHANG };
        waitpid(*pid, Some(patience | WaitPidFlag::__WALL)) == Ok(WaitStatus::StillAlive)
    });
}

/// A program calls this last, so that it leaves nothing behind. Every job is gone already.
pub fn wait_for_teardown() {
    // The host's process 1 is sure to reap an orphan, and a container's is not.
    let is_on_host =
        nix::sys::stat::stat("/proc/self/ns/pid").is_ok_and(|found| found.st_ino == HOSTS_PID_NAMESPACE);
    // In place there is still a folder to remove.
    reap(|enclosure| !is_on_host || enclosure == Enclosure::InPlace);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_with_threads_is_never_cloned() {
        let spawned = std::thread::spawn(|| Spawner::Direct.spawn(Enclosure::Namespaces).err()).join();
        assert_eq!(spawned.unwrap().map(|failure| failure.errno), Some(libc::EDEADLK));
    }
}
