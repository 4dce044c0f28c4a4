//! The processes beneath an init. In place it is a subreaper, so none of them can leave its tree.

use std::io::Read;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use procfs::FromBufRead;
use procfs::process::Process;

/// Parents first. A process that forks or exits meanwhile can be missed, so callers repeat.
pub fn with_descendants(top: Pid) -> impl Iterator<Item = Process> {
    let mut pending = vec![(top.as_raw(), None)];
    std::iter::from_fn(move || {
        while let Some((pid, parent)) = pending.pop() {
            // The id may have passed to a stranger since it was listed.
            let is_ours = |process: &Process| {
                let is_family = |ppid| ppid == top.as_raw() || Some(ppid) == parent;
                parent.is_none() || process.stat().is_ok_and(|stat| is_family(stat.ppid))
            };
            let Some(process) = Process::new(pid).ok().filter(is_ours) else { continue };
            let tasks = process.tasks().into_iter().flatten().flatten();
            let children = tasks.filter_map(|task| task.children().ok()).flatten();
            pending.extend(children.map(|child| (child as i32, Some(pid))));
            return Some(process);
        }
        None
    })
}

/// Parses a file of a process in procfs. The job names itself and its files, and not always in UTF-8.
pub fn read<T: FromBufRead>(process: &Process, file: &str) -> Option<T> {
    let mut bytes = Vec::with_capacity(4096);
    process.open_relative(file).ok()?.read_to_end(&mut bytes).ok()?;
    T::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

/// Signals every process of the job, from its init. One that has just gone is no failure.
pub fn signal_all(signal: Signal) {
    let init = getpid();
    if init.as_raw() == 1 {
        // Anywhere but in the sandbox's own process table, this would reach all of the user's processes.
        let _ = kill(Pid::from_raw(-1), signal);
        return;
    }
    for process in with_descendants(init).skip(1) {
        let _ = kill(Pid::from_raw(process.pid), signal);
    }
}

/// Fails on a kernel that does not list a process's children.
pub fn check_listable() -> std::io::Result<()> {
    std::fs::metadata("/proc/thread-self/children").map(drop)
}
