//! The routes of stored tensors, but for `PUT`, which is in [`super::upload`].

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG, IF_MATCH, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::fields::{Fields, Vocabulary};
use super::members::Members;
use super::reply::{Reply, json};
use super::{App, accept};
use crate::cancel::Cancel;
use crate::error::{Error, Result, error};
use crate::format::Format;
use crate::format::json::Wrapping;
use crate::memory::Account;
use crate::store::{Name, Reader, Version};
use crate::tensor::ContentKey;

/// What a streamed reply reads at a time. A few are on their way at once.
const STREAM_CHUNK: usize = 256 << 10;
/// The tensor's name in an .npz or safetensors reply.
const MEMBER: &str = "tensor";

/// One version of a stored tensor. It can be sent as it is wherever a request takes a tensor.
#[derive(Serialize, ToSchema)]
pub struct StoredTensor {
    #[serde(rename = "ref")]
    name: String,
    /// A hash of the dtype, the shape and the bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    etag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    dtype: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    shape: Option<Vec<usize>>,
    /// In a listing, in place of the other three: why the tensor's file cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    error: Option<String>,
}

impl StoredTensor {
    pub fn new(name: &Name, version: Result<Version>) -> Self {
        let (known, error) = (version.as_ref().ok(), version.as_ref().err().map(Error::to_string));
        Self {
            name: name.to_string(),
            etag: known.map(|version| version.key.to_string()),
            dtype: known.map(|version| version.ty.dtype.name()),
            shape: known.map(|version| version.ty.shape().into()),
            error,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Listing {
    /// In order of name.
    tensors: Vec<StoredTensor>,
    /// What to give as `after` for the next page, or null after the last.
    #[schema(required)]
    next: Option<String>,
}

pub type NameInPath = Result<Path<String>, PathRejection>;

pub fn name_from(path: NameInPath) -> Result<Name> {
    Name::parse(&path.map_err(|_| error!(Invalid, "the tensor's name is not UTF-8"))?)
}

/// A condition that was ignored would let a write through that its caller meant to prevent.
pub fn check_unconditional(headers: &HeaderMap) -> Result<()> {
    match [IF_MATCH, IF_NONE_MATCH].into_iter().find(|name| headers.contains_key(name)) {
        Some(name) => {
            Err(error!(Unsupported, "a write takes no '{name}' header: the last writer wins"))
        }
        None => Ok(()),
    }
}

pub fn etag_header(key: ContentKey) -> HeaderValue {
    format!("\"{key}\"").try_into().expect("hex digits")
}

pub async fn list(State(app): State<Arc<App>>, uri: Uri) -> Result<Response> {
    let vocabulary = Vocabulary::of_query(&["prefix", "after", "limit"]);
    let mut fields = Fields::from_query(&vocabulary, uri.query().unwrap_or_default())?;
    let (prefix, after) = (fields.verbatim("prefix"), fields.verbatim("after"));
    let wanted = "a limit from 1 to 1000";
    let limit = fields.optional("limit", |json| {
        json.integer(wanted).and_then(|limit| {
            if (1..=1000).contains(&limit) { Ok(limit) } else { Err(json.mismatch(wanted)) }
        })
    })?;
    let page = app.store.list(&prefix, &after, limit.unwrap_or(100)).await?;
    let tensors = page.tensors.into_iter().map(|(name, version)| StoredTensor::new(&name, version));
    Ok(json(&Listing { tensors: tensors.collect(), next: page.next.map(|name| name.to_string()) }))
}

pub async fn delete(
    State(app): State<Arc<App>>,
    path: NameInPath,
    headers: HeaderMap,
) -> Result<StatusCode> {
    check_unconditional(&headers)?;
    app.store.delete(&name_from(path)?).await.map(|()| StatusCode::NO_CONTENT)
}

/// Also answers `HEAD`, for which it reads only the file's two ends.
pub async fn get(
    State(app): State<Arc<App>>,
    path: NameInPath,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let (name, formats) = (name_from(path)?, accept::formats(&headers)?);
    let vocabulary = Vocabulary::of_query(&["encoding"]);
    let encoding = Fields::from_query(&vocabulary, uri.query().unwrap_or_default())?.encoding()?;
    let choose = |version: &Version| {
        Reply::choose(&formats, encoding, Wrapping::Bare, &[(MEMBER, &version.ty)])
    };

    let mut version = app.store.describe(&name).await?;
    let reply = choose(&version)?;
    let known = |tags: &HeaderValue| {
        tags == "*" || tags.to_str().is_ok_and(|tags| tags.contains(&version.key.to_string()))
    };
    let account = app.budget.open();
    account.received();
    let mut response = if headers.get_all(IF_NONE_MATCH).iter().any(known) {
        StatusCode::NOT_MODIFIED.into_response()
    } else if method == Method::HEAD {
        // A stream has no length, where an empty body would claim one of zero.
        let unknown = Body::from_stream(stream::empty::<Result<Bytes>>());
        typed(reply.format, Some(&version), unknown)
    } else if version.ty.bytes() > app.budget.limit() / 8
        && reply.format.header(MEMBER, &version.ty).is_some()
    {
        account.admit(4 * STREAM_CHUNK).await?;
        let reader = app.store.open(&name).await?;
        version = reader.version().clone();
        // It may have been replaced by a tensor that the format cannot hold.
        reply.format.size(&[(MEMBER, &version.ty)], encoding)?;
        let header = reply.format.header(MEMBER, &version.ty).expect("the format streams");
        typed(reply.format, Some(&version), streamed(header.into(), reader, account))
    } else {
        let tensor = app.store.resolve(&name).await;
        let tensor = tensor.map_err(|error| {
            error.with_cure_if_too_large(
                "accept application/x-npy or application/x-safetensors, which stream",
            )
        })?;
        version = Version { key: tensor.key().expect("it is stored"), ty: tensor.ty().clone() };
        let (reply, cancel) = (choose(&version)?, Cancel::default());
        let _stop_work = cancel.guard();
        account.check_possible(reply.bytes.saturating_add(version.ty.bytes()))?;
        account.admit(reply.bytes).await?;
        typed(
            reply.format,
            None,
            reply.encode(vec![(MEMBER.into(), tensor)], Vec::new(), &account, &cancel).await?,
        )
    };
    response
        .headers_mut()
        .extend([(ETAG, etag_header(version.key)), (VARY, HeaderValue::from_static("accept"))]);
    Ok(response)
}

/// A body that does not know its own length gets it from `version`, where the format allows.
fn typed(format: Format, version: Option<&Version>, body: Body) -> Response {
    let mut response = ([(CONTENT_TYPE, format.media_type())], body).into_response();
    let length =
        version.and_then(|Version { ty, .. }| Some(format.header(MEMBER, ty)?.len() + ty.bytes()));
    response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    response
}

/// The last chunk is sent only if the whole tensor matched its etag, so a corrupt file reaches the
/// client as a reply that breaks off.
fn streamed(header: Bytes, reader: Reader, account: Account) -> Body {
    let data = stream::try_unfold((reader, account), async |(reader, account)| {
        if reader.is_done() {
            return Ok(None);
        }
        let chunk = vec![0; STREAM_CHUNK.min(reader.version().ty.bytes() - reader.position())];
        let read = reader
            .read_into(chunk, 0)
            .await
            .inspect_err(|error| tracing::error!(detail = ?error.detail, "a download broke off"));
        read.map(|(reader, chunk)| Some((Bytes::from(chunk), (reader, account))))
    });
    Body::from_stream(stream::iter([Ok(header)]).chain(data))
}
