//! Appends encoded row groups to each table's files.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;

use super::chunk::schema_of;
use super::compress::raw_frame;
use super::row_group::Encoded;
use crate::error::{Error, Result};
use crate::schema::{FORMAT_VERSION, FORMAT_VERSION_KEY, Table};

/// A file's footer is held in memory until it is closed, so a long table goes on in a new part.
const ROW_GROUPS_IN_PART: usize = 64;

/// Large writes gain 3% to 6% over `BufWriter`'s default. Most tables are too short to need them.
fn write_bytes(table: Table) -> usize {
    match table {
        Table::Branches | Table::Instructions => 128 << 10,
        _ => 16 << 10,
    }
}

/// A row group of this size goes to the disk at once, so that syncing the files waits for less.
const MIN_WRITEBACK_BYTES: i64 = 128 << 10;

fn start_writeback(file: &File) {
    // SAFETY: the call takes no pointer. If it fails, syncing only has more to do.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

type Writer = SerializedFileWriter<BufWriter<File>>;

/// Gives the path at which to create a table's part. Parts count from 0.
pub type Destination<'a> = &'a (dyn Fn(Table, usize) -> PathBuf + Sync);

/// Knows the values that [`RowGroup::put_placeholders`](super::RowGroup::put_placeholders) did not.
pub trait Placeholders {
    /// Replaces each placeholder with its value. Both are little-endian.
    fn resolve(&self, values: &mut [[u8; 8]]) -> Result<()>;
}

pub struct Files<'a> {
    destination: Destination<'a>,
    properties: WriterPropertiesPtr,
    /// In the order of `Table::ALL`: how many parts were begun, and the last if it is open.
    tables: Vec<(usize, Option<Writer>)>,
    /// The table, part and bytes of each dictionary of placeholders.
    placeholders: Vec<((Table, usize), Range<u64>)>,
}

fn write_error(path: &Path, cause: impl Into<ParquetError>) -> Error {
    let error = |cause: &dyn std::error::Error| {
        let remedy = "Make room there, or choose another folder with -o";
        Error::output(path, format!("cannot write: {cause}. {remedy}"))
    };
    match cause.into() {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => error(&cause).caused_by(*cause),
            Err(other) => error(&*other).caused_by(ParquetError::External(other)),
        },
        other => error(&other).caused_by(other),
    }
}

impl<'a> Files<'a> {
    /// Begins every table, so that one with no rows has a file too.
    pub fn new(destination: Destination<'a>) -> Result<Self> {
        let version = KeyValue::new(FORMAT_VERSION_KEY.to_owned(), FORMAT_VERSION.to_string());
        let properties = WriterProperties::builder()
            .set_created_by(format!("etm2parquet version {}", env!("CARGO_PKG_VERSION")))
            .set_key_value_metadata(Some(vec![version]));
        let mut files = Self {
            destination,
            properties: Arc::new(properties.build()),
            tables: Table::ALL.iter().map(|_| (0, None)).collect(),
            placeholders: Vec::new(),
        };
        Table::ALL
            .iter()
            .try_for_each(|&table| files.open(table).map(drop))?;
        Ok(files)
    }

    pub fn append(&mut self, Encoded { table, chunks }: Encoded) -> Result<()> {
        let (part, writer) = self.open(table)?;
        let placeholders = chunks
            .iter()
            .enumerate()
            .find_map(|(column, chunk)| Some((column, chunk.placeholders.clone()?)));
        let write = || {
            let mut group = writer.next_row_group()?;
            chunks
                .into_iter()
                .try_for_each(|chunk| group.append_column(&chunk.bytes, chunk.close))?;
            group.close()
        };
        let written = write();
        if written
            .as_ref()
            .is_ok_and(|group| group.compressed_size() >= MIN_WRITEBACK_BYTES)
        {
            start_writeback(writer.inner().get_ref());
        }
        let full = writer.flushed_row_groups().len() == ROW_GROUPS_IN_PART;
        let group =
            written.map_err(|cause| write_error(&(self.destination)(table, part), cause))?;
        if let Some((column, range)) = placeholders {
            let start = group.column(column).byte_range().0;
            self.placeholders.push((
                (table, part),
                start + range.start as u64..start + range.end as u64,
            ));
        }
        if full { self.close(table) } else { Ok(()) }
    }

    fn open(&mut self, table: Table) -> Result<(usize, &mut Writer)> {
        let (parts, slot) = &mut self.tables[table as usize];
        let writer = match slot.take() {
            Some(writer) => writer,
            None => {
                let path = (self.destination)(table, *parts);
                *parts += 1;
                let file = File::create(&path).map_err(|cause| write_error(&path, cause))?;
                let writer = SerializedFileWriter::new(
                    BufWriter::with_capacity(write_bytes(table), file),
                    schema_of(table).root_schema_ptr(),
                    self.properties.clone(),
                );
                writer.map_err(|cause| write_error(&path, cause))?
            }
        };
        Ok((*parts - 1, slot.insert(writer)))
    }

    fn close(&mut self, table: Table) -> Result<()> {
        let (parts, writer) = &mut self.tables[table as usize];
        let closed = writer.take().map(SerializedFileWriter::close).transpose();
        closed
            .map(drop)
            .map_err(|cause| write_error(&(self.destination)(table, *parts - 1), cause))
    }

    /// Removes every file.
    pub fn discard(self) -> Result<()> {
        for (&table, (parts, _)) in Table::ALL.iter().zip(self.tables) {
            for path in (0..parts).map(|part| (self.destination)(table, part)) {
                std::fs::remove_file(&path).map_err(|cause| write_error(&path, cause))?;
            }
        }
        Ok(())
    }

    /// Completes every file, and gives each table's number of parts, which is never 0.
    pub fn finish(mut self, values: Option<&impl Placeholders>) -> Result<Vec<(Table, usize)>> {
        Table::ALL.iter().try_for_each(|&table| self.close(table))?;
        for (frames, resolver) in self
            .placeholders
            .chunk_by(|a, b| a.0 == b.0)
            .zip(values.iter().cycle())
        {
            let (table, part) = frames[0].0;
            let path = (self.destination)(table, part);
            let failed = |cause: io::Error| write_error(&path, cause);
            let file = OpenOptions::new()
                .read(true)
                .write(true)
                .open(&path)
                .map_err(failed)?;
            for (_, range) in frames {
                let mut frame = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut frame, range.start)
                    .map_err(failed)?;
                let mut values = zstd::bulk::decompress(&frame, frame.len()).map_err(failed)?;
                resolver.resolve(values.as_chunks_mut().0)?;
                file.write_all_at(&raw_frame(&values), range.start)
                    .map_err(failed)?;
            }
        }
        Ok(Table::ALL
            .iter()
            .copied()
            .zip(self.tables.iter().map(|(parts, _)| *parts))
            .collect())
    }
}
