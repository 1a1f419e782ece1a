//! `/`: a page for trying einsums, served from the binary so that it works offline.

use axum::http::Uri;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};

/// Only the page's own files run, only this server is called, and no string becomes markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("/page/", $name), include_str!(concat!("page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "api.js",
    "brackets.js",
    "cells.js",
    "curl.js",
    "dom.js",
    "examples.js",
    "files.js",
    "headers.js",
    "heatmap.js",
    "icon.svg",
    "literals.js",
    "main.js",
    "operands.js",
    "order.js",
    "paste.js",
    "problem.js",
    "python.js",
    "request.js",
    "result.js",
    "snippets.js",
    "style.css",
    "subscripts.js",
    "tensor.js",
    "timings.js",
];

pub async fn index() -> Response {
    reply("text/html; charset=utf-8", include_str!("page/index.html"))
}

pub async fn file(uri: Uri) -> Response {
    let Some((path, text)) = FILES.iter().find(|(path, _)| *path == uri.path()) else {
        return super::routes::not_found(uri).await.into_response();
    };
    let media_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    reply(media_type, text)
}

fn reply(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // After an upgrade, a cached module would not match the others.
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
