//! The loop over atoms, addresses and timestamps, which make up nearly all trace.

use super::Decoder;
use super::address::Layout;
use super::packet::Atoms;
use super::parser::header;
use crate::coresight::{Hop, Sink};
use crate::isa::Isa;

/// The atom packets of a hop, its address packet, and room to read that as one word.
const WINDOW_BYTES: usize = 16;
const MOST_HOP_PACKETS: usize = size_of::<u32>();

impl Decoder {
    /// Takes packets from `bytes[start..]`, where nothing is speculative. Stops at any of another
    /// kind, and near the end.
    #[inline(never)]
    pub(super) fn feed_common_packets(
        &mut self,
        bytes: &[u8],
        start: usize,
        at: u64,
        set_0: Isa,
        sink: &mut impl Sink,
    ) -> usize {
        let (mut history, aarch32) = (self.parser.memory.addresses, self.parser.memory.aarch32);
        let (mut used, mut ends_with_address) = (start, None);
        while let Some(window) = bytes[used..].first_chunk::<WINDOW_BYTES>() {
            let word =
                |at: usize| u64::from_le_bytes(window[at..][..8].try_into().expect("8 bytes"));
            let (first, here) = (word(0), at + used as u64);
            // The header of an atom packet, which is all of it, has its two highest bits set.
            let others = !(first & first << 1) & 0x8080_8080_8080_8080;
            let packets = (others.trailing_zeros() as usize / 8).min(MOST_HOP_PACKETS);
            let [next, payload, ..] = (first >> (8 * packets)).to_le_bytes();
            let atoms = &window[..packets];
            if let Some(layout) = Layout::of(aarch32, next.wrapping_sub(header::ADDRESSES), payload)
            {
                let from = history.newest().value;
                let to = history.read(layout, word(packets + 1));
                let hop = Hop {
                    atoms: (first & ((1 << (8 * packets)) - 1)) as u32,
                    from,
                    to: to.value,
                    isa: if to.t32 { Isa::T32 } else { set_0 },
                };
                if !sink.knows_hop(&hop) {
                    play(atoms, hop, here, sink);
                }
                used += packets + 1 + usize::from(layout.bytes);
                ends_with_address = Some(true);
            } else if packets > 0 {
                send_atoms(atoms, here, sink);
                used += packets;
                ends_with_address = Some(false);
            } else if next == header::TIMESTAMP && !self.awaits_timestamp_marker {
                let Ok((ticks, len)) = self.parser.ticks(&window[1..]) else {
                    break;
                };
                sink.timestamp(ticks, here);
                used += 1 + len;
            } else {
                break;
            }
        }
        self.parser.memory.addresses = history;
        if let Some(is_fresh) = ends_with_address {
            self.just_synchronised = false;
            self.speculation
                .bypassed(is_fresh.then(|| history.newest()));
        }
        used
    }
}

#[inline(always)]
fn send_atoms(packets: &[u8], at: u64, sink: &mut impl Sink) {
    for (at, &header) in (at..).zip(packets) {
        let atoms = Atoms::OF_HEADER[usize::from(header)];
        sink.atoms(atoms.outcomes, atoms.count, at);
    }
}

#[inline(never)]
fn play(packets: &[u8], hop: Hop, at: u64, sink: &mut impl Sink) {
    sink.learn_hop(&hop, |sink| {
        send_atoms(packets, at, sink);
        sink.address(hop.to, hop.isa, at + packets.len() as u64);
    });
}
