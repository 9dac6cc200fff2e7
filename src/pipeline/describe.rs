//! The tasks that make `symbols`, `lines` and `binaries`, once all blocks are counted.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use super::jobs::Job;
use super::stop::Flow;
use super::symbols::write_symbols;
use super::tables::{GroupOutlet, Tables, send_rows};
use super::timings::Stage;
use crate::flow::{BinaryId, Place};
use crate::synth::Coverage;
use crate::table::{self, GROUP_ROWS, LineRow, Source};

/// Gives each binary's instructions.
pub(super) fn describe(
    tables: &Tables<'_, '_>,
    binaries: &[BinaryId],
    coverage: Arc<Coverage>,
    job: &mut Job<'_>,
) -> Flow<Vec<(BinaryId, u64)>> {
    let code = tables.source.synth.code();
    let mut ran = binaries.to_vec();
    ran.retain(|id| coverage.binaries.contains_key(id));
    write_symbols(tables, &ran, &coverage, job)?;
    // Small binaries share a task, and so row groups.
    let mut functions = 0;
    let fit_together = |_: &BinaryId, next: &BinaryId| {
        functions += code.binary(*next).functions().len();
        functions < GROUP_ROWS || std::mem::take(&mut functions) == 0
    };
    for ids in ran.chunk_by(fit_together) {
        let (ids, coverage) = (ids.to_vec(), coverage.clone());
        tables.start(job, Stage::Describe, move |source, outlet| {
            lines(source, &ids, &coverage, outlet)
        })?;
    }
    let instructions = |id| coverage.binaries.get(&id).map_or(0, |it| it.instructions);
    let rows: Vec<_> = binaries.iter().map(|&id| (id, instructions(id))).collect();
    tables.write_rows(job, rows.clone(), table::binaries)?;
    Ok(rows)
}

fn lines(
    source: Source<'_>,
    ids: &[BinaryId],
    coverage: &Coverage,
    outlet: &mut GroupOutlet<'_>,
) -> Flow {
    let (code, mut rows) = (source.synth.code(), Vec::new());
    for &id in ids {
        let binary = code.binary(id);
        let counts = LazyCell::new(|| coverage.binaries[&id].by_instruction(code));
        binary.lines(&mut |range| {
            let Range { start, end } = range.addresses;
            let from_start = &counts[counts.partition_point(|(address, _)| *address < start)..];
            let within = from_start.iter().take_while(|(address, _)| *address < end);
            let within = within.map(|(_, count)| *count);
            rows.push(LineRow {
                place: Place::new(Some(id), Some(start), binary.function_at(start)),
                range: range.clone(),
                executions: within.clone().max().unwrap_or(0),
                instructions: within.sum(),
            });
            if rows.len() == GROUP_ROWS {
                _ = send_rows(source, &std::mem::take(&mut rows), table::lines, outlet);
            }
        });
    }
    send_rows(source, &rows, table::lines, outlet)
}
