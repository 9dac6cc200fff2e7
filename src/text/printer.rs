//! Prints a batch's branches and instruction samples in the order they ran. What a line says of
//! the code is formatted once for each leg, and copied from then on.

use std::io::Write;
use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashMap;

use super::fields::{Field, Fields};
use super::line::Line;
use crate::flow::{Kind, LegFacts, LegId, SpaceId};
use crate::synth::{Hit, RowBatch, Samples, Stretch, SynthContext};

/// Text is handed on in chunks that stay in the processor's cache.
const CHUNK_BYTES: usize = 256 << 10;
const MAX_REMEMBERED_BYTES: usize = 64 << 20;
/// Stands for a leg's branch, beside the numbers of its instructions.
const BRANCH: u32 = u32::MAX;

/// Takes the text so far, and leaves an empty buffer.
type Flush<'a> = &'a mut dyn FnMut(&mut Vec<u8>) -> ControlFlow<()>;

pub struct Printer<'a> {
    synth: &'a SynthContext<'a>,
    fields: Fields,
    remembered: String,
    /// Where in `remembered` a line's end starts, where its `brstack` goes, and where it stops.
    ends: FxHashMap<(SpaceId, LegId, u32), [u32; 3]>,
    branch_start: String,
    /// With the stretch and the period that it was made for.
    sample_start: (String, Option<(usize, u64)>),
}

impl<'a> Printer<'a> {
    pub fn new(synth: &'a SynthContext<'a>, fields: Fields) -> Self {
        let (remembered, ends, branch_start, sample_start) = Default::default();
        Self {
            synth,
            fields,
            remembered,
            ends,
            branch_start,
            sample_start,
        }
    }

    pub fn print(
        &mut self,
        batch: &RowBatch,
        legs: Range<usize>,
        samples: &Samples,
        out: &mut Vec<u8>,
        flush: Flush<'_>,
    ) -> ControlFlow<()> {
        if self.remembered.len() > MAX_REMEMBERED_BYTES {
            *self = Self::new(self.synth, self.fields);
        }
        self.sample_start.1 = None;
        let hits = samples.stretches.iter().flat_map(|stretch| {
            samples.hits[stretch.hits.clone()]
                .iter()
                .map(move |hit| (stretch, hit))
        });
        let spaces = samples
            .ring_spaces
            .iter()
            .flat_map(|&(space, count)| std::iter::repeat_n(space, count));
        let (mut hits, mut rings) = (hits.peekable(), spaces.zip(samples.rings.iter().copied()));
        let selection = &batch.selection[batch
            .selection
            .partition_point(|(_, selected)| selected.end <= legs.start)..];
        let selection = selection
            .iter()
            .take_while(|(_, selected)| selected.start < legs.end);
        let dated = selection.flat_map(|(run, selected)| {
            let selected = selected.start.max(legs.start)..selected.end.min(legs.end);
            (batch.decoded.timestamps_of(selected))
                .map(|(timestamp, legs)| (&batch.runs[*run], timestamp.time(), legs))
        });
        for (run, time, selected) in dated {
            let pe = batch.pe(run);
            self.branch_start.clear();
            Line {
                text: &mut self.branch_start,
                fields: self.fields,
                code: self.synth.code(),
            }
            .start(pe, time, 1, "branches");
            for (seq, &leg) in
                (batch.first_seq + run.row_of(selected.start)..).zip(batch.legs(&selected))
            {
                while let Some((stretch, hit)) = hits.next_if(|(_, hit)| hit.seq <= seq) {
                    self.print_hit(stretch, hit, &mut rings, out, flush)?;
                }
                let [start, _, stop] = self.end(pe.space, leg, BRANCH);
                out.extend_from_slice(self.branch_start.as_bytes());
                out.extend_from_slice(&self.remembered.as_bytes()[start..stop]);
                if out.len() >= CHUNK_BYTES {
                    flush(out)?;
                }
            }
        }
        hits.try_for_each(|(stretch, hit)| self.print_hit(stretch, hit, &mut rings, out, flush))?;
        flush(out)
    }

    fn print_hit(
        &mut self,
        stretch: &Stretch,
        hit: &Hit,
        rings: &mut impl Iterator<Item = (SpaceId, LegId)>,
        out: &mut Vec<u8>,
        flush: Flush<'_>,
    ) -> ControlFlow<()> {
        let (load_map, code, fields) = (self.synth.load_map(), self.synth.code(), self.fields);
        let (text, made_for) = &mut self.sample_start;
        if made_for.replace((stretch.hits.start, hit.period)) != *made_for {
            text.clear();
            Line { text, fields, code }.start(
                &stretch.pe,
                stretch.time,
                hit.period,
                "instructions",
            );
        }
        for sample in 0..hit.count {
            let [start, middle, stop] = self.end(
                stretch.pe.space,
                hit.leg,
                hit.offset + sample * hit.period as u32,
            );
            out.extend_from_slice(self.sample_start.0.as_bytes());
            out.extend_from_slice(&self.remembered.as_bytes()[start..middle]);
            for (space, leg) in rings.take(if fields.has(Field::Brstack) {
                hit.ring as usize
            } else {
                0
            }) {
                let leg = code.leg(leg);
                let (from, to) = (
                    load_map.ip(space, leg.source()).0,
                    leg.to.map_or(0, |to| load_map.ip(space, to).0),
                );
                _ = write!(out, " {from:#x}/{to:#x}/P/-/-/0//- ");
            }
            out.extend_from_slice(&self.remembered.as_bytes()[middle..stop]);
            if out.len() >= CHUNK_BYTES {
                flush(out)?;
            }
        }
        ControlFlow::Continue(())
    }

    #[inline]
    fn end(&mut self, space: SpaceId, leg: LegId, index: u32) -> [usize; 3] {
        let known = self.ends.get(&(space, leg, index)).copied();
        known
            .unwrap_or_else(|| self.format_end(space, leg, index))
            .map(|offset| offset as usize)
    }

    #[cold]
    fn format_end(&mut self, space: SpaceId, id: LegId, index: u32) -> [u32; 3] {
        let (load_map, code) = (self.synth.load_map(), self.synth.code());
        let LegFacts { leg, from, to } = code.facts(id);
        let start = self.remembered.len();
        let mut line = Line {
            text: &mut self.remembered,
            fields: self.fields,
            code,
        };
        let (opcode, size) = match Some(index)
            .filter(|&index| index != BRANCH)
            .and_then(|index| code.nth_instruction(leg, index))
        {
            Some((location, instruction)) => {
                line.flags(0);
                line.source(load_map.ip(space, location).0, &code.place(location));
                (instruction.opcode, instruction.size)
            }
            None => {
                line.flags(leg.flags);
                line.source(
                    if leg.kind == Kind::TraceBegin {
                        0
                    } else {
                        load_map.ip(space, leg.source()).0
                    },
                    from,
                );
                line.target(leg.to.map_or(0, |to| load_map.ip(space, to).0), to);
                (leg.opcode.unwrap_or(0), leg.last_size)
            }
        };
        let middle = line.text.len();
        line.instruction(opcode, size, leg.isa);
        line.text.push('\n');
        let offsets = [start, middle, line.text.len()].map(|offset| offset as u32);
        self.ends.insert((space, id, index), offsets);
        offsets
    }
}
