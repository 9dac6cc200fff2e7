//! The tasks that make `symbols`.

use rustc_hash::FxHashSet;

use super::jobs::Job;
use super::stop::Flow;
use super::tables::Tables;
use super::timings::Stage;
use crate::flow::BinaryId;
use crate::synth::{Coverage, RowBatch};
use crate::table::{self, SymbolRow};

/// Rows of names are slow to encode and come last, so small row groups let all cores share them.
const GROUP_ROWS: usize = 1 << 13;

/// Has the names of large binaries demangled as soon as they run, and not all at the end.
#[derive(Default)]
pub(super) struct EarlyNames(FxHashSet<BinaryId>);

impl EarlyNames {
    pub fn add(&mut self, batch: &RowBatch, tables: &Tables<'_, '_>, job: &mut Job<'_>) -> Flow {
        let code = tables.source.synth.code();
        let first = batch.decoded.legs.first();
        let id = first.and_then(|&leg| code.facts(leg).from.binary());
        let Some(binary) = id.filter(|&id| self.0.insert(id)).map(|id| code.binary(id)) else {
            return Ok(());
        };
        if let functions @ GROUP_ROWS.. = binary.functions().len() {
            tables
                .workers
                .start::<()>(Stage::Describe, job.chain(), move |_| {
                    (0..functions as u32).for_each(|function| _ = binary.symbol(function));
                    Ok(())
                })?;
        }
        Ok(())
    }
}

pub(super) fn write_symbols(
    tables: &Tables<'_, '_>,
    ran: &[BinaryId],
    coverage: &Coverage,
    job: &mut Job<'_>,
) -> Flow {
    let (code, mut rows) = (tables.source.synth.code(), Vec::new());
    let write = |rows: Vec<_>, job: &mut Job<'_>| {
        tables.start(job, Stage::Describe, move |source, outlet| {
            outlet.send(Ok(table::symbols(source, &rows)))
        })
    };
    for &binary in ran {
        let functions = code.binary(binary).functions().len();
        let totals = coverage.binaries[&binary].by_function(functions, code);
        for (function, instructions) in (0..).zip(totals) {
            if rows.len() == GROUP_ROWS {
                write(std::mem::take(&mut rows), job)?;
            }
            rows.push(SymbolRow {
                binary,
                function,
                instructions,
            });
        }
    }
    match rows.is_empty() {
        true => Ok(()),
        false => write(rows, job),
    }
}
