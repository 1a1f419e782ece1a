//! Keeps long parsing, planning and printing off the async threads.

use crate::error::{Error, Result};

/// Parsing this many bytes of names and objects takes a few times as long as handing the work to another thread.
pub const INLINE_EFFORT: usize = 16 << 10;

/// Of copying so many bytes, or of reading or writing them as a tensor's numbers, which go many at a time.
pub fn bulk_effort(bytes: usize) -> usize {
    bytes / 8
}

/// Runs `work`, which is about as much as parsing `effort` bytes.
pub async fn offload<T: Send + 'static>(
    effort: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if effort <= INLINE_EFFORT {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(Error::from_task)?
}
