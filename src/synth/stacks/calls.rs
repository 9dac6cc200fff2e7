//! A thread's calls: the rows of `calls`.

use std::iter::StepBy;
use std::ops::RangeFrom;

use super::contexts::{CallingContext, Contexts};
use super::frame::Frame;
use super::stack::{Observer, Row};
use super::summary::Passage;

/// A row of `calls`.
#[derive(Clone, Copy)]
pub struct Call {
    pub id: u64,
    pub parent_id: Option<u64>,
    /// Its thread, context and function; the counts are not its own.
    pub context: CallingContext,
    pub start: Row,
    pub end: Row,
    pub instructions: u64,
    pub total_instructions: u64,
    pub entry_seen: bool,
    pub exit_seen: bool,
}

/// Needs summaries in which every change of the stack is an event.
pub struct Calls<'a> {
    pub contexts: Contexts<'a>,
    ids: StepBy<RangeFrom<u64>>,
    /// One for each frame.
    open: Vec<Call>,
    /// In the order of leaving.
    pub finished: Vec<Call>,
}

impl<'a> Calls<'a> {
    pub fn new(contexts: Contexts<'a>, ids: StepBy<RangeFrom<u64>>, finished: Vec<Call>) -> Self {
        Self {
            contexts,
            ids,
            open: Vec::new(),
            finished,
        }
    }
}

impl Observer for Calls<'_> {
    fn count(&mut self, passage: &Passage<'_>) {
        self.contexts.count(passage);
        if let Some(call) = self.open.last_mut() {
            call.instructions += passage.instructions;
        }
    }

    fn enter(&mut self, frame: &Frame, counted: bool, row: &Row) {
        self.contexts.enter(frame, counted, row);
        let parent = self.open.last().filter(|_| !frame.entry.is_root());
        self.open.push(Call {
            id: self.ids.next().unwrap_or_default(),
            parent_id: parent.map(|parent| parent.id),
            context: CallingContext {
                depth: parent.map_or(0, |parent| parent.context.depth + 1),
                ..self.contexts.top()
            },
            start: *row,
            end: *row,
            instructions: 0,
            total_instructions: 0,
            entry_seen: counted,
            exit_seen: false,
        });
    }

    fn enter_again(&mut self, row: &Row) {
        self.contexts.enter_again(row);
    }

    fn leave(&mut self, seen: bool, row: &Row) {
        self.contexts.leave(seen, row);
        let Some(mut call) = self.open.pop() else {
            return;
        };
        call.total_instructions += call.instructions;
        (call.end, call.exit_seen) = (*row, seen);
        if let Some(caller) = self.open.last_mut().filter(|_| call.parent_id.is_some()) {
            caller.total_instructions += call.total_instructions;
        }
        if call.start.passes || call.total_instructions > 0 {
            self.finished.push(call);
        }
    }
}
