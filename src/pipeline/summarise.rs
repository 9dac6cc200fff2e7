//! The tasks that make the summary tables, once all trace is decoded.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use super::encoders::{Encoders, GROUP_ROWS, send_rows};
use super::engine::Spares;
use super::threads::{Pool, Receiver, started_ahead};
use super::timings::Stage;
use crate::error::Result;
use crate::flow::BinaryId;
use crate::synth::{
    Coverage, PartSummary, Profile, Profiler, RunningTotals, Slice, StackIds, StackRows, StackTask,
    SynthContext, order_slice_parts, profile_tasks, stack_tasks,
};
use crate::table;

/// What a process or a thread comes to. Working it out takes one core; encoding it need not.
enum Summary {
    Profile(Profile),
    Stacks(StackRows),
}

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
        let stitch = |task: StackTask| {
            let slice_parts = slice_parts.clone();
            pool.start(move |summaries| {
                let emit = |rows| summaries.send(Ok(Summary::Stacks(rows)));
                let run = || task.run(&slice_parts, synth, ids, GROUP_ROWS, emit);
                if let Err(error) = timings.measure(Stage::Stitch, run) {
                    _ = summaries.send(Err(error));
                }
            })
        };
        let profiles = profile_tasks(&slice_parts);
        let stacks = stack_tasks(&slice_parts, synth);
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
            Ok(Summary::Stacks(StackRows::Calls(calls))) => self.encode(calls, table::calls),
            Ok(Summary::Stacks(StackRows::Contexts(contexts))) => {
                self.encode(contexts, table::stacks)
            }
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
    for process in slice_parts.chunk_by(|a, b| a.pid == b.pid) {
        profiler.add_process(process, synth, &mut profile)?;
    }
    coverage
        .lock()
        .expect("no thread panics with the lock")
        .add(&profile.blocks);
    Ok(profile)
}
