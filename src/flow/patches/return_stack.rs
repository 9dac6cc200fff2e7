//! What is known of a trace unit's return stack, or of the calls that a path has made.

use super::graph::NodeId;

/// The architecture allows 15.
const DEPTH: usize = 16;

/// The kernel's entries alone, since its returns pop no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReturnStack {
    /// Newest first.
    entries: [Option<NodeId>; DEPTH],
    /// The unit has no entries below these.
    pub is_complete: bool,
}

impl ReturnStack {
    pub fn empty() -> Self {
        Self {
            is_complete: true,
            ..Self::default()
        }
    }

    pub fn push(&mut self, node: NodeId) {
        self.entries.copy_within(..DEPTH - 1, 1);
        self.entries[0] = Some(node);
    }

    pub fn top(&self) -> Option<NodeId> {
        self.entries[0]
    }

    pub fn pop(&mut self) -> Option<NodeId> {
        let top = self.entries[0];
        self.entries.copy_within(1.., 0);
        self.entries[DEPTH - 1] = None;
        top
    }

    /// Keeps the newest entries that the two have in common.
    pub fn intersect(&mut self, other: &Self) {
        let pairs = self.entries.iter().zip(&other.entries);
        let common = pairs.take_while(|(own, other)| own == other).count();
        self.entries[common..].fill(None);
        self.is_complete &= other.is_complete && common == DEPTH;
    }

    pub fn oldest_first(&self) -> impl Iterator<Item = NodeId> {
        self.entries.iter().rev().flatten().copied()
    }
}
