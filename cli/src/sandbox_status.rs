//! `th sandbox-status`, also spelled `th code sandbox-status`.

use std::path::PathBuf;

use th_evidence::{Measurement, SandboxStatus, Store, Workspace};
use th_policy::{Host, find_workspace};
use th_supervisor::{Blank, Spawner};

use crate::present::{Answer, Page, print_json, word};
use crate::show::checks;

#[derive(clap::Args)]
pub struct Args {
    /// Store the finding and its signed receipt in the workspace
    #[arg(long)]
    write: bool,
    /// The workspace [default: the enclosing git checkout, else this folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Print the status as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Answer {
    let blank = Blank::start(&Spawner::Direct);
    let host = Host::current()?;
    let measurement = Measurement::take(blank, args.workspace.as_deref(), &host)?;
    let status = measurement.status();
    let mut page = page(&measurement, &status);
    if !args.write {
        if args.json { print_json(&status) } else { page.print() }?;
        return Ok(status.available);
    }
    let workspace = Workspace::open(&find_workspace(args.workspace.as_deref(), &host)?)?;
    let reply = measurement.write(&workspace, &Store::open(&host)?)?;
    page.line("");
    match &reply.result {
        Some(written) => page.row("Finding", written.json_path.display()),
        None => page.row("Finding", "not written, since its format cannot say unknown"),
    }
    page.row("Receipt", reply.receipt_path.display());
    if args.json { print_json(&reply) } else { page.print() }?;
    Ok(status.available)
}

fn page(measurement: &Measurement, status: &SandboxStatus) -> Page {
    let mut page = Page::default();
    page.line(format_args!("networkAccess: {}", word(measurement.network_access)));
    status.reason.lines().for_each(|line| page.line(line));
    measurement.boundary.iter().for_each(|boundary| checks(boundary, &mut page));
    page
}
