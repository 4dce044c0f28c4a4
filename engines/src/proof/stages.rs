//! Runs `Export.lean` and `Judge.lean`, each in a sandbox of its own, and reads what they print.

use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::{Problem, ProofQuestion, Theorem, distinct, meaning};
use crate::Engine;
use crate::installation::Installation;
use crate::job::{Job, Stop};
use crate::session::Session;

const BUILD_TIMEOUT_MS: u64 = 300_000;
const JUDGE: &str = concat!(
    include_str!("Import.lean"),
    include_str!("Copies.lean"),
    include_str!("Statement.lean"),
    include_str!("Judge.lean")
);

/// The file's code has a say in all of this.
pub struct Compiled {
    pub succeeded: bool,
    /// After an error too, where Lean could go on.
    pub export: Vec<u8>,
    pub diagnostics: String,
}

pub struct Judged {
    pub kernel: Result<KernelReport, String>,
    /// With a statement, one for each of the report's theorems.
    pub readings: Vec<Reading>,
}

pub struct KernelReport {
    pub theorems: Vec<Theorem>,
    pub axioms: Vec<Axiom>,
}

/// The report as the judge prints it.
#[derive(Deserialize)]
struct Printed {
    theorems: Vec<PrintedTheorem>,
    axioms: Vec<Axiom>,
    nodes: Vec<meaning::Node>,
}

#[derive(Deserialize)]
struct PrintedTheorem {
    name: String,
    statement: String,
    definitions: Vec<String>,
    node: usize,
}

impl Printed {
    fn read(self) -> Option<KernelReport> {
        let hashes = meaning::hashes(&self.nodes)?;
        let theorems =
            self.theorems.into_iter().map(|PrintedTheorem { name, statement, definitions, node }| {
                Some(Theorem { name, statement, definitions, meaning: hashes.get(node)?.clone() })
            });
        Some(KernelReport { theorems: theorems.collect::<Option<_>>()?, axioms: self.axioms })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Axiom {
    pub name: String,
    pub used_by: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Reading {
    Compared {
        same: bool,
        /// What of the file had a say in the statement.
        #[serde(default)]
        definitions: Vec<String>,
    },
    Unread {
        problem: String,
    },
}

pub fn compile(session: &Session, problem: &Problem) -> Result<Compiled, Stop> {
    let lean = session.find(Engine::Lean)?;
    let program = lean.program.clone();
    let mut job = stage(session, lean, "Export", include_str!("Export.lean"))?;
    let mut request = match &problem.project {
        None => {
            job = job.with_file("input/Checked.lean", problem.text);
            json!({"folder": "input", "source": "Checked.lean", "compile": [program, "Checked.lean"]})
        }
        Some((project, source)) => {
            let lake = session.find(Engine::Lake)?;
            let source = Path::new(".").join(source);
            job.folders.extend(lake.folders.iter().chain(&project.built_packages).cloned());
            job.in_workspace.clone_from(&project.built_packages);
            job.files.extend(
                project.files.iter().map(|(path, bytes)| (Path::new("input").join(path), bytes.clone())),
            );
            json!({
                "folder": Path::new("input").join(&project.folder),
                "source": source,
                "compile": [lake.program, "lean", source, "--"],
                "searchPath": [lake.program, "env", "printenv", "LEAN_PATH"],
            })
        }
    };
    request["declaration"] = json!(problem.question.declaration);
    request["statement"] = json!(problem.question.statement);
    let ran = session.run(&job.with_file("request.json", request.to_string()), b"")?;
    let succeeded = ran.ended()? == 0 && !ran.stdout.is_empty();
    Ok(Compiled { succeeded, export: ran.stdout, diagnostics: ran.stderr })
}

pub fn judge(session: &Session, question: &ProofQuestion, export: &[u8]) -> Result<Judged, Stop> {
    let job = stage(session, session.find(Engine::Lean)?, "Judge", JUDGE)?;
    let ran = session.run(&job.with_file("request.json", json!(question).to_string()), export)?;
    let exit_code = ran.ended()?;
    Judged::read(&String::from_utf8_lossy(&ran.stdout)).filter(|_| exit_code == 0).ok_or_else(|| ran.broke())
}

impl Judged {
    pub fn read(output: &str) -> Option<Self> {
        let mut lines = output.lines();
        let first = lines.next()?;
        let mut kernel = match serde_json::from_str::<Printed>(first) {
            Ok(printed) => Ok(printed.read()?),
            Err(_) => match serde_json::from_str(first).ok()? {
                Reading::Unread { problem } => Err(problem),
                Reading::Compared { .. } => return None,
            },
        };
        let readings: Vec<_> = lines.map(serde_json::from_str).collect::<Result<_, _>>().ok()?;
        for (theorem, reading) in kernel.iter_mut().flat_map(|report| &mut report.theorems).zip(&readings) {
            if let Reading::Compared { same: true, definitions: spelled } = reading {
                // First, so that no number of others can push them off a list.
                theorem.definitions = distinct(spelled.iter().chain(&theorem.definitions)).cloned().collect();
            }
        }
        Some(Self { kernel, readings })
    }
}

/// A job that runs one of our scripts. Compiling it takes longer than most proofs do, so that is
/// done once for each Lean, in a sandbox that holds nothing of any check.
fn stage(session: &Session, lean: Installation, module: &str, script: &str) -> Result<Job, Stop> {
    let built = session.cached(&lean, script, || {
        let job =
            Job { timeout_ms: Some(BUILD_TIMEOUT_MS), ..Job::new(lean.clone(), &["--run", "Build.lean"]) };
        let ran = session.run(
            &job.with_file("Build.lean", include_str!("Build.lean")).with_file("Stage.lean", script),
            b"",
        )?;
        if matches!(ran.ended(), Ok(0)) && ran.stdout.contains(&b'\n') {
            Ok(ran.stdout)
        } else {
            Err(ran.did_not_start())
        }
    })?;
    let line = built.iter().position(|&byte| byte == b'\n').unwrap_or_default();
    session.note_version(Engine::Lean, &String::from_utf8_lossy(&built[..line]));
    // Deep terms need a deep stack.
    let mut job = Job::new(lean, &["--tstack=262144", "--run", &format!("{module}.lean")]);
    job.variables.push("LEAN_PATH=stage".into());
    Ok(job
        .with_file(format!("{module}.lean"), "import Stage\n")
        .with_file("stage/Stage.olean", built.get(line + 1..).unwrap_or_default()))
}
