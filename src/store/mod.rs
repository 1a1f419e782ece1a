//! Stored tensors: one file each in a folder or a bucket, and a cache of those in use. Replicas
//! share the files and nothing else. Knows nothing of HTTP or of devices.

mod backend;
mod cache;
mod clearing;
mod file;
#[cfg(target_os = "linux")]
mod glance;
mod name;
mod reader;
mod staging;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use backend::Backend;
use cache::Cache;
pub use cache::CacheStats;
use futures_util::{StreamExt, TryStreamExt, stream};
pub use name::Name;
pub use reader::Reader;
pub use writer::Writer;

use crate::error::{Error, Kind, Result, error};
use crate::memory::{Budget, Buffer};
use crate::tensor::{ContentKey, Tensor, TensorType};

/// Files whose headers are read at once.
const DESCRIBED_AT_ONCE: usize = 16;

/// One version of a stored tensor.
#[derive(Clone, Debug)]
pub struct Version {
    pub key: ContentKey,
    pub ty: TensorType,
}

pub struct Page {
    /// One damaged file does not hide the others.
    pub tensors: Vec<(Name, Result<Version>)>,
    /// What to list after, if there are more.
    pub next: Option<Name>,
}

pub struct Store {
    backend: Backend,
    cache: Arc<Cache>,
    budget: Arc<Budget>,
}

impl Store {
    pub fn new(backend: Backend, budget: Arc<Budget>) -> Arc<Self> {
        let cache = Arc::new(Cache::default());
        budget.reclaim_from(Arc::downgrade(&cache) as _);
        Arc::new(Self { backend, cache, budget })
    }

    pub fn stats(&self) -> CacheStats {
        self.cache.stats()
    }

    /// The current version, in memory and with its key. The store is always asked which that is, so
    /// another replica's answered write is never missed.
    pub async fn resolve(self: &Arc<Self>, name: &Name) -> Result<Tensor> {
        let key = self.backend.key(name).await.inspect_err(|error| {
            if error.kind == Kind::NotFound {
                self.cache.remove(name);
            }
        })?;
        if let Some(tensor) = self.cache.get(name, key) {
            return Ok(tensor);
        }
        let turn = self.cache.turn_to_load(name).await;
        if let Some(tensor) = self.cache.get(name, key) {
            return Ok(tensor);
        }
        // A task of its own, so that this caller's deadline does not waste the load for the others.
        let (store, name) = (self.clone(), name.clone());
        let load = tokio::spawn(async move {
            let _turn = turn;
            store.load(&name).await
        });
        load.await.map_err(Error::from_task)?
    }

    async fn load(&self, name: &Name) -> Result<Tensor> {
        let mut reader = self.open(name).await?;
        let Version { key, ty } = reader.version().clone();
        // The load before this one may have found a newer version than this caller did.
        if let Some(tensor) = self.cache.get(name, key) {
            return Ok(tensor);
        }
        self.cache.remove(name);
        let account = self.budget.open();
        account.received();
        account
            .admit(ty.bytes())
            .await
            .map_err(|error| error.within(format!("loading '{name}'")))?;
        let mut buffer = Buffer::new(&account, ty.bytes())?;
        while !reader.is_done() {
            let start = reader.position();
            (reader, buffer) = reader.read_into(buffer, start).await?;
        }
        let tensor = Tensor::new(ty, buffer.freeze()).with_key(key);
        account.cached();
        self.cache.insert(name, tensor.clone());
        Ok(tensor)
    }

    /// Fails if these could never be in memory together. Otherwise the last to load would wait in
    /// vain for the first. Other faults are left for [`Store::resolve`] to find.
    pub async fn check_room_for(&self, names: &BTreeSet<Name>) -> Result<()> {
        if names.len() < 2 || names.iter().all(|name| self.cached_type(name).is_some()) {
            return Ok(());
        }
        let size = |name: Name| async move {
            self.describe(&name).await.map_or(0, |version| version.ty.bytes())
        };
        let sizes: Vec<_> = stream::iter(names.clone())
            .map(size)
            .buffer_unordered(DESCRIBED_AT_ONCE)
            .collect()
            .await;
        self.budget.open().check_possible(sizes.into_iter().fold(0, usize::saturating_add))
    }

    /// Of whichever version is cached, which may no longer be current.
    pub fn cached_type(&self, name: &Name) -> Option<TensorType> {
        self.cache.type_of(name)
    }

    pub async fn open(&self, name: &Name) -> Result<Reader> {
        Reader::open(&self.backend, name, true).await
    }

    /// Reads only the file's two ends.
    pub async fn describe(&self, name: &Name) -> Result<Version> {
        Ok(Reader::open(&self.backend, name, false).await?.version().clone())
    }

    /// Nothing changes under `name` until the writer has finished.
    pub async fn create(&self, name: &Name, ty: TensorType) -> Result<Writer> {
        Writer::begin(&self.backend, name, ty).await
    }

    /// The most that a writer of this tensor holds at once.
    pub fn write_buffer_bytes(&self, ty: &TensorType) -> usize {
        ty.bytes().min(2 * self.backend.part_bytes(ty.bytes()))
    }

    pub async fn put(&self, name: &Name, tensor: &Tensor) -> Result<Version> {
        let mut writer = self.create(name, tensor.ty().clone()).await?;
        writer.append(tensor.data().clone()).await?;
        writer.finish().await
    }

    pub async fn exists(&self, name: &Name) -> Result<bool> {
        self.backend.size(name).await.map(|size| size.is_some())
    }

    pub async fn delete(&self, name: &Name) -> Result<()> {
        if !self.exists(name).await? {
            return Err(not_found(name));
        }
        self.backend.delete(name).await?;
        self.cache.remove(name);
        Ok(())
    }

    /// In order of name.
    pub async fn list(&self, prefix: &str, after: &str, limit: usize) -> Result<Page> {
        // A folder lists in no order, so the least names are kept as they go by.
        let (mut names, mut least) = (self.backend.names_from(prefix.max(after)), BTreeSet::new());
        while let Some(name) = names.try_next().await? {
            if name.as_str().starts_with(prefix)
                && name.as_str() > after
                && least.insert(name)
                && least.len() > limit + 1
            {
                least.pop_last();
            }
        }
        let has_more = least.len() > limit && least.pop_last().is_some();
        let next = least.last().filter(|_| has_more).cloned();
        let describe = |name: Name| async {
            match self.describe(&name).await {
                Err(error) if error.kind == Kind::NotFound => Ok(None),
                Err(error) if error.kind == Kind::StoreUnavailable => Err(error),
                version => Ok(Some((name, version))),
            }
        };
        let described: Vec<_> =
            stream::iter(least).map(describe).buffered(DESCRIBED_AT_ONCE).try_collect().await?;
        Ok(Page { tensors: described.into_iter().flatten().collect(), next })
    }
}

fn not_found(name: &Name) -> Error {
    error!(NotFound, "there is no stored tensor '{name}'")
}

fn corrupt(name: &Name, problem: impl std::fmt::Display) -> Error {
    error!(Internal, "the stored tensor '{name}' is corrupt: {problem}; PUT it again")
}
