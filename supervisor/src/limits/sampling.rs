//! Adds up the job's process tree from procfs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::unistd::Pid;
use procfs::process::{MMapPath, MemoryMaps, Process, Status, all_processes_with_root};
use procfs::{FromBufRead, SharedMemorySegments};

use crate::family;
use crate::spawner::{self, Enclosure};

pub struct Sampler {
    /// The sandbox's own process table. In place there is none, and the tree is walked from the init.
    proc: Option<OwnedFd>,
    init: i32,
    /// The filesystem of the job's private folders, and what it held for others at the start.
    private: OwnedFd,
    not_the_jobs: u64,
    shared_segments: Option<File>,
    /// Each live process's own CPU ticks, by id and start time, and the sum for those that have gone.
    ticks: HashMap<(i32, u64), u64>,
    ticks_of_the_gone: u64,
    has_ended: bool,
}

#[derive(Default)]
pub struct Sample {
    pub tasks: u64,
    pub cpu_time_ms: u64,
    pub memory_bytes: u64,
}

/// Private memory, and memory that is backed by tmpfs or shared.
#[derive(Default)]
struct Memory {
    private: u64,
    shared: u64,
}

impl Memory {
    fn add(&mut self, part: Option<Self>) {
        let Self { private, shared } = part.unwrap_or_default();
        (self.private, self.shared) = (self.private + private, self.shared + shared);
    }
}

impl Sampler {
    pub fn new(init: &spawner::Process, mut handles: impl Iterator<Item = OwnedFd>) -> io::Result<Self> {
        let in_place = init.enclosure == Enclosure::InPlace;
        let mut next = || handles.next().ok_or_else(|| io::Error::other("the sandbox sent no procfs"));
        let proc = (!in_place).then(&mut next).transpose()?;
        let private = next()?;
        Ok(Self {
            proc,
            init: if in_place { init.pid.as_raw() } else { 1 },
            not_the_jobs: if in_place { bytes_in_memory(&private)? } else { 0 },
            private,
            shared_segments: handles.next().map(File::from),
            ticks: HashMap::new(),
            ticks_of_the_gone: 0,
            has_ended: false,
        })
    }

    /// The init's own report has the time of all that it reaped.
    pub fn note_the_end(&mut self) {
        self.has_ended = true;
    }

    /// Memory is measured only against a limit.
    pub fn sample(&mut self, memory_limit: Option<u64>) -> io::Result<Sample> {
        let mut sample = Sample::default();
        let (mut ticks, mut reaped_ticks) = (HashMap::new(), 0);
        let (mut held, mut mappings) = (Memory::default(), HashMap::new());
        for process in self.processes()? {
            // It may have gone since the listing.
            let Ok(stat) = process.stat() else { continue };
            reaped_ticks += (stat.cutime + stat.cstime) as u64;
            if process.pid != self.init {
                sample.tasks += stat.num_threads as u64;
                ticks.insert((process.pid, stat.starttime), stat.utime + stat.stime);
                if let Some((thread, status)) = memory_limit.and_then(|_| living_thread(&process)) {
                    held.add(resident(&status));
                    note_shared_mappings(family::read(&process, &format!("{thread}/maps")), &mut mappings);
                }
            }
        }
        self.ticks_of_the_gone +=
            self.ticks.iter().filter(|(id, _)| !ticks.contains_key(id)).map(|(_, ticks)| ticks).sum::<u64>();
        self.ticks = ticks;
        // The kernel forgets the time of a child that nobody waits for, and we miss the briefest.
        let total = self.ticks.values().sum::<u64>() + reaped_ticks.max(self.ticks_of_the_gone);
        sample.cpu_time_ms = total * 1000 / procfs::ticks_per_second();

        if let Some(limit) = memory_limit {
            let stored = self.stored_bytes()? + mappings.values().sum::<u64>();
            // Mapped files of the tmpfs would otherwise count twice.
            let total = |Memory { private, shared }| private + shared.max(stored);
            sample.memory_bytes = total(held);
            if sample.memory_bytes > limit {
                // Forked processes share pages. Dividing those up is slow, so it waits until it matters.
                let mut divided = Memory::default();
                for process in self.processes()?.filter(|process| process.pid != self.init) {
                    divided.add(proportional(&process));
                }
                sample.memory_bytes = total(divided);
            }
        }
        Ok(sample)
    }

    fn processes(&self) -> io::Result<Box<dyn Iterator<Item = Process>>> {
        if self.has_ended {
            return Ok(Box::new(std::iter::empty()));
        }
        let Some(proc) = &self.proc else {
            return Ok(Box::new(family::with_descendants(Pid::from_raw(self.init))));
        };
        let all = all_processes_with_root(format!("/proc/self/fd/{}/", proc.as_raw_fd()));
        Ok(Box::new(all.map_err(io::Error::other)?.flatten()))
    }

    /// Memory that needs no process to hold it: the tmpfs and System V segments.
    fn stored_bytes(&mut self) -> io::Result<u64> {
        let mut bytes = bytes_in_memory(&self.private)?.saturating_sub(self.not_the_jobs);
        if let Some(file) = &mut self.shared_segments {
            file.rewind()?;
            let SharedMemorySegments(segments) =
                FromBufRead::from_buf_read(BufReader::new(file)).map_err(io::Error::other)?;
            bytes += segments.iter().map(|segment| segment.rss + segment.swap).sum::<u64>();
        }
        Ok(bytes)
    }
}

/// Shared anonymous mappings, by inode and at their full size: their pages stay in memory when no
/// process has them resident, and procfs does not say how many there are.
fn note_shared_mappings(maps: Option<MemoryMaps>, sizes: &mut HashMap<u64, u64>) {
    for map in maps.into_iter().flatten() {
        if matches!(&map.pathname, MMapPath::Path(path) if path.as_os_str() == "/dev/zero (deleted)") {
            let size = sizes.entry(map.inode).or_insert(0);
            *size = (map.offset + map.address.1 - map.address.0).max(*size);
        }
    }
}

fn bytes_in_memory(folder: &OwnedFd) -> io::Result<u64> {
    let filesystem = fstatfs(folder)?;
    let used = (filesystem.blocks() - filesystem.blocks_free()) * filesystem.block_size() as u64;
    Ok(if filesystem.filesystem_type() == TMPFS_MAGIC { used } else { 0 })
}

/// The folder and the status of a thread that shows the process's memory, as a main thread that has
/// exited does not.
fn living_thread(process: &Process) -> Option<(String, Status)> {
    let with_memory = |folder: String| {
        let status: Status = family::read(process, &format!("{folder}/status"))?;
        status.rssanon.map(|_| (folder, status))
    };
    let others =
        || process.tasks().ok()?.flatten().find_map(|task| with_memory(format!("task/{}", task.tid)));
    with_memory(".".into()).or_else(others)
}

fn resident(status: &Status) -> Option<Memory> {
    let private = status.rssanon? + status.vmswap.unwrap_or(0) + status.vmpte.unwrap_or(0);
    Some(Memory { private: private * 1024, shared: status.rssshmem? * 1024 })
}

fn proportional(process: &Process) -> Option<Memory> {
    let (_, status) = living_thread(process)?;
    let divided = || {
        let rollup = process.smaps_rollup().ok()?.memory_map_rollup.into_iter().next()?.extension.map;
        Some(Memory {
            private: rollup.get("Pss_Anon")? + rollup.get("SwapPss")? + status.vmpte? * 1024,
            shared: *rollup.get("Pss_Shmem")?,
        })
    };
    divided().or_else(|| resident(&status))
}
