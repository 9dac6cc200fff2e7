//! The input's files, laid end to end in one space of extents.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::Path;

use memmap2::UncheckedAdvice;

use crate::address::FileOffset;
use crate::mapped::{Mapped, Watch};

/// Linux's default `fault_around_bytes`: a fault also maps the cached pages within this much.
const FAULT_AROUND_BYTES: usize = 64 << 10;

/// Reading one byte of a file can map as much of it as one page table covers: 2 MB with pages of
/// 4 KB, and 512 MB with pages of 64 KB.
fn page_table_span() -> usize {
    // SAFETY: the call has no precondition.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    page * (page / size_of::<u64>())
}

pub enum Bytes {
    Mapped(Mapped),
    #[cfg(any(test, fuzzing))]
    Owned(Vec<u8>),
}

impl Bytes {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a FIFO would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Mapped::new(&File::open(path)?, path).map(Self::Mapped)
    }

    /// Maps a temporary file that has no name.
    pub fn map(file: &File) -> io::Result<Self> {
        Mapped::new(file, Path::new("")).map(Self::Mapped)
    }

    fn watch(&self) -> Option<&Watch> {
        match self {
            Self::Mapped(map) => Some(map.watch()),
            #[cfg(any(test, fuzzing))]
            Self::Owned(_) => None,
        }
    }

    /// Also drops the pages that reading `range` can have brought in around it.
    fn release(&self, range: Range<usize>) {
        match self {
            Self::Mapped(map) if !range.is_empty() => {
                let start = range.start - range.start % page_table_span();
                let end = map.len().min(range.end + FAULT_AROUND_BYTES);
                // SAFETY: the map is shared and read-only, so dropped pages come back unchanged.
                // If the kernel declines, they only stay resident.
                let _ = unsafe {
                    map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start)
                };
            }
            _ => {}
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            #[cfg(any(test, fuzzing))]
            Self::Owned(bytes) => bytes,
        }
    }
}

struct Part {
    start: u64,
    bytes: Bytes,
    /// For unpacked trace: where each stretch begins in `bytes`, and its packed form in the input.
    packed_at: Option<Vec<(u64, FileOffset)>>,
}

impl Part {
    fn extent(&self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }
}

/// The first file's extents are its offsets.
#[derive(Default)]
pub struct Storage {
    parts: Vec<Part>,
}

impl Storage {
    pub fn add_file(&mut self, bytes: Bytes) -> Range<u64> {
        self.add(bytes, None)
    }

    pub fn add_unpacked(&mut self, bytes: Bytes, packed_at: Vec<(u64, FileOffset)>) -> Range<u64> {
        self.add(bytes, Some(packed_at))
    }

    fn add(&mut self, bytes: Bytes, packed_at: Option<Vec<(u64, FileOffset)>>) -> Range<u64> {
        // A byte is left out, so that the end of one part is not the start of the next.
        let start = self.parts.last().map_or(0, |last| last.extent().end + 1);
        let part = Part {
            start,
            bytes,
            packed_at,
        };
        let extent = part.extent();
        self.parts.push(part);
        extent
    }

    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        self.parts.iter().filter_map(|part| part.bytes.watch())
    }

    pub fn content(&self) -> Vec<Range<u64>> {
        self.parts
            .iter()
            .filter(|part| part.packed_at.is_none())
            .map(Part::extent)
            .collect()
    }

    fn part(&self, byte: u64) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.start <= byte) - 1]
    }

    fn locate(&self, extent: Range<u64>) -> (&Bytes, Range<usize>) {
        let part = self.part(extent.start);
        let within = |byte: u64| (byte.min(part.extent().end) - part.start) as usize;
        (
            &part.bytes,
            within(extent.start)..within(extent.end.max(extent.start)),
        )
    }

    pub fn bytes(&self, extent: Range<u64>) -> &[u8] {
        let (bytes, range) = self.locate(extent);
        &bytes[range]
    }

    pub fn release(&self, extent: Range<u64>) {
        let (bytes, range) = self.locate(extent);
        bytes.release(range);
    }

    pub fn file_offset(&self, byte: u64) -> FileOffset {
        let part = self.part(byte);
        let offset = byte - part.start;
        let stretches = part.packed_at.as_deref().unwrap_or_default();
        let begun = &stretches[..stretches.partition_point(|&(start, _)| start <= offset)];
        begun
            .last()
            .map_or(FileOffset(offset), |&(_, packed_at)| packed_at)
    }
}
