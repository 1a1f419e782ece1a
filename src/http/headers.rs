//! The names of the headers that tensord adds to its replies.

use axum::http::HeaderName;
use axum::http::header::{ETAG, RETRY_AFTER};

pub const BATCH: HeaderName = HeaderName::from_static("tensord-batch");
pub const DEVICE: HeaderName = HeaderName::from_static("tensord-device");
pub const FALLBACK: HeaderName = HeaderName::from_static("tensord-fallback");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const TIMING: HeaderName = HeaderName::from_static("server-timing");

/// A page from another origin can read only those that are listed here.
pub const EXPOSED: [HeaderName; 7] =
    [ETAG, TIMING, BATCH, DEVICE, FALLBACK, REQUEST_ID, RETRY_AFTER];
