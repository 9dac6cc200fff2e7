//! Describes a page of bit-packed dictionary indices to zstd, from the matches of its rows.
//!
//! Indices take whole bytes, so that a match of rows is a match of bytes. Two things move the
//! bytes: a NULL takes none, and each run boundary adds some.

use std::ops::Range;

use super::bitmap::Bitmap;
use super::run_boundaries::{RunBoundaries, RunBoundary};
use crate::parquet::compress::{Match, Sequences};
use crate::parquet::dictionary::NULL;
use crate::parquet::rle::{GROUP_VALUES, RUN_OF_ONE};

/// The rows of a column, and its indices.
#[derive(Clone, Copy)]
pub struct IndexColumn<'a> {
    pub items: &'a [u32],
    pub matches: &'a [Match],
    /// The items of the rows that are in no match.
    pub literal_items: &'a [u32],
    /// The dictionary index of each item.
    pub indices: &'a [u32],
    pub bitmap: Option<&'a Bitmap>,
    pub boundaries: &'a RunBoundaries,
}

/// Writes indices of `N` bytes each.
struct Packer<'a, const N: usize> {
    column: IndexColumn<'a>,
    sequences: &'a mut Sequences,
    /// The next row to write.
    row: u32,
    /// The boundaries whose headers are not written yet.
    boundaries: &'a [RunBoundary],
}

impl IndexColumn<'_> {
    #[inline(always)]
    pub fn describe<const N: usize>(self, sequences: &mut Sequences) {
        sequences.literal(&[8 * N as u8]);
        let mut packer = Packer::<N> {
            column: self,
            sequences,
            row: 0,
            boundaries: &self.boundaries.list,
        };
        packer.put_matches();
        packer.literals_until(self.items.len() as u32);
        let last_run = self.boundaries.list[self.boundaries.list.len() - 2]
            .rows
            .end;
        let values = self.rank(self.items.len() as u32) - self.rank(last_run);
        sequences.zeros(N * (values.next_multiple_of(GROUP_VALUES as usize) - values));
    }

    /// How many rows before `row` have a value.
    #[inline(always)]
    fn rank(&self, row: u32) -> usize {
        match self.bitmap {
            Some(bitmap) => bitmap.rank(row) as usize,
            None => row as usize,
        }
    }
}

impl<const N: usize> Packer<'_, N> {
    /// Writes all rows up to the end of the last match. A match with no run boundary in it or in its
    /// source is written here and not by `split_match`, which gains 13%.
    #[inline(always)]
    fn put_matches(&mut self) {
        let column = self.column;
        let literals = literal_bytes::<N>(column.literal_items, column.indices);
        // In bytes of indices: the literals counted and copied so far, and the last match's end.
        let (mut counted, mut copied, mut end) = (0, 0, 0);
        // That end as a row, the next boundary's first row, and the bytes of headers so far.
        let (mut row, mut boundary, mut headers) = (0, 0, 0);
        for matched in column.matches {
            let (from, until) = (matched.at - matched.offset, matched.at + matched.len);
            let (start, (room, earlier_headers)) =
                (N * column.rank(matched.at), column.boundaries.run_at(from));
            let new = start - std::mem::replace(&mut end, N * column.rank(until));
            if until <= boundary
                && matched.len <= room
                && let offset = start + headers - (N * column.rank(from) + earlier_headers)
                && Sequences::can_match(offset, end - start)
            {
                self.sequences.count_literals(new);
                self.sequences.add_match(offset, end - start);
            } else if until <= boundary && start == end {
                self.sequences.count_literals(new);
            } else {
                self.sequences.copy_literals(&literals[copied..counted]);
                (copied, self.row) = (counted + new, row);
                self.split_match(matched);
                boundary = self.boundaries[0].rows.start;
                let next_row = until.min(column.items.len() as u32 - 1);
                (_, headers) = column.boundaries.run_at(next_row);
            }
            counted += new;
            row = until;
        }
        self.sequences.copy_literals(&literals[copied..counted]);
        self.row = row;
    }

    /// Writes the rows up to the end of a match that has run boundaries in it or in its source.
    #[inline(never)]
    fn split_match(&mut self, matched: &Match) {
        let (column, end) = (self.column, matched.at + matched.len);
        self.literals_until(matched.at);
        while self.row < end {
            let (row, from) = (self.row, self.row - matched.offset);
            let [(room, headers), (earlier_room, earlier_headers)] =
                [row, from].map(|row| column.boundaries.run_at(row));
            let leftover = column
                .boundaries
                .leftover_at(row)
                .max(column.boundaries.leftover_at(from));
            let until = row + (end - row).min(room.min(earlier_room).max(leftover));
            let start = N * column.rank(row);
            let offset = start + headers - (N * column.rank(from) + earlier_headers);
            let len = N * column.rank(until) - start;
            if leftover == 0 && (len == 0 || Sequences::can_match(offset, len)) {
                if len > 0 {
                    self.sequences.add_match(offset, len);
                }
                self.row = until;
            }
            self.literals_until(until);
        }
    }

    /// Writes the rows up to `end` as literals, with the run headers among them.
    fn literals_until(&mut self, end: u32) {
        while let [boundary, later @ ..] = self.boundaries {
            let [leftover, after] =
                [boundary.rows.start, boundary.rows.end].map(|row| row.clamp(self.row, end));
            self.put_rows(self.row..leftover, []);
            self.put_rows(leftover..after, [RUN_OF_ONE]);
            self.row = after;
            if after < boundary.rows.end {
                return;
            }
            self.sequences
                .literal(self.column.boundaries.header(boundary));
            self.boundaries = later;
        }
    }

    /// Each index comes after `header`.
    fn put_rows<const H: usize>(&mut self, rows: Range<u32>, header: [u8; H]) {
        let IndexColumn { items, indices, .. } = self.column;
        for index in rows
            .map(|row| indices[items[row as usize] as usize])
            .filter(|&index| index != NULL)
        {
            self.sequences.literal(&header);
            self.sequences.literal(&index.to_le_bytes()[..N]);
        }
    }
}

/// The indices of those `items` that have one, in `N` bytes each.
#[inline(always)]
fn literal_bytes<const N: usize>(items: &[u32], indices: &[u32]) -> Vec<u8> {
    let (mut bytes, mut len) = (vec![[0; N]; items.len()], 0);
    for &item in items {
        let index = indices[item as usize];
        // NULLs are hard to predict, so the store is made either way.
        bytes[len].copy_from_slice(&index.to_le_bytes()[..N]);
        len += usize::from(index != NULL);
    }
    bytes.truncate(len);
    bytes.into_flattened()
}
