//! Parses atoms, addresses, timestamps and cycle counts, which make up nearly all trace, into runs.
//!
//! `Parser` is its plain twin. It branches on every packet: a program's packets repeat enough to be
//! predicted, and loops with no such branch, scalar or vector, take 1.2 to 2.8 times as long.

use super::address::Layout;
use super::packet::{Atoms, Packet};
use super::parser::{Parser, header};
use crate::coresight::runs::{AtomPacket, Run, RunEnd, RunTimestamp, Runs};
use crate::isa::Isa;

/// No common packet is longer.
const MAX_PACKET_BYTES: usize = 16;
const MAX_RUNS: usize = 256;

static ATOM_PACKETS: [AtomPacket; 256] = {
    let mut table = [AtomPacket {
        outcomes: 0,
        count: 0,
        taken: 0,
    }; 256];
    let mut header = 0;
    while header < table.len() {
        let Atoms { outcomes, count } = Atoms::OF_HEADER[header];
        table[header] = AtomPacket {
            outcomes,
            count: count as u16,
            taken: outcomes.count_ones() as u16,
        };
        header += 1;
    }
    table
};

/// The memory behind a [`Runs`].
pub struct RunLists {
    runs: [Run; MAX_RUNS],
    timestamps: [RunTimestamp; Runs::MAX_TIMESTAMPS],
}

impl RunLists {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            runs: [Run::default(); _],
            timestamps: [RunTimestamp::default(); _],
        })
    }

    /// Whether `parse` may find anything at the start of `packets`.
    pub fn can_start(packets: &[u8]) -> bool {
        use header::*;
        packets.len() >= MAX_PACKET_BYTES
            && matches!(packets[0], TIMESTAMP..=TIMESTAMP_WITH_CYCLES | FIRST_CYCLE_COUNT..=LAST_CYCLE_COUNT | ADDRESSES..=LAST_ADDRESS | FIRST_ATOMS..)
    }

    /// Stops at a packet of another kind, or one near the end. Nothing may be speculative.
    pub fn parse<'a>(
        &'a mut self,
        parser: &mut Parser,
        set_0: Isa,
        packets: &'a [u8],
        position: u64,
    ) -> Runs<'a> {
        let packets = &packets[..packets.len().min(Runs::BYTES - 1 + MAX_PACKET_BYTES)];
        let (mut memory, mut at) = (parser.memory, 0);
        let (mut outcomes, mut count, mut taken) = (0_u64, 0_u32, 0);
        let (mut runs, mut timestamps, mut taken_before) = (0, 0, 0);
        loop {
            let (end, len) = loop {
                let Some(packet) = packets[at..].first_chunk::<MAX_PACKET_BYTES>() else {
                    break (RunEnd::Open, None);
                };
                let len = match packet[0] {
                    header @ header::FIRST_ATOMS.. => {
                        let atoms = ATOM_PACKETS[usize::from(header)];
                        outcomes |= u64::from(atoms.outcomes) << count;
                        (count, taken, at) =
                            (count + u32::from(atoms.count), taken + atoms.taken, at + 1);
                        if count >= u64::BITS - Runs::MAX_PACKET_ATOMS {
                            break (RunEnd::Open, Some(0));
                        }
                        continue;
                    }
                    header::TIMESTAMP if packet[1] < 0x80 => {
                        memory.ticks = memory.ticks & !0x7f | u64::from(packet[1]);
                        2
                    }
                    header::TIMESTAMP => {
                        let Ok(len) = memory.read_ticks(&packet[1..]) else {
                            break (RunEnd::Open, None);
                        };
                        1 + len
                    }
                    header @ header::ADDRESSES..=header::LAST_ADDRESS => {
                        let form = header - header::ADDRESSES;
                        let Some(layout) = Layout::of(memory.aarch32, form, packet[1]) else {
                            break (RunEnd::Open, None);
                        };
                        let payload = (u128::from_le_bytes(*packet) >> 8) as u64;
                        let to = memory.addresses.read(layout, payload);
                        let isa = if to.t32 { Isa::T32 } else { set_0 };
                        let len = 1 + usize::from(layout.bytes);
                        break (RunEnd::Address(isa, to.value), Some(len));
                    }
                    header::TIMESTAMP_WITH_CYCLES
                    | header::FIRST_CYCLE_COUNT..=header::LAST_CYCLE_COUNT => {
                        parser.memory.ticks = memory.ticks;
                        match parser.packet(packet) {
                            Ok((Packet::Timestamp { ticks, .. }, len)) => {
                                memory.ticks = ticks;
                                len
                            }
                            Ok((
                                Packet::CycleCount {
                                    cycles: Some(cycles),
                                    ..
                                },
                                len,
                            )) => {
                                break (RunEnd::Cycles(cycles), Some(len));
                            }
                            _ => break (RunEnd::Open, None),
                        }
                    }
                    _ => break (RunEnd::Open, None),
                };
                self.timestamps[timestamps % Runs::MAX_TIMESTAMPS] = RunTimestamp {
                    ticks: memory.ticks,
                    taken,
                    at: at as u16,
                    next_at: (at + len) as u16,
                };
                (timestamps, at) = (timestamps + 1, at + len);
            };
            let next_at = at + len.unwrap_or(0);
            self.runs[runs % MAX_RUNS] = Run {
                atoms: outcomes | 1 << count,
                end,
                own_taken: taken - std::mem::replace(&mut taken_before, taken),
                taken,
                timestamps: timestamps as u16,
                end_at: at as u16,
                next_at: next_at as u16,
            };
            (outcomes, count, runs, at) = (0, 0, runs + 1, next_at);
            if len.is_none() || runs == MAX_RUNS {
                break;
            }
        }
        parser.memory = memory;
        Runs {
            runs: &self.runs[..runs],
            timestamps: &self.timestamps[..timestamps],
            packets,
            atom_packets: &ATOM_PACKETS,
            position,
        }
    }
}
