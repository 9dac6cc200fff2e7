//! The rows of `blocks` and `edges`, and their order.

use std::cmp::Ordering;

use crate::address::BinaryAddress;
use crate::flow::{BinaryId, Block, Code, Kind, Place};

/// A row of `blocks`.
#[derive(Clone, Copy)]
pub struct BlockCount {
    pub pid: Option<i32>,
    pub block: Block,
    /// Of its first instruction.
    pub place: Place,
    pub executions: u64,
}

/// A row of `edges`.
#[derive(Clone, Copy)]
pub struct Edge {
    pub pid: Option<i32>,
    pub kind: Kind,
    pub from: Place,
    pub to: Place,
    pub taken: u64,
    pub not_taken: u64,
}

#[derive(Default)]
pub struct Profile {
    pub blocks: Vec<BlockCount>,
    pub edges: Vec<Edge>,
}

impl Profile {
    /// Sorts the blocks of one binary, which are those from `first` on, and adds up equal ones.
    pub(super) fn merge_blocks(&mut self, first: usize) {
        let add = |sum: &mut BlockCount, row: &BlockCount| sum.executions += row.executions;
        merge(&mut self.blocks, first, BlockCount::key, add);
    }

    /// The same for edges.
    pub(super) fn merge_edges(&mut self, first: usize, code: &Code) {
        let key = |Edge { kind, from, to, .. }: &Edge| {
            (
                from.address(),
                to.address(),
                *kind,
                ByName(to.binary(), code),
            )
        };
        let add = |sum: &mut Edge, row: &Edge| {
            (sum.taken, sum.not_taken) = (sum.taken + row.taken, sum.not_taken + row.not_taken)
        };
        merge(&mut self.edges, first, key, add);
    }
}

impl BlockCount {
    /// Tells it from the other blocks of its binary.
    pub(super) fn key(&self) -> (Option<BinaryAddress>, u32, u32) {
        (
            self.place.address(),
            self.block.bytes,
            self.block.instructions,
        )
    }
}

/// Orders binaries by path and build ID, since their numbers depend on which thread met them first.
pub(super) struct ByName<'a>(pub Option<BinaryId>, pub &'a Code);

impl Ord for ByName<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |id: Option<BinaryId>| id.map(|id| self.1.binary_key(id));
        if self == other {
            Ordering::Equal
        } else {
            key(self.0).cmp(&key(other.0)).then(self.0.cmp(&other.0))
        }
    }
}

impl PartialOrd for ByName<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByName<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for ByName<'_> {}

fn merge<T: Copy, K: Ord>(
    rows: &mut Vec<T>,
    first: usize,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, &T),
) {
    if rows[first..].is_sorted_by(|a, b| key(a) < key(b)) {
        return;
    }
    rows[first..].sort_by_key(&key);
    let mut sum = first;
    for index in first + 1..rows.len() {
        let row = rows[index];
        if key(&row) == key(&rows[sum]) {
            add(&mut rows[sum], &row);
        } else {
            sum += 1;
            rows[sum] = row;
        }
    }
    rows.truncate(sum + 1);
}
