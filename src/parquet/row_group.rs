//! Chooses each column's encoding, and gathers the chunks of a row group.

use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{Chunk, schema_of};
use super::compress::compressed;
use super::delta::{self, Progression};
use super::delta_runs::DeltaRuns;
use super::dictionary::Dictionary;
use super::indexed::IndexedRows;
use super::levels::{self, DefinitionLevels, Lists};
use super::page::{DataPage, PageBuilder, run_page};
use super::statistics::MinMax;
use super::values::{Cell, Values, only_present};
use crate::schema::Table;

/// Which item each row has.
#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// One row for each item.
    Each,
    /// Each item fills this many rows.
    Runs(&'a [u32]),
    /// Each row names its item, and every item is named.
    Indexed(&'a IndexedRows),
}

/// Some rows of a table, ready to be appended to its file.
pub struct Encoded {
    pub table: Table,
    pub chunks: Vec<Chunk>,
}

/// Every column must be put once. A column that does not fit the table's schema, or has another
/// number of rows, is a fault of the caller's: it panics, and never reaches a file.
pub struct RowGroup {
    table: Table,
    rows: usize,
    chunks: Vec<Option<Chunk>>,
}

/// What is about to be put in a column.
struct Given<'a> {
    physical_type: Type,
    /// Rows or, in a list column, elements.
    len: usize,
    lists: Option<&'a Lists>,
}

impl Given<'_> {
    fn int64(len: usize) -> Self {
        Self {
            physical_type: Type::INT64,
            len,
            lists: None,
        }
    }
}

impl RowGroup {
    pub fn new(table: Table, rows: usize) -> Self {
        Self {
            table,
            rows,
            chunks: (0..schema_of(table).num_columns()).map(|_| None).collect(),
        }
    }

    pub fn put_constant<'a>(&mut self, name: &str, value: impl Cell<'a>) {
        let values = Cell::values([Some(value)].into_iter());
        self.put(name, values, None, Layout::Runs(&[self.rows as u32]), None);
    }

    /// A column of 64-bit integers that count up or stand still. Not listing them gains 7%.
    pub fn put_progressions(&mut self, name: &str, progressions: &[Progression]) {
        let len = progressions.iter().map(|progression| progression.len).sum();
        let (index, column) = self.column(name, Given::int64(len), || false);
        let min_max = MinMax::of_ints(&Vec::from_iter(
            progressions.iter().flat_map(Progression::ends),
        ));
        let builder = PageBuilder {
            column: &column,
            definition: &DefinitionLevels::All(len),
            lists: None,
        };
        let page = builder.page(Encoding::DELTA_BINARY_PACKED, |page| {
            delta::encode_progressions(progressions, len, page);
        });
        self.chunks[index] = Some(Chunk::new(column, self.rows, None, &page, &min_max));
    }

    /// A column of 64-bit integers that rise from run to run, as times do. No value comes twice, so
    /// it is delta-encoded and has no dictionary.
    pub fn put_delta_runs(&mut self, name: &str, runs: DeltaRuns) {
        let definition = runs.definition_levels();
        let (len, present) = definition.counts();
        let (index, column) = self.column(name, Given::int64(len), || present < len);
        let builder = PageBuilder {
            column: &column,
            definition: &definition,
            lists: None,
        };
        let (page, min_max) = if present == 0 {
            (builder.page(Encoding::PLAIN, |_| {}), MinMax::default())
        } else {
            let (min_max, encoding) = (runs.min_max(), Encoding::DELTA_BINARY_PACKED);
            (
                builder.page_of_sequences(encoding, |it| runs.describe(it)),
                min_max,
            )
        };
        self.chunks[index] = Some(Chunk::new(column, self.rows, None, &page, &min_max));
    }

    /// A column of runs whose values are not known yet. Its dictionary holds `placeholders`,
    /// uncompressed, so that `Files::finish` can overwrite them. It has no minimum or maximum.
    pub fn put_placeholders(
        &mut self,
        name: &str,
        placeholders: impl ExactSizeIterator<Item = u64>,
        lengths: &[u32],
    ) {
        let len = Layout::Runs(lengths).rows(placeholders.len());
        let (index, column) = self.column(name, Given::int64(len), || false);
        let values = Cell::values(placeholders.map(Some));
        let (dictionary, indices) = Dictionary::new(&column, &values, false);
        let page = run_page(&column, &indices, lengths, dictionary.len, None);
        self.chunks[index] = Some(Chunk::with_placeholders(
            column,
            self.rows,
            &dictionary,
            &page,
        ));
    }

    /// `values` has one value for each item or, if `classes` gives each item's class, for each class.
    pub(super) fn put(
        &mut self,
        name: &str,
        mut values: Values<'_>,
        classes: Option<&[u32]>,
        layout: Layout<'_>,
        lists: Option<&Lists>,
    ) {
        let len = layout.rows(classes.map_or(values.len(), <[u32]>::len));
        let given = Given {
            physical_type: values.physical_type(),
            len,
            lists,
        };
        let (index, column) = self.column(name, given, || values.has_null());
        // A column of one value is one run, whatever its layout.
        let whole = [len as u32];
        let (classes, layout) = match values.reduce_to_constant() {
            true => (None, Layout::Runs(&whole[..values.len()])),
            false => (classes, layout),
        };
        let chunk = match (&values, layout, classes) {
            (
                Values::Ints {
                    physical_type: Type::BOOLEAN,
                    ints,
                    present,
                },
                ..,
            ) => {
                let of_item = |item: usize| {
                    let value = classes.map_or(item, |classes| classes[item] as usize);
                    present[value].then_some(ints[value] == 1)
                };
                let page = boolean_page(&column, layout.runs(len), of_item, lists);
                let min_max = MinMax::of_ints(&only_present(ints, present));
                Chunk::new(column, self.rows, None, &page, &min_max)
            }
            (Values::Ints { ints, present, .. }, Layout::Each, None) => {
                let ints = only_present(ints, present);
                let builder = PageBuilder {
                    column: &column,
                    definition: &DefinitionLevels::of(present.iter().copied(), ints.len()),
                    lists,
                };
                let page = builder.page(Encoding::DELTA_BINARY_PACKED, |page| {
                    delta::encode(&ints, column.physical_type() == Type::INT32, page);
                });
                Chunk::new(column, self.rows, None, &page, &MinMax::of_ints(&ints))
            }
            _ => self.dictionary_chunk(column, &values, classes, layout, lists),
        };
        self.chunks[index] = Some(chunk);
    }

    pub fn finish(self) -> Encoded {
        let (table, columns) = (self.table, schema_of(self.table).columns());
        let chunks = self.chunks.into_iter().zip(columns).map(|(chunk, column)| {
            chunk.unwrap_or_else(|| panic!("{}: {} was not put", table.name(), column.path()))
        });
        Encoded {
            table,
            chunks: chunks.collect(),
        }
    }

    /// Finds a column, and checks what it is `given`. The fields of a list are named `list.field`.
    fn column(
        &self,
        name: &str,
        given: Given<'_>,
        has_null: impl FnOnce() -> bool,
    ) -> (usize, ColumnDescPtr) {
        let (first, last) = name.split_once('.').unwrap_or((name, name));
        let (table, columns) = (self.table.name(), schema_of(self.table).columns());
        let index = columns
            .iter()
            .position(|column| column.name() == last && column.path().parts()[0] == first);
        let index = index.unwrap_or_else(|| panic!("{table} has no column {name}"));
        let column = &columns[index];
        let (rows, values) = given.lists.map_or((given.len, given.len), Lists::counts);
        assert!(self.chunks[index].is_none(), "{table}.{name} is put twice");
        assert_eq!(
            (given.physical_type, given.lists.is_some()),
            (column.physical_type(), column.max_rep_level() > 0),
            "{table}.{name} is given the wrong type"
        );
        assert_eq!(
            (rows, given.len),
            (self.rows, values),
            "{table}.{name} is given the wrong length"
        );
        assert!(
            column.self_type().is_optional() || !has_null(),
            "{table}.{name} cannot be NULL"
        );
        (index, column.clone())
    }

    fn dictionary_chunk(
        &self,
        column: ColumnDescPtr,
        values: &Values<'_>,
        classes: Option<&[u32]>,
        layout: Layout<'_>,
        lists: Option<&Lists>,
    ) -> Chunk {
        // Integer columns that keep one entry for each item can share a page.
        let duplicates = classes.is_none() && matches!(layout, Layout::Indexed(_));
        let (dictionary, mut indices) = Dictionary::new(&column, values, duplicates);
        if let Some(classes) = classes {
            indices = classes
                .iter()
                .map(|&class| indices[class as usize])
                .collect();
        }
        let page = match layout {
            Layout::Indexed(indexed) => indexed.page(&column, indices, dictionary.len, lists),
            Layout::Runs(lengths) => run_page(&column, &indices, lengths, dictionary.len, lists),
            Layout::Each => {
                let (indices, lengths) = runs_of(&indices);
                run_page(&column, &indices, &lengths, dictionary.len, lists)
            }
        };
        let framed = (dictionary.len > 0).then(|| (&dictionary, compressed(&dictionary.bytes)));
        Chunk::new(column, self.rows, framed, &page, &dictionary.min_max)
    }
}

impl<'a> Layout<'a> {
    /// The number of rows that so many `items` make.
    fn rows(self, items: usize) -> usize {
        match self {
            Self::Each => items,
            Self::Runs(lengths) => {
                assert_eq!(lengths.len(), items, "each item needs a length");
                lengths.iter().map(|&length| length as usize).sum()
            }
            Self::Indexed(indexed) => indexed.items().len(),
        }
    }

    /// The item and length of each run of rows.
    fn runs(self, rows: usize) -> Box<dyn Iterator<Item = (usize, usize)> + 'a> {
        match self {
            Self::Each => Box::new((0..rows).map(|item| (item, 1))),
            Self::Runs(lengths) => Box::new(lengths.iter().map(|&rows| rows as usize).enumerate()),
            Self::Indexed(indexed) => {
                Box::new(indexed.items().iter().map(|&item| (item as usize, 1)))
            }
        }
    }
}

/// The value and length of each run of equal neighbours.
pub fn runs_of(values: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let runs = values.chunk_by(|a, b| a == b);
    runs.map(|run| (run[0], run.len() as u32)).unzip()
}

/// PLAIN booleans take a bit each.
fn boolean_page(
    column: &ColumnDescPtr,
    runs: impl Iterator<Item = (usize, usize)>,
    of_item: impl Fn(usize) -> Option<bool>,
    lists: Option<&Lists>,
) -> DataPage {
    let runs = Vec::from_iter(runs.map(|(item, rows)| (of_item(item), rows)));
    let bits = levels::bitmap(
        runs.iter()
            .filter_map(|&(value, rows)| Some((value?, rows))),
    );
    let builder = PageBuilder {
        column,
        definition: &DefinitionLevels::of_runs(
            runs.iter().map(|&(value, rows)| (value.is_some(), rows)),
        ),
        lists,
    };
    builder.page(Encoding::PLAIN, |page| page.extend_from_slice(&bits))
}
