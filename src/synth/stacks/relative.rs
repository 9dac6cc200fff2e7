//! Follows a batch's calls without knowing the stacks that its slice parts start on.

use std::num::NonZeroU32;

use super::frame::{CodeAddress, Entry, Frame, NOWHERE, Stop};
use super::function::{FunctionId, Functions};
use super::rules::Rules;
use super::step::Step;
use super::summary::{self, Ending, Event, Node, Position};
use crate::lookup::Lookup;

/// Stands for all the frames pushed in a passage, so that the same legs move equal states equally.
pub type StateId = NonZeroU32;

#[derive(Clone, Copy)]
struct State {
    /// The top frame.
    frame: Frame,
    below: u32,
    depth: u32,
    /// If the top chain began with a call: where it returns to, and the state after that.
    returns_to: CodeAddress,
    caller: Option<StateId>,
    /// The first state that was pushed on it. Most have no other, and need no look-up.
    above: Option<StateId>,
    calls: u32,
    instructions: u64,
}

#[derive(Default)]
pub struct RelativeStack {
    /// Each from 1 on is a node, which a sample can name. Two calls of one function from different
    /// places get two, which the join adds up. That and `State::above` gain 4% on a server.
    states: Vec<State>,
    /// Those that are no state's `above`, by the state below and the frame.
    pushed: Lookup,
    /// The states at the passage's start and now.
    root: u32,
    top: u32,
    /// The frames of the state that last needed them, and the state up to each.
    frames: Vec<Frame>,
    path: Vec<u32>,
    stop: Option<Stop>,
    undecoded: bool,
    pub summary: Vec<u8>,
}

impl State {
    fn root() -> Self {
        Self {
            frame: Frame::new(FunctionId::default(), Entry::Root, NOWHERE),
            below: 0,
            depth: 0,
            returns_to: NOWHERE,
            caller: None,
            above: None,
            calls: 0,
            instructions: 0,
        }
    }
}

impl RelativeStack {
    pub fn start_batch(&mut self) {
        self.pushed.clear();
        self.summary.clear();
        // No state is numbered 0.
        self.states.clear();
        self.states.push(State::root());
    }

    pub fn node_count(&self) -> u64 {
        self.states.len() as u64 - 1
    }

    pub fn start_passage(&mut self) {
        (self.root, self.top) = (self.states.len() as u32, self.states.len() as u32);
        self.states.push(State::root());
        self.path.clear();
    }

    pub fn end_passage(&mut self, event: Event, position: Position) {
        self.list_frames();
        let ending = Ending {
            stop: self.stop.take(),
            undecoded: std::mem::take(&mut self.undecoded),
            event,
            position,
        };
        let nodes = self.states[self.root as usize..].iter().map(|state| Node {
            parent: state.below.saturating_sub(self.root),
            function: state.frame.function,
            calls: state.calls,
            instructions: state.instructions,
        });
        summary::write(&mut self.summary, nodes, &self.frames, ending);
    }

    /// `None` while trace is off, when the next step depends on more than the frames.
    #[inline]
    pub fn state(&self) -> Option<StateId> {
        StateId::new(self.top).filter(|_| self.stop.is_none())
    }

    #[inline]
    pub fn restore(&mut self, state: StateId) {
        self.top = state.get();
    }

    /// The present state's index in `states`, whether or not trace is on.
    pub fn top(&self) -> u32 {
        self.top
    }

    /// For each of the batch's states from 1 on, the state below it and its top frame; `None` for
    /// the state in which a passage starts.
    pub fn states(&self) -> impl Iterator<Item = Option<(u32, Frame)>> {
        (self.states[1..].iter())
            .map(|state| (state.depth > 0).then_some((state.below, state.frame)))
    }

    /// The present calling context.
    #[inline]
    pub fn node(&self) -> u32 {
        self.top - 1
    }

    #[inline]
    pub fn restore_node(&mut self, node: u32) {
        self.top = node + 1;
    }

    #[inline]
    pub fn count(&mut self, node: u32, instructions: u64, is_call: bool) {
        let state = &mut self.states[node as usize + 1];
        state.instructions += instructions;
        state.calls += u32::from(is_call);
    }

    /// Trace has stopped, and some that follows could not be decoded.
    pub fn note_undecoded(&mut self) {
        self.undecoded = true;
    }

    #[inline]
    pub fn call(&mut self, function: FunctionId, returns_to: CodeAddress) {
        self.push(Frame::new(function, Entry::Call, returns_to));
    }

    pub fn run_on(&mut self, function: FunctionId) {
        self.push(Frame::tail(function));
    }

    /// Takes a return to the caller of the top chain, if this is one.
    #[inline]
    pub fn plain_return(&mut self, target: CodeAddress) -> bool {
        let top = &self.states[self.top as usize];
        let caller = top.caller.filter(|_| top.returns_to == target);
        caller.map(|caller| self.restore(caller)).is_some()
    }

    /// Takes any step, and says whether it counts as a call. `None` if it needs the whole stack.
    pub fn step(&mut self, step: &Step, functions: &Functions) -> Option<bool> {
        self.list_frames();
        let frames = &self.frames;
        let plan = Rules { functions, frames }.plan(step.action, self.stop)?;
        self.top = self.path[..plan.keep].last().copied().unwrap_or(self.root);
        plan.push.into_iter().for_each(|frame| self.push(frame));
        (self.stop, self.undecoded) = (plan.stop(step), false);
        Some(plan.counted)
    }

    /// Out of line, it would wait to read `frame` back from the stack.
    #[inline(always)]
    fn push(&mut self, frame: Frame) {
        let key = |below: u32, frame: &Frame| {
            let pair = u64::from(below) << 32 | u64::from(frame.function.0);
            (pair, frame.returns_to, frame.bits())
        };
        let (below, new) = (self.top, self.states.len() as u32);
        let key_of = |state: u32| {
            let state = &self.states[state as usize];
            key(state.below, &state.frame)
        };
        self.top = match self.states[below as usize].above.map(StateId::get) {
            Some(first) if key_of(first) == key(below, &frame) => first,
            Some(_) => self.pushed.number(key(below, &frame), key_of, new),
            None => {
                self.states[below as usize].above = StateId::new(new);
                new
            }
        };
        if self.top == new {
            let under = self.states[below as usize];
            let (returns_to, caller) = match frame.entry {
                Entry::Call => (frame.returns_to, StateId::new(below)),
                Entry::Tail => (under.returns_to, under.caller),
                _ => (NOWHERE, None),
            };
            self.states.push(State {
                frame,
                below,
                depth: under.depth + 1,
                returns_to,
                caller,
                ..State::root()
            });
        }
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
            let found = &self.states[state as usize];
            (*frame, state) = (found.frame, found.below);
        }
    }
}
