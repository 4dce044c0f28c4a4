//! A call through the code-run gate, its reply, and the list of earlier ones.

use std::path::Path;

use serde::Serialize;
use th_policy::gate::{Call, Operator};
use th_policy::{Host, Request, supplied};
use th_probes::{NetworkAccess, Provider};
use th_supervisor::{Blank, Cancel, Execution, Job, Status, StreamDigest};

use crate::digest::sha256;
use crate::error::Result;
use crate::ledger::LedgerReader;
use crate::listing::Listed;
use crate::run::{Caller, Order, Recorded, Run, Runner};
use crate::status::Measurement;
use crate::trust::Trust;
use crate::warm::WarmRunner;

const VIA: &str = "code-run";

pub struct Reply {
    /// The call was refused, `th` ended the job, or it did not pass and had to.
    pub is_error: bool,
    /// What happened, and what to change.
    pub message: String,
    pub recorded: Recorded,
    kept_bytes: usize,
}

#[derive(Serialize)]
struct WithPrivacy<R> {
    #[serde(flatten)]
    record: R,
    privacy: Privacy,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Privacy {
    network_access: NetworkAccess,
}

impl Reply {
    /// The receipt's predicate, with the kept text and the fields that Truth Harness's callers read.
    pub fn record(&self) -> impl Serialize {
        let mut record = self.recorded.record();
        let Run { execution, stdout, stderr, network_access, .. } = &mut record.body;
        execution.timed_out = Some(execution.status == Status::TimedOut);
        // Callers read the text of a refused call too.
        let empty =
            || StreamDigest { sha256: sha256(""), text: Some(String::new()), ..StreamDigest::default() };
        for stream in [stdout, stderr] {
            stream.get_or_insert_with(empty).max_bytes = Some(self.kept_bytes);
        }
        WithPrivacy { privacy: Privacy { network_access: *network_access }, record }
    }
}

/// Gets a server ready for its first call. What fails here fails again in that call, whose reply names it.
pub fn prepare(operator: &mut Operator, warm: &WarmRunner) {
    if !operator.runs_code() {
        return;
    }
    let policy = operator.policy().clone();
    if th_probes::declares_container() || policy.allow_degraded {
        let measured = Measurement::take(
            Blank::start(warm.spawner()),
            policy.workspace.as_deref(),
            warm.runner().host(),
        );
        operator.has_scratch = measured
            .ok()
            .and_then(|measured| measured.boundary)
            .is_some_and(|boundary| boundary.provider == Provider::Namespaces);
    }
    let _ = warm.warm_up(&Request { policy, ..Request::default() });
}

/// Puts a call to the gate. `carry_out` takes an order down the run path, cold or warm.
pub fn run(
    call: Call,
    cancel: Option<Cancel>,
    operator: &Operator,
    runner: &Runner,
    carry_out: impl FnOnce(Order) -> Result<Recorded>,
) -> Result<Reply> {
    let (command, request) = (call.argv(), operator.request(&call));
    let Call { purpose, title, code_refs, input_refs, output_refs, evidence_refs, .. } = call;
    let (via, purpose) = (Some(VIA.into()), Some(purpose));
    let caller = Caller {
        via,
        purpose,
        title,
        code_refs,
        input_refs,
        output_refs,
        evidence_refs,
        ..Caller::default()
    };
    let admitted = request.and_then(|request| {
        let (files, keep) = (supplied::files(call.files)?, supplied::kept_bytes(call.max_output_bytes)?);
        Ok((request, Job { stdin: call.stdin.unwrap_or_default().into_bytes(), files, keep, cancel }))
    });
    let (kept_bytes, recorded) = match admitted {
        Ok((request, job)) => (job.keep, carry_out(Order { request, job, caller, ..Order::default() })?),
        Err(error) => {
            let order =
                Order { request: Request { command, ..Request::default() }, caller, ..Order::default() };
            (0, runner.refuse(&order, error.to_string(), error.exit_code())?)
        }
    };

    let status = recorded.run.execution.status;
    let is_error = matches!(status, Status::Refused | Status::Error)
        || (call.fail_on_nonzero && status != Status::Passed);
    Ok(Reply { is_error, message: message(&recorded.run), recorded, kept_bytes })
}

fn message(run: &Run) -> String {
    let mut message = match &run.execution {
        Execution { status: Status::Refused, reason: Some(reason), .. } => format!("Refused: {reason}."),
        Execution { status: Status::TimedOut, duration_ms, .. } => {
            format!("Timed out after {duration_ms} ms. To allow more, raise timeoutMs or --timeout-ms.")
        }
        Execution { reason: Some(reason), limit_hit: Some(_), .. } => {
            format!("Stopped by the operator's policy: {reason}.")
        }
        Execution { reason: Some(reason), .. } => format!("Stopped: {reason}."),
        Execution { exit_code: Some(code), .. } => format!("Exited with code {code}."),
        Execution { signal, .. } => format!("Ended by signal {}.", signal.unwrap_or_default()),
    };
    if run.changes.as_ref().is_some_and(|changes| changes.total > 0) {
        message += " It worked on a throwaway view of the workspace, so the files listed in `changes` were not kept.";
    }
    if !run.moved_aside.is_empty() {
        message += " It made a protected file, which was renamed: see `movedAside`.";
    }
    message
}

#[derive(Debug, Default, Serialize)]
pub struct List {
    pub total: usize,
    pub records: Vec<Summary>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub run_id: String,
    pub created_at: String,
    pub title: String,
    pub status: Status,
    pub exit_code: Option<u8>,
    pub command: String,
    /// Never `none` unless the receipt verifies.
    pub network_access: Option<NetworkAccess>,
}

/// The newest `limit` of the calls that got as far as a plan in this folder or beneath it.
pub fn list(folder: &Path, limit: usize, host: &Host) -> Result<List> {
    let mut list = List::default();
    let Some(ledger) = LedgerReader::in_state(&host.state)? else { return Ok(list) };
    let trust = Trust::own(host)?;
    for receipt in ledger.newest_first() {
        let receipt = receipt?;
        let is_wanted = |run: &Run| {
            let workspace = run.policy.as_ref().and_then(|policy| policy.workspace.as_ref());
            let is_here = |workspace| {
                [workspace, &run.command.working_directory]
                    .iter()
                    .any(|path| Path::new(path).starts_with(folder))
            };
            run.caller.via.as_deref() == Some(VIA) && workspace.is_some_and(is_here)
        };
        let Some(run) = receipt.record::<Run>().ok().flatten().filter(is_wanted) else { continue };
        list.total += 1;
        if list.records.len() < limit {
            let Listed { run_id, created_at, summary, network_access, .. } = Listed::new(&receipt, &trust);
            list.records.push(Summary {
                run_id,
                created_at,
                title: run.caller.title.or(run.caller.purpose).unwrap_or_default(),
                status: run.execution.status,
                exit_code: run.execution.exit_code,
                command: summary,
                network_access,
            });
        }
    }
    Ok(list)
}
