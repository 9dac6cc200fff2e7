//! A file whose footer has been read, and the scan of its rows.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
    RowGroupMetaData,
};

use super::batch::{Column, Values};
use super::damage::{decode, no_column};
use super::leaf::Leaf;
use super::pages::Pages;
use super::whole::Group;
use crate::error::{Error, Result};
use crate::schema::{FORMAT_VERSION, FORMAT_VERSION_KEY, Table};

const BATCH_ROWS: usize = 2048;
/// Up to this size a file is read in one call, and not with several for each page.
const SMALL_FILE_BYTES: u64 = 256 << 10;

pub struct TableFile<'a> {
    /// What messages call it.
    pub(super) name: &'a Path,
    pub(super) table: Table,
    pub(super) content: Content,
    pub(super) footer: ParquetMetaData,
}

pub(super) enum Content {
    Read(Arc<Bytes>),
    Open(Arc<File>),
}

/// Where a column is among the file's leaves.
struct Place<'f> {
    field: &'f Field,
    /// One, or one for each field of a list's elements. None if the file lacks the column.
    leaves: Vec<usize>,
    /// For a list, the lowest definition level that stands for an element.
    element_level: Option<i16>,
}

impl<'a> TableFile<'a> {
    pub fn open(table: Table, mut file: File, size: u64, name: &'a Path) -> Result<Self> {
        if size > SMALL_FILE_BYTES {
            return Self::new(table, Content::Open(file.into()), name);
        }
        let mut bytes = vec![0; size as usize];
        decode(name, || file.read_exact(&mut bytes))?;
        Self::parse(table, bytes.into(), name)
    }

    pub fn parse(table: Table, bytes: Bytes, name: &'a Path) -> Result<Self> {
        Self::new(table, Content::Read(bytes.into()), name)
    }

    fn new(table: Table, content: Content, name: &'a Path) -> Result<Self> {
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
        let footer = decode(name, || match &content {
            Content::Read(bytes) => reader.parse_and_finish(&**bytes),
            Content::Open(file) => reader.parse_and_finish(&**file),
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
        let pairs = self.footer.file_metadata().key_value_metadata();
        pairs?.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    /// Its format version, if that is one which this build does not know.
    pub fn unknown_version(&self) -> Option<&str> {
        (self.metadata(FORMAT_VERSION_KEY)).filter(|version| !is_known_version(version))
    }

    pub(super) fn check_version(&self) -> Result<()> {
        let Some(version) = self.unknown_version() else {
            return Ok(());
        };
        let message = format!(
            "has dataset format version {}, and this etm2parquet reads up to version \
             {FORMAT_VERSION}. Upgrade etm2parquet",
            version.escape_debug()
        );
        Err(Error::input(self.name, message))
    }

    /// Whether it has the columns that its table has today.
    pub fn is_current(&self) -> bool {
        let (own, schema) = (
            self.footer.file_metadata().schema().get_fields(),
            self.table.schema(),
        );
        (own.iter().map(|column| column.name()))
            .eq(schema.fields().iter().map(|field| field.name()))
    }

    pub fn row_groups(&self) -> usize {
        self.footer.num_row_groups()
    }

    /// Visits batches of rows, each with its length. Their columns are `fields`, which are some of
    /// the table's. A nullable column that the file lacks is NULL.
    pub fn scan(
        &self,
        fields: &[FieldRef],
        visit: &mut dyn FnMut(&[Column<'_>], usize) -> Result<()>,
    ) -> Result<()> {
        self.scan_row_groups(0..self.row_groups(), fields, visit)
    }

    /// The same, for some of its row groups.
    pub fn scan_row_groups(
        &self,
        groups: Range<usize>,
        fields: &[FieldRef],
        visit: &mut dyn FnMut(&[Column<'_>], usize) -> Result<()>,
    ) -> Result<()> {
        self.check_version()?;
        let place = |field| {
            self.place(field)
                .ok_or_else(|| no_column(self.name, field.name()))
        };
        let places = fields
            .iter()
            .map(|field| place(field))
            .collect::<Result<Vec<_>>>()?;
        for group in self.footer.row_groups().get(groups).unwrap_or_default() {
            let mut left = decode(self.name, || usize::try_from(group.num_rows()))?;
            let mut chunks = places.iter().flat_map(|place| &place.leaves);
            if left > 0 && chunks.all(|&index| Group::is_small(group.column(index), left)) {
                Group::with_last(|last| self.scan_whole(group, &places, last, visit))?;
                continue;
            }
            let mut leaves: Vec<Vec<Leaf>> = decode(self.name, || {
                places
                    .iter()
                    .map(|place| self.leaves(group, place, left))
                    .collect::<Result<_, _>>()
            })?;
            while left > 0 {
                let rows = left.min(BATCH_ROWS);
                decode(self.name, || {
                    leaves
                        .iter_mut()
                        .flatten()
                        .try_for_each(|leaf| leaf.advance(rows))
                })?;
                visit(
                    &Vec::from_iter(
                        places
                            .iter()
                            .zip(&leaves)
                            .map(|(place, leaves)| place.column(leaves)),
                    ),
                    rows,
                )?;
                left -= rows;
            }
        }
        Ok(())
    }

    /// Visits a small group's rows as one batch.
    fn scan_whole(
        &self,
        group: &RowGroupMetaData,
        places: &[Place<'_>],
        last: &mut Group,
        visit: &mut dyn FnMut(&[Column<'_>], usize) -> Result<()>,
    ) -> Result<()> {
        let rows = group.num_rows() as usize;
        let chunks = places.iter().flat_map(|place| {
            (place.leaves.iter()).map(|&index| (group.column(index), place.element_level))
        });
        decode(self.name, || {
            chunks
                .enumerate()
                .try_for_each(|(index, chunk)| match &self.content {
                    Content::Read(bytes) => last.decode(index, bytes, chunk, rows),
                    Content::Open(file) => last.decode(index, file, chunk, rows),
                })
        })?;
        let mut rest = &last.leaves[..];
        let columns = places.iter().map(|place| {
            let own;
            (own, rest) = rest.split_at(place.leaves.len());
            place.column(own)
        });
        visit(&Vec::from_iter(columns), rows)
    }

    /// `None` if the file has no such column of the right type, and it cannot be NULL.
    fn place<'f>(&self, field: &'f Field) -> Option<Place<'f>> {
        let schema = self.footer.file_metadata().schema_descr();
        let mut roots = schema.root_schema().get_fields().iter();
        let Some(root) = roots.find(|root| root.name() == field.name()) else {
            let (leaves, element_level) = (Vec::new(), None);
            return field.is_nullable().then_some(Place {
                field,
                leaves,
                element_level,
            });
        };
        let inner = inner_fields(field);
        let leaf = |leaf: &Field| {
            schema.columns().iter().position(|column| {
                Some(column.physical_type()) == physical(leaf.data_type())
                    && column.max_rep_level() == i16::from(inner.is_some())
                    && column.name() == leaf.name()
                    && column.path().parts()[0] == *field.name()
            })
        };
        Some(Place {
            field,
            leaves: match inner {
                Some(inner) => inner
                    .iter()
                    .map(|field| leaf(field))
                    .collect::<Option<_>>()?,
                None => vec![leaf(field)?],
            },
            element_level: inner.map(|_| 1 + i16::from(root.is_optional())),
        })
    }

    fn leaves(
        &self,
        group: &RowGroupMetaData,
        place: &Place<'_>,
        rows: usize,
    ) -> Result<Vec<Leaf>, ParquetError> {
        let leaf = |&index: &usize| {
            let chunk = group.column(index);
            let pages = match &self.content {
                Content::Read(bytes) => Pages::read(bytes.clone(), chunk, rows),
                Content::Open(file) => Pages::read(file.clone(), chunk, rows),
            };
            Leaf::new(chunk.column_descr_ptr(), place.element_level, pages?)
        };
        place.leaves.iter().map(leaf).collect()
    }
}

impl<'f> Place<'f> {
    fn column(&self, leaves: &'f [Leaf]) -> Column<'f> {
        let column = |(field, leaf): (&'f FieldRef, &'f Leaf)| Column {
            name: field.name(),
            values: leaf.values(),
        };
        let values = match (leaves.first(), inner_fields(self.field)) {
            (None, _) => Values::Absent,
            (Some(leaf), None) => leaf.values(),
            (Some(leaf), Some(inner)) => Values::List {
                offsets: &leaf.offsets,
                fields: inner.iter().zip(leaves).map(column).collect(),
            },
        };
        Column {
            name: self.field.name(),
            values,
        }
    }
}

/// The fields of a list's elements, or of a map's entries.
fn inner_fields(field: &Field) -> Option<&Fields> {
    match field.data_type() {
        DataType::List(element) | DataType::Map(element, _) => match element.data_type() {
            DataType::Struct(fields) => Some(fields),
            _ => None,
        },
        _ => None,
    }
}

fn physical(data_type: &DataType) -> Option<Physical> {
    match data_type {
        DataType::Boolean => Some(Physical::BOOLEAN),
        DataType::Int8 | DataType::Int32 => Some(Physical::INT32),
        DataType::Int64 | DataType::Timestamp(..) => Some(Physical::INT64),
        DataType::Utf8 => Some(Physical::BYTE_ARRAY),
        _ => None,
    }
}

/// These columns of the table's schema, in this order.
pub fn projection(table: Table, columns: &[&str]) -> Vec<FieldRef> {
    let schema = table.schema();
    let field = |name: &&str| match schema.fields().find(name) {
        Some((_, field)) => field.clone(),
        None => unreachable!("{} has no column {name}", table.name()),
    };
    columns.iter().map(field).collect()
}

pub fn is_known_version(version: &str) -> bool {
    (version.parse()).is_ok_and(|version: u32| version <= FORMAT_VERSION)
}
