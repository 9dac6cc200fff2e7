//! The tasks that make the summary tables, once all trace is decoded.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use crossbeam_channel::bounded;

use super::encoders::{Encoders, GROUP_ROWS, Groups, send_rows};
use super::engine::Spares;
use super::timings::Stage;
use crate::error::Result;
use crate::flow::{BinaryId, Place};
use crate::synth::{
    BinaryCoverage, Coverage, Ledger, Profile, Profiler, StackIds, StintRecord, Stitcher,
    order_stints,
};
use crate::table::{self, LineRow, Source, SymbolRow};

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

impl<'scope> Encoders<'scope, '_> {
    /// `last_rows` starts its tasks after the longest ones, so that all end together.
    pub(super) fn summarise(
        &self,
        mut ledger: Ledger,
        ids: Option<&'scope StackIds>,
        last_rows: impl FnOnce() -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let layouts = &self.source.shared.scene.layouts;
        let mut stints = std::mem::take(&mut ledger.stints);
        let slices = order_stints(&mut stints, layouts.recording);
        let (stints, coverage) = (Arc::new(stints), Arc::new(Mutex::new(Coverage::default())));

        let profilers = Arc::new(Spares::default());
        // Each of these tasks holds a sender until its blocks are in the coverage.
        let (counting, counted) = bounded::<()>(0);
        for range in tasks(&stints, same_process, |stint| &stint.counts) {
            let (stints, coverage, counting) = (stints.clone(), coverage.clone(), counting.clone());
            let (timings, profilers) = (&self.engine.timings, profilers.clone());
            self.start(Stage::Profile, move |source, groups| {
                let mut profile = Profile::default();
                profilers.lend(Profiler::default, |profiler| {
                    stints[range].chunk_by(same_process).try_for_each(|stints| {
                        profiler.add_process(stints, source.shared, &mut profile)
                    })
                })?;
                drop(profilers);
                coverage
                    .lock()
                    .expect("no thread panics with the lock")
                    .add(&profile.blocks);
                drop(counting);
                timings.measure(Stage::Encode, || {
                    _ = send_rows(source, &profile.blocks, table::blocks, groups);
                    _ = send_rows(source, &profile.edges, table::edges, groups);
                });
                Ok(())
            })?;
        }
        drop(profilers);
        last_rows()?;
        for range in tasks(&stints, same_thread, |stint| &stint.stack_summary) {
            let stints = stints.clone();
            self.start(Stage::Stitch, move |source, groups| {
                stitch(source, &stints[range], ids, groups)
            })?;
        }
        let binaries = layouts.relevant_binaries();
        let mapped = layouts
            .recording
            .spaces
            .iter()
            .filter(|space| space.index != layouts.recording.guest_kernel().index);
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
            Ok(())
        })?;

        drop(counting);
        _ = counted.recv();
        let coverage = Arc::new(std::mem::take(
            &mut *coverage.lock().expect("no thread panics with the lock"),
        ));
        self.describe(binaries, &coverage)
    }

    fn describe(&self, binaries: Vec<BinaryId>, coverage: &Arc<Coverage>) -> ControlFlow<()> {
        let code = self.source.shared.code();
        let ran: Vec<_> = binaries
            .iter()
            .copied()
            .filter(|id| coverage.binaries.contains_key(id))
            .collect();
        let mut functions = 0;
        let fit_together = |_: &BinaryId, next: &BinaryId| {
            functions += code.binary(*next).functions().len();
            functions < GROUP_ROWS || std::mem::take(&mut functions) == 0
        };
        for ids in ran.chunk_by(fit_together) {
            let (ids, coverage) = (ids.to_vec(), coverage.clone());
            self.start(Stage::Describe, move |source, groups| {
                let symbols = ids.iter().flat_map(|&binary| {
                    let totals = coverage.binaries[&binary]
                        .by_function(code.binary(binary).functions().len(), code);
                    (0..)
                        .zip(totals)
                        .map(move |(function, instructions)| SymbolRow {
                            binary,
                            function,
                            instructions,
                        })
                });
                _ = send_rows(source, &symbols.collect::<Vec<_>>(), table::symbols, groups);
                let mut rows = Vec::new();
                ids.iter().for_each(|id| {
                    add_lines(source, *id, &coverage.binaries[id], &mut rows, groups)
                });
                _ = send_rows(source, &rows, table::lines, groups);
                Ok(())
            })?;
        }
        let instructions = |id| {
            coverage
                .binaries
                .get(&id)
                .map_or(0, |binary| binary.instructions)
        };
        self.encode(
            binaries
                .into_iter()
                .map(|id| (id, instructions(id)))
                .collect(),
            table::binaries,
        )
    }
}

fn stitch(
    source: Source<'_>,
    stints: &[StintRecord],
    ids: Option<&StackIds>,
    groups: &Groups<'_>,
) -> Result<()> {
    let (mut stitcher, mut contexts) = (Stitcher::new(source.shared, ids), Vec::new());
    for thread in stints.chunk_by(same_thread) {
        for stint in thread {
            stitcher.stint(stint)?;
            let calls = &mut stitcher.finished_calls;
            if calls.len() >= GROUP_ROWS
                && send_rows(source, &std::mem::take(calls), table::calls, groups).is_break()
            {
                return Ok(());
            }
        }
        stitcher.finish_thread(&mut contexts);
    }
    _ = send_rows(source, &stitcher.finished_calls, table::calls, groups);
    _ = send_rows(source, &contexts, table::stacks, groups);
    Ok(())
}

fn add_lines(
    source: Source<'_>,
    id: BinaryId,
    coverage: &BinaryCoverage,
    rows: &mut Vec<LineRow>,
    groups: &Groups<'_>,
) {
    let code = source.shared.code();
    let binary = code.binary(id);
    let counts = std::cell::LazyCell::new(|| coverage.by_instruction(code));
    binary.lines(&mut |range| {
        let Range { start, end } = range.addresses;
        let from_start = counts[counts.partition_point(|(address, _)| *address < start)..].iter();
        let within = from_start
            .take_while(|(address, _)| *address < end)
            .map(|(_, count)| *count);
        rows.push(LineRow {
            place: Place {
                binary: Some(id),
                address: Some(start),
                function: binary.function_at(start),
            },
            range: range.clone(),
            executions: within.clone().max().unwrap_or(0),
            instructions: within.sum(),
        });
        if rows.len() == GROUP_ROWS {
            _ = send_rows(source, &std::mem::take(rows), table::lines, groups);
        }
    });
}
