//! The counts of one binary's blocks and branches.

use std::collections::BTreeSet;

use super::tally::Tally;
use crate::address::BinaryAddress;
use crate::flow::Kind;

const A64_INSTRUCTION_BYTES: u64 = 4;

/// Straight code, from its first instruction to its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Range {
    pub first: BinaryAddress,
    pub last: BinaryAddress,
}

/// A taken branch. An end that is unknown or in another binary is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Branch {
    pub from: Option<BinaryAddress>,
    pub to: Option<BinaryAddress>,
    pub kind: BranchKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BranchKind {
    Jump,
    Call,
    Return,
}

impl BranchKind {
    /// A return from an exception is none. It only resumes the code, and at a function's first
    /// instruction it would count as a second entry.
    pub fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Jump | Kind::Conditional | Kind::IndirectJump => Some(Self::Jump),
            Kind::Call | Kind::IndirectCall => Some(Self::Call),
            Kind::Return => Some(Self::Return),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    pub range: Range,
    /// The address after its last instruction.
    pub next: BinaryAddress,
    pub instructions: u64,
}

#[derive(Default)]
pub struct Counts {
    pub branches: Tally<Branch>,
    /// The function `_init`, which runs once as the binary is loaded.
    pub init: std::ops::Range<BinaryAddress>,
    pub(super) blocks: Tally<Block>,
    pub(super) functions: BTreeSet<BinaryAddress>,
}

impl Counts {
    /// Each range lies in one function, and ran from end to end with trace on. So the parts of a
    /// block that an exception cut stay apart: the tables do not tell them from the end of one
    /// window of strobed trace and the start of another.
    pub fn ranges(&self) -> Tally<Range> {
        let ranges = |(block, count)| {
            let ranges = self.split_at_functions(block).into_iter();
            ranges.map(move |range| (range, count))
        };
        self.blocks.iter().flat_map(ranges).collect()
    }

    /// The start of the last function at or before `address`.
    pub fn function_of(&self, address: Option<BinaryAddress>) -> Option<BinaryAddress> {
        self.functions.range(..=address?).next_back().copied()
    }

    /// Assembly code may run off one function into the next, which consumers take for a bad trace.
    pub fn split_at_functions(&self, block: Block) -> Vec<Range> {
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
