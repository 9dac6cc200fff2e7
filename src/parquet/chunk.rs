//! Wraps pages as a column chunk with its metadata.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::compress::raw_frame;
use super::dictionary::Dictionary;
use super::page::DataPage;
use super::statistics::MinMax;
use crate::schema::Table;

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

pub struct Chunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
    /// If the dictionary holds placeholders: where its uncompressed frame lies in `bytes`.
    pub placeholders: Option<Range<usize>>,
}

impl Chunk {
    pub fn with_placeholders(
        column: ColumnDescPtr,
        rows: usize,
        dictionary: &Dictionary<'_>,
        page: &DataPage,
    ) -> Self {
        let frame = Bytes::from(raw_frame(&dictionary.bytes));
        let chunk = Self::new(
            column,
            rows,
            Some((dictionary, frame.clone())),
            page,
            &MinMax::default(),
        );
        let end = chunk.close.metadata.data_page_offset() as usize;
        Self {
            placeholders: Some(end - frame.len()..end),
            ..chunk
        }
    }

    /// A dictionary comes with its zstd frame.
    pub fn new(
        column: ColumnDescPtr,
        rows: usize,
        dictionary: Option<(&Dictionary<'_>, Bytes)>,
        page: &DataPage,
        min_max: &MinMax<'_>,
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
            let mut buffer = TrackedWrite::new(Vec::with_capacity(size));
            let mut writer = SerializedPageWriter::new(&mut buffer);
            let dictionary = dictionary.map(|page| writer.write_page(page)).transpose()?;
            let data = writer.write_page(CompressedPage::new(data, page.uncompressed_len))?;
            let bytes = buffer.into_inner()?;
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
                .set_statistics(min_max.statistics(column.physical_type(), page.nulls))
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
            placeholders: None,
        }
    }
}
