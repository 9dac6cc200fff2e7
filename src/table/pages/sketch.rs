//! A page as zstd sees it: literal bytes and repeats. Most of a page is repeats, whose bytes need
//! never be written down.

use std::cell::RefCell;

use zstd::zstd_safe::zstd_sys::ZSTD_Sequence;

use super::compress::{Frame, SHORTEST_REPEAT, WINDOW_BITS, compressed, compressed_sequences};
use super::repeats::Repeat;

/// A little under zstd's limit, so that a block of literals alone fits with its header.
const BLOCK_BYTES: usize = 127 << 10;

#[derive(Default)]
pub struct Sketch {
    literals: Vec<u8>,
    /// One with no match ends each block.
    sequences: Vec<ZSTD_Sequence>,
    /// The literals that `sequences` do not account for yet.
    unplaced: usize,
    block_len: usize,
    /// Of the blocks that are ended.
    len: usize,
}

impl Sketch {
    /// Compresses the page that `draw` describes.
    pub fn compress(draw: impl FnOnce(&mut Self)) -> Frame {
        thread_local! {
            static SKETCH: RefCell<Sketch> = RefCell::default();
        }
        SKETCH.with_borrow_mut(|sketch| {
            sketch.literals.clear();
            sketch.sequences.clear();
            (sketch.unplaced, sketch.block_len, sketch.len) = (0, 0, 0);
            draw(sketch);
            sketch.end_blocks();
            let frame = compressed_sequences(&sketch.sequences, &mut sketch.literals, sketch.len);
            (
                frame.unwrap_or_else(|| compressed(&sketch.spelled())),
                sketch.len,
            )
        })
    }

    pub fn add(&mut self, bytes: &[u8], repeats: &[Repeat]) {
        let mut at = 0;
        for repeat in repeats {
            let (distance, len) = (repeat.distance as usize, repeat.len as usize);
            if Self::can_repeat(distance, len) {
                self.literal(&bytes[at..repeat.at as usize]);
                self.repeat(distance, len);
                at = repeat.end();
            }
        }
        self.literal(&bytes[at..]);
    }

    #[inline(always)]
    pub fn literal(&mut self, bytes: &[u8]) {
        self.promise(bytes.len());
        self.deliver(bytes);
    }

    #[inline]
    pub fn zeros(&mut self, count: usize) {
        if count > SHORTEST_REPEAT as usize {
            self.literal(&[0]);
            self.repeat(1, count - 1);
        } else {
            self.literal(&[0; SHORTEST_REPEAT as usize][..count]);
        }
    }

    /// Adds a number's bytes up to the last that is not zero, lowest first, and says how many.
    #[inline(always)]
    pub fn literal_number(&mut self, number: u64) -> usize {
        let (start, len) = (self.literals.len(), 8 - number.leading_zeros() as usize / 8);
        self.literals.extend_from_slice(&number.to_le_bytes());
        self.literals.truncate(start + len);
        self.promise(len);
        len
    }

    /// Adds that many literals, whose bytes `deliver` must bring before any others come.
    #[inline(always)]
    pub fn promise(&mut self, literals: usize) {
        self.unplaced += literals;
    }

    #[inline(always)]
    pub fn deliver(&mut self, bytes: &[u8]) {
        self.literals.extend_from_slice(bytes);
    }

    #[inline(always)]
    pub fn can_repeat(distance: usize, len: usize) -> bool {
        len >= SHORTEST_REPEAT as usize && distance >> WINDOW_BITS == 0
    }

    /// Adds `len` bytes that equal those `distance` before them, which must lie in the page.
    #[inline(always)]
    pub fn repeat(&mut self, distance: usize, mut len: usize) {
        if self.block_len + self.unplaced + len > BLOCK_BYTES {
            len = self.make_room(distance, len);
        }
        self.push(self.unplaced, distance, len);
    }

    /// Starts a block, after as many as a long repeat fills. Gives what is left of that repeat.
    #[cold]
    fn make_room(&mut self, distance: usize, mut len: usize) -> usize {
        self.end_blocks();
        while len > BLOCK_BYTES {
            let part = BLOCK_BYTES - SHORTEST_REPEAT as usize;
            self.push(0, distance, part);
            self.end_blocks();
            len -= part;
        }
        len
    }

    /// Ends this block, and as many more as the last literals need.
    fn end_blocks(&mut self) {
        while self.block_len > 0 || self.unplaced > 0 {
            self.push(self.unplaced.min(BLOCK_BYTES - self.block_len), 0, 0);
            self.len += std::mem::take(&mut self.block_len);
        }
    }

    #[inline(always)]
    fn push(&mut self, literals: usize, distance: usize, len: usize) {
        self.sequences.push(ZSTD_Sequence {
            offset: distance as u32,
            litLength: literals as u32,
            matchLength: len as u32,
            rep: 0,
        });
        self.unplaced -= literals;
        self.block_len += literals + len;
    }

    fn spelled(&self) -> Vec<u8> {
        let (mut page, mut literals) = (Vec::with_capacity(self.len), self.literals.iter());
        for sequence in &self.sequences {
            page.extend(literals.by_ref().take(sequence.litLength as usize));
            for _ in 0..sequence.matchLength {
                page.push(page[page.len() - sequence.offset as usize]);
            }
        }
        page
    }
}
