//! Writes Parquet pages straight from the compact forms that rows already have.
//!
//! The `parquet` crate's Arrow writer looks at every value of every column, which alone would
//! take several times as long as decoding. Here a value is looked at once for each run or
//! dictionary entry. Each column chunk has one data page, compressed with zstd.

mod bitmap;
mod cell;
mod chunk;
mod compress;
mod delta;
mod levels;
mod numbers;
mod packed;
mod picks;
mod repeats;
mod seams;
mod sketch;
#[cfg(test)]
mod tests;

use std::hash::Hash;

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescPtr;

use crate::schema::Table;
pub use cell::Cell;
use cell::{Dictionary, Values, number_by_first_use, only_present};
pub use chunk::{Chunk, schema_of};
use chunk::{DataPage, Extremes, Levels, run_page};
use compress::compressed;
pub use compress::stored;
pub use delta::Ramp;
pub use levels::Lists;
use levels::Presence;
pub use numbers::Numbers;
pub use picks::Picks;
use sketch::Sketch;

/// In this many integers zstd would find a short match for each, at three times the cost of
/// coding their bytes alone.
const MANY_ENTRIES: usize = 8192;

/// How a column's rows come from a list of items.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    /// One row for each item.
    Each,
    /// Each item fills this many rows.
    Runs(&'a [u32]),
    /// Each row names its item, and every item is named.
    Picked(&'a Picks),
}

/// Some rows of a table, ready to be appended to its file.
pub struct Encoded {
    pub table: Table,
    pub chunks: Vec<Chunk>,
}

pub struct RowGroup {
    table: Table,
    rows: usize,
    chunks: Vec<Option<Chunk>>,
    /// With their frames. Where code runs at its binary's addresses, two columns have the same.
    large_dictionaries: Vec<(Vec<u8>, Bytes)>,
}

/// Puts the columns that come from one list of items.
pub struct Columns<'g, 'a, T> {
    group: &'g mut RowGroup,
    items: &'a [T],
    shape: Shape<'a>,
    lists: Option<&'a Lists>,
}

impl RowGroup {
    pub fn new(table: Table, rows: usize) -> Self {
        Self {
            table,
            rows,
            chunks: (0..schema_of(table).num_columns()).map(|_| None).collect(),
            large_dictionaries: Vec::new(),
        }
    }

    pub fn columns<'g, 'a, T>(
        &'g mut self,
        items: &'a [T],
        shape: Shape<'a>,
    ) -> Columns<'g, 'a, T> {
        Columns {
            group: self,
            items,
            shape,
            lists: None,
        }
    }

    /// The same for the fields of a list column, whose elements the items make up.
    pub fn elements<'g, 'a, T>(
        &'g mut self,
        items: &'a [T],
        shape: Shape<'a>,
        lists: &'a Lists,
    ) -> Columns<'g, 'a, T> {
        Columns {
            group: self,
            items,
            shape,
            lists: Some(lists),
        }
    }

    pub fn put_constant<'a>(&mut self, name: &str, value: impl Cell<'a>) {
        self.put(
            name,
            Cell::values([Some(value)].into_iter()),
            None,
            Shape::Runs(&[self.rows as u32]),
            None,
        );
    }

    /// A column of integers that count up or stand still.
    pub fn put_ramps(&mut self, name: &str, ramps: &[Ramp]) {
        let (index, column) = self.column(name);
        let extremes = Extremes::of_ints(&ramps.iter().flat_map(Ramp::ends).collect::<Vec<_>>());
        let page = Levels {
            column: &column,
            presence: &Presence::All(self.rows),
            lists: None,
        }
        .page(Encoding::DELTA_BINARY_PACKED, |page| {
            delta::encode_ramps(ramps, self.rows, page);
        });
        self.chunks[index] = Some(Chunk::new(column, self.rows, None, &page, &extremes));
    }

    /// A column of 64-bit integers that stand still and step up, as times do. No value comes twice,
    /// so a dictionary would only cost.
    pub fn put_steps(
        &mut self,
        name: &str,
        values: impl Iterator<Item = Option<u64>> + Clone,
        lengths: &[u32],
    ) {
        let (index, column) = self.column(name);
        let runs = values.zip(lengths.iter().map(|&length| length as usize));
        let presence = Presence::of_runs(runs.clone().map(|(value, rows)| (value.is_some(), rows)));
        let runs = runs.filter_map(|(value, rows)| Some((value?.cast_signed(), rows)));
        let widen =
            |[least, greatest]: [i64; 2], (value, _)| [least.min(value), greatest.max(value)];
        let (ends, (_, present)) = (
            runs.clone().fold([i64::MAX, i64::MIN], widen),
            presence.counts(),
        );
        let levels = Levels {
            column: &column,
            presence: &presence,
            lists: None,
        };
        let (page, extremes) = match present {
            0 => (levels.page(Encoding::PLAIN, |_| {}), Extremes::default()),
            _ => (
                levels.sketched(Encoding::DELTA_BINARY_PACKED, |sketch| {
                    delta::sketch_runs(runs, present, sketch)
                }),
                Extremes::of_ints(&ends),
            ),
        };
        self.chunks[index] = Some(Chunk::new(column, self.rows, None, &page, &extremes));
    }

    /// A column of runs whose values are stand-ins, to be overwritten in the finished file. They
    /// are stored uncompressed, and give no statistics.
    pub fn put_stand_ins(
        &mut self,
        name: &str,
        stand_ins: impl ExactSizeIterator<Item = u64>,
        lengths: &[u32],
    ) {
        let (index, column) = self.column(name);
        let (dictionary, codes) =
            Dictionary::new(&column, &Cell::values(stand_ins.map(Some)), false);
        let page = run_page(&column, &codes, lengths, dictionary.len, None);
        self.chunks[index] = Some(Chunk::with_stand_ins(column, self.rows, &dictionary, &page));
    }

    pub fn finish(self) -> Encoded {
        let chunks = self
            .chunks
            .into_iter()
            .map(|chunk| chunk.expect("every column is put"));
        Encoded {
            table: self.table,
            chunks: chunks.collect(),
        }
    }

    /// The fields of a list are named `list.field`.
    fn column(&self, name: &str) -> (usize, ColumnDescPtr) {
        let (first, last) = name.split_once('.').unwrap_or((name, name));
        let columns = schema_of(self.table).columns();
        let index = columns
            .iter()
            .position(|column| column.name() == last && column.path().parts()[0] == first);
        let index =
            index.unwrap_or_else(|| unreachable!("{} has no column {name}", self.table.name()));
        (index, columns[index].clone())
    }
}

impl<'a, T> Columns<'_, 'a, T> {
    pub fn put<C: Cell<'a>>(&mut self, name: &str, cell: impl Fn(&'a T) -> C) -> &mut Self {
        let values = C::values(self.items.iter().map(|item| Some(cell(item))));
        self.group.put(name, values, None, self.shape, self.lists);
        self
    }

    /// Sorts the items into classes, for columns that depend on nothing but `key`.
    pub fn classes<K: Copy + Eq + Hash>(&self, key: impl Fn(&'a T) -> K) -> Classes<K> {
        let (keys, of_item) = number_by_first_use(self.items.iter().map(|item| Some(key(item))));
        let Shape::Each = self.shape else {
            return Classes {
                keys,
                of_item,
                lengths: None,
            };
        };
        let (of_item, lengths) = runs_of(&of_item);
        Classes {
            keys,
            of_item,
            lengths: Some(lengths),
        }
    }

    /// The same as `put`, asking for one value for each class.
    pub fn put_by_class<K, C: Cell<'a>>(
        &mut self,
        name: &str,
        classes: &Classes<K>,
        cell: impl Fn(&K) -> C,
    ) -> &mut Self {
        let values = C::values(classes.keys.iter().map(|key| Some(cell(key))));
        let shape = classes.lengths.as_deref().map_or(self.shape, Shape::Runs);
        self.group
            .put(name, values, Some(&classes.of_item), shape, self.lists);
        self
    }
}

pub struct Classes<K> {
    keys: Vec<K>,
    of_item: Vec<u32>,
    /// Where each item was a row, neighbours of one class are now one item of this many rows.
    lengths: Option<Vec<u32>>,
}

/// Each run's number and length.
fn runs_of(numbers: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let runs = numbers.chunk_by(|a, b| a == b);
    runs.map(|run| (run[0], run.len() as u32)).unzip()
}

impl RowGroup {
    /// With `classes`, which gives each item's, there is a value for each class and not each item.
    fn put(
        &mut self,
        name: &str,
        mut values: Values<'_>,
        classes: Option<&[u32]>,
        shape: Shape<'_>,
        lists: Option<&Lists>,
    ) {
        let (index, column) = self.column(name);
        let total = match shape {
            Shape::Each => classes.map_or(values.len(), <[u32]>::len),
            Shape::Runs(lengths) => lengths.iter().map(|&length| length as usize).sum(),
            Shape::Picked(picks) => picks.len(),
        };
        let whole = [total as u32];
        let (classes, shape) = match values.reduce_to_constant() {
            true => (None, Shape::Runs(&whole[..values.len()])),
            false => (classes, shape),
        };
        let (dictionary, page, extremes) = match (&values, shape, classes) {
            (Values::Ints { ints, .. }, ..) if column.physical_type() == Type::BOOLEAN => (
                None,
                flag_page(&column, ints, shape, total, lists),
                Extremes::of_ints(ints),
            ),
            (Values::Ints { ints, present }, Shape::Each, None) => {
                let ints = only_present(ints, present);
                let presence = Presence::of(present.iter().copied(), ints.len());
                let put = |page: &mut _| {
                    delta::encode(&ints, column.physical_type() == Type::INT32, page)
                };
                let page = Levels {
                    column: &column,
                    presence: &presence,
                    lists,
                }
                .page(Encoding::DELTA_BINARY_PACKED, put);
                (None, page, Extremes::of_ints(&ints))
            }
            _ => {
                // Integer columns that keep one entry for each item can share a page.
                let duplicates = classes.is_none() && matches!(shape, Shape::Picked(_));
                let (dictionary, mut codes) = Dictionary::new(&column, &values, duplicates);
                if let Some(classes) = classes {
                    codes = classes.iter().map(|&class| codes[class as usize]).collect();
                }
                let page = match shape {
                    Shape::Picked(picks) => picks.page(&column, codes, dictionary.len, lists),
                    Shape::Runs(lengths) => {
                        run_page(&column, &codes, lengths, dictionary.len, lists)
                    }
                    Shape::Each => {
                        let (codes, lengths) = runs_of(&codes);
                        run_page(&column, &codes, &lengths, dictionary.len, lists)
                    }
                };
                let extremes = dictionary.extremes;
                (
                    Some(dictionary).filter(|dictionary| dictionary.len > 0),
                    page,
                    extremes,
                )
            }
        };
        let dictionary = dictionary
            .as_ref()
            .map(|dictionary| (dictionary, self.compress(&column, dictionary)));
        self.chunks[index] = Some(Chunk::new(column, self.rows, dictionary, &page, &extremes));
    }

    fn compress(&mut self, column: &ColumnDescPtr, dictionary: &Dictionary<'_>) -> Bytes {
        let Dictionary { bytes, len, .. } = dictionary;
        if *len < MANY_ENTRIES || column.physical_type() == Type::BYTE_ARRAY {
            return compressed(bytes);
        }
        if let Some((_, frame)) = self
            .large_dictionaries
            .iter()
            .find(|known| known.0 == *bytes)
        {
            return frame.clone();
        }
        let (frame, _) = Sketch::compress(|sketch| sketch.literal(bytes));
        self.large_dictionaries.push((bytes.clone(), frame.clone()));
        frame
    }
}

/// No table has a boolean that can be NULL.
fn flag_page(
    column: &ColumnDescPtr,
    values: &[i64],
    shape: Shape<'_>,
    total: usize,
    lists: Option<&Lists>,
) -> DataPage {
    let is_set = |item: usize| values[item] == 1;
    let bits = match shape {
        Shape::Each => levels::bitmap((0..total).map(|item| (is_set(item), 1))),
        Shape::Runs(lengths) => levels::bitmap(
            lengths
                .iter()
                .enumerate()
                .map(|(item, &rows)| (is_set(item), rows as usize)),
        ),
        Shape::Picked(picks) => levels::bitmap(picks.items().map(|item| (is_set(item), 1))),
    };
    Levels {
        column,
        presence: &Presence::All(total),
        lists,
    }
    .page(Encoding::PLAIN, |page| page.extend_from_slice(&bits))
}
