//! Algebra checks: a result must convince SymPy and a second, independent engine.

mod ask;
mod engines;
mod expression;
mod parser;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::ask::understand;
pub use self::engines::Opinion;
use self::engines::Reply;
pub(crate) use self::engines::job;
use self::expression::{Expr, Variables};
use crate::job::Stop;
use crate::label::{Earned, Verdict};
use crate::session::Session;
use crate::text::excerpt;
use crate::{Engine, Error, Findings, SourceId, Status};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CasQuestion {
    pub operation: Operation,
    pub expression: String,
    /// Absent when SymPy is to compute it, and in a record when it could not.
    pub result: Option<String>,
    /// By default `x`, or for `th ask` the expression's only variable. A record always names it.
    pub variable: Option<String>,
    /// The engine that must agree with SymPy.
    pub cas: Cas,
    /// SymPy computed the result, for `th ask`.
    #[serde(default)]
    pub computed: bool,
}

/// A result to check, as a caller gives it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Algebra {
    pub operation: Operation,
    pub expression: String,
    pub result: String,
    /// By default x.
    pub variable: Option<String>,
    #[serde(default)]
    pub backend: Cas,
}

impl From<Algebra> for CasQuestion {
    fn from(Algebra { operation, expression, result, variable, backend }: Algebra) -> Self {
        Self { operation, expression, result: Some(result), variable, cas: backend, computed: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Simplify,
    Factor,
    Expand,
    Differentiate,
    Integrate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cas {
    #[default]
    Maxima,
    Sage,
}

impl Operation {
    /// The answer depends on which variable is meant.
    pub fn is_calculus(self) -> bool {
        matches!(self, Self::Differentiate | Self::Integrate)
    }
}

impl CasQuestion {
    /// Checks that it parses, and names its variable as a record would.
    pub fn settle(&mut self) -> Result<(), Error> {
        Problem::read(self).map(drop)
    }

    pub(crate) fn engines(&self) -> [Engine; 2] {
        [if self.cas == Cas::Sage { Engine::Sage } else { Engine::Maxima }, Engine::Sympy]
    }

    /// There is no file, so the hash covers the question's own words.
    pub(crate) fn source(&self) -> SourceId {
        let words = serde_json::json!([self.operation, self.expression, self.result, self.variable]);
        SourceId { path: "(expression)".into(), sha256: th_evidence::sha256(words.to_string()) }
    }
}

/// SymPy and the second engine each showed the equality, and the result has the form asked for.
#[derive(Debug)]
pub(crate) struct Agreed(());

/// SymPy computed the result and confirmed it, and the second engine had no say.
#[derive(Debug)]
pub(crate) struct Computed(());

/// A question, parsed.
pub(crate) struct Problem {
    operation: Operation,
    expression: Expr,
    result: Option<Expr>,
    variable: usize,
    variables: Variables,
    /// The expression has variables, and not the one that it is differentiated or integrated by.
    lacks_variable: bool,
}

impl Problem {
    /// Also settles the question's variable.
    pub fn read(question: &mut CasQuestion) -> Result<Self, Error> {
        let mut variables = Variables::default();
        let parse = |part, text: &str, variables: &mut _| {
            parser::parse(text, variables).map_err(|error| Error::Syntax { part, error })
        };
        let expression = parse("expression", &question.expression, &mut variables)?;
        let is_calculus = question.operation.is_calculus();
        let name = match (&question.variable, &variables.names[..]) {
            (Some(name), _) => name.trim().to_owned(),
            // What a check claims must not depend on a guess.
            (None, _) if !question.computed => "x".into(),
            (None, [name]) => name.clone(),
            (None, names) if is_calculus && !names.is_empty() && !names.contains(&"x".into()) => {
                return Err(Error::Input(format!(
                    "the expression has no x: name the variable, one of {}",
                    names.join(", ")
                )));
            }
            (None, _) => "x".into(),
        };
        let lacks_variable = is_calculus && !variables.names.is_empty() && !variables.names.contains(&name);
        let Expr::Variable(variable) = parse("variable", &name, &mut variables)? else {
            return Err(Error::Input(format!("{name:?} is not the name of a variable")));
        };
        question.variable = Some(name);
        let result = match (&question.result, question.computed) {
            (_, true) => None,
            (Some(result), false) => Some(parse("result", result, &mut variables)?),
            (None, false) => return Err(Error::Input("a check needs a result".into())),
        };
        Ok(Self { operation: question.operation, expression, result, variable, variables, lacks_variable })
    }
}

pub(crate) fn check(
    session: &Session,
    mut problem: Problem,
    question: &mut CasQuestion,
    findings: &mut Findings,
) -> Result<Verdict, Stop> {
    for (name, meant) in
        [("e", "E for Euler's number"), ("i", "sqrt(-1)"), ("I", "sqrt(-1)"), ("Pi", "pi"), ("PI", "pi")]
    {
        if problem.variables.names.iter().any(|known| known == name) {
            findings
                .warnings
                .push(format!("`{name}` is read as a variable: for the constant, write {meant}"));
        }
    }
    if problem.lacks_variable {
        findings.warnings.push(format!(
            "the expression has no {}, so it is a constant: for another variable, pass --variable",
            problem.variables.names[problem.variable]
        ));
    }
    if !question.computed {
        // Neither starts unless both are there.
        question.engines().into_iter().try_for_each(|engine| session.find(engine).map(drop))?;
    } else {
        question.result = None;
        match compute(session, &mut problem)? {
            Ok(result) => question.result = Some(result),
            Err(problem) => {
                return Ok(Verdict::unverified(Status::Failed, format!("SymPy gave no result: {problem}")));
            }
        }
    }
    let [second, _] = question.engines();
    let replies = session.each(&question.engines(), |engine| engines::ask(session, engine, &problem));
    let opinions = question.engines().into_iter().zip(&replies);
    findings.opinions =
        opinions.filter_map(|(engine, reply)| Some((engine, reply.as_ref().ok()?.verdict))).collect();
    let Ok([of_second, of_sympy]) = <[_; 2]>::try_from(replies) else {
        unreachable!("two engines were asked")
    };
    judge(of_sympy?, second, of_second, question.computed, &problem.variables)
}

/// The result is checked from the very text that is shown.
fn compute(session: &Session, problem: &mut Problem) -> Result<Result<String, String>, Stop> {
    let reply = engines::ask(session, Engine::Sympy, problem)?;
    let said = problem.variables.translate(&reply.detail);
    if reply.verdict != Opinion::Computed {
        return Ok(Err(excerpt(&said, 500)));
    }
    problem.result = parser::parse(&said, &mut problem.variables).ok();
    Ok(match problem.result {
        Some(_) => Ok(said),
        None => Err(format!("its answer is beyond what `th` can check: {}", excerpt(&said, 500))),
    })
}

fn judge(
    sympy: Reply,
    second: Engine,
    of_second: Result<Reply, Stop>,
    computed: bool,
    variables: &Variables,
) -> Result<Verdict, Stop> {
    let detail = |reply: &Reply| excerpt(&variables.translate(&reply.detail), 500);
    let passed = |earned, message| Ok(Verdict { status: Status::Passed, earned: Some(earned), message });
    let name = second.name();
    if sympy.verdict != Opinion::Equal {
        return Ok(Verdict::unverified(Status::Failed, format!("SymPy: {}", detail(&sympy))));
    }
    let doubt = match of_second {
        Ok(reply) => match reply.verdict {
            Opinion::Equal => return passed(Earned::Agreed(Agreed(())), format!("{name} and SymPy agree")),
            Opinion::Undecided => Ok(format!("{name} could not reduce the difference of the two sides to 0")),
            Opinion::Question => Err(Stop::Broken(format!("{name} asked: {}", detail(&reply)))),
            _ => return Ok(Verdict::unverified(Status::Failed, format!("{name} could not evaluate it"))),
        },
        Err(stop) => Err(stop),
    };
    let alone = |doubt| passed(Earned::Computed(Computed(())), format!("SymPy alone computed this: {doubt}"));
    match doubt {
        Ok(doubt) if computed => alone(doubt),
        Err(Stop::Unavailable(doubt)) if computed => alone(doubt),
        Ok(doubt) => Ok(Verdict::unverified(Status::Failed, doubt)),
        Err(stop) => Err(stop),
    }
}

#[cfg(test)]
mod tests;
