//! A scratch file for the summaries of slice parts, so that memory does not grow with the trace.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use memmap2::{Mmap, UncheckedAdvice};
use tempfile::{SpooledData, SpooledTempFile};

use crate::error::{Error, Result};
use crate::scratch::Scratch;
use crate::varint;

/// A small recording never touches the disk.
const IN_MEMORY_BYTES: usize = 1 << 20;
/// What has been read leaves resident memory in steps of this size.
const RELEASE_BYTES: u64 = 4 << 20;
const LENGTH_BYTES: usize = size_of::<u32>();

/// It is written to the end before it is read.
pub struct Spool {
    writing: Mutex<(SpooledTempFile, u64)>,
    written: OnceLock<Result<Written>>,
    bytes_read: AtomicU64,
}

enum Written {
    InMemory(Vec<u8>),
    Mapped(Mmap),
}

impl Default for Spool {
    fn default() -> Self {
        Self {
            writing: Mutex::new((SpooledTempFile::new(IN_MEMORY_BYTES), 0)),
            written: OnceLock::new(),
            bytes_read: AtomicU64::new(0),
        }
    }
}

impl Spool {
    /// Says where the bytes begin.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let (file, len) = &mut *self
            .writing
            .lock()
            .expect("no thread panics while spooling");
        file.write_all(bytes).map_err(Scratch::error)?;
        *len += bytes.len() as u64;
        Ok(*len - bytes.len() as u64)
    }

    fn close(&self) -> io::Result<Written> {
        let (file, _) = &mut *self
            .writing
            .lock()
            .expect("no thread panics while spooling");
        Ok(
            match std::mem::replace(file, SpooledTempFile::new(0)).into_inner() {
                SpooledData::InMemory(cursor) => Written::InMemory(cursor.into_inner()),
                // SAFETY: the file has no name, and nothing writes to it any more.
                SpooledData::OnDisk(file) => Written::Mapped(unsafe { Mmap::map(&file) }?),
            },
        )
    }

    pub fn read(&self, range: Range<u64>) -> Result<Numbers<'_>> {
        self.bytes(range).map(Numbers)
    }

    pub fn bytes(&self, range: Range<u64>) -> Result<&[u8]> {
        let written = self
            .written
            .get_or_init(|| self.close().map_err(Scratch::error));
        let bytes: &[u8] = match written.as_ref().map_err(Error::clone)? {
            Written::InMemory(bytes) => bytes,
            Written::Mapped(map) => {
                let before = self
                    .bytes_read
                    .fetch_add(range.end - range.start, Ordering::Relaxed);
                if before % RELEASE_BYTES + (range.end - range.start) >= RELEASE_BYTES {
                    // SAFETY: the map is shared and read-only, so dropped pages come back unchanged.
                    _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
                }
                map
            }
        };
        Ok(&bytes[range.start as usize..range.end as usize])
    }
}

/// Reads back what `put` wrote.
#[derive(Clone, Copy, Default)]
pub struct Numbers<'a>(&'a [u8]);

impl Numbers<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self) -> u64 {
        varint::take(&mut self.0)
    }

    pub fn take_u32(&mut self) -> u32 {
        self.take() as u32
    }

    /// Writes numbers after their length in bytes, so that a reader can skip them.
    pub fn put_list(bytes: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        bytes.extend([0; LENGTH_BYTES]);
        let start = bytes.len();
        write(bytes);
        let length = (bytes.len() - start) as u32;
        bytes[start - LENGTH_BYTES..start].copy_from_slice(&length.to_le_bytes());
    }

    pub fn take_list(&mut self) -> Self {
        let (length, rest) = self.0.split_first_chunk().expect("`put_list` wrote it");
        let list;
        (list, self.0) = rest.split_at(u32::from_le_bytes(*length) as usize);
        Self(list)
    }
}
