//! Which handler a request goes to, and what happens around every one.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tower::ServiceExt;

use super::cumulative::CumulativeRoute;
use super::einsum::EinsumRoute;
use super::graph::GraphRoute;
use super::onnx::OnnxRoute;
use super::problem::Problem;
use super::record::Record;
use super::reduce::ReduceRoute;
use super::{App, compute, docs, metrics, openapi, page, path, service, stored, upload};
use crate::error::{Error, error, excerpt, nearest};

type Handler = fn(Arc<App>, Request) -> BoxFuture<'static, Result<Response, Problem>>;

const POSTED: [(&str, Handler); 7] = [
    ("/einsum", |app, request| Box::pin(compute::handle::<EinsumRoute>(app, request))),
    ("/einsum/path", |app, request| Box::pin(path::handle(app, request))),
    ("/reduce", |app, request| Box::pin(compute::handle::<ReduceRoute>(app, request))),
    ("/cumulative", |app, request| Box::pin(compute::handle::<CumulativeRoute>(app, request))),
    ("/graph", |app, request| Box::pin(compute::handle::<GraphRoute<false>>(app, request))),
    ("/scan", |app, request| Box::pin(compute::handle::<GraphRoute<true>>(app, request))),
    ("/onnx", |app, request| Box::pin(compute::handle::<OnnxRoute>(app, request))),
];
const FETCHED: [&str; 7] =
    ["/tensors", "/healthz", "/readyz", "/info", "/metrics", "/openapi.json", "/docs"];

fn paths() -> impl Iterator<Item = &'static str> {
    POSTED.iter().map(|&(path, _)| path).chain(FETCHED)
}

fn posted_to(path: &str) -> Option<Handler> {
    POSTED.iter().find(|&&(own, _)| own == path).map(|&(_, handler)| handler)
}

/// The pattern that `path` matches.
pub(super) fn route_of(path: &str) -> Option<&'static str> {
    match path {
        _ if path == "/" || path.starts_with("/page/") => Some("/"),
        _ if path.starts_with("/tensors/") => Some("/tensors/{name}"),
        _ if path.starts_with("/docs/") => Some("/docs"),
        _ => paths().find(|&route| route == path),
    }
}

pub struct Routes {
    app: Arc<App>,
    router: Router,
}

impl Routes {
    pub fn new(app: Arc<App>) -> Self {
        let posted = POSTED.into_iter().fold(Router::new(), |router, (path, handler)| {
            router.route(path, post(move |State(app), request| handler(app, request)))
        });
        let around = |State(app): State<Arc<App>>, request, next: Next| async move {
            around_every_request(&app, request, |request| next.run(request)).await
        };
        let mut router = posted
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
            .with_state(app.clone())
            .layer(middleware::from_fn_with_state(app.clone(), around));
        if let Some(cors) = app.access.cors() {
            router = router.layer(cors);
        }
        Self { app, router }
    }

    pub(super) async fn answer(&self, request: Request) -> Response {
        // The router's layers are a tenth of a small request's time, and only CORS needs them.
        let is_direct = request.method() == Method::POST && self.app.access.origins.is_empty();
        let Some(handler) = posted_to(request.uri().path()).filter(|_| is_direct) else {
            return self.router.clone().oneshot(request).await.into_response();
        };
        let handle = |request| handler(self.app.clone(), request).map(IntoResponse::into_response);
        around_every_request(&self.app, request, handle).await
    }

    /// The status of the reply, or `None` if `uri` is not one.
    #[cfg(fuzzing)]
    pub async fn post(
        &self,
        uri: &str,
        content_type: &str,
        accept: &str,
        body: &[u8],
    ) -> Option<u16> {
        let head = Request::post(uri).header("content-type", content_type).header("accept", accept);
        let request = head.body(axum::body::Body::from(body.to_vec())).ok()?;
        Some(self.answer(request).await.status().as_u16())
    }
}

async fn around_every_request<F: Future<Output = Response>>(
    app: &App,
    request: Request,
    handle: impl FnOnce(Request) -> F,
) -> Response {
    let record = Record::begin(&request, &app.metrics);
    let mut response = match app.access.check(&request) {
        Ok(()) => AssertUnwindSafe(handle(request))
            .catch_unwind()
            .await
            .unwrap_or_else(|panic| Error::from_panic(&*panic).into_response()),
        Err(refusal) => refusal.into_response(),
    };
    record.end(&mut response);
    response
}

pub(super) async fn not_found(uri: Uri) -> Error {
    let (path, routes) = (excerpt(uri.path()), paths().collect::<Vec<_>>().join(", "));
    let near = nearest(&path, paths());
    error!(NotFound, "there is no {path}; did you mean {near}? The routes are {routes}")
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let wanted = match uri.path() {
        path if posted_to(path).is_some() => "POST",
        path if path.starts_with("/tensors/") => "PUT, GET, HEAD or DELETE",
        _ => "GET",
    };
    let detail =
        format!("{} takes {wanted}, not {}", excerpt(uri.path()), excerpt(method.as_str()));
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
}
