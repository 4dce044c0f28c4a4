//! One line of facts for each receipt, and filters over them: what `th log` shows.

mod digest;
mod index;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use th_probes::NetworkAccess;

use crate::error::{Error, Result};
use crate::ledger::LedgerReader;
use crate::receipt::Receipt;
use crate::run::Command;
use crate::trust::Trust;
pub use index::{Found, Index};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub run_id: String,
    pub created_at: String,
    pub schema_version: String,
    pub status: Option<String>,
    pub exit_code: Option<u8>,
    pub duration_ms: Option<u64>,
    /// Never `none` unless `verified`.
    pub network_access: Option<NetworkAccess>,
    pub verified: bool,
    /// A check's label. Always `unverified` unless `verified`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust: Option<String>,
    /// The command line, or what the record is about.
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub workspace: Option<String>,
}

/// Each field that is set must match.
#[derive(Debug, Default)]
pub struct Filter {
    /// The start of the id, such as `run` or `check`.
    pub kind: Option<String>,
    pub statuses: Vec<String>,
    pub network_access: Option<NetworkAccess>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub workspace: Option<String>,
    /// Looked for in the id, summary, purpose and title, in any case.
    pub text: Option<String>,
    /// Only receipts older than the one with this id: the next page.
    pub before: Option<String>,
}

/// The fields of any record that a listing uses.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Facts {
    via: Option<String>,
    id: Option<Value>,
    purpose: Option<String>,
    title: Option<String>,
    command: Option<Command>,
    policy: Option<Place>,
    execution: Option<Ending>,
    network_access: Option<NetworkAccess>,
    status: Option<String>,
    trust: Option<String>,
    kind: Option<String>,
    operation: Option<String>,
    expression: Option<String>,
    source: Value,
    statement: Option<String>,
    file: Option<String>,
}

#[derive(Deserialize)]
struct Place {
    workspace: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ending {
    status: String,
    exit_code: Option<u8>,
    duration_ms: u64,
}

impl Listed {
    fn unverified(receipt: &Receipt) -> Self {
        let facts: Facts = receipt.predicate().unwrap_or_default();
        let about = [
            facts.kind.as_deref(),
            facts.operation.as_deref(),
            facts.expression.as_deref().or(facts.source["path"].as_str()),
            facts.statement.as_deref(),
            facts.file.as_deref(),
        ];
        let about = about.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Self {
            run_id: receipt.id().to_owned(),
            created_at: receipt.header.created_at.clone(),
            schema_version: receipt.header.schema_version.clone(),
            exit_code: facts.execution.as_ref().and_then(|ending| ending.exit_code),
            duration_ms: facts.execution.as_ref().map(|ending| ending.duration_ms),
            status: facts.execution.map(|ending| ending.status).or(facts.status),
            network_access: facts.network_access,
            verified: false,
            trust: facts.trust,
            summary: facts.command.map_or(about, |command| command.line()),
            via: facts.via,
            id: facts.id,
            purpose: facts.purpose,
            title: facts.title,
            workspace: facts.policy.and_then(|place| place.workspace),
        }
    }

    pub fn of(receipt: &crate::Verified) -> Self {
        Self { verified: true, ..Self::unverified(receipt) }
    }

    pub fn new(receipt: &Receipt, trust: &Trust) -> Self {
        Self::unverified(receipt).checked(receipt, trust)
    }

    fn checked(self, receipt: &Receipt, trust: &Trust) -> Self {
        match trust.verify(receipt) {
            Ok(_) => Self { verified: true, ..self },
            Err(_) => Self {
                network_access: Some(NetworkAccess::Unknown),
                trust: self.trust.as_ref().map(|_| "unverified".into()),
                ..self
            },
        }
    }

    /// In lower case.
    fn searched_texts(&self) -> Vec<String> {
        let id = self.id.as_ref().map(Value::to_string);
        let texts = [
            Some(&self.run_id),
            Some(&self.summary),
            self.purpose.as_ref(),
            self.title.as_ref(),
            id.as_ref(),
        ];
        texts.into_iter().flatten().map(|text| text.to_lowercase()).collect()
    }
}

impl Filter {
    fn admits(&self, listed: &Listed) -> bool {
        let holds = |sought: &String| {
            listed.searched_texts().iter().any(|text| text.contains(&sought.to_lowercase()))
        };
        self.kind.as_ref().is_none_or(|kind| listed.run_id.starts_with(kind))
            && (self.statuses.is_empty()
                || listed.status.as_ref().is_some_and(|status| self.statuses.contains(status)))
            && (self.workspace.is_none() || self.workspace == listed.workspace)
            && self.text.as_ref().is_none_or(holds)
    }

    fn select(&self, receipt: &Receipt, trust: &Trust) -> Option<Listed> {
        let is_in_time =
            self.until.is_none_or(|until| receipt.created().is_some_and(|created| created < until));
        let listed = is_in_time.then(|| Listed::unverified(receipt)).filter(|listed| self.admits(listed))?;
        Some(listed.checked(receipt, trust))
            .filter(|listed| self.network_access.is_none() || self.network_access == listed.network_access)
    }
}

fn no_such_receipt(id: &str) -> Error {
    Error::Missing(format!("the ledger has no receipt {id:?}"))
}

impl LedgerReader {
    /// Newest first. Only the receipts that match are verified, so take no more than you show.
    pub fn list<'a>(
        &'a self,
        filter: &'a Filter,
        trust: &'a Trust,
    ) -> Result<impl Iterator<Item = Result<Listed>> + 'a> {
        let receipts: Box<dyn Iterator<Item = _>> = match &filter.before {
            None => Box::new(self.newest_first()),
            Some(id) => Box::new(self.older_than(id)?.ok_or_else(|| no_such_receipt(id))?),
        };
        // Times are taken under the ledger's lock, so all that comes after an older one is older.
        let is_too_old = |receipt: &Receipt| {
            filter.since.zip(receipt.created()).is_some_and(|(since, created)| created < since)
        };
        let recent = receipts.take_while(move |receipt| !receipt.as_ref().is_ok_and(is_too_old));
        Ok(recent.filter_map(|receipt| receipt.map(|receipt| filter.select(&receipt, trust)).transpose()))
    }
}
