//! The limits that no flag changes. `/info` lists them.

use std::time::Duration;

use crate::error::{Result, error};

pub const RANK: usize = 64;
/// Also of an ONNX file's messages.
pub const JSON_DEPTH: usize = 128;
/// Operands, nodes, parts, chunks and archive entries.
pub const ITEMS: usize = 65_536;
/// Into which chunks may be cut by each other's edges and steps.
pub const CHUNK_PARTS: usize = 1 << 18;
pub const SCAN_DEPTH: usize = 16;
/// In one request, those of inner scans being counted each time that they run. Also of an einsum's slices.
pub const SCAN_STEPS: usize = 1 << 32;
pub const OPTIMAL_OPERANDS: usize = 20;
pub const NPY_HEADER_BYTES: usize = 64 << 10;
pub const NAME_BYTES: usize = 1024;
pub const STORED_NAME_BYTES: usize = 200;
pub const ECHO_BYTES: usize = 256;
/// HTTP chunks in a body, beyond one for every 256 bytes.
pub const TINY_CHUNKS: usize = 1 << 18;
/// Further ones wait in the listening socket's backlog.
pub const CONNECTIONS: usize = 16_384;

/// From the first byte of a request's head to its last.
pub const HEAD_TIME: Duration = Duration::from_secs(10);
/// Without progress on a body or a reply.
pub const STALL_TIME: Duration = Duration::from_secs(30);
/// Longer than load balancers keep theirs: closing first would race with their next request.
pub const IDLE_TIME: Duration = Duration::from_secs(620);

pub fn check(what: &str, count: usize, limit: usize) -> Result<()> {
    if count > limit {
        return Err(error!(TooLarge, "{what} is {count}, past the limit of {limit}"));
    }
    Ok(())
}

pub fn check_name(name: &str) -> Result<()> {
    check("a name's length", name.len(), NAME_BYTES)
}

/// For counting one by one, where the full count is not worth finding.
pub fn check_items(what: &str, so_far: usize) -> Result<()> {
    if so_far > ITEMS {
        return Err(error!(TooLarge, "there are more {what} than the limit of {ITEMS}"));
    }
    Ok(())
}
