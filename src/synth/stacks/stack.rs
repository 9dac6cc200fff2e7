//! A thread's frames, with an observer that hears of every change.

use super::frame::{CodeAddress, Entry, Frame, NOWHERE};
use super::idioms::Clones;
use super::rules::Plan;
use super::summary::{Clocks, Passage};

/// A row of `branches` at which a frame is entered or left.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub stream: u32,
    pub seq: u64,
    pub clocks: Clocks,
    /// The thread's count, filtered or not.
    pub instruction: u64,
    pub passes: bool,
}

/// Frames are left in the reverse of the order in which they are entered.
pub trait Observer {
    /// A passage ran on the top frame.
    fn count(&mut self, _passage: &Passage<'_>) {}

    /// It is `counted` as a call if the trace shows it being entered at its start.
    fn enter(&mut self, _frame: &Frame, _counted: bool, _row: &Row) {}

    /// A tail call leads back to the top frame.
    fn enter_again(&mut self, _row: &Row) {}

    /// Unless it was `seen` to end, the row is the last that is known to lie in it.
    fn leave(&mut self, _seen: bool, _row: &Row) {}

    /// The thread makes a system call that may clone it, and that returns to `address`.
    fn may_clone(&mut self, _clones: Clones, _address: CodeAddress, _frames: &[Frame]) {}
}

/// The running stack and, below it, those that wait for code that is out of sight to return. Each
/// begins with a root.
pub struct Stack<O> {
    pub observer: O,
    frames: Vec<Frame>,
    /// The indices of the roots.
    roots: Vec<usize>,
    /// The row that is being taken, and the last one that the present frames are sure of.
    pub row: Row,
    pub last_seen: Row,
}

impl<O: Observer> Stack<O> {
    pub fn new(observer: O) -> Self {
        Self {
            observer,
            frames: Vec::new(),
            roots: Vec::new(),
            row: Row::default(),
            last_seen: Row::default(),
        }
    }

    /// The frames of the waiting stacks, and then those of the running one.
    pub fn all(&self) -> &[Frame] {
        &self.frames
    }

    pub fn running(&self) -> &[Frame] {
        &self.frames[self.root()..]
    }

    /// The index in `all` of the running stack's root.
    pub fn root(&self) -> usize {
        self.roots.last().copied().unwrap_or(0)
    }

    /// Where the stack below the running one goes on.
    pub fn root_returns_to(&self) -> CodeAddress {
        (self.running().first()).map_or(NOWHERE, |root| root.returns_to)
    }

    /// The running one and those that wait.
    pub fn stack_count(&self) -> usize {
        self.roots.len()
    }

    pub fn push(&mut self, mut frame: Frame, counted: bool) {
        if self.frames.is_empty() && !frame.entry.is_root() {
            frame = Frame::new(frame.function, Entry::Root, NOWHERE);
        }
        if frame.entry.is_root() {
            self.roots.push(self.frames.len());
        }
        self.frames.push(frame);
        self.observer.enter(&frame, counted, &self.row);
    }

    /// `seen` if the present row is what ends the frames.
    pub fn truncate(&mut self, keep: usize, seen: bool) {
        let row = if seen { &self.row } else { &self.last_seen };
        while self.frames.len() > keep {
            self.frames.pop();
            self.roots.pop_if(|root| *root == self.frames.len());
            self.observer.leave(seen, row);
        }
    }

    /// Carries out a plan that was made for the running stack.
    pub fn apply(&mut self, plan: Plan) {
        self.truncate(self.root() + plan.keep, true);
        match plan.push {
            Some(frame) => self.push(frame, plan.counted),
            None if plan.counted => self.observer.enter_again(&self.row),
            None => {}
        }
    }

    pub fn note_clone(&mut self, clones: Clones, address: CodeAddress) {
        let root = self.root();
        self.observer
            .may_clone(clones, address, &self.frames[root..]);
    }
}
