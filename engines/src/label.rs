//! Trust labels. Each is made from a witness that only the reader of an engine's verdict can construct.

use serde::{Deserialize, Serialize};

use crate::{cas, proof, smt};

/// A label as a record holds it. It counts only inside a verified receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trust {
    Unverified,
    ExactComputed,
    CrossChecked,
    SmtChecked,
    Proved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Sat,
    Unsat,
    Unknown,
    Passed,
    Failed,
    Accepted,
    Rejected,
    SolverUnavailable,
    BackendUnavailable,
    Error,
}

#[derive(Debug)]
pub(crate) enum Earned {
    Answered(smt::Answered),
    Computed(cas::Computed),
    Agreed(cas::Agreed),
    Accepted(proof::Accepted),
}

#[derive(Debug)]
pub(crate) struct Verdict {
    pub status: Status,
    pub earned: Option<Earned>,
    pub message: String,
}

impl Verdict {
    pub fn unverified(status: Status, message: impl Into<String>) -> Self {
        Self { status, earned: None, message: message.into() }
    }

    pub fn trust(&self) -> Trust {
        match self.earned {
            None => Trust::Unverified,
            Some(Earned::Answered(_)) => Trust::SmtChecked,
            Some(Earned::Computed(_)) => Trust::ExactComputed,
            Some(Earned::Agreed(_)) => Trust::CrossChecked,
            Some(Earned::Accepted(_)) => Trust::Proved,
        }
    }
}
