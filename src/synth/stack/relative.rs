//! Summarises a stint's calls without knowing the stack that it starts on.
//!
//! The summary is a series of *segments*. Each has a tree of calling contexts whose root is the
//! frame on top when it began, the frames that it leaves pushed, and the step that ended it
//! because only the frames below could decide it.

use rustc_hash::FxHashMap;

use super::function::{FunctionId, Functions};
use super::rules::{Entry, Frame, Rules};
use super::step::{Move, Step, Token};
use crate::flow::LegId;
use crate::synth::spool::{put, put_option};

/// What is left to the whole stack.
#[derive(Clone, Copy)]
pub enum Deferred {
    /// The stint starts with this leg, which tells the function if the stack is empty.
    Enter(LegId),
    Step(LegId),
    /// Trace was lost, and with it any number of calls and returns.
    Forget,
    End,
}

/// A row, for `calls`.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// Counted from the stint's start, as `instructions` is.
    pub row: u64,
    pub instructions: u64,
    pub time: Option<u64>,
    pub passes: bool,
}

struct Node {
    parent: u32,
    function: FunctionId,
    calls: u32,
    instructions: u64,
}

#[derive(Default)]
pub struct RelativeStack {
    /// Numbered through the piece, so that a sample can name one.
    nodes: Vec<Node>,
    children: FxHashMap<(u32, FunctionId), u32>,
    frames: Vec<Frame>,
    root: u32,
    pub top: u32,
    resumes_at: Option<Token>,
    pub summary: Vec<u8>,
    pub segments: u64,
}

impl RelativeStack {
    pub fn start_piece(&mut self) {
        self.nodes.clear();
        self.children.clear();
    }

    pub fn node_count(&self) -> u64 {
        self.nodes.len() as u64
    }

    pub fn start_segment(&mut self) {
        (self.root, self.top) = (self.nodes.len() as u32, self.nodes.len() as u32);
        self.nodes.push(Node {
            parent: self.root,
            function: FunctionId::default(),
            calls: 0,
            instructions: 0,
        });
    }

    #[inline(always)]
    pub fn run(&mut self, instructions: u64) {
        self.nodes[self.top as usize].instructions += instructions;
    }

    /// The context in which the top frame calls `function`.
    #[inline]
    pub fn child(&mut self, function: FunctionId) -> u32 {
        *self
            .children
            .entry((self.top, function))
            .or_insert_with(|| {
                self.nodes.push(Node {
                    parent: self.top,
                    function,
                    calls: 0,
                    instructions: 0,
                });
                self.nodes.len() as u32 - 1
            })
    }

    #[inline(always)]
    pub fn call(&mut self, function: FunctionId, node: u32, returns_to: Token) {
        self.frames.push(Frame {
            function,
            entry: Entry::Call,
            returns_to,
            node,
        });
        self.nodes[node as usize].calls += 1;
        self.top = node;
    }

    /// Takes a return to the top frame's caller, if that is what this is.
    #[inline(always)]
    pub fn plain_return(&mut self, target: Token) -> bool {
        let frame = self
            .frames
            .pop_if(|frame| frame.returns_to == target && frame.entry == Entry::Call);
        frame
            .inspect(|_| self.top = self.frames.last().map_or(self.root, |frame| frame.node))
            .is_some()
    }

    /// Takes any step, and says whether these frames were enough to decide it.
    pub fn step(&mut self, step: Step, functions: &Functions, counted: bool) -> bool {
        let rules = Rules {
            functions,
            frames: &self.frames,
            partial: true,
        };
        // Where trace last ended may lie in another stint.
        let knows_enough = self.resumes_at.is_some() || !matches!(step.action, Move::Begin(_));
        let Some(plan) = rules
            .plan(step.action, self.resumes_at)
            .filter(|_| knows_enough)
        else {
            return false;
        };
        self.frames.truncate(plan.keep);
        self.top = self.frames.last().map_or(self.root, |frame| frame.node);
        if let Some(push) = plan.push {
            self.top = self.child(push.function);
            self.frames.push(Frame {
                function: push.function,
                entry: push.entry,
                returns_to: push.returns_to,
                node: self.top,
            });
        }
        let entered = plan.reentered || plan.push.is_some_and(|push| push.counted);
        self.nodes[self.top as usize].calls += u32::from(entered && counted);
        self.resumes_at = step.resumes_at;
        true
    }

    /// Ends the segment. `Stitcher` reads what this writes.
    pub fn defer(&mut self, deferred: Deferred, position: Position) {
        let (out, root) = (&mut self.summary, self.root);
        let nodes = &self.nodes[root as usize..];
        put(out, nodes.len() as u64);
        for (index, node) in (root..).zip(nodes) {
            put(out, index - node.parent);
            put(out, node.function.0);
            put(out, node.calls);
            put(out, node.instructions);
        }
        put(out, self.frames.len() as u64);
        for frame in self.frames.drain(..) {
            put(out, frame.node - root);
            put(out, frame.function.0);
            put(out, frame.entry as u8);
            put(out, frame.returns_to);
        }
        put_option(out, self.resumes_at.take());
        let (tag, leg) = match deferred {
            Deferred::Enter(leg) => (0_u8, leg),
            Deferred::Step(leg) => (1, leg),
            Deferred::Forget => (2, LegId(0)),
            Deferred::End => (3, LegId(0)),
        };
        put(out, tag);
        put(out, leg.0);
        put(out, position.row);
        put(out, position.instructions);
        put_option(out, position.time);
        put(out, position.passes);
        self.segments += 1;
        if !matches!(deferred, Deferred::End) {
            self.start_segment();
        }
    }
}
