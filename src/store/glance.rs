//! Reads a file's key without waiting for a disk, and so without leaving the async thread. Two hand-offs to a
//! blocking thread would take several times as long as all else in a small request.

use std::io::IoSliceMut;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::ReadWriteFlags;

use super::file::KEY_BYTES;
use crate::tensor::ContentKey;

/// The magic numbers of ext4, XFS, Btrfs, tmpfs and overlayfs. On a network's, opening a file asks its server.
const LOCAL_FILE_SYSTEMS: [u32; 5] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630];

/// Whether the files in an existing folder may be glanced at.
pub fn suits(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|own| LOCAL_FILE_SYSTEMS.contains(&(own.f_type as u32)))
}

/// `None` unless the kernel has both the path and the file's end in its caches.
pub fn key(file: &Path) -> Option<ContentKey> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::openat2(CWD, file, flags, Mode::empty(), ResolveFlags::CACHED).ok()?;
    let size = u64::try_from(rustix::fs::fstat(&file).ok()?.st_size).ok()?;
    let (start, mut key) = (size.checked_sub(KEY_BYTES as u64)?, [0; KEY_BYTES]);
    let read =
        rustix::io::preadv2(&file, &mut [IoSliceMut::new(&mut key)], start, ReadWriteFlags::NOWAIT);
    (read == Ok(KEY_BYTES)).then_some(ContentKey(key))
}
