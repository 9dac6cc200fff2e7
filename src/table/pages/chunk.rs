//! Wraps pages as a column chunk with its statistics.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, SchemaDescriptor};

use super::cell::{Dictionary, NULL};
use super::compress::{Frame, compressed, prefixed, stored};
use super::levels::{Hybrid, Lists, Presence};
use super::repeats;
use super::sketch::Sketch;
use crate::cpu::vectorised;
use crate::schema::Table;

/// Longer strings would swell the file's footer, and get no statistics.
const LONGEST_EXTREME: usize = 256;

pub fn schema_of(table: Table) -> &'static SchemaDescriptor {
    static SCHEMAS: LazyLock<Vec<SchemaDescriptor>> = LazyLock::new(|| {
        let convert = |table: &Table| ArrowSchemaConverter::new().convert(&table.schema());
        Table::ALL
            .iter()
            .map(|table| convert(table).expect("Parquet has every type in schemas/"))
            .collect()
    });
    &SCHEMAS[table as usize]
}

#[derive(Clone)]
pub struct DataPage {
    bytes: Bytes,
    uncompressed_len: usize,
    encoding: Encoding,
    levels: usize,
    nulls: usize,
}

/// All of a data page but its values.
#[derive(Clone, Copy)]
pub struct Levels<'a> {
    pub column: &'a ColumnDescriptor,
    pub presence: &'a Presence,
    pub lists: Option<&'a Lists>,
}

impl Levels<'_> {
    pub fn page(self, encoding: Encoding, put_values: impl FnOnce(&mut Vec<u8>)) -> DataPage {
        self.with_levels(encoding, |page| {
            put_values(page);
            (compressed(page), page.len())
        })
    }

    /// The same for values whose repeats are known.
    pub fn sketched(self, encoding: Encoding, draw_values: impl FnOnce(&mut Sketch)) -> DataPage {
        self.with_levels(encoding, |levels| {
            Sketch::compress(|sketch| {
                sketch.add(levels, &repeats::find(levels));
                draw_values(sketch);
            })
        })
    }

    /// The same for values that are compressed already. The levels are not.
    pub fn before(self, encoding: Encoding, values: &Frame) -> DataPage {
        self.with_levels(encoding, |levels| prefixed(levels, values))
    }

    /// A page of runs of codes, for a dictionary of that many `entries`.
    pub fn run_page(self, runs: impl Iterator<Item = (u32, usize)>, entries: usize) -> DataPage {
        if entries == 0 {
            return self.page(Encoding::PLAIN, |_| {});
        }
        self.page(Encoding::RLE_DICTIONARY, |page| {
            let width = entries.max(2).next_power_of_two().ilog2();
            page.push(width as u8);
            let mut hybrid = Hybrid::new(page, width);
            runs.for_each(|(code, length)| hybrid.run(code, length));
            hybrid.finish();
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
            let (levels, nulls) = self.presence.put_levels(self.column, self.lists, page);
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

/// A page in which each code, or NULL, fills a number of rows.
pub fn run_page(
    column: &ColumnDescriptor,
    codes: &[u32],
    lengths: &[u32],
    entries: usize,
    lists: Option<&Lists>,
) -> DataPage {
    let runs = codes
        .iter()
        .copied()
        .zip(lengths.iter().map(|&length| length as usize));
    let presence = Presence::of_runs(runs.clone().map(|(code, length)| (code != NULL, length)));
    Levels {
        column,
        presence: &presence,
        lists,
    }
    .run_page(runs.filter(|(code, _)| *code != NULL), entries)
}

/// The least and the greatest value.
#[derive(Clone, Copy, Default)]
pub struct Extremes<'a> {
    ints: Option<(i64, i64)>,
    texts: Option<(&'a str, &'a str)>,
}

impl<'a> Extremes<'a> {
    pub fn of_ints(ints: &[i64]) -> Self {
        let widen = |(least, greatest): (i64, i64), &int: &i64| (least.min(int), greatest.max(int));
        let ends = vectorised(
            #[inline(always)]
            || ints.iter().fold((i64::MAX, i64::MIN), widen),
        );
        Self {
            ints: Some(ends).filter(|_| !ints.is_empty()),
            texts: None,
        }
    }

    pub fn of_texts(texts: &[&'a str]) -> Self {
        Self {
            ints: None,
            texts: texts.iter().copied().min().zip(texts.iter().copied().max()),
        }
    }

    fn statistics(&self, physical_type: Type, nulls: usize) -> Statistics {
        let ((least, greatest), nulls) = (self.ints.unzip(), Some(nulls as u64));
        match physical_type {
            Type::BOOLEAN => Statistics::boolean(
                least.map(|n| n == 1),
                greatest.map(|n| n == 1),
                None,
                nulls,
                false,
            ),
            Type::INT32 => Statistics::int32(
                least.map(|n| n as i32),
                greatest.map(|n| n as i32),
                None,
                nulls,
                false,
            ),
            Type::INT64 => Statistics::int64(least, greatest, None, nulls, false),
            _ => {
                let (least, greatest) = self
                    .texts
                    .filter(|(a, b)| a.len().max(b.len()) <= LONGEST_EXTREME)
                    .unzip();
                Statistics::byte_array(
                    least.map(Into::into),
                    greatest.map(Into::into),
                    None,
                    nulls,
                    false,
                )
            }
        }
    }
}

pub struct Chunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
    /// Where in `bytes` a `stored` frame of stand-ins lies.
    pub stand_ins: Option<Range<usize>>,
}

impl Chunk {
    pub fn with_stand_ins(
        column: ColumnDescPtr,
        rows: usize,
        dictionary: &Dictionary<'_>,
        page: &DataPage,
    ) -> Self {
        let frame = Bytes::from(stored(&dictionary.bytes));
        let chunk = Self::new(
            column,
            rows,
            Some((dictionary, frame.clone())),
            page,
            &Extremes::default(),
        );
        let end = chunk.close.metadata.data_page_offset() as usize;
        Self {
            stand_ins: Some(end - frame.len()..end),
            ..chunk
        }
    }

    /// A dictionary comes with its zstd frame.
    pub fn new(
        column: ColumnDescPtr,
        rows: usize,
        dictionary: Option<(&Dictionary<'_>, Bytes)>,
        page: &DataPage,
        extremes: &Extremes<'_>,
    ) -> Self {
        let dictionary = dictionary.map(|(dictionary, buf)| {
            let page = Page::DictionaryPage {
                buf,
                num_values: dictionary.len as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            CompressedPage::new(page, dictionary.bytes.len())
        });
        let data = Page::DataPage {
            buf: page.bytes.clone(),
            num_values: page.levels as u32,
            encoding: page.encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let has_dictionary = dictionary.is_some();
        const ROOM_FOR_HEADERS: usize = 128;
        let size = ROOM_FOR_HEADERS
            + page.bytes.len()
            + dictionary
                .as_ref()
                .map_or(0, CompressedPage::compressed_size);
        let write = || {
            let mut sink = TrackedWrite::new(Vec::with_capacity(size));
            let mut writer = SerializedPageWriter::new(&mut sink);
            let dictionary = dictionary.map(|page| writer.write_page(page)).transpose()?;
            let data = writer.write_page(CompressedPage::new(data, page.uncompressed_len))?;
            let bytes = sink.into_inner()?;
            let encodings = [Encoding::RLE, page.encoding]
                .into_iter()
                .chain(has_dictionary.then_some(Encoding::PLAIN));
            let metadata = ColumnChunkMetaData::builder(column.clone())
                .set_compression(Compression::ZSTD(Default::default()))
                .set_encodings(encodings.collect())
                .set_num_values(page.levels as i64)
                .set_total_compressed_size(bytes.len() as i64)
                .set_total_uncompressed_size(
                    (data.uncompressed_size + dictionary.map_or(0, |d| d.uncompressed_size)) as i64,
                )
                .set_dictionary_page_offset(has_dictionary.then_some(0))
                .set_data_page_offset(data.offset as i64)
                .set_statistics(extremes.statistics(column.physical_type(), page.nulls))
                .build()?;
            Ok::<_, parquet::errors::ParquetError>((bytes, metadata))
        };
        let (bytes, metadata) = write().expect("a page can be written to memory");
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Self {
            bytes: bytes.into(),
            close,
            stand_ins: None,
        }
    }
}
