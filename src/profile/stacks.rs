//! The `stacks` of all threads and recordings: each function's counts, who called it, and one tree.
//!
//! The merged tree of many threads has no natural bound. So rows are merged into a tree only until
//! that is large. Its counts, which add up across threads, are then settled, and it starts afresh.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_tree::{CallTree, Counts, ROOT, UNKNOWN_CALLERS};
use super::contexts::{self, Context, Link};
use super::names::{Builds, Function, Names, Renamed};
use super::sums::{Progress, Sum, add, sum_up};
use super::threads::{Thread, Threads};
use super::weight::Unit;
use crate::dataset::read::{Dataset, Numbering, StackShares};
use crate::error::Result;

/// One thread's contexts may take a tree past this.
const MAX_NODES: usize = if cfg!(test) { 16 } else { 1 << 20 };

pub struct StacksRequest<'a> {
    pub unit: Unit,
    pub builds: Builds,
    /// `None` for all.
    pub threads: Option<&'a Threads>,
    pub keep: Keep,
}

/// How much of the merged tree is wanted. The counts of functions and calls are exact in any case.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Keep {
    #[default]
    Nothing,
    /// The lighter nodes are pruned whenever the tree outgrows its bound.
    Heaviest,
    All,
}

/// A recording's fingerprint, and a thread of it.
pub type Faulted = (String, Thread);

#[derive(Default)]
pub struct Stacks {
    pub functions: BTreeMap<Function, FunctionCounts>,
    pub calls: FxHashMap<(Caller, Function), CallCounts>,
    pub tree: CallTree<Function>,
    /// Of the chosen threads.
    pub shares: StackShares,
    /// The sums of the chosen threads, and of the others.
    pub all: Counts,
    pub left_out: Counts,
    /// The functions, in any build, that also ran in a thread that is not chosen but shares its
    /// process with one that is.
    pub shared: FxHashSet<Function>,
    /// Those of the chosen threads that end in a fault.
    pub faulted: Vec<Faulted>,
    keep: Keep,
}

#[derive(Clone, Copy, Default)]
pub struct FunctionCounts {
    pub own: Counts,
    /// The weight while it was on the stack, however many times it was.
    pub total: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Caller {
    Function(Function),
    Unknown,
    /// The thread began there.
    Nobody,
}

#[derive(Clone, Copy, Default)]
pub struct CallCounts {
    pub calls: u64,
    /// The weight while such a call was on the stack.
    pub total: u64,
}

impl Stacks {
    pub fn read(
        dataset: &Dataset,
        names: &mut Names,
        progress: Progress<'_>,
        request: &StacksRequest<'_>,
    ) -> Result<Self> {
        sum_up(dataset, names, progress, |chunk, names| {
            let mut merger = Merger::keeping(request.keep);
            for recording in chunk.chunks(1) {
                let id = &recording.recordings()[0].recording;
                let chosen = request.threads.map(|threads| threads.in_recording(id));
                contexts::scan(&recording, names, request.unit, |context| match chosen {
                    Some(chosen) if !chosen.has_thread(context.thread) => {
                        merger.leave_out(&context, chosen.has_process(context.thread.0))
                    }
                    _ => {
                        let faulted = context.faulted.then(|| (id.clone(), context.thread));
                        merger.stacks.faulted.extend(faulted);
                        merger.push(context, request.builds)
                    }
                })?;
                merger.merge();
            }
            merger.settle();
            Ok(merger.stacks)
        })
    }

    /// Those of each of these threads of one recording, in any build, with trees that are pruned to
    /// `max_nodes`.
    pub fn read_threads(
        recording: &Dataset,
        names: &mut Names,
        unit: Unit,
        threads: &[Thread],
        max_nodes: usize,
    ) -> Result<Vec<Self>> {
        let mut mergers = Vec::from_iter(threads.iter().map(|_| Merger::keeping(Keep::All)));
        let finish = |merger: &mut Merger| {
            merger.merge();
            merger.settle();
            merger.rows = Vec::new();
            merger.nodes = FxHashMap::default();
            merger.stacks.tree = merger.stacks.tree.pruned_to(max_nodes);
        };
        let mut current = (None, None);
        contexts::scan(recording, names, unit, |context| {
            if current.0 != Some(context.thread) {
                current
                    .1
                    .into_iter()
                    .for_each(|index: usize| finish(&mut mergers[index]));
                current = (
                    Some(context.thread),
                    threads.iter().position(|&it| it == context.thread),
                );
            }
            if let Some(index) = current.1 {
                mergers[index].push(context, Builds::Together);
            }
        })?;
        current
            .1
            .into_iter()
            .for_each(|index| finish(&mut mergers[index]));
        Ok(mergers.into_iter().map(|merger| merger.stacks).collect())
    }

    fn add_tree(&mut self, tree: &CallTree<Function>, translate: impl Fn(&Function) -> Function) {
        if self.keep != Keep::Nothing {
            self.tree.add(tree, translate);
        }
        if self.keep == Keep::Heaviest && self.tree.nodes.len() > MAX_NODES {
            self.tree = self.tree.pruned_to(MAX_NODES / 4);
        }
    }
}

impl Sum for Stacks {
    fn add(&mut self, other: Self, renamed: &Renamed) {
        self.keep = other.keep;
        self.shares.add(other.shares);
        self.all.add(other.all);
        self.left_out.add(other.left_out);
        self.faulted.extend(other.faulted);
        (self.shared).extend(other.shared.iter().map(|&it| renamed.function(it)));
        for (function, more) in other.functions {
            let counts = self
                .functions
                .entry(renamed.function(function))
                .or_default();
            counts.own.add(more.own);
            add(&mut counts.total, more.total);
        }
        for ((caller, callee), more) in other.calls {
            let caller = match caller {
                Caller::Function(function) => Caller::Function(renamed.function(function)),
                other => other,
            };
            let counts = self.calls.entry((caller, renamed.function(callee)));
            counts.or_default().add(more);
        }
        self.add_tree(&other.tree, |&function| renamed.function(function));
    }
}

impl CallCounts {
    fn add(&mut self, more: Self) {
        add(&mut self.calls, more.calls);
        add(&mut self.total, more.total);
    }
}

#[derive(Default)]
struct Merger {
    stacks: Stacks,
    /// The contexts that `stacks` does not count yet.
    tree: CallTree<Function>,
    /// A thread's rows are together, but one may come before its parent's. So they are gathered.
    rows: Vec<Gathered>,
    thread: Thread,
    /// The node of each gathered row, by its `root_known` and `stack_id`.
    nodes: FxHashMap<(bool, Option<i64>), usize>,
}

struct Gathered {
    link: Link,
    frame: usize,
    counts: Counts,
}

impl Merger {
    fn keeping(keep: Keep) -> Self {
        let mut merger = Self::default();
        merger.stacks.keep = keep;
        merger
    }

    #[inline]
    fn push(&mut self, context: Context, builds: Builds) {
        if std::mem::replace(&mut self.thread, context.thread) != context.thread {
            self.merge();
        }
        let Context { link, counts, .. } = context;
        (self.stacks.shares).count(counts.instructions, link.root_known, context.folded);
        let frame = self.tree.frames.number(builds.of(context.function));
        self.rows.push(Gathered {
            link,
            frame,
            counts,
        });
    }

    fn leave_out(&mut self, context: &Context, in_chosen_process: bool) {
        self.stacks.left_out.add(context.counts);
        if in_chosen_process && context.counts.instructions > 0 {
            self.stacks.shared.insert(context.function.in_any_build());
        }
    }

    /// Moves the gathered rows into the tree.
    fn merge(&mut self) {
        let mut order = Vec::from_iter(0..self.rows.len());
        order.sort_by_key(|&index| self.rows[index].link.depth);
        for Gathered {
            link,
            frame,
            counts,
        } in order.into_iter().map(|index| &self.rows[index])
        {
            let parent = match link.parent_id {
                None if link.root_known => ROOT,
                None => UNKNOWN_CALLERS,
                id => *(self.nodes.get(&(link.root_known, id))).unwrap_or(&UNKNOWN_CALLERS),
            };
            let node = self.tree.child(parent, *frame);
            self.tree.nodes[node].counts.add(*counts);
            self.nodes.insert((link.root_known, link.stack_id), node);
        }
        self.rows.clear();
        // Clearing a table takes as long as its capacity, which one large thread would set.
        self.nodes.clear();
        self.nodes.shrink_to(1 << 14);
        if self.tree.nodes.len() > MAX_NODES {
            self.settle();
        }
    }

    /// Moves the tree's counts into `stacks`. A total is that of the outermost frames, which hold
    /// the recursive ones.
    fn settle(&mut self) {
        let tree = std::mem::take(&mut self.tree);
        let totals = tree.totals();

        // The first two nodes have no frame, and stand for themselves.
        let key = |node: usize| tree.nodes[node].frame.map_or(node, |frame| frame + 2);
        let function_keys = Vec::from_iter((0..totals.len()).map(key));
        let mut pairs = Numbering::default();
        let call = |node: usize| pairs.number((key(tree.nodes[node].parent), key(node)));
        let call_keys = Vec::from_iter((0..totals.len()).map(call));

        let mut functions = vec![FunctionCounts::default(); tree.frames.values().len() + 2];
        let mut calls = vec![CallCounts::default(); pairs.values().len()];
        let outermost = [&function_keys, &call_keys].map(|keys| tree.outermost(keys));
        for (index, node) in tree.nodes.iter().enumerate() {
            let [function_total, total] =
                [0, 1].map(|it| totals[index] * u64::from(outermost[it][index]));
            let function = &mut functions[function_keys[index]];
            function.own.add(node.counts);
            add(&mut function.total, function_total);
            calls[call_keys[index]].add(CallCounts {
                calls: node.counts.calls,
                total,
            });
        }
        for (&function, more) in tree.frames.values().iter().zip(&functions[2..]) {
            let counts = self.stacks.functions.entry(function).or_default();
            counts.own.add(more.own);
            add(&mut counts.total, more.total);
            self.stacks.all.add(more.own);
        }
        for (&(caller, callee), more) in pairs.values().iter().zip(calls) {
            let caller = match caller {
                ROOT => Caller::Nobody,
                UNKNOWN_CALLERS => Caller::Unknown,
                key => Caller::Function(tree.frames[key - 2]),
            };
            if let Some(frame) = callee.checked_sub(2) {
                let counts = self.stacks.calls.entry((caller, tree.frames[frame]));
                counts.or_default().add(more);
            }
        }
        match self.stacks.tree.frames.values() {
            [] if self.stacks.keep != Keep::Nothing => self.stacks.tree = tree,
            _ => self.stacks.add_tree(&tree, |&function| function),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(start: u64) -> Function {
        let start = Some(start);
        Function {
            start,
            ..Function::default()
        }
    }

    #[test]
    fn the_tree_is_bounded_across_threads_and_the_counts_stay_exact() {
        const THREADS: u64 = 100;
        let mut merger = Merger::keeping(Keep::Heaviest);
        for thread in 1..=THREADS {
            // Function 0 calls one that only this thread has, which calls function 0.
            for (depth, start) in (0..).zip([0, thread, 0]) {
                let context = Context {
                    thread: (None, Some(thread as i64)),
                    link: Link {
                        root_known: true,
                        depth: Some(depth),
                        stack_id: Some(depth),
                        parent_id: (depth > 0).then_some(depth - 1),
                    },
                    folded: false,
                    faulted: false,
                    function: function(start),
                    counts: Counts {
                        calls: 1,
                        instructions: 1,
                        weight: 1,
                        below: 0,
                    },
                };
                merger.push(context, Builds::Apart);
                assert!(
                    merger.tree.nodes.len().max(merger.stacks.tree.nodes.len()) <= 2 * MAX_NODES
                );
            }
        }
        merger.merge();
        merger.settle();
        let Stacks {
            functions,
            calls,
            tree,
            ..
        } = merger.stacks;
        let counts = functions[&function(0)];
        assert_eq!(
            (counts.own.weight, counts.total),
            (2 * THREADS, 3 * THREADS)
        );
        assert_eq!(
            calls[&(Caller::Function(function(0)), function(7))].total,
            2
        );
        assert_eq!(tree.totals()[ROOT], 3 * THREADS);
    }
}
