//! Which rows of a column have a value, worked out from the repeats of the rows.

use super::repeats::Repeat;

/// The most bits that one unaligned word holds.
const WORD_BITS: usize = 56;

pub struct Bitmap {
    /// With a spare word after the last bit.
    bytes: Vec<u8>,
    /// The bits set before each 64.
    ranks: Vec<u32>,
}

impl Bitmap {
    /// `is_set` is asked only of the rows that are in no repeat.
    #[inline(always)]
    pub fn new(rows: usize, repeats: &[Repeat], is_set: impl Fn(usize) -> bool) -> Self {
        let mut bitmap = Self {
            bytes: vec![0xff; 8 * (rows / 64 + 2)],
            ranks: Vec::new(),
        };
        // The row after the last unset one: a repeat of rows from there on has nothing to copy.
        let (mut row, mut set_from) = (0, 0);
        for repeat in repeats.iter().chain([&Repeat {
            at: rows as u32,
            distance: 0,
            len: 0,
        }]) {
            for row in (row..repeat.at as usize).filter(|&row| !is_set(row)) {
                bitmap.bytes[row / 8] &= !(1 << (row % 8));
                set_from = row + 1;
            }
            let mut distance = repeat.distance as usize;
            row = if repeat.at as usize - distance >= set_from {
                repeat.end()
            } else {
                repeat.at as usize
            };
            while row < repeat.end() {
                let count = (repeat.end() - row).min(distance).min(WORD_BITS);
                let unset = !bitmap.word(row - distance) & ((1 << count) - 1);
                if unset != 0 {
                    let word =
                        !(unset << (row % 8)) & (u64::MAX << 8 | u64::from(bitmap.bytes[row / 8]));
                    bitmap.bytes[row / 8..][..8].copy_from_slice(&word.to_le_bytes());
                    set_from = row + count;
                }
                row += count;
                // A short period that has been copied whole can be copied twice over.
                distance += if count == distance { distance } else { 0 };
            }
        }
        let mut set = 0;
        let rank = |word: &[u8; 8]| {
            let before = set;
            set += u64::from_le_bytes(*word).count_ones();
            before
        };
        bitmap.ranks = bitmap.bytes.as_chunks().0.iter().map(rank).collect();
        bitmap
    }

    #[inline(always)]
    fn word(&self, row: usize) -> u64 {
        self.bytes[row / 8..]
            .first_chunk()
            .map_or(0, |bytes| u64::from_le_bytes(*bytes))
            >> (row % 8)
    }

    /// How many rows before `row` are set.
    #[inline(always)]
    pub fn rank(&self, row: u32) -> u32 {
        let word = row as usize / 64;
        self.ranks[word] + (self.word(64 * word) & ((1 << (row % 64)) - 1)).count_ones()
    }

    pub fn set_rows(&self, rows: usize) -> impl Iterator<Item = usize> {
        let words = (0..rows).step_by(64).filter(|&first| self.word(first) != 0);
        words.flat_map(move |first| {
            (first..rows.min(first + 64)).filter(|&row| self.word(row) & 1 == 1)
        })
    }

    pub fn bytes(&self, rows: usize) -> Vec<u8> {
        self.bytes[..rows.div_ceil(8)].to_vec()
    }
}
