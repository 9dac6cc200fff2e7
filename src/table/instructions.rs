//! The `instructions` table.

use super::columns::{ContextColumns, Runs};
use super::numbering::Numbering;
use super::source::Source;
use crate::error::Result;
use crate::flow::Place;
use crate::isa::{Instruction, Isa};
use crate::parquet::{Encoded, IndexedRows, Layout, Lists, Placeholders, Progression, RowGroup};
use crate::schema::Table;
use crate::synth::{Samples, StackIds};

const UNSEEN: u32 = u32::MAX;

/// A distinct instruction of the row group.
struct Entry {
    ip: u64,
    place: Place,
    isa: Isa,
    instruction: Instruction,
}

/// `stack_id` is written as a number of the stack's node, and resolved when the file is finished.
impl Placeholders for StackIds {
    fn resolve(&self, nodes: &mut [[u8; 8]]) -> Result<()> {
        StackIds::resolve(self, nodes)
    }
}

pub fn instructions(source: Source<'_>, samples: &Samples) -> Encoded {
    let (mut addresses, code) = (source.synth.load_map().addresses(), source.synth.code());
    let (mut numbering, mut contexts) = (Numbering::new(code), ContextColumns::default());
    let (mut entries, mut numbers) = (Vec::new(), Vec::with_capacity(samples.count));
    // Each numbered leg has a slot for each of its instructions, which holds that one's entry.
    let mut slots = Vec::new();
    // By a leg's number: its first slot, and how many of its slots are `UNSEEN`.
    let mut legs: Vec<(usize, u32)> = Vec::new();
    for stretch in &samples.stretches {
        let space = stretch.pe.space;
        contexts.push_pe_context(stretch.stream, &stretch.pe, stretch.samples as usize);
        if let rows @ 1.. = stretch.samples as usize {
            contexts.ticks.push(stretch.ticks, rows);
            contexts.times.push(stretch.time, rows);
        }
        for hit in &samples.hits[stretch.hits.clone()] {
            let number = numbering.number(space, hit.leg) as usize;
            if number == legs.len() {
                let instructions = code.leg(hit.leg).instructions;
                legs.push((slots.len(), instructions));
                slots.resize(slots.len() + instructions as usize, UNSEEN);
            }
            let (first_slot, unseen) = &mut legs[number];
            if *unseen == 0 && hit.period == 1 {
                numbers.extend_from_slice(
                    &slots[*first_slot + hit.offset as usize..][..hit.count as usize],
                );
                continue;
            }
            let mut index = hit.offset;
            for _ in 0..hit.count {
                let slot = &mut slots[*first_slot + index as usize];
                if *slot == UNSEEN {
                    let leg = code.leg(hit.leg);
                    let (location, instruction) = code
                        .nth_instruction(leg, index)
                        .expect("the leg was walked");
                    (*slot, *unseen) = (entries.len() as u32, *unseen - 1);
                    entries.push(Entry {
                        ip: addresses.ip(space, location).0,
                        place: code.place(location),
                        isa: leg.isa,
                        instruction,
                    });
                }
                numbers.push(*slot);
                index = index.wrapping_add(hit.period as u32);
            }
        }
    }

    let mut group = source.row_group(Table::Instructions, samples.count);
    contexts.put(&mut group);
    let (mut periods, mut nodes, mut seqs) = (
        Runs::default(),
        Runs::default(),
        Vec::with_capacity(samples.hits.len()),
    );
    for hit in samples.live_hits() {
        periods.push(hit.period, hit.count as usize);
        nodes.push(hit.node, hit.count as usize);
        seqs.push(Progression {
            first: hit.seq as i64,
            step: 0,
            len: hit.count as usize,
        });
    }
    group.put_progressions("seq", &seqs);
    periods.columns(&mut group).put("period", |period| *period);
    // A stack depends on all of its thread's earlier trace, which may be in any stream.
    group.put_placeholders("stack_id", nodes.items.into_iter(), &nodes.lengths);
    (group.columns(&entries, Layout::Indexed(&IndexedRows::new(numbers))))
        .put("isa", |entry| entry.isa.name())
        .put("ip", |entry| entry.ip)
        .put_place("", code, |entry| &entry.place)
        .put("opcode", |entry| entry.instruction.opcode)
        .put("size", |entry| entry.instruction.size);
    put_last_branches(source, samples, &mut group);
    group.finish()
}

fn put_last_branches(source: Source<'_>, samples: &Samples, group: &mut RowGroup) {
    let (mut addresses, code) = (source.synth.load_map().addresses(), source.synth.code());
    let mut lists = Lists::default();
    match source.synth.settings.itrace.last_branches {
        Some(_) => samples
            .live_hits()
            .for_each(|hit| lists.push(Some(hit.ring), hit.count as usize)),
        None => lists.push(None, samples.count),
    }
    let (mut numbering, mut numbers) = (
        Numbering::new(code),
        Vec::with_capacity(samples.rings.len()),
    );
    for &(space, count) in &samples.ring_spaces {
        numbering.extend(
            space,
            &samples.rings[numbers.len()..][..count],
            &mut numbers,
        );
    }
    let ends = |&(space, leg): &_| {
        let leg = code.leg(leg);
        // Of two exceptions in a row, the first may have no traced target.
        (
            addresses.ip(space, leg.source()).0,
            leg.to.map_or(0, |to| addresses.ip(space, to).0),
        )
    };
    let entries: Vec<_> = numbering.legs.iter().map(ends).collect();
    (group.elements(
        &entries,
        Layout::Indexed(&IndexedRows::new(numbers)),
        &lists,
    ))
    .put("last_branches.from_ip", |(from, _)| *from)
    .put("last_branches.to_ip", |(_, to)| *to);
}
