//! `th replay`.

use std::path::PathBuf;

use th_engines::Check;
use th_evidence::replay::{Replay, Verdict};
use th_evidence::{Error, Runner, Trust, select};
use th_policy::{Host, find_workspace};
use th_supervisor::{Blank, Spawner};

use crate::engines::Programs;
use crate::policy_flags::PolicyFlags;
use crate::present::{Answer, Page, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// A run's or a check's id or file
    #[arg(value_name = "ID|FILE")]
    receipt: PathBuf,
    /// Trust this public key, in place of your own
    #[arg(long, value_name = "PEM")]
    key: Vec<PathBuf>,
    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
    #[command(
        flatten,
        next_help_heading = "What the replay may have. Someone else's receipt gets nothing more"
    )]
    policy: PolicyFlags,
    #[command(flatten)]
    programs: Programs,
}

pub fn run(args: Args) -> Answer {
    let host = Host::current()?;
    let receipt = select(Some(&args.receipt), &host)?;
    let verified = Trust::named(&args.key, &host)?.verify(&receipt);
    let verified = verified
        .map_err(|rejection| Error::Missing(format!("{} was not replayed: {rejection}", receipt.id())))?;
    let allowed = args.policy.into_policy(&host)?;
    let replay = if verified.is::<Check>() {
        let workspace = find_workspace(allowed.workspace.as_deref(), &host)?;
        th_review::replay_check(&verified, &args.programs.checker(Spawner::for_threads())?, &workspace)?
    } else {
        Runner::new(host).replay(Blank::start(&Spawner::Direct), &verified, allowed)?
    };
    if args.json { print_json(&replay) } else { page(&replay).print() }?;
    Ok(replay.matched)
}

fn page(replay: &Replay) -> Page {
    let mut page = Page::default();
    replay.workspace.iter().for_each(|top| page.row("Workspace", top.display()));
    for compared in &replay.compared {
        let verdict = match compared.verdict {
            Verdict::Same => "same",
            Verdict::Differs => "DIFFERS",
            Verdict::NotCompared => "UNCOMPARED",
        };
        page.row(verdict, format_args!("{}: {}", compared.what, compared.detail));
    }
    replay.notes.iter().for_each(|note| page.line(note));
    replay.replay_id.iter().for_each(|id| page.row("Receipt", id));
    page.line(format_args!(
        "The replay {} {}.",
        if replay.matched { "matches" } else { "does NOT match" },
        replay.run_id
    ));
    page
}
