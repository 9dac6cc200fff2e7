//! Memory maps of files that another process may cut or rewrite meanwhile.
//!
//! Reading past the new end of a cut file gives zeros instead of SIGBUS. Whoever has worked from a
//! map asks its [`Watch`] afterwards, and discards the result if the file has changed.

mod bus_error;

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use memmap2::Mmap;

use self::bus_error::Guard;
use crate::error::Error;

/// A read-only map of a whole file.
pub struct Mapped {
    map: Mmap,
    watch: Watch,
}

/// Tells whether a mapped file has changed. It may outlive the map.
#[derive(Clone, Debug)]
pub struct Watch(Arc<Watched>);

#[derive(Debug)]
struct Watched {
    path: PathBuf,
    before: Metadata,
    guard: Guard,
}

static FIRST_CHANGE: OnceLock<Error> = OnceLock::new();

/// The watch of each live map, by its first address.
fn watches() -> MutexGuard<'static, BTreeMap<usize, Watch>> {
    static WATCHES: Mutex<BTreeMap<usize, Watch>> = Mutex::new(BTreeMap::new());
    WATCHES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mapped {
    /// `path` is where `file` was opened, or empty if it has no name.
    pub fn new(file: &File, path: &Path) -> io::Result<Self> {
        let before = file.metadata()?;
        // SAFETY: the map is only read, and its bytes are treated as untrusted input. If the file
        // changes, what was made of them is discarded.
        let map = unsafe { Mmap::map(file) }?;
        let watch = Watch(Arc::new(Watched {
            path: path.to_owned(),
            before,
            guard: Guard::new(&map),
        }));
        watches().insert(map.as_ptr().addr(), watch.clone());
        Ok(Self { map, watch })
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }
}

impl Deref for Mapped {
    type Target = Mmap;

    fn deref(&self) -> &Mmap {
        &self.map
    }
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        self.watch.0.guard.disarm();
        if let Err(error) = self.watch.check() {
            _ = FIRST_CHANGE.set(error);
        }
        watches().remove(&self.map.as_ptr().addr());
    }
}

impl Watch {
    /// The watches of the maps that these slices lie in, each once.
    pub fn of<'a>(slices: impl IntoIterator<Item = &'a [u8]>) -> Vec<Self> {
        let watches = watches();
        let holder = |bytes: &[u8]| {
            let address = bytes.as_ptr().addr();
            let (start, watch) = watches.range(..=address).next_back()?;
            (((address - start) as u64) < watch.0.before.len()).then(|| (start, watch.clone()))
        };
        let found = BTreeMap::from_iter(slices.into_iter().filter_map(holder));
        found.into_values().collect()
    }

    /// The file's time of modification when it was mapped.
    pub fn modified(&self) -> Option<SystemTime> {
        self.0.before.modified().ok()
    }

    pub fn has_changed(&self) -> bool {
        let Watched {
            path,
            before,
            guard,
        } = &*self.0;
        // Deleting a file, or renaming another over it, leaves its map as it was.
        let is_rewritten = |now: Metadata| {
            (now.dev(), now.ino()) == (before.dev(), before.ino())
                && (now.len(), now.modified().ok()) != (before.len(), self.modified())
        };
        guard.has_faulted() || path.metadata().is_ok_and(is_rewritten)
    }

    /// Fails if the file has changed.
    pub fn check(&self) -> Result<(), Error> {
        match self.has_changed() {
            true => Err(changed(&self.0.path)),
            false => Ok(()),
        }
    }
}

/// Takes the whole pages of `bytes` out of resident memory, if they are a mapped file's.
pub fn release(bytes: &[u8]) {
    if Watch::of([bytes]).is_empty() {
        return;
    }
    // SAFETY: the call has no precondition.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let skipped = bytes.as_ptr().align_offset(page).min(bytes.len());
    let pages = &bytes[skipped..][..(bytes.len() - skipped) / page * page];
    let start = pages.as_ptr().cast_mut().cast();
    // SAFETY: they lie in a map that is shared and read-only, and so come back unchanged.
    unsafe { libc::madvise(start, pages.len(), libc::MADV_DONTNEED) };
}

/// Of the maps that have been dropped, the first whose file had changed.
pub fn first_change() -> Option<Error> {
    FIRST_CHANGE.get().cloned()
}

pub fn changed(path: &Path) -> Error {
    let remedy = "Run the command again once nothing writes to it";
    Error::input(
        path,
        format!("was cut or rewritten while it was being read. {remedy}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapped() -> (tempfile::NamedTempFile, Mapped) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; 1 << 20]).unwrap();
        let map = Mapped::new(file.as_file(), file.path()).unwrap();
        (file, map)
    }

    #[test]
    fn a_cut_file_reads_as_zeros_and_is_known_to_have_changed_even_once_it_is_gone() {
        let (file, map) = mapped();
        file.as_file().set_len(10).unwrap();
        drop(file);
        assert_eq!((map[0], map[1 << 19], map[1 << 18]), (7, 0, 0));
        assert!(Watch::of([&map[5..9]])[0].has_changed());
    }

    #[test]
    fn a_file_that_another_is_renamed_over_has_not_changed() {
        let ((file, map), (other, _)) = (mapped(), mapped());
        other.as_file().set_len(10).unwrap();
        other.persist(file.path()).unwrap();
        assert_eq!(map[1 << 19], 7);
        assert!(!map.watch().has_changed());
    }
}
