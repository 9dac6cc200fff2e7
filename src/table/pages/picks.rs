//! Pages of dictionary codes, for rows that each name an item.
//!
//! Codes take whole bytes, so that a repeat of the rows is a repeat of the page's bytes.

use std::cell::{OnceCell, RefCell};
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
    pub fn new(items: Vec<u32>) -> Self {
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
        self.items.iter().map(|&item| item as usize)
    }

    fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(|| {
            let repeats = repeats::find(&self.items);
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
                .map(|&row| self.items[row as usize])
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
        let Parsed {
            repeats,
            literal_items,
            ..
        } = self.parsed();
        let literals = spell::<N>(literal_items, codes);
        // In bytes: the literals promised and delivered, and where the last repeat ended.
        let (mut promised, mut delivered, mut end) = (0, 0, 0);
        for repeat in repeats {
            let start = N * rank(bitmap, repeat.at);
            let distance = start - N * rank(bitmap, repeat.at - repeat.distance);
            sketch.promise(start - end);
            promised += start - end;
            end = N * rank(bitmap, repeat.at + repeat.len);
            if Sketch::can_repeat(distance, end - start) {
                sketch.repeat(distance, end - start);
            } else if start < end {
                sketch.deliver(&literals[std::mem::replace(&mut delivered, promised)..promised]);
                sketch.literal(&spell::<N>(
                    &self.items[repeat.at as usize..repeat.end()],
                    codes,
                ));
            }
        }
        sketch.promise(literals.len() - promised);
        sketch.deliver(&literals[delivered..]);
    }
}

/// The codes of those `items` that have one, in `N` bytes each.
#[inline(always)]
fn spell<const N: usize>(items: &[u32], codes: &[u32]) -> Vec<u8> {
    let (mut spelled, mut len) = (vec![[0; N]; items.len()], 0);
    for &item in items {
        let code = codes[item as usize];
        // NULLs are hard to predict, so the store is made either way.
        spelled[len].copy_from_slice(&code.to_le_bytes()[..N]);
        len += usize::from(code != NULL);
    }
    spelled.truncate(len);
    spelled.into_flattened()
}

/// The values before a row.
#[inline(always)]
fn rank(bitmap: Option<&Bitmap>, row: u32) -> usize {
    match bitmap {
        Some(bitmap) => bitmap.rank(row) as usize,
        None => row as usize,
    }
}
