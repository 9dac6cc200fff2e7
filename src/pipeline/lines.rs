//! The tasks that make `lines`. A kernel has 1.5 million rows, so reading and encoding both divide.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::engine::Engine;
use super::jobs::Job;
use super::stop::Flow;
use super::tables::{Tables, send_rows};
use super::timings::Stage;
use crate::address::BinaryAddress;
use crate::binary::{LineTable, ShareLines};
use crate::flow::{BinaryId, Place};
use crate::gallop::gallop;
use crate::synth::Coverage;
use crate::table::{self, GROUP_ROWS, LineRow, Source};

/// Rows of a line table in one task. Inlined calls split some, so this leaves room in a row group.
const TASK_ROWS: usize = GROUP_ROWS * 3 / 4;

struct BinaryLines<'a> {
    id: BinaryId,
    table: LineTable<'a>,
    /// Each instruction that ran and how often, in order of address.
    counts: OnceLock<Vec<(BinaryAddress, u64)>>,
}

pub(super) fn write_lines<'scope>(
    tables: &Tables<'scope, '_>,
    binaries: &[BinaryId],
    coverage: &Arc<Coverage>,
    job: &mut Job<'_>,
) -> Flow {
    let start = |job: &mut Job<'_>, stretches: Vec<(Arc<BinaryLines<'scope>>, Range<usize>)>| {
        let coverage = coverage.clone();
        tables.start(job, Stage::Describe, move |source, outlet| {
            let mut rows = Vec::new();
            for (lines, range) in stretches {
                lines.add_rows(range, source, &coverage, &mut rows);
            }
            send_rows(source, &rows, table::lines, outlet)
        })
    };
    // Small binaries share a task, and so a row group.
    let (mut stretches, mut room) = (Vec::new(), TASK_ROWS);
    for &id in binaries {
        let Some(lines) = BinaryLines::read(tables, id, job)?.map(Arc::new) else {
            continue;
        };
        let mut next = 0;
        while next < lines.table.rows() {
            let count = room.min(lines.table.rows() - next);
            stretches.push((lines.clone(), next..next + count));
            (next, room) = (next + count, room - count);
            if room == 0 {
                start(job, std::mem::take(&mut stretches))?;
                room = TASK_ROWS;
            }
        }
    }
    start(job, stretches)
}

impl<'a> BinaryLines<'a> {
    fn read(tables: &Tables<'a, '_>, id: BinaryId, job: &mut Job<'_>) -> Flow<Option<Self>> {
        let synth = tables.source.synth;
        let binary = synth.code().binary(id);
        let Some(reader) = binary.line_reader() else {
            return Ok(None);
        };
        let (reader, mut lines) = (Arc::new(reader), ShareLines::default());
        let shared = reader.clone();
        let read = move |share| shared.read(&share);
        let window = Engine::window(tables.workers.count);
        (tables.workers).map(
            Stage::Describe,
            window,
            job,
            reader.shares(),
            read,
            |more, _| {
                lines.append(more);
                Ok(())
            },
        )?;
        let edits = synth.load_map().patches.map(|it| it.edits(binary));
        Ok(Some(Self {
            id,
            table: LineTable::new(binary, lines, &edits.unwrap_or_default()),
            counts: OnceLock::new(),
        }))
    }

    fn add_rows(
        &self,
        range: Range<usize>,
        source: Source<'_>,
        coverage: &Coverage,
        rows: &mut Vec<LineRow>,
    ) {
        let (id, code) = (self.id, source.synth.code());
        let counts = (self.counts).get_or_init(|| coverage.binaries[&id].by_instruction(code));
        // Ranges come in order, so each search goes on from the last. With the same in
        // `Conditionals`, that gains 9% on a kernel with DWARF.
        let (binary, mut from_start, mut function) = (code.binary(id), &counts[..], None);
        self.table.visit(range, |range| {
            let Range { start, end } = range.addresses;
            from_start = &from_start[gallop(from_start, |(address, _)| *address < start)..];
            let is_still_in = |&index: &u32| {
                let function = &binary.functions()[index as usize];
                start.0 - function.address.0 < function.size
            };
            function = function
                .filter(is_still_in)
                .or_else(|| binary.function_at(start));
            let within = from_start.iter().take_while(|(address, _)| *address < end);
            let within = within.map(|(_, count)| *count);
            rows.push(LineRow {
                place: Place::new(Some(id), Some(start), function),
                range,
                executions: within.clone().max().unwrap_or(0),
                instructions: within.sum(),
            });
        });
    }
}
