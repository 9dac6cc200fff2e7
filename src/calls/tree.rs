//! The calls made in one call, with those of one function from one caller merged.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::call::Call;
use crate::profile::{Function, Unit, add};

/// Deeper calls count only in their callers' sums. It bounds the recursion here.
const MAX_DEPTH: u64 = 128;

/// Some calls of one function.
#[derive(Default)]
pub struct Node {
    pub calls: u64,
    /// These two include the callees.
    pub length: u64,
    pub instructions: u64,
    pub callees: BTreeMap<Function, Node>,
}

impl Node {
    fn add(&mut self, other: Self) {
        add(&mut self.calls, other.calls);
        add(&mut self.length, other.length);
        add(&mut self.instructions, other.instructions);
        for (function, callee) in other.callees {
            self.callees.entry(function).or_default().add(callee);
        }
    }
}

/// Is shown a recording's calls in the order in which they were left, so callees come first.
pub struct TreeBuilder {
    root: Call,
    unit: Unit,
    /// For each call that has yet to come, innermost last: its ID and its callees so far.
    waiting: Vec<(Option<u64>, BTreeMap<Function, Node>)>,
    pub tree: Option<Node>,
}

impl TreeBuilder {
    pub fn new(root: Call, unit: Unit) -> Self {
        Self {
            root,
            unit,
            waiting: Vec::new(),
            tree: None,
        }
    }

    /// Whether the call of that ID may lie in the root: it began no earlier, and has ended first.
    pub fn may_hold(&self, id: u64) -> bool {
        self.tree.is_none() && id >= self.root.id
    }

    pub fn add(&mut self, call: &Call) {
        let place = |call: &Call| (call.recording, call.pid, call.tid);
        let is_root = call.id == self.root.id;
        let is_too_deep = call.depth.saturating_sub(self.root.depth) > MAX_DEPTH;
        if !self.may_hold(call.id) || place(call) != place(&self.root) || is_too_deep {
            return;
        }
        // What is left of a later call belongs to one that a filter has dropped.
        while (self.waiting.pop_if(|(id, _)| *id > Some(call.id))).is_some() {}
        let own = self.waiting.pop_if(|(id, _)| *id == Some(call.id));
        let node = Node {
            calls: 1,
            length: call.length(self.unit).unwrap_or(0),
            instructions: call.instructions,
            callees: own.map(|(_, callees)| callees).unwrap_or_default(),
        };
        if is_root {
            self.tree = Some(node);
        } else if call.parent_id.is_some() {
            if self
                .waiting
                .last()
                .is_none_or(|(id, _)| *id != call.parent_id)
            {
                self.waiting.push((call.parent_id, BTreeMap::new()));
            }
            let last = self.waiting.len() - 1;
            match self.waiting[last].1.entry(call.function) {
                Entry::Vacant(entry) => _ = entry.insert(node),
                Entry::Occupied(entry) => entry.into_mut().add(node),
            }
        }
    }
}
