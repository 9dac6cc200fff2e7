//! Summarises each slice part of a batch, while its legs are in the processor's cache.

use super::call_clocks::CallClocks;
use super::context::SynthContext;
use super::counts::LegCounter;
use super::durations::{BatchEdges, share_batch};
use super::rows::{LegRun, RowBatch};
use super::sample_index::SampleIndex;
use super::slices::PartSummary;
use super::stacks::{Circumstances, Clocks, Event, Hole, Position, StackMover, flows_into};
use crate::error::Result;
use crate::flow::{Kind, LegBatch, SlicePart};

#[derive(Default)]
pub struct Counter {
    legs: LegCounter,
    mover: StackMover,
}

pub struct CountedBatch {
    pub batch: RowBatch,
    pub slice_parts: Vec<PartSummary>,
    /// Before its first leg, or in all of it if it has none.
    pub first_hole: Hole,
    pub index: SampleIndex,
    pub nodes: u64,
    /// With `--durations`.
    pub open_spans: Option<Box<BatchEdges>>,
}

impl Counter {
    /// Without `summarise`, only what rows and samples need is worked out.
    pub fn count(
        &mut self,
        mut decoded: LegBatch,
        synth: &SynthContext<'_>,
        summarise: bool,
    ) -> Result<CountedBatch> {
        let readings = std::mem::take(&mut decoded.readings);
        let mut batch = RowBatch::new(decoded, &synth.settings, synth.code());
        let (decoded, mut runs) = (&batch.decoded, &mut batch.runs[..]);
        self.mover.start_batch(decoded.legs.len(), synth.code());
        let mut slice_parts = Vec::with_capacity(decoded.slice_parts.len());
        let clocks = (synth.settings.calls).then(|| CallClocks::new(decoded, synth));
        let mut runs_of_parts = Vec::with_capacity(decoded.slice_parts.len());
        for (index, slice_part) in decoded.slice_parts.iter().enumerate() {
            let end = (decoded.slice_parts.get(index + 1)).map_or(usize::MAX, |next| next.leg);
            let own;
            (own, runs) = runs.split_at_mut(runs.partition_point(|run| run.legs.start < end));
            if !own.is_empty() {
                slice_parts.push(self.slice_part(slice_part, decoded, own, clocks.as_ref(), synth));
                runs_of_parts.push(&*own);
            }
        }
        batch.distinct_legs = self.put_counts(&mut slice_parts, &runs_of_parts, decoded, synth);
        if summarise {
            let start = synth.spool.append(&self.mover.stack.summary)?;
            for part in &mut slice_parts {
                for range in [&mut part.counts, &mut part.stack_summary] {
                    *range = start + range.start..start + range.end;
                }
            }
        }
        let shares_time = summarise && synth.settings.durations;
        let index = std::mem::take(&mut self.mover.index);
        let (first_hole, nodes) = (hole_before(decoded, 0), self.mover.stack.node_count());
        let open_spans = shares_time
            .then(|| share_batch(&batch, &readings, (&index, nodes), &mut slice_parts, synth));
        Ok(CountedBatch {
            open_spans: open_spans.transpose()?.map(Box::new),
            first_hole,
            batch,
            slice_parts,
            index,
            nodes,
        })
    }

    /// Blocks are counted by process, so a process's first slice part gets the counts of them all.
    /// Gives the number of counts.
    fn put_counts(
        &mut self,
        slice_parts: &mut [PartSummary],
        runs_of_parts: &[&[LegRun]],
        decoded: &LegBatch,
        synth: &SynthContext<'_>,
    ) -> usize {
        let (mut distinct, summary) = (0, &mut self.mover.stack.summary);
        let mut by_process: Vec<_> = slice_parts.iter().map(|part| part.pid).zip(0..).collect();
        by_process.sort_unstable();
        for process in by_process.chunk_by(|a, b| a.0 == b.0) {
            let start = summary.len() as u64;
            let runs = process
                .iter()
                .flat_map(|&(_, part): &(_, usize)| runs_of_parts[part]);
            let legs = (runs.filter(|run| run.passes)).map(|run| &decoded.legs[run.legs.clone()]);
            distinct += self.legs.put_counts(legs, synth.code(), summary);
            slice_parts[process[0].1].counts = start..summary.len() as u64;
        }
        distinct
    }

    fn slice_part(
        &mut self,
        slice_part: &SlicePart,
        decoded: &LegBatch,
        runs: &mut [LegRun],
        clocks: Option<&CallClocks<'_>>,
        synth: &SynthContext<'_>,
    ) -> PartSummary {
        let (mover, legs) = (&mut self.mover, &decoded.legs);
        let summary_start = mover.stack.summary.len() as u64;
        let first_node = mover.stack.node_count();
        let (first_row, first_instruction) = (runs[0].row, mover.index.instructions);
        let first_leg = runs[0].legs.start;
        let position = |run: &LegRun, leg: usize, instructions: u64| Position {
            row: run.row_of(leg) - first_row,
            instructions: instructions - first_instruction,
            clocks: clocks.map_or_else(Clocks::default, |it| it.at(leg, first_leg)),
            passes: run.passes,
        };
        let may_fork = (slice_part.tid).is_some_and(|tid| synth.recording().has_forked(tid));
        mover.stack.start_passage();
        // The position of the last leg, and whether it is silent.
        let mut last: Option<(Position, bool)> = None;
        for run in &mut *runs {
            let (first, before) = (run.legs.start, mover.index.instructions);
            let mut enters = last.is_none();
            if let Some((last, silent)) = last {
                enters = silent && !flows_into(legs[first - 1], legs[first], synth.code());
                if enters {
                    mover.defer(Event::Leave(legs[first - 1]), last);
                }
                match hole_before(decoded, first) {
                    Hole::Lost => mover.defer(Event::Lost, last),
                    Hole::Undecoded => mover.stack.note_undecoded(),
                    Hole::None => {}
                }
            }
            if enters && synth.code().leg(legs[first]).kind != Kind::TraceBegin {
                let position = Position {
                    clocks: clocks.map_or_else(Clocks::default, |it| it.before(first, first_leg)),
                    ..position(run, first, before)
                };
                mover.defer(Event::Enter(legs[first]), position);
            }
            let locate = |leg, instructions| position(run, leg, instructions);
            let how = Circumstances {
                code: synth.code(),
                functions: &synth.functions,
                passes: run.passes,
                lists_calls: synth.settings.calls,
                may_fork,
                position: &locate,
            };
            mover.take(&legs[run.legs.clone()], &how);
            last = Some((
                locate(run.legs.end - 1, mover.index.instructions),
                run.silent,
            ));
            run.instructions = mover.index.instructions - before;
        }
        let end = runs[runs.len() - 1].legs.end;
        mover
            .stack
            .end_passage(Event::Leave(legs[end - 1]), last.unwrap_or_default().0);
        let passing = runs.iter().filter(|run| run.passes);
        PartSummary {
            stream: decoded.stream.unwrap_or_default(),
            first_seq: first_row,
            rows: runs.iter().map(LegRun::rows).sum(),
            instructions: mover.index.instructions - first_instruction,
            passing_instructions: passing.clone().map(|run| run.instructions).sum(),
            passes: passing.clone().next().is_some(),
            hole_before: hole_before(decoded, runs[0].legs.start),
            hole_after: hole_before(decoded, end),
            stack_summary: summary_start..mover.stack.summary.len() as u64,
            first_node,
            ..PartSummary::new(slice_part)
        }
    }
}

fn hole_before(decoded: &LegBatch, leg: usize) -> Hole {
    let gaps = &decoded.gaps[decoded.gaps.partition_point(|gap| gap.mark.leg < leg)..];
    let here = gaps.iter().take_while(|gap| gap.mark.leg == leg);
    (here.map(|gap| Hole::of(gap.reason)).max()).unwrap_or_default()
}

/// Hands the holes at the edges of a stream's batches to the slice parts on both sides.
#[derive(Default)]
pub struct BatchEdge {
    /// The index of the stream's last slice part, and the hole since.
    last: Option<usize>,
    hole: Hole,
}

impl BatchEdge {
    /// The stream's next batch has put its slice parts in `all`, from `first` on.
    pub fn join(&mut self, all: &mut [PartSummary], first: usize, first_hole: Hole) {
        self.hole = self.hole.max(first_hole);
        let (earlier, new) = all.split_at_mut(first);
        if let Some(last) = self.last.and_then(|last| earlier.get_mut(last)) {
            last.hole_after = self.hole;
        }
        if let Some(last) = new.len().checked_sub(1) {
            new[0].hole_before = self.hole;
            (self.last, self.hole) = (Some(first + last), new[last].hole_after);
        }
    }
}
