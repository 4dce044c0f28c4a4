//! Gives every reply its headers and its request id, and every error its envelope.

use std::fmt::Display;

use axum::body::to_bytes;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use uuid::Uuid;

pub const ERROR_SCHEMA: &str = "truth-harness.web-error.v0";

const SECURITY_HEADERS: [(&str, &str); 8] = [
    (
        "content-security-policy",
        "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    (
        "permissions-policy",
        "camera=(), microphone=(), geolocation=(), payment=(), usb=(), serial=(), bluetooth=()",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub type Outcome = Result<Reply, Problem>;

/// A JSON object. `finish` adds its `requestId`.
#[derive(Clone)]
pub struct Reply(pub Value);

/// Its message names the fix.
pub struct Problem(StatusCode, String);

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, message.to_string())
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl From<th_evidence::Error> for Problem {
    fn from(error: th_evidence::Error) -> Self {
        let status = match error {
            th_evidence::Error::Invalid(_) => StatusCode::BAD_REQUEST,
            th_evidence::Error::Missing(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<th_engines::Error> for Problem {
    fn from(error: th_engines::Error) -> Self {
        match error {
            th_engines::Error::Evidence(error) => error.into(),
            input => Self::bad_request(input),
        }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        axum::Extension(self).into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// An error's body is taken as its message, so axum's own refusals get an envelope too.
pub async fn finish(response: Response, method: &Method, path: &str) -> Response {
    let (mut head, mut body) = response.into_parts();
    let is_success = head.status.is_success();
    let id = format!("web_{}_{}", if is_success { "req" } else { "err" }, Uuid::new_v4());
    let object = if is_success {
        head.extensions.remove::<Reply>().map(|Reply(object)| object)
    } else {
        let message = to_bytes(std::mem::take(&mut body), usize::MAX).await.unwrap_or_default();
        Some(json!({
            "schemaVersion": ERROR_SCHEMA,
            "createdAt": th_evidence::now(),
            "localOnly": true,
            "externalCalls": [],
            "method": method.as_str(),
            "path": path,
            "status": head.status.as_u16(),
            "error": String::from_utf8_lossy(&message),
        }))
    };
    let headers = &mut head.headers;
    if let Some(mut object) = object {
        object["requestId"] = id.as_str().into();
        // Escaped for a terminal, since `curl` prints it there.
        body = (th_evidence::text::json(&object) + "\n").into();
        headers.remove(CONTENT_LENGTH);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    if head.status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in SECURITY_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.insert("x-truth-harness-request-id", id.try_into().expect("an id is ASCII"));
    Response::from_parts(head, body)
}
