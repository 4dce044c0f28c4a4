//! SMT checks: every query of a file, answered by Z3, cvc5 or both.

mod names;
mod script;
mod syntax;
mod transcript;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::script::{Query, Script};
use self::transcript::Transcript;
use crate::job::{Job, Stop};
use crate::label::{Earned, Verdict};
use crate::session::Session;
use crate::{Engine, Findings, Kind, Source, Status};

/// Keeps the receipt within its size.
const MAX_QUERIES: usize = 50_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SmtQuestion {
    pub solver: Solver,
    /// What every query must give.
    pub expect: Option<Answer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    #[default]
    Z3,
    Cvc5,
    /// They must agree.
    Both,
}

impl Solver {
    pub(crate) fn engines(self) -> &'static [Engine] {
        match self {
            Self::Z3 => &[Engine::Z3],
            Self::Cvc5 => &[Engine::Cvc5],
            Self::Both => &[Engine::Z3, Engine::Cvc5],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Sat,
    Unsat,
}

impl From<Answer> for Status {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Sat => Self::Sat,
            Answer::Unsat => Self::Unsat,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryReport {
    pub line: usize,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What solvers answered, when `status` is no answer: they disagreed, or one of two gave none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Answer>,
}

impl QueryReport {
    /// Some solver gave this answer.
    pub fn got(&self, answer: Answer) -> bool {
        self.status == answer.into() || self.unconfirmed.contains(&answer)
    }
}

/// Every solver gave the same definite answer to every query, and nothing contradicts it.
#[derive(Debug)]
pub(crate) struct Answered(());

/// What one solver said, and why it said no more.
struct Solved {
    engine: Engine,
    transcript: Transcript,
    stop: Option<Stop>,
}

pub(crate) fn check(
    session: &Session,
    source: &Source,
    question: &SmtQuestion,
    findings: &mut Findings,
) -> Result<Verdict, Stop> {
    let script = Script::new(source.bytes(), &source.id.sha256[..32])
        .map_err(|error| Stop::Broken(error.to_string()))?;
    match script.queries.len() {
        0 => return Err(Stop::Broken("the file asks nothing: add `(check-sat)`".into())),
        1..=MAX_QUERIES => findings.warnings.clone_from(&script.warnings),
        _ => return Err(Stop::Broken(format!("a file may have {MAX_QUERIES} queries at most"))),
    }
    let solved = session.each(question.solver.engines(), |engine| solve(session, engine, &script));
    let solved = solved.into_iter().collect::<Result<Vec<_>, _>>()?;
    let (verdict, queries) = judge(&script.queries, &solved, question.expect);
    findings.queries = queries;
    Ok(verdict)
}

fn solve(session: &Session, engine: Engine, script: &Script) -> Result<Solved, Stop> {
    if engine == Engine::Z3 {
        return ask(session, engine, &["-smt2", "-in"], script);
    }
    let arguments = ["--lang=smt2", if script.incremental { "--incremental" } else { "--no-incremental" }];
    match ask(session, engine, &[&arguments[..], &["--produce-models"]].concat(), script)? {
        // To give models, cvc5 turns off simplifications that some files need.
        Solved { stop: Some(Stop::Limit(_)), .. } => ask(session, engine, &arguments, script),
        solved => Ok(solved),
    }
}

fn ask(session: &Session, engine: Engine, arguments: &[&str], script: &Script) -> Result<Solved, Stop> {
    let ran = session.run(&Job::new(session.find(engine)?, arguments), &script.text_for(engine))?;
    let transcript = transcript::read(script, &String::from_utf8_lossy(&ran.stdout));
    // Both solvers exit 1 after an error, even a harmless one.
    let stop = ran.ended().err();
    let is_itself = transcript.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(engine.name()));
    match &transcript.version {
        Some(version) if is_itself => session.note_version(engine, version),
        _ => return Err(ran.did_not_start()),
    }
    Ok(Solved { engine, transcript, stop })
}

fn judge(queries: &[Query], solved: &[Solved], expect: Option<Answer>) -> (Verdict, Vec<QueryReport>) {
    let (mut reports, mut first_problem) = (Vec::new(), None);
    for (index, query) in queries.iter().enumerate() {
        let status = match agreed_answer(index, query, solved, expect) {
            Ok(answer) => answer.into(),
            Err((status, problem)) => {
                first_problem.get_or_insert_with(|| {
                    Verdict::unverified(status, format!("the query on line {}: {problem}", query.line))
                });
                status
            }
        };
        let model = solved[0].transcript.replies.get(index).and_then(|reply| reply.model.clone());
        let answers = solved.iter().filter_map(|solved| solved.answer(index).ok());
        let unconfirmed = answers.filter(|answer| status != (*answer).into()).collect();
        reports.push(QueryReport { line: query.line, status, model, unconfirmed });
    }
    let stopped = || {
        solved
            .iter()
            .find_map(|solved| solved.stop.as_ref())
            .map(|stop| Verdict::unverified(stop.status(Kind::Smt), stop.to_string()))
    };
    let verdict = first_problem.or_else(stopped).unwrap_or_else(|| {
        let solvers = solved.iter().map(|solved| solved.engine.name()).collect::<Vec<_>>().join(" and ");
        let sat = reports.iter().filter(|report| report.status == Status::Sat).count();
        let status = reports[reports.len() - 1].status;
        let message = match reports.len() {
            1 => format!("{solvers} answered {status}"),
            all => format!("{solvers} answered all {all} queries: {sat} sat, {} unsat", all - sat),
        };
        Verdict { status, earned: Some(Earned::Answered(Answered(()))), message }
    });
    (verdict, reports)
}

fn agreed_answer(
    index: usize,
    query: &Query,
    solved: &[Solved],
    expect: Option<Answer>,
) -> Result<Answer, (Status, String)> {
    let answers = solved.iter().map(|solved| solved.answer(index)).collect::<Result<Vec<_>, _>>()?;
    let answer = answers[0];
    if let Some(other) = answers.iter().find(|other| **other != answer) {
        return Err((Status::Error, format!("the solvers disagree: Z3 answered {answer}, and cvc5 {other}")));
    }
    if let Some(declared) = query.declared.iter().find(|declared| **declared != answer) {
        return Err((
            Status::Error,
            format!("the answer is {answer}, but the file's :status says {declared}"),
        ));
    }
    match expect {
        Some(expected) if expected != answer => {
            Err((answer.into(), format!("the answer is {answer}, but {expected} was expected")))
        }
        _ => Ok(answer),
    }
}

impl Solved {
    fn answer(&self, index: usize) -> Result<Answer, (Status, String)> {
        let name = self.engine.name();
        match (self.transcript.replies.get(index), &self.transcript.error, &self.stop) {
            (Some(reply), _, _) => {
                reply.answer.ok_or_else(|| (Status::Unknown, format!("{name} answered unknown")))
            }
            (None, Some(error), _) => Err((Status::Error, format!("{name} said {error}"))),
            (None, None, Some(stop)) => Err((stop.status(Kind::Smt), stop.to_string())),
            (None, None, None) => Err((Status::Error, format!("{name} ended without an answer"))),
        }
    }
}

#[cfg(test)]
mod tests;
