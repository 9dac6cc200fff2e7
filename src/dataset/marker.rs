//! A recording's file in `recordings`: its row, and in its footer the list of its parts.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, MapArray, RecordBatch, StringArray, StructArray, TimestampMicrosecondArray,
    new_null_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::file::{self, TableFile, damaged};
use super::recording_row::{Labels, RecordingRow, Totals};
use super::row::Row;
use crate::error::Result;
use crate::lineage::{Completeness, Ending, Lineage, OldFile};
use crate::schema::Table;

const CONTENTS_KEY: &str = "etm2parquet.contents";

/// What a marker's footer says. One of format 1 says nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// For each table, the size of each part; `None` where the format is too old to say.
    pub parts: BTreeMap<String, Vec<Option<u64>>>,
    pub lineage: Option<Lineage>,
    /// In place of the lineage, for a perf.data that was converted in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_file: Option<OldFile>,
}

#[derive(Clone, Debug)]
pub struct Marker {
    pub row: RecordingRow,
    pub contents: Contents,
    pub file: Bytes,
}

impl Contents {
    pub fn parts(&self, table: Table) -> &[Option<u64>] {
        self.parts.get(table.name()).map_or(&[], Vec::as_slice)
    }

    /// Whether the marker is still as format 1 wrote it.
    pub fn is_format_1(&self) -> bool {
        self.parts.values().flatten().all(Option::is_none)
    }

    /// Whether a longer file of the same run is known to be possible.
    pub fn is_partial(&self) -> bool {
        let old = self.old_file.map(|file| file.completeness);
        matches!(old, Some(Completeness::CutCopy | Completeness::Partial))
            || (self.lineage.as_ref()).is_some_and(|lineage| lineage.ending != Ending::Whole)
    }
}

impl Marker {
    /// `name` is for messages.
    pub fn parse(id: &str, bytes: Bytes, name: &Path) -> Result<Self> {
        let file = TableFile::parse(Table::Recordings, bytes.clone(), name)?;
        let (unknown, mut rows) = (RecordingRow::default(), Vec::new());
        file.scan(Table::Recordings.schema().fields(), &mut |batch, count| {
            rows.extend((0..count).map(|index| read_row(id, &Row::new(&unknown, batch, index))));
            Ok(())
        })?;
        let [row] = rows
            .try_into()
            .map_err(|_| damaged(name, "has not exactly one row"))?;
        let contents = file
            .metadata(CONTENTS_KEY)
            .map(serde_json::from_str)
            .transpose();
        let contents = contents.map_err(|_| damaged(name, "is damaged"))?;
        Ok(Self {
            row,
            contents: contents.unwrap_or_default(),
            file: bytes,
        })
    }

    /// Changes whenever the recording is replaced or labelled.
    pub fn checksum(&self) -> u64 {
        xxh3_64(&self.file)
    }

    /// Equal for two conversions that differ only in the input's path and date.
    pub fn version(&self) -> u64 {
        let version = (&self.row.options, &self.row.labels, &self.contents);
        xxh3_64(&serde_json::to_vec(&version).expect("all keys are strings"))
    }

    /// Makes `file` anew, with today's columns and the present labels, date and `contents`.
    pub fn rewrite(&mut self, name: &Path) -> Result<()> {
        let mut columns = Vec::new();
        TableFile::parse(Table::Recordings, self.file.clone(), name)?.arrays(|only_batch| {
            columns = only_batch;
            Ok(())
        })?;
        let write = || {
            let schema = Table::Recordings.schema();
            let labels = schema.index_of("labels")?;
            let map_type = schema.field(labels).data_type();
            columns[labels] = match self.row.labels.is_empty() && columns[labels].is_null(0) {
                true => new_null_array(map_type, 1),
                false => map(&self.row.labels, map_type)?,
            };
            let date = TimestampMicrosecondArray::from(vec![self.row.recorded_at]);
            columns[schema.index_of("recorded_at")?] = Arc::new(date);

            let contents = serde_json::to_string(&self.contents).expect("all keys are strings");
            let footer = KeyValue::new(CONTENTS_KEY.to_owned(), contents);
            let mut writer = file::writer(Table::Recordings, Vec::new(), Some(footer))?;
            writer.write(&RecordBatch::try_new(schema, columns)?)?;
            writer.into_inner()
        };
        let file = write().map_err(|cause| damaged(name, format!("is damaged ({cause})")))?;
        self.file = file.into();
        Ok(())
    }
}

fn read_row(id: &str, row: &Row<'_>) -> RecordingRow {
    let text = |column| row.text(column).map(str::to_owned);
    let count = |column| row.uint(column).unwrap_or(0);
    let label = |entry: Row<'_>| Some((entry.text(0)?.to_owned(), entry.text(1)?.to_owned()));
    RecordingRow {
        recording: id.to_owned(),
        path: text("path").unwrap_or_default(),
        format: text("format").unwrap_or_default(),
        host: text("host"),
        command_line: text("command_line"),
        options: text("options").unwrap_or_default(),
        time_source: text("time_source").unwrap_or_default(),
        totals: Totals {
            instructions: count("instructions"),
            branches: count("branches"),
            gaps: count("gaps"),
            decoded_bytes: count("decoded_bytes"),
            undecoded_bytes: count("undecoded_bytes"),
        },
        labels: row.list("labels").filter_map(label).collect(),
        recorded_at: row.int("recorded_at"),
        cpu_model: text("cpu_model"),
        duration: row.uint("duration"),
        unverified_instructions: row.uint("unverified_instructions"),
    }
}

fn map(labels: &Labels, data_type: &DataType) -> Result<ArrayRef, ParquetError> {
    let DataType::Map(entry, sorted) = data_type else {
        unreachable!("schemas/ makes labels a map");
    };
    let DataType::Struct(fields) = entry.data_type() else {
        unreachable!("a map's entries are structs");
    };
    let keys: ArrayRef = Arc::new(StringArray::from_iter_values(labels.keys()));
    let values = Arc::new(StringArray::from_iter_values(labels.values()));
    let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
    let offsets = OffsetBuffer::from_lengths([labels.len()]);
    Ok(Arc::new(MapArray::try_new(
        entry.clone(),
        offsets,
        entries,
        None,
        *sorted,
    )?))
}
