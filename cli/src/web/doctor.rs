//! `th web doctor`. It reads procfs and asks loopback for the status; it changes nothing.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};
use serde::{Deserialize, Serialize};
use th_evidence::text;
use th_policy::Host;

use super::DEFAULT_PORT;
use super::api::STATUS;
use super::status::{COMPOSE, Runtime, RuntimeKind, SCHEMA};
use crate::present::{Answer, Page, print_json, word};

const ASKING_TIME: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    port: u16,
    state: State,
    message: &'static str,
    owner: Option<Owner>,
    /// What the server says of itself.
    runtime: Option<Runtime>,
    stale: bool,
    command: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Free,
    Foreign,
    Stale,
    Current,
}

/// What the kernel says of the listening socket.
#[derive(Serialize)]
struct Owner {
    address: SocketAddr,
    uid: u32,
    /// `None` for a process that this user may not inspect.
    pid: Option<i32>,
    program: Option<String>,
    #[serde(skip)]
    process: Option<Process>,
}

pub fn run(args: &Args) -> Answer {
    let report = examine(args.port, Host::current()?.uid);
    if args.json { print_json(&report) } else { page(&report).print() }?;
    Ok(report.state == State::Current)
}

fn examine(port: u16, uid: u32) -> Report {
    let owner = Owner::of(port);
    // Docker can publish a port with no socket on the host.
    let is_on_ipv6 = owner.as_ref().is_some_and(|owner| owner.address.ip() == Ipv6Addr::LOCALHOST);
    let runtime =
        ask(if is_on_ipv6 { (Ipv6Addr::LOCALHOST, port).into() } else { (Ipv4Addr::LOCALHOST, port).into() });
    // The reply could name any process. Only the one that holds the socket is ever offered to `kill`.
    let server = owner.as_ref().filter(|owner| owner.uid == uid).and_then(|owner| owner.process.as_ref());
    let server = server.filter(|server| runtime.as_ref().is_some_and(|said| said.pid == server.pid as u32));
    let may_be_published = owner.as_ref().is_none_or(|owner| [0, uid].contains(&owner.uid));
    let start = if port == DEFAULT_PORT { "th web".into() } else { format!("th web --port {port}") };
    let elsewhere = || Some("th web --port 0".into());

    let (state, message, command) = match (&runtime, server) {
        (None, _) if owner.is_none() => (State::Free, "Nothing listens there.", Some(start)),
        (None, _) => (State::Foreign, "What listens there does not answer as th web.", elsewhere()),
        (Some(said), Some(server)) if is_other_version(said) || runs_other_binary(server) => {
            let restart = format!("kill {} && sleep 1 && {}", server.pid, restart(server).unwrap_or(start));
            (State::Stale, "It serves another build than this th.", Some(restart))
        }
        (Some(_), Some(_)) => (State::Current, "It serves this very build.", None),
        (Some(said), None) if said.kind == RuntimeKind::Container && may_be_published => {
            let rebuild = Some(format!("{COMPOSE} up --detach --build web"));
            match is_other_version(said) {
                true => (State::Stale, "It says that it is a container of another version.", rebuild),
                false => (State::Current, "It says that it is a container of this version.", rebuild),
            }
        }
        (Some(_), None) => {
            (State::Foreign, "It is not your own th web. Give it no token of yours.", elsewhere())
        }
    };
    Report { port, state, message, owner, runtime, stale: state == State::Stale, command }
}

impl Owner {
    fn of(port: u16) -> Option<Self> {
        let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
        let listening =
            sockets.filter(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port);
        let socket = listening.min_by_key(|socket| {
            let address = socket.local_address.ip();
            (address != Ipv4Addr::LOCALHOST, !address.is_unspecified())
        })?;
        let holds_it = |process: &Process| {
            let mut files = process.fd().into_iter().flatten().flatten();
            files.any(|file| matches!(file.target, FDTarget::Socket(inode) if inode == socket.inode))
        };
        let process = procfs::process::all_processes().into_iter().flatten().flatten().find(holds_it);
        Some(Self {
            address: socket.local_address,
            uid: socket.uid,
            pid: process.as_ref().map(|process| process.pid),
            program: process.as_ref().and_then(|process| Some(process.exe().ok()?.display().to_string())),
            process,
        })
    }
}

fn ask(address: SocketAddr) -> Option<Runtime> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        schema_version: String,
        runtime: Runtime,
    }
    let deadline = Instant::now() + ASKING_TIME;
    let mut stream = TcpStream::connect_timeout(&address, ASKING_TIME).ok()?;
    stream.write_all(format!("GET {STATUS} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    let (mut stream, mut reply, mut piece) = (stream.take(MAX_REPLY_BYTES), Vec::new(), [0; 4096]);
    loop {
        stream.get_ref().set_read_timeout(Some(deadline.checked_duration_since(Instant::now())?)).ok()?;
        match stream.read(&mut piece).ok()? {
            0 => break,
            length => reply.extend(&piece[..length]),
        }
    }
    let status: Status = serde_json::from_str(str::from_utf8(&reply).ok()?.split_once("\r\n\r\n")?.1).ok()?;
    (status.schema_version == SCHEMA).then_some(status.runtime)
}

fn is_other_version(runtime: &Runtime) -> bool {
    runtime.version != env!("CARGO_PKG_VERSION")
}

fn runs_other_binary(server: &Process) -> bool {
    let binary = |process: &str| std::fs::read(format!("/proc/{process}/exe")).ok();
    binary(&server.pid.to_string()) != binary("self")
}

/// The same folder and arguments, since they choose the workspace.
fn restart(server: &Process) -> Option<String> {
    let arguments = text::command(server.cmdline().ok()?.iter().skip(1));
    Some(format!("cd {} && th {arguments}", text::command([server.cwd().ok()?.to_str()?])))
}

fn page(report: &Report) -> Page {
    let mut page = Page::default();
    page.row("Port", format_args!("{}: {}. {}", report.port, word(report.state), report.message));
    if let Some(Owner { address, uid, pid, program, .. }) = &report.owner {
        let process = pid.map_or("a process that you cannot inspect".into(), |pid| format!("process {pid}"));
        page.row("Owner", format_args!("{process} of user {uid}, on {address}"));
        program.iter().for_each(|program| page.row("Program", program));
    }
    if let Some(Runtime { kind, version, started_at, .. }) = &report.runtime {
        page.row("Serves", format_args!("th {version}, {}, since {started_at}", word(kind)));
    }
    let purpose =
        if matches!(report.state, State::Stale | State::Current) { "To refresh" } else { "To start" };
    report.command.iter().for_each(|command| page.row(purpose, command));
    page
}
