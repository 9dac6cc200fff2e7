//! Joins each thread's summaries into its rows of `stacks` and `calls`.

use std::ops::ControlFlow;

use super::calls::{Call, Calls};
use super::contexts::{Contexts, StackRow};
use super::fault::backtrace;
use super::follow::Follower;
use super::ids::StackIds;
use super::recover::Inheritance;
use super::step::Steps;
use super::thread::Thread;
use super::weights::{Heavy, Weights};
use crate::error::Result;

/// In one thread. A compiler makes 340,000 in 375 million instructions.
const MAX_CONTEXTS: usize = 2_000_000;

/// Finished rows of one table. They are lent, so that the next can have their memory.
pub enum StackRows<'a> {
    Calls(&'a [Call]),
    Contexts(&'a [StackRow]),
}

pub struct Stitcher<'a> {
    ids: Option<&'a StackIds>,
    /// With `--calls`, the recording's number of threads. They take turns at the call IDs.
    call_id_stride: Option<usize>,
    piece_rows: usize,
    output: Output<'a>,
    steps: Steps,
    calls: Vec<Call>,
    contexts: Vec<StackRow>,
}

struct Output<'a> {
    emit: &'a mut dyn FnMut(StackRows<'_>) -> ControlFlow<()>,
    is_stopped: bool,
}

impl Output<'_> {
    fn send(&mut self, rows: StackRows<'_>) {
        self.is_stopped = self.is_stopped || (self.emit)(rows).is_break();
    }
}

impl<'a> Stitcher<'a> {
    /// `emit` gets about `piece_rows` rows at a time.
    pub fn new(
        ids: Option<&'a StackIds>,
        call_id_stride: Option<usize>,
        piece_rows: usize,
        emit: &'a mut dyn FnMut(StackRows<'_>) -> ControlFlow<()>,
    ) -> Self {
        Self {
            ids,
            call_id_stride,
            piece_rows,
            output: Output {
                emit,
                is_stopped: false,
            },
            steps: Steps::default(),
            calls: Vec::new(),
            // Growing by doubling would copy these large rows.
            contexts: Vec::with_capacity(piece_rows),
        }
    }

    /// Whether `emit` wants no more.
    pub fn is_stopped(&self) -> bool {
        self.output.is_stopped
    }

    /// `number` is the thread's among the recording's.
    pub fn add(
        &mut self,
        thread: &Thread<'_>,
        number: usize,
        inheritance: Option<Inheritance>,
    ) -> Result<()> {
        let rows: u64 = thread.parts.iter().map(|part| part.rows).sum();
        // Rows of `calls` cannot be taken back, so they wait until the folding is settled.
        if self.call_id_stride.is_some() && rows < MAX_CONTEXTS as u64 {
            return self.add_calls(thread, number, inheritance, None);
        }
        if self.try_folding(thread, number, &inheritance, None, MAX_CONTEXTS)? {
            return Ok(());
        }
        let mut follower = Follower::new(
            thread,
            inheritance.clone(),
            &mut self.steps,
            Weights::new(thread),
        );
        while follower.next_part()?.is_some() {}
        let weights = follower.finish();
        // Most of the room is for the folded contexts, of which each heavy one may have many.
        let mut heavy = MAX_CONTEXTS / 4;
        loop {
            let limit = if heavy == 0 { usize::MAX } else { MAX_CONTEXTS };
            if self.try_folding(
                thread,
                number,
                &inheritance,
                Some(weights.heaviest(heavy)),
                limit,
            )? {
                return Ok(());
            }
            heavy /= 4;
        }
    }

    pub fn finish(mut self) {
        self.output.send(StackRows::Calls(&self.calls));
        self.output.send(StackRows::Contexts(&self.contexts));
    }

    /// Adds the thread's rows if it has at most `limit` contexts, and says whether it has.
    fn try_folding(
        &mut self,
        thread: &Thread<'_>,
        number: usize,
        inheritance: &Option<Inheritance>,
        heavy: Option<Heavy<'_>>,
        limit: usize,
    ) -> Result<bool> {
        let contexts = Contexts::new(thread, heavy);
        let mut follower = Follower::new(thread, inheritance.clone(), &mut self.steps, contexts);
        let ids = self.ids.filter(|_| self.call_id_stride.is_none());
        while let Some(part) = follower.next_part()? {
            follower.observer().finish_part(part, ids)?;
            if follower.observer().len() > limit {
                return Ok(false);
            }
        }
        let fault = backtrace(thread, follower.present());
        follower.observer().set_backtrace(fault);
        let contexts = follower.finish();
        match self.call_id_stride {
            Some(_) => {
                drop(contexts);
                self.add_calls(thread, number, inheritance.clone(), heavy)?;
            }
            None => self.add_contexts(&contexts),
        }
        Ok(true)
    }

    fn add_calls(
        &mut self,
        thread: &Thread<'_>,
        number: usize,
        inheritance: Option<Inheritance>,
        heavy: Option<Heavy<'_>>,
    ) -> Result<()> {
        let ids = (number as u64..).step_by(self.call_id_stride.unwrap_or(1));
        let calls = Calls::new(
            Contexts::new(thread, heavy),
            ids,
            std::mem::take(&mut self.calls),
        );
        let mut steps = std::mem::take(&mut self.steps);
        let mut follower = Follower::new(thread, inheritance, &mut steps, calls);
        while !self.is_stopped()
            && let Some(part) = follower.next_part()?
        {
            let calls = follower.observer();
            calls.contexts.finish_part(part, self.ids)?;
            if calls.finished.len() >= self.piece_rows {
                self.output.send(StackRows::Calls(&calls.finished));
                calls.finished.clear();
            }
        }
        let fault = backtrace(thread, follower.present());
        follower.observer().contexts.set_backtrace(fault);
        let calls = follower.finish();
        self.add_contexts(&calls.contexts);
        (self.calls, self.steps) = (calls.finished, steps);
        Ok(())
    }

    fn add_contexts(&mut self, contexts: &Contexts<'_>) {
        for row in contexts.rows() {
            self.contexts.push(row);
            if self.contexts.len() >= self.piece_rows {
                self.output.send(StackRows::Contexts(&self.contexts));
                self.contexts.clear();
            }
        }
    }
}
