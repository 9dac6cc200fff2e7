//! The `stacks` of all threads and recordings, merged into one tree.

use std::hash::Hash;
use std::iter;

use rustc_hash::FxHashMap;

use super::Request;
use super::function::Function;
use super::numbering::Numbering;
use super::recordings::Met;
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::schema::Table;

/// Calling contexts, merged wherever their paths of frames `F` are equal.
pub struct CallTree<F> {
    pub frames: Numbering<F>,
    nodes: Numbering<Node>,
    /// By node.
    counts: Vec<Counts>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    caller: Option<usize>,
    frame: usize,
    /// This frame or a caller's lies in the chosen binary.
    chosen: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    pub instructions: u64,
}

/// A row of `stacks`.
struct Context {
    thread: (Option<i64>, Option<i64>),
    depth: Option<i64>,
    stack_id: Option<i64>,
    parent_id: Option<i64>,
    frame: usize,
    chosen: bool,
    counts: Counts,
}

impl<F: Clone + Eq + Hash> CallTree<F> {
    /// With `--binary`, only the stacks that pass through that binary count.
    pub fn read(request: &Request<'_>, mut frame: impl FnMut(Function) -> F) -> Result<Self> {
        const COLUMNS: &[&str] = &[
            "pid",
            "tid",
            "depth",
            "stack_id",
            "parent_id",
            "calls",
            "instructions",
        ];
        let selection = Selection::new(request)?;
        let mut tree = Self {
            frames: Numbering::default(),
            nodes: Numbering::default(),
            counts: Vec::new(),
        };
        let columns = [COLUMNS, Function::COLUMNS].concat();
        let (mut met, mut contexts) = (Met::default(), Vec::new());
        request.dataset.scan(Table::Stacks, &columns, |row| {
            if met.note(row) {
                tree.merge(std::mem::take(&mut contexts));
            }
            let function = Function::read(row);
            contexts.push(Context {
                thread: (row.int("pid"), row.int("tid")),
                depth: row.int("depth"),
                stack_id: row.int("stack_id"),
                parent_id: row.int("parent_id"),
                frame: tree.frames.number(frame(function)),
                chosen: function.is_chosen(request, &selection),
                counts: Counts {
                    calls: row.uint("calls").unwrap_or(0),
                    instructions: row.uint("instructions").unwrap_or(0),
                },
            });
            Ok(())
        })?;
        tree.merge(contexts);
        if tree.counts.iter().all(|counts| counts.instructions == 0) {
            return Err(Error::input(
                request.dataset.location(),
                "holds no call stack to export. Convert again with --force, or choose another --binary",
            ));
        }
        Ok(tree)
    }

    /// Adds the rows of one recording.
    fn merge(&mut self, mut contexts: Vec<Context>) {
        contexts.sort_by_key(|context| context.depth);
        let mut nodes = FxHashMap::default();
        for context in contexts {
            let caller = nodes.get(&(context.thread, context.parent_id)).copied();
            let chosen = context.chosen || caller.is_some_and(|node| self.nodes[node].chosen);
            let node = self.nodes.number(Node {
                caller,
                frame: context.frame,
                chosen,
            });
            nodes.insert((context.thread, context.stack_id), node);
            self.counts
                .resize(self.nodes.values().len(), Counts::default());
            if chosen {
                let (sum, counts) = (&mut self.counts[node], context.counts);
                sum.calls = sum.calls.saturating_add(counts.calls);
                sum.instructions = sum.instructions.saturating_add(counts.instructions);
            }
        }
    }

    /// Each stack that has counts: the numbers of its frames, innermost first.
    pub fn stacks(&self) -> impl Iterator<Item = (impl Iterator<Item = usize>, Counts)> {
        let frames = |node| {
            iter::successors(Some(node), |&node| self.nodes[node].caller)
                .map(|node| self.nodes[node].frame)
        };
        (self.counts.iter().enumerate())
            .filter(|&(_, &counts)| counts != Counts::default())
            .map(move |(node, &counts)| (frames(node), counts))
    }
}
