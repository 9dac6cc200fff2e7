//! What is known of a trace unit's return stack, or of the calls that a path has made.

use super::graph::{Graph, NodeId};

/// The architecture allows 15.
const DEPTH: usize = 16;

/// The kernel's entries alone, since its returns pop no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReturnStack {
    /// Newest first: one more than a node's number, or 0 for none. Plain numbers hash in bulk.
    entries: [u32; DEPTH],
    /// The unit has no entries below these.
    pub is_complete: bool,
}

/// A return stack that any graph can take.
pub struct SavedStack {
    oldest_first: Vec<u64>,
    is_complete: bool,
}

fn node(entry: u32) -> Option<NodeId> {
    entry.checked_sub(1).map(NodeId)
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
        self.entries[0] = node.0 + 1;
    }

    pub fn top(&self) -> Option<NodeId> {
        node(self.entries[0])
    }

    pub fn pop(&mut self) -> Option<NodeId> {
        let top = self.top();
        self.entries.copy_within(1.., 0);
        self.entries[DEPTH - 1] = 0;
        top
    }

    pub fn save(&self, graph: &Graph<'_>) -> SavedStack {
        let entries = self.entries.into_iter().rev().filter_map(node);
        SavedStack {
            oldest_first: entries.map(|id| graph.node(id).start).collect(),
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
