//! `dump`: the trace's packets, or the ranges of instructions that they stand for.

use std::io::{self, Write};

use super::packet::words;
use super::printable::printable;
use crate::coresight::{Decoder, Deformatter, FRAME_BYTES, PacketLine};
use crate::flow::{Decoded, Reader, unit_of};
use crate::isa::Class;
use crate::recording::{Fragment, Recording};

/// The bytes shown of an unreadable stretch.
const MAX_SHOWN: usize = 12;

fn source_name(recording: &Recording, unit: u32) -> String {
    let unit = &recording.units[unit as usize];
    let name = unit
        .name
        .as_deref()
        .map(|name| printable(name).replace(' ', "_"));
    name.unwrap_or_else(|| format!("cpu{}", unit.cpu.unwrap_or(-1)))
}

/// One line for each packet: its offset in the file, its source, its bytes and its meaning.
pub fn dump_packets(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let mut deformatter = Deformatter::default();
    for (index, fragment) in recording.fragments.iter().enumerate() {
        writeln!(out, "# fragment {index}: {} bytes", fragment.bytes())?;
        fragment
            .lost_before
            .iter()
            .try_for_each(|loss| writeln!(out, "# {}: {}", loss.reason.name(), loss.detail))?;
        dump_fragment(recording, fragment, &mut deformatter, out)?;
        fragment
            .lost_after
            .iter()
            .try_for_each(|loss| writeln!(out, "# {}: {}", loss.reason.name(), loss.detail))?;
    }
    Ok(())
}

fn dump_fragment(
    recording: &Recording,
    fragment: &Fragment,
    deformatter: &mut Deformatter,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut reader = Reader::new(recording, fragment, deformatter);
    let mut decoders = std::collections::HashMap::new();
    let mut lines = Vec::new();
    while let Some(step) = reader.step(deformatter) {
        for lane in deformatter.lanes() {
            let (mut used, mut packets) = (lane.unread().len(), Vec::new());
            let unit = unit_of(recording, fragment, lane.id)
                .filter(|&unit| (unit as usize) < recording.units.len());
            if let Some(unit) = unit {
                let decoder = decoders
                    .entry(lane.id)
                    .or_insert_with(|| Decoder::new(&recording.units[unit as usize].config));
                let described =
                    decoder.describe(lane.unread(), lane.position(), words, &mut |packet| {
                        packets.push(packet)
                    });
                used = if step.barrier { used } else { described };
            } else if used > 0 {
                packets.push(PacketLine {
                    at: lane.position(),
                    len: used,
                    text: "(of no instruction trace unit)".to_owned(),
                });
            }
            let source = unit.map_or_else(|| "-".to_owned(), |unit| source_name(recording, unit));
            for PacketLine { at, len, text } in packets {
                let bytes = lane
                    .unread()
                    .iter()
                    .skip(at.saturating_sub(lane.position()) as usize)
                    .take(len.min(MAX_SHOWN));
                let bytes: String = bytes
                    .map(|byte| format!("{byte:02x}"))
                    .chain((len > MAX_SHOWN).then(|| format!("..({len})")))
                    .collect();
                lines.push((lane.origin(at), format!("{source:8} {bytes:24} {text}")));
            }
            lane.consume(used);
        }
        if step.barrier {
            decoders.clear();
            lines.push((
                step.extent.end.saturating_sub(FRAME_BYTES as u64),
                "(barrier: trace was lost)".to_owned(),
            ));
        }
        lines.sort_by_key(|(origin, _)| *origin);
        lines.drain(..).try_for_each(|(origin, line)| {
            writeln!(out, "{:10} {line}", recording.file_offset(origin).0)
        })?;
    }
    Ok(())
}

pub const RANGES_HEADER: &str = "# source start end instructions isa last_taken last_kind";

/// One line for each run of instructions up to a waypoint or an exception.
pub fn dump_ranges(
    recording: &Recording,
    decoded: &Decoded,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (unit, ranges) in &decoded.ranges {
        let source = source_name(recording, *unit);
        for range in ranges {
            let (start, end, instructions) = (range.start.0, range.end.0, range.instructions);
            let (isa, taken) = (range.isa.name(), u8::from(range.last_taken));
            let kind = class_name(range.last_class);
            writeln!(
                out,
                "{source} {start:#x} {end:#x} {instructions} {isa} {taken} {kind}"
            )?;
        }
    }
    Ok(())
}

fn class_name(class: Class) -> &'static str {
    match class {
        Class::Plain => "-",
        Class::Jump => "jump",
        Class::Call => "call",
        Class::IndirectJump => "indirect_jump",
        Class::IndirectCall => "indirect_call",
        Class::Return => "return",
        Class::ExceptionReturn => "eret",
        Class::Isb => "isb",
        Class::Barrier => "barrier",
        Class::Wait => "wait",
        Class::TransactionStart => "tstart",
    }
}
