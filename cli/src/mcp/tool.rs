//! A tool is a plain function. This gives it a thread, cancellation and progress reports.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ProgressNotificationParam, ToolAnnotations};
use rmcp::service::RequestContext;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use th_evidence::{Error, Result};
use th_supervisor::Cancel;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, interval_at};

use super::Server;

const PREFIX: &str = "truth_harness_";
const MAX_RUNNING: u32 = 64;
const MAX_ACCEPTED: usize = 1024;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

type Work = dyn Fn(&Server, JsonObject, Cancel) -> Result<Payload> + Send + Sync;

/// A tool's answer, as JSON.
pub struct Payload {
    json: String,
    is_error: bool,
}

impl Payload {
    pub fn new(answer: &impl Serialize, is_error: bool) -> Self {
        Self { json: serde_json::to_string(answer).expect("answers have string keys"), is_error }
    }
}

impl From<Value> for Payload {
    fn from(answer: Value) -> Self {
        Self::new(&answer, answer["error"] == true)
    }
}

pub struct Tool {
    pub listing: rmcp::model::Tool,
    work: Arc<Work>,
}

impl Tool {
    /// `work` may block. It gives the payload, whose `error` says whether the call failed. `output`
    /// has the schema of each of the payload's fields.
    pub fn new<Input: DeserializeOwned + JsonSchema + 'static, Output: Into<Payload> + 'static>(
        name: &str,
        description: &'static str,
        annotations: ToolAnnotations,
        output: Value,
        work: fn(&Server, Input, Cancel) -> Result<Output>,
    ) -> Self {
        let mut schema = rmcp::model::object(json!({ "type": "object", "properties": output }));
        schema["properties"]["error"] = json!({ "type": "boolean" });
        schema["properties"]["message"] =
            json!({ "type": "string", "description": "What happened, and what to change." });
        let listing = rmcp::model::Tool::new(format!("{PREFIX}{name}"), description, JsonObject::new())
            .with_input_schema::<Input>()
            .with_raw_output_schema(Arc::new(schema))
            .with_annotations(annotations.open_world(false));
        let work = move |server: &Server, arguments: JsonObject, cancel| {
            let unfit = |error| {
                Error::Invalid(format!(
                    "the arguments do not fit the tool's input schema: {:.1000}",
                    format!("{error}")
                ))
            };
            work(server, serde_path_to_error::deserialize(Value::Object(arguments)).map_err(unfit)?, cancel)
                .map(Into::into)
        };
        Self { listing, work: Arc::new(work) }
    }
}

/// The calls that are running or waiting for their turn.
pub struct Calls {
    server: Arc<Server>,
    accepted: Semaphore,
    running: Arc<Semaphore>,
    ending: watch::Sender<bool>,
}

impl Calls {
    pub fn new(server: Arc<Server>) -> Arc<Self> {
        let running = Arc::new(Semaphore::new(MAX_RUNNING as usize));
        Arc::new(Self {
            server,
            accepted: Semaphore::new(MAX_ACCEPTED),
            running,
            ending: watch::Sender::new(false),
        })
    }

    pub async fn make(
        &self,
        tool: &Tool,
        arguments: JsonObject,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        let payload = tokio::select! {
            biased;
            payload = self.work(tool, arguments) => payload,
            () = self.until_unwanted(&context) => Err("the call was cancelled".to_owned()),
        };
        let Payload { json, is_error } =
            payload.unwrap_or_else(|message| json!({ "error": true, "message": message }).into());
        // The transport repeats this text as the structured content.
        let content = vec![ContentBlock::text(json)];
        if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
    }

    /// Dropping this ends the job. Its thread goes on, to sign the receipt.
    async fn work(&self, tool: &Tool, arguments: JsonObject) -> Result<Payload, String> {
        let too_many = |_| {
            format!(
                "{MAX_ACCEPTED} calls are running or waiting, which is the limit. Try again when some have ended"
            )
        };
        let _accepted = self.accepted.try_acquire().map_err(too_many)?;
        let turn = self.running.clone().acquire_owned().await.map_err(|error| error.to_string())?;
        let guard = CancelOnDrop(Cancel::new().map_err(|error| error.to_string())?);
        let (server, work, cancel) = (self.server.clone(), tool.work.clone(), guard.0.clone());
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&server, arguments, cancel)
        });
        done.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    /// Reports progress, if the client asked for it, until the call is cancelled or the server ends.
    async fn until_unwanted(&self, context: &RequestContext<RoleServer>) {
        let report = async {
            if let Some(token) = context.meta.get_progress_token() {
                let mut ticks = interval_at(Instant::now() + PROGRESS_INTERVAL, PROGRESS_INTERVAL);
                for seconds in 1..=u32::MAX {
                    ticks.tick().await;
                    let progress = ProgressNotificationParam::new(token.clone(), f64::from(seconds));
                    let _ = context
                        .peer
                        .notify_progress(progress.with_message(format!("running for {seconds} s")))
                        .await;
                }
            }
            std::future::pending().await
        };
        let mut ending = self.ending.subscribe();
        tokio::select! {
            () = context.ct.cancelled() => {}
            _ = ending.wait_for(|ending| *ending) => {}
            () = report => {}
        }
    }

    /// Cancels every call, and returns when each has its receipt.
    pub async fn end(&self) {
        self.ending.send_replace(true);
        let _ = self.running.acquire_many(MAX_RUNNING).await;
    }
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
