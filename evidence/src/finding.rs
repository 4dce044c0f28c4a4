//! Truth Harness's findings: a JSON record, its Markdown twin, and our receipt that vouches for both.

use std::fmt::Write;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use crate::digest::sha256;
use crate::error::Result;
use crate::receipt::{Predicate, Receipt, Subject, now};
use crate::store::Store;
use crate::text::{self, markdown};
use crate::workspace::{HARNESS, Workspace, receipt_path};

/// The format cannot say `unknown`, so write one only for what was attested.
pub struct Finding {
    pub schema_version: &'static str,
    pub run_id: String,
    /// In `.truth-harness/`. The files are named `DATE-<run_id><suffix>`.
    pub folder: &'static str,
    pub suffix: &'static str,
    pub title: String,
    pub summary: String,
    pub status: &'static str,
    /// The command that makes it again.
    pub replay: String,
    /// The key that holds the result, and the result.
    pub body: (&'static str, Value),
    /// The result for a person, a line each.
    pub details: Vec<String>,
    pub tags: Vec<String>,
    pub limitations: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    pub record: Value,
    pub json_path: PathBuf,
    pub markdown_path: PathBuf,
    pub markdown: String,
    #[serde(skip)]
    pub receipt: Receipt,
    #[serde(skip)]
    pub receipt_path: PathBuf,
}

impl Finding {
    fn markdown(&self, created_at: &str) -> String {
        let mut page =
            format!("# {}\n\n{}\n\n| | |\n|---|---|\n", markdown(&self.title), markdown(&self.summary));
        let receipt = receipt_path(&self.run_id);
        let facts = [
            ("Run", &*self.run_id),
            ("Created", created_at),
            ("Status", self.status),
            ("Replay", &self.replay),
            ("Signed receipt", &receipt),
        ];
        for (name, value) in facts {
            let _ = writeln!(page, "| {name} | {} |", markdown(value));
        }
        for (heading, lines) in
            [("Results", &self.details), ("Limitations", &self.limitations), ("Warnings", &self.warnings)]
        {
            if !lines.is_empty() {
                let _ = write!(page, "\n## {heading}\n\n");
                page.extend(lines.iter().map(|line| format!("- {}\n", markdown(line))));
            }
        }
        page
    }
}

impl Workspace {
    /// `record` makes the predicate to sign. Its subjects must be the two that it is given.
    pub fn publish_finding<P: Predicate>(
        &self,
        store: &Store,
        mut finding: Finding,
        record: impl FnOnce(Vec<Subject>) -> P,
    ) -> Result<Written> {
        self.init(None)?;
        finding.tags.sort();
        finding.tags.dedup();
        let created_at = now();
        let stem = format!(
            "{HARNESS}/{}/{}-{}{}",
            finding.folder,
            &created_at[..10],
            finding.run_id,
            finding.suffix
        );
        let (json_path, markdown_path) = (format!("{stem}.json"), format!("{stem}.md"));
        let markdown = finding.markdown(&created_at);
        let (key, body) = &finding.body;
        let stored = json!({
            "schemaVersion": finding.schema_version,
            "runId": finding.run_id,
            "title": finding.title,
            "summary": finding.summary,
            "createdAt": created_at,
            "status": finding.status,
            "localOnly": true,
            "networkAccess": "none",
            "replay": finding.replay,
            *key: body,
            "artifacts": {"json": json_path, "markdown": markdown_path},
            "tags": finding.tags,
            "limitations": finding.limitations,
            "warnings": finding.warnings,
        });
        let json = text::json(&stored) + "\n";
        let receipt = store.sign(&record(vec![
            Subject::new(&json_path, sha256(&json)),
            Subject::new(&markdown_path, sha256(&markdown)),
        ]))?;
        // The receipt goes first, so that no reader meets a finding without one.
        let receipt_path = self.publish_as(&finding.run_id, &receipt)?;
        self.top.write(&markdown_path, markdown.as_bytes())?;
        self.top.write(&json_path, json.as_bytes())?;
        let (json_path, markdown_path) = (self.path().join(json_path), self.path().join(markdown_path));
        Ok(Written { record: stored, json_path, markdown_path, markdown, receipt, receipt_path })
    }
}
