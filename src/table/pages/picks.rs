//! Pages of dictionary codes, for rows that each name an item.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use super::bitmap::Bitmap;
use super::cell::NULL;
use super::chunk::{DataPage, Levels};
use super::levels::{Lists, Presence};
use super::numbers::Numbers;
use super::packed::Coded;
use super::repeats::{self, Repeat};
use super::seams::Seams;
use crate::cpu::vectorised;

/// Where only one row in this many has a value, they are written one by one.
const FEW_ROWS: usize = 256;

pub struct Picks {
    items: Numbers,
    parsed: OnceCell<Parsed>,
    /// By which items are present.
    bitmaps: RefCell<Vec<(Vec<bool>, Rc<Bitmap>)>>,
    /// Columns whose items have the same codes, and that are alike in being optional, share a page.
    pages: RefCell<Vec<(Vec<u32>, bool, DataPage)>>,
}

struct Parsed {
    repeats: Vec<Repeat>,
    /// The rows that are in no repeat, and their items.
    literal_rows: Vec<u32>,
    literal_items: Vec<u32>,
}

impl Picks {
    pub fn new(items: Numbers) -> Self {
        Self {
            items,
            parsed: OnceCell::new(),
            bitmaps: RefCell::default(),
            pages: RefCell::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn items(&self) -> impl Iterator<Item = usize> {
        (0..self.len() as u32).map(|row| self.items.get(row) as usize)
    }

    fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(|| {
            let repeats = match &self.items {
                Numbers::Narrow(items) => repeats::find(items),
                Numbers::Wide(items) => repeats::find(items),
            };
            let starts = [0]
                .into_iter()
                .chain(repeats.iter().map(|repeat| repeat.at + repeat.len));
            let ends = repeats
                .iter()
                .map(|repeat| repeat.at)
                .chain([self.len() as u32]);
            let mut literal_rows = Vec::new();
            starts
                .zip(ends)
                .for_each(|(start, end)| literal_rows.extend(start..end));
            let literal_items = literal_rows
                .iter()
                .map(|&row| self.items.get(row))
                .collect();
            Parsed {
                repeats,
                literal_rows,
                literal_items,
            }
        })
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
        let bitmap = self.bitmap(&codes);
        let present = bitmap
            .as_ref()
            .map_or(self.len(), |bitmap| bitmap.rank(self.len() as u32) as usize);
        let presence = match &bitmap {
            None => Presence::All(self.len()),
            Some(bitmap) => Presence::Bits {
                bitmap: bitmap.bytes(self.len()),
                len: self.len(),
                present,
            },
        };
        let levels = Levels {
            column,
            presence: &presence,
            lists,
        };
        let page = match bitmap.as_deref() {
            Some(_) if entries == 1 => levels.run_page([(0, present)].into_iter(), entries),
            Some(bitmap) if present < self.len() / FEW_ROWS => levels.run_page(
                bitmap
                    .set_rows(self.len())
                    .map(|row| (codes[self.items.get(row as u32) as usize], 1)),
                entries,
            ),
            bitmap => self.packed_page(levels, &codes, entries, bitmap, present),
        };
        pages.push((codes, optional, page.clone()));
        page
    }

    /// `None` if no code is NULL.
    fn bitmap(&self, codes: &[u32]) -> Option<Rc<Bitmap>> {
        let present: Vec<bool> = codes
            .contains(&NULL)
            .then(|| codes.iter().map(|&code| code != NULL).collect())?;
        let mut bitmaps = self.bitmaps.borrow_mut();
        if let Some((_, bitmap)) = bitmaps.iter().find(|(known, _)| *known == present) {
            return Some(bitmap.clone());
        }
        let Parsed {
            repeats,
            literal_rows,
            literal_items,
        } = self.parsed();
        let usual = 2 * present.iter().filter(|&&present| present).count() >= present.len();
        let literals = literal_rows.iter().zip(literal_items);
        let unusual = literals.filter(|&(_, &item)| present[item as usize] != usual);
        let bitmap = Rc::new(vectorised(
            #[inline(always)]
            || Bitmap::new(self.len(), usual, unusual.map(|(&row, _)| row), repeats),
        ));
        bitmaps.push((present, bitmap.clone()));
        Some(bitmap)
    }

    fn packed_page(
        &self,
        levels: Levels<'_>,
        codes: &[u32],
        entries: usize,
        bitmap: Option<&Bitmap>,
        present: usize,
    ) -> DataPage {
        let Parsed {
            repeats,
            literal_items,
            ..
        } = self.parsed();
        // A list's elements are not read in batches of a known size.
        let seams = Seams::new(
            self.len() as u32,
            present as u32,
            bitmap.filter(|_| levels.lists.is_none()),
        );
        let column = Coded {
            items: &self.items,
            repeats,
            literal_items,
            codes,
            bitmap,
            seams: &seams,
        };
        levels.sketched(Encoding::RLE_DICTIONARY, |sketch| {
            vectorised(
                #[inline(always)]
                || match entries {
                    ..=0x100 => column.sketch::<1>(sketch),
                    0x101..=0x1_0000 => column.sketch::<2>(sketch),
                    _ => column.sketch::<4>(sketch),
                },
            );
        })
    }
}
