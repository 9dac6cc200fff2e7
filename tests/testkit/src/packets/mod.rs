//! Packet encoders. Each picks the shortest form of a packet, as hardware does.

pub mod etm3;
pub mod etm4;

use crate::bytes::Put;
use crate::unit::{Protocol, Unit};
pub use etm3::Etm3;
pub use etm4::Etm4;

/// Who is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    pub el: u8,
    pub tid: u32,
    pub aarch64: bool,
}

impl Context {
    pub fn user(tid: u32) -> Self {
        Self {
            el: 0,
            tid,
            aarch64: true,
        }
    }
}

/// What all protocols can say.
pub enum Encoder {
    Etm3(Etm3),
    Etm4(Etm4),
}

macro_rules! either {
    ($encoder:expr, $packets:ident => $action:expr) => {
        match $encoder {
            Encoder::Etm3($packets) => $action,
            Encoder::Etm4($packets) => $action,
        }
    };
}

impl Encoder {
    pub fn new(unit: Unit) -> Self {
        match unit.protocol {
            Protocol::Etm3 | Protocol::Ptm => Self::Etm3(Etm3::new(unit)),
            Protocol::Etm4 | Protocol::Ete => Self::Etm4(Etm4::new(unit)),
        }
    }

    /// Tracing starts or resumes, after a synchronisation point if there has been none.
    pub fn trace_on(&mut self, address: u64, context: Context) {
        either!(self, packets => _ = packets.trace_on(address, context))
    }

    /// A periodic synchronisation point, before the instruction at `address`.
    pub fn sync(&mut self, address: u64, context: Context) {
        either!(self, packets => _ = packets.sync(address, context))
    }

    pub fn atom(&mut self, taken: bool) {
        either!(self, packets => _ = packets.atom(taken))
    }

    /// The next waypoint is taken, and the trace gives its target.
    pub fn branch_to(&mut self, target: u64) {
        match self {
            Self::Etm3(packets) => _ = packets.branch_to(target),
            Self::Etm4(packets) => _ = packets.atom(true).address(target),
        }
    }

    pub fn context(&mut self, context: Context) {
        either!(self, packets => _ = packets.context(context))
    }

    pub fn timestamp(&mut self, ticks: u64) {
        either!(self, packets => _ = packets.timestamp(ticks))
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        either!(self, packets => _ = packets.raw(bytes))
    }

    /// Bytes written, not counting atoms that are still being gathered.
    pub fn written(&self) -> usize {
        either!(self, packets => packets.bytes.len())
    }

    /// Takes the bytes so far. The next packets continue from them.
    pub fn drain(&mut self) -> Vec<u8> {
        either!(self, packets => std::mem::take(packets.out()))
    }
}

/// The outcomes in a text such as `"E N EE"`.
pub fn outcomes(text: &str) -> impl Iterator<Item = bool> {
    text.chars()
        .filter(|letter| *letter != ' ')
        .map(|letter| match letter {
            'E' => true,
            'N' => false,
            _ => panic!("{letter} is no atom"),
        })
}

/// Atoms that no packet holds yet, oldest in bit 0.
#[derive(Default)]
struct Atoms {
    bits: u64,
    count: u32,
}

impl Atoms {
    fn push(&mut self, taken: bool) {
        self.bits |= u64::from(taken) << self.count;
        self.count += 1;
    }

    fn is_full(&self) -> bool {
        self.count == u64::BITS
    }

    fn first(&self, count: u32) -> Option<u8> {
        (self.count >= count).then_some(self.bits as u8 & ((1 << count) - 1))
    }

    fn remove(&mut self, count: u32) {
        self.bits >>= count;
        self.count -= count;
    }
}

/// The low bits of a timestamp, as far as they differ from the previous one.
fn put_timestamp(out: &mut Vec<u8>, ticks: u64, previous: Option<u64>) {
    let changed = previous.map_or(u64::MAX, |previous| previous ^ ticks);
    for shift in (0..56).step_by(7) {
        let more = changed >> shift >> 7 != 0;
        out.u8((ticks >> shift) as u8 & 0x7f | u8::from(more) << 7);
        if !more {
            return;
        }
    }
    out.u8((ticks >> 56) as u8);
}
