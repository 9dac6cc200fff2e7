//! The synthesizers: count each batch and follow its stack, take its samples, and at the end make
//! the summary tables' rows.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender};

use super::jobs::{Job, Jobs, Timed};
use super::sequence::Sequenced;
use super::stop::{Flow, Stop};
use super::timings::Stage;
use crate::error::Result;
use crate::flow::LegBatch;
use crate::synth::{
    CountedBatch, Counter, Coverage, PartSummary, Profile, Profiler, Samples, StackIds, StackRows,
    StackTask, SynthContext,
};
use crate::table::{self, Encoded, GROUP_ROWS, Source};

pub(super) type Task = Timed<Work>;

pub(super) enum Work {
    Count {
        batches: Vec<LegBatch>,
        reply: Sender<Timed<Result<Vec<CountedBatch>>>>,
    },
    Sample {
        batch: Sequenced,
        legs: Range<usize>,
        reply: Sender<Timed<Samples>>,
    },
    /// The blocks and edges of whole processes, which also add to `coverage`.
    Profile {
        slice_parts: (Arc<Vec<PartSummary>>, Range<usize>),
        coverage: Arc<Mutex<Coverage>>,
        reply: Sender<Timed<Result<Profile>>>,
    },
    /// A thread can have any number of calls, so these rows are encoded as they come.
    Stitch {
        task: StackTask,
        slice_parts: Arc<Vec<PartSummary>>,
        reply: Sender<Timed<Result<Encoded>>>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Synthesizer<'a> {
    pub source: Source<'a>,
    /// Whether the summary tables will be made.
    pub summarises: bool,
    pub stack_ids: Option<&'a StackIds>,
    pub jobs: Jobs<'a>,
}

impl<'a> Synthesizer<'a> {
    pub fn without_tables(synth: &'a SynthContext<'a>, jobs: Jobs<'a>) -> Self {
        Self {
            source: Source { id: "", synth },
            summarises: false,
            stack_ids: None,
            jobs,
        }
    }
}

pub(super) fn synthesize(tasks: &Receiver<Task>, synthesizer: Synthesizer<'_>) {
    let (jobs, synth) = (synthesizer.jobs, synthesizer.source.synth);
    let (mut counter, mut profiler) = (Counter::default(), Profiler::default());
    for (work, chain) in tasks {
        // A reply fails only if the conversion has.
        _ = match work {
            Work::Count { batches, reply } => {
                let mut job = jobs.start(Stage::Count, chain);
                let count = |batch| counter.count(batch, synth, synthesizer.summarises);
                job.send_timed(&reply, batches.into_iter().map(count).collect())
            }
            Work::Sample { batch, legs, reply } => {
                let mut job = jobs.start(Stage::Sample, chain);
                job.send_timed(&reply, samples(&batch, legs, synth))
            }
            Work::Profile {
                slice_parts: (all, range),
                coverage,
                reply,
            } => {
                let mut job = jobs.start(Stage::Profile, chain);
                job.send_timed(
                    &reply,
                    profile(&mut profiler, &all[range], synth, &coverage),
                )
            }
            Work::Stitch {
                task,
                slice_parts,
                reply,
            } => {
                let job = &mut jobs.start(Stage::Stitch, chain);
                stitch(&task, &slice_parts, synthesizer, &reply, job)
            }
        };
    }
}

/// There are none without a period.
pub(super) fn samples(
    (batch, index): &Sequenced,
    legs: Range<usize>,
    synth: &SynthContext<'_>,
) -> Samples {
    let ring = synth.settings.itrace.last_branches;
    let extract = |period| Samples::extract(batch, index, legs, synth.code(), period, ring);
    synth.settings.period().map(extract).unwrap_or_default()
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
    (coverage.lock().expect("no thread panics with the lock")).add(&profile.blocks);
    Ok(profile)
}

fn stitch(
    task: &StackTask,
    slice_parts: &[PartSummary],
    Synthesizer {
        source, stack_ids, ..
    }: Synthesizer<'_>,
    reply: &Sender<Timed<Result<Encoded>>>,
    job: &mut Job<'_>,
) -> Flow {
    let emit = |rows| {
        let send = |group| job.send_timed(reply, Ok(group));
        let sent: Result<(), Stop> = match rows {
            StackRows::Calls(rows) => source.row_groups(&rows, table::calls).try_for_each(send),
            StackRows::Contexts(rows) => source.row_groups(&rows, table::stacks).try_for_each(send),
        };
        sent.map_or(ControlFlow::Break(()), ControlFlow::Continue)
    };
    (task.run(slice_parts, source.synth, stack_ids, GROUP_ROWS, emit))
        .or_else(|error| job.send_timed(reply, Err(error)))
}
