//! One recording's tables as Arrow batches.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use super::Options;
use crate::error::{Error, Result};
use crate::input::{Staged, stage};
use crate::mapped::Watch;
use crate::pipeline::{Converted, Engine};
use crate::schema::Table;
use crate::scratch::Scratch;

const BATCH_ROWS: usize = 8192;

/// An open recording.
pub struct Recording {
    engine: Engine,
    staged: Staged,
    id: String,
    scratch: Scratch,
    converted: OnceLock<Result<Converted>>,
}

impl Recording {
    /// Opens a `perf.data` (compressed or not), a `perf record --kcore` folder, a trace snapshot
    /// or, with [`Options::raw`], a bare trace buffer.
    ///
    /// # Errors
    /// If the input is none of those, or holds no CoreSight trace.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let engine = options.engine();
        let staged = stage(&engine, path.as_ref())?;
        let id = engine.fingerprint(&staged.recording)?;
        Ok(Self {
            engine,
            staged,
            id,
            scratch: Scratch::default(),
            converted: OnceLock::new(),
        })
    }

    /// The `recording` column: a fingerprint of the content.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the user should know, such as that the file is cut short.
    pub fn warnings(&self) -> &[String] {
        &self.staged.recording.warnings
    }

    /// A table's rows, with the schema of [`Table::schema`].
    ///
    /// The first call decodes the whole trace into scratch files below `TMPDIR`, about as large
    /// as the trace, which go when the recording is dropped.
    ///
    /// # Errors
    /// If the scratch files cannot be written, or the input or a binary has changed since it was opened.
    pub fn batches(&self, table: Table) -> Result<Batches<'_>> {
        let folder = self.scratch.path()?;
        let convert = || {
            let converted = self.engine.convert(
                &self.staged.recording,
                &self.id,
                &|table, part| part_path(folder, table, part),
                &|_| true,
            );
            self.staged.recording.check_unchanged()?;
            let binaries = converted.iter().flat_map(|converted| &converted.binaries);
            binaries
                .flat_map(|row| &row.watches)
                .try_for_each(Watch::check)?;
            converted
        };
        let converted = self
            .converted
            .get_or_init(convert)
            .as_ref()
            .map_err(Error::clone)?;
        let parts = converted
            .parts
            .iter()
            .find_map(|&(known, parts)| (known == table).then_some(parts));
        Ok(Batches {
            folder,
            table,
            parts: 0..parts.unwrap_or(0),
            reader: None,
        })
    }
}

fn part_path(folder: &Path, table: Table, part: usize) -> PathBuf {
    folder.join(format!("{}-{part}", table.name()))
}

/// The iterator of [`Recording::batches`].
pub struct Batches<'a> {
    folder: &'a Path,
    table: Table,
    parts: Range<usize>,
    reader: Option<ParquetRecordBatchReader>,
}

impl Batches<'_> {
    fn advance(&mut self) -> parquet::errors::Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.reader.as_mut().and_then(Iterator::next) {
                return Ok(Some(batch?));
            }
            let Some(part) = self.parts.next() else {
                return Ok(None);
            };
            let file = File::open(part_path(self.folder, self.table, part))?;
            let options = ArrowReaderOptions::new().with_schema(self.table.schema());
            self.reader = Some(
                ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?
                    .with_batch_size(BATCH_ROWS)
                    .build()?,
            );
        }
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self
            .advance()
            .inspect_err(|_| (self.parts, self.reader) = (0..0, None));
        batch
            .map_err(|cause| Error::input(self.folder, &cause).caused_by(cause))
            .transpose()
    }
}
