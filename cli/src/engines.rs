//! `th smt`, `th cas`, `th ask`, `th proof` and `th engines`.

mod flags;
mod pages;

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use th_engines::{
    Cas, Engine, HeadStart, Kind, Operation, Project, ProofQuestion, SmtQuestion, Solver, Source,
};
use th_supervisor::Spawner;

pub use self::flags::Programs;
use self::flags::{CheckFlags, Setting};
use crate::present::{Answer, print_json};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Check an SMT-LIB file with Z3 or cvc5
    #[command(subcommand)]
    Smt(Smt),
    /// Check a piece of algebra with two engines
    #[command(subcommand)]
    Cas(Algebra),
    /// Compute a symbolic result, and cross-check it
    Ask(Ask),
    /// Check a proof with Lean
    #[command(subcommand)]
    Proof(Proof),
    /// List the engines, or test them
    Engines(Engines),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Smt {
    /// Answer every query of a file
    Check {
        file: PathBuf,
        /// z3, cvc5, or both, which must then agree
        #[arg(long, default_value = "z3")]
        backend: Solver,
        /// What every query must give, or the exit code is 1: sat or unsat
        #[arg(long, value_name = "ANSWER")]
        expect: Option<th_engines::Answer>,
        #[command(flatten)]
        flags: CheckFlags,
    },
    /// List the solvers
    Backends(Setting),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Algebra {
    /// Check that an operation on an expression gives a result
    Check {
        /// simplify, factor, expand, differentiate or integrate
        #[arg(long)]
        operation: Operation,
        #[arg(long, allow_hyphen_values = true)]
        expression: String,
        #[arg(long, allow_hyphen_values = true)]
        result: String,
        /// [default: x]
        #[arg(long)]
        variable: Option<String>,
        /// The engine that must agree with SymPy: maxima or sage
        #[arg(long, default_value = "maxima")]
        backend: Cas,
        #[command(flatten)]
        flags: CheckFlags,
    },
    /// List the algebra engines
    Backends(Setting),
}

#[derive(Args)]
pub struct Ask {
    /// "symbolic simplify|factor|expand|differentiate|integrate EXPRESSION [with respect to VARIABLE]"
    #[arg(required = true)]
    request: Vec<String>,
    /// The engine that must agree with SymPy: maxima or sage
    #[arg(long, default_value = "maxima")]
    backend: Cas,
    #[command(flatten)]
    flags: CheckFlags,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Proof {
    /// Have Lean's kernel judge a file
    Check {
        file: PathBuf,
        /// The proof's full name [default: every theorem in the file]
        #[arg(long, value_name = "NAME")]
        declaration: Option<String>,
        /// What it must prove
        #[arg(long, allow_hyphen_values = true)]
        statement: Option<String>,
        /// The Lake project that the file is in
        #[arg(long, value_name = "DIR")]
        project: Option<PathBuf>,
        #[command(flatten)]
        flags: CheckFlags,
    },
    /// Inspect a Lake project without running Lean
    Project {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
    /// List the proof checkers
    Backends(Setting),
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Engines {
    #[command(subcommand)]
    command: Option<EnginesCommand>,
    #[command(flatten)]
    setting: Setting,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum EnginesCommand {
    /// Give each engine one true and one false fixture
    Verify {
        #[command(flatten)]
        required: Required,
        /// Store the report and its signed receipts in the workspace
        #[arg(long)]
        write: bool,
        #[command(flatten)]
        setting: Setting,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Exit 1 unless these pass")]
pub struct Required {
    #[arg(long)]
    require_maxima: bool,
    #[arg(long)]
    require_z3: bool,
    #[arg(long)]
    require_cvc5: bool,
    #[arg(long)]
    require_lean: bool,
    #[arg(long)]
    require_sage: bool,
    /// Maxima, Z3 and cvc5
    #[arg(long)]
    require_docker_core: bool,
    #[arg(long)]
    require_all_engines: bool,
}

impl Required {
    pub fn engines(&self) -> BTreeSet<Engine> {
        let flags = [
            (Engine::Maxima, self.require_maxima || self.require_docker_core),
            (Engine::Z3, self.require_z3 || self.require_docker_core),
            (Engine::Cvc5, self.require_cvc5 || self.require_docker_core),
            (Engine::Lean, self.require_lean),
            (Engine::Sage, self.require_sage),
        ];
        flags
            .into_iter()
            .filter(|(_, named)| *named || self.require_all_engines)
            .map(|(engine, _)| engine)
            .collect()
    }
}

pub fn run(command: Command, begun: Option<HeadStart>) -> Answer {
    let start = |kind| begun.unwrap_or_else(|| HeadStart::new(kind));
    match command {
        Command::Smt(Smt::Check { file, backend, expect, mut flags }) => {
            flags.fail_on_unverified |= expect.is_some();
            flags.report(start(Kind::Smt), |checker, call| {
                checker.smt(
                    &Source::open(&file, call.workspace.as_deref())?,
                    SmtQuestion { solver: backend, expect },
                    call,
                )
            })
        }
        Command::Cas(Algebra::Check { operation, expression, result, variable, backend, flags }) => {
            let algebra = th_engines::Algebra { operation, expression, result, variable, backend };
            flags.report(start(Kind::Cas), |checker, call| checker.cas(algebra.into(), call))
        }
        Command::Ask(Ask { request, backend, flags }) => {
            flags.report(start(Kind::Cas), |checker, call| checker.ask(&request.join(" "), backend, call))
        }
        Command::Proof(Proof::Check { file, declaration, statement, project, flags }) => {
            flags.report(start(Kind::Proof), |checker, call| {
                let workspace = call.workspace.as_deref();
                let project = project.map(|folder| Source::name(&folder, workspace)).transpose()?;
                checker.proof(
                    &Source::open(&file, workspace)?,
                    ProofQuestion { declaration, statement, project },
                    call,
                )
            })
        }
        Command::Proof(Proof::Project { folder, json }) => {
            let project = Project::inspect(Source::name(&folder, None)?.as_ref())?;
            if json { print_json(&project) } else { pages::project(&project).print() }?;
            Ok(true)
        }
        Command::Smt(Smt::Backends(setting)) => list(&setting, Some(Kind::Smt)),
        Command::Cas(Algebra::Backends(setting)) => list(&setting, Some(Kind::Cas)),
        Command::Proof(Proof::Backends(setting)) => list(&setting, Some(Kind::Proof)),
        Command::Engines(Engines { command: None, setting }) => list(&setting, None),
        Command::Engines(Engines {
            command: Some(EnginesCommand::Verify { required, write, setting }),
            ..
        }) => verify(&required, write, &setting),
    }
}

fn list(setting: &Setting, kind: Option<Kind>) -> Answer {
    let (checker, call, _) = setting.open(Spawner::for_threads(), false)?;
    let inventory = checker.inventory(kind, &call)?;
    if setting.json { print_json(&inventory) } else { pages::inventory(&inventory).print() }?;
    Ok(true)
}

fn verify(required: &Required, write: bool, setting: &Setting) -> Answer {
    let (checker, call, workspace) = setting.open(Spawner::for_threads(), write)?;
    let verification = checker.verify(&required.engines(), &call)?;
    let (mut reply, mut page) = (verification.report(), pages::verification(&verification));
    if let Some(workspace) = workspace {
        let written = verification.write(&workspace, &checker)?;
        match &written {
            Some(written) => page.row("Report", written.json_path.display()),
            None => page.row("Report", "not written, since its format cannot say unknown"),
        }
        reply = json!({"report": reply, "written": written.is_some(), "result": written});
    }
    if setting.json { print_json(&reply) } else { page.print() }?;
    Ok(verification.is_met())
}
