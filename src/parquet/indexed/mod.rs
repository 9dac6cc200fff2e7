//! Pages of dictionary indices, for rows that each name an item.
//!
//! The rows are searched for matches once. Each column then maps items to its own dictionary
//! indices, and only the rows that lie in no match (the literal rows) are looked at again.

mod bitmap;
mod index_vec;
mod packed;
mod run_boundaries;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use self::bitmap::Bitmap;
pub use self::index_vec::IndexVec;
use self::packed::IndexColumn;
use self::run_boundaries::RunBoundaries;
use super::compress::{Frame, Match, Sequences, find_matches};
use super::dictionary::NULL;
use super::levels::{DefinitionLevels, Lists};
use super::page::{DataPage, PageBuilder, run_page};
use crate::cpu::vectorised;

/// Where only one row in this many differs from the rest, a page is written as runs.
const FEW_ROWS: usize = 256;

/// The item of each row, and what its columns have in common.
pub struct IndexedRows {
    items: IndexVec,
    matched: OnceCell<Matched>,
    /// Bitmaps of rows, by which items have their bit set.
    bitmaps: RefCell<Vec<(Vec<bool>, Rc<Bitmap>)>>,
    /// Finished pages, by the dictionary index of each item and whether the column is optional.
    pages: RefCell<Vec<(Vec<u32>, bool, DataPage)>>,
    /// The compressed values of pages without NULLs, which optional and required columns share.
    values: RefCell<Vec<(Vec<u32>, Frame)>>,
}

struct Matched {
    matches: Vec<Match>,
    /// The rows that are in no match, and their items.
    literal_rows: Vec<u32>,
    literal_items: Vec<u32>,
}

impl IndexedRows {
    pub fn new(items: IndexVec) -> Self {
        Self {
            items,
            matched: OnceCell::new(),
            bitmaps: RefCell::default(),
            pages: RefCell::default(),
            values: RefCell::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn items(&self) -> impl Iterator<Item = usize> {
        (0..self.len() as u32).map(|row| self.items.get(row) as usize)
    }

    fn matched(&self) -> &Matched {
        self.matched.get_or_init(|| {
            let matches = match &self.items {
                IndexVec::Narrow(items) => find_matches(items),
                IndexVec::Wide(items) => find_matches(items),
            };
            let starts = [0]
                .into_iter()
                .chain(matches.iter().map(|matched| matched.at + matched.len));
            let ends = matches
                .iter()
                .map(|matched| matched.at)
                .chain([self.len() as u32]);
            let mut literal_rows = Vec::new();
            starts
                .zip(ends)
                .for_each(|(start, end)| literal_rows.extend(start..end));
            let literal_items = literal_rows
                .iter()
                .map(|&row| self.items.get(row))
                .collect();
            Matched {
                matches,
                literal_rows,
                literal_items,
            }
        })
    }

    /// `indices` gives each item's index in a dictionary of that many `entries`.
    pub(super) fn page(
        &self,
        column: &ColumnDescriptor,
        indices: Vec<u32>,
        entries: usize,
        lists: Option<&Lists>,
    ) -> DataPage {
        debug_assert!(
            indices
                .iter()
                .all(|&index| index == NULL || (index as usize) < entries)
        );
        let optional = column.self_type().is_optional();
        let mut pages = self.pages.borrow_mut();
        if let Some((.., page)) = pages
            .iter()
            .find(|known| known.1 == optional && known.0 == indices)
        {
            return page.clone();
        }
        let page = match self.few_runs(&indices) {
            Some((indices, lengths)) => run_page(column, &indices, &lengths, entries, lists),
            None => self.varied_page(column, &indices, entries, lists),
        };
        pages.push((indices, optional, page.clone()));
        page
    }

    /// The index and length of each run of rows, if nearly all rows have the same index.
    fn few_runs(&self, indices: &[u32]) -> Option<(Vec<u32>, Vec<u32>)> {
        const SAMPLES: usize = 32;
        let index = |row: usize| indices[self.items.get(row as u32) as usize];
        let mut seen: [_; SAMPLES] =
            std::array::from_fn(|sample| index(sample * self.len() / SAMPLES));
        seen.sort_unstable();
        let usual = Some(seen[1]).filter(|&usual| usual == seen[SAMPLES - 2])?;
        let others = self.bitmap(indices, usual);
        (others.rank(self.len() as u32) as usize <= self.len() / FEW_ROWS).then(|| {
            let (mut runs, mut next) = (Vec::new(), 0);
            for row in others.set_rows(self.len()) {
                runs.extend([(usual, (row - next) as u32), (index(row), 1)]);
                next = row + 1;
            }
            runs.push((usual, (self.len() - next) as u32));
            runs.into_iter().filter(|(_, rows)| *rows > 0).unzip()
        })
    }

    /// A page whose rows differ too often for runs.
    fn varied_page(
        &self,
        column: &ColumnDescriptor,
        indices: &[u32],
        entries: usize,
        lists: Option<&Lists>,
    ) -> DataPage {
        let bitmap = indices.contains(&NULL).then(|| self.bitmap(indices, NULL));
        let present = bitmap
            .as_ref()
            .map_or(self.len(), |bitmap| bitmap.rank(self.len() as u32) as usize);
        let definition = match &bitmap {
            None => DefinitionLevels::All(self.len()),
            Some(bitmap) => DefinitionLevels::Bits {
                bitmap: bitmap.bytes(self.len()),
                len: self.len(),
                present,
            },
        };
        let levels = PageBuilder {
            column,
            definition: &definition,
            lists,
        };
        match bitmap.as_deref() {
            Some(_) if entries == 1 => levels.run_page([(0, present)].into_iter(), entries),
            bitmap => self.packed_page(levels, indices, entries, bitmap, present),
        }
    }

    /// A bit for each row, set if its dictionary index is not `clear`.
    fn bitmap(&self, indices: &[u32], clear: u32) -> Rc<Bitmap> {
        let set: Vec<_> = indices.iter().map(|&index| index != clear).collect();
        let mut bitmaps = self.bitmaps.borrow_mut();
        if let Some((_, bitmap)) = bitmaps.iter().find(|(known, _)| *known == set) {
            return bitmap.clone();
        }
        let Matched {
            matches,
            literal_rows,
            literal_items,
        } = self.matched();
        let usual = 2 * set.iter().filter(|&&set| set).count() >= set.len();
        let literals = literal_rows.iter().zip(literal_items);
        let unusual = literals.filter(|&(_, &item)| set[item as usize] != usual);
        let bitmap = Rc::new(vectorised(
            #[inline(always)]
            || Bitmap::new(self.len(), usual, unusual.map(|(&row, _)| row), matches),
        ));
        bitmaps.push((set, bitmap.clone()));
        bitmap
    }

    fn packed_page(
        &self,
        levels: PageBuilder<'_>,
        indices: &[u32],
        entries: usize,
        bitmap: Option<&Bitmap>,
        present: usize,
    ) -> DataPage {
        let Matched {
            matches,
            literal_items,
            ..
        } = self.matched();
        // A list's elements are not read in batches of a known size.
        let boundaries = RunBoundaries::new(
            self.len() as u32,
            present as u32,
            bitmap.filter(|_| levels.lists.is_none()),
        );
        let column = IndexColumn {
            items: &self.items,
            matches,
            literal_items,
            indices,
            bitmap,
            boundaries: &boundaries,
        };
        let values_of = |sequences: &mut Sequences| {
            vectorised(
                #[inline(always)]
                || match entries {
                    ..=0x100 => column.describe::<1>(sequences),
                    0x101..=0x1_0000 => column.describe::<2>(sequences),
                    _ => column.describe::<4>(sequences),
                },
            );
        };
        if bitmap.is_some() || levels.lists.is_some() {
            return levels.page_of_sequences(Encoding::RLE_DICTIONARY, values_of);
        }
        let mut values = self.values.borrow_mut();
        let known = (values.iter().position(|known| known.0 == indices)).unwrap_or_else(|| {
            values.push((indices.to_vec(), Sequences::compress(values_of)));
            values.len() - 1
        });
        levels.page_of_frame(Encoding::RLE_DICTIONARY, &values[known].1)
    }
}
