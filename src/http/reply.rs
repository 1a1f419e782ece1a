//! A finished job as a response.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use serde::Serialize;

use super::headers::{BATCH, DEVICE, FALLBACK, TIMING};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::format::Format;
use crate::format::json::{Encoding, Style, Wrapping};
use crate::memory::Account;
use crate::offload::{bulk_effort, offload};
use crate::pool::{Finished, Timing};
use crate::tensor::{Tensor, TensorType};

/// HTTP/2 takes a frame whole, after which a reader's stall could no longer be seen.
const FRAME_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Reply {
    pub format: Format,
    encoding: Encoding,
    wrapping: Wrapping,
    /// The most that writing it will allocate.
    pub bytes: usize,
}

impl Reply {
    /// In the first of `formats` that can hold the tensors.
    pub fn choose(
        formats: &[Format],
        encoding: Encoding,
        wrapping: Wrapping,
        tensors: &[(&str, &TensorType)],
    ) -> Result<Self> {
        let reply = |&format: &Format| {
            format.size(tensors, encoding).map(|bytes| Self { format, encoding, wrapping, bytes })
        };
        formats.iter().find_map(|format| reply(format).ok()).map_or_else(|| reply(&formats[0]), Ok)
    }

    /// `others` are as in [`Style`].
    pub async fn encode(
        self,
        tensors: Vec<(Arc<str>, Tensor)>,
        others: Vec<(usize, Arc<str>, String)>,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<Body> {
        let (payer, cancel) = (account.clone(), cancel.clone());
        let style = Style { encoding: self.encoding, wrapping: self.wrapping, others };
        let write = move || {
            let named: Vec<_> =
                tensors.iter().map(|(name, tensor)| (&**name, tensor.clone())).collect();
            self.format.write(&named, &style, &payer, &cancel)
        };
        let pieces = offload(bulk_effort(self.bytes), write).await?;
        account.settle();
        let mut pieces: VecDeque<_> =
            pieces.into_iter().filter(|piece| !piece.is_empty()).collect();
        // No stall is seen once the last frame is taken, so that one must not keep a large buffer alive.
        if let Some(last) = pieces.back_mut().filter(|last| last.len() > FRAME_BYTES) {
            let ending = Bytes::copy_from_slice(&last.split_off(last.len() - 1));
            pieces.push_back(ending);
        }
        Ok(Body::new(Pieces(pieces)))
    }
}

pub fn json(value: &impl Serialize) -> Response {
    let text = serde_json::to_string(value).expect("plain data");
    ([(CONTENT_TYPE, Format::Json.media_type())], text).into_response()
}

/// Says where and how quickly the job ran.
pub fn add_headers(response: &mut Response, finished: &Finished) {
    let headers = [
        (TIMING, Some(server_timing(finished.timing))),
        (DEVICE, Some(finished.device.clone())),
        (
            FALLBACK,
            finished
                .fallback
                .as_ref()
                .map(|reason| reason.replace(|c: char| !c.is_ascii_graphic(), " ")),
        ),
        (BATCH, (finished.batch > 1).then(|| finished.batch.to_string())),
    ];
    for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        response.headers_mut().insert(name, value.try_into().expect("printable ASCII"));
    }
}

fn server_timing(Timing { decode, queue, compute, kernel }: Timing) -> String {
    let stages = [
        ("decode", Some(decode)),
        ("queue", Some(queue)),
        ("compute", Some(compute)),
        ("kernel", kernel),
    ];
    let mut header = String::with_capacity(96);
    for (name, time) in stages {
        let Some(micros) = time.map(|time| time.as_micros() as u64) else { continue };
        let comma = if header.is_empty() { "" } else { ", " };
        let (mut whole, mut fraction) = (itoa::Buffer::new(), itoa::Buffer::new());
        let thousandths = &fraction.format(1000 + micros % 1000)[1..];
        header.extend([comma, name, ";dur=", whole.format(micros / 1000), ".", thousandths]);
    }
    header
}

/// A body of known length that is sent from where its pieces lie.
struct Pieces(VecDeque<Bytes>);

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.0.front_mut() {
            Some(piece) if piece.len() > FRAME_BYTES => Some(piece.split_to(FRAME_BYTES)),
            _ => self.0.pop_front(),
        };
        Poll::Ready(next.map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|piece| piece.len() as u64).sum())
    }
}
