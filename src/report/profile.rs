//! The instructions of each function and calling context, with and without their callees.

use super::names::Function;
use super::section::add;
use crate::dataset::read::call_tree::{CallTree, Node, ROOT};

pub struct Profile {
    /// The call tree. A node's `frame` is an index of `functions`.
    pub nodes: Vec<Node>,
    /// For each node, the instructions run in it and below it.
    pub totals: Vec<u64>,
    pub functions: Vec<FunctionCounts>,
}

#[derive(Default)]
pub struct FunctionCounts {
    pub function: Function,
    pub calls: u64,
    pub own: u64,
    /// Instructions run while it was on the stack, however many times it was.
    pub total: u64,
}

impl Profile {
    pub fn new(tree: CallTree<Function>) -> Self {
        let no_counts = |&function| FunctionCounts {
            function,
            ..FunctionCounts::default()
        };
        let mut functions = Vec::from_iter(tree.frames.values().iter().map(no_counts));
        let mut totals = Vec::from_iter(tree.nodes.iter().map(|node| node.counts.instructions));
        for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[index];
            add(&mut totals[node.parent], total);
            if let Some(function) = node.frame {
                add(&mut functions[function].calls, node.counts.calls);
                add(&mut functions[function].own, node.counts.instructions);
            }
        }
        let mut profile = Self {
            nodes: tree.nodes,
            totals,
            functions,
        };
        profile.total_functions();
        profile
    }

    pub fn instructions(&self) -> u64 {
        self.totals[ROOT]
    }

    /// Counts only a function's outermost frames, which hold its recursive ones.
    fn total_functions(&mut self) {
        let mut children = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            children[node.parent].push(index);
        }
        let mut frames_on_stack = vec![0_usize; self.functions.len()];
        let mut path = vec![ROOT];
        while let Some(&node) = path.last() {
            if let Some(child) = children[node].pop() {
                path.push(child);
                if let Some(function) = self.nodes[child].frame {
                    if frames_on_stack[function] == 0 {
                        add(&mut self.functions[function].total, self.totals[child]);
                    }
                    frames_on_stack[function] += 1;
                }
            } else {
                path.pop();
                if let Some(function) = self.nodes[node].frame {
                    frames_on_stack[function] -= 1;
                }
            }
        }
    }
}
