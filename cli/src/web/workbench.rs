//! What the routes share, and the threads on which they do their work.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use th_engines::{Call, Checker, Inventory};
use th_evidence::{Error, Index, Measurement, Runner, SandboxStatus};
use th_policy::{Host, find_workspace};
use th_supervisor::{Blank, Cancel, Spawner};
use tokio::sync::Semaphore;

use super::reply::{Outcome, Problem};

const MAX_CHECKS: usize = 4;
const INDEX_PAUSE: Duration = Duration::from_millis(250);

pub type Shared = State<Arc<Workbench>>;

pub struct Workbench {
    pub host: Host,
    /// `None` when started in `/` or the home folder.
    pub workspace: Option<PathBuf>,
    pub started_at: String,
    /// Measured at start-up, so that a request without the token builds no sandbox.
    pub sandbox: SandboxStatus,
    pub checker: Checker,
    /// From the last time that the engines were started.
    pub inventory: Mutex<Option<Inventory>>,
    pub index: Index,
    turns: Arc<Semaphore>,
}

impl Workbench {
    /// Call it while the process has one thread.
    pub fn open(workspace: Option<&Path>) -> Result<Arc<Self>, Error> {
        let spawner = Spawner::for_threads().map_err(|refusal| Error::Invalid(refusal.reason))?;
        let host = Host::current()?;
        let workspace = match find_workspace(workspace, &host) {
            Err(th_policy::Error::ImplicitWorkspace(_)) => None,
            found => Some(found?),
        };
        let sandbox = Measurement::take(Blank::start(&spawner), workspace.as_deref(), &host)?.status();
        let runner = Arc::new(Runner::new(host.clone()));
        Ok(Arc::new(Self {
            checker: Checker::new(runner, Arc::new(spawner), BTreeMap::new()),
            index: Index::new(host.clone()),
            started_at: th_evidence::now(),
            inventory: Mutex::default(),
            turns: Arc::new(Semaphore::new(MAX_CHECKS)),
            host,
            workspace,
            sandbox,
        }))
    }

    pub fn index_in_background(self: &Arc<Self>) {
        let workbench = self.clone();
        std::thread::spawn(move || {
            loop {
                // A search meets the same error, and reports it.
                if !workbench.index.advance().unwrap_or(false) {
                    std::thread::sleep(INDEX_PAUSE);
                }
            }
        });
    }

    pub fn workspace(&self) -> Result<&Path, Problem> {
        let fix = "this server has no workspace. Start `th web` in a project, or pass --workspace";
        self.workspace.as_deref().ok_or_else(|| Problem::new(StatusCode::CONFLICT, fix))
    }

    pub fn call(&self) -> Call {
        Call { workspace: self.workspace.clone(), ..Call::default() }
    }

    /// Off the thread that serves the connections.
    pub async fn work(self: Arc<Self>, work: impl FnOnce(&Self) -> Outcome + Send + 'static) -> Outcome {
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(broken)?
    }

    /// Work that starts engines. They are stopped if the client leaves.
    pub async fn check(
        self: Arc<Self>,
        check: impl FnOnce(&Self, Call) -> Outcome + Send + 'static,
    ) -> Outcome {
        let turn = self.turns.clone().try_acquire_owned().map_err(|_| {
            let fix = format!("{MAX_CHECKS} checks are running. Try again when one has ended");
            Problem::new(StatusCode::TOO_MANY_REQUESTS, fix)
        })?;
        let waiting = CancelOnDrop(Cancel::new().map_err(broken)?);
        let call = Call { cancel: Some(waiting.0.clone()), ..self.call() };
        self.work(move |workbench| {
            let _turn = turn;
            check(workbench, call)
        })
        .await
    }
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

fn broken(error: impl std::fmt::Display) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error)
}
