//! Summarises a slice part's calls without knowing the stack that it starts on.
//!
//! The summary is a series of *segments*. Each has a tree of calling contexts whose root is the
//! frame on top when it began, the frames that it leaves pushed, and the step that ended it
//! because only the frames below could decide it.

use std::num::NonZeroU32;

use super::function::{FunctionId, Functions};
use super::rules::{Entry, Frame, Push, Rules};
use super::step::{Move, NOWHERE, ReturnAddress, Step};
use crate::flow::LegId;
use crate::lookup::Lookup;
use crate::synth::spool::put_option;
use crate::varint::put;

/// What is left to the whole stack.
#[derive(Clone, Copy)]
pub enum Deferred {
    /// The slice part starts with this leg, which tells the function if the stack is empty.
    Enter(LegId),
    Step(LegId),
    /// Trace was lost, and with it any number of calls and returns.
    Forget,
    End,
}

/// A row, for `calls`.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// Counted from the slice part's start, as `instructions` is.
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

/// Stands for all of a segment's frames, so that the same legs move equal states equally.
pub type StateId = NonZeroU32;

#[derive(Clone, Copy)]
struct State {
    /// The top one.
    frame: Frame,
    below: u32,
    depth: u32,
    /// Where the top chain returns to, and the state after that, if it was plainly called.
    returns_to: ReturnAddress,
    caller: Option<StateId>,
}

#[derive(Default)]
pub struct RelativeStack {
    /// Interner through the batch, so that a sample can name one.
    nodes: Vec<Node>,
    /// By parent and function.
    children: Lookup,
    states: Vec<State>,
    /// By the state below and the frame.
    pushed: Lookup,
    /// The states at the segment's start and now.
    root: u32,
    top: u32,
    /// The frames of the state that last needed them, and the state up to each.
    frames: Vec<Frame>,
    path: Vec<u32>,
    resumes_at: Option<ReturnAddress>,
    pub summary: Vec<u8>,
    pub segments: u64,
}

impl State {
    fn root(node: u32) -> Self {
        let frame = Frame {
            function: FunctionId::default(),
            entry: Entry::Root,
            returns_to: NOWHERE,
            binding: false,
            node,
        };
        Self {
            frame,
            below: 0,
            depth: 0,
            returns_to: NOWHERE,
            caller: None,
        }
    }
}

impl RelativeStack {
    pub fn start_batch(&mut self) {
        self.nodes.clear();
        self.children.clear();
        self.pushed.clear();
        self.summary.clear();
        // No state is numbered 0.
        self.states.clear();
        self.states.push(State::root(0));
    }

    pub fn node_count(&self) -> u64 {
        self.nodes.len() as u64
    }

    pub fn start_segment(&mut self) {
        let node = self.nodes.len() as u32;
        self.nodes.push(Node {
            parent: node,
            function: FunctionId::default(),
            calls: 0,
            instructions: 0,
        });
        (self.root, self.top) = (self.states.len() as u32, self.states.len() as u32);
        self.states.push(State::root(node));
        self.path.clear();
    }

    /// `None` while trace is off, when the next step depends on more than the frames.
    #[inline(always)]
    pub fn state(&self) -> Option<StateId> {
        StateId::new(self.top).filter(|_| self.resumes_at.is_none())
    }

    #[inline(always)]
    pub fn restore(&mut self, state: StateId) {
        self.top = state.get();
    }

    /// The present calling context.
    #[inline(always)]
    pub fn node(&self) -> u32 {
        self.states[self.top as usize].frame.node
    }

    pub fn add_instructions(&mut self, node: u32, instructions: u64) {
        self.nodes[node as usize].instructions += instructions;
    }

    pub fn add_calls(&mut self, node: u32, calls: u32) {
        self.nodes[node as usize].calls += calls;
    }

    fn push(&mut self, push: Push) {
        let key = |below: u32, frame: &Frame| {
            let pair = u64::from(below) << 32 | u64::from(frame.function.0);
            (
                pair,
                frame.returns_to,
                (frame.entry as u8) << 1 | u8::from(frame.binding),
            )
        };
        let (below, new) = (self.top, self.states.len() as u32);
        let key_of = |state: u32| {
            key(
                self.states[state as usize].below,
                &self.states[state as usize].frame,
            )
        };
        self.top = self.pushed.number(key(below, &push.frame(0)), key_of, new);
        if self.top == new {
            let under = self.states[below as usize];
            let (returns_to, caller) = match push.entry {
                Entry::Call => (push.returns_to, StateId::new(below)),
                Entry::Tail => (under.returns_to, under.caller),
                _ => (NOWHERE, None),
            };
            let frame = push.frame(self.child(under.frame.node, push.function));
            self.states.push(State {
                frame,
                below,
                depth: under.depth + 1,
                returns_to,
                caller,
            });
        }
    }

    /// The context in which `parent` calls `function`.
    fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        let key_of = |node: u32| {
            (
                self.nodes[node as usize].parent,
                self.nodes[node as usize].function,
            )
        };
        let node = self
            .children
            .number((parent, function), key_of, self.nodes.len() as u32);
        if node as usize == self.nodes.len() {
            self.nodes.push(Node {
                parent,
                function,
                calls: 0,
                instructions: 0,
            });
        }
        node
    }

    pub fn call(&mut self, function: FunctionId, returns_to: ReturnAddress) {
        self.push(Push {
            function,
            entry: Entry::Call,
            returns_to,
            counted: true,
            binding: false,
        });
    }

    /// Takes a return to the caller of the top chain, if this is one.
    #[inline(always)]
    pub fn plain_return(&mut self, target: ReturnAddress) -> bool {
        let top = &self.states[self.top as usize];
        let caller = top.caller.filter(|_| top.returns_to == target);
        caller.map(|caller| self.restore(caller)).is_some()
    }

    /// Brings `frames` and `path` up to date, which mostly changes only their ends.
    fn list_frames(&mut self) {
        let mut state = self.top;
        let State { frame, depth, .. } = self.states[state as usize];
        self.frames.resize(depth as usize, frame);
        self.path.resize(depth as usize, 0);
        for (listed, frame) in self.path.iter_mut().zip(&mut self.frames).rev() {
            if std::mem::replace(listed, state) == state {
                break;
            }
            State {
                frame: *frame,
                below: state,
                ..
            } = self.states[state as usize];
        }
    }

    /// Takes any step, and says whether it counts as a call. `None` if these frames are not enough
    /// to decide it.
    pub fn step(&mut self, step: Step, functions: &Functions) -> Option<bool> {
        self.list_frames();
        let rules = Rules {
            functions,
            frames: &self.frames,
            partial: true,
        };
        // Where trace last ended may lie in another slice part.
        let knows_enough = self.resumes_at.is_some() || !matches!(step.action, Move::Begin(_));
        let plan = rules
            .plan(step.action, self.resumes_at)
            .filter(|_| knows_enough)?;
        self.top = self.path[..plan.keep]
            .last()
            .map_or(self.root, |&state| state);
        plan.push.into_iter().for_each(|push| self.push(push));
        self.resumes_at = step.resumes_at;
        Some(plan.reentered || plan.push.is_some_and(|push| push.counted))
    }

    /// Ends the segment. `Stitcher` reads what this writes.
    pub fn defer(&mut self, deferred: Deferred, position: Position) {
        self.list_frames();
        let (out, root) = (
            &mut self.summary,
            self.states[self.root as usize].frame.node,
        );
        let nodes = &self.nodes[root as usize..];
        put(out, nodes.len() as u64);
        for (index, node) in (root..).zip(nodes) {
            put(out, index - node.parent);
            put(out, node.function.0);
            put(out, node.calls);
            put(out, node.instructions);
        }
        put(out, self.frames.len() as u64);
        for frame in &self.frames {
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
