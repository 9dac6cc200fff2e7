//! The `branches` table.

use std::ops::Range;
use std::sync::Arc;

use super::columns::{ContextColumns, Runs};
use super::numbering::Numbering;
use super::source::Source;
use crate::coresight::Exception;
use crate::flow::{Code, Kind, LegFacts, LegId, LoadMap, Place, SpaceId};
use crate::isa::Isa;
use crate::parquet::{Encoded, IndexedRows, Layout, Progression, RowGroup};
use crate::schema::Table;
use crate::synth::{LegRun, RowBatch};

/// The columns that depend only on a row's leg, with an entry for each distinct leg. They are
/// gathered in one pass, because the legs of a large program do not fit the processor's cache.
struct Entries {
    kinds: Vec<(Isa, Kind, Option<Exception>)>,
    ips: Vec<[Option<u64>; 2]>,
    from: Vec<Place>,
    to: Vec<Place>,
    details: Vec<Details>,
}

struct Details {
    flags: u16,
    opcode: Option<u32>,
    instructions: u32,
}

impl Entries {
    /// With each row's entry. It frees the batches, so that the columns can have their memory.
    fn of_rows(
        batches: Vec<Arc<RowBatch>>,
        rows: usize,
        load_map: &LoadMap<'_>,
    ) -> (Self, Vec<u32>) {
        let (mut numbering, mut carried) = (Numbering::new(load_map.code), Vec::new());
        let mut numbers = Vec::with_capacity(rows);
        for (batch, run, legs) in selected(&batches) {
            let (space, mut rest) = (batch.pe(run).space, batch.legs(legs));
            if run.carried > 0 && legs.start == run.legs.start {
                numbers.push(numbering.unshared(space, rest[0]));
                carried.push((numbering.legs.len() - 1, run.carried));
                rest = &rest[1..];
            }
            numbering.extend(space, rest, &mut numbers);
        }
        drop(batches);
        let mut entries = Self::new(&numbering.legs, load_map);
        for (entry, carried) in carried {
            let Details { instructions, .. } = &mut entries.details[entry];
            *instructions = instructions.saturating_add(carried);
        }
        (entries, numbers)
    }

    fn new(legs: &[(SpaceId, LegId)], load_map: &LoadMap<'_>) -> Self {
        let mut addresses = load_map.addresses();
        let entry = |&(space, leg): &_| {
            let LegFacts { leg, from, to } = load_map.code.facts(leg);
            let source = Some(leg.source()).filter(|_| leg.kind != Kind::TraceBegin);
            let ips = [source, leg.to]
                .map(|location| location.map(|location| addresses.ip(space, location).0));
            let details = Details {
                flags: leg.flags,
                opcode: leg.opcode,
                instructions: leg.instructions,
            };
            ((leg.isa, leg.kind, leg.exception), ips, *from, *to, details)
        };
        let (kinds, ips, from, to, details) = legs.iter().map(entry).collect();
        Self {
            kinds,
            ips,
            from,
            to,
            details,
        }
    }

    fn put(&self, indexed: &IndexedRows, code: &Code, group: &mut RowGroup) {
        let layout = Layout::Indexed(indexed);
        let mut columns = group.columns(&self.kinds, layout);
        let kinds = columns.classes(|kind| *kind);
        columns
            .put_by_class("isa", &kinds, |(isa, ..)| isa.name())
            .put_by_class("kind", &kinds, |(_, kind, _)| kind.name())
            .put_by_class("exception", &kinds, |(.., exception)| {
                exception.map(Exception::name)
            });
        (group.columns(&self.ips, layout))
            .put("from_ip", |[from, _]| *from)
            .put("to_ip", |[_, to]| *to);
        (group.columns(&self.from, layout)).put_place("from_", code, |place| place);
        (group.columns(&self.to, layout)).put_place("to_", code, |place| place);
        (group.columns(&self.details, layout))
            .put("flags", |details| details.flags)
            .put("opcode", |details| details.opcode)
            .put("insn_count", |details| {
                details.instructions.min(i32::MAX as u32)
            });
    }
}

/// One row group, of the selected rows of `batches`.
pub fn branches(source: Source<'_>, batches: Vec<Arc<RowBatch>>) -> Encoded {
    let rows = batches.iter().map(|batch| batch.selected_rows()).sum();
    let mut group = source.row_group(Table::Branches, rows);
    group.put_progressions("seq", &seqs(&batches));
    contexts(&batches, rows).put(&mut group);
    (cycles(&batches).columns(&mut group)).put("cycles", |cycles| *cycles);
    let (entries, numbers) = Entries::of_rows(batches, rows, source.synth.load_map());
    entries.put(&IndexedRows::new(numbers), source.synth.code(), &mut group);
    group.finish()
}

/// Each stretch of selected legs, with its batch and its run.
fn selected(
    batches: &[Arc<RowBatch>],
) -> impl Iterator<Item = (&RowBatch, &LegRun, &Range<usize>)> {
    batches.iter().flat_map(|batch| {
        (batch.selection.iter()).map(|(run, legs)| (&**batch, &batch.runs[*run], legs))
    })
}

fn seqs(batches: &[Arc<RowBatch>]) -> Vec<Progression> {
    let mut seqs: Vec<Progression> = Vec::new();
    for (batch, run, legs) in selected(batches) {
        let (first, len) = (
            (batch.first_seq + run.row_of(legs.start)) as i64,
            legs.len(),
        );
        match seqs.last_mut().filter(|last| last.ends()[1] + 1 == first) {
            Some(last) => last.len += len,
            None => seqs.push(Progression {
                first,
                step: 1,
                len,
            }),
        }
    }
    seqs
}

fn contexts(batches: &[Arc<RowBatch>], rows: usize) -> ContextColumns<'_> {
    let mut contexts = ContextColumns::with_room(rows);
    for (batch, run, legs) in selected(batches) {
        let stream = batch.decoded.stream.unwrap_or_default();
        contexts.push_pe_context(stream, batch.pe(run), legs.len());
        for dated in batch.decoded.timestamps.blocks_of(legs.clone()) {
            contexts.push_timestamps(&dated);
        }
    }
    contexts
}

fn cycles(batches: &[Arc<RowBatch>]) -> Runs<Option<u32>> {
    let mut runs = Runs::default();
    for batch in batches {
        // Cycles reported in a leg that makes no row belong to the next row.
        let mut reports = batch
            .decoded
            .cycles
            .iter()
            .map(|&(leg, cycles)| (batch.seq_at(leg), cycles))
            .peekable();
        for (run, legs) in &batch.selection {
            let mut seq = batch.first_seq + batch.runs[*run].row_of(legs.start);
            let end = seq + legs.len() as u64;
            while let Some((row, mut cycles)) = reports.next_if(|(row, _)| *row < end) {
                while let Some((_, more)) = reports.next_if(|(next, _)| *next == row) {
                    cycles = cycles.saturating_add(more);
                }
                if row >= seq {
                    runs.push(None, (row - seq) as usize);
                    runs.push(Some(cycles.min(i32::MAX as u32)), 1);
                    seq = row + 1;
                }
            }
            runs.push(None, (end - seq) as usize);
        }
    }
    runs
}
