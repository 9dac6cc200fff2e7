//! Reads packets for a [`Survey`], with no regard to speculation.

use super::packet::{Address, Packet};
use super::parser::{A_SYNC, Fault, Parser};
use crate::coresight::survey::Survey;
use crate::coresight::{Consumer, Element, Etm4Registers};
use crate::isa::Isa;

pub fn survey(registers: &Etm4Registers, ete: bool, mut bytes: &[u8], survey: &mut Survey) {
    let size = bytes.len();
    while let Some(start) = memchr::memmem::find(bytes, &A_SYNC) {
        bytes = &bytes[start + A_SYNC.len()..];
        let (mut parser, mut has_info) = (Parser::new(registers, ete), false);
        loop {
            let (packet, len) = match parser.packet(bytes) {
                Ok(parsed) => parsed,
                Err(Fault::Incomplete) => return,
                Err(Fault::Bad(_)) if is_padding(bytes) => break,
                Err(Fault::Bad(detail)) => {
                    survey.fault(detail);
                    break;
                }
            };
            if let Packet::TraceInfo { .. } = packet {
                // The options are its first section, if bit 0 of the byte before says so.
                let options = if bytes[1] & 0x81 == 1 { bytes[2] } else { 0 };
                *survey.trace_info.get_or_insert(u32::MAX) &= u32::from(options);
                has_info = true;
            }
            if has_info {
                take(packet, (size - bytes.len()) as u64, survey);
            }
            has_info &= packet != Packet::Overflow;
            bytes = &bytes[len..];
        }
    }
}

/// Whether only zeros lie before the next A-sync, or the end.
fn is_padding(bytes: &[u8]) -> bool {
    let end = bytes.iter().position(|&byte| byte != 0);
    end.is_none_or(|end| bytes[..=end].ends_with(&A_SYNC))
}

fn take(packet: Packet, at: u64, survey: &mut Survey) {
    let isa = |address: Address| if address.t32 { Isa::T32 } else { Isa::A64 };
    match packet {
        Packet::Atoms(atoms) => survey.atoms(atoms.outcomes, atoms.count, at),
        Packet::Address(address) | Packet::SourceAddress(address) => {
            survey.address(address.value, isa(address), at);
        }
        Packet::AddressWithContext(address, full) => {
            survey.element(Element::Context(full.context), at);
            survey.address(address.value, isa(address), at);
        }
        Packet::Context(Some(full)) => survey.element(Element::Context(full.context), at),
        Packet::TraceOn | Packet::Overflow => survey.element(Element::TraceOn, at),
        Packet::Timestamp { ticks, .. } => survey.element(Element::Timestamp(ticks), at),
        Packet::TimestampMarker => survey.timestamp_markers += 1,
        Packet::Commit(_) | Packet::Correction { .. } | Packet::TraceInfo { uncommitted: 1.. } => {
            survey.resolutions += 1;
            survey.oddities += 1;
        }
        Packet::CycleCount { .. } => {
            survey.oddities += u64::from(survey.trace_info.is_some_and(|info| info & 1 == 0));
        }
        Packet::Event(_) | Packet::Q { .. } => survey.oddities += 1,
        _ => {}
    }
}
