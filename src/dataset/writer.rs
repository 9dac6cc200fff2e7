//! Adds recordings to a dataset, and says what it holds of one.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::layout;
use super::local::Folder;
use super::s3::{Bucket, Prefix};
use super::store::{Draft, Store};
use crate::error::{Error, Result};
use crate::schema::{FORMAT_VERSION, FORMAT_VERSION_KEY, Table};
use crate::table::BinaryRow;

const VIEWS: &str = include_str!("../../schemas/views.sql");

pub struct Writer {
    root: PathBuf,
    store: Box<dyn Store>,
    /// Side files are written with the first recording, so a run that adds none leaves nothing.
    prepared: OnceLock<()>,
}

/// The counts in a row of `recordings`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Instructions decoded that pass the filters.
    pub instructions: u64,
    /// Branch rows that pass the filters, whether or not `branches` holds them.
    pub branches: u64,
    /// Rows in `gaps`.
    pub gaps: u64,
    /// Bytes of trace that were decoded.
    pub decoded_bytes: u64,
    /// Bytes of trace that were not, as far as they are known.
    pub undecoded_bytes: u64,
}

/// What the dataset says of a complete recording.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub options: String,
    pub totals: Totals,
    /// Of the file that holds its `recordings` row.
    pub checksum: u64,
}

fn text(rows: &RecordBatch, column: &str, row: usize) -> Option<String> {
    let values = rows.column_by_name(column)?.as_string_opt::<i32>()?;
    values.is_valid(row).then(|| values.value(row).to_owned())
}

fn flag(rows: &RecordBatch, column: &str, row: usize) -> Option<bool> {
    Some(rows.column_by_name(column)?.as_boolean_opt()?.value(row))
}

fn count(rows: &RecordBatch, column: &str) -> Option<u64> {
    let values = rows
        .column_by_name(column)?
        .as_primitive_opt::<Int64Type>()?;
    u64::try_from(*values.values().first()?).ok()
}

impl Writer {
    /// Refuses a dataset of a newer format, and clears away what killed runs left.
    pub fn open(root: &Path) -> Result<Self> {
        let store: Box<dyn Store> = match Bucket::of(root)? {
            Some(bucket) => Box::new(Prefix::new(bucket)),
            None => Box::new(Folder(root.to_owned())),
        };
        let writer = Self {
            root: root.to_owned(),
            store,
            prepared: OnceLock::new(),
        };
        if let Some(version) = writer.store.read(layout::FORMAT)? {
            writer.check_version(String::from_utf8_lossy(&version).trim())?;
        }
        if let Some(id) = writer.store.any_recording()? {
            writer.entry(&id)?;
        }
        writer.store.recover()?;
        Ok(writer)
    }

    fn check_version(&self, version: &str) -> Result<()> {
        if version
            .parse()
            .is_ok_and(|version: u32| version <= FORMAT_VERSION)
        {
            return Ok(());
        }
        Err(self.too_new(version.escape_debug()))
    }

    fn too_new(&self, version: impl Display) -> Error {
        let message = format!(
            "is a dataset of format version {version}, newer than version {FORMAT_VERSION}, which \
             this etm2parquet writes. Upgrade etm2parquet, or choose another folder with -o"
        );
        Error::output(&self.root, message)
    }

    /// Those `columns`. `None` if the file is damaged.
    fn rows(&self, file: Bytes, columns: &str) -> Result<Option<Vec<RecordBatch>>> {
        let Ok(reader) = ParquetRecordBatchReaderBuilder::try_new(file) else {
            return Ok(None);
        };
        let pairs = reader.metadata().file_metadata().key_value_metadata();
        let version = pairs
            .into_iter()
            .flatten()
            .find(|pair| pair.key == FORMAT_VERSION_KEY);
        if let Some(version) = version.and_then(|pair| pair.value.as_deref()) {
            self.check_version(version)?;
        }
        let columns = ProjectionMask::columns(reader.parquet_schema(), columns.split(' '));
        Ok(reader
            .with_projection(columns)
            .build()
            .ok()
            .and_then(|rows| rows.map(Result::ok).collect()))
    }

    /// The present `Entry::checksum`, which costs far less than the entry.
    pub fn checksum(&self, id: &str) -> Result<Option<u64>> {
        Ok(self
            .store
            .read(&layout::marker(id))?
            .map(|file| xxh3_64(&file)))
    }

    /// `None` if the recording is absent or its row is damaged: converting it mends either.
    pub fn entry(&self, id: &str) -> Result<Option<Entry>> {
        let Some(file) = self.store.read(&layout::marker(id))? else {
            return Ok(None);
        };
        let checksum = xxh3_64(&file);
        let parse = |batches: Vec<RecordBatch>| {
            let row = batches.first()?;
            let totals = Totals {
                instructions: count(row, "instructions")?,
                branches: count(row, "branches")?,
                gaps: count(row, "gaps")?,
                decoded_bytes: count(row, "decoded_bytes")?,
                undecoded_bytes: count(row, "undecoded_bytes")?,
            };
            Some(Entry {
                options: text(row, "options", 0)?,
                totals,
                checksum,
            })
        };
        let columns = "options instructions branches gaps decoded_bytes undecoded_bytes";
        Ok(self.rows(file, columns)?.and_then(parse))
    }

    /// `None` if the table's file is absent or damaged.
    pub fn binaries(&self, id: &str) -> Result<Option<Vec<BinaryRow>>> {
        // A part holds more rows than a recording can have binaries.
        let Some(file) = self.store.read(&layout::part(Table::Binaries, id, 0))? else {
            return Ok(None);
        };
        let parse = |rows: &RecordBatch, row| {
            Some(BinaryRow {
                dso: text(rows, "dso", row)?,
                build_id: text(rows, "build_id", row),
                found: flag(rows, "found", row)?,
                verified: flag(rows, "verified", row)?,
                kernel: flag(rows, "kernel", row)?,
                path: text(rows, "path", row),
            })
        };
        let columns = "dso build_id found verified kernel path";
        Ok(self.rows(file, columns)?.and_then(|batches| {
            (batches.iter())
                .flat_map(|rows| (0..rows.num_rows()).map(move |row| parse(rows, row)))
                .collect()
        }))
    }

    pub fn begin(&self, id: &str) -> Result<Box<dyn Draft + '_>> {
        self.prepare()?;
        self.store.begin(id)
    }

    /// Writes the side files that are missing. Those that are there may hold the user's changes.
    pub fn prepare(&self) -> Result<()> {
        if self.prepared.get().is_none() {
            let version = format!("{FORMAT_VERSION}\n");
            for (name, content) in [(layout::FORMAT, &*version), (layout::VIEWS, VIEWS)] {
                if self.store.read(name)?.is_none() {
                    self.store.write(name, content.as_bytes())?;
                }
            }
            _ = self.prepared.set(());
        }
        Ok(())
    }

    pub fn manifest_entry(&self, key: u128) -> Result<Option<Bytes>> {
        self.store.read(&layout::manifest_entry(key))
    }

    pub fn write_manifest_entry(&self, key: u128, content: &[u8]) -> Result<()> {
        self.store.write(&layout::manifest_entry(key), content)
    }
}
