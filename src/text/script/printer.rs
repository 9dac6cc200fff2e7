//! Prints the branches and instruction samples of several streams, by time and then by stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::Write;
use std::iter::Peekable;
use std::ops::{ControlFlow, Range};

use super::call_stack::{Callers, indent};
use super::context::ScriptContext;
use super::ends::Ends;
use super::fields::Field;
use super::starts::Start;
use crate::flow::{LegId, PeContext, SpaceId};
use crate::synth::{Hit, RowBatch, RowPoint, Samples, StackCursor, Stretch};

/// Text is handed on in chunks that stay in the processor's cache.
const CHUNK_BYTES: usize = 256 << 10;

/// Takes the text so far, and leaves an empty buffer.
type Flush<'a> = &'a mut dyn FnMut(&mut Vec<u8>) -> ControlFlow<()>;

/// Consecutive legs of one stream, with their samples.
pub struct Lines<'a> {
    pub batch: &'a RowBatch,
    pub legs: Range<usize>,
    pub samples: Samples,
}

/// How many more lines of each kind to leave out.
#[derive(Clone, Copy)]
pub struct Skip {
    branches: u64,
    samples: u64,
}

pub struct Printer<'a> {
    context: &'a ScriptContext<'a>,
    ends: Ends<'a>,
    callers: Callers,
}

/// Consecutive branches with one thread and one time.
struct Rows<'a> {
    pe: &'a PeContext,
    time: Option<u64>,
    seq: u64,
    legs: &'a [LegId],
}

/// What is left of one `Lines`.
struct Cursor<'a, R: Iterator, H: Iterator, B> {
    rows: Peekable<R>,
    hits: Peekable<H>,
    /// The last branches of each sample, one after another.
    rings: B,
    stacks: Option<StackCursor<'a>>,
    branch_start: Start<'a>,
    sample_start: Start<'a>,
}

struct Output<'a> {
    text: &'a mut Vec<u8>,
    flush: Flush<'a>,
    skip: Skip,
}

impl<'a> Lines<'a> {
    fn rows(&self) -> impl Iterator<Item = Rows<'a>> + use<'a> {
        let (batch, Range { start, end }) = (self.batch, self.legs.clone());
        let first = batch
            .selection
            .partition_point(|(_, legs)| legs.end <= start);
        let selection = batch.selection[first..].iter();
        let selection = selection.take_while(move |(_, legs)| legs.start < end);
        selection.flat_map(move |(run, legs)| {
            let (run, legs) = (&batch.runs[*run], legs.start.max(start)..legs.end.min(end));
            (batch.decoded.timestamps.of(legs)).map(move |(timestamp, legs)| Rows {
                pe: batch.pe(run),
                time: timestamp.time(),
                seq: batch.first_seq + run.row_of(legs.start),
                legs: batch.legs(&legs),
            })
        })
    }

    fn hits(&self) -> impl Iterator<Item = (&Stretch, &Hit)> {
        let Samples {
            stretches, hits, ..
        } = &self.samples;
        (stretches.iter()).flat_map(|stretch| {
            hits[stretch.hits.clone()]
                .iter()
                .map(move |hit| (stretch, hit))
        })
    }

    fn rings(&self) -> impl Iterator<Item = (SpaceId, LegId)> {
        let spaces = self.samples.ring_spaces.iter();
        let spaces = spaces.flat_map(|&(space, count)| std::iter::repeat_n(space, count));
        spaces.zip(self.samples.rings.iter().copied())
    }
}

impl Skip {
    pub fn each(count: u64) -> Self {
        Self {
            branches: count,
            samples: count,
        }
    }

    pub fn is_any(self) -> bool {
        self.branches > 0 || self.samples > 0
    }

    /// Takes off what printing these would leave out.
    pub fn pass(&mut self, all: &[Lines<'_>]) {
        for lines in all {
            let branches = lines.rows().map(|rows| rows.legs.len() as u64).sum();
            self.branches = self.branches.saturating_sub(branches);
            self.samples = self.samples.saturating_sub(lines.samples.count as u64);
        }
    }
}

impl<'a, R, H, B> Cursor<'a, R, H, B>
where
    R: Iterator<Item = Rows<'a>>,
    H: Iterator<Item = (&'a Stretch, &'a Hit)>,
{
    /// The time of its next line, if it has one, and whether that is a sample. A sample comes
    /// before the branch that ends its leg.
    #[inline]
    fn peek(&mut self) -> Option<(Option<u64>, bool)> {
        match (self.hits.peek(), self.rows.peek()) {
            (Some((_, hit)), Some(rows)) if hit.seq > rows.seq => Some((rows.time, false)),
            (Some((stretch, _)), _) => Some((stretch.time, true)),
            (None, rows) => Some((rows?.time, false)),
        }
    }

    /// The next branches, up to the next sample.
    #[inline]
    fn take_rows(&mut self) -> Option<Rows<'a>> {
        let rows = self.rows.peek_mut()?;
        let before_hit = self
            .hits
            .peek()
            .map_or(u64::MAX, |(_, hit)| hit.seq - rows.seq);
        if before_hit >= rows.legs.len() as u64 {
            return self.rows.next();
        }
        let (legs, rest) = rows.legs.split_at(before_hit as usize);
        let taken = Rows { legs, ..*rows };
        (rows.legs, rows.seq) = (rest, rows.seq + before_hit);
        Some(taken)
    }
}

impl Output<'_> {
    #[inline]
    fn end_line(&mut self) -> ControlFlow<()> {
        match self.text.len() >= CHUNK_BYTES {
            true => (self.flush)(self.text),
            false => ControlFlow::Continue(()),
        }
    }
}

impl<'a> Printer<'a> {
    pub fn new(context: &'a ScriptContext<'a>) -> Self {
        Self {
            context,
            ends: Ends::new(context),
            callers: Callers::default(),
        }
    }

    pub fn print(
        &mut self,
        all: &[Lines<'_>],
        skip: Skip,
        text: &mut Vec<u8>,
        flush: Flush<'_>,
    ) -> ControlFlow<()> {
        let (fields, history) = (self.context.fields, self.context.stacks.as_ref());
        let mut cursors = Vec::from_iter(all.iter().map(|lines| Cursor {
            rows: lines.rows().peekable(),
            hits: lines.hits().peekable(),
            rings: lines.rings(),
            stacks: history.map(|it| it.cursor(lines.batch.decoded.stream.unwrap_or_default())),
            branch_start: Start::new(fields, "branches"),
            sample_start: Start::new(fields, "instructions"),
        }));
        let nexts = cursors.iter_mut().enumerate();
        let nexts = nexts.filter_map(|(index, it)| {
            it.peek()
                .map(|(time, is_sample)| Reverse((time, index, is_sample)))
        });
        let mut nexts = BinaryHeap::from_iter(nexts);
        let out = &mut Output { text, flush, skip };
        while let Some(mut next) = nexts.peek_mut() {
            let Reverse((_, index, is_sample)) = *next;
            let cursor = &mut cursors[index];
            if let Some((stretch, hit)) = cursor.hits.next_if(|_| is_sample) {
                let start = cursor
                    .sample_start
                    .text(&stretch.pe, stretch.time, hit.period);
                self.samples(
                    start,
                    stretch,
                    hit,
                    &mut cursor.rings,
                    cursor.stacks.as_mut(),
                    out,
                )?;
            } else if let Some(rows) = cursor.take_rows() {
                let start = cursor.branch_start.text(rows.pe, rows.time, 1);
                self.branches(start, &rows, cursor.stacks.as_mut(), out)?;
            }
            match cursor.peek() {
                Some((time, is_sample)) => *next = Reverse((time, index, is_sample)),
                None => _ = PeekMut::pop(next),
            }
        }
        (out.flush)(out.text)
    }

    #[inline]
    fn branches(
        &mut self,
        start: &[u8],
        rows: &Rows<'_>,
        stacks: Option<&mut StackCursor<'_>>,
        out: &mut Output<'_>,
    ) -> ControlFlow<()> {
        let skipped = out.skip.branches.min(rows.legs.len() as u64);
        out.skip.branches -= skipped;
        let mut stacks = stacks.filter(|_| self.context.fields.has(Field::Callindent));
        for (seq, &leg) in (rows.seq + skipped..).zip(&rows.legs[skipped as usize..]) {
            let end = self.ends.of_branch(rows.pe.space, leg);
            out.text.extend_from_slice(start);
            if let Some(stacks) = &mut stacks {
                let points = [RowPoint::during(seq), RowPoint::after(seq)];
                let depths = points.map(|point| stacks.at(rows.pe, point).depth);
                let [flags, places, instruction] = end.parts();
                out.text.extend_from_slice(flags);
                indent(self.context, rows.pe.space, leg, depths, out.text);
                out.text.extend_from_slice(places);
                out.text.extend_from_slice(instruction);
            } else {
                out.text.extend_from_slice(end.whole());
            }
            out.end_line()?;
        }
        ControlFlow::Continue(())
    }

    fn samples(
        &mut self,
        start: &[u8],
        stretch: &Stretch,
        hit: &Hit,
        rings: &mut impl Iterator<Item = (SpaceId, LegId)>,
        stacks: Option<&mut StackCursor<'_>>,
        out: &mut Output<'_>,
    ) -> ControlFlow<()> {
        let (context, space) = (self.context, stretch.pe.space);
        let (load_map, code) = (context.synth.load_map(), context.synth.code());
        let ring = if context.fields.has(Field::Brstack) {
            hit.ring as usize
        } else {
            0
        };
        let skipped = out.skip.samples.min(hit.count.into());
        out.skip.samples -= skipped;
        rings.take(skipped as usize * ring).for_each(drop);
        let frames = context
            .fields
            .call_stack_frames(&context.synth.settings.itrace);
        let stack = stacks.filter(|_| frames.is_some());
        let stack = stack.map(|stacks| stacks.at(&stretch.pe, RowPoint::during(hit.seq)));
        for sample in skipped as u32..hit.count {
            let index = hit.offset + sample * hit.period as u32;
            let [flags, place, instruction] =
                self.ends.of_instruction(space, hit.leg, index).parts();
            out.text.extend_from_slice(start);
            out.text.extend_from_slice(flags);
            if let (Some(history), Some(stack), Some(frames)) = (&context.stacks, stack, frames) {
                out.text.extend_from_slice(b"\n\t");
                // On a line of its own, the place has no space before it.
                out.text.extend_from_slice(&place[1..]);
                out.text.push(b'\n');
                let running = code.nth_instruction(code.leg(hit.leg), index);
                let running = running.map(|(location, _)| code.place(location));
                for caller in
                    (history.callers(stack, &running.unwrap_or_default(), code)).take(frames - 1)
                {
                    (self.callers).write(context, space, stretch.time, caller, out.text);
                }
            } else {
                out.text.extend_from_slice(place);
            }
            for (space, leg) in rings.take(ring) {
                let leg = code.leg(leg);
                let from = load_map.ip(space, leg.source()).0;
                let to = leg.to.map_or(0, |to| load_map.ip(space, to).0);
                _ = write!(out.text, " {from:#x}/{to:#x}/P/-/-/0//- ");
            }
            out.text.extend_from_slice(instruction);
            out.end_line()?;
        }
        ControlFlow::Continue(())
    }
}
