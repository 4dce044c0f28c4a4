//! `th claim`.

use std::path::{Path, PathBuf};

use th_engines::{Algebra, Cas, Operation, ProofQuestion, Question, SmtQuestion, Solver, Source};
use th_evidence::{Store, Trust};
use th_policy::Host;
use th_review::{Claim, Need, Review, Standing, State};
use th_supervisor::Spawner;

use crate::engines::Programs;
use crate::present::{Answer, Page, print_json, warn};
use crate::workspace::Reviewing;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a claim, and name the checks that it needs
    Add {
        /// What is claimed, in words
        #[arg(value_name = "CLAIM")]
        claim: String,
        #[command(flatten)]
        reviewing: Reviewing,
        #[command(flatten)]
        needs: Box<Needs>,
    },
    /// List the claims, with the labels that they have earned
    List(Reviewing),
    /// Show one claim, its evidence and what it still needs
    Show {
        id: String,
        #[command(flatten)]
        reviewing: Reviewing,
    },
    /// Run the checks that claims still need, and exit 1 unless each earns its label
    Check {
        /// [default: every claim]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        /// For each run of an engine
        #[arg(long, value_name = "N")]
        timeout_ms: Option<u64>,
        #[command(flatten)]
        reviewing: Reviewing,
        #[command(flatten)]
        programs: Programs,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "The checks that it needs: one or more of --smt, --proof and --operation")]
pub struct Needs {
    /// An SMT-LIB file; repeatable
    #[arg(long, value_name = "FILE", requires = "expect")]
    smt: Vec<PathBuf>,
    /// What every query must give: sat or unsat
    #[arg(long, value_name = "ANSWER", requires = "smt")]
    expect: Option<th_engines::Answer>,
    /// z3 or cvc5, of which either counts, or both, which must then agree
    #[arg(long, default_value = "z3", requires = "smt")]
    solver: Solver,
    /// A Lean file
    #[arg(long, value_name = "FILE")]
    proof: Option<PathBuf>,
    /// The proof's full name [default: every theorem in the file]
    #[arg(long, value_name = "NAME", requires = "proof")]
    declaration: Option<String>,
    /// What it must prove; without this, the claim holds only for the file as it is now
    #[arg(long, allow_hyphen_values = true, requires = "proof")]
    statement: Option<String>,
    /// The Lake project that the file is in
    #[arg(long, value_name = "DIR", requires = "proof")]
    project: Option<PathBuf>,
    /// simplify, factor, expand, differentiate or integrate
    #[arg(long, requires_all = ["expression", "result"])]
    operation: Option<Operation>,
    #[arg(long, allow_hyphen_values = true, requires = "operation")]
    expression: Option<String>,
    #[arg(long, allow_hyphen_values = true, requires = "operation")]
    result: Option<String>,
    /// [default: x]
    #[arg(long, requires = "operation")]
    variable: Option<String>,
}

impl Needs {
    fn questions(self, top: &Path) -> Result<Vec<(Question, Option<String>)>, th_engines::Error> {
        let name = |path: &PathBuf| Source::name(path, Some(top));
        let mut questions = Vec::new();
        for file in &self.smt {
            questions.push((
                Question::Smt(SmtQuestion { solver: self.solver, expect: self.expect }),
                Some(name(file)?),
            ));
        }
        if let Some(file) = &self.proof {
            let project = self.project.as_ref().map(name).transpose()?;
            let question =
                ProofQuestion { declaration: self.declaration, statement: self.statement, project };
            questions.push((Question::Proof(question), Some(name(file)?)));
        }
        if let (Some(operation), Some(expression), Some(result)) =
            (self.operation, self.expression, self.result)
        {
            let algebra =
                Algebra { operation, expression, result, variable: self.variable, backend: Cas::default() };
            questions.push((Question::Cas(algebra.into()), None));
        }
        Ok(questions)
    }
}

pub fn run(command: Command) -> Answer {
    let host = Host::current()?;
    match command {
        Command::Add { claim, reviewing, needs } => {
            let (workspace, _) = reviewing.open(&host)?;
            let questions = needs.questions(workspace.path())?.into_iter();
            let needs =
                questions.map(|(question, source)| Need::new(question, source.as_deref(), &workspace));
            let receipt =
                Claim::add(&claim, needs.collect::<Result<_, _>>()?, &workspace, &Store::open(&host)?)?;
            // The key may have been made just now.
            let trust = Trust::named(&reviewing.key, &host)?.with(th_evidence::public_key(&host)?);
            show(&Review::open(&workspace, &trust)?.standing_of(receipt.id())?, reviewing.json)
        }
        Command::List(reviewing) => {
            let (workspace, trust) = reviewing.open(&host)?;
            list(&warning_of_faults(Review::open(&workspace, &trust)?).standings(), reviewing.json)
        }
        Command::Show { id, reviewing } => {
            let (workspace, trust) = reviewing.open(&host)?;
            show(&warning_of_faults(Review::open(&workspace, &trust)?).standing_of(&id)?, reviewing.json)
        }
        Command::Check { ids, timeout_ms, reviewing, programs } => {
            check(&ids, timeout_ms, &reviewing, &programs, &host)
        }
    }
}

fn check(
    ids: &[String],
    timeout_ms: Option<u64>,
    reviewing: &Reviewing,
    programs: &Programs,
    host: &Host,
) -> Answer {
    let checker = programs.checker(Spawner::for_threads())?;
    let (workspace, trust) = reviewing.open(host)?;
    let trust = trust.with(th_evidence::public_key(host)?);
    let chosen = |review: &Review| {
        if ids.is_empty() {
            Ok(review.standings())
        } else {
            ids.iter().map(|id| review.standing_of(id)).collect()
        }
    };
    let before = Review::open(&workspace, &trust)?;
    before.check_needs(&chosen(&before)?, &checker, timeout_ms)?;
    let after = warning_of_faults(Review::open(&workspace, &trust)?);
    let standings = chosen(&after)?;
    match &standings[..] {
        [only] if !reviewing.json => show(only, false),
        all => list(all, reviewing.json),
    }?;
    // A forged file could be a claim that would have failed.
    let is_whole = !ids.is_empty() || (after.faults().is_empty() && !standings.is_empty());
    Ok(is_whole && standings.iter().all(|claim| claim.state == State::Met))
}

fn warning_of_faults(review: Review) -> Review {
    for fault in review.faults() {
        warn(format_args!("{:?} counts for nothing: {}", fault.path, fault.cause));
    }
    review
}

pub fn line(claim: &Standing) -> String {
    let label = if claim.state == State::Met {
        claim.label.to_string()
    } else {
        format!("{} ({})", claim.label, claim.state)
    };
    format!("{}  {label:<21}  {}", claim.claim_id, claim.statement)
}

fn list(claims: &[Standing], as_json: bool) -> Answer {
    let mut page = Page::default();
    claims.iter().for_each(|claim| page.line(line(claim)));
    if claims.is_empty() {
        page.line("No claims. `th claim add` makes one.");
    }
    if as_json {
        print_json(&serde_json::json!({"total": claims.len(), "claims": claims}))
    } else {
        page.print()
    }
    .map(|_| true)
}

fn show(claim: &Standing, as_json: bool) -> Answer {
    let mut page = Page::default();
    page.row("Claim", &claim.claim_id);
    page.row("Statement", &claim.statement);
    page.row("Label", format_args!("{} ({})", claim.label, claim.state));
    for need in &claim.needs {
        page.line("");
        page.row("Needs", &need.description);
        page.row("State", format_args!("{}: {}", need.state, need.detail));
        need.check_id.iter().for_each(|id| page.row("Receipt", id));
        need.warnings.iter().for_each(|warning| page.row("Warning", warning));
        if need.state != State::Met {
            need.command.iter().for_each(|command| page.row("Run", command));
        }
    }
    if as_json { print_json(claim) } else { page.print() }.map(|_| true)
}
