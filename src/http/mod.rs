//! The HTTP front: connections, access, routes, and the wire's fields and errors. The only layer
//! that knows axum and hyper.

mod accept;
mod access;
mod body;
mod chunked;
mod compute;
mod connection;
mod cumulative;
mod delivery;
mod docs;
mod einsum;
mod fields;
mod frames;
mod graph;
mod headers;
mod inputs;
mod metrics;
mod nodes;
mod onnx;
mod openapi;
mod page;
mod path;
mod problem;
mod record;
mod reduce;
mod reply;
mod request;
mod schema;
mod service;
mod socket;
mod sparse;
mod stored;
mod streams;
mod tensors;
mod upload;
mod value;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use access::Access;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
pub use connection::serve;
use futures_util::FutureExt;
pub use openapi::document;
use problem::Problem;

use crate::error::{Error, error, excerpt, nearest};
use crate::memory::Budget;
use crate::pool::Pool;
use crate::store::Store;

pub struct App {
    pub pool: Pool,
    pub store: Arc<Store>,
    pub budget: Arc<Budget>,
    pub settings: Settings,
    pub access: Access,
    pub metrics: metrics::Metrics,
    /// Set once the server wants no more traffic.
    pub draining: AtomicBool,
}

pub struct Settings {
    pub threads: usize,
    pub simd: &'static str,
    pub simd_available: Vec<&'static str>,
    pub max_body: usize,
    pub max_queue: usize,
    pub timeout: Duration,
    pub max_timeout: Duration,
}

/// The first few take `POST`.
const ROUTES: [&str; 14] = [
    "/einsum",
    "/einsum/path",
    "/reduce",
    "/cumulative",
    "/graph",
    "/scan",
    "/onnx",
    "/tensors",
    "/healthz",
    "/readyz",
    "/info",
    "/metrics",
    "/openapi.json",
    "/docs",
];
const POSTED: usize = 7;

/// The pattern that `path` matches.
fn route_of(path: &str) -> Option<&'static str> {
    match path {
        _ if path == "/" || path.starts_with("/page/") => Some("/"),
        _ if path.starts_with("/tensors/") => Some("/tensors/{name}"),
        _ if path.starts_with("/docs/") => Some("/docs"),
        _ => ROUTES.into_iter().find(|&route| route == path),
    }
}

pub fn router(app: Arc<App>) -> Router {
    let routes = Router::new()
        .route("/einsum", post(compute::handle::<einsum::EinsumRoute>))
        .route("/einsum/path", post(path::handle))
        .route("/reduce", post(compute::handle::<reduce::ReduceRoute>))
        .route("/cumulative", post(compute::handle::<cumulative::CumulativeRoute>))
        .route("/graph", post(compute::handle::<graph::GraphRoute<false>>))
        .route("/scan", post(compute::handle::<graph::GraphRoute<true>>))
        .route("/onnx", post(compute::handle::<onnx::OnnxRoute>))
        .route("/metrics", get(metrics::serve))
        .route("/tensors", get(stored::list))
        .route("/tensors/{*name}", get(stored::get).put(upload::put).delete(stored::delete))
        .route("/healthz", get(service::healthz))
        .route("/readyz", get(service::readyz))
        .route("/info", get(service::info))
        .route("/openapi.json", get(openapi::serve))
        .route("/", get(page::index))
        .route("/page/{file}", get(page::file))
        .route("/docs", get(docs::page))
        .route("/docs/", get(docs::redirect))
        .route("/docs/initializer.js", get(docs::initializer))
        .route("/docs/{file}", get(docs::asset))
        .fallback(not_found)
        .method_not_allowed_fallback(wrong_method)
        .with_state(app.clone());
    let routes = routes.layer(middleware::from_fn_with_state(app.clone(), around_every_request));
    match app.access.cors() {
        Some(cors) => routes.layer(cors),
        None => routes,
    }
}

/// The status of the reply, or `None` if `uri` is not one.
#[cfg(fuzzing)]
pub async fn post_in_process(
    app: &Arc<App>,
    uri: &str,
    content_type: &str,
    accept: &str,
    body: &[u8],
) -> Option<u16> {
    static ROUTER: std::sync::OnceLock<Router> = std::sync::OnceLock::new();
    let request = Request::post(uri).header("content-type", content_type).header("accept", accept);
    let request = request.body(axum::body::Body::from(body.to_vec())).ok()?;
    let router = ROUTER.get_or_init(|| router(app.clone())).clone();
    Some(tower::ServiceExt::oneshot(router, request).await.ok()?.status().as_u16())
}

async fn around_every_request(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Response {
    let record = record::Record::begin(&request, &app.metrics);
    let mut response = match app.access.check(&request) {
        Ok(()) => AssertUnwindSafe(next.run(request))
            .catch_unwind()
            .await
            .unwrap_or_else(|panic| Error::from_panic(&*panic).into_response()),
        Err(refusal) => refusal.into_response(),
    };
    record.end(&mut response);
    response
}

async fn not_found(uri: Uri) -> Error {
    let (path, routes) = (excerpt(uri.path()), ROUTES.join(", "));
    error!(
        NotFound,
        "there is no {path}; did you mean {}? The routes are {routes}",
        nearest(&path, ROUTES)
    )
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let wanted = match uri.path() {
        path if ROUTES[..POSTED].contains(&path) => "POST",
        path if path.starts_with("/tensors/") => "PUT, GET, HEAD or DELETE",
        _ => "GET",
    };
    let detail =
        format!("{} takes {wanted}, not {}", excerpt(uri.path()), excerpt(method.as_str()));
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
}
