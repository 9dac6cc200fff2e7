//! The tasks that make `symbols`, `lines` and `binaries`, once all blocks are counted.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::encoders::{Encoders, GROUP_ROWS, Groups, send_rows};
use super::timings::Stage;
use crate::flow::{BinaryId, Place};
use crate::synth::{BinaryCoverage, Coverage};
use crate::table::{self, LineRow, Source, SymbolRow};

impl Encoders<'_, '_> {
    pub(super) fn describe(
        &self,
        binaries: &[BinaryId],
        coverage: &Arc<Coverage>,
    ) -> ControlFlow<()> {
        let code = self.source.synth.code();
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
            })?;
        }
        let instructions = |id| {
            coverage
                .binaries
                .get(&id)
                .map_or(0, |binary| binary.instructions)
        };
        self.encode(
            binaries.iter().map(|&id| (id, instructions(id))).collect(),
            table::binaries,
        )
    }
}

fn add_lines(
    source: Source<'_>,
    id: BinaryId,
    coverage: &BinaryCoverage,
    rows: &mut Vec<LineRow>,
    groups: &Groups,
) {
    let code = source.synth.code();
    let binary = code.binary(id);
    let counts = std::cell::LazyCell::new(|| coverage.by_instruction(code));
    binary.lines(&mut |range| {
        let Range { start, end } = range.addresses;
        let from_start = counts[counts.partition_point(|(address, _)| *address < start)..].iter();
        let within = from_start
            .take_while(|(address, _)| *address < end)
            .map(|(_, count)| *count);
        rows.push(LineRow {
            place: Place::new(Some(id), Some(start), binary.function_at(start)),
            range: range.clone(),
            executions: within.clone().max().unwrap_or(0),
            instructions: within.sum(),
        });
        if rows.len() == GROUP_ROWS {
            _ = send_rows(source, &std::mem::take(rows), table::lines, groups);
        }
    });
}
