//! The way in for the command line, MCP and the web server alike.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use th_evidence::{Runner, WarmRunner};
use th_policy::{Host, Policy, Request, Site, Size};
use th_supervisor::{Blank, Cancel, Refusal, Spawner};

use crate::ahead::Ahead;
use crate::installation::{Finder, Installation};
use crate::job::{Stop, most_bytes};
use crate::session::Session;
use crate::{
    Cas, CasQuestion, Check, Checked, Engine, Error, Findings, Kind, ProofQuestion, Question, SmtQuestion,
    Source,
};
use crate::{cas, proof, smt};

/// Threads can share one.
pub struct Checker {
    pub(crate) runner: Arc<Runner>,
    spawner: Arc<Spawner>,
    begun: Mutex<Option<Blank<'static>>>,
    pub(crate) ahead: Option<Ahead>,
    pub(crate) warm: Option<Arc<WarmRunner>>,
    ceiling: Policy,
    commands: BTreeMap<Engine, PathBuf>,
    /// The default workspace and a server's root, which jobs write.
    writable: Vec<PathBuf>,
}

/// What one request may choose, besides its question.
#[derive(Clone, Default)]
pub struct Call {
    /// Paths in the record are relative to it.
    pub workspace: Option<PathBuf>,
    /// For each run of an engine.
    pub timeout_ms: Option<u64>,
    pub cancel: Option<Cancel>,
}

/// What a command for one check can start before it reads its flags and files.
pub struct HeadStart {
    /// With the part that is the same for every check of a kind. It goes to [`Checker::starting_in`].
    pub blank: Blank<'static>,
    pub helper: Result<Spawner, Refusal>,
}

impl HeadStart {
    /// For a program that has one thread and has read no key.
    pub fn new(kind: Kind) -> Self {
        // One right after the other, or each would make this process copy the same pages again.
        let (mut blank, helper) = (Blank::start(&Spawner::Direct), Spawner::for_threads());
        if let Ok(host) = Host::current() {
            let policy = Policy { memory: Some(Size::from_bytes(most_bytes(kind).0)), ..Policy::default() };
            blank = blank.expect(&Request { site: Site::Bare, policy, ..Request::default() }, &host);
        }
        Self { blank, helper }
    }
}

impl Checker {
    /// `commands` are the operator's own choice of programs, which beat variables and `PATH`.
    /// Engines run side by side, so `spawner` must be one for threads.
    pub fn new(runner: Arc<Runner>, spawner: Arc<Spawner>, commands: BTreeMap<Engine, PathBuf>) -> Self {
        let writable = th_policy::find_workspace(None, runner.host()).into_iter().collect();
        Self {
            runner,
            spawner,
            begun: Mutex::default(),
            ahead: None,
            warm: None,
            ceiling: Policy::default(),
            commands,
            writable,
        }
    }

    /// The first engine gets these namespaces, which were made while the caller did other work.
    pub fn starting_in(self, blank: Blank<'static>) -> Self {
        Self { begun: Mutex::new(Some(blank)), ..self }
    }

    /// For a server whose root is not the default workspace: no engine is taken from there either.
    pub fn with_root(mut self, root: Option<PathBuf>) -> Self {
        self.writable.extend(root);
        self
    }

    /// For a server: its operator's hidden paths and limits hold for engines too.
    pub fn under(self, policy: &Policy) -> Self {
        Self { ceiling: policy.clone(), ..self }
    }

    /// For a server: after each algebra check, its engines are started again to wait for the next.
    /// Solvers start quickly, so they only get their sandboxes from `warm`.
    pub fn starting_ahead(self, warm: Arc<WarmRunner>) -> Self {
        Self { ahead: Some(Ahead::default()), warm: Some(warm), ..self }
    }

    pub fn host(&self) -> &Host {
        self.runner.host()
    }

    pub fn smt(&self, source: &Source, question: SmtQuestion, call: &Call) -> Result<Checked, Error> {
        let (session, mut findings) = (Session::new(self, call, Kind::Smt)?, Findings::default());
        let verdict = smt::check(&session, source, &question, &mut findings);
        session.seal(question.solver.engines(), Question::Smt(question), source.id.clone(), verdict, findings)
    }

    pub fn cas(&self, mut question: CasQuestion, call: &Call) -> Result<Checked, Error> {
        let problem = cas::Problem::read(&mut question)?;
        let (session, mut findings) = (Session::new(self, call, Kind::Cas)?, Findings::default());
        let verdict = cas::check(&session, problem, &mut question, &mut findings);
        let (engines, source) = (question.engines(), question.source());
        let checked = session.seal(&engines, Question::Cas(question), source, verdict, findings);
        if let Some(ahead) = &self.ahead {
            for installation in engines.into_iter().filter_map(|engine| self.installed(engine, call).ok()) {
                ahead.start(&self.runner, &self.spawner, cas::job(installation), &self.ceiling(call));
            }
        }
        checked
    }

    /// Computes what `request` asks for, and checks that.
    pub fn ask(&self, request: &str, cas: Cas, call: &Call) -> Result<Checked, Error> {
        self.cas(cas::understand(request, cas)?, call)
    }

    pub fn proof(&self, source: &Source, question: ProofQuestion, call: &Call) -> Result<Checked, Error> {
        let problem = proof::Problem::read(source, &question, call.workspace.as_deref())?;
        let (session, mut findings) = (Session::new(self, call, Kind::Proof)?, Findings::default());
        let verdict = proof::check(&session, &problem, &mut findings);
        session.seal(&[Engine::Lean], Question::Proof(question), source.id.clone(), verdict, findings)
    }

    /// Puts a recorded question again, to the files that the workspace holds now. Nothing outside it is read.
    pub fn again(&self, check: &Check, workspace: &Path) -> Result<Checked, Error> {
        let call =
            Call { workspace: Some(workspace.into()), timeout_ms: Some(check.timeout_ms), cancel: None };
        self.put(check.question.clone(), &check.source.path, &call)
    }

    /// Puts a question to a file in the call's workspace. Nothing outside that is read.
    pub fn put(&self, question: Question, path: &str, call: &Call) -> Result<Checked, Error> {
        let workspace = || call.workspace.as_deref().ok_or(Error::Input("there is no workspace".into()));
        let source = || Source::inside(workspace()?, path.as_ref());
        match question {
            Question::Smt(question) => self.smt(&source()?, question, call),
            Question::Cas(question) => self.cas(question, call),
            Question::Proof(ProofQuestion { project: Some(folder), .. })
                if Path::new(&folder).is_absolute() =>
            {
                Err(Error::Input(format!("the project {folder} is outside the workspace")))
            }
            Question::Proof(question) => self.proof(&source()?, question, call),
        }
    }

    pub(crate) fn blank(&self) -> Blank<'_> {
        let begun = self.begun.lock().unwrap_or_else(PoisonError::into_inner).take();
        begun.map_or_else(|| Blank::start(&self.spawner), |blank| blank.else_from(&self.spawner))
    }

    pub(crate) fn installed(&self, engine: Engine, call: &Call) -> Result<Installation, Stop> {
        let found = self.finder(call).find(engine).map_err(Stop::Unavailable)?;
        Ok(Installation { sha256: self.runner.store()?.executable_sha256(&found.program).ok(), ..found })
    }

    /// The operator's policy. Its `project` is a workspace that the system's folders would show to an engine.
    pub(crate) fn ceiling(&self, call: &Call) -> Policy {
        let exposed = self.writable.iter().chain(&call.workspace).filter(|top| th_policy::is_in_system(top));
        Policy { project: exposed.min().cloned(), ..self.ceiling.clone() }
    }

    pub(crate) fn finder<'a>(&'a self, call: &'a Call) -> Finder<'a> {
        let host = self.runner.host();
        let is_narrow = |folder: &&Path| {
            folder.parent().is_some() && !host.home.as_ref().is_some_and(|home| home.starts_with(folder))
        };
        let writable =
            self.writable.iter().chain(&call.workspace).map(PathBuf::as_path).filter(is_narrow).collect();
        Finder { host, commands: &self.commands, writable }
    }
}
