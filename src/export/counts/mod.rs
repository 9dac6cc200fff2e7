//! One binary's ranges and branches, summed over processes and recordings: what compilers read.

mod tables;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use tally::Tally;

use crate::address::BinaryAddress;

const A64_INSTRUCTION_BYTES: u64 = 4;

/// Straight code, from its first instruction to its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub first: BinaryAddress,
    pub last: BinaryAddress,
}

/// A taken branch. An end that is unknown or in another binary is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Branch {
    pub from: Option<BinaryAddress>,
    pub to: Option<BinaryAddress>,
    pub kind: BranchKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BranchKind {
    Jump,
    Call,
    Return,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    range: Range,
    /// The address after its last instruction.
    next: BinaryAddress,
    instructions: u64,
}

#[derive(Default)]
pub struct Counts {
    pub branches: Tally<Branch>,
    /// The function `_init`, which runs once as the binary is loaded.
    pub init: std::ops::Range<BinaryAddress>,
    blocks: Tally<Block>,
    not_taken: Tally<BinaryAddress>,
    functions: BTreeSet<BinaryAddress>,
}

impl Counts {
    /// Each range lies in one function, and ends at a branch unless the function or the trace ends
    /// first. The parts of a block that an exception cut are joined again, so that the profile does
    /// not depend on where interrupts fell.
    pub fn ranges(&self) -> Tally<Range> {
        let mut branches = BTreeSet::from_iter(self.not_taken.keys());
        branches.extend(self.branches.keys().filter_map(|branch| branch.from));
        let (mut starts, mut ends) = (Tally::default(), Tally::default());
        for (block, count) in self.blocks.iter() {
            for range in self.split_at_functions(block) {
                starts.add(range.first, count);
                ends.add(range.last, count);
            }
        }
        let entries = self.entries_from_above();
        for (last, next) in self.exits() {
            if !branches.contains(&last) {
                let joined = ends.get(last).min(entries.get(next));
                ends.subtract(last, joined);
                starts.subtract(next, joined);
            }
        }
        pair(&starts, &ends)
    }

    /// From a branch to the instruction after it: the branch was not taken, or the call returned.
    pub fn fall_throughs(&self) -> Tally<Range> {
        let calls = self.branches.iter();
        let calls = calls.filter(|(branch, _)| branch.kind == BranchKind::Call);
        let calls: Tally<_> = calls.map(|(branch, count)| (branch.from, count)).collect();
        let entries = self.entries_from_above();
        (self.exits().into_iter())
            .filter(|(_, next)| !self.functions.contains(next))
            .map(|(first, last)| {
                // A return may come from code that was not traced, so its edge cannot be asked.
                let returned = calls.get(Some(first)).min(entries.get(last));
                let count = self.not_taken.get(first).saturating_add(returned);
                (Range { first, last }, count)
            })
            .collect()
    }

    /// The last instruction of each block, with the address after it.
    fn exits(&self) -> BTreeSet<(BinaryAddress, BinaryAddress)> {
        let blocks = self.blocks.keys();
        blocks.map(|block| (block.range.last, block.next)).collect()
    }

    /// How often a block began inside a function with no jump or call to it: it carried on from
    /// the instruction before.
    fn entries_from_above(&self) -> Tally<BinaryAddress> {
        let starts = self.blocks.iter().map(|(b, count)| (b.range.first, count));
        let inside = starts.filter(|(first, _)| !self.functions.contains(first));
        let mut entries: Tally<_> = inside.collect();
        for (branch, count) in self.branches.iter() {
            if branch.kind != BranchKind::Return
                && let Some(to) = branch.to
            {
                entries.subtract(to, count);
            }
        }
        entries
    }

    /// Assembly code may run off one function into the next, which consumers take for a bad trace.
    fn split_at_functions(&self, block: Block) -> Vec<Range> {
        let Range { mut first, last } = block.range;
        let mut pieces = Vec::new();
        // Where sizes vary, the tables do not say where the instruction before a function begins.
        if block.instructions.checked_mul(A64_INSTRUCTION_BYTES) == Some(block.next.0 - first.0) {
            for &function in self.functions.range(first..=last) {
                if function.0 - first.0 >= A64_INSTRUCTION_BYTES {
                    let last = BinaryAddress(function.0 - A64_INSTRUCTION_BYTES);
                    pieces.push(Range { first, last });
                    first = function;
                }
            }
        }
        pieces.push(Range { first, last });
        pieces
    }
}

/// Gives each end the nearest start that is still open. Every pairing would give each instruction
/// the same count.
fn pair(starts: &Tally<BinaryAddress>, ends: &Tally<BinaryAddress>) -> Tally<Range> {
    let mut ranges = Tally::default();
    let mut starts = starts.iter().peekable();
    let mut open = Vec::new();
    for (last, mut wanted) in ends.iter() {
        while let Some(start) = starts.next_if(|&(first, _)| first <= last) {
            open.push(start);
        }
        while wanted > 0
            && let Some((first, available)) = open.pop()
        {
            let count = wanted.min(available);
            ranges.add(Range { first, last }, count);
            wanted -= count;
            open.extend((available > count).then(|| (first, available - count)));
        }
    }
    ranges
}
