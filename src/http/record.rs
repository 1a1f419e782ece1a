//! What is counted and logged of every request, however it ends.

use std::array::from_fn;
use std::time::Instant;

use axum::extract::Request;
use axum::http::{HeaderValue, Method, Uri};
use axum::response::Response;

use super::headers::{DEVICE, FALLBACK, REQUEST_ID};
use super::metrics::Metrics;
use super::problem::ClientLeft;
use super::routes::route_of;
use crate::error::excerpt;

/// As nginx logs a client that left before the reply.
const CLIENT_LEFT: u16 = 499;

/// Written when dropped, since that is all that a handler sees of a disconnect.
pub struct Record<'a> {
    metrics: &'a Metrics,
    start: Instant,
    id: HeaderValue,
    method: Method,
    uri: Uri,
    traceparent: Option<HeaderValue>,
    status: u16,
    device: Option<HeaderValue>,
    fallback: Option<HeaderValue>,
}

impl<'a> Record<'a> {
    pub fn begin(request: &Request, metrics: &'a Metrics) -> Self {
        metrics.in_flight.inc();
        Self {
            metrics,
            start: Instant::now(),
            id: request_id(request),
            method: request.method().clone(),
            uri: request.uri().clone(),
            traceparent: request
                .headers()
                .get("traceparent")
                .filter(|own| is_traceparent(own.as_bytes()))
                .cloned(),
            status: CLIENT_LEFT,
            device: None,
            fallback: None,
        }
    }

    pub fn end(mut self, response: &mut Response) {
        if response.extensions().get::<ClientLeft>().is_none() {
            self.status = response.status().as_u16();
        }
        [self.device, self.fallback] =
            [DEVICE, FALLBACK].map(|name| response.headers().get(name).cloned());
        response.headers_mut().insert(REQUEST_ID, self.id.clone());
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        fn text(value: Option<&HeaderValue>) -> Option<&str> {
            value?.to_str().ok()
        }
        let (route, time) = (route_of(self.uri.path()).unwrap_or("other"), self.start.elapsed());
        self.metrics.in_flight.dec();
        self.metrics.request_ended(route, itoa::Buffer::new().format(self.status), time);
        tracing::info!(
            target: crate::log::REQUESTS,
            request_id = text(Some(&self.id)),
            method = excerpt(self.method.as_str()),
            route,
            path = excerpt(self.uri.path()),
            status = self.status,
            duration_ms = time.as_micros() as f64 / 1e3,
            traceparent = text(self.traceparent.as_ref()),
            device = text(self.device.as_ref()),
            fallback = text(self.fallback.as_ref()),
            "request"
        );
    }
}

/// The caller's own if it is plain enough to repeat, and otherwise a new one.
fn request_id(request: &Request) -> HeaderValue {
    let plain = |id: &&HeaderValue| {
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(byte);
        (1..=128).contains(&id.len()) && id.as_bytes().iter().all(allowed)
    };
    let given = request.headers().get(REQUEST_ID).filter(plain).cloned();
    given.unwrap_or_else(|| {
        let bits = fastrand::u128(..);
        let hex: [u8; 32] = from_fn(|i| b"0123456789abcdef"[(bits >> (4 * i)) as usize % 16]);
        HeaderValue::from_bytes(&hex).expect("hex digits")
    })
}

/// A version, a trace id, a parent id and flags, in lower-case hex. Neither id may be all zeros.
fn is_traceparent(value: &[u8]) -> bool {
    let fields = || value.split(|&byte| byte == b'-');
    let is_hex = |field: &[u8]| field.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    fields().map(<[u8]>::len).eq([2, 32, 16, 2])
        && fields().all(|field| {
            is_hex(field) && (field.len() == 2 || field.iter().any(|&byte| byte != b'0'))
        })
        && !value.starts_with(b"ff")
}
