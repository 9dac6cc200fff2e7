//! Answers "what lay at this address during this window" for `n` mappings in O(log² n), from
//! O(n log n) memory at worst and O(n) where addresses are seldom reused.
//!
//! The mappings' ends cut the addresses into stretches, which are the leaves of a segment tree.
//! Each mapping is listed at the few nodes that together cover it. The mappings of one node share
//! an address, so their lifetimes follow one another, and a binary search finds those in a window.

use std::iter::successors;
use std::ops::Range;

use super::mapping::{Code, Lookup, Mapping};
use super::{Moment, Window};
use crate::address::RuntimeAddress;

pub struct SpaceIndex {
    /// Leaf `i` is the addresses from `bounds[i]` to `bounds[i + 1]`, and is node `leaves + i`.
    /// The parent of node `n` is `n / 2`.
    bounds: Vec<RuntimeAddress>,
    /// Where each node's entries begin.
    starts: Vec<u32>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    mapping: u32,
    /// Counts how often the code has changed, along the entries.
    changes: u32,
}

/// The code that a set of mappings holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    Nothing,
    Only(Code),
    Mixed,
}

impl Held {
    fn of(entries: &[Entry], mappings: &[Mapping]) -> Self {
        match (entries.first(), entries.last()) {
            (Some(first), Some(last)) if first.changes != last.changes => Self::Mixed,
            (Some(first), _) => Self::Only(mappings[first.mapping as usize].code()),
            _ => Self::Nothing,
        }
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, held) | (held, Self::Nothing) => held,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

impl SpaceIndex {
    /// `mappings` are in the order they were made.
    pub fn new(mappings: &[Mapping]) -> Self {
        let mut bounds: Vec<_> = mappings.iter().flat_map(|m| [m.start, m.end]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        bounds.shrink_to_fit();
        let mut index = Self {
            bounds,
            starts: Vec::new(),
            entries: Vec::new(),
        };

        let mut starts = vec![0; 2 * index.leaves() + 1];
        for mapping in mappings {
            index.cover(mapping, |node| starts[node] += 1);
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        // Filling each node from its end leaves `starts` at the beginnings.
        let mut entries = vec![Entry::default(); total as usize];
        for (number, mapping) in mappings.iter().enumerate().rev() {
            index.cover(mapping, |node| {
                starts[node] -= 1;
                entries[starts[node] as usize].mapping = number as u32;
            });
        }
        for next in 1..entries.len() {
            let code = |entry: Entry| mappings[entry.mapping as usize].code();
            let changed = code(entries[next - 1]) != code(entries[next]);
            entries[next].changes = entries[next - 1].changes + u32::from(changed);
        }
        (index.starts, index.entries) = (starts, entries);
        index
    }

    fn leaves(&self) -> usize {
        self.bounds.len().saturating_sub(1)
    }

    fn leaves_of(&self, mapping: &Mapping) -> Range<usize> {
        let leaf = |address| self.bounds.partition_point(|&bound| bound < address);
        leaf(mapping.start)..leaf(mapping.end)
    }

    fn cover(&self, mapping: &Mapping, mut visit: impl FnMut(usize)) {
        let leaves = self.leaves_of(mapping);
        let (mut low, mut high) = (self.leaves() + leaves.start, self.leaves() + leaves.end);
        while low < high {
            if low % 2 == 1 {
                visit(low);
            }
            if high % 2 == 1 {
                visit(high - 1);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
    }

    /// The entries of each node from a leaf up to the root: every mapping that ever held the leaf.
    fn path(&self, leaf: usize) -> impl Iterator<Item = &[Entry]> {
        successors(Some(self.leaves() + leaf), |&node| {
            (node > 1).then_some(node / 2)
        })
        .map(|node| &self.entries[self.starts[node] as usize..self.starts[node + 1] as usize])
    }

    pub fn lookup(&self, mappings: &[Mapping], ip: RuntimeAddress, window: Window) -> Lookup {
        let leaf = self
            .bounds
            .partition_point(|&bound| bound <= ip)
            .checked_sub(1);
        let Some(leaf) = leaf.filter(|&leaf| leaf < self.leaves()) else {
            return Lookup::Unmapped;
        };
        // A mapping that is never replaced is there at `Moment::MAX` too.
        let start = window.start.min(Moment::MAX - 1);
        let lifetime = |entry: &Entry| &mappings[entry.mapping as usize].lifetime;
        let (mut held, mut earliest) = (Held::Nothing, u32::MAX);
        for entries in self.path(leaf) {
            let entries = &entries[entries.partition_point(|e| lifetime(e).end <= start)..];
            let entries = &entries[..entries.partition_point(|e| lifetime(e).start <= window.end)];
            if let Some(first) = entries.first() {
                earliest = earliest.min(first.mapping);
                held = held.and(Held::of(entries, mappings));
            }
        }
        match held {
            Held::Nothing => Lookup::Unmapped,
            Held::Only(_) => Lookup::One(earliest),
            Held::Mixed => Lookup::Several { earliest },
        }
    }
}
