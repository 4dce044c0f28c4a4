//! The one path for every run: request, plan, sandbox, outcome or refusal, signed receipt.

mod artifacts;
mod commit;
mod explanation;
mod kept_output;
mod named_path;
mod receipt_copy;
mod record;

use std::path::PathBuf;
use std::sync::OnceLock;

use th_policy::{Access, Host, Plan, Request};
use th_supervisor::{Blank, Job, Outcome, Refusal, Sandbox, Wiring};

use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::producer::Producer;
use crate::receipt::{Headed, Receipt};
use crate::store::Store;
use artifacts::Files;
pub use artifacts::{Artifact, Changed};
pub use explanation::{Restriction, restrictions};
pub use kept_output::{KeptOutput, kept_text};
pub(crate) use named_path::{Writable, from_root};
use receipt_copy::ReceiptCopy;
pub use record::*;

pub const REFUSED: u8 = 125;

/// One job, and what its receipt should say besides.
#[derive(Default)]
pub struct Order {
    pub request: Request,
    pub job: Job,
    pub caller: Caller,
    /// Also write the receipt here.
    pub receipt_file: Option<PathBuf>,
    /// Files and folders to hash before the run.
    pub inputs: Vec<PathBuf>,
    /// Files and folders to hash before and after it.
    pub artifacts: Vec<PathBuf>,
    /// Paths to take out of a scratch workspace first, so that a replay has to make them again.
    /// A file that has the hash beside its path stays.
    pub discard: Vec<(PathBuf, Option<String>)>,
}

/// A run or a refusal whose receipt is stored.
#[derive(Debug)]
pub struct Recorded {
    pub receipt: Receipt,
    pub run: Run,
    /// `None` for a refusal, whose reason is in `run.execution`.
    pub outcome: Option<Outcome>,
    /// What `th run` exits with.
    pub exit_code: u8,
    producer: Producer,
}

/// Runs jobs and records them. Threads can share one.
///
/// A refusal is a [`Recorded`] too. An error means that a receipt could not be stored.
pub struct Runner {
    host: Host,
    store: OnceLock<Store>,
}

/// A receipt that lacks only how the job ended.
pub struct Pending<'a> {
    store: &'a Store,
    copy: Option<ReceiptCopy>,
    files: Option<Files>,
    run: Run,
}

/// Whether a job may be released.
pub enum Begun<'a> {
    Ready(Box<Pending<'a>>),
    Refused(Box<Recorded>),
}

impl Runner {
    /// Opens nothing yet: a cold run does that while its sandbox is being built.
    pub fn new(host: Host) -> Self {
        Self { host, store: OnceLock::new() }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let opened = Store::open(&self.host)?;
        Ok(self.store.get_or_init(|| opened))
    }

    /// Start `blank` first: its namespaces are made while the plan is resolved.
    pub fn run(&self, blank: Blank, wiring: Wiring, order: Order) -> Result<Recorded> {
        let blank = blank.expect(&order.request, &self.host);
        let plan = match Plan::resolve(&order.request, &self.host) {
            Ok(plan) => plan,
            Err(error) => return self.refuse(&order, error.to_string(), error.exit_code()),
        };
        self.run_planned(blank, &plan, wiring, order)
    }

    /// As [`Self::run`], for a caller that has resolved the order's plan.
    pub fn run_planned(&self, blank: Blank, plan: &Plan, wiring: Wiring, order: Order) -> Result<Recorded> {
        match blank.build(&plan.view, &plan.limits, wiring) {
            Ok(sandbox) => self.run_in(sandbox, plan, order),
            Err(refusal) => self.unbuilt(&order, plan, refusal),
        }
    }

    /// Records that no sandbox could be built for the plan.
    pub fn unbuilt(&self, order: &Order, plan: &Plan, refusal: Refusal) -> Result<Recorded> {
        self.pending(order, Some(plan))?.finish(Err(refusal))
    }

    /// Runs in a sandbox that was built for this plan's view, as a pool's are.
    pub fn run_in(&self, mut sandbox: Sandbox, plan: &Plan, order: Order) -> Result<Recorded> {
        match self.begin(&mut sandbox, plan, &order)? {
            Begun::Ready(pending) => pending.finish(sandbox.run(plan, order.job)),
            Begun::Refused(recorded) => Ok(*recorded),
        }
    }

    /// Records a refusal that came before there was a plan, such as the gate's.
    pub fn refuse(&self, order: &Order, reason: String, exit_code: u8) -> Result<Recorded> {
        self.pending(order, None)?.finish(Err(Refusal { reason, exit_code, boundary: None }))
    }

    /// The half of [`Self::run_in`] that comes before the job's release.
    pub fn begin(&self, sandbox: &mut Sandbox, plan: &Plan, order: &Order) -> Result<Begun<'_>> {
        let mut pending = self.pending(order, Some(plan))?;
        let prepared = pending.prepare(plan, order).map_err(refusal);
        match prepared.and_then(|()| pending.hash_files(sandbox, plan, order, &self.host)) {
            Ok(()) => Ok(Begun::Ready(Box::new(pending))),
            Err(refusal) => Ok(Begun::Refused(Box::new(pending.finish(Err(refusal))?))),
        }
    }

    fn pending(&self, order: &Order, plan: Option<&Plan>) -> Result<Pending<'_>> {
        let open = || {
            let store = self.store()?;
            store.ledger.prepare()?;
            let copy = order
                .receipt_file
                .as_ref()
                .map(|path| ReceiptCopy::prepare(path, &order.request.policy, &self.host));
            Ok(Pending {
                store,
                copy: copy.transpose()?,
                files: None,
                run: Run::ordered(order, plan, &self.host)?,
            })
        };
        open().map_err(|error| Error::NotStarted(Box::new(error)))
    }
}

impl Pending<'_> {
    fn prepare(&mut self, plan: &Plan, order: &Order) -> Result<()> {
        if let Some(key) = &self.store.key.named_file
            && plan.view.ruling(key).is_some_and(|grant| grant.access != Access::Hidden)
        {
            let reason = "the job could read the key file that TH_SIGNING_KEY names, and sign any receipt. Move the file, or name it with --hide";
            return Err(Error::Invalid(reason.into()));
        }
        self.run.inputs = Inputs::supplied(order);
        self.run.inputs.git_commit = commit::checked_out(&plan.view);
        self.run.command.sha256 = match &plan.command.resolved {
            // A pinned script's interpreter is not the file that the receipt names.
            Some(program) if *program == plan.command.program && plan.command.pinned.is_some() => {
                plan.command.pinned.map(hex::encode)
            }
            Some(program) => self.store.executable_sha256(program).ok(),
            None => self.run.inputs.supplied_sha256(&plan.command.program),
        };
        Ok(())
    }

    fn hash_files(
        &mut self,
        sandbox: &mut Sandbox,
        plan: &Plan,
        order: &Order,
        host: &Host,
    ) -> Result<(), Refusal> {
        if order.inputs.is_empty() && order.artifacts.is_empty() {
            return Ok(());
        }
        let scratch = sandbox
            .take_scratch_workspace()?
            .zip(plan.view.workspace.as_ref())
            .map(|(fd, top)| Folder::new(fd, top));
        let hash = || {
            let mut files = Files::new(&plan.view, scratch, order, host)?;
            order.discard.iter().try_for_each(|(path, kept)| files.discard(path, kept.as_ref()))?;
            self.run.inputs.paths =
                order.inputs.iter().map(|path| files.input(&host.cwd.join(path))).collect::<Result<_>>()?;
            order.artifacts.iter().try_for_each(|path| files.watch(&host.cwd.join(path)))?;
            Ok(files)
        };
        self.files = Some(hash().map_err(refusal)?);
        Ok(())
    }

    /// For stdin that was not known when the job began.
    pub fn set_stdin(&mut self, stdin: &[u8]) {
        self.run.inputs.stdin = Stdin::of(stdin);
    }

    pub fn finish(self, ending: Result<Outcome, Refusal>) -> Result<Recorded> {
        let Self { store, copy, files, mut run } = self;
        let (outcome, exit_code) = match ending {
            Ok(outcome) => {
                run.ended(&outcome);
                run.artifacts = files.as_ref().map_or_default(Files::artifacts);
                let exit_code = outcome.exit_code();
                (Some(outcome), exit_code)
            }
            Err(refusal) => {
                let exit_code = refusal.exit_code;
                run.refused(refusal);
                (None, exit_code)
            }
        };
        let lost = if outcome.is_some() { Error::NotStored } else { Error::NotStarted };
        let receipt = store.sign(&run).map_err(|error| lost(Box::new(error)))?;
        if let Some(copy) = copy {
            copy.write(&receipt).map_err(|error| {
                Error::Invalid(format!("receipt {} is in the ledger, but {error}", receipt.id()))
            })?;
        }
        if let Some(outcome) = &outcome {
            // The receipt has the output's hash, so the evidence is whole without this.
            let _ = KeptOutput::save(&store.folder, &receipt, outcome);
        }
        Ok(Recorded { receipt, run, outcome, exit_code, producer: store.producer.clone() })
    }
}

fn refusal(error: Error) -> Refusal {
    Refusal { reason: error.to_string(), exit_code: REFUSED, boundary: None }
}

impl Recorded {
    /// The receipt's predicate, with the kept `text` of each stream.
    pub(crate) fn record(&self) -> Headed<'_, Run> {
        let mut run = self.run.clone();
        let outputs =
            self.outcome.iter().flat_map(|outcome| [&outcome.stdout].into_iter().chain(&outcome.stderr));
        for (digest, output) in run.stdout.iter_mut().chain(&mut run.stderr).zip(outputs) {
            digest.text = Some(kept_text(output));
        }
        self.receipt.header.above(&self.producer, run)
    }
}
