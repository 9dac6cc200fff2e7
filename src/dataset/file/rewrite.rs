//! Writes a file's rows anew, with the columns that its table has today.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::FieldRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::damage::{decode, no_column};
use super::table_file::{Content, TableFile};
use crate::error::{Error, Result};
use crate::schema::{FORMAT_VERSION, FORMAT_VERSION_KEY, Table};

/// Bounds the memory that writing takes.
const GROUP_ROWS: usize = 1 << 17;

impl TableFile<'_> {
    /// Visits batches of today's columns. A nullable column that the file lacks is NULL.
    pub fn arrays(self, mut visit: impl FnMut(Vec<ArrayRef>) -> Result<()>) -> Result<()> {
        self.check_version()?;
        let Self {
            name,
            table,
            content,
            footer,
        } = self;
        let mut batches = decode(name, || {
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let footer = ArrowReaderMetadata::try_new(Arc::new(footer), options)?;
            match content {
                Content::Read(bytes) => {
                    ParquetRecordBatchReaderBuilder::new_with_metadata((*bytes).clone(), footer)
                        .build()
                }
                Content::Open(file) => {
                    ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, footer)
                        .build()
                }
            }
        })?;
        while let Some(batch) = decode(name, || batches.next().transpose())? {
            let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
                Some(column) => Ok(column.clone()),
                None if field.is_nullable() => {
                    Ok(new_null_array(field.data_type(), batch.num_rows()))
                }
                None => Err(no_column(name, field.name())),
            };
            visit(
                table
                    .schema()
                    .fields()
                    .iter()
                    .map(column)
                    .collect::<Result<_>>()?,
            )?;
        }
        Ok(())
    }

    /// `failed` describes a failure to write to `out`.
    pub fn upgrade(self, out: File, failed: impl Fn(ParquetError) -> Error) -> Result<()> {
        let (table, name) = (self.table, self.name);
        let mut writer = writer(table, out, None).map_err(&failed)?;
        self.arrays(|columns| {
            let batch = decode(name, || RecordBatch::try_new(table.schema(), columns))?;
            writer.write(&batch).map_err(&failed)
        })?;
        writer.close().map(drop).map_err(failed)
    }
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
