//! From readings to a verdict. The types here fix the order: read, judge, watch, conclude.

use std::os::fd::{AsFd, BorrowedFd};

use serde::{Deserialize, Serialize};
use th_policy::FileId;

use crate::judge::{Check, NetworkAccess, judge};
use crate::process::{Process, Supervisor};
use crate::readings::*;
use crate::{Network, container, listeners};

/// A boundary as a receipt records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boundary {
    pub provider: Provider,
    pub readings: Readings,
    pub checks: Vec<Check>,
    /// Rules of the policy that this host could not enforce.
    pub unenforced: Vec<String>,
    /// Ways in and out that exist by design, besides stdio and local files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<String>,
}

impl Boundary {
    /// Judges the readings again: the stored checks are not trusted.
    pub fn network_access(&self) -> NetworkAccess {
        NetworkAccess::earned(self.provider, &self.readings)
    }

    /// Each failed check with its cause and fix, or nothing when all pass.
    pub fn failures(&self) -> Option<String> {
        let failed = self.checks.iter().filter(|check| !check.passed);
        let mut lines: Vec<_> = failed
            .map(|Check { id, detail, .. }| {
                format!("check \"{}\" failed: {detail}. Fix: {}", id.title(), id.fix())
            })
            .collect();
        lines.extend(self.readings.errors.iter().cloned());
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

/// A job that is confined and held before `execve`.
pub struct Subject<'a> {
    pub provider: Provider,
    pub pid: i32,
    pub network: Network,
    pub supervisor: std::io::Result<Supervisor>,
    /// The network namespace that the kernel names for both netlink sockets.
    pub sockets_namespace: Option<u64>,
    pub canaries: Canaries,
    /// The job's ends of the stdio that the supervisor made.
    pub stdio: &'a [FileId],
    /// The job's end of the socket that holds it.
    pub hold: FileId,
    pub unenforced: Vec<String>,
    pub channels: Vec<String>,
}

/// Reads the held job and applies the attestation rule.
pub fn attest(subject: Subject) -> Result<Attested, Unattested> {
    let Subject { provider, pid, mut network, canaries, unenforced, channels, .. } = subject;
    let readings = &mut network.readings;
    if provider != Provider::Namespaces {
        readings.container = Some(container::markers());
        if canaries.makes_ip_sockets() {
            readings.listeners = readings.note("listeners", listeners::read());
        }
    }
    readings.canaries = Some(canaries);

    let job = readings.note("job in procfs", Process::open(&pid.to_string()));
    let supervisor = readings.note("supervisor in procfs", subject.supervisor);
    if let (Some(job), Some(supervisor)) = (job, supervisor) {
        if let Some(status) = readings.note("job's status", job.status()) {
            readings.privileges = readings.note("capabilities", status.privileges());
            let filters = || Ok(Filters { job: status.filters()?, supervisor: supervisor.filters });
            readings.filters = readings.note("seccomp filters", filters());
        }
        readings.descriptors = readings.note("descriptors", job.descriptors(subject.stdio, subject.hold));
        let namespace = job.namespace(&supervisor, subject.sockets_namespace);
        readings.namespace = readings.note("network namespace", namespace);
    }
    Box::new(Measured { provider, network, unenforced, channels }).verdict()
}

struct Measured {
    provider: Provider,
    network: Network,
    unenforced: Vec<String>,
    channels: Vec<String>,
}

impl Measured {
    fn verdict(mut self: Box<Self>) -> Result<Attested, Unattested> {
        self.network.still_holds();
        match NetworkAccess::earned(self.provider, &self.network.readings) {
            NetworkAccess::None => Ok(Attested(self)),
            NetworkAccess::Unknown => Err(Unattested(self)),
        }
    }

    fn conclude(mut self) -> Boundary {
        self.network.still_holds();
        let Self { provider, network: Network { mut readings, .. }, unenforced, channels } = self;
        if readings.listeners.as_ref().is_some_and(Vec::is_empty) {
            readings.listeners = readings.note("listeners", listeners::read());
        }
        Boundary { provider, checks: judge(provider, &readings), readings, unenforced, channels }
    }
}

/// Every check passed on this very sandbox, and its network is being watched.
pub struct Attested(Box<Measured>);

/// A check failed. The job stays held unless the caller waives the claim.
pub struct Unattested(Box<Measured>);

/// Leave to run without a claim. Its boundary can only say `unknown`.
pub struct Waived(Box<Measured>);

impl Unattested {
    /// A waiver gives up the claim. In place it gives up neither the Landlock rules, which alone keep
    /// the job from the signing key, nor the conditions for sharing loopback.
    pub fn is_waivable(&self) -> bool {
        let Measured { provider, network: Network { readings, .. }, .. } = &*self.0;
        let is_shut_in =
            |canaries: &Canaries| canaries.after_landlock == libc::EACCES && !canaries.makes_ip_sockets();
        *provider == Provider::Namespaces || readings.canaries.as_ref().is_some_and(is_shut_in)
    }

    pub fn waive(mut self) -> Waived {
        let failed =
            judge(self.0.provider, &self.0.network.readings).into_iter().filter(|check| !check.passed);
        self.0.unenforced.extend(failed.map(|check| format!("{}: {}", check.id.name(), check.detail)));
        self.0.provider = Provider::Degraded;
        Waived(self.0)
    }

    pub fn into_boundary(self) -> Boundary {
        self.0.conclude()
    }
}

/// What a job is released with.
pub enum Watched {
    Attested(Attested),
    Waived(Waived),
}

impl Watched {
    /// Readable when [`Self::still_holds`] has something to judge.
    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Attested(Attested(measured)) => measured.network.events.as_ref().map(AsFd::as_fd),
            Self::Waived(_) => None,
        }
    }

    /// False once the network has changed or events were lost: the job must then be killed.
    pub fn still_holds(&mut self) -> bool {
        let Self::Attested(Attested(measured)) = self else { return true };
        measured.network.still_holds()
    }

    /// The job may outlive the watch, so the claim cannot stand.
    pub fn lose_sight(&mut self) {
        let (Self::Attested(Attested(measured)) | Self::Waived(Waived(measured))) = self;
        measured.network.readings.watch.iter_mut().for_each(|watch| watch.lost = true);
    }

    /// Call this after the job's last process is gone.
    pub fn conclude(self) -> Boundary {
        let (Self::Attested(Attested(measured)) | Self::Waived(Waived(measured))) = self;
        measured.conclude()
    }
}

#[cfg(test)]
mod tests;
