//! A page as literals and matches (RFC 8878, "Sequence Execution"). Most of a page is matches, whose
//! bytes are never written down.

use std::cell::RefCell;

use zstd::zstd_safe::zstd_sys::ZSTD_Sequence;

use super::frame::{Frame, MIN_MATCH, WINDOW_BITS, compressed, compressed_sequences};
use super::matches::Match;

/// A little under zstd's limit, so that a block of literals alone fits with its header.
const BLOCK_BYTES: usize = 127 << 10;

#[derive(Default)]
pub struct Sequences {
    literals: Vec<u8>,
    /// A sequence with no match ends each block.
    list: Vec<ZSTD_Sequence>,
    /// The literals that follow the last sequence.
    pending_literals: usize,
    block_len: usize,
    /// The length of the blocks that are ended.
    len: usize,
}

impl Sequences {
    /// Compresses the page that `describe` builds.
    pub fn compress(describe: impl FnOnce(&mut Self)) -> Frame {
        thread_local! {
            static SEQUENCES: RefCell<Sequences> = RefCell::default();
        }
        SEQUENCES.with_borrow_mut(|sequences| {
            sequences.literals.clear();
            sequences.list.clear();
            (
                sequences.pending_literals,
                sequences.block_len,
                sequences.len,
            ) = (0, 0, 0);
            describe(sequences);
            sequences.end_blocks();
            let frame =
                compressed_sequences(&sequences.list, &mut sequences.literals, sequences.len);
            (
                frame.unwrap_or_else(|| compressed(&sequences.decompressed())),
                sequences.len,
            )
        })
    }

    /// Adds `bytes`, whose `matches` are known.
    pub fn add(&mut self, bytes: &[u8], matches: &[Match]) {
        let mut at = 0;
        for matched in matches {
            let (offset, len) = (matched.offset as usize, matched.len as usize);
            if Self::can_match(offset, len) {
                self.literal(&bytes[at..matched.at as usize]);
                self.add_match(offset, len);
                at = matched.end();
            }
        }
        self.literal(&bytes[at..]);
    }

    #[inline]
    pub fn literal(&mut self, bytes: &[u8]) {
        self.count_literals(bytes.len());
        self.copy_literals(bytes);
    }

    #[inline]
    pub fn zeros(&mut self, count: usize) {
        if count > MIN_MATCH as usize {
            self.literal(&[0]);
            self.add_match(1, count - 1);
        } else {
            self.literal(&[0; MIN_MATCH as usize][..count]);
        }
    }

    /// Adds that many literals without their bytes, so that the bytes of many sequences can be
    /// copied at once. `copy_literals` must follow before any other literal is added.
    #[inline]
    pub fn count_literals(&mut self, literals: usize) {
        self.pending_literals += literals;
    }

    #[inline]
    pub fn copy_literals(&mut self, bytes: &[u8]) {
        self.literals.extend_from_slice(bytes);
    }

    #[inline]
    pub fn can_match(offset: usize, len: usize) -> bool {
        len >= MIN_MATCH as usize && offset >> WINDOW_BITS == 0
    }

    /// Adds `len` bytes that equal those `offset` before them, which must lie in the page.
    #[inline]
    pub fn add_match(&mut self, offset: usize, mut len: usize) {
        debug_assert!(Self::can_match(offset, len));
        debug_assert!((1..=self.len + self.block_len + self.pending_literals).contains(&offset));
        if self.block_len + self.pending_literals + len > BLOCK_BYTES {
            len = self.make_room(offset, len);
        }
        self.push(self.pending_literals, offset, len);
    }

    /// Ends the block. If a match is longer than a block, fills whole blocks with it, and gives the
    /// length that is left.
    #[cold]
    fn make_room(&mut self, offset: usize, mut len: usize) -> usize {
        self.end_blocks();
        while len > BLOCK_BYTES {
            let part = BLOCK_BYTES - MIN_MATCH as usize;
            self.push(0, offset, part);
            self.end_blocks();
            len -= part;
        }
        len
    }

    /// Ends this block, and as many more as the last literals need.
    fn end_blocks(&mut self) {
        while self.block_len > 0 || self.pending_literals > 0 {
            self.push(
                self.pending_literals.min(BLOCK_BYTES - self.block_len),
                0,
                0,
            );
            self.len += std::mem::take(&mut self.block_len);
        }
    }

    #[inline]
    fn push(&mut self, literals: usize, offset: usize, len: usize) {
        self.list.push(ZSTD_Sequence {
            offset: offset as u32,
            litLength: literals as u32,
            matchLength: len as u32,
            rep: 0,
        });
        self.pending_literals -= literals;
        self.block_len += literals + len;
    }

    fn decompressed(&self) -> Vec<u8> {
        let (mut page, mut literals) = (Vec::with_capacity(self.len), self.literals.iter());
        for sequence in &self.list {
            page.extend(literals.by_ref().take(sequence.litLength as usize));
            for _ in 0..sequence.matchLength {
                page.push(page[page.len() - sequence.offset as usize]);
            }
        }
        page
    }
}
