//! The engines' tools. No argument chooses a program, or reaches a file that a job could not read.

use std::path::{Path, PathBuf};

use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use th_engines::{Algebra, Answer, Call, Cas, Checked, Engine, Kind, Project};
use th_engines::{ProofQuestion, SmtQuestion, Solver, Source};
use th_evidence::{Error, Result, Workspace};
use th_policy::{Access, Request, View};
use th_supervisor::Cancel;

use super::Server;
use super::code::NoInput;
use super::tool::Tool;

/// Unless the operator sets a timeout.
const MAX_TIMEOUT_MS: u64 = 600_000;

pub fn tools() -> Vec<Tool> {
    let record = json!({ "written": { "type": "boolean" }, "record": {
        "type": "object",
        "description": "The signed check. `trust` is the only field that says what was earned.",
        "required": ["checkId", "status", "trust", "networkAccess"],
        "properties": {
            "checkId": { "type": "string" },
            "status": { "type": "string" },
            "trust": { "enum": ["unverified", "exact-computed", "cross-checked", "smt-checked", "proved"] },
            "networkAccess": { "enum": ["none", "unknown"] },
        },
    } });
    let backends = json!({ "backends": { "type": "array", "items": { "type": "object" } } });
    let checks = |title| ToolAnnotations::with_title(title).read_only(false).destructive(false);
    let reads = |title| ToolAnnotations::with_title(title).read_only(true);
    let list = |name, description, work| {
        Tool::new::<NoInput, _>(name, description, reads("List engines"), backends.clone(), work)
    };
    vec![
        Tool::new(
            "smt_check",
            "Answer every check-sat of an SMT-LIB file with Z3 or cvc5. Earns `smt-checked`, with the model for sat.",
            checks("Check an SMT-LIB file"),
            record.clone(),
            smt,
        ),
        Tool::new(
            "cas_check",
            "Check that an operation on an expression gives a result, with SymPy and a second engine. Earns \
             `cross-checked`. Write products with `*`. The constants are `pi` and `E`, and variables are complex.",
            checks("Check algebra"),
            record.clone(),
            cas,
        ),
        Tool::new(
            "ask",
            "Compute a symbolic result and cross-check it. It is `record.result`.",
            checks("Compute algebra"),
            record.clone(),
            ask,
        ),
        Tool::new(
            "proof_check",
            "Have Lean's kernel judge a .lean file. Earns `proved`, unless the proof rests on sorry, native_decide or \
             an axiom of its own. Pass `statement` to fix what must be proved.",
            checks("Check a Lean proof"),
            record,
            proof,
        ),
        Tool::new(
            "proof_project",
            "Inspect a Lake project without running Lean.",
            reads("Inspect a Lean project"),
            json!({ "problems": { "type": "array", "items": { "type": "string" } } }),
            project,
        ),
        Tool::new(
            "engines_verify",
            "Give each engine one true and one false fixture. It is an error when a required engine does not pass.",
            checks("Test the engines"),
            json!({ "report": { "type": "object" }, "written": { "type": "boolean" } }),
            verify,
        ),
        list("smt_backends", "List the SMT solvers. This earns no label.", |server, _, cancel| {
            inventory(server, Some(Kind::Smt), cancel)
        }),
        list("cas_backends", "List the algebra engines. This earns no label.", |server, _, cancel| {
            inventory(server, Some(Kind::Cas), cancel)
        }),
        list("proof_backends", "List the proof checkers. This earns no label.", |server, _, cancel| {
            inventory(server, Some(Kind::Proof), cancel)
        }),
        list("engine_manifest", "List every engine. This earns no label.", |server, _, cancel| {
            inventory(server, None, cancel)
        }),
    ]
}

/// An input with the fields that every check takes.
macro_rules! input {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct $name {
            $($fields)*
            /// A project folder inside the server's root, where paths start. By default the root.
            workspace_path: Option<PathBuf>,
            /// For each run of an engine. By default 30000, and 120000 for Lean.
            timeout_ms: Option<u64>,
            /// Also store the signed receipt in the workspace.
            #[serde(default)]
            write: bool,
        }

        impl $name {
            fn site<'a>(&self, server: &'a Server, cancel: Cancel) -> Result<Site<'a>> {
                Site::new(server, self.workspace_path.as_deref(), self.timeout_ms, self.write, cancel)
            }
        }
    };
}

input!(SmtInput {
    source_path: PathBuf,
    #[serde(default)]
    backend: Solver,
    /// What every query must give. Anything else is an error.
    expect: Option<Answer>,
    #[serde(default)]
    fail_on_unverified: bool,
});

input!(CasInput {
    #[serde(flatten, deserialize_with = "naming_the_field")]
    algebra: Algebra,
    #[serde(default)]
    fail_on_unverified: bool,
});

/// `flatten` alone would leave the field's name out of an error.
fn naming_the_field<'de, D: Deserializer<'de>>(fields: D) -> std::result::Result<Algebra, D::Error> {
    serde_path_to_error::deserialize(fields).map_err(serde::de::Error::custom)
}

input!(AskInput {
    /// "symbolic simplify|factor|expand|differentiate|integrate EXPRESSION [with respect to VARIABLE]"
    request: String,
    #[serde(default)]
    backend: Cas,
    #[serde(default)]
    fail_on_unverified: bool,
});

input!(ProofInput {
    source_path: PathBuf,
    /// The proof's full name. By default every theorem in the file.
    declaration_name: Option<String>,
    statement: Option<String>,
    /// The Lake project that the file is in.
    project_path: Option<PathBuf>,
    #[serde(default)]
    fail_on_unproved: bool,
});

input!(VerifyInput {
    /// Of z3, cvc5, maxima, lean and sage.
    #[serde(default)]
    require: Vec<Engine>,
});

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ProjectInput {
    /// A folder inside the server's root. By default the root.
    project_path: Option<PathBuf>,
}

fn smt(server: &Server, input: SmtInput, cancel: Cancel) -> Result<Value> {
    let site = input.site(server, cancel)?;
    let question = SmtQuestion { solver: input.backend, expect: input.expect };
    let checked = server.checker.smt(&site.source(&input.source_path)?, question, &site.call)?;
    site.reply(&checked, input.fail_on_unverified || input.expect.is_some())
}

fn cas(server: &Server, input: CasInput, cancel: Cancel) -> Result<Value> {
    let site = input.site(server, cancel)?;
    site.reply(&server.checker.cas(input.algebra.into(), &site.call)?, input.fail_on_unverified)
}

fn ask(server: &Server, input: AskInput, cancel: Cancel) -> Result<Value> {
    let site = input.site(server, cancel)?;
    site.reply(&server.checker.ask(&input.request, input.backend, &site.call)?, input.fail_on_unverified)
}

fn proof(server: &Server, input: ProofInput, cancel: Cancel) -> Result<Value> {
    let site = input.site(server, cancel)?;
    let source = site.source(&input.source_path)?;
    let project = input.project_path.map(|folder| site.project(&folder, &source)).transpose()?;
    let question = ProofQuestion { declaration: input.declaration_name, statement: input.statement, project };
    site.reply(&server.checker.proof(&source, question, &site.call)?, input.fail_on_unproved)
}

fn project(server: &Server, input: ProjectInput, _: Cancel) -> Result<Value> {
    let folder = server.operator.workspace(input.project_path.as_deref())?;
    let project = Project::inspect(&folder)?;
    let settings =
        project.lakefile.into_iter().chain(["lake-manifest.json", "lean-toolchain"]).map(Path::new);
    require_visible(
        server,
        project.lean_files.iter().map(PathBuf::as_path).chain(settings).map(|file| folder.join(file)),
    )?;
    Ok(json!(project))
}

fn verify(server: &Server, input: VerifyInput, cancel: Cancel) -> Result<Value> {
    let site = input.site(server, cancel)?;
    let verification = server.checker.verify(&input.require.into_iter().collect(), &site.call)?;
    let written =
        site.store.as_ref().map(|store| verification.write(store, &server.checker)).transpose()?.flatten();
    let (error, message) = (!verification.is_met(), verification.status());
    Ok(
        json!({ "error": error, "message": message, "report": verification.report(), "written": written.is_some() }),
    )
}

fn inventory(server: &Server, kind: Option<Kind>, cancel: Cancel) -> Result<Value> {
    Ok(json!(server.checker.inventory(kind, &Call { cancel: Some(cancel), ..Call::default() })?))
}

/// Where one call works, within what the operator allows.
struct Site<'a> {
    server: &'a Server,
    top: PathBuf,
    call: Call,
    store: Option<Workspace>,
}

impl<'a> Site<'a> {
    fn new(
        server: &'a Server,
        folder: Option<&Path>,
        timeout_ms: Option<u64>,
        write: bool,
        cancel: Cancel,
    ) -> Result<Self> {
        let (policy, top) = (server.operator.policy(), server.operator.workspace(folder)?);
        let ceiling = policy.limits().timeout_ms;
        let most = ceiling.unwrap_or(MAX_TIMEOUT_MS);
        if timeout_ms > Some(most) {
            return Err(Error::Invalid(format!("the operator allows a timeoutMs of {most} at most")));
        }
        if write && (policy.read_only || policy.scratch) {
            return Err(Error::Invalid(
                "the operator keeps the workspace unchanged. Leave out `write`".into(),
            ));
        }
        if write && !may_write(&view(server)?, &top) {
            return Err(Error::Invalid(format!(
                "the operator's policy keeps {top:?} unchanged. Leave out `write`, or name another workspacePath"
            )));
        }
        let call =
            Call { workspace: Some(top.clone()), timeout_ms: timeout_ms.or(ceiling), cancel: Some(cancel) };
        Ok(Self { server, store: write.then(|| Workspace::open(&top)).transpose()?, top, call })
    }

    fn source(&self, path: &Path) -> Result<Source> {
        let source = Source::inside(&self.top, path)?;
        require_visible(self.server, [self.top.join(&source.id().path)])?;
        Ok(source)
    }

    fn project(&self, folder: &Path, source: &Source) -> Result<String> {
        let name =
            Source::name(&self.server.operator.workspace(Some(&self.top.join(folder)))?, Some(&self.top))?;
        let (_, files) = Project::files(&self.top, &name, source)?;
        require_visible(self.server, files.iter().map(|file| self.top.join(file)))?;
        Ok(name)
    }

    fn reply(&self, checked: &Checked, must_earn: bool) -> Result<Value> {
        let written = self.store.as_ref().map(|store| store.publish(&checked.receipt)).transpose()?.is_some();
        let message = format!("{}: {}", checked.check.trust, checked.check.message);
        Ok(
            json!({ "error": must_earn && !checked.is_verified(), "written": written, "record": checked.record(), "message": message }),
        )
    }
}

/// What a job of this server would see.
fn view(server: &Server) -> Result<View> {
    let request = Request { policy: server.operator.policy().clone(), ..Request::default() };
    Ok(View::resolve(&request, server.warm.runner().host())?)
}

fn may_write(view: &View, folder: &Path) -> bool {
    view.ruling(folder).is_some_and(|grant| grant.access == Access::ReadWrite)
}

/// An engine's messages can quote its input.
fn require_visible(server: &Server, files: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let view = view(server)?;
    match files.into_iter().find(|file| view.ruling(file).is_none_or(|grant| grant.access == Access::Hidden))
    {
        Some(file) => Err(Error::Invalid(format!(
            "the policy hides {file:?}. Use another file, or ask for that one in its `ro`"
        ))),
        None => Ok(()),
    }
}
