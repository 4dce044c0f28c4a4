//! Which engines start in the sandbox. Being available earns no label.

use serde::Serialize;

use crate::job::{Job, Stop};
use crate::session::Session;
use crate::{Call, Checker, Engine, Error, Kind};

#[derive(Debug, Serialize)]
pub struct Inventory {
    pub backends: Vec<BackendReport>,
    pub note: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendReport {
    pub backend_id: Engine,
    pub kind: Kind,
    pub status: Availability,
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What is wrong, with the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Availability {
    Available,
    Missing,
    Error,
}

impl Checker {
    /// Whether there is a program to start. It starts nothing.
    pub fn finds(&self, engine: Engine, call: &Call) -> bool {
        self.finder(call).find(engine).is_ok()
    }

    /// The engines of one kind, or all of them.
    pub fn inventory(&self, kind: Option<Kind>, call: &Call) -> Result<Inventory, Error> {
        let engines: Vec<_> = Engine::ALL
            .into_iter()
            .filter(|engine| kind.is_none_or(|kind| engine.facts().kind == kind))
            .collect();
        let session = Session::new(self, call, Kind::Cas)?;
        let backends = session
            .each(&engines, |engine| report(&session, engine))
            .into_iter()
            .collect::<Result<_, _>>()?;
        Ok(Inventory {
            backends,
            note: "Being available earns no label. `th engines verify` tests each engine.",
        })
    }
}

fn report(session: &Session, engine: Engine) -> Result<BackendReport, Error> {
    let facts = engine.facts();
    let found = session.find(engine);
    let command =
        found.as_ref().map_or(facts.programs[0].into(), |found| found.program.display().to_string());
    let failure = if found.is_ok() { Availability::Error } else { Availability::Missing };
    let version = found.and_then(|installation| {
        let ran = session.run(&Job::new(installation, facts.version), b"")?;
        let version = version_in(&String::from_utf8_lossy(&ran.stdout));
        version.filter(|_| matches!(ran.ended(), Ok(0))).ok_or_else(|| ran.did_not_start())
    });
    let (status, version, message) = match version {
        Ok(version) => (Availability::Available, Some(version), None),
        Err(Stop::Fatal(error)) => return Err(error.into()),
        Err(stop) => (failure, None, Some(stop.to_string())),
    };
    Ok(BackendReport { backend_id: engine, kind: facts.kind, status, command, version, message })
}

fn version_in(output: &str) -> Option<String> {
    // Maxima on ECL names the files that it loads first.
    let mut words = output.lines().filter(|line| !line.starts_with(';')).flat_map(str::split_whitespace);
    let word = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'))?;
    Some(crate::text::excerpt(word.trim_end_matches([',', ')']), 80))
}
