//! The path that every compute request takes: receive, decode, plan, run, encode.

use std::any::TypeId;
use std::hash::Hash;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use axum::extract;
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::body::{self, Content};
use super::delivery::{Delivery, Destinations};
use super::fields::{Fields, Vocabulary};
use super::frames::Frames;
use super::inputs::{self, Given};
use super::members::Members;
use super::problem::Problem;
use super::request::{Request, guarded, read_fields, within};
use super::streams::{self, Upload};
use super::{App, accept, reply};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::format::json::Encoding;
use crate::format::{Format, Source};
use crate::offload::offload;
use crate::plan::reduce::UPLOAD_BLOCK_BYTES;
use crate::plan::{Context, Planning};
use crate::pool::{Batchable, DeviceChoice, Input, Job, Runnable, Signature, Stopwatch, Streams};
use crate::program::Plan;
use crate::tensor::TensorType;

/// A smaller .npy body is received whole.
const STREAMED_BYTES: usize = 8 << 20;

/// A request with more inputs and steps is not looked for among the kept plans.
const MOST_KEPT_STEPS: usize = 64;

/// All that differs between compute routes.
pub trait Route: Sized + Send + Sync + 'static {
    /// Whether a JSON reply has the tensors within `outputs`.
    const NAMES_OUTPUTS: bool = false;
    /// Whether [`Route::may_stream`] can ever be true.
    const TAKES_STREAMS: bool = false;

    fn vocabulary() -> &'static Vocabulary;

    /// The route's own fields, and the tensors that become the plan's inputs, each with its pointer.
    fn decode(fields: &mut Fields) -> Result<(Self, Vec<(String, Given)>)>;

    /// Whether this input can be read in blocks, given its type or, without one, for some type.
    fn may_stream(&self, _input: usize, _ty: Option<&TensorType>, _memory: usize) -> bool {
        false
    }

    /// Gives untyped inputs their dtypes, once those of the stored ones are known, and reads any data
    /// that the plan depends on.
    fn prepare(
        &mut self,
        _inputs: &mut Vec<Input>,
        _context: &Context,
        _request: &Request<'_>,
    ) -> impl Future<Output = Result<()>> + Send {
        std::future::ready(Ok(()))
    }

    fn batchable(&self, _inputs: &[Input], _context: &Context) -> Option<Batchable> {
        None
    }

    fn planning(&self, inputs: &[Input]) -> Planning;

    /// Roughly how many steps the plan has beyond one for each input.
    fn further_steps(&self) -> usize {
        0
    }

    /// All that a plan depends on beside its inputs' types, if it is worth keeping.
    fn options(&self) -> Option<impl Hash> {
        None::<()>
    }

    fn plan(&self, inputs: &[Source], context: &Context) -> Result<Plan>;
}

/// A request that has been understood.
struct Decoded<R> {
    route: R,
    inputs: Vec<(String, Given)>,
    destinations: Destinations,
    encoding: Encoding,
    device: DeviceChoice,
}

pub async fn handle<R: Route>(
    app: Arc<App>,
    request: extract::Request,
) -> Result<Response, Problem> {
    body::check_uncompressed(request.headers())?;
    app.pool.expect_work();
    let (account, cancel) = (&app.budget.open(), &Cancel::default());
    let work = pin!(answer::<R>(request, Request { app: &app, account, cancel }));
    Ok(guarded(account, cancel, work).await?)
}

async fn answer<R: Route>(incoming: extract::Request, request: Request<'_>) -> Result<Response> {
    let (head, body) = incoming.into_parts();
    let formats = accept::formats(&head.headers)?;
    let mut frames = Frames::new(body, request.app.settings.max_body)?;
    let may_stream = R::TAKES_STREAMS
        && head.uri.query().is_some()
        && frames.declared.is_none_or(|bytes| bytes > STREAMED_BYTES);
    if may_stream {
        // Rare paths are boxed throughout, since every request pays to move the largest future.
        frames = match Box::pin(answer_upload::<R>(&head, frames, &formats, request)).await? {
            ControlFlow::Break(response) => return Ok(response),
            ControlFlow::Continue(unread) => unread,
        };
    }
    let content = body::receive(&head.headers, frames, request.account).await?;
    let (received, effort) =
        (Instant::now(), content.effort() + head.uri.query().map_or(0, str::len));
    let (fields, timeout) = read_fields(R::vocabulary(), &head, content, request).await?;
    let work = async {
        let decoded = offload(effort, move || decode::<R>(fields)).await?;
        compute(decoded, Streams::new(), &formats, received, request).await
    };
    within(timeout, std::future::ready(received), pin!(work)).await
}

/// Computes on a .npy body as it arrives, if that suits the request. Otherwise gives the body back.
async fn answer_upload<R: Route>(
    head: &Parts,
    mut frames: Frames,
    formats: &[Format],
    request: Request<'_>,
) -> Result<ControlFlow<Response, Frames>> {
    let Some(header) = streams::npy_header(&head.headers, &mut frames).await? else {
        return Ok(ControlFlow::Continue(frames));
    };
    let announced = Content::Announced(Source::streamed(header.ty.clone(), UPLOAD_BLOCK_BYTES));
    let (fields, timeout) = read_fields(R::vocabulary(), head, announced, request).await?;
    let (decoded, memory) = (decode::<R>(fields)?, request.app.budget.limit());
    if header.ty.bytes() <= STREAMED_BYTES || !decoded.route.may_stream(0, Some(&header.ty), memory)
    {
        return Ok(ControlFlow::Continue(frames));
    }
    let (mut upload, (ending, ended)) =
        (Upload::new(frames, header, request.account)?, oneshot::channel());
    upload.ending = Some(ending);
    let work = compute(decoded, vec![(0, Box::new(upload))], formats, Instant::now(), request);
    within(timeout, ended.map(|_| Instant::now()), pin!(work)).await.map(ControlFlow::Break)
}

fn decode<R: Route>(mut fields: Fields) -> Result<Decoded<R>> {
    let (encoding, destinations) = (fields.encoding()?, Destinations::decode(&mut fields)?);
    let device = fields.word("device", DeviceChoice::parse)?.unwrap_or_default();
    let (route, inputs) = R::decode(&mut fields)?;
    fields.finish()?;
    Ok(Decoded { route, inputs, destinations, encoding, device })
}

async fn compute<R: Route>(
    Decoded { mut route, inputs, destinations, encoding, device }: Decoded<R>,
    mut streams: Streams,
    formats: &[Format],
    received: Instant,
    request: Request<'_>,
) -> Result<Response> {
    let (Request { app, account, cancel }, mut watch) = (request, Stopwatch(received));
    let formats = destinations.formats(formats)?;
    let memory = app.budget.limit();
    let may_stream = |input, ty: Option<&TensorType>| route.may_stream(input, ty, memory);
    let (mut inputs, downloads) = inputs::resolve(app, inputs, may_stream, account).await?;
    streams.extend(downloads);
    let context = app.pool.context(device, memory, cancel);
    route.prepare(&mut inputs, &context, &request).await?;
    let decoding = watch.lap();

    let batchable = route.batchable(&inputs, &context).map(Arc::new);
    let plan = plan(route, &inputs, context, request).await?;
    tracing::debug!("planned:\n{plan}");
    let delivery =
        Delivery::new(destinations, formats, encoding, R::NAMES_OUTPUTS, plan.outputs())?;
    let planning = watch.lap();

    let job = Job { plan, inputs, streams, device, reply_bytes: delivery.bytes(), batchable };
    let mut finished = app.pool.run(job, account, cancel).await?;
    finished.timing.decode += decoding;
    finished.timing.compute += planning;
    watch.lap();
    let mut response = delivery.respond(std::mem::take(&mut finished.outputs), request).await?;
    reply::add_headers(&mut response, &finished);
    app.metrics.job_ended(&finished, watch.lap());
    Ok(response)
}

async fn plan<R: Route>(
    route: R,
    inputs: &[Input],
    context: Context,
    request: Request<'_>,
) -> Result<Runnable> {
    let (planning, pool) = (route.planning(inputs), &request.app.pool);
    let is_short = planning != Planning::Seconds
        && inputs.len() + route.further_steps() <= MOST_KEPT_STEPS
        && !inputs.iter().any(|input| input.source.is_streamed());
    let signature = route.options().filter(|_| is_short).map(|options| {
        let mut signature = Signature::new();
        signature.add((TypeId::of::<R>(), options, context.limits()));
        inputs.iter().for_each(|own| signature.add((own.source.ty(), own.source.is_untyped())));
        signature
    });
    if let Some(known) = signature.as_ref().and_then(|own| pool.recent.get(own)) {
        return Ok(known);
    }
    if planning != Planning::Microseconds {
        // Roughly what the plan and its steps will take, which for many tiny operands is the most.
        let by_input: usize =
            inputs.iter().map(|input| 1024 + 64 * input.source.ty().shape().len()).sum();
        request.account.reserve(by_input + 2048 * route.further_steps()).await?;
    }
    let sources: Vec<_> = inputs.iter().map(|input| input.source.clone()).collect();
    let plan = pool.run_planner(planning, move || route.plan(&sources, &context)).await?.into();
    if let Some(signature) = signature {
        pool.recent.keep(signature, &plan);
    }
    Ok(plan)
}
