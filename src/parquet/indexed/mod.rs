//! Pages of dictionary indices, for rows that each name an item.
//!
//! The rows are searched for matches once. Each column then maps items to its own dictionary
//! indices, and only the rows that lie in no match (the literal rows) are looked at again. Leaving
//! the search to zstd, column by column, costs 7% to 72%.

mod bitmap;
mod packed;
mod run_boundaries;

use std::cell::{OnceCell, RefCell};

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use self::bitmap::Bitmap;
use self::packed::IndexColumn;
use self::run_boundaries::RunBoundaries;
use super::compress::{Match, find_matches};
use super::dictionary::NULL;
use super::levels::{DefinitionLevels, Lists};
use super::page::{DataPage, PageBuilder};
use crate::cpu::vectorised;

/// The item of each row, and what its columns have in common.
pub struct IndexedRows {
    items: Vec<u32>,
    matched: OnceCell<Matched>,
    /// Finished pages, by the dictionary index of each item and whether the column is optional.
    /// Columns that agree in both share a page, which gains 9%.
    pages: RefCell<Vec<(Vec<u32>, bool, DataPage)>>,
}

struct Matched {
    matches: Vec<Match>,
    /// The rows that are in no match, and their items.
    literal_rows: Vec<u32>,
    literal_items: Vec<u32>,
}

impl Matched {
    fn new(items: &[u32]) -> Self {
        let matches = find_matches(items);
        let starts = [0]
            .into_iter()
            .chain(matches.iter().map(|matched| matched.at + matched.len));
        let ends = matches
            .iter()
            .map(|matched| matched.at)
            .chain([items.len() as u32]);
        let mut literal_rows = Vec::new();
        starts
            .zip(ends)
            .for_each(|(start, end)| literal_rows.extend(start..end));
        Self {
            literal_items: literal_rows
                .iter()
                .map(|&row| items[row as usize])
                .collect(),
            literal_rows,
            matches,
        }
    }
}

impl IndexedRows {
    pub fn new(items: Vec<u32>) -> Self {
        Self {
            items,
            matched: OnceCell::new(),
            pages: RefCell::default(),
        }
    }

    pub(super) fn items(&self) -> &[u32] {
        &self.items
    }

    fn matched(&self) -> &Matched {
        self.matched.get_or_init(|| Matched::new(&self.items))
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
        let page = self.new_page(column, &indices, entries, lists);
        pages.push((indices, optional, page.clone()));
        page
    }

    fn new_page(
        &self,
        column: &ColumnDescriptor,
        indices: &[u32],
        entries: usize,
        lists: Option<&Lists>,
    ) -> DataPage {
        let len = self.items.len();
        let bitmap = indices
            .contains(&NULL)
            .then(|| self.rows_with_values(indices));
        let present = bitmap
            .as_ref()
            .map_or(len, |bitmap| bitmap.rank(len as u32) as usize);
        let definition = match &bitmap {
            None => DefinitionLevels::All(len),
            Some(bitmap) => DefinitionLevels::Bits {
                bitmap: bitmap.bytes(len),
                len,
                present,
            },
        };
        let builder = PageBuilder {
            column,
            definition: &definition,
            lists,
        };
        if entries == 1 {
            return builder.run_page([(0, present)].into_iter(), entries);
        }
        // DuckDB does not read a list's elements in batches of a known size.
        let batched = bitmap.as_ref().filter(|_| lists.is_none());
        let column = IndexColumn {
            items: &self.items,
            matches: &self.matched().matches,
            literal_items: &self.matched().literal_items,
            indices,
            bitmap: bitmap.as_ref(),
            boundaries: &RunBoundaries::new(len as u32, present as u32, batched),
        };
        builder.page_of_sequences(Encoding::RLE_DICTIONARY, |sequences| {
            vectorised(
                #[inline(always)]
                || match entries {
                    ..=0x100 => column.describe::<1>(sequences),
                    0x101..=0x1_0000 => column.describe::<2>(sequences),
                    _ => column.describe::<4>(sequences),
                },
            );
        })
    }

    fn rows_with_values(&self, indices: &[u32]) -> Bitmap {
        let Matched {
            matches,
            literal_rows,
            literal_items,
        } = self.matched();
        let usual = 2 * indices.iter().filter(|&&index| index != NULL).count() >= indices.len();
        let literals = literal_rows.iter().zip(literal_items);
        let unusual = literals.filter(|&(_, &item)| (indices[item as usize] != NULL) != usual);
        vectorised(
            #[inline(always)]
            || {
                Bitmap::new(
                    self.items.len(),
                    usual,
                    unusual.map(|(&row, _)| row),
                    matches,
                )
            },
        )
    }
}
