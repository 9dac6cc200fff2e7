//! The tasks that make `symbols`, `lines` and `binaries`, once all blocks are counted.

use std::sync::Arc;

use super::jobs::Job;
use super::lines::write_lines;
use super::stop::Flow;
use super::symbols::write_symbols;
use super::tables::Tables;
use crate::flow::BinaryId;
use crate::synth::Coverage;
use crate::table;

/// Gives each binary's instructions.
pub(super) fn describe(
    tables: &Tables<'_, '_>,
    binaries: &[BinaryId],
    coverage: Arc<Coverage>,
    job: &mut Job<'_>,
) -> Flow<Vec<(BinaryId, u64)>> {
    let mut ran = binaries.to_vec();
    ran.retain(|id| coverage.binaries.contains_key(id));
    write_symbols(tables, &ran, &coverage, job)?;
    write_lines(tables, &ran, &coverage, job)?;
    let instructions = |id| coverage.binaries.get(&id).map_or(0, |it| it.instructions);
    let rows: Vec<_> = binaries.iter().map(|&id| (id, instructions(id))).collect();
    tables.write_rows(job, rows.clone(), table::binaries)?;
    Ok(rows)
}
