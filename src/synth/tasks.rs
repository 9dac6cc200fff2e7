//! Cuts the work on the summary tables into tasks that can run side by side.

use std::num::NonZeroU64;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, OnceLock};

use super::context::SynthContext;
use super::slices::PartSummary;
use super::stacks::{
    Hole, Inheritances, Part, StackHistory, StackIds, StackRows, Steps, Stitcher, Thread,
    has_address_filter,
};
use crate::error::{Error, Result};

/// Small processes share a task, and row groups, until they have this many branch rows. The size of
/// their summaries would not do: those hold IDs, which depend on the timing of the threads.
const TASK_ROWS: u64 = 1 << 19;

/// The stacks of some threads.
pub struct StackTask {
    slice_parts: Range<usize>,
    /// The number of its first thread, and of all the recording's threads.
    first_thread: usize,
    threads: usize,
    /// The first task that has a forked process works these out for all.
    inheritances: Arc<OnceLock<Result<Inheritances>>>,
}

/// Ranges of the ordered slice parts, each of whole processes.
pub fn profile_tasks(slice_parts: &[PartSummary]) -> Vec<Range<usize>> {
    cut(slice_parts, |a, b| a.pid == b.pid)
}

/// No task waits for another to start, so they may run in any order.
pub fn stack_tasks(slice_parts: &[PartSummary]) -> Vec<StackTask> {
    let count_threads = |parts: &[PartSummary]| parts.chunk_by(same_thread).count();
    let (threads, inheritances, mut next_thread) = (count_threads(slice_parts), Arc::default(), 0);
    let task = |range: Range<usize>| {
        let first_thread = next_thread;
        next_thread += count_threads(&slice_parts[range.clone()]);
        StackTask {
            slice_parts: range,
            first_thread,
            threads,
            inheritances: Arc::clone(&inheritances),
        }
    };
    let ranges = cut(slice_parts, same_thread);
    ranges.into_iter().map(task).collect()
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
        mut emit: impl FnMut(StackRows<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let call_id_stride = synth.settings.calls.then_some(self.threads);
        let mut stitcher = Stitcher::new(ids, call_id_stride, piece_rows, &mut emit);
        let threads = slice_parts[self.slice_parts.clone()].chunk_by(same_thread);
        for (number, parts) in (self.first_thread..).zip(threads) {
            let thread = thread(parts, synth);
            let mut inheritance = None;
            if thread.is_new && thread.pid == thread.tid {
                let all = (self.inheritances).get_or_init(|| inheritances(slice_parts, synth));
                inheritance = all.as_ref().map_err(Error::clone)?.of(&thread);
            }
            stitcher.add(&thread, number, inheritance)?;
            if stitcher.is_stopped() {
                break;
            }
        }
        stitcher.finish();
        Ok(())
    }
}

/// The stack at every row of the ordered slice parts, which were counted as for `--calls`.
pub fn stack_history(
    slice_parts: &[PartSummary],
    synth: &SynthContext<'_>,
) -> Result<StackHistory> {
    let (mut history, mut steps) = (StackHistory::default(), Steps::default());
    let inheritances = inheritances(slice_parts, synth)?;
    for parts in slice_parts.chunk_by(same_thread) {
        let thread = thread(parts, synth);
        let is_forked = thread.is_new && thread.pid == thread.tid;
        let inheritance = is_forked.then(|| inheritances.of(&thread)).flatten();
        history.add(&thread, inheritance, &mut steps)?;
    }
    history.finish()
}

/// Follows each thread that has forked, without counting anything.
fn inheritances(slice_parts: &[PartSummary], synth: &SynthContext<'_>) -> Result<Inheritances> {
    let recording = synth.recording();
    let mut parents: Vec<_> = (slice_parts.chunk_by(same_thread))
        .filter_map(|parts| {
            Some((
                parts[0].tid.filter(|&tid| recording.has_forked(tid))?,
                parts,
            ))
        })
        .collect();
    // So each comes after its own parent.
    parents.sort_by_key(|&(tid, _)| recording.birth(tid));
    let (mut inheritances, mut steps) = (Inheritances::default(), Steps::default());
    for (tid, parts) in parents {
        inheritances.add(&thread(parts, synth), recording.children(tid), &mut steps)?;
    }
    Ok(inheritances)
}

fn thread<'a>(slice_parts: &'a [PartSummary], synth: &'a SynthContext<'a>) -> Thread<'a> {
    let mut hole_after_last = None;
    let part = |part: &'a PartSummary| Part {
        hole: match hole_after_last.replace(part.hole_after) {
            Some(_) if part.starts_stack => Hole::Lost,
            earlier => earlier.unwrap_or_default().max(part.hole_before),
        },
        stream: part.stream,
        first_seq: part.first_seq,
        rows: part.rows,
        not_before: part.not_before.and_then(NonZeroU64::new),
        start_instruction: part.start_instruction,
        summary: part.stack_summary.clone(),
        first_node: part.first_node,
        durations: part.durations.as_deref(),
    };
    let PartSummary { pid, tid, .. } = slice_parts[0];
    Thread {
        code: synth.code(),
        functions: &synth.functions,
        spool: &synth.spool,
        pid,
        tid,
        is_new: tid.is_some_and(|tid| synth.recording().birth(tid).is_some()),
        is_filtered: (synth.recording().command_line.as_deref()).is_some_and(has_address_filter),
        last_hole: slice_parts[slice_parts.len() - 1].hole_after,
        parts: slice_parts.iter().map(part).collect(),
    }
}

fn same_thread(a: &PartSummary, b: &PartSummary) -> bool {
    (a.pid, a.tid) == (b.pid, b.tid)
}

/// Cuts the slice parts into ranges, wherever `together` allows it.
fn cut(
    slice_parts: &[PartSummary],
    together: fn(&PartSummary, &PartSummary) -> bool,
) -> Vec<Range<usize>> {
    let (mut tasks, mut start, mut end, mut rows) = (Vec::new(), 0, 0, 0);
    for group in slice_parts.chunk_by(together) {
        end += group.len();
        rows += group.iter().map(|part| part.rows).sum::<u64>();
        if rows >= TASK_ROWS || end == slice_parts.len() {
            tasks.push(start..end);
            (start, rows) = (end, 0);
        }
    }
    tasks
}
