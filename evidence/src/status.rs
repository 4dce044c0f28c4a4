//! Whether this host can attest `networkAccess: none`, found by building a sandbox and measuring it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use th_policy::{Host, Policy, Request, Site, View};
use th_probes::{Boundary, NetworkAccess, Provider};
use th_supervisor::{Blank, Wiring};

use crate::digest::random_hex;
use crate::error::Result;
use crate::finding::{Finding, Written};
use crate::receipt::{Predicate, Subject};
use crate::store::Store;
use crate::workspace::{Workspace, receipt_path};

const LIMITATIONS: [&str; 3] = [
    "This measures one sandbox on this host at this time. Each run is attested from its own readings.",
    "The host kernel and the user who started th are trusted.",
    "Stdio and the granted files are channels by design.",
];

/// `th.sandbox-status.v1`: the readings of a sandbox that ran nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Measurement {
    pub boundary: Option<Boundary>,
    pub network_access: NetworkAccess,
    /// Why it is not attested, with the fix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip)]
    finding: Vec<Subject>,
}

/// Truth Harness's status object.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SandboxStatus {
    schema_version: &'static str,
    platform: &'static str,
    pub available: bool,
    pub provider: &'static str,
    process_sandbox: &'static str,
    network_isolation: &'static str,
    filesystem_isolation: &'static str,
    can_attest_network_none: bool,
    pub reason: String,
    pub notes: Vec<String>,
}

/// The answer to `--write`.
#[derive(Debug, Serialize)]
pub struct StatusReply {
    pub status: SandboxStatus,
    pub written: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Written>,
    #[serde(skip)]
    pub receipt_path: std::path::PathBuf,
}

impl Predicate for Measurement {
    const SCHEMA: &str = "th.sandbox-status.v1";
    const ID_PREFIX: &str = "status";

    fn subjects(&self) -> Vec<Subject> {
        self.finding.clone()
    }
}

impl Measurement {
    /// Builds the sandbox that `th run` would build here. It stores nothing.
    pub fn take(blank: Blank, workspace: Option<&Path>, host: &Host) -> Result<Self> {
        let policy = Policy { workspace: workspace.map(Path::to_owned), ..Policy::default() };
        let mut request = Request { policy, ..Request::default() };
        let view = match View::resolve(&request, host) {
            Err(th_policy::Error::ImplicitWorkspace(_)) => {
                request.site = Site::Empty;
                View::resolve(&request, host)?
            }
            view => view?,
        };
        let measured = blank
            .build(&view, &request.policy.limits(), Wiring::Captured)
            .and_then(|sandbox| sandbox.measure());
        let (network_access, reason, boundary) = match measured {
            Ok(boundary) => (boundary.network_access(), boundary.failures(), Some(boundary)),
            Err(refusal) => {
                (NetworkAccess::Unknown, Some(refusal.reason), refusal.boundary.map(|boundary| *boundary))
            }
        };
        Ok(Self { boundary, network_access, reason, finding: Vec::new() })
    }

    pub fn status(&self) -> SandboxStatus {
        let attested = self.boundary.as_ref().filter(|_| self.network_access == NetworkAccess::None);
        let (provider, reason) = match attested.map(|boundary| boundary.provider) {
            Some(Provider::Namespaces) => {
                ("custom", "Fresh namespaces, Landlock and seccomp passed every check.")
            }
            Some(Provider::Container) => {
                ("container", "A container with no network, Landlock and seccomp passed every check.")
            }
            _ => {
                ("none", self.reason.as_deref().unwrap_or("No boundary could be attested. Run `th doctor`."))
            }
        };
        let available = provider != "none";
        let either = |yes, no| if available { yes } else { no };
        SandboxStatus {
            schema_version: "truth-harness.code-run-sandbox-status.v0",
            platform: "linux",
            available,
            provider,
            process_sandbox: either("enforced", "none"),
            network_isolation: either("enforced", "not-enforced"),
            filesystem_isolation: either("workspace-scoped", "working-directory-only"),
            can_attest_network_none: available,
            reason: reason.to_owned(),
            notes: [self.check_lines(), self.warnings()].concat(),
        }
    }

    /// Stores the signed readings in the workspace, and the finding too if they earn one.
    pub fn write(self, workspace: &Workspace, store: &Store) -> Result<StatusReply> {
        let mut status = self.status();
        let note = |name: &str| format!("The signed receipt {} holds the readings.", receipt_path(name));
        if !status.available {
            let receipt = store.sign(&self)?;
            status.notes.push(note(receipt.id()));
            return Ok(StatusReply {
                status,
                written: false,
                result: None,
                receipt_path: workspace.publish(&receipt)?,
            });
        }
        let run_id = format!("sandbox_run_{}", random_hex::<8>());
        status.notes.push(note(&run_id));
        let tags = [
            "code-run-sandbox",
            "sandbox-evidence",
            "network-none-attested",
            "passed",
            status.provider,
            status.network_isolation,
        ];
        let finding = Finding {
            schema_version: "truth-harness.sandbox-run.v0",
            run_id,
            folder: "findings",
            suffix: "-sandbox-run",
            title: "Code-run sandbox measurement".into(),
            summary: status.reason.clone(),
            status: "passed",
            replay: "th code sandbox-status --write --json".into(),
            body: ("measurement", serde_json::json!(status)),
            details: self.check_lines(),
            tags: tags.map(String::from).into(),
            limitations: LIMITATIONS.map(String::from).into(),
            warnings: self.warnings(),
        };
        let written = workspace.publish_finding(store, finding, |finding| Self { finding, ..self })?;
        Ok(StatusReply {
            status,
            written: true,
            receipt_path: written.receipt_path.clone(),
            result: Some(written),
        })
    }

    fn check_lines(&self) -> Vec<String> {
        let checks = self.boundary.iter().flat_map(|boundary| &boundary.checks);
        checks
            .map(|check| {
                format!(
                    "{} {}: {}.",
                    check.id.title(),
                    if check.passed { "passed" } else { "failed" },
                    check.detail
                )
            })
            .collect()
    }

    fn warnings(&self) -> Vec<String> {
        let Some(Boundary { unenforced, channels, .. }) = &self.boundary else { return Vec::new() };
        let unenforced = unenforced.iter().map(|rule| format!("Not enforced here: {rule}"));
        unenforced.chain(channels.iter().map(|channel| format!("Channel: {channel}"))).collect()
    }
}
