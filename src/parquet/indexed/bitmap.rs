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

/// Rows that share a bit in the coarse map.
const BLOCK_ROWS: usize = 128;

/// Bits that are read and appended at any position. A spare word follows the last.
struct Bits(Vec<u8>);

impl Bits {
    fn new(len: usize) -> Self {
        Self(vec![0; 8 * (len / 64 + 2)])
    }

    /// At most `WORD_BITS`.
    #[inline(always)]
    fn get(&self, start: usize, count: usize) -> u64 {
        word(&self.0, start) & ((1 << count) - 1)
    }

    /// No bit after `start` may be set yet.
    #[inline(always)]
    fn add(&mut self, start: usize, bits: u64) {
        debug_assert_eq!(word(&self.0, start), 0);
        let word = bits << (start % 8) | u64::from(self.0[start / 8]);
        self.0[start / 8..][..8].copy_from_slice(&word.to_le_bytes());
    }
}

#[inline(always)]
fn word(bytes: &[u8], start: usize) -> u64 {
    let word = bytes[start / 8..].first_chunk().copied();
    word.map_or(0, u64::from_le_bytes) >> (start % 8)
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
        // `fine` marks the unusual rows, and `coarse` the blocks that have any, so that most
        // matches are skipped at a glance.
        let (mut fine, mut coarse) = (Bits::new(rows), Bits::new(rows / BLOCK_ROWS + 1));
        let mark = |fine: &mut Bits, coarse: &mut Bits, row: usize, bits: u64| {
            fine.add(row, bits);
            for block in
                [bits.trailing_zeros(), bits.ilog2()].map(|bit| (row + bit as usize) / BLOCK_ROWS)
            {
                coarse.0[block / 8] |= 1 << (block % 8);
            }
        };
        let mut unusual = unusual.peekable();
        for matched in matches {
            while let Some(row) = unusual.next_if(|&row| row < matched.at) {
                mark(&mut fine, &mut coarse, row as usize, 1);
            }
            let (mut row, mut offset) = (matched.at as usize, matched.offset as usize);
            let first = (row - offset) / BLOCK_ROWS;
            let blocks = (matched.end() - offset) / BLOCK_ROWS + 1 - first;
            if blocks <= WORD_BITS && coarse.get(first, blocks) == 0 {
                continue;
            }
            while row < matched.end() {
                let count = (matched.end() - row).min(offset).min(WORD_BITS);
                let bits = fine.get(row - offset, count);
                if bits != 0 {
                    mark(&mut fine, &mut coarse, row, bits);
                }
                row += count;
                // Once a whole period is copied, two periods can be copied at a time.
                offset += if count == offset { offset } else { 0 };
            }
        }
        unusual.for_each(|row| mark(&mut fine, &mut coarse, row as usize, 1));
        let flip = if usual { u8::MAX } else { 0 };
        fine.0.iter_mut().for_each(|byte| *byte ^= flip);
        let mut bitmap = Self {
            bytes: fine.0,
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

    pub fn set_rows(&self, rows: usize) -> impl Iterator<Item = usize> {
        let words = (0..rows)
            .step_by(64)
            .filter(|&first| word(&self.bytes, first) != 0);
        words.flat_map(move |first| {
            (first..rows.min(first + 64)).filter(|&row| self.is_set(row as u32))
        })
    }

    pub fn bytes(&self, rows: usize) -> Vec<u8> {
        self.bytes[..rows.div_ceil(8)].to_vec()
    }
}
