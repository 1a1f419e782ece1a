//! The names of the headers that tensord adds to its replies.

pub const BATCH: &str = "tensord-batch";
pub const DEVICE: &str = "tensord-device";
pub const FALLBACK: &str = "tensord-fallback";
pub const REQUEST_ID: &str = "x-request-id";
pub const TIMING: &str = "server-timing";

/// A page from another origin can read only those that are listed here.
pub const EXPOSED: [&str; 7] = ["etag", TIMING, BATCH, DEVICE, FALLBACK, REQUEST_ID, "retry-after"];
