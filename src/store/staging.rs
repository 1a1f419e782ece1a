//! Where a folder's files are written before they get their names.
//!
//! Each request has a directory of its own and holds a lock in it. The system frees the lock however
//! the process ends, so any replica can tell a dead write from a slow one and clear it away.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const STAGING: &str = ".staging";

pub struct Staging {
    directory: PathBuf,
    id: String,
    files: AtomicUsize,
    _lock: File,
}

impl Staging {
    /// Blocks. Creates the store's folder if need be.
    pub fn begin(folder: &Path) -> io::Result<Self> {
        let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::create_dir_all(folder.join(STAGING))?;
        folder.ancestors().skip(1).take(missing).try_for_each(flush_folder)?;
        sweep(folder);
        loop {
            let id = format!("{:032x}", fastrand::u128(..));
            let directory = folder.join(STAGING).join(&id);
            fs::create_dir(&directory)?;
            // Another write's sweep may get there first, and then there is the next name.
            if let Some(lock) = try_lock(&directory)? {
                return Ok(Self { directory, id, files: AtomicUsize::new(0), _lock: lock });
            }
        }
    }

    /// Where to write one more tensor, relative to the store's folder.
    pub fn next_file(&self) -> object_store::path::Path {
        format!("{STAGING}/{}/tensor{}", self.id, self.files.fetch_add(1, Relaxed)).into()
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // Whatever this leaves, the next sweep takes.
        _ = fs::remove_dir_all(&self.directory);
    }
}

/// `None` if somebody else has it, or has removed the directory.
fn try_lock(directory: &Path) -> io::Result<Option<File>> {
    let path = directory.join("lock");
    let file = match File::options().append(true).create(true).open(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match file.try_lock() {
        Ok(()) => Ok(path.exists().then_some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(cause)) => Err(cause),
    }
}

/// Removes the writes that nobody is making any more.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder.join(STAGING)).into_iter().flatten().flatten() {
        if let Ok(Some(_lock)) = try_lock(&entry.path()) {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}

pub fn flush_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
