//! Finds where a list repeats itself, as an LZ77 compressor does.
//!
//! Most columns of `branches` are functions of the leg, so they repeat wherever the legs do. One
//! search serves them all, and a column then costs time for each match instead of for each row.

use std::ops::Range;

use bytemuck::Pod;

use crate::matching::{common_len, slot};

const TABLE_BITS: u32 = 13;
/// The items hashed to find a match: a longer key finds a better one, a shorter key more.
/// The shortest alone would cost 8% in time and 15% in size.
const KEYS: [usize; 3] = [4, 16, 48];

/// A byte tells less than an index does, so keys of bytes are four times as long.
const fn key_len<T>(key: usize) -> usize {
    if size_of::<T>() == 1 {
        4 * KEYS[key]
    } else {
        KEYS[key]
    }
}

/// `len` items from `at` on equal those `offset` before them.
#[derive(Clone, Copy, Debug)]
pub struct Match {
    pub at: u32,
    pub offset: u32,
    pub len: u32,
}

impl Match {
    pub fn end(&self) -> usize {
        (self.at + self.len) as usize
    }
}

/// In order, and none overlapping the next.
pub fn find<T: Pod + Eq>(items: &[T]) -> Vec<Match> {
    let Some(last) = items.len().checked_sub(key_len::<T>(2)) else {
        return Vec::new();
    };
    let mut finder = Finder {
        items,
        tables: vec![0; 3 << TABLE_BITS],
        position_bits: items.len().ilog2() + 1,
    };
    let (mut matches, mut at, mut match_end) = (Vec::new(), 1, 0);
    while at <= last {
        let (near, mut len) = (finder.swap::<0>(at), 0);
        let better = |best, far| std::hint::select_unpredictable(far < at, far, best);
        let mut earlier = near;
        if near < at {
            earlier = better(better(near, finder.swap::<1>(at)), finder.swap::<2>(at));
            len = common_len(items, earlier, at);
        }
        if len < key_len::<T>(0) {
            // Search less closely the longer nothing has matched, as LZ4 does.
            at += 1 + (at - match_end) / 64;
            continue;
        }
        match_end = at + len;
        push_extended(items, &mut matches, at..match_end, at - earlier);
        for inside in [at + 1, match_end - 1] {
            if inside <= last {
                finder.swap::<0>(inside);
            }
        }
        at = match_end;
    }
    matches
}

struct Finder<'a, T> {
    items: &'a [T],
    /// For each of `KEYS`: where each hash was last seen.
    tables: Vec<u32>,
    /// The low bits of an entry, which hold a position. The rest hold more of the hash, so that
    /// most false candidates are refused without reading the items.
    position_bits: u32,
}

impl<T: Pod> Finder<'_, T> {
    /// Enters the key at `at` in its table. Gives the position where it was probably seen last, or
    /// one past the end of the items.
    #[inline]
    fn swap<const KEY: usize>(&mut self, at: usize) -> usize {
        let key = &self.items[at..][..const { key_len::<T>(KEY) }];
        let hash = slot(key, 0, u32::BITS);
        let seen = &mut self.tables[KEY << TABLE_BITS | hash >> (u32::BITS - TABLE_BITS)];
        let check = (hash << self.position_bits) as u32;
        (std::mem::replace(seen, check ^ at as u32) ^ check) as usize
    }
}

/// Adds a match, extended backwards as far as it holds. It replaces earlier matches that it covers.
#[inline]
fn push_extended<T: Eq>(items: &[T], matches: &mut Vec<Match>, found: Range<usize>, offset: usize) {
    let mut at = found.start;
    loop {
        let floor = matches.last().map_or(0, Match::end).max(offset);
        while at > floor && items[at - 1] == items[at - 1 - offset] {
            at -= 1;
        }
        let is_covered = |last: &mut Match| {
            let start = last.at as usize;
            last.end() == at
                && start >= offset
                && items[start] == items[start - offset]
                && items[start..at] == items[start - offset..at - offset]
        };
        match matches.pop_if(is_covered) {
            Some(covered) => at = covered.at as usize,
            None => break,
        }
    }
    matches.push(Match {
        at: at as u32,
        offset: offset as u32,
        len: (found.end - at) as u32,
    });
}
