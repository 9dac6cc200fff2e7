//! The loop over atoms, addresses and timestamps, which make up nearly all trace.
//!
//! `Parser` is its plain twin. Without this loop a conversion takes a fifth longer on a large
//! program, and over twice as long on one that loops.

use super::Decoder;
use super::address::{History, Layout, form};
use super::packet::Atoms;
use super::parser::header;
use crate::coresight::{Consumer, KnownRuns, PacketRun};
use crate::isa::Isa;

/// Room for any of these packets after eight atom packets.
const WINDOW_BYTES: usize = 24;
/// The longest packet run.
const RUN_BYTES: usize = size_of::<u64>();
/// As many as leave room in a run for a 32-bit address.
const MAX_RUN_ATOM_PACKETS: usize = 3;
const NO_ADDRESS: u8 = u8::MAX;

/// By header: the least length of an address packet, or `NO_ADDRESS`.
const ADDRESS_BYTES: [u8; 256] = {
    let mut table = [NO_ADDRESS; 256];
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
    /// Takes packets from `bytes[start..]`, where nothing is speculative, and says where it stopped:
    /// at a packet of another kind, or one that may go on past the end.
    #[inline(never)]
    pub(super) fn feed_common_packets(
        &mut self,
        bytes: &[u8],
        start: usize,
        at: u64,
        set_0: Isa,
        consumer: &mut impl Consumer,
    ) -> usize {
        // A stored run is told by its instruction set, so that must agree with the parser's state.
        if self.parser.memory.aarch32 != (set_0 == Isa::A32) {
            return start;
        }
        let (mut rest, mut ends_with_address) = (&bytes[start..], None);
        let uses_runs = consumer.uses_runs();
        loop {
            let history = &mut self.parser.memory.addresses;
            if uses_runs
                && let Some((address, end)) = take_known_runs(rest, history, set_0, consumer)
            {
                consumer.took_known_runs(at + (bytes.len() - rest.len() + address) as u64);
                (rest, ends_with_address) = (&rest[end..], Some(true));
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
            let has_address = ADDRESS_BYTES[usize::from(window[atom_packets])] != NO_ADDRESS;
            if has_address && len > rest.len() {
                break;
            }
            let used = if has_address && (len <= RUN_BYTES || atom_packets <= MAX_RUN_ATOM_PACKETS)
            {
                let run = uses_runs.then(|| run_at(window, &self.parser.memory.addresses, set_0));
                let run = run.flatten().map(|(run, _)| run);
                self.take_atoms_and_address(window, atom_packets, run, here, set_0, consumer);
                ends_with_address = Some(true);
                len
            } else if atom_packets > 0 {
                // The last few are left, to begin a run with the address that may follow.
                let may_run = has_address || atom_packets == RUN_BYTES;
                let taken = atom_packets - if may_run { MAX_RUN_ATOM_PACKETS } else { 0 };
                send_atoms(&window[..taken], here, consumer);
                ends_with_address = Some(false);
                taken
            } else {
                0
            };
            rest = &rest[used..];
            // By default a timestamp follows nearly every packet or two, so it is tried at once.
            if let Some([header::TIMESTAMP, payload @ ..]) = rest.first_chunk::<10>()
                && !self.awaits_timestamp_marker
                && let Ok((ticks, len)) = self.parser.ticks(payload)
            {
                consumer.timestamp(ticks, at + (bytes.len() - rest.len()) as u64);
                rest = &rest[1 + len..];
            } else if used == 0 {
                break;
            }
        }
        if let Some(is_fresh) = ends_with_address {
            self.just_synchronised = false;
            let newest = self.parser.memory.addresses.newest();
            self.speculation.bypassed(is_fresh.then_some(newest));
        }
        bytes.len() - rest.len()
    }

    #[inline(always)]
    fn take_atoms_and_address(
        &mut self,
        window: &Window,
        atom_packets: usize,
        run: Option<PacketRun>,
        at: u64,
        set_0: Isa,
        consumer: &mut impl Consumer,
    ) {
        let memory = &mut self.parser.memory;
        let form = window[atom_packets] - header::ADDRESSES;
        let payload = word(window, atom_packets + 1);
        let layout = Layout::of(memory.aarch32, form, payload as u8).expect("it has a length");
        let to = memory.addresses.read(layout, payload);
        let isa = if to.t32 { Isa::T32 } else { set_0 };
        consumer.learn_run(run, memory.addresses.newest_packed(), |consumer| {
            send_atoms(&window[..atom_packets], at, consumer);
            consumer.address(to.value, isa, at + atom_packets as u64);
        });
    }
}

/// How many atom packets a window starts with, up to eight, and their length together with the
/// address packet after them. With no such packet, the length is more than any run's.
#[inline(always)]
fn measure(window: &Window) -> (usize, usize) {
    /// Bit 7 of a short address's first byte says that it has a second.
    const SHORT_AND_CONTINUED: u64 = 0x8000 | (header::ADDRESSES + form::SHORT) as u64;
    let first = word(window, 0);
    // An atom packet is one byte, whose two highest bits are set.
    let others = !(first & first << 1) & 0x8080_8080_8080_8080;
    let atom_packets = others.trailing_zeros() as usize / 8;
    let next = word(window, atom_packets);
    let is_longer = (next & 0x80ff).wrapping_sub(SHORT_AND_CONTINUED) < 2;
    let address_bytes = usize::from(ADDRESS_BYTES[next as u8 as usize]) + usize::from(is_longer);
    (atom_packets, atom_packets + address_bytes)
}

/// The packet run that a window starts with, and its length.
#[inline(always)]
fn run_at(window: &Window, history: &History, isa: Isa) -> Option<(PacketRun, usize)> {
    let (atom_packets, len) = measure(window);
    (len <= RUN_BYTES).then(|| {
        let run = PacketRun {
            packets: word(window, 0) << (8 * (RUN_BYTES - len)),
            base: history.base(window[atom_packets] - header::ADDRESSES),
            hint: history.newest_packed(),
            isa,
        };
        (run, len)
    })
}

/// Takes runs for as long as the consumer knows them. Gives the offsets at which the last one's
/// address packet begins and ends.
#[inline(never)]
fn take_known_runs(
    bytes: &[u8],
    history: &mut History,
    isa: Isa,
    consumer: &mut impl Consumer,
) -> Option<(usize, usize)> {
    let (mut addresses, mut rest, mut last) = (*history, bytes, None);
    let mut known = consumer.known_runs(isa);
    while let Some(window) = rest.first_chunk()
        && let Some((run, len)) = run_at(window, &addresses, isa)
        && let Some(to) = known.take(&run)
    {
        addresses.push_packed(to);
        (rest, last) = (&rest[len..], Some(window));
    }
    *history = addresses;
    let ((atom_packets, len), end) = (measure(last?), bytes.len() - rest.len());
    Some((end - len + atom_packets, end))
}

#[inline(always)]
fn send_atoms(packets: &[u8], at: u64, consumer: &mut impl Consumer) {
    let atoms = (packets.iter()).map(|&header| Atoms::OF_HEADER[usize::from(header)]);
    let (outcomes, count) = atoms.clone().fold((0, 0), |(outcomes, count), atoms| {
        let later = u64::from(atoms.outcomes).wrapping_shl(count);
        (outcomes | later, count + atoms.count)
    });
    if count > u64::BITS || !consumer.plain_atoms(outcomes, count) {
        for (at, atoms) in (at..).zip(atoms) {
            consumer.atoms(atoms.outcomes, atoms.count, at);
        }
    }
}
