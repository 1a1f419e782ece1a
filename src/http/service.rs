//! The routes for load balancers and operators.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::reply::json;
use crate::error::{Result, error};
use crate::limits;
use crate::plan::reduce::Op;
use crate::plan::{cumulative, onnx};
use crate::pool::{Health, Station};
use crate::tensor::DType;

#[derive(Serialize, ToSchema)]
pub struct Status {
    status: &'static str,
}

#[derive(Serialize, ToSchema)]
pub struct Info {
    version: &'static str,
    /// The SIMD width in use on the CPU.
    simd: &'static str,
    simd_available: Vec<&'static str>,
    threads: usize,
    /// Requests that are waiting for memory or for a worker.
    queued: usize,
    devices: Vec<DeviceInfo>,
    store: StoreInfo,
    plan_cache: PlanCacheInfo,
    limits: BTreeMap<&'static str, u64>,
    /// The ops of each route that has several.
    ops: BTreeMap<&'static str, Vec<&'static str>>,
    dtypes: Vec<&'static str>,
}

#[derive(Serialize, ToSchema)]
struct DeviceInfo {
    /// `cpu` or `cuda:N`.
    name: String,
    model: String,
    /// `starting`, `ready` or `retired`.
    state: &'static str,
    /// Why the device was retired.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    fault: Option<String>,
    /// Programs on its workers now.
    running: usize,
    memory: MemoryInfo,
}

/// The stored tensors that this replica has in host memory.
#[derive(Serialize, ToSchema)]
struct StoreInfo {
    cached_tensors: usize,
    cached_bytes: usize,
    /// Whole reads from the store since the process started.
    loads: u64,
}

/// The contraction orders that this replica remembers.
#[derive(Serialize, ToSchema)]
struct PlanCacheInfo {
    entries: usize,
    hits: u64,
}

/// A device's budget, in bytes.
#[derive(Serialize, ToSchema)]
struct MemoryInfo {
    limit: usize,
    used: usize,
}

pub async fn healthz() -> Response {
    json(&Status { status: "ok" })
}

pub async fn readyz(State(app): State<Arc<App>>) -> Result<Response> {
    if app.draining.load(Ordering::Relaxed) {
        return Err(error!(Busy, "the server is shutting down"));
    }
    if !app.pool.is_warm() {
        return Err(error!(Busy, "the server is compiling its GPU kernels"));
    }
    Ok(json(&Status { status: "ready" }))
}

pub async fn info(State(app): State<Arc<App>>) -> Response {
    let settings = &app.settings;
    let counts = [
        ("max_memory", app.budget.limit()),
        ("max_body", settings.max_body),
        ("max_queue", settings.max_queue),
        ("rank", limits::RANK),
        ("json_depth", limits::JSON_DEPTH),
        ("operands", limits::ITEMS),
        ("parts", limits::ITEMS),
        ("nodes", limits::ITEMS),
        ("chunks", limits::ITEMS),
        ("chunk_parts", limits::CHUNK_PARTS),
        ("scan_depth", limits::SCAN_DEPTH),
        ("scan_steps", limits::SCAN_STEPS),
        ("archive_entries", limits::ITEMS),
        ("optimal_operands", limits::OPTIMAL_OPERANDS),
        ("npy_header_bytes", limits::NPY_HEADER_BYTES),
        ("name_bytes", limits::NAME_BYTES),
        ("stored_name_bytes", limits::STORED_NAME_BYTES),
        ("echo_bytes", limits::ECHO_BYTES),
        ("tiny_chunks", limits::TINY_CHUNKS),
        ("connections", limits::CONNECTIONS),
    ];
    let times = [
        ("timeout_ms", settings.timeout),
        ("max_timeout_ms", settings.max_timeout),
        ("head_ms", limits::HEAD_TIME),
        ("stall_ms", limits::STALL_TIME),
        ("idle_ms", limits::IDLE_TIME),
    ];
    let counts = counts.map(|(name, count)| (name, count as u64));
    let cache = app.store.stats();
    let (entries, hits) = app.pool.orders.counts();
    json(&Info {
        plan_cache: PlanCacheInfo { entries, hits },
        store: StoreInfo {
            cached_tensors: cache.tensors,
            cached_bytes: cache.bytes,
            loads: cache.loads,
        },
        version: env!("CARGO_PKG_VERSION"),
        simd: settings.simd,
        simd_available: settings.simd_available.clone(),
        threads: settings.threads,
        queued: app.pool.queued(),
        devices: app.pool.stations().iter().map(|station| describe(station, &app)).collect(),
        limits: counts
            .into_iter()
            .chain(times.map(|(name, time)| (name, time.as_millis() as u64)))
            .collect(),
        ops: [
            ("reduce", Op::ALL.map(|op| op.name).into()),
            ("cumulative", cumulative::OPS.map(|(name, ..)| name).into()),
            ("graph", super::nodes::op_names()),
            ("onnx", onnx::ops()),
        ]
        .into(),
        dtypes: DType::ALL.map(DType::name).into(),
    })
}

fn describe(station: &Station, app: &App) -> DeviceInfo {
    let device = station.device();
    let (limit, used) = device.memory().unwrap_or_else(|| (app.budget.limit(), app.budget.used()));
    let health = station.health();
    let (state, fault) =
        (health.name(), if let Health::Retired(fault) = health { Some(fault) } else { None });
    let (name, memory) = (device.name().to_owned(), MemoryInfo { limit, used });
    DeviceInfo { name, model: device.model(), state, fault, running: station.running(), memory }
}
