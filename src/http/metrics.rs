//! `GET /metrics`. Every label's values come from a short fixed list, and none from a caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use parking_lot::{Mutex, MutexGuard};
use prometheus::core::Collector;
use prometheus::local::{LocalHistogram, LocalHistogramVec, LocalIntCounterVec};
use prometheus::proto::MetricFamily;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TEXT_FORMAT, TextEncoder,
};

use super::App;
use crate::log;
use crate::pool::{Finished, Health, Timing};

const SECONDS: [f64; 19] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0, 30.0, 60.0, 300.0,
];
/// Threads beyond so many share them.
const TALLIES: usize = 16;
const VALID: &str = "metrics have fixed, distinct names";

pub struct Metrics {
    registry: Registry,
    tallies: Vec<Tally>,
    fallbacks: IntCounter,
    pub in_flight: IntGauge,
}

/// What a thread has counted since the last scrape. Counting in the registry itself would move twenty
/// cache lines between cores for each request.
#[repr(align(64))]
struct Tally(Mutex<Counts>);

struct Counts {
    requests: LocalIntCounterVec,
    durations: LocalHistogramVec,
    stages: [LocalHistogram; 4],
    batch_sizes: LocalHistogram,
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> M {
    let metric = metric.expect(VALID);
    registry.register(Box::new(metric.clone())).expect(VALID);
    metric
}

fn new_registry() -> Registry {
    Registry::new_custom(Some("tensord".into()), None).expect(VALID)
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = new_registry();
        let histogram = |name: &str, help: &str, buckets: &[f64], labels: &[&str]| {
            register(
                &registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels),
            )
        };
        let by_request = ["route", "status"];
        let stages = histogram(
            "stage_duration_seconds",
            "Each stage of the compute requests that succeeded.",
            &SECONDS,
            &["stage"],
        );
        let help = "Requests that have ended. The status is 499 if the client left.";
        let requests =
            register(&registry, IntCounterVec::new(Opts::new("requests_total", help), &by_request));
        let help = "From a request's head to its reply's.";
        let durations = histogram("request_duration_seconds", help, &SECONDS, &by_request);
        let help = "For each such request, how many ran as one with it.";
        let batch_sizes =
            histogram("batch_size", help, &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0], &[]);
        let counts = || Counts {
            requests: requests.local(),
            durations: durations.local(),
            stages: ["decode", "queue", "compute", "encode"]
                .map(|own| stages.with_label_values(&[own]).local()),
            batch_sizes: batch_sizes.with_label_values::<&str>(&[]).local(),
        };
        Self {
            tallies: (0..TALLIES).map(|_| Tally(Mutex::new(counts()))).collect(),
            fallbacks: register(
                &registry,
                IntCounter::new(
                    "fallbacks_total",
                    "Requests that ran elsewhere after a GPU failed.",
                ),
            ),
            in_flight: register(
                &registry,
                IntGauge::new("requests_in_flight", "Requests that have yet to be answered."),
            ),
            registry,
        }
    }
}

impl Metrics {
    fn own_counts(&self) -> MutexGuard<'_, Counts> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: usize = THREADS.fetch_add(1, Relaxed) % TALLIES);
        self.tallies[OWN.with(|own| *own)].0.lock()
    }

    pub fn request_ended(&self, route: &str, status: &str, time: Duration) {
        let mut counts = self.own_counts();
        counts.requests.with_label_values(&[route, status]).inc();
        counts.durations.with_label_values(&[route, status]).observe(time.as_secs_f64());
    }

    pub fn job_ended(&self, finished: &Finished, encode: Duration) {
        let (Timing { decode, queue, compute, .. }, counts) = (finished.timing, self.own_counts());
        for (stage, time) in counts.stages.iter().zip([decode, queue, compute, encode]) {
            stage.observe(time.as_secs_f64());
        }
        counts.batch_sizes.observe(finished.batch as f64);
        if finished.fallback.is_some() {
            self.fallbacks.inc();
        }
    }

    fn gather(&self) -> Vec<MetricFamily> {
        for counts in self.tallies.iter().map(|tally| tally.0.lock()) {
            counts.requests.flush();
            counts.durations.flush();
            counts.stages.iter().chain([&counts.batch_sizes]).for_each(LocalHistogram::flush);
        }
        self.registry.gather()
    }
}

pub async fn serve(State(app): State<Arc<App>>) -> impl IntoResponse {
    let families = [app.metrics.gather(), present_state(&app).gather()].concat();
    ([(CONTENT_TYPE, TEXT_FORMAT)], TextEncoder::new().encode_to_string(&families).expect(VALID))
}

/// What other parts of the server already count, read at the time of asking.
fn present_state(app: &App) -> Registry {
    let (registry, cache) = (new_registry(), app.store.stats());
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        register(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
    };
    let set = |gauge: &IntGaugeVec, labels: &[&str], value: usize| {
        gauge.with_label_values(labels).set(value.try_into().unwrap_or(i64::MAX))
    };
    for (name, help, value) in [
        ("queue_depth", "Requests that are waiting for memory or for a worker.", app.pool.queued()),
        ("queue_limit", "As set by --max-queue.", app.settings.max_queue),
        ("memory_used_bytes", "Of the host's budget, the cache included.", app.budget.used()),
        ("memory_limit_bytes", "As set by --max-memory.", app.budget.limit()),
        ("cache_bytes", "Of the stored tensors in host memory.", cache.bytes),
        ("cache_tensors", "Stored tensors in host memory.", cache.tensors),
        ("draining", "1 once the server is shutting down.", app.draining.load(Relaxed).into()),
    ] {
        set(&gauge(name, help, &[]), &[], value);
    }
    for (name, help, count) in [
        ("cache_loads_total", "Whole reads from the store into the cache.", cache.loads),
        ("log_lines_dropped_total", "Log lines that nothing read in time.", log::dropped_lines()),
    ] {
        register(&registry, IntCounter::new(name, help)).inc_by(count);
    }
    set(&gauge("build_info", "Always 1.", &["version"]), &[env!("CARGO_PKG_VERSION")], 1);

    let states =
        gauge("device_state", "1 for the state that each device is in.", &["device", "state"]);
    let running = gauge("device_running", "Programs on each device's workers.", &["device"]);
    let used = gauge("device_memory_used_bytes", "Of each GPU's budget.", &["device"]);
    let limits = gauge("device_memory_limit_bytes", "Each GPU's budget.", &["device"]);
    for station in app.pool.stations() {
        let (name, health) = (station.device().name(), station.health());
        Health::NAMES
            .iter()
            .for_each(|state| set(&states, &[name, state], (*state == health.name()).into()));
        set(&running, &[name], station.running());
        if let Some((limit, own)) = station.device().memory() {
            set(&limits, &[name], limit);
            set(&used, &[name], own);
        }
    }
    registry
}
