//! A thread's calling contexts: the rows of `stacks`.
//!
//! A context that is too deep, or too rare in a thread that has too many, is *folded*: its row
//! keeps its function but hangs under its nearest caller that is not, with no frames in between.

use rustc_hash::FxHashMap;

use super::durations::{ContextDurations, Durations};
use super::fault::FaultFrame;
use super::frame::{Entry, Frame};
use super::function::FunctionId;
use super::ids::StackIds;
use super::stack::{Observer, Row};
use super::summary::Passage;
use super::thread::{Part, Thread};
use super::weights::{Heavy, path_hash};
use crate::error::Result;
use crate::lookup::Lookup;

/// The frames of a stack that have contexts of their own; deeper ones are folded.
const MAX_DEPTH: usize = 1024;
const NO_PARENT: u32 = u32::MAX;

/// A row of `stacks`.
pub struct StackRow {
    pub context: CallingContext,
    /// With `--durations`.
    pub durations: Option<Box<Durations>>,
    /// If it is in the backtrace of a fault that its thread ends in.
    pub fault: Option<Box<FaultFrame>>,
}

#[derive(Clone, Copy)]
pub struct CallingContext {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub id: u64,
    pub parent_id: Option<u64>,
    pub depth: u32,
    pub root_known: bool,
    pub folded: bool,
    pub function: FunctionId,
    pub calls: u64,
    pub instructions: u64,
    pub total_instructions: u64,
}

/// Half the size of a row.
#[derive(Clone, Copy)]
struct Context {
    id: u64,
    /// The hash of its path, which is also its `id` unless two functions share a name.
    path: u64,
    parent: u32,
    function: FunctionId,
    depth: u16,
    root_known: bool,
    folded: bool,
    calls: u64,
    instructions: u64,
}

pub struct Contexts<'a> {
    thread: &'a Thread<'a>,
    /// The contexts that are not folded; `None` for all.
    heavy: Option<Heavy<'a>>,
    /// Each comes after its parent.
    contexts: Vec<Context>,
    by_id: Lookup,
    /// The context of each frame.
    stack: Vec<u32>,
    /// The context of each node of the slice part.
    nodes: Vec<u32>,
    durations: ContextDurations,
    /// By context.
    backtrace: FxHashMap<usize, FaultFrame>,
}

impl<'a> Contexts<'a> {
    pub fn new(thread: &'a Thread<'a>, heavy: Option<Heavy<'a>>) -> Self {
        Self {
            thread,
            heavy,
            contexts: Vec::new(),
            by_id: Lookup::default(),
            stack: Vec::new(),
            nodes: Vec::new(),
            durations: ContextDurations::default(),
            backtrace: FxHashMap::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.contexts.len()
    }

    /// Counts the durations of the slice part that was just followed, and gives its samples their
    /// `stack_id`.
    pub fn finish_part(&mut self, part: &Part<'_>, ids: Option<&StackIds>) -> Result<()> {
        if let Some(durations) = part.durations {
            let nodes = self.thread.spool.read(durations.nodes.clone())?;
            let contexts = self.nodes.iter().map(|&context| index_of(context));
            self.durations.grow_to(self.contexts.len());
            self.durations.add(durations, nodes, contexts);
        }
        if let Some(ids) = ids {
            let context = |node: usize| self.contexts.get(self.nodes[node] as usize);
            let id_of = |node| context(node).map_or(0, |context| context.id);
            ids.set(part.first_node, self.nodes.len(), id_of)?;
        }
        self.nodes.clear();
        Ok(())
    }

    /// Takes frames of the present stack. Of those that are folded into one row, the last stands.
    pub fn set_backtrace(&mut self, frames: Vec<(usize, FaultFrame)>) {
        let in_context = |(depth, frame): (usize, _)| (self.stack[depth] as usize, frame);
        self.backtrace = frames.into_iter().map(in_context).collect();
    }

    /// The top frame's row, with no total.
    pub fn top(&self) -> CallingContext {
        self.row(self.stack[self.stack.len() - 1] as usize, 0)
    }

    /// Each comes after its parent. Those in which the filters leave nothing are left out.
    pub fn rows(&self) -> impl Iterator<Item = StackRow> {
        let durations = (self.durations).rounded(|index| index_of(self.contexts[index].parent));
        let mut totals = vec![(0, false); self.contexts.len()];
        (self.backtrace.keys()).for_each(|&index| totals[index].1 = true);
        for (index, context) in self.contexts.iter().enumerate().rev() {
            let total = totals[index].0 + context.instructions;
            let is_used = totals[index].1 || total > 0 || context.calls > 0;
            totals[index] = (total, is_used);
            if let Some(parent) = totals.get_mut(context.parent as usize) {
                *parent = (parent.0 + total, parent.1 || is_used);
            }
        }
        (totals.into_iter().enumerate())
            .filter(|(_, (_, is_used))| *is_used)
            .map(move |(index, (total, _))| StackRow {
                context: self.row(index, total),
                durations: durations.get(index).copied().map(Box::new),
                fault: self.backtrace.get(&index).copied().map(Box::new),
            })
    }

    fn row(&self, index: usize, total_instructions: u64) -> CallingContext {
        let context = &self.contexts[index];
        CallingContext {
            pid: self.thread.pid,
            tid: self.thread.tid,
            id: context.id,
            parent_id: (self.contexts.get(context.parent as usize)).map(|parent| parent.id),
            depth: context.depth.into(),
            root_known: context.root_known,
            folded: context.folded,
            function: context.function,
            calls: context.calls,
            instructions: context.instructions,
            total_instructions,
        }
    }

    /// `root_known` matters only with no parent.
    fn child(&mut self, mut parent: u32, function: FunctionId, root_known: bool) -> u32 {
        let Thread {
            code, functions, ..
        } = *self.thread;
        let hash = functions.hash(code, function);
        let path = path_hash(root_known.into(), hash);
        let mut new = Context {
            id: path,
            path,
            parent,
            function,
            depth: 0,
            root_known,
            folded: false,
            calls: 0,
            instructions: 0,
        };
        if let Some(mut above) = self.contexts.get(parent as usize) {
            new.path = path_hash(above.path, hash);
            new.folded = above.folded
                || usize::from(above.depth) + 1 == MAX_DEPTH
                || self.heavy.is_some_and(|heavy| !heavy.contains(new.path));
            if above.folded {
                parent = above.parent;
                above = &self.contexts[parent as usize];
            }
            new.id = match (new.folded, above.id == above.path) {
                (true, _) => path_hash(!above.id, hash),
                (false, true) => new.path,
                (false, false) => path_hash(above.id, hash),
            };
            (new.parent, new.depth, new.root_known) = (parent, above.depth + 1, above.root_known);
        }
        loop {
            let (next, id_of) = (self.contexts.len() as u32, |i: u32| {
                self.contexts[i as usize].id
            });
            let index = self.by_id.number(new.id, id_of, next);
            if index == next {
                self.contexts.push(new);
            }
            let found = &self.contexts[index as usize];
            if (found.parent, found.function) == (parent, function) {
                return index;
            }
            // The caller has called another function of this name before.
            new.id = path_hash(new.id, functions.hash_of_address(code, function));
        }
    }
}

fn index_of(context: u32) -> Option<usize> {
    (context != NO_PARENT).then_some(context as usize)
}

impl Observer for Contexts<'_> {
    fn count(&mut self, passage: &Passage<'_>) {
        let (first, top) = (self.nodes.len(), self.stack.last().copied());
        self.nodes.push(top.unwrap_or(NO_PARENT));
        if let Some(top) = top {
            self.contexts[top as usize].instructions += passage.instructions;
        }
        for node in passage.nodes() {
            let index = self.child(
                self.nodes[first + node.parent as usize],
                node.function,
                false,
            );
            self.nodes.push(index);
            let context = &mut self.contexts[index as usize];
            context.calls += u64::from(node.calls);
            context.instructions += node.instructions;
        }
    }

    fn enter(&mut self, frame: &Frame, counted: bool, row: &Row) {
        let parent = self.stack.last().filter(|_| !frame.entry.is_root());
        let parent = parent.copied().unwrap_or(NO_PARENT);
        let index = self.child(parent, frame.function, frame.entry == Entry::Start);
        self.stack.push(index);
        self.contexts[index as usize].calls += u64::from(counted && row.passes);
    }

    fn enter_again(&mut self, row: &Row) {
        if let Some(&top) = self.stack.last() {
            self.contexts[top as usize].calls += u64::from(row.passes);
        }
    }

    fn leave(&mut self, _seen: bool, _row: &Row) {
        self.stack.pop();
    }
}
