//! Follows one thread through its summaries.

use super::frame::{Cause, CodeAddress, Entry, Frame, NOWHERE, Stop};
use super::look_ahead::Cursor;
use super::recover::{Inheritance, Recovery};
use super::stack::{Observer, Row};
use super::step::{Legs, Move, Step, Steps};
use super::summary::{Clocks, Event, Passage};
use super::thread::{Hole, Part, Thread};
use crate::error::Result;

/// A stack past this never returns from its calls, and starts afresh.
const MAX_FRAMES: usize = 1 << 20;

pub struct Follower<'a, O, C> {
    thread: &'a Thread<'a, C>,
    state: Recovery<'a, O, C>,
    /// Trace is off.
    stop: Option<Stop>,
    /// Since then, some could not be decoded.
    undecoded: bool,
    /// Where the last slice part led.
    next: CodeAddress,
    /// Those of the earlier slice parts.
    cycles: u64,
}

impl<'a, O: Observer, C: Legs> Follower<'a, O, C> {
    pub fn new(
        thread: &'a Thread<'a, C>,
        inheritance: Option<Inheritance>,
        steps: &'a mut Steps,
        observer: O,
    ) -> Self {
        Self {
            thread,
            state: Recovery::new(thread, inheritance, steps, observer),
            stop: None,
            undecoded: false,
            next: NOWHERE,
            cycles: 0,
        }
    }

    pub fn observer(&mut self) -> &mut O {
        &mut self.state.stack.observer
    }

    /// Whether some of what the thread has run may be missing from the trace.
    pub fn has_holes(&self) -> bool {
        self.state.has_holes
    }

    /// Takes the thread's next slice part, if it has another.
    pub fn next_part(&mut self) -> Result<Option<&'a Part<'a>>> {
        let index = self.state.cursor.next_part;
        let Some(part) = self.thread.parts.get(index) else {
            return Ok(None);
        };
        self.state.cursor = Cursor {
            summary: self.thread.spool.read(part.summary.clone())?,
            next_part: index + 1,
        };
        match part.hole {
            Hole::Lost => self.lose(),
            hole => self.undecoded |= hole == Hole::Undecoded,
        }
        while let Some(passage) = Passage::read(&mut self.state.cursor.summary) {
            self.take(&passage, part);
        }
        self.cycles = self.state.stack.row.clocks.cycles;
        Ok(Some(part))
    }

    /// The frames so far, and where trace has stopped; `None` if a filter drops the last row.
    pub fn present(&self) -> Option<(&[Frame], Option<Stop>)> {
        let stack = &self.state.stack;
        stack.row.passes.then(|| (stack.all(), self.stop))
    }

    /// Leaves the frames that are still there.
    pub fn finish(mut self) -> O {
        self.state.stack.truncate(0, false);
        self.state.stack.observer
    }

    fn take(&mut self, passage: &Passage<'_>, part: &Part<'_>) {
        let (code, functions) = (self.thread.code, self.thread.functions);
        let (ending, stack) = (passage.ending, &mut self.state.stack);
        stack.observer.count(passage);
        passage.frames().for_each(|frame| stack.push(frame, false));
        self.stop = ending.stop.or(self.stop);
        self.undecoded |= ending.undecoded;
        let clocks = ending.position.clocks;
        stack.row = Row {
            stream: part.stream,
            seq: part.first_seq + ending.position.row,
            clocks: Clocks {
                time: clocks.time.and(clocks.time.max(part.not_before)),
                ticks: clocks.ticks,
                cycles: self.cycles + clocks.cycles,
            },
            instruction: part.start_instruction + ending.position.instructions,
            passes: ending.position.passes,
        };
        match ending.event {
            Event::Step(leg) => {
                let step = self.state.steps.get(leg, code, functions);
                self.step(&step);
            }
            Event::Enter(leg) => match code.start(leg, functions) {
                start if self.stop.is_none() && start.address == self.next => {
                    self.state.go_on(start)
                }
                start => self.step(&Step::begin(start)),
            },
            Event::Leave(leg) => self.next = code.next_address(leg),
            Event::RunOn(function) => stack.push(Frame::tail(function), !function.is_part()),
            Event::Lost => {
                stack.last_seen = stack.row;
                self.lose();
            }
        }
        let stack = &mut self.state.stack;
        stack.last_seen = stack.row;
        if let Some(&top) = stack
            .all()
            .last()
            .filter(|_| stack.all().len() > MAX_FRAMES)
        {
            stack.truncate(0, false);
            stack.push(Frame::new(top.function, Entry::Root, NOWHERE), false);
        }
    }

    fn step(&mut self, step: &Step) {
        let state = &mut self.state;
        if let Some((clones, address)) = step.clones {
            state.stack.note_clone(clones, address);
        }
        let (stop, undecoded) = (self.stop.take(), std::mem::take(&mut self.undecoded));
        if let Some(plan) = state.rules().plan(step.action, stop) {
            self.stop = plan.stop(step);
            state.stack.apply(plan);
        } else if let Move::Begin(target) = step.action {
            // With no stop, the thread was switched out while trace was on.
            let stop = stop.unwrap_or(Stop::new(self.next, Cause::Other));
            state.begin(target, stop, undecoded);
        } else {
            state.stack.last_seen = state.stack.row;
            self.stop = state.branch(step.action, step.stop);
        }
    }

    fn lose(&mut self) {
        self.state.forget();
        (self.stop, self.next, self.undecoded) = (None, NOWHERE, false);
    }
}
