//! Estimates the total instructions of every calling context, in a fixed amount of memory.
//!
//! Contexts whose hashes share a bucket are added together. So a rare one may pass for heavy, but
//! never the reverse, and the sums do not depend on the order in which they are made.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::frame::{Entry, Frame};
use super::function::FunctionId;
use super::stack::{Observer, Row};
use super::summary::Passage;
use super::thread::Thread;

const BUCKETS: usize = 1 << 22;

/// Extends the hash of a path by a function's. A root's path starts from `root_known`.
pub fn path_hash(path: u64, function: u64) -> u64 {
    xxh3_64_with_seed(&function.to_le_bytes(), path)
}

/// A frame, or a node of a passage.
#[derive(Clone, Copy)]
struct Open {
    path: u64,
    /// The instructions in and above it that its bucket has yet to get.
    total: u64,
    parent: Option<usize>,
}

pub struct Weights<'a> {
    thread: &'a Thread<'a>,
    buckets: Vec<u64>,
    /// The frames and then, while a passage is counted, its nodes.
    open: Vec<Open>,
}

/// The contexts with the most instructions.
#[derive(Clone, Copy)]
pub struct Heavy<'a> {
    buckets: &'a [u64],
    /// The greatest weight that is too light.
    threshold: u64,
}

impl Heavy<'_> {
    pub fn contains(&self, path: u64) -> bool {
        self.buckets[path as usize % BUCKETS] > self.threshold
    }
}

impl<'a> Weights<'a> {
    pub fn new(thread: &'a Thread<'a>) -> Self {
        Self {
            thread,
            buckets: vec![0; BUCKETS],
            open: Vec::new(),
        }
    }

    /// Those in the `count` heaviest buckets, or fewer.
    pub fn heaviest(&self, count: usize) -> Heavy<'_> {
        let mut weights = self.buckets.clone();
        Heavy {
            buckets: &self.buckets,
            threshold: *weights.select_nth_unstable(BUCKETS - 1 - count).1,
        }
    }

    fn open(&mut self, parent: Option<usize>, root_known: bool, function: FunctionId, total: u64) {
        let above = parent.map_or(root_known.into(), |parent| self.open[parent].path);
        let path = path_hash(
            above,
            self.thread.functions.hash(self.thread.code, function),
        );
        self.open.push(Open {
            path,
            total,
            parent,
        });
    }

    fn close_to(&mut self, keep: usize) {
        while self.open.len() > keep
            && let Some(Open {
                path,
                total,
                parent,
            }) = self.open.pop()
        {
            self.buckets[path as usize % BUCKETS] += total;
            parent
                .into_iter()
                .for_each(|parent| self.open[parent].total += total);
        }
    }
}

impl Observer for Weights<'_> {
    fn count(&mut self, passage: &Passage<'_>) {
        let Some(top) = self.open.len().checked_sub(1) else {
            return;
        };
        self.open[top].total += passage.instructions;
        for node in passage.nodes() {
            self.open(
                Some(top + node.parent as usize),
                false,
                node.function,
                node.instructions,
            );
        }
        self.close_to(top + 1);
    }

    fn enter(&mut self, frame: &Frame, _counted: bool, _row: &Row) {
        let parent = self
            .open
            .len()
            .checked_sub(1)
            .filter(|_| !frame.entry.is_root());
        self.open(parent, frame.entry == Entry::Start, frame.function, 0);
    }

    fn leave(&mut self, _seen: bool, _row: &Row) {
        self.close_to(self.open.len() - 1);
    }
}
