//! Locks on files, which end when their holder dies.
//!
//! A holder may remove or replace the file, so a lock counts only if its file still has its name.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use super::interface::unless_absent;
use crate::interrupt;

/// A wait polls, since a signal would not end a blocking call in another thread.
const POLL: Duration = Duration::from_millis(2);

/// Runs `create`, and again after making the folder of `path` if that is missing.
pub fn with_folder<T>(path: &Path, mut create: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match (unless_absent(create())?, path.parent()) {
        (Some(created), _) => Ok(created),
        (None, Some(folder)) => fs::create_dir_all(folder).and_then(|()| create()),
        (None, None) => Err(ErrorKind::NotFound.into()),
    }
}

pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let (held, named) = (file.metadata()?, unless_absent(path.metadata())?);
    Ok(named.is_some_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino())))
}

/// Makes the file if it is absent.
pub fn exclusive(path: &Path) -> io::Result<File> {
    loop {
        let file = with_folder(path, || {
            File::options().append(true).create(true).open(path)
        })?;
        match file.try_lock() {
            Ok(()) if is_at(&file, path)? => return Ok(file),
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(cause),
            Err(_) if interrupt::requested().is_some() => {
                return Err(io::Error::other("interrupted"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
        }
    }
}

pub fn shared(path: &Path) -> io::Result<File> {
    loop {
        let file = File::open(path)?;
        file.lock_shared()?;
        if is_at(&file, path)? {
            return Ok(file);
        }
    }
}

/// Locks the file if it is there and its holder is dead.
pub fn adopt(path: &Path) -> Option<File> {
    let file = File::options().append(true).open(path).ok()?;
    (file.try_lock().is_ok() && is_at(&file, path).ok()?).then_some(file)
}
