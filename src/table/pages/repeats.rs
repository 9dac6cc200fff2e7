//! Finds where a sequence repeats itself, as a compressor does.
//!
//! Most columns of `branches` are functions of the leg, so they repeat wherever the legs do. One
//! search then serves them all, and a column costs time for each repeat instead of for each row.

use std::ops::Range;

use bytemuck::Pod;

use crate::matching::{common_len, slot};

const TABLE_BITS: u32 = 13;
/// The bytes hashed to find a match: a longer key finds a better one, a shorter key more.
const SHORT_KEY: usize = 16;
const LONG_KEYS: [usize; 2] = [64, 256];

/// `len` items from `at` on equal those `distance` before them.
#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    pub at: u32,
    pub distance: u32,
    pub len: u32,
}

impl Repeat {
    pub fn end(&self) -> usize {
        (self.at + self.len) as usize
    }
}

/// In order, and none overlapping the next.
pub fn find<T: Pod + Eq>(items: &[T]) -> Vec<Repeat> {
    let (bytes, size): (&[u8], _) = (bytemuck::cast_slice(items), size_of::<T>());
    let Some(last) = bytes
        .len()
        .checked_sub(LONG_KEYS[1])
        .map(|bytes| bytes / size)
    else {
        return Vec::new();
    };
    let mut tables = vec![0_u32; 3 << TABLE_BITS];
    let key = |at: usize| &bytes[at * size..][..LONG_KEYS[1]];
    let mut swap = |table: usize, len: usize, at: usize| {
        let seen = &mut tables[table << TABLE_BITS | slot(&key(at)[..len], 0, TABLE_BITS)];
        std::mem::replace(seen, at as u32) as usize
    };
    let (mut repeats, mut at, mut matched) = (Vec::new(), 1, 0);
    while at <= last {
        let agrees = |earlier: usize, end: usize| {
            key(earlier)[end - SHORT_KEY..end] == key(at)[end - SHORT_KEY..end]
        };
        let mut earlier = swap(0, SHORT_KEY, at);
        if !agrees(earlier, SHORT_KEY) {
            // Where nothing has repeated for a while, little will.
            at += 1 + (at - matched) / 64;
            continue;
        }
        let mut try_key = |table: usize, len: usize| {
            let far = swap(table, len, at);
            let better = agrees(far, SHORT_KEY) & agrees(far, len);
            earlier = std::hint::select_unpredictable(better, far, earlier);
        };
        try_key(1, LONG_KEYS[0]);
        try_key(2, LONG_KEYS[1]);
        matched = at + common_len(items, earlier, at);
        push_reaching_back(items, &mut repeats, at..matched, at - earlier);
        for inside in [at + 1, matched - 1] {
            if inside <= last {
                swap(0, SHORT_KEY, inside);
            }
        }
        at = matched;
    }
    repeats
}

/// Adds a repeat with the items before it that repeat too. Where that is all of an earlier
/// repeat, it takes its place.
#[inline(always)]
fn push_reaching_back<T: Eq>(
    items: &[T],
    repeats: &mut Vec<Repeat>,
    found: Range<usize>,
    distance: usize,
) {
    let mut at = found.start;
    loop {
        let floor = repeats.last().map_or(0, Repeat::end).max(distance);
        while at > floor && items[at - 1] == items[at - 1 - distance] {
            at -= 1;
        }
        let is_covered = |last: &mut Repeat| {
            let start = last.at as usize;
            last.end() == at
                && start >= distance
                && items[start] == items[start - distance]
                && items[start..at] == items[start - distance..at - distance]
        };
        match repeats.pop_if(is_covered) {
            Some(covered) => at = covered.at as usize,
            None => break,
        }
    }
    repeats.push(Repeat {
        at: at as u32,
        distance: distance as u32,
        len: (found.end - at) as u32,
    });
}
