//! The sequencer's last work: the summary tables, once all trace is decoded.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crossbeam_channel::bounded;

use super::describe::describe;
use super::encode::results_channel;
use super::engine::Engine;
use super::jobs::Job;
use super::stop::Flow;
use super::synthesize::Work;
use super::tables::{Tables, send_rows};
use super::timings::Stage;
use crate::flow::BinaryId;
use crate::synth::{
    Coverage, PartSummary, Profile, RunningTotals, Slice, order_slice_parts, profile_tasks,
    stack_tasks,
};
use crate::table;

/// Gives the binaries that have rows, each with its instructions.
pub(super) fn summarise(
    tables: &Tables<'_, '_>,
    mut totals: RunningTotals,
    job: &mut Job<'_>,
) -> Flow<Vec<(BinaryId, u64)>> {
    let synth = tables.source.synth;
    let mut slice_parts = totals.take_slice_parts();
    let slices = order_slice_parts(&mut slice_parts, synth.recording());
    let slice_parts = Arc::new(slice_parts);
    for task in stack_tasks(&slice_parts) {
        let ((reply, groups), slice_parts) = (results_channel(), slice_parts.clone());
        let work = Work::Stitch {
            task,
            slice_parts,
            reply,
        };
        let task = (work, job.chain());
        tables.synthesizers.send_from(job, task)?;
        tables.writer.send(groups, job)?;
    }
    let binaries = synth.load_map().relevant_binaries();
    timeline(tables, &mut totals, slices, job)?;
    let coverage = profiles(tables, &slice_parts, job)?;
    let counts = describe(tables, &binaries, Arc::new(coverage), job)?;
    let binaries = counts.clone();
    tables.start(job, Stage::Encode, move |source, outlet| {
        outlet.send(Ok(table::recording(
            source,
            &source.synth.options,
            &totals,
            &counts,
        )))
    })?;
    Ok(binaries)
}

/// `blocks` and `edges`. Gives what they add up to for each binary.
fn profiles(
    tables: &Tables<'_, '_>,
    slice_parts: &Arc<Vec<PartSummary>>,
    job: &mut Job<'_>,
) -> Flow<Coverage> {
    let coverage = Arc::new(Mutex::new(Coverage::default()));
    let (mut ranges, mut started) = (profile_tasks(slice_parts).into_iter(), VecDeque::new());
    let chain = job.chain();
    loop {
        for range in ranges
            .by_ref()
            .take(Engine::window(tables.jobs) - started.len())
        {
            let (reply, profile) = bounded(1);
            let work = Work::Profile {
                slice_parts: (slice_parts.clone(), range),
                coverage: coverage.clone(),
                reply,
            };
            tables.synthesizers.send_from(job, (work, chain))?;
            started.push_back(profile);
        }
        let Some(task) = started.pop_front() else {
            return Ok(std::mem::take(
                &mut coverage.lock().expect("no thread panics with the lock"),
            ));
        };
        let Profile { blocks, edges } = job.receive_timed(&task)??;
        tables.write_rows(job, edges, table::edges)?;
        tables.write_rows(job, blocks, table::blocks)?;
    }
}

/// `mappings`, `slices`, `threads` and `streams`.
fn timeline(
    tables: &Tables<'_, '_>,
    totals: &mut RunningTotals,
    slices: Vec<Slice>,
    job: &mut Job<'_>,
) -> Flow {
    tables.write_rows(job, slices, table::slices)?;
    let threads: Vec<_> = std::mem::take(&mut totals.threads).into_values().collect();
    let streams = totals.streams.iter().filter(|(_, totals)| totals.bytes > 0);
    let streams: Vec<_> = streams
        .filter_map(|(stream, totals)| Some(((*stream)?, *totals)))
        .collect();
    tables.start(job, Stage::Encode, move |source, outlet| {
        let recording = source.synth.recording();
        let spaces =
            (recording.spaces.iter()).filter(|it| it.index != recording.guest_kernel().index);
        let mappings = spaces.flat_map(|space| space.mappings.iter().map(move |it| (space, it)));
        send_rows(
            source,
            &mappings.collect::<Vec<_>>(),
            table::mappings,
            outlet,
        )?;
        send_rows(source, &threads, table::threads, outlet)?;
        send_rows(source, &streams, table::streams, outlet)
    })
}
