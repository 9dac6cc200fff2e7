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
use super::compress::{SHORTEST_REPEAT, compressed_with};
use super::levels::{Lists, Presence, put_packed_header};
use super::repeats::{self, Repeat};
use super::sketch::Sketch;
use crate::cpu::vectorised;
use crate::matching::common_len;

/// Repeats are copied in steps of this size, which may overshoot.
const STEP_BYTES: usize = 32;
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
        static T: std::sync::LazyLock<usize> =
            std::sync::LazyLock::new(|| std::env::var("T").map_or(0, |t| t.parse().unwrap()));
        if entries > *T {
            return levels.compressing(Encoding::RLE_DICTIONARY, |page| {
                let repeats = repeats::find(page);
                page.push(8 * width as u8);
                put_packed_header(page, present.div_ceil(8));
                Sketch::with(|sketch| {
                    sketch.add(page, &repeats);
                    vectorised(
                        #[inline(always)]
                        || match width {
                            1 => self.sketch::<1>(codes, bitmap, sketch),
                            2 => self.sketch::<2>(codes, bitmap, sketch),
                            _ => self.sketch::<4>(codes, bitmap, sketch),
                        },
                    );
                    sketch.literal(&[0; 32][..width * (present.next_multiple_of(8) - present)]);
                })
            });
        }
        levels.compressing(Encoding::RLE_DICTIONARY, |page| {
            let mut repeats = repeats::find(page);
            page.push(8 * width as u8);
            put_packed_header(page, present.div_ceil(8));
            let (start, first_value) = (page.len(), repeats.len());
            page.resize(start + width * present.next_multiple_of(8) + STEP_BYTES, 0);
            vectorised(
                #[inline(always)]
                || match width {
                    1 => self.fill::<1>(codes, bitmap, page, start, &mut repeats),
                    2 => self.fill::<2>(codes, bitmap, page, start, &mut repeats),
                    _ => self.fill::<4>(codes, bitmap, page, start, &mut repeats),
                },
            );
            page[start + width * present..].fill(0);
            page.truncate(page.len() - STEP_BYTES);
            if entries < codes.iter().filter(|&&code| code != NULL).count() {
                lengthen(page, &mut repeats, first_value);
            }
            (compressed_with(page, repeats.into_iter()), page.len())
        })
    }

    /// Adds the codes, of `N` bytes each.
    #[inline(always)]
    fn sketch<const N: usize>(&self, codes: &[u32], bitmap: Option<&Bitmap>, sketch: &mut Sketch) {
        let spell = |rows: Range<usize>, sketch: &mut Sketch| {
            for &item in &self.items[rows] {
                let code = codes[item as usize];
                sketch.literal_code::<N>(code, code != NULL);
            }
        };
        let mut row = 0;
        for repeat in self.repeats() {
            let [source, start, end] = [
                repeat.at - repeat.distance,
                repeat.at,
                repeat.at + repeat.len,
            ]
            .map(
                #[inline(always)]
                |row| N * rank(bitmap, row) as usize,
            );
            spell(row..repeat.at as usize, sketch);
            row = repeat.end();
            if Sketch::can_repeat(start - source, end - start) {
                sketch.repeat(start - source, end - start);
            } else if start < end {
                spell(repeat.at as usize..row, sketch);
            }
        }
        spell(row..self.len(), sketch);
    }

    /// Writes the codes of `N` bytes from `start` on, and adds their repeats in the page's terms.
    #[inline(always)]
    fn fill<const N: usize>(
        &self,
        codes: &[u32],
        bitmap: Option<&Bitmap>,
        page: &mut [u8],
        start: usize,
        repeats: &mut Vec<Repeat>,
    ) {
        let (mut row, mut at) = (0, start);
        repeats.reserve(self.repeats().len());
        for repeat in self.repeats().iter().chain([&Repeat {
            at: self.len() as u32,
            distance: 0,
            len: 0,
        }]) {
            for &item in &self.items[row..repeat.at as usize] {
                let code = codes[item as usize];
                page[at..at + N].copy_from_slice(&code.to_le_bytes()[..N]);
                at += N * usize::from(code != NULL);
            }
            row = repeat.end();
            let source = start + N * rank(bitmap, repeat.at - repeat.distance) as usize;
            let end = start + N * rank(bitmap, row as u32) as usize;
            if at < end {
                repeats.push(Repeat {
                    at: at as u32,
                    distance: (at - source) as u32,
                    len: (end - at) as u32,
                });
                copy_forwards(page, source, at, end);
                at = end;
            }
        }
    }
}

/// The values before a row.
#[inline(always)]
fn rank(bitmap: Option<&Bitmap>, row: u32) -> u32 {
    match bitmap {
        Some(bitmap) => bitmap.rank(row),
        None => row,
    }
}

/// Fills `at..end` with what lies from `source` on, which may reach into it.
#[inline(always)]
fn copy_forwards(page: &mut [u8], mut source: usize, mut at: usize, end: usize) {
    while at < end {
        page.copy_within(source..source + STEP_BYTES, at);
        // A period shorter than a step doubles each time that it is copied.
        let period = at - source;
        source += if period >= STEP_BYTES { STEP_BYTES } else { 0 };
        at += period.min(STEP_BYTES);
    }
}

/// Where many items share a code, a repeat goes on past the one that the items have.
fn lengthen(page: &[u8], repeats: &mut Vec<Repeat>, first: usize) {
    let (mut kept, mut covered) = (first, 0);
    for index in first..repeats.len() {
        let repeat = repeats[index];
        if repeat.end() <= covered {
            continue;
        }
        let (at, known) = (covered.max(repeat.at as usize), repeat.end());
        let end = known + common_len(page, known - repeat.distance as usize, known);
        if end - at >= SHORTEST_REPEAT as usize {
            repeats[kept] = Repeat {
                at: at as u32,
                len: (end - at) as u32,
                ..repeat
            };
            (kept, covered) = (kept + 1, end);
        }
    }
    repeats.truncate(kept);
}
