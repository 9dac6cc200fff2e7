//! Pages of dictionary codes, for rows that each name an item.
//!
//! Codes take whole bytes, so that a repeat of the rows is a repeat of the page's bytes.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use super::bitmap::Bitmap;
use super::cell::NULL;
use super::chunk::{DataPage, Levels};
use super::levels::{Lists, Presence, put_packed_header};
use super::repeats::{self, Repeat};
use super::sketch::Sketch;
use crate::cpu::vectorised;

/// Where only one row in this many has a value, they are written one by one.
const FEW_ROWS: usize = 256;

pub struct Picks {
    items: Vec<u32>,
    repeats: OnceCell<Vec<Repeat>>,
    /// By which items are present.
    bitmaps: RefCell<Vec<(Vec<bool>, Rc<Bitmap>)>>,
    /// Columns whose items have the same codes, and that are alike in being optional, share a page.
    pages: RefCell<Vec<(Vec<u32>, bool, DataPage)>>,
}

impl Picks {
    pub fn new(items: Vec<u32>) -> Self {
        Self {
            items,
            repeats: OnceCell::new(),
            bitmaps: RefCell::default(),
            pages: RefCell::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn items(&self) -> impl Iterator<Item = usize> {
        self.items.iter().map(|&item| item as usize)
    }

    fn repeats(&self) -> &[Repeat] {
        self.repeats.get_or_init(|| repeats::find(&self.items))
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
                    .map(|row| (codes[self.items[row] as usize], 1)),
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
        let is_present = |row: usize| present[self.items[row] as usize];
        let bitmap = Rc::new(vectorised(
            #[inline(always)]
            || Bitmap::new(self.len(), self.repeats(), is_present),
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
        let width = match entries {
            ..=0x100 => 1,
            0x101..=0x1_0000 => 2,
            _ => 4,
        };
        levels.sketched(Encoding::RLE_DICTIONARY, |sketch| {
            let mut header = vec![8 * width as u8];
            put_packed_header(&mut header, present.div_ceil(8));
            sketch.literal(&header);
            vectorised(
                #[inline(always)]
                || match width {
                    1 => self.sketch::<1>(codes, bitmap, sketch),
                    2 => self.sketch::<2>(codes, bitmap, sketch),
                    _ => self.sketch::<4>(codes, bitmap, sketch),
                },
            );
            sketch.zeros(width * (present.next_multiple_of(8) - present));
        })
    }

    /// Adds the codes, of `N` bytes each.
    #[inline(always)]
    fn sketch<const N: usize>(&self, codes: &[u32], bitmap: Option<&Bitmap>, sketch: &mut Sketch) {
        let mut row = 0;
        for repeat in self.repeats() {
            let start = N * rank(bitmap, repeat.at);
            let distance = start - N * rank(bitmap, repeat.at - repeat.distance);
            let len = N * rank(bitmap, repeat.at + repeat.len) - start;
            self.spell::<N>(row..repeat.at as usize, codes, sketch);
            row = repeat.end();
            if Sketch::can_repeat(distance, len) {
                sketch.repeat(distance, len);
            } else if len > 0 {
                self.spell::<N>(repeat.at as usize..row, codes, sketch);
            }
        }
        self.spell::<N>(row..self.len(), codes, sketch);
    }

    #[inline(always)]
    fn spell<const N: usize>(&self, rows: Range<usize>, codes: &[u32], sketch: &mut Sketch) {
        for &item in &self.items[rows] {
            let code = codes[item as usize];
            sketch.literal_code::<N>(code, code != NULL);
        }
    }
}

/// The values before a row.
#[inline(always)]
fn rank(bitmap: Option<&Bitmap>, row: u32) -> usize {
    match bitmap {
        Some(bitmap) => bitmap.rank(row) as usize,
        None => row as usize,
    }
}
