//! The tasks that make the summary tables, once all trace is decoded.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use super::encoders::{Encoders, GROUP_ROWS, send_rows};
use super::engine::Spares;
use super::threads::{Pool, Receiver, Sender, started_ahead};
use super::timings::Stage;
use crate::error::Result;
use crate::flow::BinaryId;
use crate::synth::{
    Call, CallingContext, Coverage, PartSummary, Profile, Profiler, RunningTotals, Slice, StackIds,
    Stitcher, SynthContext, order_slice_parts,
};
use crate::table;

/// Small processes share a task, and row groups, until their summaries take this much.
const TASK_BYTES: u64 = 128 << 10;

/// Cuts the slice parts into tasks, wherever `together` allows it.
fn tasks(
    slice_parts: &[PartSummary],
    together: fn(&PartSummary, &PartSummary) -> bool,
    part: fn(&PartSummary) -> &Range<u64>,
) -> Vec<Range<usize>> {
    let (mut tasks, mut start, mut end, mut bytes) = (Vec::new(), 0, 0, 0);
    for group in slice_parts.chunk_by(together) {
        end += group.len();
        bytes += group
            .iter()
            .map(|slice_part| part(slice_part).end - part(slice_part).start)
            .sum::<u64>();
        if bytes >= TASK_BYTES || end == slice_parts.len() {
            tasks.push(start..end);
            (start, bytes) = (end, 0);
        }
    }
    tasks
}

fn same_process(a: &PartSummary, b: &PartSummary) -> bool {
    a.pid == b.pid
}

fn same_thread(a: &PartSummary, b: &PartSummary) -> bool {
    (a.pid, a.tid) == (b.pid, b.tid)
}

/// What a process or a thread comes to. Working it out takes one core; encoding it need not.
enum Summary {
    Profile(Profile),
    Calls(Vec<Call>),
    Contexts(Vec<CallingContext>),
}

type Summaries = Sender<Result<Summary>>;

impl<'scope, 'env> Encoders<'scope, 'env> {
    /// `last_rows` starts its tasks after the longest ones, so that all end together. Gives the
    /// binaries that have rows.
    pub(super) fn summarise(
        &self,
        pool: &Pool<'scope, 'env>,
        mut running_totals: RunningTotals,
        ids: Option<&'scope StackIds>,
        last_rows: impl FnOnce() -> ControlFlow<()>,
    ) -> ControlFlow<(), Vec<BinaryId>> {
        let (synth, timings) = (self.source.synth, &self.engine.timings);
        let mut slice_parts = std::mem::take(&mut running_totals.slice_parts);
        let slices = order_slice_parts(&mut slice_parts, synth.recording());
        let (slice_parts, coverage) = (
            Arc::new(slice_parts),
            Arc::new(Mutex::new(Coverage::default())),
        );
        let profilers = Arc::new(Spares::default());

        let profile = |range: Range<usize>| {
            let (slice_parts, coverage, profilers) =
                (slice_parts.clone(), coverage.clone(), profilers.clone());
            // An encoder's thread starts it in turn, and it never waits with its one result.
            self.pool.start(move |summaries| {
                let profile = || {
                    profilers.lend(Profiler::default, |profiler| {
                        profile(profiler, &slice_parts[range], synth, &coverage)
                    })
                };
                _ = summaries.send(
                    timings
                        .measure(Stage::Profile, profile)
                        .map(Summary::Profile),
                );
            })
        };
        let stitch = |range: Range<usize>| {
            let slice_parts = slice_parts.clone();
            pool.start(move |summaries| {
                let stitched = timings.measure(Stage::Stitch, || {
                    stitch(&slice_parts[range], synth, ids, summaries)
                });
                _ = summaries.send(stitched.map(Summary::Contexts));
            })
        };
        let profiles = tasks(&slice_parts, same_process, |slice_part| &slice_part.counts);
        let stacks = tasks(&slice_parts, same_thread, |slice_part| {
            &slice_part.stack_summary
        });
        let profile_count = profiles.len();
        let tasks = profiles
            .into_iter()
            .map(profile)
            .chain(stacks.into_iter().map(stitch));
        let mut finished = started_ahead(tasks, self.engine.jobs.max(2));
        last_rows()?;
        self.timeline(running_totals, slices)?;
        let binaries = synth.load_map().relevant_binaries();
        (finished.by_ref().take(profile_count)).try_for_each(|task| self.encode_summaries(task))?;
        let coverage =
            std::mem::take(&mut *coverage.lock().expect("no thread panics with the lock"));
        self.describe(&binaries, &Arc::new(coverage))?;
        finished.try_for_each(|task| self.encode_summaries(task))?;
        ControlFlow::Continue(binaries)
    }

    fn encode_summaries(&self, mut summaries: Receiver<Result<Summary>>) -> ControlFlow<()> {
        summaries.try_for_each(|summary| match summary {
            Ok(Summary::Profile(Profile { blocks, edges })) => {
                self.encode(edges, table::edges)?;
                self.encode(blocks, table::blocks)
            }
            Ok(Summary::Calls(calls)) => self.encode(calls, table::calls),
            Ok(Summary::Contexts(contexts)) => self.encode(contexts, table::stacks),
            Err(error) => self.fail(error),
        })
    }

    fn timeline(&self, mut running_totals: RunningTotals, slices: Vec<Slice>) -> ControlFlow<()> {
        let recording = self.source.synth.recording();
        let mapped =
            (recording.spaces.iter()).filter(|space| space.index != recording.guest_kernel().index);
        let mappings =
            mapped.flat_map(|space| space.mappings.iter().map(move |mapping| (space, mapping)));
        let threads: Vec<_> = std::mem::take(&mut running_totals.threads)
            .into_values()
            .collect();
        let streams = running_totals
            .streams
            .iter()
            .filter(|(_, totals)| totals.bytes > 0);
        let streams: Vec<_> = streams
            .filter_map(|(stream, totals)| Some(((*stream)?, *totals)))
            .collect();
        let options = self.engine.settings.spelled();
        self.start(Stage::Encode, move |source, groups| {
            _ = send_rows(
                source,
                &mappings.collect::<Vec<_>>(),
                table::mappings,
                groups,
            );
            _ = send_rows(source, &slices, table::slices, groups);
            _ = send_rows(source, &threads, table::threads, groups);
            _ = send_rows(source, &streams, table::streams, groups);
            _ = groups.send(Ok(table::recording(source, &options, &running_totals)));
        })
    }
}

fn profile(
    profiler: &mut Profiler,
    slice_parts: &[PartSummary],
    synth: &SynthContext<'_>,
    coverage: &Mutex<Coverage>,
) -> Result<Profile> {
    let mut profile = Profile::default();
    for process in slice_parts.chunk_by(same_process) {
        profiler.add_process(process, synth, &mut profile)?;
    }
    coverage
        .lock()
        .expect("no thread panics with the lock")
        .add(&profile.blocks);
    Ok(profile)
}

fn stitch(
    slice_parts: &[PartSummary],
    synth: &SynthContext<'_>,
    ids: Option<&StackIds>,
    summaries: &Summaries,
) -> Result<Vec<CallingContext>> {
    let (mut stitcher, mut contexts) = (Stitcher::new(synth, ids), Vec::new());
    for thread in slice_parts.chunk_by(same_thread) {
        for slice_part in thread {
            stitcher.slice_part(slice_part)?;
            let calls = &mut stitcher.finished_calls;
            if calls.len() >= GROUP_ROWS
                && summaries
                    .send(Ok(Summary::Calls(std::mem::take(calls))))
                    .is_break()
            {
                return Ok(contexts);
            }
        }
        stitcher.finish_thread(&mut contexts);
    }
    _ = summaries.send(Ok(Summary::Calls(stitcher.finished_calls)));
    Ok(contexts)
}
