//! `PUT /tensors/{name}`. Row-major .npy and raw bodies stream to the store, and the other forms are
//! read whole.

use std::pin::pin;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::ETAG;
use axum::response::{IntoResponse, Response};

use super::body::{self, Content};
use super::fields::{Fields, Vocabulary};
use super::frames::Frames;
use super::members::Members;
use super::problem::Problem;
use super::reply::json;
use super::request::guarded;
use super::stored::{NameInPath, StoredTensor, check_unconditional, etag_header, name_from};
use super::streams::{self, Upload};
use super::tensors::read_shape;
use super::{App, inputs};
use crate::cancel::Cancel;
use crate::error::{At, Result, error};
use crate::format::npy;
use crate::memory::Account;
use crate::offload::offload;
use crate::plan;
use crate::pool::{DeviceChoice, Job};
use crate::program::Plan;
use crate::store::{Name, Version};
use crate::tensor::{DType, Order, TensorType};

/// Gathered from the socket before it goes on. A multiple of every dtype's size.
const PIECE: usize = 256 << 10;

pub async fn put(
    State(app): State<Arc<App>>,
    path: NameInPath,
    request: Request,
) -> Result<Response, Problem> {
    let name = name_from(path)?;
    check_unconditional(request.headers())?;
    body::check_uncompressed(request.headers())?;
    let (account, cancel) = (app.budget.open(), Cancel::default());
    let existed = app.store.exists(&name).await?;
    let version =
        guarded(&account, &cancel, pin!(store_body(&app, &name, request, &account, &cancel)))
            .await?;
    let status = if existed { StatusCode::OK } else { StatusCode::CREATED };
    Ok((status, [(ETAG, etag_header(version.key))], json(&StoredTensor::new(&name, Ok(version))))
        .into_response())
}

async fn store_body(
    app: &App,
    name: &Name,
    request: Request,
    account: &Account,
    cancel: &Cancel,
) -> Result<Version> {
    let (head, body) = request.into_parts();
    let mut frames = Frames::new(body, app.settings.max_body)?;
    if let Some(ty) = raw_type(head.uri.query().unwrap_or_default())? {
        let header = npy::Header { ty, big_endian: false, length: 0 };
        return stream(app, name, frames, header, account).await;
    }
    let header = streams::npy_header(&head.headers, &mut frames).await?;
    if let Some(header) = header.filter(|header| header.ty.order == Order::RowMajor) {
        return stream(app, name, frames, header, account).await;
    }
    let content = body::receive(&head.headers, frames, account).await;
    let content = content.map_err(|error| {
        error.with_cure_if_too_large("a .npy file in C order, or raw bytes, need not fit in memory")
    })?;
    whole(app, name, content, account, cancel).await
}

fn raw_type(query: &str) -> Result<Option<TensorType>> {
    let vocabulary = Vocabulary::of_query(&["dtype", "shape"]);
    let mut fields = Fields::from_query(&vocabulary, query)?;
    match (fields.word("dtype", DType::parse)?, fields.list("shape", read_shape)?) {
        (Some(dtype), Some(shape)) => TensorType::new(dtype, &shape).map(Some).at("shape"),
        (None, None) => Ok(None),
        _ => Err(error!(
            Invalid,
            "raw bytes need both 'dtype' and 'shape', as in ?dtype=float32&shape=2,3"
        )),
    }
}

async fn stream(
    app: &App,
    name: &Name,
    frames: Frames,
    header: npy::Header,
    account: &Account,
) -> Result<Version> {
    let (ty, mut upload) = (header.ty.clone(), Upload::new(frames, header, account)?);
    account.reserve(app.store.write_buffer_bytes(&ty) + ty.bytes().min(2 * PIECE)).await?;
    let mut writer = app.store.create(name, ty.clone()).await?;
    // Even an empty tensor's body has to be seen to end.
    for start in (0..ty.bytes().max(1)).step_by(PIECE) {
        let mut piece = vec![0; PIECE.min(ty.bytes() - start)];
        upload.read(&mut piece).await?;
        writer.append(piece.into()).await?;
    }
    // From here on an eviction could report a failure for a tensor that was stored.
    account.admit(0).await?;
    writer.finish().await
}

/// The tensor goes through the pool like any job, which admits it, parses it and makes it row-major.
async fn whole(
    app: &App,
    name: &Name,
    content: Content,
    account: &Account,
    cancel: &Cancel,
) -> Result<Version> {
    let token = cancel.clone();
    let given = offload(content.effort(), move || Fields::only_tensor(content, &token)).await?;
    let (inputs, streams) =
        inputs::resolve(app, vec![(String::new(), given)], |_, _| false, account).await?;
    let plan = Plan::Whole(plan::identity(inputs[0].source.ty().clone())?).into();
    let job =
        Job { plan, inputs, streams, device: DeviceChoice::Cpu, reply_bytes: 0, batchable: None };
    let finished = app.pool.run(job, account, cancel).await?;
    app.store.put(name, &finished.outputs[0].1).await
}
