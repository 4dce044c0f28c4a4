//! One line of a batch, as an order under the operator's policy.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use th_policy::{Policy, Request, Site, Size, Span, supplied};
use th_supervisor::Job;

use super::{Place, Settings};
use crate::digest::sha256;
use crate::json_lines::Line;
use crate::run::{Caller, Order};

const MAX_ID_BYTES: usize = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobLine {
    id: Option<Value>,
    command: Vec<String>,
    stdin: Option<String>,
    files: Option<BTreeMap<String, String>>,
    env: Option<BTreeMap<String, String>>,
    purpose: Option<String>,
    timeout_ms: Option<u64>,
    cpu_time_ms: Option<u64>,
    memory_bytes: Option<u64>,
    max_processes: Option<u64>,
    max_output_bytes: Option<u64>,
}

pub fn is_id(id: &Value) -> bool {
    id.is_i64() || id.is_u64() || id.as_str().is_some_and(|text| text.len() <= MAX_ID_BYTES)
}

/// Tells a line from every other, wherever it has moved to in the input.
pub fn fingerprint(id: &Value, line: &Line) -> String {
    sha256([id.to_string().as_bytes(), &line.bytes].concat())[..32].to_owned()
}

impl JobLine {
    pub fn into_order(self, id: &Value, place: Place, settings: &Settings) -> Result<Order, String> {
        if self.id.as_ref().is_some_and(|id| !is_id(id)) {
            return Err(format!("`id` must be a whole number, or a string of at most {MAX_ID_BYTES} bytes"));
        }
        if self.command.is_empty() {
            return Err("`command` is empty. Give the executable and its arguments, such as [\"python3\", \"main.py\"]".into());
        }
        let is_name = |name: &String| {
            !name.is_empty()
                && !name.contains(|c: char| "=*".contains(c) || c.is_whitespace() || c.is_control())
        };
        if let Some(name) = self.env.iter().flat_map(BTreeMap::keys).find(|name| !is_name(name)) {
            return Err(format!("`env` has {name:.200?}, which is not a variable's name"));
        }
        let loads_code =
            |name: &&String| name.starts_with("LD_") && settings.policy.allow_executable.is_some();
        if let Some(name) = self.env.iter().flat_map(BTreeMap::keys).find(loads_code) {
            return Err(format!(
                "`env` has {name:.200?}, which would load code that the policy's allowlist does not name. Leave it out"
            ));
        }
        let caller = Caller {
            via: Some("batch".into()),
            id: Some(id.clone()),
            purpose: self.purpose.clone(),
            batch: Some(place),
            ..Caller::default()
        };
        let order = || {
            let policy = self.narrowed(&settings.policy)?;
            let job = Job {
                stdin: self.stdin.unwrap_or_default().into_bytes(),
                files: supplied::files(self.files.unwrap_or_default())?,
                keep: supplied::kept_bytes(self.max_output_bytes.or(settings.kept_bytes))?,
                cancel: None,
            };
            let request = Request {
                command: self.command.into_iter().map(Into::into).collect(),
                site: Site::Empty,
                policy,
            };
            Ok(Order { request, job, caller, ..Order::default() })
        };
        order().map_err(|error: th_policy::Error| error.to_string())
    }

    fn narrowed(&self, ceiling: &Policy) -> Result<Policy, th_policy::Error> {
        let (mut policy, most) = (ceiling.clone(), ceiling.limits());
        policy.timeout =
            supplied::limit("timeoutMs", self.timeout_ms, most.timeout_ms)?.map(Span::from_millis);
        policy.cpu_time =
            supplied::limit("cpuTimeMs", self.cpu_time_ms, most.cpu_time_ms)?.map(Span::from_millis);
        policy.memory =
            supplied::limit("memoryBytes", self.memory_bytes, most.memory_bytes)?.map(Size::from_bytes);
        if self.max_processes.is_some() {
            let count = supplied::limit("maxProcesses", self.max_processes, Some(most.processes()))?;
            policy.max_processes = count.and_then(|count| u32::try_from(count).ok()?.try_into().ok());
        }
        policy.env.extend(self.env.iter().flatten().map(|(name, value)| format!("{name}={value}")));
        Ok(policy)
    }
}
