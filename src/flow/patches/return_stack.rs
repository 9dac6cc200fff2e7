//! What is known of a trace unit's return stack, or of the calls that a path has made.

use super::graph::{Graph, NodeId};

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

/// A return stack that any graph can take.
pub struct SavedStack {
    oldest_first: Vec<u64>,
    is_complete: bool,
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

    pub fn save(&self, graph: &Graph<'_>) -> SavedStack {
        let entries = self.entries.iter().rev().flatten();
        SavedStack {
            oldest_first: entries.map(|&id| graph.node(id).start).collect(),
            is_complete: self.is_complete,
        }
    }

    pub fn restore(saved: &SavedStack, graph: &mut Graph<'_>) -> Self {
        let mut stack = Self {
            is_complete: saved.is_complete,
            ..Self::default()
        };
        (saved.oldest_first.iter()).for_each(|&address| stack.push(graph.start(address)));
        stack
    }
}
