//! Receives a request's body into one buffer, paying for it as it arrives.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use bytes::Bytes;

use super::frames::Frames;
use super::problem::Problem;
use crate::error::{Error, Result, error, excerpt};
use crate::format::{Format, Source, json};
use crate::limits;
use crate::memory::{ALIGNMENT, Account, Spool};

/// The most that may pass without being any part's content: a preamble, or one part's headers.
const MULTIPART_SLACK: usize = 2 << 20;

pub enum Content {
    Whole(Format, Bytes),
    /// Each part's name and bytes.
    Parts(Vec<(String, Bytes)>),
    /// A .npy file of which only the header has come.
    Announced(Source),
}

impl Content {
    /// About how many bytes decoding will have to go through.
    pub fn effort(&self) -> usize {
        let effort = |format: Format, bytes: &Bytes| match format {
            Format::Npy => bytes.len().min(256),
            Format::Npz => bytes.len() + (32 << 10),
            Format::Json => json::effort(bytes),
            _ => bytes.len(),
        };
        match self {
            Self::Whole(format, bytes) => effort(*format, bytes),
            Self::Announced(_) => 0,
            Self::Parts(parts) => {
                parts.iter().map(|(_, bytes)| 64 + effort(Format::detect(bytes), bytes)).sum()
            }
        }
    }
}

pub fn check_uncompressed(headers: &HeaderMap) -> Result<(), Problem> {
    let Some(coding) = headers.get(CONTENT_ENCODING).filter(|&coding| coding != "identity") else {
        return Ok(());
    };
    let coding = excerpt(coding.as_bytes());
    let detail = format!(
        "'Content-Encoding: {coding}' is not read; send the body uncompressed, or as a compressed .npz"
    );
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", detail))
}

fn content_type(headers: &HeaderMap) -> &str {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Without its parameters.
fn media_type(headers: &HeaderMap) -> &[u8] {
    let value = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    value.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii()
}

pub fn is_multipart(headers: &HeaderMap) -> bool {
    media_type(headers).eq_ignore_ascii_case(b"multipart/form-data")
}

/// By the header if that names a format, and otherwise by the body's first bytes.
pub fn format_of(headers: &HeaderMap, start: &[u8]) -> Format {
    let given = media_type(headers);
    let is_named = |format: &Format| given.eq_ignore_ascii_case(format.media_type().as_bytes());
    Format::ALL.into_iter().find(is_named).unwrap_or_else(|| Format::detect(start))
}

pub async fn receive(
    headers: &HeaderMap,
    mut frames: Frames,
    account: &Account,
) -> Result<Content> {
    account.check_possible(frames.declared.unwrap_or(0))?;
    let capacity = frames.declared.unwrap_or_else(|| frames.max_body.min(account.headroom()));
    if is_multipart(headers) {
        let boundary = multer::parse_boundary(content_type(headers)).map_err(|_| {
            error!(
                Malformed,
                "the multipart Content-Type has no boundary; let the HTTP client set that header"
            )
        })?;
        // Aligning a part takes little more than the headers that are left out.
        let spool =
            Spool::new(account, capacity + (capacity / 2).min(16 * limits::ITEMS) + ALIGNMENT)?;
        return Box::pin(receive_parts(frames, boundary, spool)).await.map(Content::Parts);
    }
    let mut spool = Spool::new(account, capacity)?;
    while let Some(frame) = frames.next().await? {
        spool.append(&frame).await?;
    }
    let bytes = spool.finish().freeze();
    Ok(Content::Whole(format_of(headers, &bytes), bytes))
}

async fn receive_parts(
    frames: Frames,
    boundary: String,
    mut spool: Spool,
) -> Result<Vec<(String, Bytes)>> {
    // What the parser holds is outside the budget, so it is kept small.
    let held = &AtomicUsize::new(0);
    let stream = futures_util::stream::try_unfold(frames, async |mut frames| {
        // The parser reads for as long as frames are ready, so it is made to stop after each.
        pause().await;
        if held.load(Relaxed) > MULTIPART_SLACK {
            return Err(error!(
                Malformed,
                "the multipart body goes on too long without its boundary or a part's content"
            ));
        }
        let frame = frames.next().await?;
        // It also searches all that it holds for each frame, so tiny ones count for more.
        held.fetch_add(frame.as_ref().map_or(0, Bytes::len).max(1024), Relaxed);
        Ok(frame.map(|frame| (frame, frames)))
    });
    let mut parser = multer::Multipart::new(stream, boundary);
    let mut spans: Vec<(String, Range<usize>)> = Vec::new();
    while let Some(mut part) = parser.next_field().await.map_err(multipart_error)? {
        limits::check_items("parts", spans.len() + 1)?;
        let name = part
            .name()
            .ok_or_else(|| error!(Malformed, "part {} has no name", spans.len()))?
            .to_owned();
        limits::check("a part name's length", name.len(), limits::NAME_BYTES)?;
        spool.align().await?;
        let start = spool.len();
        held.store(0, Relaxed);
        while let Some(chunk) = part.chunk().await.map_err(multipart_error)? {
            held.store(0, Relaxed);
            spool.append(&chunk).await?;
        }
        spans.push((name, start..spool.len()));
    }
    let bytes = spool.finish().freeze();
    Ok(spans.into_iter().map(|(name, span)| (name, bytes.slice(span))).collect())
}

/// Is pending once, without giving up the thread's turn as `yield_now` does.
async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut paused, true) {
            return std::task::Poll::Ready(());
        }
        context.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}

fn multipart_error(cause: multer::Error) -> Error {
    let ours = std::error::Error::source(&cause).and_then(|source| source.downcast_ref::<Error>());
    ours.cloned().unwrap_or_else(|| {
        error!(
            Malformed,
            "the multipart body is truncated, or its boundary is wrong: {}",
            excerpt(&cause.to_string())
        )
    })
}
