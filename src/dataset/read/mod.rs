//! Reads the tables of a dataset's complete recordings.

pub mod call_tree;
pub mod name;
mod numbering;
mod recording;
mod row;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::ChunkReader;

pub use numbering::Numbering;
pub use recording::RecordingRow;
pub use row::Row;

use super::Bucket;
use crate::error::{Error, Result};
use crate::schema::{FORMAT_VERSION, FORMAT_VERSION_KEY, Table};

const BATCH_ROWS: usize = 8192;

/// The chosen recordings of a dataset.
pub struct Dataset {
    location: PathBuf,
    recordings: Vec<RecordingRow>,
}

impl Dataset {
    /// `chosen` holds fingerprints, their prefixes or recorded paths. Empty means all.
    pub fn open(location: &Path, chosen: &[String]) -> Result<Self> {
        let mut dataset = Self {
            location: location.to_owned(),
            recordings: Vec::new(),
        };
        let mut all = Vec::new();
        let table = Table::Recordings;
        for (recording, parts) in dataset.parts(table)? {
            let named = RecordingRow {
                recording,
                ..RecordingRow::default()
            };
            for part in parts {
                dataset.scan_file(table, &part, &named, RecordingRow::COLUMNS, &mut |row| {
                    all.push(RecordingRow::read(row));
                    Ok(())
                })?;
            }
        }
        all.dedup_by(|a, b| a.recording == b.recording);
        if all.is_empty() {
            return Err(Error::input(
                location,
                "is not a dataset, or holds no complete recording. \
                 Make one with: etm2parquet convert perf.data -o DIR",
            ));
        }
        dataset.recordings = recording::choose(location, all, chosen)?;
        Ok(dataset)
    }

    pub fn location(&self) -> &Path {
        &self.location
    }

    /// In the order of their fingerprints; never empty.
    pub fn recordings(&self) -> &[RecordingRow] {
        &self.recordings
    }

    /// Visits the table's rows, recording by recording and in file order, reading only `columns`.
    pub fn scan(
        &self,
        table: Table,
        columns: &[&str],
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let parts = self.parts(table)?;
        for recording in &self.recordings {
            let parts = parts.get(&recording.recording).ok_or_else(|| {
                let cause = format!("has no file of the recording {}", recording.recording);
                damaged(&self.location.join(table.name()), cause)
            })?;
            for part in parts {
                self.scan_file(table, part, recording, columns, &mut visit)?;
            }
        }
        Ok(())
    }

    /// The names of the table's finished files, by recording and in the order of their parts.
    fn parts(&self, table: Table) -> Result<BTreeMap<String, Vec<String>>> {
        let mut names = self.list_files(table)?;
        names.retain(|name| name.ends_with(".parquet") && !name.starts_with(['.', '_']));
        names.sort_by_cached_key(|name| {
            // A shorter number is a smaller one.
            let words = name.split(['-', '.']);
            Vec::from_iter(words.map(|word| (word.len(), word.to_owned())))
        });
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            if let Some((recording, _)) = name.split_once('-') {
                parts.entry(recording.to_owned()).or_default().push(name);
            }
        }
        Ok(parts)
    }

    fn scan_file(
        &self,
        table: Table,
        name: &str,
        recording: &RecordingRow,
        columns: &[&str],
        visit: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let path = self.location.join(table.name()).join(name);
        let file = self.open_file(table, name)?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = decode(&path, || {
            ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)
        })?;
        check_version(&path, builder.metadata().file_metadata())?;

        let expected = table.schema();
        let root = |&column: &&str| {
            let found = builder.schema().column_with_name(column);
            let wanted = expected.column_with_name(column);
            (found.zip(wanted))
                .filter(|((_, found), (_, wanted))| {
                    found.data_type().equals_datatype(wanted.data_type())
                })
                .map(|((root, _), _)| root)
                .ok_or_else(|| damaged(&path, format!("has no column {column} of the right type")))
        };
        let roots = columns.iter().map(root).collect::<Result<Vec<_>>>()?;
        let mask = ProjectionMask::roots(builder.parquet_schema(), roots);
        let builder = builder.with_projection(mask).with_batch_size(BATCH_ROWS);
        let mut batches = decode(&path, || builder.build())?;

        while let Some(batch) = decode(&path, || batches.next().transpose())? {
            // A projection keeps the file's order of columns, and positions follow the caller's.
            let batch = decode(&path, || {
                let order = columns.iter().map(|name| batch.schema_ref().index_of(name));
                batch.project(&order.collect::<Result<Vec<_>, _>>()?)
            })?;
            for index in 0..batch.num_rows() {
                visit(&Row {
                    recording,
                    fields: batch.schema_ref().fields(),
                    columns: batch.columns(),
                    index,
                })?;
            }
        }
        Ok(())
    }

    /// The names in the table's folder; none if there is no such folder.
    fn list_files(&self, table: Table) -> Result<Vec<String>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let folder = self.location.join(table.name());
        if let Some(bucket) = Bucket::of(&folder)? {
            return bucket.names();
        }
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        match fs::read_dir(&folder).and_then(|entries| entries.map(name).collect()) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
            listed => listed.map_err(|error| Error::input(&folder, &error).caused_by(error)),
        }
    }

    fn open_file(&self, table: Table, name: &str) -> Result<impl ChunkReader + use<>> {
        let path = self.location.join(table.name()).join(name);
        if let Some(bucket) = Bucket::of(&path)? {
            return bucket.temporary_copy();
        }
        File::open(&path).map_err(|error| Error::input(&path, &error).caused_by(error))
    }
}

fn check_version(path: &Path, metadata: &FileMetaData) -> Result<()> {
    let mut pairs = metadata.key_value_metadata().into_iter().flatten();
    let stated = pairs.find(|pair| pair.key == FORMAT_VERSION_KEY);
    match stated.and_then(|pair| pair.value.as_deref()) {
        Some(version) if !version.parse().is_ok_and(|v: u32| v <= FORMAT_VERSION) => {
            let message = format!(
                "has dataset format version {}, and this etm2parquet reads up to version \
                 {FORMAT_VERSION}. Upgrade etm2parquet",
                version.escape_debug()
            );
            Err(Error::input(path, message))
        }
        _ => Ok(()),
    }
}

/// Runs a step of the Parquet reader, which panics on some damage that it does not foresee.
fn decode<T, E: std::error::Error + Send + Sync + 'static>(
    path: &Path,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => {
            result.map_err(|error| damaged(path, format!("is damaged ({error})")).caused_by(error))
        }
        Err(_) => Err(damaged(path, "is damaged")),
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let remedy = "Convert the recording again with --force";
    Error::input(path, format!("{cause}. {remedy}"))
}
