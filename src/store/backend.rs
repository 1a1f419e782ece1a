//! Where the files are, and what its errors mean.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, future, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, GetOptions, GetRange, GetResult, ObjectStore, ObjectStoreExt, RetryConfig,
};

use super::clearing::Clearing;
use super::file::{EXTENSION, KEY_BYTES};
use super::{Name, corrupt, not_found, staging};
use crate::error::{Error, Result, error};
use crate::offload::offload;
use crate::tensor::ContentKey;

#[derive(Clone)]
pub struct Backend {
    pub(super) objects: Arc<dyn ObjectStore>,
    /// None for a bucket.
    pub(super) folder: Option<PathBuf>,
    /// The same, if its files may be glanced at.
    #[cfg(target_os = "linux")]
    local_folder: Option<PathBuf>,
    pub(super) clearing: Clearing,
}

impl Backend {
    /// A path, or `s3://bucket/prefix`. Creates nothing, and contacts nobody.
    pub fn open(location: &str) -> Result<Self, String> {
        let opened = match location.split_once("://") {
            Some(("s3", rest)) => Self::bucket(rest),
            Some(_) => Err("expected a path or s3://bucket/prefix".into()),
            None => Self::folder(location),
        };
        opened.map_err(|cause| format!("--store {location}: {cause}"))
    }

    fn folder(path: &str) -> Result<Self, Box<dyn std::error::Error>> {
        // `object_store` takes no `..`, and the folder need not exist yet.
        let path = std::path::absolute(path)?;
        let (existing, real) = path
            .ancestors()
            .find_map(|it| Some((it, it.canonicalize().ok()?)))
            .ok_or("it has no root")?;
        let folder = real.join(path.strip_prefix(existing)?);
        let objects = PrefixStore::new(
            LocalFileSystem::new().with_fsync(true),
            Path::from_absolute_path(&folder)?,
        );
        staging::sweep(&folder);
        Ok(Self {
            objects: Arc::new(objects),
            #[cfg(target_os = "linux")]
            local_folder: super::glance::suits(&real).then(|| folder.clone()),
            folder: Some(folder),
            clearing: Clearing::default(),
        })
    }

    fn bucket(address: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        #[expect(deprecated, reason = "the other provider takes minutes to build")]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        // A caller is waiting, and another replica may do better, so retries are few. The limit is
        // on silence, since a large tensor may take any time to move.
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(5),
            ..RetryConfig::default()
        };
        let s3 = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(retry)
            .with_disable_bulk_delete(true)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1day")
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "30s");
        Ok(Self {
            objects: Arc::new(PrefixStore::new(s3.build()?, Path::parse(prefix)?)),
            folder: None,
            #[cfg(target_os = "linux")]
            local_folder: None,
            clearing: Clearing::default(),
        })
    }

    pub(super) fn path(name: &Name) -> Path {
        Path::from(file_name(name))
    }

    /// S3 takes at most 10,000 parts, each of at least 5 MiB.
    pub(super) fn part_bytes(&self, total: usize) -> usize {
        if self.folder.is_some() { 1 << 20 } else { (total / 9000).max(5 << 20) }
    }

    /// `None` if there is no such file.
    pub(super) async fn size(&self, name: &Name) -> Result<Option<u64>> {
        match self.objects.head(&Self::path(name)).await {
            Ok(meta) => Ok(Some(meta.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(failure(&cause)),
        }
    }

    /// `None` if the file no longer has the store's own tag `unless_changed`.
    pub(super) async fn get(
        &self,
        name: &Name,
        range: Option<GetRange>,
        unless_changed: Option<String>,
    ) -> Result<Option<GetResult>> {
        let options = GetOptions { range, if_match: unless_changed, ..GetOptions::default() };
        match self.objects.get_opts(&Self::path(name), options).await {
            Ok(found) => Ok(Some(found)),
            Err(object_store::Error::Precondition { .. }) => Ok(None),
            Err(object_store::Error::NotFound { .. }) => Err(not_found(name)),
            Err(cause) => {
                // No range of an empty file can be read.
                let about_range = cause.to_string().to_lowercase().contains("range");
                let is_empty = about_range && self.size(name).await.ok() == Some(Some(0));
                Err(if is_empty { corrupt(name, "its file is empty") } else { failure(&cause) })
            }
        }
    }

    /// The key that the file claims now. Neither a folder's own tags nor its times are good enough
    /// to notice a quick overwrite.
    pub(super) async fn key(&self, name: &Name) -> Result<ContentKey> {
        #[cfg(target_os = "linux")]
        if let Some(folder) = &self.local_folder
            && let Some(key) = super::glance::key(&folder.join(file_name(name)))
        {
            return Ok(key);
        }
        self.key_unless_changed(name, None).await?.ok_or_else(|| not_found(name))
    }

    pub(super) async fn key_unless_changed(
        &self,
        name: &Name,
        tag: Option<String>,
    ) -> Result<Option<ContentKey>> {
        let Some(end) = self.get(name, Some(GetRange::Suffix(KEY_BYTES as u64)), tag).await? else {
            return Ok(None);
        };
        let bytes = end.bytes().await.map_err(|cause| failure(&cause))?;
        let key = bytes[..].try_into().map_err(|_| {
            corrupt(name, format!("its file is truncated to {} bytes", bytes.len()))
        })?;
        Ok(Some(ContentKey(key)))
    }

    pub(super) async fn delete(&self, name: &Name) -> Result<()> {
        match self.objects.delete(&Self::path(name)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
            Err(cause) => return Err(failure(&cause)),
        }
        // `object_store` flushes writes, but not deletions.
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        offload(usize::MAX, move || staging::flush_folder(&folder).map_err(|cause| failure(&cause)))
            .await
    }

    /// In no order. Names before `start` may be left out.
    pub(super) fn names_from(&self, start: &str) -> BoxStream<'static, Result<Name>> {
        let objects = self.objects.clone();
        let files = match Name::parse(start) {
            // Only the folder itself: what lies below it, such as `lost+found`, may not be readable.
            _ if self.folder.is_some() => {
                let listing = stream::once(async move { objects.list_with_delimiter(None).await });
                listing
                    .map_ok(|listing| stream::iter(listing.objects).map(Ok))
                    .try_flatten()
                    .boxed()
            }
            Ok(start) => self.objects.list_with_offset(None, &Path::from(start.as_str())),
            Err(_) => self.objects.list(None),
        };
        let name = |path: &str| Name::parse(path.strip_suffix(EXTENSION)?).ok();
        files
            .map_err(|cause| failure(&cause))
            .try_filter_map(move |file| future::ok(name(file.location.as_ref())))
            .boxed()
    }
}

fn file_name(name: &Name) -> String {
    format!("{name}{EXTENSION}")
}

/// The whole cause names paths and endpoints, so only the log gets it.
pub(super) fn failure(cause: &(dyn std::error::Error + 'static)) -> Error {
    tracing::warn!(cause = ?cause.to_string(), "the store failed");
    let mut causes = std::iter::successors(Some(cause), |cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind)
    {
        Some(
            kind @ (ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge),
        ) => {
            error!(StoreFull, "the store is full ({kind}); nothing was stored")
        }
        Some(kind) => error!(
            StoreUnavailable,
            "the store cannot be reached ({kind}); the server's log has the cause"
        ),
        None => error!(
            StoreUnavailable,
            "the store cannot be reached, or refused; the server's log has the cause"
        ),
    }
}
