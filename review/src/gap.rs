//! Something that keeps an audit from passing, with the command that would close it.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub kind: GapKind,
    /// The file, claim, proof or requirement.
    pub subject: String,
    pub detail: String,
    /// To be run from the top of the workspace. `None` when it takes a person.
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapKind {
    /// A stored file is not what a trusted key signed.
    Forged,
    Missing,
    /// The evidence is for a source that has changed.
    Stale,
    /// An engine did not accept it.
    Rejected,
}

impl Gap {
    pub(crate) fn new(
        kind: GapKind,
        subject: impl Into<String>,
        detail: impl Into<String>,
        command: Option<String>,
    ) -> Self {
        Self { kind, subject: subject.into(), detail: detail.into(), command }
    }
}

impl fmt::Display for GapKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Forged => "forged",
            Self::Missing => "missing",
            Self::Stale => "stale",
            Self::Rejected => "rejected",
        })
    }
}
