//! Pages of dictionary codes, for rows that each name an item.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use super::bitmap::Bitmap;
use super::cell::NULL;
use super::chunk::{DataPage, Levels, run_page};
use super::compress::Frame;
use super::levels::{Lists, Presence};
use super::numbers::Numbers;
use super::packed::Coded;
use super::repeats::{self, Repeat};
use super::seams::Seams;
use super::sketch::Sketch;
use crate::cpu::vectorised;

/// Where only one row in this many differs from the rest, a page is written as runs.
const FEW_ROWS: usize = 256;

pub struct Picks {
    items: Numbers,
    parsed: OnceCell<Parsed>,
    /// By which items are set.
    bitmaps: RefCell<Vec<(Vec<bool>, Rc<Bitmap>)>>,
    /// Columns whose items have the same codes, and that are alike in being optional, share a page.
    pages: RefCell<Vec<(Vec<u32>, bool, DataPage)>>,
    /// Those without NULLs share their compressed values, optional or not.
    values: RefCell<Vec<(Vec<u32>, Frame)>>,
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
            values: RefCell::default(),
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
        let page = match self.few_runs(&codes) {
            Some((codes, lengths)) => run_page(column, &codes, &lengths, entries, lists),
            None => self.varied_page(column, &codes, entries, lists),
        };
        pages.push((codes, optional, page.clone()));
        page
    }

    /// The code and length of each run of rows, if nearly all rows have the same code.
    fn few_runs(&self, codes: &[u32]) -> Option<(Vec<u32>, Vec<u32>)> {
        const LOOKS: usize = 32;
        let code = |row: usize| codes[self.items.get(row as u32) as usize];
        let mut seen: [_; LOOKS] = std::array::from_fn(|look| code(look * self.len() / LOOKS));
        seen.sort_unstable();
        let usual = Some(seen[1]).filter(|&usual| usual == seen[LOOKS - 2])?;
        let others = self.bitmap(codes, usual);
        (others.rank(self.len() as u32) as usize <= self.len() / FEW_ROWS).then(|| {
            let (mut runs, mut next) = (Vec::new(), 0);
            for row in others.set_rows(self.len()) {
                runs.extend([(usual, (row - next) as u32), (code(row), 1)]);
                next = row + 1;
            }
            runs.push((usual, (self.len() - next) as u32));
            runs.into_iter().filter(|(_, rows)| *rows > 0).unzip()
        })
    }

    fn varied_page(
        &self,
        column: &ColumnDescriptor,
        codes: &[u32],
        entries: usize,
        lists: Option<&Lists>,
    ) -> DataPage {
        let bitmap = codes.contains(&NULL).then(|| self.bitmap(codes, NULL));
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
        match bitmap.as_deref() {
            Some(_) if entries == 1 => levels.run_page([(0, present)].into_iter(), entries),
            bitmap => self.packed_page(levels, codes, entries, bitmap, present),
        }
    }

    /// The rows whose code is not `clear`.
    fn bitmap(&self, codes: &[u32], clear: u32) -> Rc<Bitmap> {
        let set: Vec<_> = codes.iter().map(|&code| code != clear).collect();
        let mut bitmaps = self.bitmaps.borrow_mut();
        if let Some((_, bitmap)) = bitmaps.iter().find(|(known, _)| *known == set) {
            return bitmap.clone();
        }
        let Parsed {
            repeats,
            literal_rows,
            literal_items,
        } = self.parsed();
        let usual = 2 * set.iter().filter(|&&set| set).count() >= set.len();
        let literals = literal_rows.iter().zip(literal_items);
        let unusual = literals.filter(|&(_, &item)| set[item as usize] != usual);
        let bitmap = Rc::new(vectorised(
            #[inline(always)]
            || Bitmap::new(self.len(), usual, unusual.map(|(&row, _)| row), repeats),
        ));
        bitmaps.push((set, bitmap.clone()));
        bitmap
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
        let draw = |sketch: &mut Sketch| {
            vectorised(
                #[inline(always)]
                || match entries {
                    ..=0x100 => column.sketch::<1>(sketch),
                    0x101..=0x1_0000 => column.sketch::<2>(sketch),
                    _ => column.sketch::<4>(sketch),
                },
            );
        };
        if bitmap.is_some() || levels.lists.is_some() {
            return levels.sketched(Encoding::RLE_DICTIONARY, draw);
        }
        let mut values = self.values.borrow_mut();
        let index = (values.iter().position(|known| known.0 == codes)).unwrap_or_else(|| {
            values.push((codes.to_vec(), Sketch::compress(draw)));
            values.len() - 1
        });
        levels.before(Encoding::RLE_DICTIONARY, &values[index].1)
    }
}
