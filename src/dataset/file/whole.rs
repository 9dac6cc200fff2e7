//! The column chunks of a small row group, each decoded whole.
//!
//! Recordings of the same binaries have many chunks that are the same to the byte, such as all of
//! `lines` but the counts. So each thread keeps the last group that it read, and decodes only the
//! chunks that differ from it.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use super::direct::{Decoded, MAX_VALUES};
use super::leaf::Leaf;
use super::pages::Pages;

thread_local! {
    static LAST: Cell<Group> = Cell::default();
}

#[derive(Default)]
pub struct Group {
    pub leaves: Vec<Leaf>,
    /// What each leaf was decoded from.
    sources: Vec<Option<Source>>,
    scratch: Decoded,
}

/// All that decides a leaf's values.
#[derive(PartialEq)]
struct Source {
    rows: usize,
    form: (Physical, Compression, [i16; 2], Option<i16>),
    bytes: Bytes,
}

impl Group {
    pub fn is_small(chunk: &ColumnChunkMetaData, rows: usize) -> bool {
        rows <= MAX_VALUES && chunk.num_values() <= MAX_VALUES as i64
    }

    /// Runs `work` on this thread's last group. A scan within it starts from an empty one.
    pub fn with_last<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut group = LAST.take();
        let result = work(&mut group);
        LAST.set(group);
        result
    }

    /// Makes `leaves[index]` the chunk's values. Indices are to come in order.
    pub fn decode(
        &mut self,
        index: usize,
        file: &Arc<impl ChunkReader>,
        (chunk, element_level): (&ColumnChunkMetaData, Option<i16>),
        rows: usize,
    ) -> Result<()> {
        if index == self.leaves.len() {
            self.leaves.push(Leaf::default());
            self.sources.push(None);
        }
        let (column, (start, length)) = (chunk.column_descr(), chunk.byte_range());
        let levels = [column.max_def_level(), column.max_rep_level()];
        let source = Some(Source {
            rows,
            form: (
                column.physical_type(),
                chunk.compression(),
                levels,
                element_level,
            ),
            bytes: file.get_bytes(start, length.min(file.len()) as usize)?,
        });
        let leaf = &mut self.leaves[index];
        if self.sources[index].take() == source {
            leaf.forget_numbers();
        } else {
            let pages = Pages::read(file.clone(), chunk, rows)?;
            leaf.decode_whole(
                chunk.column_descr_ptr(),
                element_level,
                pages,
                rows,
                &mut self.scratch,
            )?;
        }
        self.sources[index] = source;
        Ok(())
    }
}
