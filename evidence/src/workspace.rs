//! The `.truth-harness/` folder of a workspace. Our own formats live in its `th/` folder.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::digest::random_hex;
use crate::error::{Error, Result, optional};
use crate::folder::Folder;
use crate::receipt::{Receipt, now};
use crate::text;

pub(crate) const HARNESS: &str = ".truth-harness";
const RECEIPTS: &str = ".truth-harness/th/receipts";
const CLAIMS: &str = ".truth-harness/th/claims";
pub const PROJECT_FILE: &str = ".truth-harness/project.json";
const PROJECT_SCHEMA: &str = "truth-harness.workspace.v0";
const MAX_PROJECT_BYTES: usize = 1 << 20;

/// Truth Harness expects every one of these.
#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "receipts", "claims", "artifacts", "events", "indexes", "findings", "inventions", "cas", "proofs", "smt",
    "engine-runs", "benchmarks", "disclosures", "simulations", "patents", "experiments", "vault", "audits",
    "snapshots", "revisions", "sessions", "reviews", "validation", "literature", "notebook-runs", "code-runs",
    "model-contexts", "visuals", "routes",
];

pub struct Workspace {
    pub(crate) top: Folder,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialised {
    /// False when the project file was already there.
    pub created: bool,
    pub project_path: PathBuf,
    pub project: Value,
}

impl Workspace {
    /// `top` comes from [`th_policy::find_workspace`].
    pub fn open(top: &Path) -> Result<Self> {
        Folder::open(top).map(|top| Self { top })
    }

    /// The workspace that is a folder inside another, such as a pack's.
    pub fn within(top: Folder) -> Self {
        Self { top }
    }

    pub fn folder(&self) -> &Folder {
        &self.top
    }

    pub fn path(&self) -> &Path {
        self.top.path()
    }

    /// Makes whatever is absent, and changes nothing that is there.
    pub fn init(&self, name: Option<&str>) -> Result<Initialised> {
        let folder_name = self.path().file_name().map(|name| name.to_string_lossy());
        let name = name.or(folder_name.as_deref()).map_or("workspace", str::trim);
        if name.is_empty() {
            return Err(Error::Invalid("the workspace's name is empty. Give one with --name".into()));
        }
        let harness = self.top.make_folder(HARNESS)?;
        for folder in FOLDERS {
            harness.make_folder(folder)?;
        }
        let fresh = new_project(name);
        let created = self.project()?.is_none()
            && self.top.write_new(PROJECT_FILE, (text::json(&fresh) + "\n").as_bytes())?;
        Ok(Initialised {
            created,
            project_path: self.path().join(PROJECT_FILE),
            project: self.project()?.unwrap_or(fresh),
        })
    }

    pub(crate) fn project(&self) -> Result<Option<Value>> {
        let Some(bytes) = optional(self.top.read(PROJECT_FILE, MAX_PROJECT_BYTES))? else { return Ok(None) };
        let invalid = |cause: &str| {
            let path = self.path().join(PROJECT_FILE);
            Error::Invalid(format!(
                "{path:?} is not a project file: {cause}. Restore it, or remove it and run `th workspace init`"
            ))
        };
        let project: Value = serde_json::from_slice(text::without_mark(&bytes).map_err(invalid)?)
            .map_err(|error| invalid(&error.to_string()))?;
        if project["schemaVersion"] != PROJECT_SCHEMA {
            return Err(invalid(&format!("its schemaVersion is not {PROJECT_SCHEMA}")));
        }
        Ok(Some(project))
    }

    /// Stores a copy of a receipt in the workspace, and gives its absolute path.
    pub fn publish(&self, receipt: &Receipt) -> Result<PathBuf> {
        self.publish_as(receipt.id(), receipt)
    }

    pub fn publish_claim(&self, receipt: &Receipt) -> Result<()> {
        self.top.write(format!("{CLAIMS}/{}.intoto.jsonl", receipt.id()), receipt.line().as_bytes())
    }

    pub(crate) fn publish_as(&self, name: &str, receipt: &Receipt) -> Result<PathBuf> {
        let path = receipt_path(name);
        self.top.write(&path, receipt.line().as_bytes())?;
        Ok(self.path().join(path))
    }
}

/// The project's name, if the settings that no tool changes are as `init` writes them.
pub(crate) fn name_if_sound(project: &Value) -> Result<String> {
    fn holds(found: &Value, expected: &Value) -> bool {
        match expected {
            Value::Object(fields) => fields.iter().all(|(key, value)| holds(&found[key], value)),
            Value::Array(_) => found.is_array(),
            _ => found == expected,
        }
    }
    let is_sound = |(key, expected): &(&String, &Value)| match key.as_str() {
        "projectId" => project[key].as_str().is_some_and(crate::receipt::is_id),
        "displayName" => project[key].is_string(),
        "createdAt" | "updatedAt" => {
            project[key].as_str().is_some_and(|time| time.parse::<jiff::Timestamp>().is_ok())
        }
        _ => holds(&project[key], expected),
    };
    match new_project("").as_object().into_iter().flatten().find(|field| !is_sound(field)) {
        Some((key, _)) => Err(Error::Invalid(format!("its `{key}` is not what `th workspace init` writes"))),
        None => Ok(project["displayName"].as_str().unwrap_or_default().to_owned()),
    }
}

/// Relative to the workspace.
pub fn receipt_path(name: &str) -> String {
    format!("{RECEIPTS}/{name}.intoto.jsonl")
}

fn new_project(name: &str) -> Value {
    let directories: Map<_, _> =
        FOLDERS.iter().map(|name| (name.to_string(), format!("{HARNESS}/{name}").into())).collect();
    let time = now();
    json!({
        "schemaVersion": PROJECT_SCHEMA,
        "projectId": format!("th_{}", random_hex::<8>()),
        "displayName": name,
        "createdAt": time,
        "updatedAt": time,
        "privacy": {
            "mode": "local-only",
            "localFirst": true,
            "networkAccess": "none",
            "dataResidency": "local-workspace",
            "externalDisclosures": [],
        },
        "policies": {
            "externalCalls": "disabled-by-default",
            "disclosure": "required-for-external-calls",
            "secrets": "environment-only",
            "portability": "relative-paths",
        },
        "directories": directories,
    })
}
