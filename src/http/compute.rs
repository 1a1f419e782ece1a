//! The path that every compute request takes: receive, decode, plan, run, encode.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{self, State};
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::body::{self, Content};
use super::delivery::{Delivery, Destinations};
use super::fields::{Fields, Vocabulary};
use super::frames::Frames;
use super::inputs::{self, Given};
use super::problem::Problem;
use super::streams::{self, Upload};
use super::value::Members;
use super::{App, Settings, accept, reply};
use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::format::json::Encoding;
use crate::format::{Format, Source};
use crate::memory::Account;
use crate::offload::offload;
use crate::plan::{Context, Planning};
use crate::pool::{Batchable, DeviceChoice, Input, Job, Stopwatch, Streams};
use crate::program::Plan;
use crate::tensor::TensorType;

/// A smaller .npy body is received whole.
const STREAMED_BYTES: usize = 8 << 20;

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

    fn plan(&self, inputs: &[Source], context: &Context) -> Result<Plan>;
}

/// What one request has to work with.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub app: &'a App,
    pub account: &'a Account,
    pub cancel: &'a Cancel,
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
    State(app): State<Arc<App>>,
    request: extract::Request,
) -> Result<Response, Problem> {
    body::check_uncompressed(request.headers())?;
    let (account, cancel) = (&app.budget.open(), &Cancel::default());
    Ok(guarded(account, cancel, answer::<R>(request, Request { app: &app, account, cancel }))
        .await?)
}

/// Ends `work` if its account is evicted, and stops whatever it started however it ends. A
/// disconnect ends it by dropping this future.
pub async fn guarded<T>(
    account: &Account,
    cancel: &Cancel,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let _stop_work = cancel.guard();
    tokio::select! {
        biased;
        outcome = work => outcome,
        eviction = account.evicted() => Err(eviction),
    }
}

async fn answer<R: Route>(incoming: extract::Request, request: Request<'_>) -> Result<Response> {
    let (head, body) = incoming.into_parts();
    let formats = accept::formats(&head.headers)?;
    let mut frames = Frames::new(body, request.app.settings.max_body)?;
    let may_stream = R::TAKES_STREAMS
        && head.uri.query().is_some()
        && frames.declared.is_none_or(|bytes| bytes > STREAMED_BYTES);
    if may_stream && let Some(header) = streams::npy_header(&head.headers, &mut frames).await? {
        let announced = Content::Announced(Source::streamed(header.ty.clone()));
        let (fields, timeout) = read_fields(R::vocabulary(), &head, announced, request).await?;
        let (decoded, memory) = (decode::<R>(fields)?, request.app.budget.limit());
        if header.ty.bytes() > STREAMED_BYTES
            && decoded.route.may_stream(0, Some(&header.ty), memory)
        {
            let (mut upload, (ending, ended)) =
                (Upload::new(frames, header, request.account)?, oneshot::channel());
            upload.ending = Some(ending);
            let work =
                compute(decoded, vec![(0, Box::new(upload))], &formats, Instant::now(), request);
            return within(timeout, ended.map(|_| Instant::now()), work).await;
        }
    }
    let content = body::receive(&head.headers, frames, request.account).await?;
    let (received, effort) =
        (Instant::now(), content.effort() + head.uri.query().map_or(0, str::len));
    let (fields, timeout) = read_fields(R::vocabulary(), &head, content, request).await?;
    let work = async {
        let decoded = offload(effort, move || decode::<R>(fields)).await?;
        compute(decoded, Streams::new(), &formats, received, request).await
    };
    within(timeout, std::future::ready(received), work).await
}

pub async fn read_fields(
    vocabulary: &'static Vocabulary,
    head: &Parts,
    content: Content,
    request: Request<'_>,
) -> Result<(Fields<'static>, Duration)> {
    let (uri, cancel) = (head.uri.clone(), request.cancel.clone());
    let effort = content.effort() + uri.query().map_or(0, str::len);
    let read = move || Fields::new(vocabulary, uri.query().unwrap_or_default(), content, &cancel);
    let mut fields = offload(effort, read).await?;
    let timeout = timeout(&mut fields, &request.app.settings)?;
    Ok((fields, timeout))
}

/// Ends `work` when `timeout` has passed since the body's last byte, whose time `received` gives.
pub async fn within<T>(
    timeout: Duration,
    received: impl Future<Output = Instant>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        outcome = work => outcome,
        () = async { tokio::time::sleep(timeout.saturating_sub(received.await.elapsed())).await } => {
            let allowed = timeout.as_millis();
            Err(error!(Deadline, "the request was not finished within its {allowed} ms; 'timeout_ms' sets that"))
        }
    }
}

fn timeout(fields: &mut Fields, settings: &Settings) -> Result<Duration> {
    let (wanted, most) = ("a positive number of milliseconds", settings.max_timeout.as_millis());
    let asked = fields.optional("timeout_ms", |json| match json.integer::<u128>(wanted)? {
        0 => Err(json.mismatch(wanted)),
        asked if asked > most => Err(error!(
            TooLarge,
            "'timeout_ms' is {asked}, past the {most} ms set by --max-timeout"
        )),
        asked => Ok(Duration::from_millis(asked as u64)),
    });
    Ok(asked?.unwrap_or(settings.timeout))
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
    route.prepare(&mut inputs, &request).await?;
    let decoding = watch.lap();

    let context = app.pool.context(device, memory, cancel);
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
) -> Result<Plan> {
    let planning = route.planning(inputs);
    if planning != Planning::Microseconds {
        // Roughly what the plan and its steps will take, which for many tiny operands is the most.
        let by_input: usize =
            inputs.iter().map(|input| 1024 + 64 * input.source.ty().shape().len()).sum();
        request.account.reserve(by_input + 2048 * route.further_steps()).await?;
    }
    let sources: Vec<_> = inputs.iter().map(|input| input.source.clone()).collect();
    request.app.pool.run_planner(planning, move || route.plan(&sources, &context)).await
}
