//! Reads one version of a tensor's file in order, and checks it against its key.

use std::fs::File;
use std::io::{self, Read};
use std::ops::DerefMut;

use blake3::Hasher;
use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::{GetRange, GetResultPayload};
use tokio::runtime::Handle;

use super::backend::{Backend, failure};
use super::{Name, Version, corrupt, file};
use crate::error::{Result, error};
use crate::memory::copy_bytes;
use crate::offload::offload;
use crate::tensor::DType;

/// Read in one go, after which other blocking work gets a turn.
const STRETCH: usize = 4 << 20;
/// How often a file may be replaced between reading its two ends.
const ATTEMPTS: usize = 50;

pub struct Reader {
    name: Name,
    version: Version,
    contents: Contents,
    hasher: Hasher,
    position: usize,
}

/// Read only on blocking threads.
enum Contents {
    File(File),
    Download(BoxStream<'static, object_store::Result<Bytes>>, Bytes),
}

impl Read for Contents {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(target),
            Self::Download(stream, ready) => {
                while ready.is_empty() {
                    let Some(next) = Handle::current().block_on(stream.next()) else {
                        return Ok(0);
                    };
                    *ready = next.map_err(io::Error::other)?;
                }
                let count = ready.len().min(target.len());
                copy_bytes(&mut target[..count], &ready[..count]);
                ready.advance(count);
                Ok(count)
            }
        }
    }
}

impl Reader {
    /// Without `whole`, only [`Reader::version`] may be used.
    pub(super) async fn open(backend: &Backend, name: &Name, whole: bool) -> Result<Self> {
        let range = (!whole).then_some(GetRange::Bounded(0..8 + file::MOST_HEADER_BYTES as u64));
        for _ in 0..ATTEMPTS {
            let Some(found) = backend.get(name, range.clone(), None).await? else { continue };
            let Some(key) = backend.key_unless_changed(name, found.meta.e_tag).await? else {
                continue;
            };
            let mut contents = match found.payload {
                GetResultPayload::File(file, _) => Contents::File(file),
                GetResultPayload::Stream(stream) => Contents::Download(stream, Bytes::new()),
            };
            let (name, size) = (name.clone(), found.meta.size);
            let read_header = move || {
                let mut length = [0; 8];
                contents.read_exact(&mut length).map_err(|cause| failure(&cause))?;
                let length = u64::from_le_bytes(length);
                if length > (size - 8).min(file::MOST_HEADER_BYTES as u64) {
                    return Err(corrupt(
                        &name,
                        format!("its file of {size} bytes is truncated, or is not safetensors"),
                    ));
                }
                let mut header = vec![0; length as usize];
                contents.read_exact(&mut header).map_err(|cause| failure(&cause))?;
                let ty = file::parse_header(&name, &header)?;
                let expected = 8 + length + (ty.bytes() + file::KEY_BYTES) as u64;
                if size != expected {
                    return Err(corrupt(
                        &name,
                        format!(
                            "its file is truncated or overlong, with {size} bytes where {ty} takes {expected}"
                        ),
                    ));
                }
                let reader = Self {
                    name,
                    hasher: file::hasher(&ty),
                    version: Version { key, ty },
                    contents,
                    position: 0,
                };
                reader.check_if_done().map(|()| reader)
            };
            return offload(usize::MAX, read_header).await;
        }
        Err(error!(Busy, "'{name}' is being replaced faster than it can be read"))
    }

    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The bytes of the tensor read so far.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn is_done(&self) -> bool {
        self.position == self.version.ty.bytes()
    }

    /// Reads up to a [`STRETCH`] of the next bytes to `buffer[start..]`, which must not reach past the
    /// tensor's end. The last read fails unless the whole tensor matched its key, so until then nothing is
    /// certain.
    pub async fn read_into<B>(mut self, mut buffer: B, start: usize) -> Result<(Self, B)>
    where
        B: DerefMut<Target = [u8]> + Send + 'static,
    {
        offload(usize::MAX, move || {
            let end = buffer.len().min(start + STRETCH);
            // In pieces that are still in cache when they are hashed.
            for piece in buffer[start..end].chunks_mut(256 << 10) {
                self.contents.read_exact(piece).map_err(|cause| match cause.kind() {
                    io::ErrorKind::UnexpectedEof => {
                        corrupt(&self.name, "its file was truncated while it was read")
                    }
                    _ => failure(&cause),
                })?;
                if self.version.ty.dtype == DType::Bool
                    && crate::format::check_truths(piece, self.position).is_err()
                {
                    return Err(corrupt(&self.name, "it has a bool that is neither 0 nor 1"));
                }
                self.hasher.update(piece);
                self.position += piece.len();
            }
            self.check_if_done().map(|()| (self, buffer))
        })
        .await
    }

    fn check_if_done(&self) -> Result<()> {
        if self.is_done() && self.hasher.finalize() != self.version.key.0 {
            return Err(corrupt(&self.name, "its contents do not match its etag"));
        }
        Ok(())
    }
}
