//! Parses atoms, addresses, timestamps and cycle counts, which make up nearly all trace, into runs.
//!
//! `Parser` is its plain twin. The loop branches on every packet, since a program's packets repeat
//! enough to be predicted. Loops that avoid the branch take 1.2 to 1.8 times as long, and finding
//! the packets with SSSE3's or NEON's table look-ups about twice as long (timed on x86).

use super::address::Layout;
use super::packet::{Atoms, Packet};
use super::parser::{Parser, header};
use crate::coresight::Consumer;
use crate::coresight::runs::{AtomPacket, Counts, EndKind, Run, RunTimestamp, Runs};
use crate::isa::Isa;

/// No common packet is longer.
const MAX_PACKET_BYTES: usize = 16;

static ATOM_PACKETS: [AtomPacket; 256] = {
    let mut table = [AtomPacket {
        outcomes: 0,
        counts: Counts::new(0, 0),
    }; 256];
    let mut header = 0;
    while header < table.len() {
        let Atoms { outcomes, count } = Atoms::OF_HEADER[header];
        table[header] = AtomPacket {
            outcomes: outcomes as u64,
            counts: Counts::new(count, outcomes.count_ones()),
        };
        header += 1;
    }
    table
};

/// The bytes in which packets may begin, and room for the last to end.
type Window = [u8; Runs::BYTES + MAX_PACKET_BYTES];
type RunList = [Run; Runs::BYTES + 1];
type TimestampList = [RunTimestamp; Runs::MAX_TIMESTAMPS];

/// The memory behind a [`Runs`].
pub struct RunLists {
    runs: RunList,
    timestamps: TimestampList,
    last_bytes: Window,
}

impl RunLists {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            runs: [Run::default(); _],
            timestamps: [RunTimestamp::default(); _],
            last_bytes: [0; _],
        })
    }

    /// Whether `parse` may find anything at the start of `packets`.
    pub fn can_start(packets: &[u8]) -> bool {
        let is_common =
            |header| header >= header::FIRST_ATOMS || is_address(header) || is_timing(header);
        packets.len() > MAX_PACKET_BYTES && is_common(packets[0])
    }

    /// Stops at a packet of another kind, one near the end, or a timestamp that `Runs` cannot hold.
    /// Nothing may be speculative.
    #[inline(always)]
    pub fn parse<'a, C: Consumer>(
        &'a mut self,
        parser: &mut Parser,
        set_0: Isa,
        packets: &'a [u8],
        position: u64,
    ) -> Runs<'a> {
        let limit = Runs::BYTES.min(packets.len().saturating_sub(MAX_PACKET_BYTES));
        let window = packets.first_chunk().unwrap_or_else(|| {
            self.last_bytes[..packets.len()].copy_from_slice(packets);
            &self.last_bytes
        });
        let (mut addresses, layouts) =
            (parser.memory.addresses, Layout::all(parser.memory.aarch32));
        let mut scan = Scan {
            low_ticks: parser.memory.ticks as u32,
            ..Scan::default()
        };
        let mut high_ticks = parser.memory.ticks - u64::from(scan.low_ticks);
        while scan.at < limit {
            let start = word(window, scan.at) as u16;
            let [header, next] = start.to_le_bytes();
            if header >= header::FIRST_ATOMS {
                scan.add_atoms(header, &mut self.runs);
            } else if start & 0x80ff == u16::from(header::TIMESTAMP) && !C::NEEDS_TIME {
                scan.at += 2;
            } else if start & 0x80ff == u16::from(header::TIMESTAMP)
                && let low_ticks = scan.low_ticks & !0x7f | u32::from(next)
                && low_ticks >= scan.low_ticks
            {
                scan.add_timestamp(low_ticks, 2, &mut self.timestamps);
            } else if is_address(header)
                && let Some(layout) = &layouts[usize::from(header & 0xf)][usize::from(next >> 7)]
            {
                addresses.read(layout, word(window, scan.at + 1));
                let (address, len) = (addresses.newest_packed(), 1 + usize::from(layout.bytes));
                scan.end_run(EndKind::Address, address, len, &mut self.runs);
            } else {
                let earlier = high_ticks | u64::from(scan.low_ticks);
                let close = earlier..=high_ticks | u64::from(u32::MAX);
                match timing_packet(parser, earlier, &window[scan.at..]) {
                    Some((Timing::Ticks(_), len)) if !C::NEEDS_TIME => scan.at += len,
                    Some((Timing::Ticks(ticks), len))
                        if close.contains(&ticks) || scan.timestamps == 0 =>
                    {
                        high_ticks = ticks >> u32::BITS << u32::BITS;
                        scan.add_timestamp(ticks as u32, len, &mut self.timestamps)
                    }
                    Some((Timing::Cycles(cycles), len)) => {
                        scan.end_run(EndKind::Cycles, cycles.into(), len, &mut self.runs)
                    }
                    _ => break,
                }
            }
        }
        scan.end_run(EndKind::Open, 0, 0, &mut self.runs);
        (parser.memory.addresses, parser.memory.ticks) =
            (addresses, high_ticks | u64::from(scan.low_ticks));
        Runs {
            runs: &self.runs[..scan.runs],
            timestamps: &self.timestamps[..scan.timestamps],
            high_ticks,
            set_0,
            packets: window,
            atom_packets: &ATOM_PACKETS,
            position,
        }
    }
}

/// How far the lists have got, and the run in the making.
#[derive(Default)]
struct Scan {
    /// The offset of the next packet.
    at: usize,
    runs: usize,
    timestamps: usize,
    low_ticks: u32,
    outcomes: u64,
    counts: Counts,
}

impl Scan {
    #[inline(always)]
    fn add_atoms(&mut self, header: u8, runs: &mut RunList) {
        let packet = ATOM_PACKETS[usize::from(header)];
        self.outcomes |= packet.outcomes.wrapping_shl(self.counts.atoms());
        (self.counts, self.at) = (self.counts.plus(packet.counts), self.at + 1);
        if self.counts.atoms() >= u64::BITS - Runs::MAX_PACKET_ATOMS {
            self.end_run(EndKind::Open, 0, 0, runs);
        }
    }

    #[inline(always)]
    fn add_timestamp(&mut self, low_ticks: u32, len: usize, timestamps: &mut TimestampList) {
        timestamps[self.timestamps % Runs::MAX_TIMESTAMPS] =
            RunTimestamp::new(low_ticks, self.counts.taken(), self.at, len);
        (self.low_ticks, self.timestamps, self.at) =
            (low_ticks, self.timestamps + 1, self.at + len);
    }

    /// With a packet of `len` bytes.
    #[inline(always)]
    fn end_run(&mut self, kind: EndKind, value: u64, len: usize, runs: &mut RunList) {
        runs[self.runs] = Run {
            atoms: self.outcomes | 1_u64.wrapping_shl(self.counts.atoms()),
            value,
            kind,
            taken: self.counts.taken(),
            timestamps: self.timestamps as u16,
            end_at: self.at as u16,
            len: len as u8,
        };
        (self.outcomes, self.counts) = (0, self.counts.without_atoms());
        (self.runs, self.at) = (self.runs + 1, self.at + len);
    }
}

#[inline(always)]
fn word(window: &Window, at: usize) -> u64 {
    u64::from_le_bytes(window[at..at + 8].try_into().expect("a word has 8 bytes"))
}

#[inline(always)]
fn is_address(header: u8) -> bool {
    header & 0xf0 == header::ADDRESSES
}

fn is_timing(header: u8) -> bool {
    use header::*;
    matches!(
        header,
        TIMESTAMP | TIMESTAMP_WITH_CYCLES | FIRST_CYCLE_COUNT..=LAST_CYCLE_COUNT
    )
}

enum Timing {
    Ticks(u64),
    Cycles(u32),
}

/// A longer timestamp, which is a change to `ticks`, or a cycle count.
#[cold]
#[inline(never)]
fn timing_packet(parser: &mut Parser, ticks: u64, packet: &[u8]) -> Option<(Timing, usize)> {
    parser.memory.ticks = ticks;
    if packet[0] == header::TIMESTAMP {
        let len = parser.memory.read_ticks(&packet[1..]).ok()?;
        return Some((Timing::Ticks(parser.memory.ticks), 1 + len));
    }
    match is_timing(packet[0]).then(|| parser.packet(packet))?.ok()? {
        (Packet::Timestamp { ticks, .. }, len) => Some((Timing::Ticks(ticks), len)),
        (Packet::CycleCount { cycles, .. }, len) => Some((Timing::Cycles(cycles?), len)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::coresight::etm4::{A_SYNC, Decoder};
    use crate::coresight::{Consumer, Element, Etm4Registers, Protocol};

    #[derive(Default, PartialEq, Debug)]
    struct Log(Vec<(String, u64)>);

    impl Consumer for Log {
        fn atoms(&mut self, outcomes: u32, count: u32, at: u64) {
            self.0.push((format!("{count} atoms {outcomes:b}"), at));
        }

        fn address(&mut self, address: u64, isa: Isa, at: u64) {
            self.0.push((format!("{isa:?} {address:x}"), at));
        }

        fn element(&mut self, element: Element, at: u64) {
            self.0.push((format!("{element:?}"), at));
        }
    }

    fn decode(trace: &[u8], step: usize) -> Log {
        let (mut decoder, mut log) = (
            Decoder::new(&Etm4Registers::default(), true),
            Log::default(),
        );
        let mut at = 0;
        while let used @ 1.. =
            decoder.feed(&trace[at..trace.len().min(at + step)], at as u64, &mut log)
        {
            at += used;
        }
        log
    }

    fn packet() -> impl Strategy<Value = Vec<u8>> {
        let headed = |header: u8, len| {
            prop::collection::vec(any::<u8>(), len)
                .prop_map(move |rest| [vec![header], rest].concat())
        };
        let number = || (prop::collection::vec(0x80_u8.., 0..3), ..0x80_u8);
        prop_oneof![
            20 => (header::FIRST_ATOMS..).prop_map(|atoms| vec![atoms]),
            8 => number().prop_map(|(low, high)| [vec![header::TIMESTAMP], low, vec![high]].concat()),
            // One that changes the high half.
            1 => (..0x80_u8).prop_map(|high| [&[header::TIMESTAMP][..], &[0x80; 5], &[high]].concat()),
            1 => (..0x80_u8).prop_map(|ticks| vec![header::TIMESTAMP_WITH_CYCLES, ticks, 7]),
            // Cycle counts of format 3, and one that is unknown.
            2 => prop_oneof![(0x10_u8..0x20).prop_map(|header| vec![header]), Just(vec![0x0f, 0])],
            // Exact matches, short addresses and long ones.
            4 => (0x90_u8..0x93).prop_map(|header| vec![header]),
            2 => (0x95_u8..0x97, 0x80_u8.., any::<u8>()).prop_map(|it| vec![it.0, it.1, it.2]),
            2 => prop_oneof![headed(0x9a, 4), headed(0x9b, 4), headed(0x9d, 8), headed(0x9e, 8)],
            // A change to AArch32 or to AArch64.
            1 => prop_oneof![Just(0x20), Just(0x30)].prop_map(|info| vec![header::CONTEXT, info]),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// Fed so few bytes at a time, a decoder makes no runs.
        #[test]
        fn runs_hold_what_the_plain_parser_finds(packets in prop::collection::vec(packet(), 200..900)) {
            let start = [header::TRACE_INFO, 0, header::CONTEXT, 0x30];
            let trace = [&A_SYNC[..], &start, &packets.concat()].concat();
            let plain = decode(&trace, MAX_PACKET_BYTES);
            prop_assert!(plain.0.len() > packets.len() / 2);
            prop_assert_eq!(decode(&trace, trace.len()), plain);
        }
    }
}
