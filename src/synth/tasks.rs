//! Cuts the work on the summary tables into tasks that can run side by side.

use std::ops::{ControlFlow, Range};

use super::context::SynthContext;
use super::slices::PartSummary;
use super::stacks::{Call, CallingContext, StackIds, Stitcher};
use crate::error::Result;

/// Small processes share a task, and row groups, until their summaries take this much.
const TASK_BYTES: u64 = 128 << 10;

/// Finished rows of one table.
pub enum StackRows {
    Calls(Vec<Call>),
    Contexts(Vec<CallingContext>),
}

/// The stacks of some threads.
pub struct StackTask(Range<usize>);

/// Ranges of the ordered slice parts, each of whole processes.
pub fn profile_tasks(slice_parts: &[PartSummary]) -> Vec<Range<usize>> {
    cut(slice_parts, |a, b| a.pid == b.pid, |part| &part.counts)
}

/// No task waits for another, so they may run in any order.
pub fn stack_tasks(slice_parts: &[PartSummary], _synth: &SynthContext<'_>) -> Vec<StackTask> {
    let ranges = cut(slice_parts, same_thread, |part| &part.stack_summary);
    ranges.into_iter().map(StackTask).collect()
}

impl StackTask {
    /// Takes the same `slice_parts` as `stack_tasks` did. Gives `emit` about `piece_rows` rows at
    /// a time, and stops early if it breaks.
    pub fn run(
        &self,
        slice_parts: &[PartSummary],
        synth: &SynthContext<'_>,
        ids: Option<&StackIds>,
        piece_rows: usize,
        mut emit: impl FnMut(StackRows) -> ControlFlow<()>,
    ) -> Result<()> {
        let (mut stitcher, mut contexts) = (Stitcher::new(synth, ids), Vec::new());
        for thread in slice_parts[self.0.clone()].chunk_by(same_thread) {
            for slice_part in thread {
                stitcher.slice_part(slice_part)?;
                let calls = &mut stitcher.finished_calls;
                if calls.len() >= piece_rows
                    && emit(StackRows::Calls(std::mem::take(calls))).is_break()
                {
                    return Ok(());
                }
            }
            stitcher.finish_thread(&mut contexts);
        }
        if emit(StackRows::Calls(stitcher.finished_calls)).is_continue() {
            _ = emit(StackRows::Contexts(contexts));
        }
        Ok(())
    }
}

fn same_thread(a: &PartSummary, b: &PartSummary) -> bool {
    (a.pid, a.tid) == (b.pid, b.tid)
}

/// Cuts the slice parts into ranges, wherever `together` allows it.
fn cut(
    slice_parts: &[PartSummary],
    together: fn(&PartSummary, &PartSummary) -> bool,
    summary: fn(&PartSummary) -> &Range<u64>,
) -> Vec<Range<usize>> {
    let (mut tasks, mut start, mut end, mut bytes) = (Vec::new(), 0, 0, 0);
    for group in slice_parts.chunk_by(together) {
        end += group.len();
        bytes += (group.iter().map(summary))
            .map(|range| range.end - range.start)
            .sum::<u64>();
        if bytes >= TASK_BYTES || end == slice_parts.len() {
            tasks.push(start..end);
            (start, bytes) = (end, 0);
        }
    }
    tasks
}
