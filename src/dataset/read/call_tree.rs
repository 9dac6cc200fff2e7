//! The `stacks` of all threads and recordings, merged into one tree.

use std::hash::Hash;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Dataset, Numbering, Row, StackShares};
use crate::error::Result;
use crate::schema::Table;

/// The node above every thread's outermost frame.
pub const ROOT: usize = 0;
/// With [`Roots::Apart`], the node above each stack that does not reach back to its thread's start.
pub const UNKNOWN_CALLERS: usize = 1;

/// Whether stacks with an unknown root are merged with those whose root is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Roots {
    Together,
    Apart,
}

/// Calling contexts, merged wherever their paths of frames `F` are equal.
pub struct CallTree<F> {
    pub frames: Numbering<F>,
    /// A node comes after its parent.
    pub nodes: Vec<Node>,
    /// Of all rows, chosen or not.
    pub shares: StackShares,
    /// The parent and the frame of each node after the first two.
    children: Numbering<(usize, usize)>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub parent: usize,
    /// An index of `frames`; `None` for [`ROOT`] and [`UNKNOWN_CALLERS`].
    pub frame: Option<usize>,
    /// Of the function itself, without its callees.
    pub counts: Counts,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    pub instructions: u64,
}

impl Counts {
    /// Only a damaged file's counts can saturate.
    fn add(&mut self, more: Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.instructions = self.instructions.saturating_add(more.instructions);
    }
}

/// A row of `stacks`.
struct StackRow {
    thread: [Option<i32>; 2],
    root_known: bool,
    depth: Option<i64>,
    stack_id: Option<i64>,
    parent_id: Option<i64>,
    frame: usize,
    chosen: bool,
    counts: Counts,
}

impl<F> Default for CallTree<F> {
    fn default() -> Self {
        Self {
            frames: Numbering::default(),
            nodes: vec![Node::default(); UNKNOWN_CALLERS + 1],
            shares: StackShares::default(),
            children: Numbering::default(),
        }
    }
}

impl<F: Clone + Eq + Hash> CallTree<F> {
    /// `frame` gets each row, whose first columns are `dso`, `build_id`, `symbol` and `function`.
    /// It gives the row's frame, and whether it is chosen: only stacks with a chosen frame count.
    pub fn read(
        dataset: &Dataset,
        roots: Roots,
        mut frame: impl FnMut(&Row<'_>) -> (F, bool),
    ) -> Result<Self> {
        const COLUMNS: &[&str] = &[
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
            "folded",
        ];
        let mut tree = Self::default();
        // A row may come before its parent's, so a recording's rows are gathered first.
        let (mut recording, mut rows) = (std::ptr::null(), Vec::new());
        let [
            pid,
            tid,
            stack_id,
            parent_id,
            depth,
            root_known,
            calls,
            instructions,
            folded,
        ]: [usize; 9] = std::array::from_fn(|index| 4 + index);
        dataset.scan(Table::Stacks, COLUMNS, |row| {
            if !std::ptr::eq(
                std::mem::replace(&mut recording, row.recording()),
                row.recording(),
            ) {
                tree.merge(&mut rows, roots);
            }
            let (frame, chosen) = frame(row);
            let root_known = row.flag(root_known) == Some(true);
            let instructions = row.uint(instructions).unwrap_or(0);
            tree.shares
                .count(instructions, root_known, row.flag(folded) == Some(true));
            rows.push(StackRow {
                thread: [pid, tid].map(|column| row.int(column).map(|id| id as i32)),
                root_known,
                depth: row.int(depth),
                stack_id: row.int(stack_id),
                parent_id: row.int(parent_id),
                frame: tree.frames.number(frame),
                chosen,
                counts: Counts {
                    calls: row.uint(calls).unwrap_or(0),
                    instructions,
                },
            });
            Ok(())
        })?;
        tree.merge(&mut rows, roots);
        Ok(tree)
    }

    /// Adds another tree, whose frames `translate` turns into this one's.
    pub fn add(&mut self, other: Self, translate: impl Fn(&F) -> F) {
        self.shares.add(other.shares);
        let frames = other.frames.values().iter();
        let frames = Vec::from_iter(frames.map(|frame| self.frames.number(translate(frame))));
        let mut own = Vec::with_capacity(other.nodes.len());
        for (index, node) in other.nodes.iter().enumerate() {
            own.push(
                (node.frame).map_or(index, |frame| self.child(own[node.parent], frames[frame])),
            );
            self.nodes[own[index]].counts.add(node.counts);
        }
    }

    fn child(&mut self, parent: usize, frame: usize) -> usize {
        let node = UNKNOWN_CALLERS + 1 + self.children.number((parent, frame));
        if node == self.nodes.len() {
            self.nodes.push(Node {
                parent,
                frame: Some(frame),
                counts: Counts::default(),
            });
        }
        node
    }

    /// Takes the rows of one recording.
    fn merge(&mut self, rows: &mut Vec<StackRow>, roots: Roots) {
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by_key(|&index| rows[index].depth);
        let unknown = match roots {
            Roots::Together => ROOT,
            Roots::Apart => UNKNOWN_CALLERS,
        };
        let mut merged = FxHashMap::with_capacity_and_hasher(rows.len(), FxBuildHasher);
        for row in order.into_iter().map(|index| &rows[index]) {
            let key = |id| (row.thread, row.root_known, id);
            let (parent, caller_chosen) = match row.parent_id {
                None if row.root_known => (ROOT, false),
                None => (unknown, false),
                id => *merged.get(&key(id)).unwrap_or(&(unknown, false)),
            };
            let node = self.child(parent, row.frame);
            let chosen = row.chosen || caller_chosen;
            if chosen {
                self.nodes[node].counts.add(row.counts);
            }
            merged.insert(key(row.stack_id), (node, chosen));
        }
        rows.clear();
    }

    /// Each stack that has counts: the numbers of its frames, innermost first.
    pub fn stacks(&self) -> impl Iterator<Item = (impl Iterator<Item = usize>, Counts)> {
        let frames = |node| {
            std::iter::successors(Some(node), |node: &&Node| Some(&self.nodes[node.parent]))
                .map_while(|node| node.frame)
        };
        (self.nodes.iter())
            .filter(|node| node.counts != Counts::default())
            .map(move |node| (frames(node), node.counts))
    }
}
