//! `th workspace`.

use std::path::PathBuf;

use serde_json::json;
use th_evidence::{Error, Trust, Workspace, select};
use th_policy::{Host, find_workspace};

use th_review::{Audit, Gap, Requirements, Review};

use crate::engines::Required;
use crate::present::{Answer, Page, print, print_json, word};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the workspace's .truth-harness folder; what is there stays as it is
    Init(InitArgs),
    /// Name the next open obligation, and the command that would close it
    RunNext(AuditArgs),
    /// Verify all that is stored; exit 1 if anything required is missing, stale or forged
    ReleaseAudit(AuditArgs),
    /// List the commands that would close the audit's gaps
    CredibilityActions(AuditArgs),
    /// Write the evidence, its sources and a report to a folder that `th verify` checks anywhere
    CredibilityPack {
        /// A new or empty folder [default: credibility-pack-TIME]
        out: Option<PathBuf>,
        /// Also put in this receipt, such as a run's; repeatable
        #[arg(long, value_name = "ID|FILE")]
        include: Vec<PathBuf>,
        #[command(flatten)]
        audit: AuditArgs,
    },
}

/// The flags of every command that reads a workspace's evidence.
#[derive(clap::Args)]
pub struct Reviewing {
    /// The workspace [default: the enclosing git checkout, else this folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Trust this public key, in place of your own
    #[arg(long, value_name = "PEM")]
    pub key: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct AuditArgs {
    #[command(flatten)]
    reviewing: Reviewing,
    /// Require an attested sandbox finding, and networkAccess: none in all that is required
    #[arg(long)]
    require_sandbox: bool,
    #[command(flatten)]
    required: Required,
}

impl Reviewing {
    pub fn open(&self, host: &Host) -> Result<(Workspace, Trust), Error> {
        Ok((
            Workspace::open(&find_workspace(self.workspace.as_deref(), host)?)?,
            Trust::named(&self.key, host)?,
        ))
    }
}

impl AuditArgs {
    fn requirements(&self) -> Requirements {
        Requirements { sandbox: self.require_sandbox, engines: self.required.engines() }
    }

    fn audit(&self, host: &Host) -> Result<Audit, Error> {
        let (workspace, trust) = self.reviewing.open(host)?;
        Ok(Review::open(&workspace, &trust)?.audit(self.requirements()))
    }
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
        Command::RunNext(args) => run_next(&args.audit(&host)?, args.reviewing.json),
        Command::ReleaseAudit(args) => {
            let audit = args.audit(&host)?;
            let mut page = Page::default();
            describe(&audit, &mut page);
            if args.reviewing.json { print_json(&audit) } else { page.print() }.map(|_| audit.passed)
        }
        Command::CredibilityActions(args) => actions(&args.audit(&host)?, args.reviewing.json),
        Command::CredibilityPack { out, include, audit } => pack(out, &include, &audit, &host),
    }
}

fn run_next(audit: &Audit, as_json: bool) -> Answer {
    let mut page = Page::default();
    match audit.gaps.first() {
        Some(next) => {
            gap(next, &mut page);
            page.row("Open", format_args!("{} in all", audit.gaps.len()));
        }
        None => page.line("No obligation is open."),
    }
    if as_json {
        print_json(&json!({"open": audit.gaps.len(), "next": audit.gaps.first()}))
    } else {
        page.print()
    }
    .map(|_| true)
}

/// For a person it is a shell script: whatever is not a command is a comment.
fn actions(audit: &Audit, as_json: bool) -> Answer {
    let (mut page, commands) = (Page::default(), audit.commands());
    for gap in &audit.gaps {
        page.line(format_args!("# {}: {}: {}", gap.kind, gap.subject, gap.detail));
    }
    commands.iter().for_each(|command| page.line(command));
    if audit.passed {
        page.line("# Nothing to do: the audit passes.");
    }
    if as_json { print_json(&json!({"commands": commands, "gaps": audit.gaps})) } else { page.print() }
        .map(|_| true)
}

fn pack(out: Option<PathBuf>, include: &[PathBuf], args: &AuditArgs, host: &Host) -> Answer {
    let (workspace, trust) = args.reviewing.open(host)?;
    let verified = |name: &PathBuf| {
        let receipt = select(Some(name), host)?;
        trust
            .verify(&receipt)
            .map_err(|rejection| Error::Missing(format!("{name:?} cannot be included: {rejection}")))
    };
    let extra = include.iter().map(verified).collect::<Result<Vec<_>, _>>()?;
    let out = out.unwrap_or_else(|| {
        format!("credibility-pack-{}", th_evidence::now().replace(['-', ':', '.'], "")).into()
    });
    let packed = Review::open(&workspace, &trust)?.pack(&out, args.requirements(), &extra, &trust, host)?;
    let mut page = Page::default();
    describe(&packed.audit, &mut page);
    page.row("Pack", packed.path.display());
    page.line(
        "Give the reviewer your public key (`th key`) by another way. They run `th verify PACK --key KEY`.",
    );
    if args.reviewing.json { print_json(&packed) } else { page.print() }.map(|_| packed.audit.passed)
}

pub fn describe(audit: &Audit, page: &mut Page) {
    audit.claims.iter().for_each(|claim| page.line(crate::claim::line(claim)));
    for cited in &audit.cited {
        let network = word(cited.network_access);
        page.row(
            "Holds",
            format_args!("{}: {}; network {network}; {}", cited.what, cited.result, cited.run_id),
        );
    }
    let of_claims = audit.claims.iter().flat_map(|claim| &claim.needs).flat_map(|need| &need.warnings);
    audit.warnings.iter().chain(of_claims).for_each(|warning| page.row("Warning", warning));
    audit.gaps.iter().for_each(|each| gap(each, page));
    match audit.gaps.len() {
        0 => page.line(format_args!("The audit passed. Verified receipts: {}.", audit.receipts)),
        gaps => page.line(format_args!("The audit did NOT pass. Gaps: {gaps}.")),
    }
}

fn gap(gap: &Gap, page: &mut Page) {
    page.row(&gap.kind.to_string().to_uppercase(), &gap.subject);
    page.row("  Why", &gap.detail);
    gap.command.iter().for_each(|command| page.row("  Run", command));
}

fn init(args: InitArgs, host: &Host) -> Answer {
    if let Some(path) = args.path.as_ref().filter(|path| path.symlink_metadata().is_err()) {
        std::fs::create_dir_all(path).map_err(|source| Error::Io {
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
