//! `th web`: the workbench's page and API, on loopback.

mod api;
mod assets;
mod checks;
mod claims;
mod connections;
mod doctor;
mod guards;
mod openapi;
mod reply;
mod runs;
mod status;
mod token;
mod workbench;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use th_evidence::Error;
use th_policy::variable_is_true;

use self::guards::Guards;
use self::token::Token;
use self::workbench::Workbench;
use crate::present::{Answer, print, warn};

const DEFAULT_PORT: u16 = 4180;
const LOCAL_ADDRESSES: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const ALLOW_NONLOCAL: &str = "TRUTH_HARNESS_WEB_ALLOW_NONLOCAL";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// 0 takes any free port
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// The address to listen on. Any but 127.0.0.1 and ::1 needs TRUTH_HARNESS_WEB_ALLOW_NONLOCAL
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// Holds the claims and the files to check [default: the enclosing git checkout, else this folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say who serves the port, and whether that is stale. It stops nothing
    Doctor(doctor::Args),
}

pub fn run(args: Args) -> Answer {
    if let Some(Action::Doctor(args)) = args.action {
        return doctor::run(&args);
    }
    let allows_nonlocal = variable_is_true(ALLOW_NONLOCAL);
    if !LOCAL_ADDRESSES.contains(&args.host) && !allows_nonlocal {
        return Err(Error::Invalid(format!(
            "{} is not 127.0.0.1 or ::1, and the token travels in plain HTTP. Use an SSH tunnel, or set {ALLOW_NONLOCAL}=1",
            args.host
        )));
    }
    // First, so that no sandbox is a copy of a process that holds the token or the socket.
    let workbench = Workbench::open(args.workspace.as_deref())?;
    let token = Token::from_environment()?;
    let wanted = SocketAddr::new(args.host, args.port);
    let failed = |error| {
        Error::Invalid(format!(
            "cannot serve {wanted}: {error}. Ask `th web doctor --port {}`, or choose another --port",
            args.port
        ))
    };
    let listener = TcpListener::bind(wanted).map_err(failed)?;
    let mut address = listener.local_addr().map_err(failed)?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    print(format_args!("http://{address}/#token={}", token.reveal()))?;
    warn("open that link. It carries the token, so keep it to yourself. Ctrl-C stops the server");

    workbench.index_in_background();
    let router = api::router(workbench, Guards { token, allows_nonlocal });
    Err(failed(connections::serve(listener, router)))
}
