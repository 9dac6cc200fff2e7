//! Bytes to packets. Addresses and timestamps are sent as changes, so the parser has a memory.
//! A Trace Info packet clears that. The formats are those of Arm IHI 0064's instruction trace packets.

use super::address::{History, Layout, form};
use super::packet::{Address, Atoms, FullContext, Packet};
use crate::coresight::config::bit;
use crate::coresight::{Context, Etm4Registers};

pub const A_SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];

pub mod header {
    pub const EXTENSION: u8 = 0x00;
    pub const TRACE_INFO: u8 = 0x01;
    pub const TIMESTAMP: u8 = 0x02;
    pub const TIMESTAMP_WITH_CYCLES: u8 = 0x03;
    pub const TRACE_ON: u8 = 0x04;
    pub const EXCEPTION: u8 = 0x06;
    pub const EXCEPTION_RETURN: u8 = 0x07;
    pub const INSTRUMENTATION: u8 = 0x09;
    pub const TRANSACTION_START: u8 = 0x0a;
    pub const TRANSACTION_COMMIT: u8 = 0x0b;
    pub const FIRST_CYCLE_COUNT: u8 = 0x0c;
    pub const LAST_CYCLE_COUNT: u8 = 0x1f;
    pub const COMMIT: u8 = 0x2d;
    pub const CANCEL: u8 = 0x2e;
    pub const CANCEL_AND_MISPREDICT: u8 = 0x2f;
    pub const IGNORE: u8 = 0x70;
    pub const SAME_CONTEXT: u8 = 0x80;
    pub const CONTEXT: u8 = 0x81;
    pub const TIMESTAMP_MARKER: u8 = 0x88;
    /// The low half of these headers is an address form.
    pub const ADDRESSES: u8 = 0x90;
    pub const FIRST_ATOMS: u8 = 0xc0;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The bytes end inside the packet.
    Incomplete,
    Bad(&'static str),
}

const RESERVED: Fault = Fault::Bad("a reserved packet header");

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Fault::Incomplete)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, Fault> {
        self.bytes().map(|[byte]| byte)
    }

    fn little_endian(&mut self, bytes: u32) -> Result<u32, Fault> {
        (0..bytes).try_fold(0, |value, i| Ok(value | u32::from(self.byte()?) << (8 * i)))
    }

    /// Seven bits a byte, for as long as bit 7 says that another follows.
    fn continued(&mut self) -> Result<u32, Fault> {
        let mut value = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Fault::Bad("a count of more than 32 bits"))
    }
}

#[derive(Clone, PartialEq)]
pub struct Parser {
    ete: bool,
    vmid_bytes: u32,
    context_id_bytes: u32,
    cycle_counts_commit: bool,
    has_q_elements: bool,
    most_uncommitted: u32,
    pub memory: Memory,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Memory {
    pub addresses: History,
    pub ticks: u64,
    cycle_threshold: u32,
    pub aarch32: bool,
}

impl Memory {
    /// Takes a timestamp's value, and says how many bytes of `payload` it had.
    #[inline(always)]
    pub fn read_ticks(&mut self, payload: &[u8]) -> Result<usize, Fault> {
        let (mut ticks, mut bytes) = (self.ticks, Cursor(payload));
        for shift in (0..9).map(|index| 7 * index) {
            let byte = u64::from(bytes.byte()?);
            // The ninth byte can have no successor, so all its bits count.
            let mask = if shift == 56 { 0xff } else { 0x7f };
            ticks = ticks & !(mask << shift) | (byte & mask) << shift;
            if byte < 0x80 {
                break;
            }
        }
        self.ticks = ticks;
        Ok(payload.len() - bytes.0.len())
    }
}

impl Parser {
    pub fn new(registers: &Etm4Registers, ete: bool) -> Self {
        const TRCIDR0_CYCLE_COUNTS: u32 = 7;
        const TRCIDR0_COMMITS_APART: u32 = 29;
        let size = |shift: u32| Some(registers.trcidr2 >> shift & 0x1f).filter(|&n| n <= 4);
        let idr0 = registers.trcidr0;
        Self {
            ete,
            vmid_bytes: size(10).unwrap_or(0),
            context_id_bytes: size(5).unwrap_or(0),
            cycle_counts_commit: !(bit(idr0, TRCIDR0_COMMITS_APART)
                && bit(idr0, TRCIDR0_CYCLE_COUNTS)),
            has_q_elements: idr0 >> 15 & 3 != 0,
            most_uncommitted: registers.trcidr8,
            memory: Memory::default(),
        }
    }

    /// The packet at the start of `bytes`, and its length.
    pub fn packet(&mut self, bytes: &[u8]) -> Result<(Packet, usize), Fault> {
        let before = self.memory;
        let mut cursor = Cursor(bytes);
        let packet = self.parse(&mut cursor);
        // An incomplete packet comes again, and must then find the same memory.
        let packet = packet.inspect_err(|_| self.memory = before)?;
        Ok((packet, bytes.len() - cursor.0.len()))
    }

    fn parse(&mut self, bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let header = bytes.byte()?;
        let low = header & 0xf;
        Ok(match header {
            header::FIRST_ATOMS.. => Packet::Atoms(Atoms::OF_HEADER[usize::from(header)]),
            header::EXTENSION => extension(bytes)?,
            header::TRACE_INFO => self.trace_info(bytes)?,
            header::TIMESTAMP | header::TIMESTAMP_WITH_CYCLES => self.timestamp(header, bytes)?,
            header::TRACE_ON => Packet::TraceOn,
            header::EXCEPTION => exception(bytes)?,
            header::EXCEPTION_RETURN if !self.ete => Packet::ExceptionReturn,
            header::INSTRUMENTATION if self.ete => {
                let [_el, value @ ..] = bytes.bytes::<9>()?;
                Packet::Instrumentation(u64::from_le_bytes(value))
            }
            header::TRANSACTION_START if self.ete => Packet::TransactionStart,
            header::TRANSACTION_COMMIT if self.ete => Packet::TransactionCommit,
            header::FIRST_CYCLE_COUNT..=header::LAST_CYCLE_COUNT => {
                self.cycle_count(header, bytes)?
            }
            header::COMMIT => Packet::Commit(bytes.continued()?),
            header::CANCEL | header::CANCEL_AND_MISPREDICT => Packet::Correction {
                atoms: Atoms::default(),
                cancel: bytes.continued()?,
                mispredict: header == header::CANCEL_AND_MISPREDICT,
            },
            0x30..=0x3f => short_correction(low),
            0x20..=0x2c => return Err(Fault::Bad("a data trace marker")),
            0x40..=0x6f => return Err(Fault::Bad("a conditional-instruction packet")),
            header::IGNORE => Packet::Ignore,
            0x71..=0x7f => Packet::Event(low),
            header::SAME_CONTEXT => Packet::Context(None),
            header::CONTEXT => Packet::Context(Some(self.context(bytes)?)),
            0x82 | 0x83 | 0x85 | 0x86 => self.address_with_context(low | 8, bytes)?,
            header::TIMESTAMP_MARKER => Packet::TimestampMarker,
            0x90..=0x9f => Packet::Address(self.address(low, bytes)?),
            0xa0..=0xaf if self.has_q_elements => self.q_element(low, bytes)?,
            0xb0..=0xb2 if self.ete => Packet::SourceAddress(self.address(low, bytes)?),
            0xb4..=0xb9 if self.ete => {
                use form::*;
                let forms = [SHORT, SHORT_T32, LONG_32, LONG_32_T32, LONG_64, LONG_64_T32];
                Packet::SourceAddress(self.address(forms[usize::from(low - 4)], bytes)?)
            }
            _ => return Err(RESERVED),
        })
    }

    fn address(&mut self, form: u8, bytes: &mut Cursor<'_>) -> Result<Address, Fault> {
        let mut payload = [0; 8];
        let at_hand = bytes.0.len().min(payload.len());
        payload[..at_hand].copy_from_slice(&bytes.0[..at_hand]);
        let layout = Layout::of(self.memory.aarch32, form, payload[0]).ok_or(RESERVED)?;
        bytes.0 = (bytes.0.get(layout.bytes.into()..)).ok_or(Fault::Incomplete)?;
        Ok((self.memory.addresses).read(layout, u64::from_le_bytes(payload)))
    }

    fn address_with_context(&mut self, form: u8, bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
        self.address(form, bytes)?;
        let context = self.context(bytes)?;
        if !context.aarch64 {
            self.memory.addresses.narrow_newest_to_32_bits();
        }
        Ok(Packet::AddressWithContext(
            self.memory.addresses.newest(),
            context,
        ))
    }

    fn context(&mut self, bytes: &mut Cursor<'_>) -> Result<FullContext, Fault> {
        const REALM_OR_ROOT: u32 = 3;
        const AARCH64: u32 = 4;
        const NON_SECURE: u32 = 5;
        const HAS_VMID: u32 = 6;
        const HAS_CONTEXT_ID: u32 = 7;
        let info = u32::from(bytes.byte()?);
        let mut field = |present, size| {
            (bit(info, present) && size > 0)
                .then(|| bytes.little_endian(size))
                .transpose()
        };
        let vmid = field(HAS_VMID, self.vmid_bytes)?;
        let context_id = field(HAS_CONTEXT_ID, self.context_id_bytes)?;
        let aarch64 = bit(info, AARCH64);
        self.memory.aarch32 = !aarch64;
        let el = Some(info as u8 & 3);
        Ok(FullContext {
            context: Context {
                el,
                context_id,
                vmid,
                is_secure: !bit(info, NON_SECURE) || self.ete && bit(info, REALM_OR_ROOT),
            },
            aarch64,
        })
    }

    fn trace_info(&mut self, bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let present = bytes.continued()?;
        let mut sections = [0; 5];
        for (index, section) in (0..).zip(&mut sections) {
            if bit(present, index) {
                *section = bytes.continued()?;
            }
        }
        let [_options, _key, uncommitted, cycle_threshold, _window] = sections;
        self.memory = Memory {
            cycle_threshold,
            aarch32: self.memory.aarch32,
            ..Memory::default()
        };
        Ok(Packet::TraceInfo { uncommitted })
    }

    fn timestamp(&mut self, header: u8, bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let len = self.memory.read_ticks(bytes.0)?;
        bytes.0 = &bytes.0[len..];
        let cycles = (header == header::TIMESTAMP_WITH_CYCLES).then(|| bytes.continued());
        Ok(Packet::Timestamp {
            ticks: self.memory.ticks,
            cycles: cycles.transpose()?,
        })
    }

    fn cycle_count(&self, header: u8, bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let header = u32::from(header);
        let (commit, above_threshold) = match header {
            0x10.. => ((header >> 2 & 3) + 1, Some(header & 3)),
            0x0e.. => {
                let commit = if self.cycle_counts_commit {
                    bytes.continued()?
                } else {
                    0
                };
                (
                    commit,
                    (!bit(header, 0)).then(|| bytes.continued()).transpose()?,
                )
            }
            _ => {
                let payload = u32::from(bytes.byte()?);
                let commit = match bit(header, 0) {
                    true => self
                        .most_uncommitted
                        .saturating_add(payload >> 4)
                        .saturating_sub(15),
                    false => (payload >> 4) + 1,
                };
                (commit, Some(payload & 0xf))
            }
        };
        Ok(Packet::CycleCount {
            cycles: above_threshold.map(|n| n.saturating_add(self.memory.cycle_threshold)),
            commit: if self.cycle_counts_commit { commit } else { 0 },
        })
    }

    fn q_element(&mut self, form: u8, bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
        const COUNT_ONLY: u8 = 0xc;
        const NOTHING: u8 = 0xf;
        let next = match form {
            COUNT_ONLY | NOTHING => None,
            form::LONG_64 | form::LONG_64_T32 => return Err(RESERVED),
            _ => Some(self.address(form, bytes)?),
        };
        let instructions = (form != NOTHING).then(|| bytes.continued()).transpose()?;
        Ok(Packet::Q { instructions, next })
    }
}

fn extension(bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
    const DISCARD: u8 = 3;
    const OVERFLOW: u8 = 5;
    match bytes.byte()? {
        DISCARD => Ok(Packet::Discard),
        OVERFLOW => Ok(Packet::Overflow),
        0 if bytes.bytes::<10>()? == A_SYNC[2..] => Ok(Packet::Async),
        _ => Err(Fault::Bad("a broken extension packet")),
    }
}

fn exception(bytes: &mut Cursor<'_>) -> Result<Packet, Fault> {
    const AFTER_BRANCH: u32 = 6;
    const CONTINUES: u32 = 7;
    let first = u32::from(bytes.byte()?);
    let high = if bit(first, CONTINUES) {
        bytes.byte()? & 0x1f
    } else {
        0
    };
    Ok(Packet::Exception {
        number: u16::from(high) << 5 | (first >> 1 & 0x1f) as u16,
        after_branch: bit(first, AFTER_BRANCH) && !bit(first, 0),
    })
}

fn short_correction(low: u8) -> Packet {
    let (letters, cancel) = match low {
        0..8 => (["", "E", "EE", "N"][usize::from(low & 3)], low >> 2),
        _ => (["", "E"][usize::from(low & 1)], (low >> 1 & 3) + 2),
    };
    Packet::Correction {
        atoms: Atoms::spelled(letters.as_bytes()),
        cancel: cancel.into(),
        mispredict: true,
    }
}
