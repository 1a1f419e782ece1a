//! A request's body as it comes off the socket, within the limits on its size and pace.

use std::io;
use std::iter::successors;

use axum::body::{Body, HttpBody};
use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::error::{Error, Kind, Result, error};
use crate::limits;
use crate::memory::human;

pub fn check_length(length: usize, max_body: usize) -> Result<()> {
    if length > max_body {
        return Err(error!(
            TooLarge,
            "the body has {length} bytes or more, past the {} set by --max-body",
            human(max_body)
        ));
    }
    Ok(())
}

pub struct Frames {
    body: Body,
    pub max_body: usize,
    /// The Content-Length, if there is one.
    pub declared: Option<usize>,
    /// Received, and not yet given out.
    peeked: Bytes,
    bytes: usize,
    count: usize,
}

impl Frames {
    pub fn new(body: Body, max_body: usize) -> Result<Self> {
        let declared = body.size_hint().exact().map(|length| length as usize);
        check_length(declared.unwrap_or(0), max_body)?;
        Ok(Self { body, max_body, declared, peeked: Bytes::new(), bytes: 0, count: 0 })
    }

    /// At least the next `count` bytes, unless the body ends first.
    pub async fn peek(&mut self, count: usize) -> Result<&[u8]> {
        if self.peeked.len() < count {
            let mut gathered = self.peeked.to_vec();
            while gathered.len() < count
                && let Some(frame) = self.receive().await?
            {
                gathered.extend_from_slice(&frame);
            }
            self.peeked = gathered.into();
        }
        Ok(&self.peeked)
    }

    /// Past bytes that have been peeked at.
    pub fn skip(&mut self, count: usize) {
        self.peeked.advance(count);
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.peeked.is_empty() {
            self.receive().await
        } else {
            Ok(Some(std::mem::take(&mut self.peeked)))
        }
    }

    async fn receive(&mut self) -> Result<Option<Bytes>> {
        loop {
            // A small body has come with its head, and needs no timer.
            let frame = match self.body.frame().now_or_never() {
                Some(ready) => ready,
                None => timeout(limits::STALL_TIME, self.body.frame()).await.map_err(|_| {
                    let (seconds, bytes) = (limits::STALL_TIME.as_secs(), self.bytes);
                    error!(Stalled, "the body stalled for {seconds} s, after {bytes} bytes")
                })?,
            };
            let frame = frame.transpose().map_err(|cause| {
                let mut causes =
                    successors(Some::<&dyn std::error::Error>(&cause), |cause| cause.source());
                let is_bad_framing = |io: &io::Error| {
                    matches!(io.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput)
                };
                let is_malformed =
                    causes.any(|cause| cause.downcast_ref().is_some_and(is_bad_framing));
                let kind = if is_malformed { Kind::Malformed } else { Kind::Abandoned };
                Error::new(kind, format!("the body broke off after {} bytes: {cause}", self.bytes))
            })?;
            let Some(frame) = frame else { return Ok(None) };
            // Anything else is trailers.
            let Ok(data) = frame.into_data() else { continue };
            (self.bytes, self.count) = (self.bytes + data.len(), self.count + 1);
            check_length(self.bytes, self.max_body)?;
            if self.count > limits::TINY_CHUNKS + self.bytes / 256 {
                let limit = limits::TINY_CHUNKS;
                return Err(error!(
                    TooLarge,
                    "the body comes in more tiny chunks than the limit of {limit}; send a few KiB at a time"
                ));
            }
            return Ok(Some(data));
        }
    }
}
