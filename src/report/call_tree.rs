//! The calling contexts of every thread and recording, merged into one tree.

use rustc_hash::FxHashMap;

use super::names::{Function, Names};
use super::section::add;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

/// The node above every thread's root.
pub const ROOT: usize = 0;
/// The node above each stack whose root is not where its thread began.
pub const UNKNOWN_CALLERS: usize = 1;

/// A node comes after its parent.
pub struct CallTree {
    pub nodes: Vec<Node>,
    pub functions: Vec<FunctionCounts>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub parent: usize,
    /// An index of `functions`; `None` for [`ROOT`] and [`UNKNOWN_CALLERS`].
    pub function: Option<usize>,
    /// Instructions run in it and below it.
    pub total: u64,
}

#[derive(Default)]
pub struct FunctionCounts {
    pub function: Function,
    pub calls: u64,
    pub own: u64,
    /// Instructions run while it was on the stack, however many times it was.
    pub total: u64,
}

impl CallTree {
    pub fn read(dataset: &Dataset, names: &mut Names) -> Result<Self> {
        let columns = [
            "dso",
            "build_id",
            "symbol",
            "function",
            "pid",
            "tid",
            "stack_id",
            "parent_id",
            "depth",
            "root_known",
            "calls",
            "instructions",
        ];
        let mut builder = Builder::default();
        let mut nodes = vec![Node::default(); UNKNOWN_CALLERS + 1];
        let mut recording = String::new();
        dataset.scan(Table::Stacks, &columns, |row| {
            if recording != row.recording().recording {
                recording.clone_from(&row.recording().recording);
                builder.graft(&mut nodes);
            }
            let function = builder.index(names.function(row, 0));
            let calls = row.uint("calls").unwrap_or(0);
            let own = row.uint("instructions").unwrap_or(0);
            add(&mut builder.functions[function].calls, calls);
            add(&mut builder.functions[function].own, own);
            builder.contexts.push(Context {
                thread: (row.int("pid"), row.int("tid")),
                root_known: row.flag("root_known") == Some(true),
                stack_id: row.int("stack_id"),
                parent_id: row.int("parent_id"),
                depth: row.int("depth"),
                function,
                own,
            });
            Ok(())
        })?;
        builder.graft(&mut nodes);
        for index in (1..nodes.len()).rev() {
            let Node { parent, total, .. } = nodes[index];
            add(&mut nodes[parent].total, total);
        }
        let functions = builder.functions;
        let mut tree = Self { nodes, functions };
        tree.total_functions();
        Ok(tree)
    }

    pub fn instructions(&self) -> u64 {
        self.nodes[ROOT].total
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
                if let Some(function) = self.nodes[child].function {
                    if frames_on_stack[function] == 0 {
                        add(&mut self.functions[function].total, self.nodes[child].total);
                    }
                    frames_on_stack[function] += 1;
                }
            } else {
                path.pop();
                if let Some(function) = self.nodes[node].function {
                    frames_on_stack[function] -= 1;
                }
            }
        }
    }
}

/// A row of `stacks`.
struct Context {
    thread: (Option<i64>, Option<i64>),
    root_known: bool,
    stack_id: Option<i64>,
    parent_id: Option<i64>,
    depth: Option<i64>,
    function: usize,
    own: u64,
}

#[derive(Default)]
struct Builder {
    functions: Vec<FunctionCounts>,
    function_indices: FxHashMap<Function, usize>,
    /// The node of each parent node and function.
    children: FxHashMap<(usize, usize), usize>,
    /// The current recording's rows, which may name a parent that comes later.
    contexts: Vec<Context>,
}

impl Builder {
    fn index(&mut self, function: Function) -> usize {
        let function = function.in_any_build();
        *self.function_indices.entry(function).or_insert_with(|| {
            self.functions.push(FunctionCounts {
                function,
                ..FunctionCounts::default()
            });
            self.functions.len() - 1
        })
    }

    /// Moves `contexts` into the tree, leaving in each node's `total` only its own instructions.
    fn graft(&mut self, nodes: &mut Vec<Node>) {
        self.contexts.sort_by_key(|context| context.depth);
        let mut grafted = FxHashMap::default();
        for context in self.contexts.drain(..) {
            let key = |id| (context.thread, context.root_known, id);
            let parent = match context.parent_id {
                None if context.root_known => ROOT,
                None => UNKNOWN_CALLERS,
                id => *grafted.get(&key(id)).unwrap_or(&UNKNOWN_CALLERS),
            };
            let child = self.children.entry((parent, context.function));
            let node = *child.or_insert_with(|| {
                nodes.push(Node {
                    parent,
                    function: Some(context.function),
                    total: 0,
                });
                nodes.len() - 1
            });
            add(&mut nodes[node].total, context.own);
            grafted.insert(key(context.stack_id), node);
        }
    }
}
