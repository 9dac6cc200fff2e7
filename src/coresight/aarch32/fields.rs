//! Reads the fields and packets that both protocols lay out alike.

use super::packet::LowBits;
use super::{Branch, BranchEncoding, ExceptionInfo, InstructionSet, Kind, Options};
use crate::coresight::Exception;

const CONTINUES: u32 = 7;
/// In the last byte of an address: more bytes describe an exception or a change of state.
const INFORMATION_FOLLOWS: u32 = 6;
const ALT_ISA: u32 = 6;

mod header {
    pub const TRIGGER: u8 = 0x0c;
    pub const VMID: u8 = 0x3c;
    pub const TIMESTAMP: u8 = 0x42;
    pub const TIMESTAMP_AFTER_CLOCK_CHANGE: u8 = 0x46;
    pub const IGNORE: u8 = 0x66;
    pub const CONTEXT_ID: u8 = 0x6e;
    pub const EXCEPTION_RETURN: u8 = 0x76;
}

pub fn flag(byte: u8, index: u32) -> bool {
    (byte >> index) & 1 == 1
}

/// Why no packet could be read.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The rest of it has not arrived.
    Incomplete,
    Bad(&'static str),
}

pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn byte(&mut self) -> Result<u8, Fault> {
        self.rest
            .split_off_first()
            .copied()
            .ok_or(Fault::Incomplete)
    }

    pub fn little_endian(&mut self, bytes: u32) -> Result<u32, Fault> {
        (0..bytes).try_fold(0, |value, i| {
            Ok(value | (u32::from(self.byte()?) << (8 * i)))
        })
    }

    pub fn context_id(&mut self, options: &Options) -> Result<Option<u32>, Fault> {
        let bytes = options.context_id_bytes;
        (bytes > 0).then(|| self.little_endian(bytes)).transpose()
    }

    /// Seven bits a byte, lowest first. The byte that reaches `width` has no continuation bit.
    pub fn continued(&mut self, width: u32) -> Result<LowBits, Fault> {
        let mut bits = LowBits::default();
        loop {
            let byte = self.byte()?;
            let missing = width - bits.width;
            bits.push(byte, if missing <= u8::BITS { missing } else { 7 });
            if bits.width == width || !flag(byte, CONTINUES) {
                return Ok(bits);
            }
        }
    }

    /// A packet whose header means the same in both protocols.
    pub fn shared_packet(&mut self, header: u8, options: &Options) -> Result<Kind, Fault> {
        Ok(match header {
            header::TRIGGER => Kind::Trigger,
            header::VMID => Kind::Vmid(self.byte()?),
            header::TIMESTAMP | header::TIMESTAMP_AFTER_CLOCK_CHANGE => {
                Kind::Timestamp(self.continued(options.timestamp_bits)?)
            }
            header::IGNORE => Kind::Ignore,
            header::CONTEXT_ID => Kind::ContextId(
                self.context_id(options)?
                    .ok_or(Fault::Bad("a context ID, though none is traced"))?,
            ),
            header::EXCEPTION_RETURN => Kind::ExceptionReturn,
            _ => return Err(Fault::Bad("a reserved packet header")),
        })
    }

    /// Reads up to four address bytes, `first` included, and the fifth if there is one.
    pub fn address(&mut self, first: u8, encoding: BranchEncoding) -> Result<AddressBytes, Fault> {
        let mut low = LowBits::default();
        low.push(first >> 1, 6);
        if !flag(first, CONTINUES) {
            return Ok(AddressBytes::Short {
                low,
                information_follows: false,
            });
        }
        for _ in 0..3 {
            let byte = self.byte()?;
            let last = !flag(byte, CONTINUES);
            let has_flag = last && encoding == BranchEncoding::Alternative;
            low.push(byte, if has_flag { 6 } else { 7 });
            if last {
                let information_follows = has_flag && flag(byte, INFORMATION_FOLLOWS);
                return Ok(AddressBytes::Short {
                    low,
                    information_follows,
                });
            }
        }
        Ok(AddressBytes::Full {
            low,
            fifth: self.byte()?,
        })
    }

    /// Completes `branch` from the exception information bytes. Only ETMv3 has a third.
    pub fn exception_information(
        &mut self,
        branch: &mut Branch,
        max_bytes: u32,
    ) -> Result<(), Fault> {
        const CANCEL: u32 = 5;
        const HYP: u32 = 5;
        const IS_RESUME_BYTE: u32 = 6;

        let first = self.byte()?;
        let mut number = u16::from((first >> 1) & 0xf);
        branch.alt_isa = Some(flag(first, ALT_ISA));
        if flag(first, CONTINUES) {
            let second = self.byte()?;
            // The resume byte, which matters only to M-profile, may come second or third.
            let may_resume = max_bytes > 2;
            if !(may_resume && flag(second, IS_RESUME_BYTE)) {
                number |= u16::from(second & 0x1f) << 4;
                branch.hyp = Some(flag(second, HYP));
                if may_resume && flag(second, CONTINUES) {
                    self.byte()?;
                }
            }
        }
        let cancels = flag(first, CANCEL);
        branch.exception = exception(number).map(|exception| ExceptionInfo { exception, cancels });
        Ok(())
    }

    /// Completes a waypoint update from its one information byte.
    pub fn waypoint_information(&mut self, branch: &mut Branch) -> Result<(), Fault> {
        branch.alt_isa = Some(flag(self.byte()?, ALT_ISA));
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum AddressBytes {
    Short {
        low: LowBits,
        information_follows: bool,
    },
    /// The fifth byte has the instruction set and the top of the address.
    Full { low: LowBits, fifth: u8 },
}

impl AddressBytes {
    pub fn information_follows(self) -> bool {
        match self {
            Self::Short {
                information_follows,
                ..
            } => information_follows,
            Self::Full { fifth, .. } => flag(fifth, INFORMATION_FOLLOWS),
        }
    }

    pub fn branch(self) -> Result<Branch, Fault> {
        match self {
            Self::Short { low, .. } => Ok(Branch {
                address: low,
                ..Branch::default()
            }),
            Self::Full { low, fifth } => {
                let set = match fifth & 0x3f {
                    0b00_1000..=0b00_1111 => InstructionSet::Arm,
                    0b01_0000..=0b01_1111 => InstructionSet::Thumb,
                    0b10_0000.. => InstructionSet::Jazelle,
                    _ => return Err(Fault::Bad("an address in no instruction set")),
                };
                Ok(Branch::full(low, fifth, set))
            }
        }
    }
}

impl Branch {
    pub fn full(mut address: LowBits, fifth: u8, set: InstructionSet) -> Self {
        address.push(fifth, u32::BITS - set.alignment_bits() - address.width);
        Self {
            address,
            set: Some(set),
            ..Self::default()
        }
    }
}

/// The numbers of A-profile and R-profile cores.
fn exception(number: u16) -> Option<Exception> {
    Some(match number {
        // The bytes only report a change of security state, mode or instruction set.
        0 => return None,
        1 => Exception::DebugHalt,
        2 => Exception::Smc,
        3 => Exception::Hyp,
        4 => Exception::SystemError,
        5 => Exception::Jazelle,
        8 => Exception::Reset,
        9 => Exception::Undefined,
        10 => Exception::Svc,
        11 => Exception::InstructionFault,
        12 => Exception::DataFault,
        14 => Exception::Irq,
        15 => Exception::Fiq,
        _ => Exception::Other,
    })
}
