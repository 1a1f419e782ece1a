//! Tensors that are read as they are needed: a request's own .npy body, and stored ones.

use std::sync::Arc;

use axum::http::HeaderMap;
use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::body;
use super::frames::{self, Frames};
use crate::error::{Result, error};
use crate::format::{self, Format, npy};
use crate::memory::{Account, Buffer, Spool, copy_bytes};
use crate::pool::Stream;
use crate::store::{Name, Reader, Store, Version};
use crate::tensor::DType;

/// The header of a body that is a .npy file. Nothing is taken from `frames`.
pub async fn npy_header(headers: &HeaderMap, frames: &mut Frames) -> Result<Option<npy::Header>> {
    if body::is_multipart(headers)
        || body::format_of(headers, frames.peek(npy::PREFIX_BYTES).await?) != Format::Npy
    {
        return Ok(None);
    }
    let length = npy::Header::locate(frames.peek(npy::PREFIX_BYTES).await?)?.end;
    npy::Header::parse(frames.peek(length).await?).map(Some)
}

/// The elements of a body that is one tensor. Raw bytes have a `header` of no length.
pub struct Upload {
    frames: Frames,
    header: npy::Header,
    account: Account,
    /// Received, and not yet given out.
    ready: Bytes,
    given: usize,
    /// Read before the job was admitted.
    first_block: Option<Buffer>,
    /// Dropped when the last byte has come.
    pub ending: Option<oneshot::Sender<()>>,
}

impl Upload {
    pub fn new(mut frames: Frames, header: npy::Header, account: &Account) -> Result<Self> {
        frames.declared.map(|length| check_length(&header, length)).transpose()?;
        frames::check_length(header.length + header.ty.bytes(), frames.max_body)?;
        frames.skip(header.length);
        Ok(Self {
            frames,
            header,
            account: account.clone(),
            ready: Bytes::new(),
            given: 0,
            first_block: None,
            ending: None,
        })
    }

    /// Fills `target` with whole, little-endian elements. With the last, checks that the body ends.
    pub async fn read(&mut self, target: &mut [u8]) -> Result<()> {
        self.complete(target, 0).await
    }

    /// As [`Upload::read`], when so many bytes are `filled` already.
    async fn complete(&mut self, target: &mut [u8], mut filled: usize) -> Result<()> {
        let is_last = self.given + target.len() == self.header.ty.bytes();
        while filled < target.len() || (is_last && self.ready.is_empty()) {
            if self.ready.is_empty() {
                // Letting the last frame go lets the connection read the next into the same memory.
                self.ready = Bytes::new();
                self.account.heard();
                let Some(frame) = self.frames.next().await? else { break };
                self.ready = frame;
            }
            let count = self.ready.len().min(target.len() - filled);
            copy_bytes(&mut target[filled..][..count], &self.ready[..count]);
            self.ready.advance(count);
            filled += count;
        }
        // Waiting for whoever takes the bytes is not the client's silence.
        self.account.received();
        if is_last || filled < target.len() {
            check_length(
                &self.header,
                self.header.length + self.given + filled + self.ready.len(),
            )?;
            self.ending = None;
        }
        if self.header.big_endian {
            format::swap_bytes(self.header.ty.dtype, target);
        }
        if self.header.ty.dtype == DType::Bool {
            format::check_truths(target, self.given)?;
        }
        self.given += filled;
        Ok(())
    }
}

fn check_length(header: &npy::Header, length: usize) -> Result<()> {
    match header.length {
        0 => format::check_raw_length(&header.ty, length),
        _ => header.check_file_length(length as u64),
    }
}

impl Stream for Upload {
    fn next_block<'a>(
        &'a mut self,
        bytes: usize,
        account: &'a Account,
    ) -> BoxFuture<'a, Result<Buffer>> {
        async move {
            if let Some(block) = self.first_block.take() {
                return Ok(block);
            }
            let mut block = Buffer::new(account, bytes)?;
            self.read(&mut block).await.map(|()| block)
        }
        .boxed()
    }

    fn start(&mut self, bytes: usize) -> BoxFuture<'_, Result<usize>> {
        async move {
            let mut spool = Spool::new(&self.account, bytes)?;
            while spool.len() < bytes {
                let Some(mut frame) = self.frames.next().await? else {
                    // It has ended short, which this says.
                    return check_length(&self.header, self.header.length + spool.len())
                        .map(|()| 0);
                };
                spool.append(&frame.split_to(frame.len().min(bytes - spool.len()))).await?;
                // An empty remainder would keep the connection from using that memory again.
                self.ready = if frame.is_empty() { Bytes::new() } else { frame };
            }
            let mut block = spool.finish();
            self.complete(&mut block, bytes).await?;
            self.first_block = Some(block);
            Ok(bytes)
        }
        .boxed()
    }

    fn is_upload(&self) -> bool {
        true
    }
}

/// One version of a stored tensor, whose file is open only while it is being read.
pub struct Download {
    store: Arc<Store>,
    name: Name,
    version: Version,
    reader: Option<Reader>,
}

impl Download {
    /// The few blocks in flight then often belong to different chunks, which are read and hashed at once.
    pub const BLOCK_BYTES: usize = 8 << 20;

    pub fn new(store: &Arc<Store>, name: Name, version: Version) -> Self {
        Self { store: store.clone(), name, version, reader: None }
    }
}

impl Stream for Download {
    fn next_block<'a>(
        &'a mut self,
        bytes: usize,
        account: &'a Account,
    ) -> BoxFuture<'a, Result<Buffer>> {
        async move {
            let mut buffer = Buffer::new(account, bytes)?;
            let mut reader = match self.reader.take() {
                Some(reader) => reader,
                None => self.store.open(&self.name).await?,
            };
            if reader.version().key != self.version.key {
                return Err(error!(
                    Busy,
                    "'{}' was replaced while the request was under way; try again", self.name
                ));
            }
            let first = reader.position();
            while reader.position() - first < buffer.len() {
                let filled = reader.position() - first;
                (reader, buffer) = reader.read_into(buffer, filled).await?;
            }
            self.reader = Some(reader).filter(|reader| !reader.is_done());
            Ok(buffer)
        }
        .boxed()
    }

    fn is_upload(&self) -> bool {
        false
    }
}
