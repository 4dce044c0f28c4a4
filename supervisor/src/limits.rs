//! Bounds the job's whole process tree: with cgroups where the caller has them, else by sampling.

mod cgroup;
mod delegation;
mod sampling;

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use th_policy::Limits;

use self::cgroup::{Cgroups, Controller};
use self::sampling::Sampler;
use crate::blueprint::Parcel;
use crate::identity::Identity;
use crate::protocol::Slot;
use crate::spawner::{Enclosure, Process};
use crate::{Mechanism, Mechanisms};

const INTERVAL: Duration = Duration::from_millis(10);
/// Sampling a large tree may take at most one part in this many of the supervisor's time.
const SAMPLING_SHARE: u32 = 5;
/// The private tmpfs is a little larger than the limit, so that filling it is seen to pass that.
const TMPFS_MARGIN: u64 = 1 << 20;

#[derive(Default)]
pub struct Usage {
    pub cpu_time_ms: u64,
    pub peak_memory_bytes: u64,
    pub out_of_memory: bool,
    /// The kernel held the job at its process limit.
    pub refused_a_process: bool,
    /// The job passed its process limit, which the kernel could not hold it to.
    pub too_many_processes: bool,
    /// A limit can no longer be enforced.
    pub fault: Option<String>,
}

pub struct Meter {
    limits: Limits,
    mechanisms: Mechanisms,
    cgroups: Cgroups,
    sampler: Option<Sampler>,
    due: Option<Instant>,
    usage: Usage,
}

pub fn private_bytes(limits: &Limits) -> Option<u64> {
    limits.memory_bytes.map(|bytes| bytes + TMPFS_MARGIN)
}

impl Meter {
    /// Also returns the files through which the job joins its cgroups.
    pub fn new(
        limits: &Limits,
        identity: Identity,
        enclosure: Enclosure,
        parcel: &mut Parcel,
    ) -> (Self, Vec<Slot>) {
        let mut cgroups = Cgroups::default();
        let mut choose = |controller, fallback| cgroups.add(controller).unwrap_or(fallback);
        // The kernel exempts root's id from `RLIMIT_NPROC`, and in place it would count strangers.
        let in_place = enclosure == Enclosure::InPlace;
        let (exempt, asked) = (identity == Identity::Root || in_place, limits.max_processes.is_some());
        let for_processes = if exempt { Mechanism::Sampling } else { Mechanism::Rlimit };
        let mechanisms = Mechanisms {
            memory: limits.memory_bytes.map(|bytes| choose(Controller::Memory(bytes), Mechanism::Sampling)),
            cpu_time: limits.cpu_time_ms.map(|_| choose(Controller::CpuTime, Mechanism::Sampling)),
            processes: Some(if exempt || asked {
                choose(Controller::Processes(limits.processes()), for_processes)
            } else {
                for_processes
            }),
        };
        let slots = cgroups.take_entrances().into_iter().map(|entrance| parcel.add(entrance)).collect();
        (
            Self { limits: *limits, mechanisms, cgroups, sampler: None, due: None, usage: Usage::default() },
            slots,
        )
    }

    pub fn mechanisms(&self) -> Mechanisms {
        self.mechanisms
    }

    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    pub fn samples_memory(&self) -> bool {
        self.mechanisms.memory == Some(Mechanism::Sampling)
    }

    /// The rlimit says nothing when it is hit, so one that was asked for is sampled too.
    pub fn samples(&self) -> bool {
        let Mechanisms { memory, cpu_time, processes } = self.mechanisms;
        [memory, cpu_time, processes].contains(&Some(Mechanism::Sampling))
            || (processes == Some(Mechanism::Rlimit) && self.limits.max_processes.is_some())
    }

    /// The kernel tries the rlimit first, and a cgroup does not count the rlimit's refusals.
    pub fn process_rlimit(&self) -> u64 {
        let in_cgroup = matches!(self.mechanisms.processes, Some(Mechanism::CgroupV1 | Mechanism::CgroupV2));
        self.limits.processes() + u64::from(in_cgroup)
    }

    pub fn take_handles(&mut self, init: &Process, handles: impl Iterator<Item = OwnedFd>) -> io::Result<()> {
        self.sampler = self.samples().then(|| Sampler::new(init, handles)).transpose()?;
        Ok(())
    }

    pub fn time_to_sample(&mut self) -> Option<Duration> {
        let watches =
            self.sampler.is_some() || self.limits.memory_bytes.is_some() || self.limits.cpu_time_ms.is_some();
        let now = Instant::now();
        watches.then(|| self.due.get_or_insert(now + INTERVAL).saturating_duration_since(now))
    }

    pub fn sample_if_due(&mut self) {
        let start = Instant::now();
        if self.due.is_some_and(|due| due <= start) {
            self.sample_now();
            self.due =
                Some(Instant::now() + INTERVAL.max(start.elapsed() * SAMPLING_SHARE).min(INTERVAL * 20));
        }
    }

    /// No process is left, so only cgroups and stored files have something to tell.
    pub fn sample_the_end(&mut self, reaped_ms: u64) {
        self.sampler.iter_mut().for_each(Sampler::note_the_end);
        self.sample_now();
        self.usage.cpu_time_ms = self.usage.cpu_time_ms.max(reaped_ms);
    }

    fn sample_now(&mut self) {
        if let Err(error) = self.sample() {
            self.usage.fault = Some(format!("cannot measure the job against its limits: {error}"));
        }
    }

    fn sample(&mut self) -> io::Result<()> {
        self.cgroups.read(&mut self.usage)?;
        let memory_limit = self.limits.memory_bytes.filter(|_| self.samples_memory());
        let Some(sampler) = &mut self.sampler else { return Ok(()) };
        let (sample, usage) = (sampler.sample(memory_limit)?, &mut self.usage);
        usage.cpu_time_ms = usage.cpu_time_ms.max(sample.cpu_time_ms);
        if let Some(limit) = memory_limit {
            usage.peak_memory_bytes = usage.peak_memory_bytes.max(sample.memory_bytes);
            usage.out_of_memory |= sample.memory_bytes > limit;
        }
        match self.mechanisms.processes {
            Some(Mechanism::Sampling) => usage.too_many_processes |= sample.tasks > self.limits.processes(),
            Some(Mechanism::Rlimit) => usage.refused_a_process |= sample.tasks >= self.limits.processes(),
            _ => {}
        }
        Ok(())
    }
}
