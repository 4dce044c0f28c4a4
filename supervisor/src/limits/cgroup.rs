//! Cgroups for one job, made only beneath the caller's own and removed afterwards.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::fs::{Access, AtFlags, CWD, accessat};

use super::{Usage, delegation};
use crate::Mechanism::{self, CgroupV1, CgroupV2};

const HIERARCHIES: &str = "/sys/fs/cgroup";
const PREFIX: &str = "th-job-";
/// The job confines itself within its cgroup, and that must fit. No charge that kills is larger.
const LEAST_MEMORY: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub enum Controller {
    Memory(u64),
    Processes(u64),
    CpuTime,
}

#[derive(Default)]
pub struct Cgroups {
    groups: Vec<Group>,
    /// Each controller in use, with its version and folder.
    meters: Vec<(Controller, Mechanism, PathBuf)>,
}

struct Group {
    folder: PathBuf,
    /// Writing `0` here moves the writer in.
    entrance: Option<OwnedFd>,
}

impl Cgroups {
    /// Puts the job under `controller`, if the caller has a cgroup in which that can be done.
    pub fn add(&mut self, controller: Controller) -> Option<Mechanism> {
        // Held throughout, or another thread could move the caller while this one looks for it.
        static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let mut swept = SWEPT.lock().unwrap_or_else(PoisonError::into_inner);
        let (version, own) = callers_cgroup(controller)?;
        // Every v2 group counts CPU time, with no controller.
        if version == CgroupV2 && !matches!(controller, Controller::CpuTime) {
            delegation::enable(&own, controller.name()).ok()?;
        }
        let known = self.groups.iter().position(|group| group.folder.parent() == Some(&own));
        let index = match known {
            Some(index) => index,
            None => {
                if swept.insert(own.clone()) {
                    remove_abandoned(&own);
                }
                self.groups.push(Group::make(&own, version).ok()?);
                self.groups.len() - 1
            }
        };
        let folder = self.groups[index].folder.clone();
        configure(&folder, controller, version).ok()?;
        self.meters.push((controller, version, folder));
        Some(version)
    }

    pub fn take_entrances(&mut self) -> Vec<OwnedFd> {
        self.groups.iter_mut().filter_map(|group| group.entrance.take()).collect()
    }

    pub fn read(&self, usage: &mut Usage) -> io::Result<()> {
        for (controller, version, folder) in &self.meters {
            let number = |file, key| number(&folder.join(file), key);
            // The counts of kills and refusals include those for a limit above the job's. The peak tells whose.
            match (*controller, version) {
                (Controller::Memory(limit), _) => {
                    let [events, peak] = match version {
                        CgroupV1 => ["memory.oom_control", "memory.max_usage_in_bytes"],
                        _ => ["memory.events", "memory.peak"],
                    };
                    let (killed, peak) = (number(events, "oom_kill ")? > 0, number(peak, "")?);
                    usage.peak_memory_bytes = peak;
                    usage.out_of_memory = if limit < LEAST_MEMORY {
                        peak > limit
                    } else {
                        killed && peak + LEAST_MEMORY > limit
                    };
                    if killed && !usage.out_of_memory {
                        usage.fault = Some("the host, or the cgroup that th is in, ran out of memory before the job reached its limit. Give th more".to_owned());
                    }
                }
                (Controller::Processes(limit), _) => {
                    // Before Linux 6.1 there is no peak.
                    usage.refused_a_process = number("pids.events", "max ")? > 0
                        && number("pids.peak", "").unwrap_or(limit) >= limit
                }
                (Controller::CpuTime, CgroupV1) => {
                    usage.cpu_time_ms = number("cpuacct.usage", "")? / 1_000_000
                }
                (Controller::CpuTime, _) => usage.cpu_time_ms = number("cpu.stat", "usage_usec ")? / 1000,
            }
        }
        Ok(())
    }
}

impl Controller {
    fn name(self) -> &'static str {
        match self {
            Self::Memory(_) => "memory",
            Self::Processes(_) => "pids",
            Self::CpuTime => "cpuacct",
        }
    }
}

fn callers_cgroup(controller: Controller) -> Option<(Mechanism, PathBuf)> {
    let name = controller.name();
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let memberships = || memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let (version, folder) =
        match memberships().find(|(controllers, _)| controllers.split(',').any(|one| one == name)) {
            Some((_, path)) => (CgroupV1, Path::new(HIERARCHIES).join(name).join(path)),
            None => (
                CgroupV2,
                Path::new(HIERARCHIES).join(memberships().find(|(controllers, _)| controllers.is_empty())?.1),
            ),
        };
    let origin = delegation::origin(&folder);
    // Most callers have no say here, and the list of members can be long.
    accessat(CWD, origin, Access::WRITE_OK, AtFlags::EACCESS).ok()?;
    // A container can show another part of the hierarchy at this path.
    let (members, pid) = (fs::read_to_string(folder.join("cgroup.procs")).ok()?, std::process::id());
    members.lines().any(|member| member.parse() == Ok(pid)).then(|| (version, origin.to_owned()))
}

fn configure(folder: &Path, controller: Controller, version: Mechanism) -> io::Result<()> {
    let set = |file, value: u64| {
        File::options().write(true).open(folder.join(file))?.write_all(value.to_string().as_bytes())
    };
    // Without swap accounting the file is absent.
    let set_swap = |file, value| if folder.join(file).try_exists()? { set(file, value) } else { Ok(()) };
    match (controller, version) {
        (Controller::Memory(bytes), CgroupV1) => {
            set("memory.limit_in_bytes", bytes.max(LEAST_MEMORY))?;
            // Both are inherited. With the killer off, a job would wait at its limit for ever.
            set("memory.oom_control", 0).and(set("memory.swappiness", 0))?;
            set_swap("memory.memsw.limit_in_bytes", bytes.max(LEAST_MEMORY))
        }
        (Controller::Memory(bytes), _) => {
            // Before Linux 5.19 there is no peak, so memory is sampled.
            number(&folder.join("memory.peak"), "")?;
            set("memory.max", bytes.max(LEAST_MEMORY)).and(set_swap("memory.swap.max", 0))
        }
        (Controller::Processes(count), _) => set("pids.max", count),
        (Controller::CpuTime, _) => Ok(()),
    }
}

fn number(file: &Path, key: &str) -> io::Result<u64> {
    let text = fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
    value.ok_or_else(|| io::Error::other(format!("{} lacks {key:?}", file.display())))
}

impl Group {
    fn make(own: &Path, version: Mechanism) -> io::Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let folder =
            own.join(format!("{PREFIX}{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed)));
        if version == CgroupV2 {
            // A move between two groups takes the right to write this file of the group above both.
            File::options().write(true).open(own.join("cgroup.procs"))?;
        }
        fs::create_dir(&folder)?;
        let mut group = Self { folder, entrance: None };
        // In v1 a lone thread moves itself through `tasks` without the kernel's global lock.
        let entrance = group.folder.join(if version == CgroupV1 { "tasks" } else { "cgroup.procs" });
        group.entrance = Some(File::options().write(true).open(entrance)?.into());
        Ok(group)
    }
}

/// A killed supervisor leaves its cgroups, empty. The kernel refuses to remove one that is in use.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
        if owner.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // A job that was never released is still on its way out.
        for _ in 0..1000 {
            match fs::remove_dir(&self.folder) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                _ => break,
            }
        }
    }
}
