//! The `branches` table.

use std::sync::Arc;

use super::Source;
use super::columns::{Circumstances, Runs};
use super::numbering::Numbering;
use super::pages::{Encoded, Numbers, Picks, Ramp, RowGroup, Shape};
use crate::coresight::Exception;
use crate::flow::{Code, Kind, LEGS_AHEAD, LegFacts, LegId, LoadMap, Place, SpaceId};
use crate::isa::Isa;
use crate::schema::Table;
use crate::synth::RowBatch;

/// The columns that follow from a row's leg, for each that is numbered. A leg's facts are read
/// once, since those of a large program do not stay in the processor's cache.
struct Entries {
    sorts: Vec<(Isa, Kind, Option<Exception>)>,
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
        let entry = |(index, &(space, leg)): (usize, &_)| {
            if let Some(&(_, later)) = legs.get(index + LEGS_AHEAD) {
                load_map.code.prefetch_leg(later);
            }
            let LegFacts { leg, from, to } = load_map.code.facts(leg);
            let source = Some(leg.source()).filter(|_| leg.kind != Kind::TraceBegin);
            let ips = [source, leg.to]
                .map(|location| location.map(|location| addresses.ip(space, location)));
            let details = Details {
                flags: leg.flags,
                opcode: leg.opcode,
                instructions: leg.instructions,
            };
            ((leg.isa, leg.kind, leg.exception), ips, *from, *to, details)
        };
        let (sorts, ips, from, to, details) = legs.iter().enumerate().map(entry).collect();
        Self {
            sorts,
            ips,
            from,
            to,
            details,
        }
    }

    fn put(&self, picks: &Picks, code: &Code, group: &mut RowGroup) {
        let shape = Shape::Picked(picks);
        let mut columns = group.columns(&self.sorts, shape);
        let sorts = columns.classes(|sort| *sort);
        columns
            .put_by_class("isa", &sorts, |(isa, ..)| isa.name())
            .put_by_class("kind", &sorts, |(_, kind, _)| kind.name())
            .put_by_class("exception", &sorts, |(.., exception)| {
                exception.map(Exception::name)
            });
        (group.columns(&self.ips, shape))
            .put("from_ip", |[from, _]| *from)
            .put("to_ip", |[_, to]| *to);
        (group.columns(&self.from, shape)).put_place("from_", code, |place| place);
        (group.columns(&self.to, shape)).put_place("to_", code, |place| place);
        (group.columns(&self.details, shape))
            .put("flags", |details| details.flags)
            .put("opcode", |details| details.opcode)
            .put("insn_count", |details| {
                details.instructions.min(i32::MAX as u32)
            });
    }
}

/// One row group, of the selected rows of `batches`.
pub fn branches(source: Source<'_>, batches: &[Arc<RowBatch>]) -> Encoded {
    let (load_map, code) = (source.synth.load_map(), source.synth.code());
    let rows = batches.iter().map(|batch| batch.selected_rows()).sum();
    let (mut numbering, mut numbers) = (Numbering::new(code), Numbers::with_capacity(rows));
    let timestamps = batches
        .iter()
        .map(|batch| batch.decoded.timestamps.len())
        .sum();
    let mut circumstances = Circumstances::with_capacity(timestamps);
    let (mut seqs, mut carried) = (Vec::new(), Vec::new());
    for batch in batches {
        for (run, legs) in &batch.selection {
            let (run, stream) = (&batch.runs[*run], batch.decoded.stream.unwrap_or_default());
            let (pe, mut rest) = (batch.pe(run), batch.legs(legs));
            if run.carried > 0 && legs.start == run.legs.start {
                numbers.push(numbering.apart(pe.space, rest[0]));
                carried.push((numbering.legs.len() - 1, run.carried));
                rest = &rest[1..];
            }
            numbering.extend(pe.space, rest, &mut numbers);
            circumstances.push_pe_context(stream, pe, legs.len());
            for (timestamp, dated) in batch.decoded.timestamps_of(legs.clone()) {
                circumstances.push_time(timestamp.ticks, timestamp.time, dated.len());
            }
            let first = (batch.first_seq + run.row_of(legs.start)) as i64;
            match seqs
                .last_mut()
                .filter(|last: &&mut Ramp| last.ends()[1] + 1 == first)
            {
                Some(last) => last.len += legs.len(),
                None => seqs.push(Ramp {
                    first,
                    step: 1,
                    len: legs.len(),
                }),
            }
        }
    }
    let mut entries = Entries::new(&numbering.legs, load_map);
    for (entry, carried) in carried {
        let Details { instructions, .. } = &mut entries.details[entry];
        *instructions = instructions.saturating_add(carried);
    }

    let mut group = source.row_group(Table::Branches, rows);
    group.put_ramps("seq", &seqs);
    circumstances.put(&mut group);
    cycles(batches)
        .columns(&mut group)
        .put("cycles", |cycles| *cycles);
    entries.put(&Picks::new(numbers), code, &mut group);
    group.finish()
}

fn cycles(batches: &[Arc<RowBatch>]) -> Runs<Option<u32>> {
    let mut runs = Runs::default();
    for batch in batches {
        // What is reported in a silent leg belongs to the next row.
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
