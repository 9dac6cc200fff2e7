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
    Call, Context, Coverage, Ledger, Profile, Profiler, Shared, Slice, StackIds, StintRecord,
    Stitcher, order_stints,
};
use crate::table;

/// Small processes share a task, and row groups, until their summaries take this much.
const TASK_BYTES: u64 = 128 << 10;

/// Cuts the stints into tasks, wherever `together` allows it.
fn tasks(
    stints: &[StintRecord],
    together: fn(&StintRecord, &StintRecord) -> bool,
    part: fn(&StintRecord) -> &Range<u64>,
) -> Vec<Range<usize>> {
    let (mut tasks, mut start, mut end, mut bytes) = (Vec::new(), 0, 0, 0);
    for group in stints.chunk_by(together) {
        end += group.len();
        bytes += group
            .iter()
            .map(|stint| part(stint).end - part(stint).start)
            .sum::<u64>();
        if bytes >= TASK_BYTES || end == stints.len() {
            tasks.push(start..end);
            (start, bytes) = (end, 0);
        }
    }
    tasks
}

fn same_process(a: &StintRecord, b: &StintRecord) -> bool {
    a.pid == b.pid
}

fn same_thread(a: &StintRecord, b: &StintRecord) -> bool {
    (a.pid, a.tid) == (b.pid, b.tid)
}

/// What a process or a thread comes to. Working it out takes one core; encoding it need not.
enum Summary {
    Profile(Profile),
    Calls(Vec<Call>),
    Contexts(Vec<Context>),
}

type Summaries = Sender<Result<Summary>>;

impl<'scope, 'env> Encoders<'scope, 'env> {
    /// `last_rows` starts its tasks after the longest ones, so that all end together. Gives the
    /// binaries that have rows.
    pub(super) fn summarise(
        &self,
        pool: &Pool<'scope, 'env>,
        mut ledger: Ledger,
        ids: Option<&'scope StackIds>,
        last_rows: impl FnOnce() -> ControlFlow<()>,
    ) -> ControlFlow<(), Vec<BinaryId>> {
        let (shared, timings) = (self.source.shared, &self.engine.timings);
        let mut stints = std::mem::take(&mut ledger.stints);
        let slices = order_stints(&mut stints, shared.scene.layouts.recording);
        let (stints, coverage) = (Arc::new(stints), Arc::new(Mutex::new(Coverage::default())));
        let profilers = Arc::new(Spares::default());

        let profile = |range: Range<usize>| {
            let (stints, coverage, profilers) =
                (stints.clone(), coverage.clone(), profilers.clone());
            // An encoder's thread starts it in turn, and it never waits with its one result.
            self.pool.start(move |summaries| {
                let profile = || {
                    profilers.lend(Profiler::default, |profiler| {
                        profile(profiler, &stints[range], shared, &coverage)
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
            let stints = stints.clone();
            pool.start(move |summaries| {
                let stitched = timings.measure(Stage::Stitch, || {
                    stitch(&stints[range], shared, ids, summaries)
                });
                _ = summaries.send(stitched.map(Summary::Contexts));
            })
        };
        let profiles = tasks(&stints, same_process, |stint| &stint.counts);
        let stacks = tasks(&stints, same_thread, |stint| &stint.stack_summary);
        let profile_count = profiles.len();
        let tasks = profiles
            .into_iter()
            .map(profile)
            .chain(stacks.into_iter().map(stitch));
        let mut finished = started_ahead(tasks, self.engine.jobs.max(2));
        last_rows()?;
        self.timeline(ledger, slices)?;
        let binaries = shared.scene.layouts.relevant_binaries();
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

    fn timeline(&self, mut ledger: Ledger, slices: Vec<Slice>) -> ControlFlow<()> {
        let recording = self.source.shared.scene.layouts.recording;
        let mapped =
            (recording.spaces.iter()).filter(|space| space.index != recording.guest_kernel().index);
        let mappings =
            mapped.flat_map(|space| space.mappings.iter().map(move |mapping| (space, mapping)));
        let threads: Vec<_> = std::mem::take(&mut ledger.threads).into_values().collect();
        let streams = ledger.streams.iter().filter(|(_, totals)| totals.bytes > 0);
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
            _ = groups.send(Ok(table::recording(source, &options, &ledger)));
        })
    }
}

fn profile(
    profiler: &mut Profiler,
    stints: &[StintRecord],
    shared: &Shared<'_>,
    coverage: &Mutex<Coverage>,
) -> Result<Profile> {
    let mut profile = Profile::default();
    for process in stints.chunk_by(same_process) {
        profiler.add_process(process, shared, &mut profile)?;
    }
    coverage
        .lock()
        .expect("no thread panics with the lock")
        .add(&profile.blocks);
    Ok(profile)
}

fn stitch(
    stints: &[StintRecord],
    shared: &Shared<'_>,
    ids: Option<&StackIds>,
    summaries: &Summaries,
) -> Result<Vec<Context>> {
    let (mut stitcher, mut contexts) = (Stitcher::new(shared, ids), Vec::new());
    for thread in stints.chunk_by(same_thread) {
        for stint in thread {
            stitcher.stint(stint)?;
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
