//! Lists the ledger's receipts, and shows one. Each is verified as it is read.

use axum::extract::{Path, Query, State};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use th_evidence::run::{KeptOutput, restrictions};
use th_evidence::{Error, Filter, LedgerReader, Listed, Receipt, Run, Trust, sha256};
use th_policy::Host;
use th_probes::{Boundary, NetworkAccess, judge};
use th_supervisor::{Status, StreamDigest};

use super::reply::{Outcome, Problem, Reply};
use super::workbench::Shared;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// Looked for in the id, command, purpose and title, in any case.
    q: Option<String>,
    /// The start of the id, such as `run` or `check`.
    kind: Option<String>,
    /// Statuses with commas between, such as `failed,timed-out`.
    status: Option<String>,
    network: Option<Network>,
    /// The `next` of the page before.
    before: Option<String>,
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Network {
    None,
    Unknown,
}

pub async fn list(State(workbench): Shared, Query(search): Query<Search>) -> Outcome {
    let limit = search.limit.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Problem::bad_request(format_args!("the limit must be 1 to {MAX_LIMIT}")));
    }
    let filter = Filter {
        kind: search.kind,
        statuses: search.status.iter().flat_map(|words| words.split(',')).map(str::to_owned).collect(),
        network_access: search.network.map(|network| match network {
            Network::None => NetworkAccess::None,
            Network::Unknown => NetworkAccess::Unknown,
        }),
        text: search.q,
        before: search.before,
        ..Filter::default()
    };
    workbench.work(move |workbench| Ok(Reply(json!(workbench.index.find(&filter, limit)?)))).await
}

pub async fn show(State(workbench): Shared, Path(id): Path<String>) -> Outcome {
    workbench
        .work(move |workbench| {
            let ledger = LedgerReader::in_state(&workbench.host.state)?;
            let receipt = ledger.map(|ledger| ledger.find(&id)).transpose()?.flatten();
            let missing = || Error::Missing(format!("the ledger has no receipt {id:?}. It may be archived"));
            describe(&receipt.ok_or_else(missing)?, &workbench.host)
        })
        .await
}

/// `record` is what the receipt says. `verdict` is what may be believed of it.
pub fn describe(receipt: &Receipt, host: &Host) -> Outcome {
    let trust = Trust::own(host)?;
    let record: Value = receipt.predicate()?;
    let signature = match trust.verify(receipt) {
        Ok(verified) => json!({"keyId": verified.signer().id()}),
        Err(rejection) => json!({"problem": rejection.to_string()}),
    };
    let boundary = Boundary::deserialize(&record["boundary"]).ok();
    let run = receipt.record::<Run>().ok().flatten();
    let went_wrong = |run: &&Run| !matches!(run.execution.status, Status::Passed | Status::Refused);
    Ok(Reply(json!({
        "verdict": Listed::new(receipt, &trust),
        "signature": signature,
        "record": record,
        "checks": boundary.as_ref().map(checks),
        "output": run.as_ref().zip(KeptOutput::load(&host.state, receipt)).map(|(run, kept)| json!({
            "stdout": kept_stream(&kept.stdout, run.stdout.as_ref()),
            "stderr": kept_stream(&kept.stderr, run.stderr.as_ref()),
        })),
        "restrictions": run.as_ref().filter(went_wrong).map(restrictions),
        "receipt": receipt.line(),
    })))
}

/// The readings are judged again: the stored checks are not shown.
fn checks(boundary: &Boundary) -> Vec<Value> {
    let checks = judge(boundary.provider, &boundary.readings).into_iter();
    checks
        .map(|check| {
            let fix = (!check.passed).then(|| check.id.fix());
            json!({"id": check.id, "title": check.id.title(), "passed": check.passed, "detail": check.detail, "fix": fix})
        })
        .collect()
}

fn kept_stream(text: &str, digest: Option<&StreamDigest>) -> Value {
    json!({"text": text, "matchesHash": digest.is_some_and(|digest| digest.sha256 == sha256(text))})
}
