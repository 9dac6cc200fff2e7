//! Cuts a byte stream into packets, and accounts for the bytes that cannot be used.
//!
//! Decoding needs an A-sync, which gives the packet boundaries, and then an I-sync, which gives
//! the address.

use super::{Fault, Kind, Options, Packet, Reader, State};
use crate::coresight::{Consumer, Element, Etm3Registers, PacketLine, Protocol};
use crate::gap::{GapReason, Loss};
use crate::isa::Isa;

pub const A_SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];
const A_SYNC_ZEROS: usize = A_SYNC.len() - 1;

/// Where ETMv3 and PTM differ.
pub trait Dialect: Default {
    fn options(registers: &Etm3Registers) -> Options;

    /// Reads one packet, whose header is not zero.
    fn parse(reader: &mut Reader<'_>, options: &Options) -> Result<Packet, Fault>;

    fn apply(
        &mut self,
        packet: Packet,
        state: &mut State,
        options: &Options,
        at: u64,
        consumer: &mut impl Consumer,
    );

    /// Passes on whatever was held back.
    fn flush(&mut self, _consumer: &mut impl Consumer) {}
}

#[derive(Clone, PartialEq)]
pub struct Decoder<D> {
    options: Options,
    dialect: D,
    state: State,
    /// Whether packet boundaries are known.
    aligned: bool,
    /// `None` while the flow is known.
    wait: Option<Wait>,
    /// The bytes last left unused are all zero: padding, if nothing follows.
    rest_is_zeros: bool,
    has_begun: bool,
}

/// A wait for an I-sync, and what it has cost so far.
#[derive(Clone, PartialEq)]
struct Wait {
    reason: GapReason,
    detail: &'static str,
    start: u64,
    /// Where the lost bytes end. `None` while nothing of value has gone by.
    end: Option<u64>,
    /// The latest time seen, and its position.
    timestamp: Option<(u64, u64)>,
}

enum Token {
    ASync,
    Padding,
    /// Bytes among which no packet boundary is known.
    Unaligned {
        all_zero: bool,
    },
    Bad(&'static str),
    Packet(Packet),
}

impl Wait {
    fn new(reason: GapReason, detail: &'static str, start: u64) -> Self {
        Self {
            reason,
            detail,
            start,
            end: None,
            timestamp: None,
        }
    }

    fn report(self, consumer: &mut impl Consumer) {
        if let Some(end) = self.end {
            let loss = Loss {
                reason: self.reason,
                bytes: Some(end - self.start),
                detail: self.detail,
            };
            consumer.element(Element::Lost(loss), self.start);
        }
        if let Some((time, at)) = self.timestamp {
            consumer.element(Element::Timestamp(time), at);
        }
    }
}

impl<D: Dialect> Decoder<D> {
    pub fn new(registers: &Etm3Registers) -> Self {
        Self::with_options(D::options(registers))
    }

    fn with_options(options: Options) -> Self {
        Self {
            options,
            dialect: D::default(),
            state: State::default(),
            aligned: false,
            wait: Some(Wait::new(
                GapReason::NoSync,
                "before the first synchronisation point",
                0,
            )),
            rest_is_zeros: true,
            has_begun: false,
        }
    }

    /// What `bytes` begin with and its length, or `None` if more are needed to tell.
    fn next_token(&self, bytes: &[u8]) -> Option<(Token, usize)> {
        let header = *bytes.first()?;
        if bytes.starts_with(&A_SYNC) {
            return Some((Token::ASync, A_SYNC.len()));
        }
        if !self.aligned {
            return unaligned_token(bytes);
        }
        if header == 0 {
            return token_of_zeros(bytes);
        }
        let mut reader = Reader::new(bytes);
        match D::parse(&mut reader, &self.options) {
            Ok(packet) => Some((Token::Packet(packet), bytes.len() - reader.remaining())),
            Err(Fault::Bad(detail)) => Some((Token::Bad(detail), 1)),
            Err(Fault::Incomplete) => None,
        }
    }

    fn take(&mut self, token: &Token, at: u64, end: u64, consumer: &mut impl Consumer) {
        match *token {
            Token::ASync => self.aligned = true,
            Token::Padding => {}
            Token::Unaligned { all_zero } => {
                if let Some(wait) = self.wait.as_mut().filter(|w| !all_zero || w.end.is_some()) {
                    wait.end = Some(end);
                }
            }
            Token::Bad(detail) => {
                self.dialect.flush(consumer);
                self.state.forget_time();
                self.aligned = false;
                let wait = self
                    .wait
                    .get_or_insert(Wait::new(GapReason::BadPacket, detail, at));
                (wait.end, wait.timestamp) = (Some(end), None);
            }
            Token::Packet(packet) => self.take_packet(packet, at, end, consumer),
        }
    }

    fn take_packet(&mut self, packet: Packet, at: u64, end: u64, consumer: &mut impl Consumer) {
        if let Some(wait) = self.wait.take_if(|_| matches!(packet.kind, Kind::ISync(_))) {
            wait.report(consumer);
        }
        let Some(wait) = &mut self.wait else {
            return self
                .dialect
                .apply(packet, &mut self.state, &self.options, at, consumer);
        };
        match packet.kind {
            Kind::Atoms { .. } | Kind::Branch(_) | Kind::WaypointUpdate(_) => wait.end = Some(end),
            Kind::Timestamp(bits) => {
                wait.timestamp = self
                    .state
                    .advance_time(bits, &self.options)
                    .map(|time| (time, at));
            }
            _ => {}
        }
    }

    /// See `coresight::Decoder::describe`.
    pub fn describe(&mut self, bytes: &[u8], at: u64, line: &mut dyn FnMut(PacketLine)) -> usize {
        let mut used = 0;
        while let Some((token, len)) = self.next_token(&bytes[used..]) {
            let start = at + used as u64;
            self.take(&token, start, start + len as u64, &mut Discard);
            line(PacketLine {
                at: start,
                len,
                text: self.words(&token),
            });
            used += len;
        }
        used
    }

    fn words(&self, token: &Token) -> String {
        let packet = match token {
            Token::ASync => return "A-sync".into(),
            Token::Padding | Token::Unaligned { all_zero: true } => return "(padding)".into(),
            Token::Unaligned { .. } => return "(not synchronised)".into(),
            Token::Bad(detail) => return format!("(bad: {detail})"),
            Token::Packet(packet) => packet,
        };
        let value = match packet.kind {
            Kind::ISync(_) | Kind::Branch(_) | Kind::WaypointUpdate(_) => {
                self.wait.is_none().then(|| self.state.place())
            }
            Kind::Timestamp(_) => self
                .state
                .time(&self.options)
                .map(|time| format!("{time:#x}")),
            _ => return packet.to_string(),
        };
        format!(
            "{packet}: {}",
            value.as_deref().unwrap_or("high bits unknown")
        )
    }
}

/// All up to the next A-sync, or up to the zeros that may turn out to begin one.
fn unaligned_token(bytes: &[u8]) -> Option<(Token, usize)> {
    let len = memchr::memmem::find(bytes, &A_SYNC).unwrap_or_else(|| {
        bytes.len()
            - bytes
                .iter()
                .rev()
                .take(A_SYNC_ZEROS)
                .take_while(|&&byte| byte == 0)
                .count()
    });
    (len > 0).then(|| {
        (
            Token::Unaligned {
                all_zero: all_zero(&bytes[..len]),
            },
            len,
        )
    })
}

/// Any number of zeros may lead up to an A-sync.
fn token_of_zeros(bytes: &[u8]) -> Option<(Token, usize)> {
    let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
    if zeros > A_SYNC_ZEROS {
        Some((Token::Padding, zeros - A_SYNC_ZEROS))
    } else {
        (zeros < bytes.len()).then_some((Token::Bad("a broken A-sync"), 1))
    }
}

fn all_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

impl<D: Dialect> Protocol for Decoder<D> {
    fn feed(&mut self, bytes: &[u8], at: u64, consumer: &mut impl Consumer) -> usize {
        // After a barrier, a new decoder begins in the middle of a source.
        if let (false, Some(wait)) = (std::mem::replace(&mut self.has_begun, true), &mut self.wait)
        {
            wait.start = at;
        }
        let mut used = 0;
        while let Some((token, len)) = self.next_token(&bytes[used..]) {
            let start = at + used as u64;
            self.take(&token, start, start + len as u64, consumer);
            used += len;
        }
        self.rest_is_zeros = all_zero(&bytes[used..]);
        used
    }

    fn finish(&mut self, unused: usize, at: u64, consumer: &mut impl Consumer) {
        let mut ended = std::mem::replace(self, Self::with_options(self.options));
        ended.dialect.flush(consumer);
        let mut cut_short = unused > 0 && !ended.rest_is_zeros;
        if let Some(mut wait) = ended.wait {
            if wait.end.is_some() {
                wait.end = Some(at + unused as u64);
                cut_short = false;
            }
            wait.report(consumer);
        }
        if cut_short {
            let detail = "the trace ends inside a packet";
            let loss = Loss {
                reason: GapReason::Truncated,
                bytes: Some(unused as u64),
                detail,
            };
            consumer.element(Element::Lost(loss), at);
        }
    }

    fn unreported_since(&self) -> Option<u64> {
        self.wait.as_ref().map(|wait| wait.start)
    }
}

struct Discard;

impl Consumer for Discard {
    fn atoms(&mut self, _: u32, _: u32, _: u64) {}
    fn address(&mut self, _: u64, _: Isa, _: u64) {}
    fn element(&mut self, _: Element, _: u64) {}
}
