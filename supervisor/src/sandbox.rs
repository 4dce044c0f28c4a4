//! A sandbox from the supervisor's side, up to the job's release.

use std::ffi::{CString, OsStr};
use std::io::PipeWriter;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::sys::stat::fstat;

use rtnetlink::LinkUnspec;
use rtnetlink::packet_route::RouteNetlinkMessage;
use rustix::net::{Shutdown, shutdown};
use th_policy::filter::Filter;
use th_policy::syscalls::FILTER_MARKS;
use th_policy::{Access, FileId, Grant, Limits, Plan, View};
use th_probes::netlink::RouteSocket;
use th_probes::{Boundary, Network, Provider, Subject, Supervisor, Watched};

use crate::blueprint::{CANARY, Parcel, Root};
use crate::channel::{Channel, MAX_DESCRIPTORS, Received};
use crate::failure::{During, Failure, Refusal, Setback, Stage};
use crate::identity::Identity;
use crate::in_place::{self, InPlace};
use crate::limits::Meter;
use crate::pool::Builders;
use crate::protocol::{Blueprint, Confinement, Held, Launch, Order, Place, Report, Rights};
use crate::remote::remote_grants;
use crate::running::{Cancel, Running};
use crate::spawner::{Enclosure, Process};
use crate::stdio::{Stdio, Wiring};
use crate::{Outcome, supplied, sys};

const LOOPBACK_INDEX: u32 = 1;

/// A sandbox for one job, which is held before `execve`.
pub struct Sandbox {
    init: Process,
    hold: Channel,
    /// The job's end of `hold`.
    held_by: FileId,
    stdio: Stdio,
    meter: Meter,
    channels: Vec<String>,
    identity: Identity,
    in_place: Option<InPlace>,
    may_degrade: bool,
    is_scratch: bool,
    sweeps: bool,
    scratch_workspace: Option<OwnedFd>,
    watched: Option<Watched>,
    /// The held job, once it is measured.
    job: Option<i32>,
    pub(crate) guarded: Vec<Place>,
    /// To wake one sooner would hold the job up.
    pub(crate) awaits_release: Option<Builders>,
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

pub struct Drawing<'a> {
    pub view: &'a View,
    pub identity: Identity,
    pub root: Root,
    pub parcel: Parcel,
    /// Landlock's, or 0 without it.
    pub abi: u32,
    pub in_place: Option<InPlace>,
}

/// Ends the init, and says why it had given up, if it had. That is the cause of whatever failed next.
pub fn own_account(init: &Process) -> Option<Failure> {
    shutdown(&init.channel, Shutdown::Write).ok()?;
    std::iter::from_fn(|| init.channel.receive().ok()).find_map(|report| match report.message {
        Report::Failed(failure) if failure.stage != Stage::Channel => Some(failure),
        _ => None,
    })
}

impl Sandbox {
    pub(crate) fn send(
        init: Process,
        drawing: Drawing,
        limits: &Limits,
        wiring: Wiring,
    ) -> Result<Self, Setback> {
        let Drawing { view, identity, mut root, parcel: trees, abi, in_place } = drawing;
        let mut parcel = Parcel::default();
        let (stdio, slots) = Stdio::new(wiring, identity, &mut parcel).during(Stage::Stdio)?;
        let (meter, cgroups) = Meter::new(limits, identity, init.enclosure, &mut parcel);
        let (hold, jobs_end) = Channel::pair().during(Stage::Channel)?;
        hold.identify_senders().during(Stage::Channel)?;
        let held_by = fstat(&jobs_end).during(Stage::Channel)?.into();

        let random = u32::from_ne_bytes(th_policy::random());
        let is_scratch = in_place::scratch_workspace(view).is_some();
        let mut filter = Filter {
            mark: FILTER_MARKS.start + (random % FILTER_MARKS.len() as u32) as i32,
            unix_sockets: crate::init::unix_sockets(abi),
            loopback: true,
            ipc: true,
            memory_files: !meter.samples_memory(),
            announce_renames: is_scratch,
            set_id_folders: view.grants.iter().any(is_shared_with_a_group),
            truncation: true,
            init: Some(1),
        };

        if let Some(in_place) = &in_place {
            filter = in_place.narrow(filter, abi);

            // The job's own terminal, alone of all in /dev/pts.
            let terminal = slots.iter().position(Option::is_none);
            root.rules.extend(terminal.map(|fd| ((&format!("/proc/self/fd/{fd}")).into(), Rights::Use)));
        }
        let blueprint = Blueprint {
            private_folder: in_place.as_ref().map(|in_place| (&in_place.private.top).into()),
            steps: root.steps,
            trees: trees.0.len(),
            guarded: root.guarded,
            reserved: view.reserved.iter().map(Into::into).collect(),
            sampled: meter.samples(),
            job: Confinement {
                stdio: slots,
                foreground: stdio.starts_in_foreground(),
                cgroups,
                max_processes: in_place.is_none().then(|| meter.process_rlimit()),
                rules: root.rules,
                planned_rules: root.planned_rules,
                canary: if in_place.is_some() { in_place::CANARY } else { CANARY }.into(),
                filter,
            },
        };
        let descriptors: Vec<_> =
            trees.0.iter().chain(&parcel.0).map(AsFd::as_fd).chain([jobs_end.as_fd()]).collect();
        if descriptors.len() > MAX_DESCRIPTORS {
            return Err(Refusal::new(
                "as root, the limit is 240 separate grants. Grant their parent folders instead",
            )
            .into());
        }
        let sent = init.channel.send(&blueprint, &descriptors).during(Stage::Channel);
        sent.map_err(|failure| own_account(&init).unwrap_or(failure))?;
        let mut channels = remote_grants(view);
        channels.extend(in_place.as_ref().and_then(InPlace::channel));
        Ok(Self {
            init,
            hold,
            held_by,
            stdio,
            meter,
            channels,
            identity,
            in_place,
            may_degrade: view.may_degrade,
            is_scratch,
            sweeps: !view.reserved.is_empty(),
            scratch_workspace: None,
            watched: None,
            job: None,
            guarded: blueprint.guarded,
            awaits_release: None,
        })
    }

    /// Waits until the job is held, reads it and judges the readings. Its network is watched from
    /// here on, so this can be done long before [`Self::run`], which otherwise does it.
    pub fn attest(&mut self) -> Result<(), Refusal> {
        if self.watched.is_none() {
            self.watched = Some(self.read_and_judge()?);
        }
        Ok(())
    }

    pub(crate) fn attested(mut self) -> Result<Self, Setback> {
        self.watched = Some(self.read_and_judge()?);
        Ok(self)
    }

    /// Also names the network namespace that the readings are of, where the kernel tells.
    fn read_network(&self) -> Result<(Network, Option<u64>), Setback> {
        let sockets = self.expect_report()?;
        if self.in_place.is_some() {
            return Ok((Network::read_own(), None));
        }
        let sockets: [OwnedFd; 2] =
            sockets.try_into().map_err(|_| Refusal::new("the sandbox sent no netlink sockets"))?;
        let [first, second] = sockets
            .each_ref()
            .map(|socket| Some(fstat(sys::namespace_of(socket.as_fd()).ok()?).ok()?.st_ino));
        let [for_events, for_dumps] = sockets;
        let for_dumps = raise_loopback(for_dumps).during(Stage::Loopback)?;
        Ok((Network::read(for_events, for_dumps), first.filter(|_| first == second)))
    }

    fn read_and_judge(&mut self) -> Result<Watched, Setback> {
        let (network, sockets_namespace) = self.read_network()?;
        let supervisor = Supervisor::read();
        let held = self.hold.receive::<Held>().during(Stage::Channel);
        // The job is read while the init finishes, unless that has its terminal or the cause of its failure.
        let needs_init = self.stdio.has_terminal() || !matches!(held, Ok(Received { message: Ok(_), .. }));
        if needs_init {
            self.expect_built()?;
        }
        let Received { message, sender, .. } = held?;
        let subject = Subject {
            provider: if self.in_place.is_some() { Provider::Container } else { Provider::Namespaces },
            canaries: message?,
            pid: sender.ok_or_else(|| Refusal::new("the kernel did not name the held job"))?,
            network,
            supervisor,
            sockets_namespace,
            stdio: self.stdio.jobs_ends(),
            hold: self.held_by,
            unenforced: self.in_place.iter().flat_map(|in_place| in_place.unenforced.clone()).collect(),
            channels: std::mem::take(&mut self.channels),
        };
        self.job = sender;
        let verdict = match self.in_place {
            Some(_) => self.identity.while_reading(|| th_probes::attest(subject)),
            None => th_probes::attest(subject),
        };
        if !needs_init {
            self.expect_built()?;
        }
        match verdict {
            Ok(attested) => Ok(Watched::Attested(attested)),
            Err(unattested) if self.may_degrade && unattested.is_waivable() => {
                Ok(Watched::Waived(unattested.waive()))
            }
            Err(unattested) => Err(refuse(unattested.into_boundary()).into()),
        }
    }

    fn expect_built(&mut self) -> Result<(), Failure> {
        let mut handed = self.expect_report()?.into_iter();
        self.stdio.take_terminal(&mut handed).during(Stage::Terminal)?;
        self.scratch_workspace = self.is_scratch.then(|| handed.next()).flatten();
        self.meter.take_handles(&self.init, handed).during(Stage::Proc)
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

    /// The held job's process id, and channels that stay silent for as long as it can be released.
    pub(crate) fn held(&self) -> (Option<i32>, [&Channel; 2]) {
        (self.job, [&self.init.channel, &self.hold])
    }

    pub(crate) fn network_still_holds(&mut self) -> bool {
        self.watched.as_mut().is_some_and(Watched::still_holds)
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
        let relocated = self.in_place.as_ref().map(|in_place| in_place.private.relocate(plan));
        let launch = launch(relocated.as_ref().unwrap_or(plan), &job.files)?;
        let contents = (!job.files.is_empty()).then(|| supplied::in_one_file(&job.files)).transpose()?;
        let (Self { init, hold, stdio, meter, sweeps, awaits_release, .. }, watched) = self.into_watched()?;
        let mut streams =
            stdio.connect(job.stdin, job.keep, plan.limits.max_output_bytes).during(Stage::Stdio)?;
        if init.enclosure == Enclosure::InPlace {
            streams.start_threads().during(Stage::Stdio)?;
        }
        sweeps.then(|| init.channel.send(&Order::Begin, &[])).transpose().during(Stage::Channel)?;
        let running = Running { init, watched, streams, meter, limits: plan.limits, cancel: job.cancel };
        running.release(hold, &launch, contents, awaits_release)
    }
}

fn raise_loopback(socket: OwnedFd) -> std::io::Result<RouteSocket> {
    let up = LinkUnspec::new_with_ifindex(LOOPBACK_INDEX).up().build();
    let socket = RouteSocket::bind(socket, 0)?;
    socket.change(RouteNetlinkMessage::SetLink(up)).map(|()| socket)
}

fn refuse(boundary: Boundary) -> Refusal {
    let refusal = Refusal::new(boundary.failures().unwrap_or_default());
    Refusal { boundary: Some(Box::new(boundary)), ..refusal }
}

fn launch(plan: &Plan, files: &[(PathBuf, Vec<u8>)]) -> Result<Launch, Refusal> {
    let text = |parts: &[&OsStr]| {
        let bytes = parts.iter().flat_map(|part| part.as_bytes()).copied().collect::<Vec<_>>();
        CString::new(bytes).map_err(|_| Refusal::new(th_policy::Error::NulByte.to_string()))
    };
    let mode = |contents: &[u8]| if contents.starts_with(b"#!") { 0o777 } else { 0o666 };
    Ok(Launch {
        program: text(&[plan.command.program.as_os_str()])?,
        pinned: plan.command.pinned,
        argv: plan.command.argv.iter().map(|argument| text(&[argument])).collect::<Result<_, _>>()?,
        environment: plan
            .environment
            .variables
            .iter()
            .map(|(name, value)| text(&[name, "=".as_ref(), value]))
            .collect::<Result<_, _>>()?,
        working_directory: (&plan.command.working_directory).into(),
        files: files.iter().map(|(path, bytes)| (path.into(), bytes.len() as u64, mode(bytes))).collect(),
    })
}

fn is_shared_with_a_group(grant: &Grant) -> bool {
    matches!(grant.access, Access::ReadWrite | Access::Discarded)
        && grant.path.metadata().is_ok_and(|found| found.is_dir() && found.mode() & libc::S_ISGID != 0)
}
