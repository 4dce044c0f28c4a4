//! The page's files, which are part of the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[("/", include_str!("page/index.html")), $((concat!("/", $name), include_str!(concat!("page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "activity.js",
    "api.js",
    "badges.js",
    "boundary.js",
    "checks.js",
    "claims.js",
    "dom.js",
    "engines.js",
    "findings.js",
    "forms.js",
    "icon.svg",
    "journal.js",
    "main.js",
    "receipt.js",
    "runs.js",
    "style.css",
];

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, content_type(path))], text)))
    })
}

pub fn has(path: &str) -> bool {
    FILES.iter().any(|(known, _)| *known == path)
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit_once('.') {
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
