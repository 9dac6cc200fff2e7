//! A version 1 data page: repetition levels, definition levels and values, compressed together.

use std::cell::RefCell;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use super::compress::{Frame, Sequences, compressed, find_matches};
use super::dictionary::NULL;
use super::levels::{DefinitionLevels, Lists};
use super::rle::RleWriter;

#[derive(Clone)]
pub struct DataPage {
    pub bytes: Bytes,
    pub uncompressed_len: usize,
    pub encoding: Encoding,
    pub levels: usize,
    pub nulls: usize,
}

/// All of a data page but its values.
#[derive(Clone, Copy)]
pub struct PageBuilder<'a> {
    pub column: &'a ColumnDescriptor,
    pub definition: &'a DefinitionLevels,
    pub lists: Option<&'a Lists>,
}

impl PageBuilder<'_> {
    /// A page whose values `put_values` appends.
    pub fn page(self, encoding: Encoding, put_values: impl FnOnce(&mut Vec<u8>)) -> DataPage {
        self.with_levels(encoding, |page| {
            put_values(page);
            (compressed(page), page.len())
        })
    }

    /// A page whose values are given as zstd sequences.
    pub fn page_of_sequences(
        self,
        encoding: Encoding,
        describe_values: impl FnOnce(&mut Sequences),
    ) -> DataPage {
        self.with_levels(encoding, |levels| {
            Sequences::compress(|sequences| {
                sequences.add(levels, &find_matches(levels));
                describe_values(sequences);
            })
        })
    }

    /// A page of runs of indices, for a dictionary of that many `entries`.
    pub fn run_page(self, runs: impl Iterator<Item = (u32, usize)>, entries: usize) -> DataPage {
        if entries == 0 {
            return self.page(Encoding::PLAIN, |_| {});
        }
        self.page(Encoding::RLE_DICTIONARY, |page| {
            let width = entries.max(2).next_power_of_two().ilog2();
            page.push(width as u8);
            let mut rle = RleWriter::new(page, width);
            runs.for_each(|(index, length)| rle.run(index, length));
            rle.finish();
        })
    }

    /// `finish` adds the values to a page that has its levels, and compresses it.
    fn with_levels(
        self,
        encoding: Encoding,
        finish: impl FnOnce(&mut Vec<u8>) -> Frame,
    ) -> DataPage {
        thread_local! {
            static PAGE: RefCell<Vec<u8>> = RefCell::default();
        }
        PAGE.with_borrow_mut(|page| {
            page.clear();
            let (levels, nulls) = self.definition.put_levels(self.column, self.lists, page);
            let (bytes, uncompressed_len) = finish(page);
            DataPage {
                bytes,
                uncompressed_len,
                encoding,
                levels,
                nulls,
            }
        })
    }
}

/// A page in which each dictionary index, or `NULL`, fills a number of rows.
pub fn run_page(
    column: &ColumnDescriptor,
    indices: &[u32],
    lengths: &[u32],
    entries: usize,
    lists: Option<&Lists>,
) -> DataPage {
    debug_assert_eq!(indices.len(), lengths.len());
    let runs = indices
        .iter()
        .copied()
        .zip(lengths.iter().map(|&length| length as usize));
    let definition =
        DefinitionLevels::of_runs(runs.clone().map(|(index, length)| (index != NULL, length)));
    PageBuilder {
        column,
        definition: &definition,
        lists,
    }
    .run_page(runs.filter(|(index, _)| *index != NULL), entries)
}
