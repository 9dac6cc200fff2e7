//! Describes a page of packed codes to zstd, by the repeats of its rows.
//!
//! Codes take whole bytes, so that a repeat of the rows is a repeat of the page's bytes.

use std::ops::Range;

use super::bitmap::Bitmap;
use super::cell::NULL;
use super::levels::{GROUP_VALUES, RUN_OF_ONE};
use super::numbers::Numbers;
use super::repeats::Repeat;
use super::seams::{Seam, Seams};
use super::sketch::Sketch;

/// The rows of a column, and its codes.
#[derive(Clone, Copy)]
pub struct Coded<'a> {
    pub items: &'a Numbers,
    pub repeats: &'a [Repeat],
    /// Those of the rows that are in no repeat.
    pub literal_items: &'a [u32],
    /// By item.
    pub codes: &'a [u32],
    pub bitmap: Option<&'a Bitmap>,
    pub seams: &'a Seams,
}

/// Writes codes of `N` bytes each.
struct Packer<'a, const N: usize> {
    column: Coded<'a>,
    sketch: &'a mut Sketch,
    /// The next to be written.
    row: u32,
    /// Those whose headers are not written yet.
    seams: &'a [Seam],
}

impl Coded<'_> {
    #[inline(always)]
    pub fn sketch<const N: usize>(self, sketch: &mut Sketch) {
        sketch.literal(&[8 * N as u8]);
        let mut packer = Packer::<N> {
            column: self,
            sketch,
            row: 0,
            seams: &self.seams.list,
        };
        packer.repeats();
        packer.literals_until(self.items.len() as u32);
        let last_run = self.seams.list[self.seams.list.len() - 2].rows.end;
        let values = self.rank(self.items.len() as u32) - self.rank(last_run);
        sketch.zeros(N * (values.next_multiple_of(GROUP_VALUES as usize) - values));
    }

    /// The values before a row.
    #[inline(always)]
    fn rank(&self, row: u32) -> usize {
        match self.bitmap {
            Some(bitmap) => bitmap.rank(row) as usize,
            None => row as usize,
        }
    }
}

impl<const N: usize> Packer<'_, N> {
    /// Writes all rows up to the last repeat's end. Most literals are delivered in a few copies.
    #[inline(always)]
    fn repeats(&mut self) {
        let column = self.column;
        let literals = match column.bitmap {
            Some(_) => spell::<N>(column.literal_items, column.codes),
            None => spell_all::<N>(column.literal_items, column.codes),
        };
        // In bytes of codes: the literals promised and delivered, and where the last repeat ended.
        let (mut promised, mut delivered, mut end) = (0, 0, 0);
        // That repeat's end as a row, the next seam's start, and the bytes of headers so far.
        let (mut row, mut seam, mut headers) = (0, 0, 0);
        for repeat in column.repeats {
            let (from, until) = (repeat.at - repeat.distance, repeat.at + repeat.len);
            let (start, (room, earlier_headers)) =
                (N * column.rank(repeat.at), column.seams.run_at(from));
            let new = start - std::mem::replace(&mut end, N * column.rank(until));
            if until <= seam
                && repeat.len <= room
                && let distance = start + headers - (N * column.rank(from) + earlier_headers)
                && Sketch::can_repeat(distance, end - start)
            {
                self.sketch.promise(new);
                self.sketch.repeat(distance, end - start);
            } else if until <= seam && start == end {
                self.sketch.promise(new);
            } else {
                self.sketch.deliver(&literals[delivered..promised]);
                (delivered, self.row) = (promised + new, row);
                self.split_repeat(repeat);
                seam = self.seams[0].rows.start;
                let next_row = until.min(column.items.len() as u32 - 1);
                (_, headers) = column.seams.run_at(next_row);
            }
            promised += new;
            row = until;
        }
        self.sketch.deliver(&literals[delivered..promised]);
        self.row = row;
    }

    /// Writes the rows up to a repeat's end, whatever seams lie in it or in what it repeats.
    #[inline(never)]
    fn split_repeat(&mut self, repeat: &Repeat) {
        let (column, end) = (self.column, repeat.at + repeat.len);
        self.literals_until(repeat.at);
        while self.row < end {
            let (row, from) = (self.row, self.row - repeat.distance);
            let [(room, headers), (earlier_room, earlier_headers)] =
                [row, from].map(|row| column.seams.run_at(row));
            let loose = column.seams.loose_at(row).max(column.seams.loose_at(from));
            let until = row + (end - row).min(room.min(earlier_room).max(loose));
            let start = N * column.rank(row);
            let distance = start + headers - (N * column.rank(from) + earlier_headers);
            let len = N * column.rank(until) - start;
            if loose == 0 && (len == 0 || Sketch::can_repeat(distance, len)) {
                if len > 0 {
                    self.sketch.repeat(distance, len);
                }
                self.row = until;
            }
            self.literals_until(until);
        }
    }

    /// Spells out the rows up to `end`, and each header up to there.
    fn literals_until(&mut self, end: u32) {
        while let [seam, later @ ..] = self.seams {
            let [loose, after] =
                [seam.rows.start, seam.rows.end].map(|row| row.clamp(self.row, end));
            self.spell_rows(self.row..loose, []);
            self.spell_rows(loose..after, [RUN_OF_ONE]);
            self.row = after;
            if after < seam.rows.end {
                return;
            }
            self.sketch.literal(self.column.seams.header(seam));
            self.seams = later;
        }
    }

    /// Each code comes after `header`.
    fn spell_rows<const H: usize>(&mut self, rows: Range<u32>, header: [u8; H]) {
        let Coded { items, codes, .. } = self.column;
        for code in rows
            .map(|row| codes[items.get(row) as usize])
            .filter(|&code| code != NULL)
        {
            self.sketch.literal(&header);
            self.sketch.literal(&code.to_le_bytes()[..N]);
        }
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

#[inline(always)]
fn spell_all<const N: usize>(items: &[u32], codes: &[u32]) -> Vec<u8> {
    let code = |&item: &u32| {
        std::array::from_fn::<_, N, _>(|byte| codes[item as usize].to_le_bytes()[byte])
    };
    items.iter().map(code).collect::<Vec<_>>().into_flattened()
}
