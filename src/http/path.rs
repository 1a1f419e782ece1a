//! `POST /einsum/path`, which plans an einsum and computes nothing.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::extract;
use axum::response::Response;

use super::fields::{Fields, Vocabulary};
use super::frames::Frames;
use super::members::Members;
use super::problem::Problem;
use super::request::{Request, guarded, read_fields, within};
use super::schema::{PathRequest, field_names};
use super::tensors::read_shape;
use super::{App, body, einsum, reply};
use crate::cancel::Cancel;
use crate::error::{Error, Result, error};
use crate::limits;
use crate::offload::offload;
use crate::plan::einsum::Einsum;
use crate::pool::DeviceChoice;
use crate::tensor::{DType, Shown, TensorType};

pub async fn handle(app: Arc<App>, incoming: extract::Request) -> Result<Response, Problem> {
    body::check_uncompressed(incoming.headers())?;
    let (account, cancel) = (&app.budget.open(), &Cancel::default());
    Ok(guarded(account, cancel, pin!(answer(incoming, Request { app: &app, account, cancel })))
        .await?)
}

async fn answer(incoming: extract::Request, request: Request<'_>) -> Result<Response> {
    static VOCABULARY: LazyLock<Vocabulary> =
        LazyLock::new(|| Vocabulary { known: field_names::<PathRequest>(), tensors: &[] });
    let (Request { app, account, cancel }, (head, body)) = (request, incoming.into_parts());
    let content =
        body::receive(&head.headers, Frames::new(body, app.settings.max_body)?, account).await?;
    let (received, effort) = (Instant::now(), content.effort());
    let (fields, timeout) = read_fields(&VOCABULARY, &head, content, request).await?;
    let work = async {
        let (einsum, shapes) = offload(effort, move || decode(fields)).await?;
        // Roughly what the trees and the reply will take.
        account.reserve(shapes.iter().map(|ty| 1024 + 256 * ty.shape().len()).sum()).await?;
        let context = app.pool.context(DeviceChoice::Cpu, app.budget.limit(), cancel);
        app.pool
            .run_planner(einsum.planning(), move || {
                einsum.report(&shapes, &context).map(|report| reply::json(&report))
            })
            .await
    };
    within(timeout, std::future::ready(received), pin!(work)).await.map_err(|error| Error {
        pointer: error.pointer.map(|pointer| pointer.replacen("/operands", "/shapes", 1)),
        ..error
    })
}

fn decode(mut fields: Fields) -> Result<(Einsum, Vec<TensorType>)> {
    let einsum = einsum::options(einsum::equation(&mut fields)?, &mut fields)?;
    let shapes = fields.optional("shapes", |list| {
        list.list("shapes", limits::ITEMS, |shape| {
            let shape = read_shape(&shape)?;
            TensorType::new(DType::Bool, &shape).map_err(|_| {
                error!(TooLarge, "shape {} has more elements than the limit of 2^59", Shown(&shape))
            })
        })
    });
    let shapes = shapes?.ok_or_else(|| fields.missing("shapes"))?;
    fields.finish().map(|()| (einsum, shapes))
}
