//! The `branches` table.

use std::sync::Arc;

use super::Source;
use super::columns::{Circumstances, Runs};
use super::numbering::Numbering;
use super::pages::{Encoded, Picks, Ramp, Shape};
use crate::flow::{Kind, LegFacts};
use crate::schema::Table;
use crate::synth::Piece;

struct Entry<'a> {
    facts: &'a LegFacts,
    from_ip: Option<u64>,
    to_ip: Option<u64>,
    instructions: u32,
}

/// One row group, of the selected rows of `pieces`.
pub fn branches(source: Source<'_>, pieces: &[Arc<Piece>]) -> Encoded {
    let (layouts, code) = (&source.shared.scene.layouts, source.shared.code());
    let rows = pieces.iter().map(|piece| piece.selected_rows()).sum();
    let (mut numbering, mut numbers) = (Numbering::new(code), Vec::with_capacity(rows));
    let (mut circumstances, mut seqs, mut carried) =
        (Circumstances::default(), Vec::new(), Vec::new());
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
    let mut addresses = layouts.addresses();
    let entry = |&(space, leg): &_| {
        let facts = code.facts(leg);
        Entry {
            facts,
            from_ip: (facts.leg.kind != Kind::TraceBegin)
                .then(|| addresses.ip(space, facts.leg.source())),
            to_ip: facts.leg.to.map(|to| addresses.ip(space, to)),
            instructions: facts.leg.instructions,
        }
    };
    let mut entries: Vec<_> = numbering.legs.iter().map(entry).collect();
    for (entry, instructions) in carried {
        entries[entry].instructions = entries[entry].instructions.saturating_add(instructions);
    }

    let mut group = source.row_group(Table::Branches, rows);
    group.put_ramps("seq", &seqs);
    circumstances.put(&mut group);
    cycles(pieces)
        .columns(&mut group)
        .put("cycles", |cycles| *cycles);
    let picks = Picks::new(numbers);
    let mut columns = group.columns(&entries, Shape::Picked(&picks));
    let sorts = columns.classes(
        |Entry {
             facts: LegFacts { leg, .. },
             ..
         }| (leg.isa, leg.kind, leg.exception),
    );
    columns
        .put_by_class("isa", &sorts, |(isa, ..)| isa.name())
        .put_by_class("kind", &sorts, |(_, kind, _)| kind.name())
        .put_by_class("exception", &sorts, |(.., exception)| {
            exception.map(|exception| exception.name())
        })
        .put("flags", |entry| entry.facts.leg.flags)
        .put("from_ip", |entry| entry.from_ip)
        .put_place("from_", code, |entry| &entry.facts.from)
        .put("to_ip", |entry| entry.to_ip)
        .put_place("to_", code, |entry| &entry.facts.to)
        .put("opcode", |entry| entry.facts.leg.opcode)
        .put("insn_count", |entry| {
            entry.instructions.min(i32::MAX as u32)
        });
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
