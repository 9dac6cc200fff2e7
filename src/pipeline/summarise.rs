//! The sequencer's last work: the summary tables, once all trace is decoded.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use super::describe::describe;
use super::jobs::Job;
use super::pool::Pool;
use super::stop::Flow;
use super::tables::{Tables, send_rows};
use super::timings::Stage;
use crate::error::Result;
use crate::flow::BinaryId;
use crate::synth::{
    Coverage, PartSummary, Profile, Profiler, RunningTotals, Slice, StackRows, order_slice_parts,
    profile_tasks, stack_tasks,
};
use crate::table::{self, GROUP_ROWS};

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
    stacks(tables, &slice_parts, job)?;
    let binaries = synth.load_map().relevant_binaries();
    timeline(tables, &mut totals, slices, job)?;
    let coverage = profiles(tables, &slice_parts, job)?;
    let counts = describe(tables, &binaries, Arc::new(coverage), job)?;
    let binaries = counts.clone();
    tables.write_group(job, move |source| {
        table::recording(source, &source.synth.options, &totals, &counts)
    })?;
    Ok(binaries)
}

/// `stacks` and `calls`. A thread can have any number of calls, so rows are encoded as they come.
fn stacks(tables: &Tables<'_, '_>, slice_parts: &Arc<Vec<PartSummary>>, job: &mut Job<'_>) -> Flow {
    for task in stack_tasks(slice_parts) {
        let (slice_parts, ids) = (slice_parts.clone(), tables.stack_ids);
        tables.start(job, Stage::Stitch, move |source, outlet| {
            let emit = |rows: StackRows<'_>| {
                let sent = match rows {
                    StackRows::Calls(rows) => send_rows(source, rows, table::calls, outlet),
                    StackRows::Contexts(rows) => send_rows(source, rows, table::stacks, outlet),
                };
                sent.map_or(ControlFlow::Break(()), ControlFlow::Continue)
            };
            (task.run(&slice_parts, source.synth, ids, GROUP_ROWS, emit))
                .or_else(|error| outlet.send(Err(error)))
        })?;
    }
    Ok(())
}

/// `blocks` and `edges`. Gives what they add up to for each binary.
fn profiles(
    tables: &Tables<'_, '_>,
    slice_parts: &Arc<Vec<PartSummary>>,
    job: &mut Job<'_>,
) -> Flow<Coverage> {
    let coverage = Arc::new(Mutex::new(Coverage::default()));
    let (synth, all) = (tables.source.synth, slice_parts.clone());
    let (profilers, shared) = (Arc::new(Pool::default()), coverage.clone());
    let profile = move |range: Range<usize>| -> Result<Profile> {
        let of_task = |it: &mut Profiler| it.profile(&all[range], synth);
        let profile = profilers.lend(Profiler::default, of_task)?;
        (shared.lock().expect("no thread panics with the lock")).add(&profile.blocks);
        Ok(profile)
    };
    let ranges = profile_tasks(slice_parts).into_iter();
    // A profile's rows wait until the profiles ahead of them are made, and they are large.
    let window = tables.workers.count + 1;
    (tables.workers).map(
        Stage::Profile,
        window,
        job,
        ranges,
        profile,
        |profile, job| {
            let Profile { blocks, edges } = profile?;
            tables.write_rows(job, edges, table::edges)?;
            tables.write_rows(job, blocks, table::blocks)
        },
    )?;
    let mut coverage = coverage.lock().expect("no thread panics with the lock");
    Ok(std::mem::take(&mut coverage))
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
