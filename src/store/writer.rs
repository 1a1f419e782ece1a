//! Writes one tensor's file as its bytes come, holding only a part or two of it.

use std::sync::Arc;

use blake3::Hasher;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload, WriteMultipart};

use super::backend::{Backend, failure};
use super::staging::Staging;
use super::{Name, Version, file};
use crate::error::{Error, Result};
use crate::offload::offload;
use crate::tensor::{ContentKey, Order, TensorType};

/// Hashed between two looks at the upload's backlog.
const STRETCH: usize = 1 << 20;
/// Hashing is this many times quicker than parsing.
const HASH_SPEED: usize = 8;

/// Dropping it unfinished leaves the old tensor as it was, and nothing of the new one.
pub struct Writer {
    backend: Backend,
    target: Path,
    ty: TensorType,
    written: usize,
    hasher: Hasher,
    sink: Sink,
    /// Where the file is written, which in a folder is not yet its target.
    first_path: Path,
    staging: Option<Arc<Staging>>,
}

enum Sink {
    /// A file of less than one part goes in one request.
    Whole(Vec<Bytes>),
    Parts(WriteMultipart),
}

impl Writer {
    pub(super) async fn begin(backend: &Backend, name: &Name, ty: TensorType) -> Result<Self> {
        // On a disk that is nearly full, this write may need the space of one that has just failed.
        backend.clearing.wait().await;
        let staging = match backend.folder.clone() {
            Some(folder) => {
                let begin = move || Staging::begin(&folder).map_err(|cause| failure(&cause));
                Some(Arc::new(offload(usize::MAX, begin).await?))
            }
            None => None,
        };
        Self::open(backend, staging, name, ty).await
    }

    /// A writer for another name. They share a lock, so that a request holds one however many it has open.
    pub async fn sibling(&mut self, name: &Name, ty: TensorType) -> Result<Self> {
        Self::open(&self.backend, self.staging.clone(), name, ty).await
    }

    async fn open(
        backend: &Backend,
        staging: Option<Arc<Staging>>,
        name: &Name,
        ty: TensorType,
    ) -> Result<Self> {
        assert_eq!(ty.order, Order::RowMajor);
        let (target, hasher, header) = (Backend::path(name), file::hasher(&ty), file::header(&ty));
        let part_bytes = backend.part_bytes(ty.bytes());
        let mut writer = Self {
            backend: backend.clone(),
            first_path: staging.as_ref().map_or_else(|| target.clone(), |own| own.next_file()),
            target,
            ty,
            written: 0,
            hasher,
            sink: Sink::Whole(vec![]),
            staging,
        };
        if writer.ty.bytes() > part_bytes {
            let upload = backend
                .objects
                .put_multipart(&writer.first_path)
                .await
                .map_err(|cause| failure(&cause))?;
            writer.sink = Sink::Parts(WriteMultipart::new_with_chunk_size(upload, part_bytes));
        }
        writer.push(header.into()).await?;
        Ok(writer)
    }

    /// The next of the tensor's little-endian, row-major bytes.
    pub async fn append(&mut self, mut bytes: Bytes) -> Result<()> {
        self.written += bytes.len();
        while !bytes.is_empty() {
            let stretch = bytes.split_to(bytes.len().min(STRETCH));
            let (mut hasher, hashed) = (self.hasher.clone(), stretch.clone());
            self.hasher =
                offload(hashed.len() / HASH_SPEED, move || Ok(hasher.update(&hashed).clone()))
                    .await?;
            self.push(stretch).await?;
        }
        Ok(())
    }

    async fn push(&mut self, bytes: Bytes) -> Result<()> {
        match &mut self.sink {
            Sink::Whole(pieces) => pieces.push(bytes),
            Sink::Parts(upload) => {
                upload.put(bytes);
                // One part is on its way while the next fills.
                upload.wait_for_capacity(2).await.map_err(|cause| failure(&cause))?;
            }
        }
        Ok(())
    }

    /// Once this has succeeded the tensor is durable, and every replica sees it.
    pub async fn finish(mut self) -> Result<Version> {
        assert_eq!(self.written, self.ty.bytes(), "the bytes written of {}", self.ty);
        let key = ContentKey(self.hasher.finalize().into());
        self.push(Bytes::copy_from_slice(&key.0)).await?;
        if let Sink::Parts(upload) = &mut self.sink {
            // While the upload is still here, a caller that leaves has it aborted.
            upload.wait_for_capacity(0).await.map_err(|cause| failure(&cause))?;
        }
        let objects = self.backend.objects.clone();
        let written = match std::mem::replace(&mut self.sink, Sink::Whole(vec![])) {
            Sink::Whole(pieces) => {
                objects.put(&self.first_path, PutPayload::from_iter(pieces)).await
            }
            // On a task of its own, so that it ends one way or the other and leaves no parts.
            Sink::Parts(upload) => tokio::spawn(upload.finish()).await.map_err(Error::from_task)?,
        };
        written.map_err(|cause| failure(&cause))?;
        if self.staging.is_some() {
            objects
                .rename(&self.first_path, &self.target)
                .await
                .map_err(|cause| failure(&cause))?;
        }
        let staging = self.staging.take();
        offload(usize::MAX, move || Ok(staging.map(drop))).await?;
        Ok(Version { key, ty: self.ty.clone() })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (sink, staging) =
            (std::mem::replace(&mut self.sink, Sink::Whole(vec![])), self.staging.take());
        let clearing = staging.is_some().then(|| self.backend.clearing.begin());
        runtime.spawn(async move {
            if let Sink::Parts(mut upload) = sink {
                // Aborting does not stop a part on its way to a file, whose space is held while it is open.
                while clearing.is_some() && upload.wait_for_capacity(0).await.is_err() {}
                _ = upload.abort().await;
            }
            if staging.is_some() {
                // Removing a large file takes a while.
                tokio::task::spawn_blocking(move || drop((staging, clearing)));
            }
        });
    }
}
