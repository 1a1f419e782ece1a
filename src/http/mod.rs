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
mod members;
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
mod routes;
mod schema;
mod service;
mod socket;
mod sparse;
mod stored;
mod streams;
mod tensors;
mod upload;
mod value;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use access::Access;
pub use connection::serve;
pub use openapi::document;
pub use routes::Routes;

use crate::device::cpu::Cpu;
use crate::memory::Budget;
use crate::pool::Pool;
use crate::store::Store;

pub struct App {
    pub pool: Pool,
    /// The pool's own, for what is checked before there is a program.
    pub cpu: Cpu,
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
