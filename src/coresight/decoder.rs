//! The decoder of whichever protocol a trace unit speaks.

use super::survey::Survey;
use super::{Config, Consumer, PacketLine, Protocol, aarch32, etm3, etm4, ptm};

/// Two that are equal make the same of whatever bytes follow.
#[derive(Clone, PartialEq)]
pub enum Decoder {
    Etm3(etm3::Decoder),
    Ptm(ptm::Decoder),
    Etm4(etm4::Decoder),
}

impl Decoder {
    pub fn new(config: &Config) -> Self {
        match config {
            Config::Etm3(registers) => Self::Etm3(etm3::Decoder::new(registers)),
            Config::Ptm(registers) => Self::Ptm(ptm::Decoder::new(registers)),
            Config::Etm4(registers) => Self::Etm4(etm4::Decoder::new(registers, false)),
            Config::Ete(registers) => Self::Etm4(etm4::Decoder::new(registers, true)),
        }
    }

    /// Like `feed`, but describes the packets, unreadable stretches included.
    /// `words` gives an ETMv4 or ETE packet's text, from the packet and its header byte.
    pub fn describe(
        &mut self,
        bytes: &[u8],
        at: u64,
        words: fn(etm4::packet::Packet, u8) -> String,
        line: &mut dyn FnMut(PacketLine),
    ) -> usize {
        match self {
            Self::Etm3(decoder) => decoder.describe(bytes, at, line),
            Self::Ptm(decoder) => decoder.describe(bytes, at, line),
            Self::Etm4(decoder) => decoder.describe(bytes, at, words, line),
        }
    }
}

/// The offset of the first A-sync packet in `bytes`, where a new decoder can start.
pub fn find_sync(config: &Config, bytes: &[u8]) -> Option<usize> {
    let packet: &[u8] = match config {
        Config::Etm3(_) | Config::Ptm(_) => &aarch32::A_SYNC,
        Config::Etm4(_) | Config::Ete(_) => &etm4::A_SYNC,
    };
    memchr::memmem::find(bytes, packet)
}

impl Survey {
    /// Adds a stretch of one source's bytes, which may begin and end anywhere.
    pub fn add(&mut self, config: &Config, bytes: &[u8]) {
        self.start(config);
        match config {
            // Its decoder would hold speculative elements back, to a depth that may be unknown.
            Config::Etm4(registers) => etm4::survey(registers, false, bytes, self),
            Config::Ete(registers) => etm4::survey(registers, true, bytes, self),
            _ => {
                let mut decoder = Decoder::new(config);
                let used = decoder.feed(bytes, 0, self);
                decoder.finish(bytes.len() - used, used as u64, self);
            }
        }
    }
}

macro_rules! forward {
    ($self:ident.$($call:tt)*) => {
        match $self {
            Self::Etm3(decoder) => decoder.$($call)*,
            Self::Ptm(decoder) => decoder.$($call)*,
            Self::Etm4(decoder) => decoder.$($call)*,
        }
    };
}

impl Protocol for Decoder {
    fn feed(&mut self, bytes: &[u8], at: u64, consumer: &mut impl Consumer) -> usize {
        forward!(self.feed(bytes, at, consumer))
    }

    fn finish(&mut self, unused: usize, at: u64, consumer: &mut impl Consumer) {
        forward!(self.finish(unused, at, consumer))
    }

    fn unreported_since(&self) -> Option<u64> {
        forward!(self.unreported_since())
    }
}
