//! Summarises a stint's calls without knowing the stack that it starts on.
//!
//! The summary is a series of *segments*. Each has a tree of calling contexts whose root is the
//! frame on top when it began, the frames that it leaves pushed, and the step that ended it
//! because only the frames below could decide it.

use rustc_hash::FxHashMap;

use super::function::{FunctionId, Functions};
use super::rules::{Entry, Frame, Rules};
use super::step::{Move, NOWHERE, Step, Token};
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

/// A leg that enters a function, with the contexts on both its sides when it last did.
#[derive(Clone, Copy, Default)]
pub struct CallSite {
    callee: FunctionId,
    parent: u32,
    child: u32,
}

impl CallSite {
    pub fn new(callee: FunctionId) -> Self {
        Self {
            callee,
            parent: u32::MAX,
            child: 0,
        }
    }

    /// Contexts are numbered anew in each piece.
    pub fn forget(&mut self) {
        *self = Self::new(self.callee);
    }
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
    /// By parent and function.
    children: FxHashMap<u64, u32>,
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

    /// The context in which `parent` calls `function`.
    #[inline(never)]
    fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        *self
            .children
            .entry(u64::from(parent) << 32 | u64::from(function.0))
            .or_insert_with(|| {
                self.nodes.push(Node {
                    parent,
                    function,
                    calls: 0,
                    instructions: 0,
                });
                self.nodes.len() as u32 - 1
            })
    }

    #[inline(always)]
    fn enter(&mut self, parent: u32, site: &mut CallSite, entry: Entry, returns_to: Token) {
        if site.parent != parent {
            (site.parent, site.child) = (parent, self.child(parent, site.callee));
        }
        self.frames.push(Frame {
            function: site.callee,
            entry,
            returns_to,
            binding: false,
            node: site.child,
        });
        self.nodes[site.child as usize].calls += 1;
        self.top = site.child;
    }

    #[inline(always)]
    pub fn call(&mut self, site: &mut CallSite, returns_to: Token) {
        self.enter(self.top, site, Entry::Call, returns_to);
    }

    /// Takes a jump to the start of a function from a frame that was called, if this is one.
    #[inline(always)]
    pub fn plain_tail_call(&mut self, site: &mut CallSite, target: Token) -> bool {
        let plain = |top: &&Frame| {
            top.entry == Entry::Call
                && !top.binding
                && top.function != site.callee
                && top.returns_to != target
        };
        let Some(&top) = self.frames.last().filter(plain) else {
            return false;
        };
        if top.function.is_plt() {
            self.frames.pop();
            self.enter(
                self.nodes[top.node as usize].parent,
                site,
                Entry::Call,
                top.returns_to,
            );
        } else {
            self.enter(top.node, site, Entry::Tail, NOWHERE);
        }
        true
    }

    /// Takes a return to the caller of the top chain, if this is one.
    #[inline(always)]
    pub fn plain_return(&mut self, target: Token) -> bool {
        let base = self
            .frames
            .iter()
            .rposition(|frame| frame.entry != Entry::Tail);
        let Some(base) = base.filter(|&base| {
            self.frames[base].entry == Entry::Call && self.frames[base].returns_to == target
        }) else {
            return false;
        };
        self.top = self.nodes[self.frames[base].node as usize].parent;
        self.frames.truncate(base);
        true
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
            self.top = self.child(self.top, push.function);
            self.frames.push(push.frame(self.top));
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
            put(out, frame.binding);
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
