//! `th doctor`.

use std::path::{Path, PathBuf};

use serde_json::json;
use th_evidence::Error;
use th_policy::Host;
use th_supervisor::Spawner;
use th_supervisor::doctor::apparmor::Installation;
use th_supervisor::doctor::{Examination, examine};

use crate::present::{Answer, Page, print_json, warn, word};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show and install the AppArmor profile, where AppArmor restricts user namespaces
    #[arg(long)]
    fix: bool,
    /// Install it in the system under this folder, and load nothing
    #[arg(long, value_name = "DIR", requires = "fix")]
    root: Option<PathBuf>,
}

pub fn run(args: Args) -> Answer {
    let host = Host::current()?;
    if args.fix {
        return fix(&host, args.root.as_deref(), args.json);
    }
    let examination = examine(&Spawner::Direct, &host)?;
    if args.json { print_json(&examination) } else { page(&examination).print() }?;
    Ok(examination.provider.is_some())
}

fn page(examination: &Examination) -> Page {
    let mut page = Page::default();
    page.line(format_args!("Linux {}", examination.kernel));
    for step in &examination.steps {
        let fix = step.fix.as_ref().map(|fix| format!("Fix: {fix}"));
        let mut label = format!("{:<11}{}", word(step.status), step.name);
        for line in step.detail.lines().chain(fix.as_deref()) {
            page.line(format_args!("  {:<24}{line}", std::mem::take(&mut label)));
        }
    }
    page.heading(match (examination.provider, examination.can_degrade) {
        (Some(provider), _) => {
            format!("th run uses the {} provider, and attests networkAccess: none.", word(provider))
        }
        (None, true) => {
            "th run refuses. With --allow-degraded it runs, and networkAccess is unknown.".to_owned()
        }
        (None, false) => "th run refuses, even with --allow-degraded.".to_owned(),
    });
    for rule in &examination.unenforced {
        page.line(format_args!("  not enforced: {rule}"));
    }
    page
}

fn fix(host: &Host, root: Option<&Path>, as_json: bool) -> Answer {
    if let Some(root) = root.filter(|root| !root.is_dir()) {
        return Err(Error::Invalid(format!("--root {root:?} is not a folder")));
    }
    let binary =
        host.executable.as_ref().ok_or(Error::Invalid("cannot tell where th is. Mount /proc".into()))?;
    let installation = Installation::plan(binary, root).map_err(|refusal| Error::Invalid(refusal.reason))?;
    if !as_json {
        announcement(installation.as_ref()).print()?;
    }
    let problem = installation.as_ref().and_then(|installation| installation.carry_out().err());
    let installed = installation.is_some() && problem.is_none();
    problem.iter().for_each(warn);
    if as_json {
        print_json(&json!({"installation": installation, "installed": installed}))?;
    } else if installed {
        crate::present::print("Installed. To check it, run `th doctor` as the user who runs jobs.")?;
    }
    Ok(problem.is_none())
}

fn announcement(installation: Option<&Installation>) -> Page {
    let mut page = Page::default();
    let Some(Installation { file, profile, loader, replaceable }) = installation else {
        page.line("Nothing to install: AppArmor does not restrict user namespaces here. `th doctor` names any other fix.");
        return page;
    };
    page.line(format_args!("Writing {}:", file.display()));
    page.quote(profile);
    loader.iter().for_each(|loader| page.line(format_args!("Loading it with {loader} --replace")));
    if *replaceable {
        page.line("Not only root can replace this binary, and any program in its place gets the exemption. To prevent that, install th in /usr/local/bin and run this again.");
    }
    page
}
