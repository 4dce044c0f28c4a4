//! Tries the whole set-up on this host, and says what works, what does not, and the fix.

pub mod apparmor;

use std::path::Path;

use nix::unistd::AccessFlags;
use serde::Serialize;
use th_policy::{Host, Limits, Policy, Request, Site, View};
use th_probes::{Boundary, NetworkAccess, Provider};

use crate::blueprint::Parcel;
use crate::failure::{During, Failure, Refusal, Setback, Stage};
use crate::identity::Identity;
use crate::limits::Meter;
use crate::obstacle::{Cause, Obstacle};
use crate::sandbox::Sandbox;
use crate::spawner::Enclosure;
use crate::{Blank, Mechanism, Spawner, Wiring, providers, sys};

/// The set-up of the namespaces provider, in order: each step's name and what it shows.
const SET_UP: [(&str, &str); 6] = [
    ("namespaces", "user, mount, pid, ipc, uts and cgroup namespaces can be made"),
    ("network", "a network namespace can be made, and its loopback raised"),
    ("user", "the job's user can be mapped"),
    ("mounts", "a root can be mounted"),
    ("proc", "a fresh /proc can be mounted"),
    ("confinement", "the job gets its grants, drops its privileges and installs its filter"),
];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Examination {
    pub kernel: String,
    pub landlock_abi: Option<u32>,
    pub steps: Vec<Step>,
    /// What `th run` uses here. `None` when it refuses.
    pub provider: Option<Provider>,
    pub network_access: NetworkAccess,
    /// When it refuses: whether `--allow-degraded` would run the job.
    pub can_degrade: bool,
    /// For that provider, or else for a degraded run.
    pub unenforced: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub name: &'static str,
    pub status: Health,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Ok,
    /// It works, in a lesser way.
    Limited,
    Failed,
    NotTried,
}

/// Builds and measures sandboxes that run nothing, and leaves nothing behind.
pub fn examine(spawner: &Spawner, host: &Host) -> Result<Examination, th_policy::Error> {
    // With a waiver the set-up goes on past a failed check, so one fault does not mask the next.
    let policy = Policy { allow_degraded: true, ..Policy::default() };
    let request = Request { policy, ..Request::default() };
    let view = View::resolve(&Request { site: Site::Bare, ..request.clone() }, host)?;
    let limits = Limits::default();
    let measure = |built: Result<Sandbox, Setback>| Ok(built?.attested()?.measure()?);

    let mut measured = measure(Blank::start(spawner).in_namespaces(&view, &limits, Wiring::Captured));
    let mut steps = set_up_steps(measured.as_ref().err());
    let landlock_abi = sys::landlock_abi().during(Stage::Landlock);
    steps.push(landlock_step(&landlock_abi));
    steps.push(match &measured {
        Ok(_) => attestation_step("attestation", &measured),
        Err(Setback::Failed(failure)) if providers::forbids_namespaces(failure) => {
            measured = measure(providers::in_place(spawner, &view, &limits, Wiring::Captured));
            attestation_step("in-place", &measured)
        }
        Err(_) => Step::not_tried("attestation"),
    });
    // What a workspace holds can refuse a run that the host allows. The home folder is never one.
    let workspace = View::resolve(&request, host);
    if measured.is_ok() && !matches!(workspace, Err(th_policy::Error::ImplicitWorkspace(_))) {
        let built = workspace
            .map_err(|error| Refusal::new(error.to_string()))
            .and_then(|view| Blank::start(spawner).build(&view, &limits, Wiring::Captured));
        measured = built.and_then(Sandbox::measure).map_err(Setback::from);
        let works = || Step::new("workspace", Health::Ok, "a sandbox can be built around this folder");
        steps.push(measured.as_ref().map_or_else(|setback| Step::failed("workspace", setback), |_| works()));
    }
    let state = state_step(&host.state);
    let can_record = state.status == Health::Ok;
    steps.extend([state, cgroup_step()]);

    let boundary = measured.ok().filter(|_| can_record);
    let provider = boundary.as_ref().filter(|boundary| boundary.network_access() == NetworkAccess::None);
    let provider = provider.map(|boundary| boundary.provider);
    if provider == Some(Provider::Container) {
        // That is how a container is meant to be.
        steps.retain(|step| step.status != Health::NotTried);
        for step in steps.iter_mut().filter(|step| step.cause == Some(Cause::ContainerProfile)) {
            (step.status, step.fix) = (Health::Limited, None);
        }
    }
    Ok(Examination {
        kernel: nix::sys::utsname::uname().map_or_default(|name| name.release().display().to_string()),
        landlock_abi: landlock_abi.ok(),
        steps,
        provider,
        network_access: boundary.as_ref().map_or(NetworkAccess::Unknown, Boundary::network_access),
        can_degrade: provider.is_none() && boundary.is_some(),
        unenforced: boundary.map_or_default(|boundary| boundary.unenforced),
    })
}

impl Step {
    fn new(name: &'static str, status: Health, detail: impl Into<String>) -> Self {
        Self { name, status, detail: detail.into(), cause: None, fix: None }
    }

    fn not_tried(name: &'static str) -> Self {
        Self::new(name, Health::NotTried, "an earlier step failed")
    }

    fn failed(name: &'static str, setback: &Setback) -> Self {
        let (reason, obstacle) = match setback {
            Setback::Failed(failure) => (failure.to_string(), Obstacle::behind(failure)),
            Setback::Refused(refusal) => (refusal.reason.clone(), None),
        };
        let (problem, fix) = reason.rsplit_once(". Fix: ").unzip();
        let step = Self::new(name, Health::Failed, problem.unwrap_or(&reason));
        Self { cause: obstacle.map(|obstacle| obstacle.cause), fix: fix.map(str::to_owned), ..step }
    }
}

fn set_up_steps(setback: Option<&Setback>) -> Vec<Step> {
    let failed_at = match setback {
        None => SET_UP.len(),
        Some(Setback::Failed(Failure { stage, .. })) => match stage {
            Stage::Namespaces => 0,
            Stage::NetworkNamespace | Stage::Loopback => 1,
            Stage::IdMaps => 2,
            Stage::Root => 3,
            Stage::Proc => 4,
            _ => 5,
        },
        Some(Setback::Refused(_)) => 5,
    };
    let step = |(index, (name, shows)): (usize, (&'static str, &str))| match setback {
        _ if index < failed_at => Step::new(name, Health::Ok, shows),
        Some(setback) if index == failed_at => Step::failed(name, setback),
        _ => Step::not_tried(name),
    };
    SET_UP.into_iter().enumerate().map(step).collect()
}

fn landlock_step(abi: &Result<u32, Failure>) -> Step {
    match abi {
        Ok(1) => Step {
            fix: Some("use Linux 5.19 or later".to_owned()),
            ..Step::new("landlock", Health::Limited, "ABI 1: renames between folders fail")
        },
        Ok(abi) => Step::new("landlock", Health::Ok, format!("ABI {abi}")),
        Err(failure) => Step::failed("landlock", &failure.clone().into()),
    }
}

fn attestation_step(name: &'static str, measured: &Result<Boundary, Setback>) -> Step {
    match measured.as_ref().map(Boundary::failures) {
        Ok(None) => Step::new(name, Health::Ok, "every check passes"),
        Ok(Some(failures)) => Step::new(name, Health::Failed, failures),
        Err(setback) => Step::failed(name, setback),
    }
}

/// A run that can store no receipt is refused.
fn state_step(state: &Path) -> Step {
    let nearest = state.ancestors().find(|folder| folder.exists()).unwrap_or(state);
    match nix::unistd::eaccess(&nearest.join("."), AccessFlags::W_OK) {
        Ok(()) => Step::new("state", Health::Ok, format!("receipts can be kept in {state:?}")),
        Err(errno) => Step {
            fix: Some("set TH_STATE_DIR to a folder that you can write".to_owned()),
            ..Step::new("state", Health::Failed, format!("cannot write {nearest:?}: {}", errno.desc()))
        },
    }
}

fn cgroup_step() -> Step {
    let limits = Limits { memory_bytes: Some(1 << 30), ..Limits::default() };
    let (meter, _) = Meter::new(&limits, Identity::Caller, Enclosure::Namespaces, &mut Parcel::default());
    match meter.mechanisms().memory {
        Some(Mechanism::CgroupV2) => Step::new("cgroup", Health::Ok, "cgroup v2 enforces --memory"),
        Some(Mechanism::CgroupV1) => Step::new("cgroup", Health::Ok, "cgroup v1 enforces --memory"),
        _ => Step {
            cause: Some(Cause::NoCgroup),
            fix: Some(
                "for a limit that the kernel enforces, start th with `systemd-run --user --scope -p Delegate=yes`".to_owned(),
            ),
            ..Step::new("cgroup", Health::Limited, "no cgroup is delegated, so limits are sampled and a job can pass one briefly")
        },
    }
}
