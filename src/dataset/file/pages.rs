//! A column chunk's pages, decompressed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::Cursor;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::Decompressor;

use super::batch::Strings;

/// A page's buffer is not worth shrinking below this.
const SLACK_BYTES: usize = 16 << 10;

pub struct Pages(VecDeque<Page>);

thread_local! {
    /// Making one for each column took 12% of a report of small recordings.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn malformed(what: &str) -> ParquetError {
    ParquetError::General(what.to_owned())
}

impl Pages {
    pub fn read(
        file: Arc<impl ChunkReader>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<Self> {
        if !matches!(chunk.compression(), Compression::ZSTD(_)) {
            return SerializedPageReader::new(file, chunk, rows, None)?
                .collect::<Result<_>>()
                .map(Self);
        }
        // Told that they are not compressed, the library hands the pages over as they lie.
        let raw = chunk
            .clone()
            .into_builder()
            .set_compression(Compression::UNCOMPRESSED)
            .build()?;
        let mut room = usize::try_from(chunk.uncompressed_size())?;
        let decompress = |page: Result<Page>| {
            let mut page = page?;
            let (buffer, levels) = match &mut page {
                Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
                Page::DataPageV2 {
                    is_compressed: false,
                    ..
                } => return Ok(page),
                Page::DataPageV2 {
                    buf,
                    def_levels_byte_len,
                    rep_levels_byte_len,
                    ..
                } => (
                    buf,
                    *def_levels_byte_len as usize + *rep_levels_byte_len as usize,
                ),
            };
            *buffer = decompressed(buffer, levels, room)?;
            room = room.saturating_sub(buffer.len());
            Ok(page)
        };
        SerializedPageReader::new(file, &raw, rows, None)?
            .map(decompress)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn each(&self) -> impl Iterator<Item = &Page> {
        self.0.iter()
    }

    /// If all values are indices in a dictionary of strings, gives that, and puts the numbers from
    /// 0 in its place. The pages can then be read as a column of `INT32`.
    pub fn take_strings(&mut self) -> Result<Option<Strings>> {
        let has_indices = |page: &Page| {
            matches!(
                page.encoding(),
                Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY
            )
        };
        let all_indices = self.0.iter().skip(1).all(has_indices);
        let Some(Page::DictionaryPage {
            buf, num_values, ..
        }) = self.0.front_mut().filter(|_| all_indices)
        else {
            return Ok(None);
        };
        let (mut strings, mut rest) = (
            Strings::with_capacity(buf.len(), buf.len().min(*num_values as usize)),
            &buf[..],
        );
        for _ in 0..*num_values {
            let split = rest.split_first_chunk().and_then(|(length, rest)| {
                rest.split_at_checked(u32::from_le_bytes(*length) as usize)
            });
            let (text, after) = split.ok_or_else(|| malformed("a dictionary is cut short"))?;
            strings.push(str::from_utf8(text)?);
            rest = after;
        }
        *buf = Vec::from_iter((0..*num_values).flat_map(u32::to_le_bytes)).into();
        Ok(Some(strings))
    }
}

/// The first `plain` bytes of `page` are not compressed. The result has at most `room` bytes.
fn decompressed(page: &[u8], plain: usize, room: usize) -> Result<Bytes> {
    let (levels, frames) = page
        .split_at_checked(plain)
        .ok_or_else(|| malformed("a page is cut short"))?;
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(room)
        .map_err(|_| malformed("a page is too large"))?;
    bytes.extend_from_slice(levels);
    let mut end = Cursor::new(&mut bytes);
    end.set_position(plain as u64);
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(frames, &mut end))?;
    bytes.shrink_to(SLACK_BYTES);
    Ok(bytes.into())
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.0.pop_front().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        Ok(self.0.pop_front())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(self.0.front().map(|page| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}
