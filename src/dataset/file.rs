//! Reads one Parquet file of a dataset, and writes one anew in today's schema.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::ChunkReader;

use crate::error::{Error, Result};
use crate::schema::{FORMAT_VERSION, FORMAT_VERSION_KEY, Table};

const BATCH_ROWS: usize = 8192;
/// Up to this size a file is read in one call, and not with several for each page.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// Bounds the memory that writing takes.
const GROUP_ROWS: usize = 1 << 17;

/// A file whose footer has been read.
pub struct TableFile<'a> {
    /// What messages call it.
    name: &'a Path,
    table: Table,
    content: Content,
    footer: ArrowReaderMetadata,
}

enum Content {
    Read(Bytes),
    Open(File),
}

impl<'a> TableFile<'a> {
    pub fn open(table: Table, mut file: File, size: u64, name: &'a Path) -> Result<Self> {
        if size > SMALL_FILE_BYTES {
            return Self::new(table, Content::Open(file), name);
        }
        let mut bytes = vec![0; size as usize];
        decode(name, || file.read_exact(&mut bytes))?;
        Self::parse(table, bytes.into(), name)
    }

    pub fn parse(table: Table, bytes: Bytes, name: &'a Path) -> Result<Self> {
        Self::new(table, Content::Read(bytes), name)
    }

    fn new(table: Table, content: Content, name: &'a Path) -> Result<Self> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = decode(name, || match &content {
            Content::Read(bytes) => ArrowReaderMetadata::load(bytes, options),
            Content::Open(file) => ArrowReaderMetadata::load(file, options),
        })?;
        Ok(Self {
            name,
            table,
            content,
            footer,
        })
    }

    /// A value in the footer.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        let pairs = self.footer.metadata().file_metadata().key_value_metadata();
        pairs?.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    /// Its format version, if that is one which this build does not know.
    pub fn unknown_version(&self) -> Option<&str> {
        (self.metadata(FORMAT_VERSION_KEY)).filter(|version| !is_known_version(version))
    }

    /// Whether it has the columns that its table has today.
    pub fn is_current(&self) -> bool {
        let names =
            |schema: &Schema| Vec::from_iter(schema.fields().iter().map(|f| f.name().clone()));
        names(self.footer.schema()) == names(&self.table.schema())
    }

    /// Visits batches that have the columns of `wanted`, a part of the table's schema, in its
    /// order. A nullable column that the file lacks is NULL.
    pub fn read(
        self,
        wanted: &SchemaRef,
        visit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let Self { name, footer, .. } = &self;
        if let Some(version) = self.unknown_version() {
            return Err(too_new(name, version));
        }
        let (mut roots, mut fields) = (Vec::new(), Vec::new());
        for field in wanted.fields() {
            match footer.schema().fields().find(field.name()) {
                Some((root, found)) if is_readable_as(found.data_type(), field.data_type()) => {
                    roots.push(root);
                    fields.push(found.clone());
                }
                None if field.is_nullable() => fields.push(field.clone()),
                _ => {
                    let cause = format!("has no column {} of the right type", field.name());
                    return Err(damaged(name, cause));
                }
            }
        }
        let wanted = Arc::new(Schema::new(fields));
        let mask = ProjectionMask::roots(footer.parquet_schema(), roots);
        let (name, footer) = (self.name, self.footer);
        let mut arrange = |batch: RecordBatch| {
            let column = |field: &FieldRef| {
                let absent = || new_null_array(field.data_type(), batch.num_rows());
                batch
                    .column_by_name(field.name())
                    .cloned()
                    .unwrap_or_else(absent)
            };
            let columns = wanted.fields().iter().map(column).collect();
            visit(decode(name, || {
                RecordBatch::try_new(wanted.clone(), columns)
            })?)
        };
        match self.content {
            Content::Read(bytes) => batches(bytes, footer, mask, name, &mut arrange),
            Content::Open(file) => batches(file, footer, mask, name, &mut arrange),
        }
    }

    /// Writes its rows to `out` with today's columns. `failed` describes a failure to write.
    pub fn upgrade(self, out: File, failed: impl Fn(ParquetError) -> Error) -> Result<()> {
        let table = self.table;
        let mut writer = writer(table, out, None).map_err(&failed)?;
        self.read(&table.schema(), &mut |batch| {
            writer.write(&batch).map_err(&failed)
        })?;
        writer.close().map(drop).map_err(failed)
    }
}

/// A file that another program has written anew may declare a map's entries otherwise.
fn is_readable_as(found: &DataType, wanted: &DataType) -> bool {
    found.equals_datatype(wanted)
        || matches!((found, wanted), (DataType::Map(..), DataType::Map(..)))
}

fn batches(
    content: impl ChunkReader + 'static,
    footer: ArrowReaderMetadata,
    mask: ProjectionMask,
    name: &Path,
    visit: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(content, footer);
    let builder = builder.with_projection(mask).with_batch_size(BATCH_ROWS);
    let mut batches = decode(name, || builder.build())?;
    while let Some(batch) = decode(name, || batches.next().transpose())? {
        visit(batch)?;
    }
    Ok(())
}

/// `extra` goes into the footer.
pub fn writer<W: Write + Send>(
    table: Table,
    out: W,
    extra: Option<KeyValue>,
) -> Result<ArrowWriter<W>, ParquetError> {
    let version = KeyValue::new(FORMAT_VERSION_KEY.to_owned(), FORMAT_VERSION.to_string());
    let properties = WriterProperties::builder()
        .set_created_by(format!("etm2parquet version {}", env!("CARGO_PKG_VERSION")))
        .set_key_value_metadata(Some([version].into_iter().chain(extra).collect()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_max_row_group_row_count(Some(GROUP_ROWS));
    let properties = match table {
        // It has one row.
        Table::Recordings => properties.set_dictionary_enabled(false),
        _ => properties.set_compression(Compression::ZSTD(Default::default())),
    };
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(out, table.schema(), options)
}

/// The part of the table's schema that has these columns, in this order.
pub fn projection(table: Table, columns: &[&str]) -> SchemaRef {
    let schema = table.schema();
    let field = |name: &&str| match schema.fields().find(name) {
        Some((_, field)) => field.clone(),
        None => unreachable!("{} has no column {name}", table.name()),
    };
    Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))))
}

pub fn is_known_version(version: &str) -> bool {
    (version.parse()).is_ok_and(|version: u32| version <= FORMAT_VERSION)
}

fn too_new(name: &Path, version: &str) -> Error {
    let message = format!(
        "has dataset format version {}, and this etm2parquet reads up to version \
         {FORMAT_VERSION}. Upgrade etm2parquet",
        version.escape_debug()
    );
    Error::input(name, message)
}

/// Runs a step of the Parquet reader, which panics on some damage that it does not foresee.
fn decode<T, E: std::error::Error + Send + Sync + 'static>(
    name: &Path,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => {
            result.map_err(|error| damaged(name, format!("is damaged ({error})")).caused_by(error))
        }
        Err(_) => Err(damaged(name, "is damaged")),
    }
}

pub fn damaged(name: &Path, cause: impl Display) -> Error {
    let remedy = "Convert the recording again with --force, or take it out with etm2parquet remove";
    Error::input(name, format!("{cause}. {remedy}"))
}
