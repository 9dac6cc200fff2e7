//! The counts by context and line, which all threads add to.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::paths::{ContextId, Paths};
use crate::address::BinaryAddress;
use crate::export::counts::{Branch, Range};
use crate::interner::Interner;

const SHARDS: usize = 64;

/// A line of the flat profile.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Line {
    Range(Range, Ending),
    /// It counts in the context of its source. A tail call, or a branch from another binary, counts
    /// in that of its target.
    Branch(Branch, Ending),
}

/// What the last instruction of a range, or the source of a branch, does to the stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ending {
    Other,
    Call { returns_to: BinaryAddress },
    Return,
}

#[derive(Clone, Copy)]
pub struct Sum {
    pub context: ContextId,
    /// An index in the list of lines.
    pub line: u32,
    pub count: u64,
}

pub struct Sums {
    pub paths: Paths,
    lines: Interner<Line>,
    shards: [Mutex<FxHashMap<(ContextId, u32), u64>>; SHARDS],
}

impl Sums {
    pub fn new(paths: Paths) -> Self {
        Self {
            paths,
            lines: Interner::default(),
            shards: std::array::from_fn(|_| Mutex::default()),
        }
    }

    pub fn number(&self, line: Line) -> u32 {
        self.lines.number(line, |known| *known, || line)
    }

    pub fn add(&self, sums: impl Iterator<Item = Sum>) {
        let mut batches = [const { Vec::new() }; SHARDS];
        sums.for_each(|sum| batches[sum.context.0 as usize % SHARDS].push(sum));
        for (shard, batch) in self.shards.iter().zip(batches) {
            let mut shard = shard.lock().expect("no thread panics with the lock");
            for sum in batch {
                *shard.entry((sum.context, sum.line)).or_default() += sum.count;
            }
        }
    }

    pub fn finish(self) -> (Paths, Vec<Line>, Vec<Sum>) {
        let shards = (self.shards.into_iter())
            .flat_map(|shard| shard.into_inner().expect("no thread panics with the lock"));
        let sums = shards.map(|((context, line), count)| Sum {
            context,
            line,
            count,
        });
        let lines = self.lines.values.into_iter().collect();
        (self.paths, lines, sums.collect())
    }
}
