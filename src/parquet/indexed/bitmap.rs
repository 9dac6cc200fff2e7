//! A bit for each row, such as whether it has a value, worked out from the matches of the rows.

use crate::parquet::compress::Match;

/// The most bits that one unaligned word holds.
const WORD_BITS: usize = 56;

pub struct Bitmap {
    /// With a spare word after the last bit.
    bytes: Vec<u8>,
    /// For each 64 rows, how many bits are set before them.
    ranks: Vec<u32>,
}

/// Bits that are read and appended at any position. A spare word follows the last.
struct Bits(Vec<u8>);

impl Bits {
    fn new(len: usize) -> Self {
        Self(vec![0; 8 * (len / 64 + 2)])
    }

    #[inline(always)]
    fn word(&self, start: usize) -> u64 {
        let word = self.0[start / 8..].first_chunk().copied();
        word.map_or(0, u64::from_le_bytes) >> (start % 8)
    }

    /// At most `WORD_BITS`.
    #[inline(always)]
    fn get(&self, start: usize, count: usize) -> u64 {
        self.word(start) & ((1 << count) - 1)
    }

    /// No bit after `start` may be set yet.
    #[inline(always)]
    fn add(&mut self, start: usize, bits: u64) {
        debug_assert_eq!(self.word(start), 0);
        let word = bits << (start % 8) | u64::from(self.0[start / 8]);
        self.0[start / 8..][..8].copy_from_slice(&word.to_le_bytes());
    }
}

impl Bitmap {
    /// Literal rows have the bit `usual`, except those in `unusual`. Matches copy their bits.
    #[inline(always)]
    pub fn new(
        rows: usize,
        usual: bool,
        unusual: impl Iterator<Item = u32>,
        matches: &[Match],
    ) -> Self {
        // It marks the unusual rows until the end, so that most words need no store.
        let mut marks = Bits::new(rows);
        let mut unusual = unusual.peekable();
        for matched in matches {
            while let Some(row) = unusual.next_if(|&row| row < matched.at) {
                marks.add(row as usize, 1);
            }
            let (mut row, mut offset) = (matched.at as usize, matched.offset as usize);
            while row < matched.end() {
                let count = (matched.end() - row).min(offset).min(WORD_BITS);
                let bits = marks.get(row - offset, count);
                if bits != 0 {
                    marks.add(row, bits);
                }
                row += count;
                // Once a whole period is copied, two periods can be copied at a time.
                offset += if count == offset { offset } else { 0 };
            }
        }
        unusual.for_each(|row| marks.add(row as usize, 1));
        let flip = if usual { u8::MAX } else { 0 };
        marks.0.iter_mut().for_each(|byte| *byte ^= flip);
        let mut bitmap = Self {
            bytes: marks.0,
            ranks: Vec::new(),
        };
        let mut set = 0;
        let rank = |word: &[u8; 8]| {
            let before = set;
            set += u64::from_le_bytes(*word).count_ones();
            before
        };
        bitmap.ranks = bitmap.bytes.as_chunks().0.iter().map(rank).collect();
        bitmap
    }

    /// How many rows before `row` are set.
    #[inline(always)]
    pub fn rank(&self, row: u32) -> u32 {
        let index = row as usize / 64;
        let word = u64::from_le_bytes(self.bytes.as_chunks().0[index]);
        self.ranks[index] + (word & ((1 << (row % 64)) - 1)).count_ones()
    }

    pub fn is_set(&self, row: u32) -> bool {
        self.bytes[row as usize / 8] >> (row % 8) & 1 == 1
    }

    pub fn bytes(&self, rows: usize) -> Vec<u8> {
        self.bytes[..rows.div_ceil(8)].to_vec()
    }
}
