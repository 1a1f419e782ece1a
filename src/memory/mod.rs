//! The host's memory budget, and buffers that own their share of it. Knows nothing of tensors.
//!
//! A request opens an [`Account`], reserves credit on it (which may wait), and makes [`Buffer`]s
//! from that credit (which never waits). Buffers keep the account open, so memory stays counted
//! until the last byte of the reply is sent, whatever became of the handler.

mod budget;
mod buffer;
mod copy;
mod ledger;
mod pages;
mod spool;

pub use budget::{Account, Budget, Reclaim};
pub use buffer::{ALIGNMENT, Buffer};
pub use copy::{copy_bytes, is_amd};
pub use spool::Spool;

/// A byte count as people read it.
pub fn human(bytes: usize) -> impl std::fmt::Display {
    bytesize::ByteSize(bytes as u64).display().iec()
}
