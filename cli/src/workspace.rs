//! `th workspace`.

use std::path::PathBuf;

use th_evidence::Workspace;
use th_policy::{Host, find_workspace};

use crate::present::{Answer, print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the workspace's .truth-harness folder; what is there stays as it is
    Init(InitArgs),
}

#[derive(clap::Args)]
pub struct InitArgs {
    /// The workspace, which is made if absent [default: the enclosing git checkout, else this folder]
    #[arg(value_name = "DIR")]
    path: Option<PathBuf>,
    /// The project's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
    /// Print the project as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> Answer {
    let host = Host::current()?;
    match command {
        Command::Init(args) => init(args, &host),
    }
}

fn init(args: InitArgs, host: &Host) -> Answer {
    if let Some(path) = args.path.as_ref().filter(|path| path.symlink_metadata().is_err()) {
        std::fs::create_dir_all(path).map_err(|source| th_evidence::Error::Io {
            action: "make the folder",
            path: path.clone(),
            source,
        })?;
    }
    let done = Workspace::open(&find_workspace(args.path.as_deref(), host)?)?.init(args.name.as_deref())?;
    match done.created {
        _ if args.json => print_json(&done),
        true => print(format_args!("Made {:?}.", done.project_path)),
        false => print(format_args!("{:?} is already there.", done.project_path)),
    }?;
    Ok(true)
}
