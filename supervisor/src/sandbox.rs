//! A sandbox from the supervisor's side, up to the job's release.

use std::ffi::{CString, OsStr};
use std::io::PipeWriter;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, PathBuf};

use nix::sys::stat::fstat;
use nix::sys::statfs::statfs;
use th_policy::filter::{Filter, UnixSockets};
use th_policy::syscalls::FILTER_MARKS;
use th_policy::{Access, FileId, Limits, Plan, Reason, View};
use th_probes::{Boundary, Network, Provider, Subject, Watched};

use crate::blueprint::{CANARY, Parcel, Root};
use crate::channel::{Channel, MAX_DESCRIPTORS, Received};
use crate::failure::{During, Failure, Refusal, Stage};
use crate::identity::Identity;
use crate::limits::Meter;
use crate::protocol::{Blueprint, Confinement, Held, Launch, Report};
use crate::running::{Cancel, Running};
use crate::spawner::{Process, Spawner};
use crate::stdio::{Stdio, Wiring};
use crate::{Outcome, sys};

/// Filesystems whose reads and writes reach a server or a program outside, by their magic numbers.
const REMOTE_FILESYSTEMS: [(u32, &str); 10] = [
    (0x6969, "nfs"),
    (0x517b, "smb"),
    (0xff53_4d42, "cifs"),
    (0xfe53_4d42, "smb2"),
    (0x6573_5546, "fuse"),
    (0x0102_1997, "9p"),
    (0x00c3_6400, "ceph"),
    (0x6b41_4653, "afs"),
    (0x5346_414f, "afs"),
    (0x0bd0_0bd0, "lustre"),
];

/// Fresh namespaces with nothing in them yet.
pub struct Blank<'a> {
    spawner: &'a Spawner,
    init: Result<Process, Failure>,
}

/// A sandbox for one job, which is held before `execve`.
pub struct Sandbox {
    init: Process,
    hold: Channel,
    /// The job's end of `hold`.
    held_by: FileId,
    stdio: Stdio,
    meter: Meter,
    channels: Vec<String>,
    is_scratch: bool,
    scratch_workspace: Option<OwnedFd>,
    watched: Option<Watched>,
}

/// What a job gets besides its plan.
#[derive(Default)]
pub struct Job {
    /// For [`Wiring::Captured`].
    pub stdin: Vec<u8>,
    /// New files, by their paths in the working folder.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// For [`Wiring::Captured`]: how many bytes of each stream to keep, half head and half tail.
    pub keep: usize,
    pub cancel: Option<Cancel>,
}

impl<'a> Blank<'a> {
    /// Returns at once. The kernel's work on the namespaces overlaps with whatever the caller does next.
    pub fn start(spawner: &'a Spawner) -> Self {
        Self { spawner, init: spawner.spawn() }
    }

    /// Has the init build `view`, and returns while it does. Of `limits`, those on memory, CPU time
    /// and processes are fixed here.
    pub fn build(self, view: &View, limits: &Limits, wiring: Wiring) -> Result<Sandbox, Refusal> {
        let mut init = self.init?;
        let mut candidates = Identity::candidates(view).into_iter().peekable();
        while let Some(identity) = candidates.next() {
            let mut parcel = Parcel::default();
            let mapping =
                identity.map(init.pid, view).and_then(|()| identity.mapping(init.pid)).during(Stage::IdMaps);
            match mapping.and_then(|mapping| Root::draw(view, identity, mapping, &mut parcel)) {
                Ok(root) => {
                    return Sandbox::send(init, Drawing { view, identity, root, parcel }, limits, wiring);
                }
                Err(failure) => {
                    let failure = own_account(&init).unwrap_or(failure);
                    if failure.stage != Stage::IdMaps || candidates.peek().is_none() {
                        return Err(failure.into());
                    }
                }
            }
            // A namespace's ids can be mapped only once.
            init = self.spawner.spawn()?;
        }
        Err(Refusal::new("there is no user to run the job as"))
    }
}

struct Drawing<'a> {
    view: &'a View,
    identity: Identity,
    root: Root,
    parcel: Parcel,
}

/// Why the init gave up, if it did before it needed a blueprint. That is the cause of whatever failed next.
fn own_account(init: &Process) -> Option<Failure> {
    match init.channel.receive().ok()?.message {
        Report::Failed(failure) => Some(failure),
        _ => None,
    }
}

impl Sandbox {
    fn send(init: Process, drawing: Drawing, limits: &Limits, wiring: Wiring) -> Result<Self, Refusal> {
        let Drawing { view, identity, root, mut parcel } = drawing;
        let abi = sys::landlock_abi().during(Stage::Landlock)?;
        let (stdio, slots) = Stdio::new(wiring, identity, &mut parcel).during(Stage::Stdio)?;
        let (meter, cgroups) = Meter::new(limits, identity, &mut parcel);
        let (hold, jobs_end) = Channel::pair().during(Stage::Channel)?;
        hold.identify_senders().during(Stage::Channel)?;
        let held_by = fstat(&jobs_end).during(Stage::Channel)?.into();

        let random = getrandom::u32().map_err(std::io::Error::other).during(Stage::Seccomp)?;
        let filter = Filter {
            mark: FILTER_MARKS.start + (random % FILTER_MARKS.len() as u32) as i32,
            unix_sockets: if abi >= 9 { UnixSockets::Any } else { UnixSockets::Pairs },
            loopback: true,
            ipc: true,
            memory_files: !meter.samples_memory(),
            announce_renames: view
                .grants
                .iter()
                .any(|grant| grant.reason == Reason::Workspace && grant.access == Access::Discarded),
            init: 1,
        };
        let blueprint = Blueprint {
            uid: view.user.uid,
            gid: view.user.gid,
            drop_groups: identity.is_borrowed(),
            private_bytes: meter.private_bytes(),
            steps: root.steps,
            guarded: root.guarded,
            reserved: view.reserved.iter().map(Into::into).collect(),
            sampled: meter.samples(),
            job: Confinement {
                hold: parcel.add(jobs_end.into()),
                stdio: slots,
                foreground: stdio.starts_in_foreground(),
                cgroups,
                max_processes: limits.processes(),
                rules: root.rules,
                canary: CANARY.into(),
                filter,
            },
        };
        if parcel.0.len() > MAX_DESCRIPTORS {
            return Err(Refusal::new(
                "as root, the limit is 240 separate grants. Grant their parent folders instead",
            ));
        }
        let descriptors: Vec<_> = parcel.0.iter().map(AsFd::as_fd).collect();
        let sent = init.channel.send(&blueprint, &descriptors).during(Stage::Channel);
        sent.map_err(|failure| own_account(&init).unwrap_or(failure))?;
        Ok(Self {
            init,
            hold,
            held_by,
            stdio,
            meter,
            channels: remote_grants(view),
            is_scratch: filter.announce_renames,
            scratch_workspace: None,
            watched: None,
        })
    }

    /// Waits until the job is held, reads it and judges the readings. Its network is watched from
    /// here on, so this can be done long before [`Self::run`], which otherwise does it.
    pub fn attest(&mut self) -> Result<(), Refusal> {
        if self.watched.is_some() {
            return Ok(());
        }
        let sockets: [OwnedFd; 2] = self
            .expect_report()?
            .try_into()
            .map_err(|_| Refusal::new("the sandbox sent no netlink sockets"))?;
        let [first, second] = sockets
            .each_ref()
            .map(|socket| Some(fstat(sys::namespace_of(socket.as_fd()).ok()?).ok()?.st_ino));
        let network = Network::read(sockets);

        let mut handed = self.expect_report()?.into_iter();
        self.stdio.take_terminal(&mut handed).during(Stage::Terminal)?;
        self.scratch_workspace = self.is_scratch.then(|| handed.next()).flatten();
        self.meter.take_handles(handed).during(Stage::Proc)?;
        let Received { message, sender, .. } = self.hold.receive::<Held>().during(Stage::Channel)?;
        let subject = Subject {
            provider: Provider::Namespaces,
            canaries: message?,
            pid: sender.ok_or_else(|| Refusal::new("the kernel did not name the held job"))?,
            network,
            sockets_namespace: first.filter(|_| first == second),
            stdio: self.stdio.jobs_ends(),
            hold: self.held_by,
            unenforced: Vec::new(),
            channels: std::mem::take(&mut self.channels),
        };
        let attested = th_probes::attest(subject).map_err(|unattested| refuse(unattested.into_boundary()))?;
        self.watched = Some(Watched::Attested(attested));
        Ok(())
    }

    /// Under `--scratch`, the folder that the job sees as its workspace, without the covers on its
    /// hidden files. It stays readable after the run.
    pub fn take_scratch_workspace(&mut self) -> Result<Option<OwnedFd>, Refusal> {
        self.attest().map(|()| self.scratch_workspace.take())
    }

    /// The writing end of a captured job's stdin, for a caller that has the input only after the
    /// release. [`Job::stdin`] is then not used.
    pub fn take_stdin(&mut self) -> Option<PipeWriter> {
        self.stdio.take_stdin().map(PipeWriter::from)
    }

    fn expect_report(&self) -> Result<Vec<OwnedFd>, Failure> {
        match self.init.channel.receive().during(Stage::Channel)? {
            Received { message: Report::Failed(failure), .. } => Err(failure),
            Received { descriptors, .. } => Ok(descriptors),
        }
    }

    fn into_watched(mut self) -> Result<(Self, Watched), Refusal> {
        self.attest()?;
        let mut watched = self.watched.take().ok_or_else(|| Refusal::new("the sandbox was not attested"))?;
        if !watched.still_holds() {
            return Err(refuse(watched.conclude()));
        }
        Ok((self, watched))
    }

    /// Attests the sandbox, and ends it without running anything.
    pub fn measure(self) -> Result<Boundary, Refusal> {
        self.into_watched().map(|(_, watched)| watched.conclude())
    }

    /// Attests the sandbox, releases the job, and returns when none of its processes is left.
    pub fn run(self, plan: &Plan, job: Job) -> Result<Outcome, Refusal> {
        let launch = launch(plan, job.files)?;
        let (Self { init, hold, stdio, meter, .. }, watched) = self.into_watched()?;
        let streams =
            stdio.connect(job.stdin, job.keep, plan.limits.max_output_bytes).during(Stage::Stdio)?;
        Running { init, watched, streams, meter, limits: plan.limits, cancel: job.cancel }
            .release(hold, &launch)
    }
}

fn refuse(boundary: Boundary) -> Refusal {
    Refusal {
        reason: boundary.failures().unwrap_or_default(),
        exit_code: 125,
        boundary: Some(Box::new(boundary)),
    }
}

fn launch(plan: &Plan, files: Vec<(PathBuf, Vec<u8>)>) -> Result<Launch, Refusal> {
    let stays_inside = |path: &PathBuf| {
        path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    if let Some((path, _)) = files.iter().find(|(path, _)| !stays_inside(path)) {
        return Err(Refusal::new(format!(
            "the supplied file {path:?} leaves the working folder. Use a relative path without `..`"
        )));
    }
    let text = |parts: &[&OsStr]| {
        let bytes = parts.iter().flat_map(|part| part.as_bytes()).copied().collect::<Vec<_>>();
        CString::new(bytes).map_err(|_| Refusal::new(th_policy::Error::NulByte.to_string()))
    };
    Ok(Launch {
        program: text(&[plan.command.program.as_os_str()])?,
        argv: plan.command.argv.iter().map(|argument| text(&[argument])).collect::<Result<_, _>>()?,
        environment: plan
            .environment
            .variables
            .iter()
            .map(|(name, value)| text(&[name, "=".as_ref(), value]))
            .collect::<Result<_, _>>()?,
        working_directory: (&plan.command.working_directory).into(),
        files: files.into_iter().map(|(path, contents)| ((&path).into(), contents)).collect(),
    })
}

fn remote_grants(view: &View) -> Vec<String> {
    let granted = view.grants.iter().filter(|grant| {
        grant.access != Access::Hidden && !matches!(grant.reason, Reason::Protected | Reason::Pinned)
    });
    let remote = |path: &PathBuf| {
        let magic = statfs(path).ok()?.filesystem_type().0 as u32;
        let (_, name) = REMOTE_FILESYSTEMS.iter().find(|(known, _)| *known == magic)?;
        Some(format!("{} is on {name}", path.display()))
    };
    granted.filter_map(|grant| remote(&grant.path)).collect()
}
