//! The OpenAPI document. `openapi/openapi.json` is a copy, which a test keeps current.
//!
//! The tests send each operation's example, and expect the reply that is given beside it.

mod compute;
mod errors;
mod parts;
mod service;
mod stored;

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};

use super::problem::Problem;
use super::schema::{
    CumulativeRequest, EinsumRequest, GraphRequest, OnnxRequest, OutputsReply, PathRequest,
    ReduceRequest, ResultReply, ScanRequest,
};
use super::service::{Info, Status};
use super::stored::{Listing, StoredTensor};
use crate::format::Format;
use crate::plan::einsum::Report;

#[derive(OpenApi)]
#[openapi(
    info(title = "tensord"),
    components(schemas(
        EinsumRequest,
        PathRequest,
        ReduceRequest,
        CumulativeRequest,
        GraphRequest,
        ScanRequest,
        OnnxRequest,
        Report,
        ResultReply,
        OutputsReply,
        Problem,
        Info,
        Status,
        StoredTensor,
        Listing
    ))
)]
struct Schemas;

const INTRODUCTION: &str = "\
    Einsum, reductions and scans on CPUs and CUDA GPUs, with NumPy's names, shapes, dtypes and \
    errors.\n\n\
    A tensor is an object such as `{\"data\": [[1, 2], [3, 4]], \"dtype\": \"float32\"}`, or \
    `{\"ref\": NAME}` for a stored one. Requests also take bare numbers and nested lists, which the \
    schemas leave out for the sake of client generators. For large tensors, send and accept .npy, \
    .npz or safetensors.\n\n\
    A field that is `null` is absent, and an unknown field is an error. Errors are RFC 9457 \
    problems, as are the 404 `not_found` and 405 `method_not_allowed` of a path or a method that \
    is not listed here.";

pub fn document() -> &'static str {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
        let mut api = Schemas::openapi();
        api.info.license = None;
        api.info.description = Some(INTRODUCTION.into());
        for (method, path, operation) in
            compute::routes().into_iter().chain(stored::routes()).chain(service::routes())
        {
            api.paths.add_path_operation(path, vec![method], operation);
        }
        let components = api.components.get_or_insert_default();
        components.responses.extend(errors::components());
        let key = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        components.add_security_scheme("api_key", key);
        // The key is needed only where the server was given one.
        api.security = Some(vec![
            SecurityRequirement::default(),
            SecurityRequirement::new("api_key", [""; 0]),
        ]);
        api.to_pretty_json().expect("the document is plain data") + "\n"
    });
    &DOCUMENT
}

pub async fn serve() -> impl IntoResponse {
    ([(CONTENT_TYPE, Format::Json.media_type())], document())
}
