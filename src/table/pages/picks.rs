//! Pages of dictionary codes, for rows that each name an item.
//!
//! Codes take whole bytes: a loop then repeats at byte boundaries, where zstd finds it.

use std::cell::RefCell;

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use super::cell::NULL;
use super::chunk::DataPage;
use super::levels::{Lists, Presence, put_packed_header};

const WORD_ROWS: usize = 64;

pub struct Picks {
    items: Vec<u32>,
    /// Columns whose items have the same codes, and that are alike in being optional, share a page.
    pages: RefCell<Vec<(Vec<u32>, bool, DataPage)>>,
}

impl Picks {
    pub fn new(items: Vec<u32>) -> Self {
        Self {
            items,
            pages: RefCell::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn items(&self) -> impl Iterator<Item = usize> {
        self.items.iter().map(|&item| item as usize)
    }

    /// `codes` gives each item's place among that many dictionary `entries`.
    pub(super) fn page(
        &self,
        column: &ColumnDescriptor,
        codes: Vec<u32>,
        entries: usize,
        lists: Option<&Lists>,
    ) -> DataPage {
        let optional = column.self_type().is_optional();
        let mut pages = self.pages.borrow_mut();
        if let Some((.., page)) = pages
            .iter()
            .find(|known| known.1 == optional && known.0 == codes)
        {
            return page.clone();
        }
        // The highest code of each width is kept for NULL.
        let page = match entries {
            ..0xff => self.gather::<1>(column, &codes, lists),
            ..0xffff => self.gather::<2>(column, &codes, lists),
            _ => self.gather::<4>(column, &codes, lists),
        };
        pages.push((codes, optional, page.clone()));
        page
    }

    fn gather<const N: usize>(
        &self,
        column: &ColumnDescriptor,
        codes: &[u32],
        lists: Option<&Lists>,
    ) -> DataPage {
        let table: Vec<[u8; N]> = codes
            .iter()
            .map(|code| std::array::from_fn(|i| code.to_le_bytes()[i]))
            .collect();
        let (mut values, presence) = if codes.contains(&NULL) {
            self.gather_present(&table)
        } else {
            (
                self.items().map(|item| table[item]).collect(),
                Presence::All(self.len()),
            )
        };
        values.resize(values.len().next_multiple_of(8), [0; N]);
        DataPage::new(column, &presence, lists, Encoding::RLE_DICTIONARY, |page| {
            page.push(8 * N as u8);
            put_packed_header(page, values.len() / 8);
            page.extend_from_slice(values.as_flattened());
        })
    }

    fn gather_present<const N: usize>(&self, table: &[[u8; N]]) -> (Vec<[u8; N]>, Presence) {
        let mut values = Vec::with_capacity(self.len() + 8);
        let mut bitmap = Vec::with_capacity(self.len() / 8 + 8);
        for items in self.items.chunks(WORD_ROWS) {
            let start = values.len();
            values.extend(items.iter().map(|&item| table[item as usize]));
            let word = &mut values[start..];
            let mut bits = u64::MAX;
            if word
                .iter()
                .fold(false, |any, code| any | (*code == [0xff; N]))
            {
                let mut kept = 0;
                for index in 0..word.len() {
                    let present = word[index] != [0xff; N];
                    word[kept] = word[index];
                    kept += usize::from(present);
                    bits ^= u64::from(!present) << index;
                }
                values.truncate(start + kept);
            }
            bitmap.extend(bits.to_le_bytes());
        }
        bitmap.truncate(self.len().div_ceil(8));
        let present = values.len();
        (
            values,
            Presence::Bits {
                bitmap,
                len: self.len(),
                present,
            },
        )
    }
}
