//! The routes. None runs a command of the caller's, and none takes a label.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use serde::de::DeserializeOwned;

use super::guards::{Guards, guard};
use super::reply::Problem;
use super::workbench::Workbench;
use super::{assets, checks, claims, openapi, runs, status};

pub const STATUS: &str = "/api/status";
const DESCRIPTION: &str = "/api/openapi.json";

pub fn router(workbench: Arc<Workbench>, guards: Guards) -> Router {
    let routes = assets::router()
        .route(DESCRIPTION, get(openapi::description))
        .route(STATUS, get(status::public))
        .route("/api/host", get(status::host))
        .route("/api/engines", post(status::start_engines))
        .route("/api/runs", get(runs::list))
        .route("/api/runs/{id}", get(runs::show))
        .route("/api/receipt", post(checks::ask))
        .route("/api/checks/cas", post(checks::cas))
        .route("/api/checks/smt", post(checks::smt))
        .route("/api/checks/proof", post(checks::proof))
        .route("/api/claims", get(claims::list).post(claims::add))
        .route("/api/claims/{id}/check", post(claims::check))
        .method_not_allowed_fallback(async || unknown(StatusCode::METHOD_NOT_ALLOWED, "method for this path"))
        .fallback(async || unknown(StatusCode::NOT_FOUND, "path"))
        .with_state(workbench);
    // Around the routing too, so that nothing is answered past the guards.
    Router::new().fallback_service(routes).layer(from_fn_with_state(Arc::new(guards), guard))
}

/// Whether it is served without the token.
pub fn is_public(path: &str) -> bool {
    [STATUS, DESCRIPTION].contains(&path) || assets::has(path)
}

fn unknown(status: StatusCode, what: &str) -> Problem {
    Problem::new(status, format!("there is no such {what}. {DESCRIPTION} lists the routes"))
}

/// A JSON object, whatever the Content-Type: `curl -d` sends a wrong one.
pub struct Input<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Input<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let body = Bytes::from_request(request, state).await.map_err(Problem::bad_request)?;
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::bad_request("the body must be a JSON object"));
        }
        let input = serde_json::from_slice(&body);
        input.map(Self).map_err(|error| Problem::bad_request(format_args!("the body is not valid: {error}")))
    }
}
