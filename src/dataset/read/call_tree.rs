//! The `stacks` of all threads and recordings, merged into one tree.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Dataset, Numbering, Row};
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
    /// The node of each parent node and frame.
    children: FxHashMap<(usize, usize), usize>,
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
    thread: (Option<i64>, Option<i64>),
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
            children: FxHashMap::default(),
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
        ];
        let mut tree = Self::default();
        // A row may come before its parent's, so a recording's rows are gathered first.
        let (mut recording, mut rows) = (String::new(), Vec::new());
        dataset.scan(Table::Stacks, COLUMNS, |row| {
            if recording != row.recording().recording {
                recording.clone_from(&row.recording().recording);
                tree.merge(std::mem::take(&mut rows), roots);
            }
            let (frame, chosen) = frame(row);
            rows.push(StackRow {
                thread: (row.int("pid"), row.int("tid")),
                root_known: row.flag("root_known") == Some(true),
                depth: row.int("depth"),
                stack_id: row.int("stack_id"),
                parent_id: row.int("parent_id"),
                frame: tree.frames.number(frame),
                chosen,
                counts: Counts {
                    calls: row.uint("calls").unwrap_or(0),
                    instructions: row.uint("instructions").unwrap_or(0),
                },
            });
            Ok(())
        })?;
        tree.merge(rows, roots);
        Ok(tree)
    }

    /// Adds another tree, whose frames `translate` turns into this one's.
    pub fn add(&mut self, other: Self, translate: impl Fn(&F) -> F) {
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
        *self.children.entry((parent, frame)).or_insert_with(|| {
            self.nodes.push(Node {
                parent,
                frame: Some(frame),
                counts: Counts::default(),
            });
            self.nodes.len() - 1
        })
    }

    /// Adds the rows of one recording.
    fn merge(&mut self, mut rows: Vec<StackRow>, roots: Roots) {
        rows.sort_by_key(|row| row.depth);
        let unknown = match roots {
            Roots::Together => ROOT,
            Roots::Apart => UNKNOWN_CALLERS,
        };
        let mut merged = FxHashMap::default();
        for row in rows {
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
