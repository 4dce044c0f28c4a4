//! The record of one check. These types are the receipt format `th.check.v1`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use th_evidence::{Predicate, Receipt, Run, Subject};
use th_probes::NetworkAccess;

use crate::{
    CasQuestion, Engine, Kind, Opinion, ProofQuestion, QueryReport, SmtQuestion, Status, Theorem, Trust,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub status: Status,
    pub trust: Trust,
    pub message: String,
    /// `none` when at least one engine ran, and every run was attested.
    pub network_access: NetworkAccess,
    #[serde(flatten)]
    pub question: Question,
    pub source: SourceId,
    pub timeout_ms: u64,
    /// The first of `engines`.
    pub backend: Backend,
    pub engines: Vec<Backend>,
    #[serde(flatten)]
    pub findings: Findings,
    /// The receipts of `runs`, in the same order.
    pub run_ids: Vec<String>,
    pub runs: Vec<Run>,
}

/// With the source, all that is needed to run the check again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Question {
    Smt(SmtQuestion),
    Cas(CasQuestion),
    Proof(ProofQuestion),
}

impl Question {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Smt(_) => Kind::Smt,
            Self::Cas(_) => Kind::Cas,
            Self::Proof(_) => Kind::Proof,
        }
    }

    /// The folder of a proof's Lake project.
    pub fn project(&self) -> Option<&str> {
        match self {
            Self::Proof(proof) => proof.project.as_deref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceId {
    /// Relative to the workspace, or absolute when outside it.
    pub path: String,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backend {
    pub id: Engine,
    pub version: Option<String>,
    pub command: Option<String>,
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Findings {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<QueryReport>,
    /// What each algebra engine said.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub opinions: BTreeMap<Engine, Opinion>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub theorems: Vec<Theorem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axioms: Option<Vec<String>>,
    /// Covers the names and contents of the project's files that Lake was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_sha256: Option<String>,
    /// What Lean printed. The file can print anything, so this is for people only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostics: Option<String>,
    pub warnings: Vec<String>,
}

impl Predicate for Check {
    const SCHEMA: &'static str = "th.check.v1";
    const ID_PREFIX: &'static str = "check";

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::new(&self.source.path, &self.source.sha256)]
    }
}

/// A check, signed and in the ledger.
#[derive(Clone, Debug)]
pub struct Checked {
    pub check: Check,
    pub receipt: Receipt,
}

impl Checked {
    pub fn is_verified(&self) -> bool {
        self.check.trust != Trust::Unverified
    }

    /// The record that every interface shows: the signed one, less the runs' readings.
    pub fn record(&self) -> Value {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Record<'a> {
            schema_version: &'a str,
            check_id: &'a str,
            created_at: &'a str,
            #[serde(flatten)]
            check: &'a Check,
        }
        let (header, check) = (&self.receipt.header, &self.check);
        let mut record = serde_json::json!(Record {
            schema_version: Check::SCHEMA,
            check_id: &header.run_id,
            created_at: &header.created_at,
            check
        });
        record.as_object_mut().map(|record| record.remove("runs"));
        record
    }
}
