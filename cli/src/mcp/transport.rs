//! One JSON-RPC message a line. Unlike `rmcp`'s own stdio transport, it answers a line that it
//! cannot read, and notices a client that has died.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, JsonRpcMessage, JsonRpcResponse, ServerJsonRpcMessage,
    ServerResult,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};
use th_evidence::json_lines::{JsonLines, Line};
use th_evidence::text;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use crate::hangup;
use crate::present::warn;

/// Messages that are read and not yet taken up. Past this, the client's writes wait.
const BACKLOG: usize = 256;

pub struct Stdio {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    output: Output,
}

#[derive(Clone)]
struct Output(Arc<Mutex<File>>);

impl Stdio {
    /// The future is ready when the client has gone or a signal asks the server to end.
    pub fn open() -> io::Result<(Self, impl Future<Output = ()>)> {
        let output = Output(Arc::new(Mutex::new(io::stdout().as_fd().try_clone_to_owned()?.into())));
        let (sender, received) = mpsc::channel(BACKLOG);
        let (gone, is_gone) = oneshot::channel();
        let errors = output.clone();
        thread::Builder::new().spawn(move || read(&sender, &errors))?;
        thread::Builder::new().spawn(move || {
            hangup::wait();
            gone.send(())
        })?;
        let [terminate, interrupt, hang_up] =
            [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
        let (mut terminate, mut interrupt, mut hang_up) = (terminate?, interrupt?, hang_up?);
        let abandoned = async move {
            tokio::select! {
                _ = is_gone => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                _ = hang_up.recv() => {}
            }
        };
        Ok((Self { received, output }, abandoned))
    }
}

fn read(messages: &mpsc::Sender<ClientJsonRpcMessage>, errors: &Output) {
    for line in JsonLines::new(io::stdin().lock()) {
        let Ok(line) = line.inspect_err(|error| warn(format_args!("cannot read stdin: {error}"))) else {
            return;
        };
        let is_open = match parse(&line) {
            Ok(message) => messages.blocking_send(message).is_ok(),
            Err(_) => rejection(&line).is_none_or(|answer| errors.write(text::json_line(&answer)).is_ok()),
        };
        if !is_open {
            return;
        }
    }
}

/// Most lines call a tool, and `rmcp` would try a dozen other requests first.
fn parse(line: &Line) -> Result<ClientJsonRpcMessage, String> {
    match line.parse::<JsonRpcMessage<CallToolRequest>>() {
        Ok(JsonRpcMessage::Request(call)) => Ok(JsonRpcMessage::request(call.request.into(), call.id)),
        _ => line.parse(),
    }
}

/// `None` for a notification or a response: JSON-RPC answers neither.
fn rejection(line: &Line) -> Option<Value> {
    let id = line.id().filter(|id| id.is_string() || id.is_number());
    let error = match line.parse::<Value>() {
        Err(cause)
            if !line.bytes.starts_with(b"{") && serde_json::from_slice::<Value>(&line.bytes).is_ok() =>
        {
            ErrorData::invalid_request(cause, None)
        }
        Err(cause) => ErrorData::parse_error(cause, None),
        Ok(message) if message.get("result").or(message.get("error")).is_some() => return None,
        Ok(message) if message.get("id").is_none() && message["method"].is_string() => return None,
        Ok(_) => ErrorData::invalid_request(
            "this is not a JSON-RPC 2.0 request. Give \"jsonrpc\": \"2.0\", an id, a method and its params",
            None,
        ),
    };
    Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
}

impl Output {
    /// A tool's answer is JSON text. It goes out a second time, unparsed, as the structured content.
    fn send(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let mut line = text::json_line(message);
        if let JsonRpcMessage::Response(JsonRpcResponse {
            result: ServerResult::CallToolResult(result), ..
        }) = message
            && let Some(answer) = result.content.first().and_then(|block| block.as_text())
        {
            // The result is the message's last member.
            line.truncate(line.len() - "}}".len());
            line.extend([r#","structuredContent":"#, &text::escaped_json(answer.text.clone()), "}}"]);
        }
        self.write(line)
    }

    fn write(&self, line: String) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all((line + "\n").as_bytes())
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.output.send(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.received.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
