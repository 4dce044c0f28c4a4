//! What the server is, and what this host can do.

use std::sync::PoisonError;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use th_engines::Engine;

use super::reply::{Outcome, Reply};
use super::workbench::{Shared, Workbench};

pub const SCHEMA: &str = "th.web-status.v1";
pub const COMPOSE: &str = "docker compose -f images/compose.yaml";

const VERIFIER_SERVICES: [&str; 3] = ["engine-smoke", "lean-proof", "all-engines"];
const VERIFIER_NOTES: [&str; 2] = [
    "Run these in a checkout of th. Each tests its engines in a container with no network.",
    "This is guidance: it starts nothing and earns no label.",
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub kind: RuntimeKind,
    pub version: String,
    pub started_at: String,
    pub pid: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    Native,
    Container,
}

/// Any user of the machine can read this, so it names no path, user, key or receipt.
pub async fn public(State(workbench): Shared) -> Outcome {
    workbench.work(|workbench| Ok(Reply(public_status(workbench)))).await
}

fn public_status(workbench: &Workbench) -> Value {
    let mut sandbox = workbench.sandbox.clone();
    sandbox.notes =
        vec!["Measured when the server started. Each run is attested from its own readings.".into()];
    if !sandbox.available {
        sandbox.reason = "No boundary could be attested. Run `th doctor`.".into();
    }
    let markers = th_probes::container_markers();
    let is_container = markers.variable && markers.runtime.is_some();
    let runtime = Runtime {
        kind: if is_container { RuntimeKind::Container } else { RuntimeKind::Native },
        version: env!("CARGO_PKG_VERSION").into(),
        started_at: workbench.started_at.clone(),
        pid: std::process::id(),
    };
    let backends = Engine::ALL.map(|engine| backend(workbench, engine));
    let missing =
        backends.iter().filter(|backend| backend["status"] == "missing" || backend["status"] == "error");
    json!({
        "schemaVersion": SCHEMA,
        "runtime": runtime,
        "safety": {"codeRunSandbox": sandbox},
        "dockerVerifier": {
            "commands": VERIFIER_SERVICES.map(|service| format!("{COMPOSE} run --rm {service}")),
            "missingEngines": missing.map(|backend| &backend["backendId"]).collect::<Vec<_>>(),
            "notes": VERIFIER_NOTES,
        },
        "engineManifest": {"backends": backends},
    })
}

/// Starting an engine signs a receipt, which takes the token. Until then it is only `found`.
fn backend(workbench: &Workbench, engine: Engine) -> Value {
    let inventory = workbench.inventory.lock().unwrap_or_else(PoisonError::into_inner);
    let mut reports = inventory.iter().flat_map(|inventory| &inventory.backends);
    let status = match reports.find(|report| report.backend_id == engine) {
        Some(report) => json!(report.status),
        None if workbench.checker.finds(engine, &workbench.call()) => json!("found"),
        None => json!("missing"),
    };
    json!({"backendId": engine, "name": engine.name(), "kind": engine.facts().kind, "status": status})
}

pub async fn host(State(workbench): Shared) -> Reply {
    let inventory = workbench.inventory.lock().unwrap_or_else(PoisonError::into_inner);
    let workspace = workbench.workspace.as_deref().map(std::path::Path::to_string_lossy);
    Reply(json!({"workspace": workspace, "sandbox": workbench.sandbox, "inventory": *inventory}))
}

pub async fn start_engines(State(workbench): Shared) -> Outcome {
    let start = |workbench: &Workbench, call: th_engines::Call| {
        // Engines that a leaving client stopped would be remembered as broken.
        let inventory = workbench.checker.inventory(None, &th_engines::Call { cancel: None, ..call })?;
        let reply = Reply(json!({"inventory": inventory}));
        *workbench.inventory.lock().unwrap_or_else(PoisonError::into_inner) = Some(inventory);
        Ok(reply)
    };
    workbench.check(start).await
}
