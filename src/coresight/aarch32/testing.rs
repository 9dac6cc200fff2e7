//! Runs a decoder over bytes, and gives its calls as text.

use super::{Decoder, Dialect};
use crate::coresight::{Consumer, Element, Etm3Registers, Protocol};
use crate::isa::Isa;

pub const A_SYNC: &[u8] = &[0, 0, 0, 0, 0, 0x80];
pub const CYCLE_ACCURATE: u32 = 1 << 12;

/// The ETMv3.5 of a Cortex-A7: the original branch encoding, Hyp mode, 64-bit binary timestamps.
pub const CORTEX_A7: Etm3Registers = Etm3Registers {
    etmcr: 0,
    etmccer: 0x3440_08f2,
    etmidr: 0x410c_f250,
};
/// The PFTv1.0 of a Cortex-A9: 48-bit Gray-coded timestamps.
pub const CORTEX_A9: Etm3Registers = Etm3Registers {
    etmcr: 0,
    etmccer: 0x0000_08ea,
    etmidr: 0x411c_f301,
};
/// The PFTv1.1 of a Cortex-A15: Hyp mode, 64-bit binary timestamps.
pub const CORTEX_A15: Etm3Registers = Etm3Registers {
    etmcr: 0,
    etmccer: 0x34c0_1ac2,
    etmidr: 0x411c_f312,
};

#[derive(Default)]
struct Recorder(Vec<(u64, String)>);

impl Consumer for Recorder {
    fn atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        assert!(
            count > 0 && outcomes >> count == 0,
            "{count} atoms in {outcomes:#b}"
        );
        let letters = (0..count).map(|i| if (outcomes >> i) & 1 == 1 { 'E' } else { 'N' });
        self.0.push((at, letters.collect()));
    }

    fn address(&mut self, address: u64, isa: Isa, at: u64) {
        self.0.push((at, format!("{address:#x} {}", isa.name())));
    }

    fn element(&mut self, element: Element, at: u64) {
        let text = match element {
            Element::Lost(loss) => match loss.bytes {
                Some(bytes) => format!("{} {at}+{bytes}", loss.reason.name()),
                None => loss.reason.name().into(),
            },
            Element::Exception {
                exception,
                return_address: None,
            } => exception.name().into(),
            Element::Context(context) => {
                let el = context.el.map(u32::from);
                [
                    ("el", el),
                    ("id", context.context_id),
                    ("vmid", context.vmid),
                ]
                .iter()
                .filter_map(|&(name, value)| Some(format!("{name}={:#x}", value?)))
                .collect::<Vec<_>>()
                .join(" ")
            }
            Element::RanThrough(address) => format!("through {address:#x}"),
            Element::Timestamp(time) => format!("time {time:#x}"),
            other => format!("{other:?}"),
        };
        self.0.push((at, text));
    }
}

/// The calls and their positions, when `bytes` arrive in pieces of the lengths in `cuts`, cycled.
pub fn calls_in_cuts<D: Dialect>(
    registers: &Etm3Registers,
    bytes: &[u8],
    cuts: &[usize],
) -> Vec<(u64, String)> {
    let mut decoder = Decoder::<D>::new(registers);
    let mut consumer = Recorder::default();
    let (mut start, mut end) = (0, 0);
    for cut in cuts.iter().cycle() {
        end = bytes.len().min(end + cut);
        start += decoder.feed(&bytes[start..end], start as u64, &mut consumer);
        assert!(
            end - start < 24,
            "more is left unused than any packet holds"
        );
        if end == bytes.len() {
            break;
        }
    }
    decoder.finish(end - start, start as u64, &mut consumer);
    consumer.0
}

/// The calls for `packets`, which must be the same when they arrive a byte at a time.
pub fn calls<D: Dialect>(registers: Etm3Registers, packets: &[&[u8]]) -> Vec<String> {
    let bytes = packets.concat();
    let whole = calls_in_cuts::<D>(&registers, &bytes, &[bytes.len()]);
    assert_eq!(whole, calls_in_cuts::<D>(&registers, &bytes, &[1]));
    whole.into_iter().map(|(_, text)| text).collect()
}

/// The calls for `packets` that follow an A-sync and a periodic `i_sync` at A32 address 0x8000.
pub fn calls_after<D: Dialect>(
    registers: Etm3Registers,
    i_sync: &[u8],
    packets: &[&[u8]],
) -> Vec<String> {
    let mut all = calls::<D>(registers, &[A_SYNC, i_sync, &packets.concat()]);
    let rest = all.split_off(2);
    assert_eq!(all, ["Sync", "0x8000 A32"]);
    rest
}
