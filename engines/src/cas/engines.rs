//! How SymPy, Maxima and Sage are asked, and how their replies are read.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::expression::Variables;
use super::{Operation, Problem};
use crate::Engine;
use crate::installation::Installation;
use crate::job::{Job, Stop};
use crate::session::Session;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    pub verdict: Opinion,
    #[serde(default)]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Opinion {
    Equal,
    Different,
    Undecided,
    Undefined,
    WrongForm,
    Question,
    /// `detail` is the result.
    Computed,
}

/// The same for every problem, which comes on stdin. So the engine can be started ahead.
pub fn job(installation: Installation) -> Job {
    match installation.engine {
        Engine::Maxima => Job::new(installation, &["--very-quiet"]),
        Engine::Sage => Job::new(installation, &["-python", "-I", "engine.py"])
            .with_file("engine.py", include_str!("sage_engine.py")),
        _ => Job::new(installation, &["-I", "engine.py"])
            .with_file("engine.py", include_str!("sympy_engine.py")),
    }
}

pub fn ask(session: &Session, engine: Engine, problem: &Problem) -> Result<Reply, Stop> {
    let input = if engine == Engine::Maxima { maxima_input(problem) } else { json_input(problem) };
    let ran = session.run(&job(session.find(engine)?), input.as_bytes())?;
    let output = String::from_utf8_lossy(&ran.stdout);
    let (version, reply) = read(&output).ok_or_else(|| ran.did_not_start())?;
    session.note_version(engine, version);
    let exit_code = ran.ended()?;
    reply.filter(|_| exit_code == 0).ok_or_else(|| ran.broke())
}

/// The engine's version, and its reply if that comes next.
pub(super) fn read(output: &str) -> Option<(&str, Option<Reply>)> {
    let mut lines = output.lines().filter(|line| line.starts_with("th-"));
    let version = lines.next()?.strip_prefix("th-version ")?;
    Some((version, lines.next().and_then(|line| serde_json::from_str(line.strip_prefix("th-reply ")?).ok())))
}

fn json_input(Problem { operation, expression, result, variable, .. }: &Problem) -> String {
    let result = result.as_ref().map(|result| result.to_json());
    let variable = Variables::alias(*variable);
    format!(
        "{}\n",
        json!({"operation": operation, "variable": variable, "expression": expression.to_json(), "result": result})
    )
}

fn maxima_input(problem: &Problem) -> String {
    let variable = Variables::alias(problem.variable);
    let expression = problem.expression.to_maxima();
    let result = problem.result.as_ref().map_or("false".into(), |result| result.to_maxima());
    let difference = match problem.operation {
        Operation::Differentiate => format!("diff({expression}, {variable}) - {result}"),
        // Which leaves the constant free.
        Operation::Integrate => format!("{expression} - diff({result}, {variable})"),
        _ => format!("{expression} - {result}"),
    };
    let variables = (0..problem.variables.names.len()).map(Variables::alias).collect::<Vec<_>>().join(", ");
    let prelude = include_str!("maxima_engine.mac");
    format!("{prelude}declare([{variables}], complex)$\nth_report(errcatch(th_reduces({difference})))$\n")
}
