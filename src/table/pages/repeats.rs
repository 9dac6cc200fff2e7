//! Finds where a sequence repeats itself, as a compressor does.
//!
//! Most columns of `branches` are functions of the leg, so they repeat wherever the legs do. One
//! search then serves them all, and a column costs time for each repeat instead of for each row.

use std::ops::Range;

use bytemuck::Pod;

use crate::matching::{common_len, slot};

const TABLE_BITS: u32 = 13;
/// The items hashed to find a match: a longer key finds a better one, a shorter key more.
const KEYS: [usize; 3] = [4, 16, 48];

/// A byte says less than a row's item, so its keys are four times as long.
const fn key_len<T>(key: usize) -> usize {
    if size_of::<T>() == 1 {
        4 * KEYS[key]
    } else {
        KEYS[key]
    }
}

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
    let Some(last) = items.len().checked_sub(key_len::<T>(2)) else {
        return Vec::new();
    };
    let mut finder = Finder {
        items,
        tables: vec![0; 3 << TABLE_BITS],
        place_bits: items.len().ilog2() + 1,
    };
    let (mut repeats, mut at, mut matched) = (Vec::new(), 1, 0);
    while at <= last {
        let (near, mut len) = (finder.swap::<0>(at), 0);
        let better = |best, far| std::hint::select_unpredictable(far < at, far, best);
        let mut earlier = near;
        if near < at {
            earlier = better(better(near, finder.swap::<1>(at)), finder.swap::<2>(at));
            len = common_len(items, earlier, at);
        }
        if len < key_len::<T>(0) {
            // Where nothing has repeated for a while, little will.
            at += 1 + (at - matched) / 64;
            continue;
        }
        matched = at + len;
        push_reaching_back(items, &mut repeats, at..matched, at - earlier);
        for inside in [at + 1, matched - 1] {
            if inside <= last {
                finder.swap::<0>(inside);
            }
        }
        at = matched;
    }
    repeats
}

struct Finder<'a, T> {
    items: &'a [T],
    /// For each of `KEYS`: where each hash was last seen.
    tables: Vec<u32>,
    /// The other bits of an entry are more of the hash, which spares most looks at items that differ.
    place_bits: u32,
}

impl<T: Pod> Finder<'_, T> {
    /// Notes the key at `at`. Gives where it likely was before, or else a place past the items.
    #[inline(always)]
    fn swap<const KEY: usize>(&mut self, at: usize) -> usize {
        let key = &self.items[at..][..const { key_len::<T>(KEY) }];
        let hash = slot(key, 0, u32::BITS);
        let seen = &mut self.tables[KEY << TABLE_BITS | hash >> (u32::BITS - TABLE_BITS)];
        let check = (hash << self.place_bits) as u32;
        (std::mem::replace(seen, check ^ at as u32) ^ check) as usize
    }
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
