//! The loop over atoms, addresses and timestamps, which make up nearly all trace.

use super::Decoder;
use super::address::{History, Layout, form};
use super::packet::Atoms;
use super::parser::header;
use crate::coresight::{Consumer, KnownRuns, PacketRun};
use crate::cpu::vectorised;
use crate::isa::Isa;

/// Room for any of these packets after a packet run's atoms.
const WINDOW_BYTES: usize = 24;
const RUN_BYTES: usize = size_of::<u64>();
/// Leaves room for a 32-bit address.
const MAX_RUN_ATOM_PACKETS: usize = 3;

/// By header: the least length of an address packet, and too much for a packet run otherwise.
const ADDRESS_BYTES: [u8; 256] = {
    let mut table = [u8::MAX; 256];
    let mut form = 0;
    while form < 16 {
        if let Some(layout) = Layout::new(false, form, false) {
            table[(header::ADDRESSES + form) as usize] = 1 + layout.bytes;
        }
        form += 1;
    }
    table
};

type Window = [u8; WINDOW_BYTES];

fn word(window: &Window, at: usize) -> u64 {
    u64::from_le_bytes(window[at..][..8].try_into().expect("a word has 8 bytes"))
}

fn zero_padded(bytes: &[u8]) -> Window {
    let mut window = [0; WINDOW_BYTES];
    window[..bytes.len()].copy_from_slice(bytes);
    window
}

impl Decoder {
    /// Takes packets from `bytes[start..]`, where nothing is speculative. Stops at any of another
    /// kind, or that may go on past the end.
    #[inline(never)]
    pub(super) fn feed_common_packets(
        &mut self,
        bytes: &[u8],
        start: usize,
        at: u64,
        set_0: Isa,
        consumer: &mut impl Consumer,
    ) -> usize {
        // A packet run is known by its instruction set, which must then tell the execution state.
        if self.parser.memory.aarch32 != (set_0 == Isa::A32) {
            return start;
        }
        let (mut rest, mut ends_with_address) = (&bytes[start..], None);
        loop {
            let before = rest.len();
            rest = take_known_runs(rest, &mut self.parser.memory.addresses, set_0, consumer);
            if rest.len() < before {
                ends_with_address = Some(true);
            }
            let padded;
            let window = match rest.first_chunk() {
                Some(window) => window,
                // No packet that is taken here begins with a zero.
                None => {
                    padded = zero_padded(rest);
                    &padded
                }
            };
            let here = at + (bytes.len() - rest.len()) as u64;
            let (atom_packets, len) = measure(window);
            let is_address = ADDRESS_BYTES[usize::from(window[atom_packets])] < u8::MAX;
            if is_address && len > rest.len() {
                break;
            }
            let used = if is_address && (len <= RUN_BYTES || atom_packets <= MAX_RUN_ATOM_PACKETS) {
                self.take_new_packet_run(window, atom_packets, here, set_0, consumer);
                ends_with_address = Some(true);
                len
            } else if atom_packets > 0 {
                // The last few may begin a packet run.
                let may_packet_run = is_address || atom_packets == RUN_BYTES;
                let packets = &window[..atom_packets
                    - if may_packet_run {
                        MAX_RUN_ATOM_PACKETS
                    } else {
                        0
                    }];
                send_atoms(packets, here, consumer);
                ends_with_address = Some(false);
                packets.len()
            } else if window[0] == header::TIMESTAMP
                && rest.len() >= WINDOW_BYTES
                && !self.awaits_timestamp_marker
                && let Ok((ticks, len)) = self.parser.ticks(&window[1..])
            {
                consumer.timestamp(ticks, here);
                1 + len
            } else {
                break;
            };
            rest = &rest[used..];
        }
        if let Some(is_fresh) = ends_with_address {
            self.just_synchronised = false;
            let newest = self.parser.memory.addresses.newest();
            self.speculation.bypassed(is_fresh.then_some(newest));
        }
        bytes.len() - rest.len()
    }

    #[inline(always)]
    fn take_new_packet_run(
        &mut self,
        window: &Window,
        atom_packets: usize,
        at: u64,
        set_0: Isa,
        consumer: &mut impl Consumer,
    ) {
        let memory = &mut self.parser.memory;
        let packet_run = packet_run(window, &memory.addresses, set_0);
        let (form, payload) = (
            window[atom_packets] - header::ADDRESSES,
            word(window, atom_packets + 1),
        );
        let layout = Layout::of(memory.aarch32, form, payload as u8).expect("it has a length");
        let to = memory.addresses.read(layout, payload);
        consumer.learn_run(
            packet_run.map(|(packet_run, _)| packet_run),
            memory.addresses.newest_packed(),
            |consumer| {
                send_atoms(&window[..atom_packets], at, consumer);
                consumer.address(
                    to.value,
                    if to.t32 { Isa::T32 } else { set_0 },
                    at + atom_packets as u64,
                );
            },
        );
    }
}

/// The atom packets that a window starts with, up to eight, and their length with an address packet.
#[inline(always)]
fn measure(window: &Window) -> (usize, usize) {
    let first = word(window, 0);
    // The header of an atom packet, which is all of it, has its two highest bits set.
    let others = !(first & first << 1) & 0x8080_8080_8080_8080;
    let atom_packets = others.trailing_zeros() as usize / 8;
    let next = word(window, atom_packets);
    // Bit 7 of a short address says that it has a second byte.
    const SHORT_AND_CONTINUED: u64 = 0x8000 | (header::ADDRESSES + form::SHORT) as u64;
    let longer = (next & 0x80ff).wrapping_sub(SHORT_AND_CONTINUED) < 2;
    (
        atom_packets,
        atom_packets + usize::from(longer) + usize::from(ADDRESS_BYTES[next as u8 as usize]),
    )
}

/// The packet run that a window starts with, and its length.
#[inline(always)]
fn packet_run(window: &Window, history: &History, isa: Isa) -> Option<(PacketRun, usize)> {
    let (atom_packets, len) = measure(window);
    (len <= RUN_BYTES).then(|| {
        let packet_run = PacketRun {
            packets: word(window, 0) << (8 * (RUN_BYTES - len)),
            base: history.base(window[atom_packets] - header::ADDRESSES),
            hint: history.newest_packed(),
            isa,
        };
        (packet_run, len)
    })
}

#[inline(always)]
fn take_known_runs<'a>(
    mut bytes: &'a [u8],
    history: &mut History,
    isa: Isa,
    consumer: &mut impl Consumer,
) -> &'a [u8] {
    vectorised(
        #[inline(always)]
        move || {
            let mut addresses = *history;
            let mut known = consumer.known_runs(isa);
            while let Some(window) = bytes.first_chunk()
                && let Some((packet_run, len)) = packet_run(window, &addresses, isa)
                && let Some(to) = known.take(&packet_run)
            {
                addresses.push_packed(to);
                bytes = &bytes[len..];
            }
            *history = addresses;
            bytes
        },
    )
}

#[inline(always)]
fn send_atoms(packets: &[u8], at: u64, consumer: &mut impl Consumer) {
    let atoms = packets
        .iter()
        .map(|&header| Atoms::OF_HEADER[usize::from(header)]);
    let (outcomes, count) = atoms.clone().fold((0, 0), |(outcomes, count), atoms| {
        (
            outcomes | u64::from(atoms.outcomes).wrapping_shl(count),
            count + atoms.count,
        )
    });
    if count > u64::BITS || !consumer.plain_atoms(outcomes, count) {
        (at..)
            .zip(atoms)
            .for_each(|(at, atoms)| consumer.atoms(atoms.outcomes, atoms.count, at));
    }
}
