//! Joins the stages that turn one recording into the text of `script`.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use crossbeam_channel::unbounded;

use super::distrust::{distrust, has_unverified_binaries};
use super::engine::Engine;
use super::jobs::Job;
use super::merge::{Merge, Piece};
use super::outlet::Outlet;
use super::pool::Pool;
use super::prepare::Prepared;
use super::sequence::samples;
use super::start::{Started, start, start_with};
use super::stop::{Flow, Stop};
use super::threads::Threads;
use super::timings::Stage;
use super::workers::{Results, Workers};
use crate::error::Result;
use crate::recording::Recording;
use crate::synth::{StackHistory, order_slice_parts, stack_history};
use crate::text::{Fields, Lines, Printer, ScriptContext, Skip};

/// A task prints about this many lines.
const TASK_LINES: u64 = 1 << 15;
const INSTRUCTIONS_PER_BRANCH: u64 = 4;

/// What the printing tasks share.
struct Printing<'a> {
    context: &'a ScriptContext<'a>,
    printers: Pool<Printer<'a>>,
    buffers: Pool<Vec<u8>>,
}

impl Engine {
    /// Hands `write` the text on this thread until it breaks, and gives the number of gaps met.
    pub fn script(
        &self,
        recording: &Recording,
        fields: Fields,
        mut write: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<u64> {
        let (period, jobs) = (self.settings.period(), self.job_starter());
        let per_line = period.unwrap_or(u64::MAX).min(INSTRUCTIONS_PER_BRANCH);
        let mut prepared = Prepared::new(self, recording)?;
        // Text cannot be taken back.
        if has_unverified_binaries(&prepared) {
            distrust(&mut prepared, &|| true)?;
        }
        let needs_stacks = fields.need_stacks(&self.settings.itrace);
        let stacks = needs_stacks.then(|| follow_stacks(&prepared)).transpose()?;
        let mut synth = prepared.context();
        // The first lines are left out, and those need not be the first rows in the file.
        let skip = Skip::each(std::mem::take(&mut synth.settings.itrace.skip));
        let synth = &synth;
        let context = &ScriptContext::new(synth, fields, stacks);
        let printing = &Printing {
            context,
            printers: Pool::default(),
            buffers: Pool::default(),
        };
        std::thread::scope(|scope| {
            let input = &recording.name;
            let threads = Threads { scope, input };
            // The merge bounds what waits here.
            let (to_reader, segments) = unbounded();
            let next_segment = move |job: &mut Job<'_>| job.receive(&segments).ok();
            let started = start_with(&prepared, threads, synth, false, next_segment)?;
            // Printing tasks wait for this thread while it waits for decoding, so they have their own.
            let printers = Workers::new(threads, self);
            let job = &mut jobs.start(Stage::Sequence, prepared.chain);
            let mut merge = Merge::new(self, synth, to_reader, TASK_LINES * per_line);
            let mut print = |started: &Started<'_, '_>, mut skip: Skip| {
                let mut tasks = VecDeque::new();
                loop {
                    let (pieces, own_skip) = (merge.next(started, job)?, skip);
                    if pieces.is_empty() {
                        return printing.write_until(0, &mut tasks, &mut write, job);
                    }
                    if skip.is_any() {
                        skip.pass(&printing.lines(&pieces));
                    }
                    // A task keeps its thread until its text is written, so one must be free.
                    printing.write_until(self.jobs - 1, &mut tasks, &mut write, job)?;
                    let print = move |outlet| printing.print(&pieces, own_skip, outlet);
                    tasks.push_back(printers.start(Stage::Encode, job.chain(), print)?);
                }
            };
            let printed = print(&started, skip);
            let gaps = merge.totals.total(|stream| stream.gaps);
            drop(merge);
            match started.finish(printed, job) {
                Err(Stop::Failed(error)) => Err(error),
                _ => Ok(gaps),
            }
        })
    }
}

/// A pass of its own, since later returns can decide what a stack was.
fn follow_stacks(prepared: &Prepared<'_>) -> Result<StackHistory> {
    let (mut synth, jobs) = (prepared.context(), prepared.engine.job_starter());
    (synth.settings.calls, synth.settings.summary_only) = (true, true);
    let mut slice_parts = std::thread::scope(|scope| {
        let input = &prepared.recording.name;
        let started = start(prepared, Threads { scope, input }, &synth, true)?;
        let job = &mut jobs.start(Stage::Sequence, prepared.chain);
        let totals = started.sequence(&|_| true, job, |_, totals, _| {
            totals.gaps.clear();
            totals.events.clear();
            Ok(())
        });
        match totals {
            Err(Stop::Failed(error)) => Err(error),
            totals => Ok(totals.map(|totals| totals.slice_parts).unwrap_or_default()),
        }
    })?;
    order_slice_parts(&mut slice_parts, prepared.recording);
    stack_history(&slice_parts, &synth)
}

impl Printing<'_> {
    fn empty_buffer(&self) -> Vec<u8> {
        self.buffers.take().unwrap_or_default()
    }

    fn lines<'p>(&self, pieces: &'p [Piece]) -> Vec<Lines<'p>> {
        let synth = self.context.synth;
        let lines = |(batch, legs): &'p Piece| {
            // Where trace stops on a leg with no instruction, an earlier leg is sampled. That
            // sample has to be in the earlier leg's piece.
            let past_empty = |leg: usize| {
                let later = batch.0.decoded.legs[leg..].iter();
                leg + later
                    .take_while(|&&id| synth.code().leg(id).instructions == 0)
                    .count()
            };
            let start = if legs.start == 0 {
                0
            } else {
                past_empty(legs.start)
            };
            Lines {
                batch: &batch.0,
                legs: legs.clone(),
                samples: samples(batch, start..past_empty(legs.end), synth),
            }
        };
        pieces.iter().map(lines).collect()
    }

    fn print(&self, pieces: &[Piece], skip: Skip, mut outlet: Outlet<'_, Vec<u8>>) -> Flow {
        let mut flush = |text: &mut Vec<u8>| {
            let sent = outlet.send(std::mem::replace(text, self.empty_buffer()));
            sent.map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        let (lines, mut text) = (self.lines(pieces), self.empty_buffer());
        let print = |it: &mut Printer<'_>| it.print(&lines, skip, &mut text, &mut flush);
        let printed = (self.printers).lend(|| Printer::new(self.context), print);
        self.buffers.give(text);
        printed.continue_value().ok_or(Stop::Disconnected)
    }

    /// Writes the text of all but the last `left` tasks.
    fn write_until(
        &self,
        left: usize,
        tasks: &mut VecDeque<Results<Vec<u8>>>,
        write: &mut impl FnMut(&[u8]) -> ControlFlow<()>,
        job: &mut Job<'_>,
    ) -> Flow {
        for task in tasks.drain(..tasks.len().saturating_sub(left)) {
            while let Ok((mut text, _)) = job.receive(&task) {
                write(&text).continue_value().ok_or(Stop::Disconnected)?;
                text.clear();
                self.buffers.give(text);
            }
        }
        Ok(())
    }
}
