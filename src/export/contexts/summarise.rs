//! Counts one row group's legs by their state of the stack, without knowing the frames below.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::legs::{LegKey, RowLegs};
use super::paths::ContextId;
use super::scope::{Scope, scope};
use super::sums::{Sum, Sums};
use super::timeline::Timeline;
use crate::dataset::read::RowGroup;
use crate::error::Result;
use crate::flow::LegId;
use crate::synth::spool::{Numbers, Spool};
use crate::synth::stacks::{
    Entry, Event, Frame, FunctionId, Hole, Position, RelativeStack, StateId,
};
use crate::varint::put;

/// No state of a `RelativeStack` has this number.
const UNKNOWN_STATE: u32 = 0;

pub struct Summary {
    pub parts: Vec<SlicePart>,
    /// In the spool: the states, and the counts by state and line.
    counts: Range<u64>,
}

/// Consecutive rows of one slice.
pub struct SlicePart {
    /// An index in `Timeline::slices`.
    pub slice: usize,
    pub seqs: Range<u64>,
    /// Its passages, in the spool.
    pub passages: Range<u64>,
}

#[derive(Default)]
struct Seen {
    count: u64,
    /// The state that the leg leads to, if trace is on before and after it.
    after: Option<StateId>,
}

struct Summariser<'a> {
    legs: &'a RowLegs<'a>,
    timeline: &'a Timeline,
    stack: RelativeStack,
    /// By state and leg.
    seen: FxHashMap<(u32, LegId), Seen>,
    /// By state and line, the counts that belong to another state than the one before their leg.
    moved: FxHashMap<(u32, u32), u64>,
    parts: Vec<SlicePart>,
    /// The latest leg of the last part, until that is ended.
    last: Option<LegId>,
}

pub fn summarise(
    group: &RowGroup<'_>,
    legs: &RowLegs<'_>,
    timeline: &Timeline,
    spool: &Spool,
) -> Result<Summary> {
    let mut summariser = Summariser {
        legs,
        timeline,
        stack: RelativeStack::default(),
        seen: FxHashMap::default(),
        moved: FxHashMap::default(),
        parts: Vec::new(),
        last: None,
    };
    summariser.stack.start_batch();
    let mut known = FxHashMap::default();
    let (stream, seq) = (LegKey::COLUMNS.len(), LegKey::COLUMNS.len() + 1);
    group.scan(
        &[&LegKey::COLUMNS[..], &["stream", "seq"]].concat(),
        |row| {
            let key = LegKey::read(row, legs.program);
            let leg = *known.entry(key).or_insert_with(|| legs.number(key));
            let [stream, seq] = [stream, seq].map(|column| row.uint(column).unwrap_or(0));
            summariser.take(stream as u32, seq, leg);
            Ok(())
        },
    )?;
    summariser.finish(spool)
}

impl Summariser<'_> {
    #[inline]
    fn take(&mut self, stream: u32, seq: u64, leg: LegId) {
        let slices = &self.timeline.slices;
        let goes_on = |part: &&mut SlicePart| {
            let slice = &slices[part.slice];
            part.seqs.end == seq && slice.stream == stream && seq < slice.seqs.end
        };
        let Some(part) = self.parts.last_mut().filter(goes_on) else {
            return self.start_part(stream, seq, leg);
        };
        part.seqs.end += 1;
        if self.legs.get(leg).is_begin() {
            match self.timeline.hole_before(stream, seq) {
                Hole::Lost => self.defer(Event::Lost),
                Hole::Undecoded => self.stack.note_undecoded(),
                Hole::None => {}
            }
        }
        self.count(leg);
    }

    fn start_part(&mut self, stream: u32, seq: u64, leg: LegId) {
        let Some(slice) = self.timeline.slice_at(stream, seq) else {
            return self.count_with_no_context(leg);
        };
        self.end_part();
        let start = self.stack.summary.len() as u64;
        self.parts.push(SlicePart {
            slice,
            seqs: seq..seq + 1,
            passages: start..start,
        });
        self.stack.start_passage();
        if self.legs.get(leg).is_begin() {
            return self.count(leg);
        }
        self.defer(Event::Enter(leg));
        if seq > self.timeline.slices[slice].seqs.start {
            return self.count(leg);
        }
        // The kernel switched threads within this row, which does not say where.
        self.count_with_no_context(leg);
        self.step(leg);
    }

    #[inline]
    fn count(&mut self, leg: LegId) {
        let (key, was_on) = ((self.stack.top(), leg), self.stack.state().is_some());
        let seen = self.seen.entry(key).or_default();
        seen.count += 1;
        if let Some(after) = seen.after.filter(|_| was_on) {
            self.last = Some(leg);
            self.stack.restore(after);
        } else if self.step(leg) && was_on {
            self.seen.entry(key).or_default().after = self.stack.state();
        }
        if let Some(line) = self.legs.get(leg).entry {
            *self.moved.entry((self.stack.top(), line)).or_default() += 1;
        }
    }

    fn count_with_no_context(&mut self, leg: LegId) {
        let leg = self.legs.get(leg);
        for &line in leg.lines.iter().chain(&leg.later_lines).chain(&leg.entry) {
            *self.moved.entry((UNKNOWN_STATE, line)).or_default() += 1;
        }
    }

    /// Says whether the frames of this passage were enough to decide the step.
    fn step(&mut self, id: LegId) -> bool {
        let (leg, functions) = (self.legs.get(id), &self.legs.program.functions);
        self.last = Some(id);
        for &function in &leg.run_ons {
            self.stack.run_on(function);
        }
        let is_decided = self.stack.step(&leg.step, functions).is_some();
        if !is_decided {
            self.defer(Event::Step(id));
        }
        is_decided
    }

    fn defer(&mut self, event: Event) {
        self.stack.end_passage(event, Position::default());
        self.stack.start_passage();
    }

    fn end_part(&mut self) {
        if let Some((part, last)) = self.parts.last_mut().zip(self.last.take()) {
            (self.stack).end_passage(Event::Leave(last), Position::default());
            part.passages.end = self.stack.summary.len() as u64;
        }
    }

    fn finish(mut self, spool: &Spool) -> Result<Summary> {
        self.end_part();
        let mut bytes = std::mem::take(&mut self.stack.summary);
        let passage_bytes = bytes.len() as u64;
        Numbers::put_list(&mut bytes, |bytes| {
            for state in self.stack.states() {
                put(bytes, state.map_or(UNKNOWN_STATE, |(below, _)| below));
                if let Some((_, frame)) = state {
                    put(bytes, frame.function.0);
                    put(bytes, frame.entry as u8);
                    put(bytes, frame.returns_to);
                }
            }
        });
        let mut put_count = |(state, line): (u32, u32), count: u64| {
            put(&mut bytes, state);
            put(&mut bytes, line);
            put(&mut bytes, count);
        };
        for ((state, leg), Seen { count, .. }) in self.seen {
            let leg = self.legs.get(leg);
            (leg.lines.iter()).for_each(|&line| put_count((state, line), count));
            (leg.later_lines.iter()).for_each(|&line| put_count((UNKNOWN_STATE, line), count));
        }
        (self.moved.into_iter()).for_each(|(key, count)| put_count(key, count));
        let start = spool.append(&bytes)?;
        for SlicePart { passages, .. } in &mut self.parts {
            *passages = start + passages.start..start + passages.end;
        }
        Ok(Summary {
            parts: self.parts,
            counts: start + passage_bytes..start + bytes.len() as u64,
        })
    }
}

impl Summary {
    /// `starts` has the scope in which each of its passages starts.
    pub fn add_up(
        &self,
        starts: &[Scope],
        legs: &RowLegs<'_>,
        spool: &Spool,
        sums: &Sums,
    ) -> Result<()> {
        let mut numbers = spool.read(self.counts.clone())?;
        let (mut states, mut starts) = (numbers.take_list(), starts.iter());
        let mut scopes = vec![None];
        while !states.is_empty() {
            scopes.push(match states.take_u32() {
                UNKNOWN_STATE => starts.next().copied().flatten(),
                below => {
                    let function = FunctionId(states.take_u32());
                    let entry = Entry::ALL[states.take() as usize];
                    let frame = Frame::new(function, entry, states.take());
                    scope(scopes[below as usize], &frame, legs.program, &sums.paths)
                }
            });
        }
        sums.add(std::iter::from_fn(|| {
            (!numbers.is_empty()).then(|| Sum {
                context: scopes[numbers.take() as usize].unwrap_or(ContextId::EMPTY),
                line: numbers.take_u32(),
                count: numbers.take(),
            })
        }));
        Ok(())
    }
}
