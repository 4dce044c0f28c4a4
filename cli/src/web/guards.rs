//! What every request passes before it reaches a route.

use std::sync::Arc;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::connections::{READ_TIME, Standing};
use super::reply::{self, Problem};
use super::token::Token;
use super::{ALLOW_NONLOCAL, api};

const MAX_BODY_BYTES: usize = 16 << 10;
const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub struct Guards {
    pub token: Token,
    pub allows_nonlocal: bool,
}

pub async fn guard(State(guards): State<Arc<Guards>>, request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let response = match guards.admit(request).await {
        Ok(request) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    reply::finish(response, &method, uri.path()).await
}

impl Guards {
    async fn admit(&self, request: Request) -> Result<Request, Problem> {
        let (head, body) = request.into_parts();
        self.check_place(&head)?;
        self.check_token(&head)?;
        Ok(Request::from_parts(head, bounded(body).await?))
    }

    fn check_place(&self, head: &Parts) -> Result<(), Problem> {
        let host = only(head, HOST).unwrap_or_default();
        let named_in_target = head.uri.authority().map(|authority| authority.as_str());
        if !(self.allows_nonlocal || is_local(host) && named_in_target.is_none_or(is_local)) {
            let fix = format!("the Host is not local. Use 127.0.0.1, or start with {ALLOW_NONLOCAL}=1");
            return Err(Problem::new(StatusCode::FORBIDDEN, fix));
        }
        // Programs send no Origin. Browsers send one with every write.
        let is_own = |origin: &str| {
            let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
        };
        if !head.method.is_safe()
            && head.headers.contains_key(ORIGIN)
            && !only(head, ORIGIN).is_some_and(is_own)
        {
            let fix = "a write must come from this server's own page: its Origin differs from its Host";
            return Err(Problem::new(StatusCode::FORBIDDEN, fix));
        }
        Ok(())
    }

    fn check_token(&self, head: &Parts) -> Result<(), Problem> {
        if only(head, AUTHORIZATION).is_some_and(|value| self.token.is_in(value)) {
            head.extensions.get::<Standing>().inspect(|standing| standing.trust());
        } else if !api::is_public(head.uri.path()) {
            let fix =
                "open the link that `th web` printed, or send its token as `Authorization: Bearer TOKEN`";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, fix));
        }
        Ok(())
    }
}

/// A header that comes twice counts as unreadable.
fn only(head: &Parts, name: HeaderName) -> Option<&str> {
    let mut values = head.headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

fn is_local(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    LOCAL_NAMES.iter().any(|local| name.eq_ignore_ascii_case(local))
}

async fn bounded(body: Body) -> Result<Body, Problem> {
    let too_large = || {
        let fix = "a body is limited to 16 KiB. Save a long source in the workspace, and name the file";
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, fix)
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(READ_TIME, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(bytes)) => Ok(bytes.into()),
        Ok(Err(error)) => Err(match error.into_inner().is::<http_body_util::LengthLimitError>() {
            true => too_large(),
            false => Problem::bad_request("the body is broken or cut short"),
        }),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")),
    }
}
