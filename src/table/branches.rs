//! The `branches` table.

use std::sync::Arc;

use super::columns::{ContextColumns, Runs};
use super::numbering::Numbering;
use super::source::Source;
use crate::coresight::Exception;
use crate::flow::{Code, Kind, LegFacts, LegId, LoadMap, Place, SpaceId};
use crate::isa::Isa;
use crate::parquet::{Encoded, IndexedRows, Layout, Progression, RowGroup};
use crate::schema::Table;
use crate::synth::RowBatch;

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
    let (load_map, code) = (source.synth.load_map(), source.synth.code());
    let rows = batches.iter().map(|batch| batch.selected_rows()).sum();
    let (mut numbering, mut numbers) = (Numbering::new(code), Vec::with_capacity(rows));
    let mut contexts = ContextColumns::with_room(rows);
    let (mut seqs, mut carried) = (Vec::new(), Vec::new());
    for batch in &batches {
        for (run, legs) in &batch.selection {
            let (run, stream) = (&batch.runs[*run], batch.decoded.stream.unwrap_or_default());
            let (pe, mut rest) = (batch.pe(run), batch.legs(legs));
            if run.carried > 0 && legs.start == run.legs.start {
                numbers.push(numbering.unshared(pe.space, rest[0]));
                carried.push((numbering.legs.len() - 1, run.carried));
                rest = &rest[1..];
            }
            numbering.extend(pe.space, rest, &mut numbers);
            contexts.push_pe_context(stream, pe, legs.len());
            for dated in batch.decoded.timestamps.blocks_of(legs.clone()) {
                contexts.push_timestamps(&dated);
            }
            let first = (batch.first_seq + run.row_of(legs.start)) as i64;
            match seqs
                .last_mut()
                .filter(|last: &&mut Progression| last.ends()[1] + 1 == first)
            {
                Some(last) => last.len += legs.len(),
                None => seqs.push(Progression {
                    first,
                    step: 1,
                    len: legs.len(),
                }),
            }
        }
    }
    let mut group = source.row_group(Table::Branches, rows);
    group.put_progressions("seq", &seqs);
    contexts.put(&mut group);
    cycles(&batches)
        .columns(&mut group)
        .put("cycles", |cycles| *cycles);
    // The other columns can have their memory.
    drop(batches);

    let mut entries = Entries::new(&numbering.legs, load_map);
    for (entry, carried) in carried {
        let Details { instructions, .. } = &mut entries.details[entry];
        *instructions = instructions.saturating_add(carried);
    }
    entries.put(&IndexedRows::new(numbers), code, &mut group);
    group.finish()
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
