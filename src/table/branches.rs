//! The `branches` table.

use std::sync::Arc;

use super::Source;
use super::columns::{Circumstances, Runs};
use super::numbering::Numbering;
use super::pages::{Encoded, Numbers, Picks, Ramp, RowGroup, Shape};
use crate::coresight::Exception;
use crate::flow::{Code, Kind, LEGS_AHEAD, Layouts, LegFacts, LegId, Place, SpaceId};
use crate::isa::Isa;
use crate::schema::Table;
use crate::synth::Piece;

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
    fn new(legs: &[(SpaceId, LegId)], layouts: &Layouts<'_>) -> Self {
        let mut addresses = layouts.addresses();
        let entry = |(index, &(space, leg)): (usize, &_)| {
            if let Some(&(_, later)) = legs.get(index + LEGS_AHEAD) {
                layouts.code.prefetch_leg(later);
            }
            let LegFacts { leg, from, to } = layouts.code.facts(leg);
            let source = Some(leg.source()).filter(|_| leg.kind != Kind::TraceBegin);
            let ips = [source, leg.to].map(|spot| spot.map(|spot| addresses.ip(space, spot)));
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

/// One row group, of the selected rows of `pieces`.
pub fn branches(source: Source<'_>, pieces: &[Arc<Piece>]) -> Encoded {
    let (layouts, code) = (&source.shared.scene.layouts, source.shared.code());
    let rows = pieces.iter().map(|piece| piece.selected_rows()).sum();
    let (mut numbering, mut numbers) = (Numbering::new(code), Numbers::with_capacity(rows));
    let stamps = pieces.iter().map(|piece| piece.track.stamps.len()).sum();
    let mut circumstances = Circumstances::with_capacity(stamps);
    let (mut seqs, mut carried) = (Vec::new(), Vec::new());
    for piece in pieces {
        for (run, legs) in &piece.selection {
            let (run, stream) = (&piece.runs[*run], piece.track.stream.unwrap_or_default());
            let (who, mut rest) = (piece.who(run), piece.legs(legs));
            if run.carried > 0 && legs.start == run.legs.start {
                numbers.push(numbering.apart(who.space, rest[0]));
                carried.push((numbering.legs.len() - 1, run.carried));
                rest = &rest[1..];
            }
            numbering.extend(who.space, rest, &mut numbers);
            circumstances.push_who(stream, who, legs.len());
            for (stamp, dated) in piece.track.stamps_of(legs.clone()) {
                circumstances.push_time(stamp.ticks, stamp.time, dated.len());
            }
            let first = (piece.first_seq + run.row_of(legs.start)) as i64;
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
    let mut entries = Entries::new(&numbering.legs, layouts);
    for (entry, carried) in carried {
        let Details { instructions, .. } = &mut entries.details[entry];
        *instructions = instructions.saturating_add(carried);
    }

    let mut group = source.row_group(Table::Branches, rows);
    group.put_ramps("seq", &seqs);
    circumstances.put(&mut group);
    cycles(pieces)
        .columns(&mut group)
        .put("cycles", |cycles| *cycles);
    entries.put(&Picks::new(numbers), code, &mut group);
    group.finish()
}

fn cycles(pieces: &[Arc<Piece>]) -> Runs<Option<u32>> {
    let mut runs = Runs::default();
    for piece in pieces {
        // What is reported in a silent leg belongs to the next row.
        let mut reports = piece
            .track
            .cycles
            .iter()
            .map(|&(leg, cycles)| (piece.seq_at(leg), cycles))
            .peekable();
        for (run, legs) in &piece.selection {
            let mut seq = piece.first_seq + piece.runs[*run].row_of(legs.start);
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
