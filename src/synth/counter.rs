//! Summarises each slice part of a batch, while its legs are in the processor's cache.

use super::context::SynthContext;
use super::counts::RepeatCounter;
use super::rows::{LegRun, RowBatch};
use super::samples::SampleIndex;
use super::slices::PartSummary;
use super::stacks::{Deferred, Position};
use crate::error::Result;
use crate::flow::{LegBatch, SlicePart, TimeSource};
use crate::gap::GapReason;

#[derive(Default)]
pub struct Counter(RepeatCounter);

pub struct CountedBatch {
    pub batch: RowBatch,
    pub slice_parts: Vec<PartSummary>,
    pub index: SampleIndex,
    pub nodes: u64,
}

impl Counter {
    /// Without `summarise`, only what rows and samples need is worked out.
    pub fn count(
        &mut self,
        decoded: LegBatch,
        synth: &SynthContext<'_>,
        summarise: bool,
    ) -> Result<CountedBatch> {
        let mut batch = RowBatch::new(decoded, &synth.settings, synth.code());
        self.0.start_batch(batch.decoded.legs.len(), synth);
        let mut slice_parts = Vec::with_capacity(batch.decoded.slice_parts.len());
        let (mut first_run, mut marks) = (0, vec![self.0.mark()]);
        for (index, slice_part) in batch.decoded.slice_parts.iter().enumerate() {
            let end = batch
                .decoded
                .slice_parts
                .get(index + 1)
                .map_or(usize::MAX, |next| next.leg);
            let count = batch.runs[first_run..].partition_point(|run| run.legs.start < end);
            if count > 0 {
                slice_parts.push(self.slice_part(
                    slice_part,
                    &batch.decoded,
                    &mut batch.runs[first_run..][..count],
                    synth,
                ));
                marks.push(self.0.mark());
            }
            first_run += count;
        }
        self.put_counts(&mut slice_parts, &marks);
        let start = if summarise {
            synth.spool.append(&self.0.stack.summary)?
        } else {
            0
        };
        for range in slice_parts
            .iter_mut()
            .flat_map(|slice_part| [&mut slice_part.counts, &mut slice_part.stack_summary])
        {
            *range = start + range.start..start + range.end;
        }
        Ok(CountedBatch {
            batch,
            slice_parts,
            index: self.0.finish_batch(synth.settings.period().is_some()),
            nodes: self.0.stack.node_count(),
        })
    }

    /// Blocks are counted by process, so each one's first slice part gets the counts of all its slice parts.
    fn put_counts(&mut self, slice_parts: &mut [PartSummary], marks: &[usize]) {
        let mut by_process: Vec<_> = slice_parts
            .iter()
            .map(|slice_part| slice_part.pid)
            .zip(0..)
            .collect();
        by_process.sort_unstable();
        for process in by_process.chunk_by(|a, b| a.0 == b.0) {
            let start = self.0.stack.summary.len() as u64;
            (self.0).put_counts(
                process
                    .iter()
                    .map(|&(_, slice_part)| marks[slice_part]..marks[slice_part + 1]),
            );
            slice_parts[process[0].1].counts = start..self.0.stack.summary.len() as u64;
        }
    }

    fn slice_part(
        &mut self,
        slice_part: &SlicePart,
        decoded: &LegBatch,
        runs: &mut [LegRun],
        synth: &SynthContext<'_>,
    ) -> PartSummary {
        let repeats = &mut self.0;
        let (summary_start, first_node) = (
            repeats.stack.summary.len() as u64,
            repeats.stack.node_count(),
        );
        let (first_row, first_instruction) = (runs[0].row, repeats.instructions);
        let dates_calls = synth.settings.calls && synth.decode.time_source == TimeSource::Trace;
        let position = |run: &LegRun, leg: usize, instructions: u64| Position {
            row: run.row_of(leg) - first_row,
            instructions: instructions - first_instruction,
            time: (dates_calls.then(|| decoded.timestamp_of(leg)))
                .and_then(|timestamp| timestamp.ticks.and(timestamp.time)),
            passes: run.passes,
        };
        repeats.stack.segments = 0;
        repeats.stack.start_segment();
        let mut gaps = &decoded.gaps[decoded
            .gaps
            .partition_point(|gap| gap.mark.leg < slice_part.leg)..];
        let mut lost_before = |leg: usize| {
            let here;
            (here, gaps) = gaps.split_at(gaps.iter().take_while(|gap| gap.mark.leg <= leg).count());
            here.iter().any(|gap| loses_place(gap.reason))
        };
        let mut last = Position::default();
        for (index, run) in runs.iter_mut().enumerate() {
            let (first, before) = (run.legs.start, repeats.instructions);
            if lost_before(first) {
                repeats.defer(Deferred::Forget, last);
            }
            if index == 0 {
                repeats.defer(
                    Deferred::Enter(decoded.legs[first]),
                    position(run, first, before),
                );
            }
            repeats.take(
                &decoded.legs,
                run.legs.clone(),
                run.passes,
                synth,
                |leg, instructions| position(run, leg, instructions),
            );
            run.instructions = repeats.instructions - before;
            last = position(run, run.legs.end - 1, repeats.instructions);
        }
        if lost_before(runs[runs.len() - 1].legs.end) {
            repeats.defer(Deferred::Forget, last);
        }
        repeats.defer(Deferred::End, last);
        let passing = runs.iter().filter(|run| run.passes);
        PartSummary {
            stream: decoded.stream.unwrap_or_default(),
            first_seq: first_row,
            rows: runs.iter().map(LegRun::rows).sum(),
            instructions: repeats.instructions - first_instruction,
            passing_instructions: passing.clone().map(|run| run.instructions).sum(),
            passes: passing.clone().next().is_some(),
            cloned: decoded.spans[runs[0].span].1.cloned,
            stack_summary: summary_start..repeats.stack.summary.len() as u64,
            first_node,
            first_call_id: repeats.stack.segments,
            ..PartSummary::new(slice_part)
        }
    }
}

/// Whether the thread may be anywhere after such a gap, rather than in code that it called.
fn loses_place(reason: GapReason) -> bool {
    use GapReason::*;
    matches!(
        reason,
        Overflow | Truncated | LostRecords | NoSync | BadPacket
    )
}
