//! The layout of ETMv3 packets. Those of data trace count as reserved.

use crate::coresight::Exception;
use crate::coresight::aarch32::{
    AddressBytes, Branch, ExceptionInfo, Fault, ISync, InstructionSet, Kind, Options, Packet,
    Reader, SyncReason, flag,
};

const CYCLE_COUNT: u8 = 0x04;
const I_SYNC: u8 = 0x08;
const I_SYNC_WITH_CYCLE_COUNT: u8 = 0x70;
const EXCEPTION_ENTRY: u8 = 0x7e;
const IS_BRANCH: u32 = 0;
const IS_P_HEADER: u32 = 7;
const RESERVED_P_HEADER: Fault = Fault::Bad("a reserved P-header");

pub fn packet(reader: &mut Reader<'_>, options: &Options) -> Result<Packet, Fault> {
    let header = reader.byte()?;
    Ok(match header {
        _ if flag(header, IS_BRANCH) => Kind::Branch(branch(reader, header, options)?).into(),
        _ if flag(header, IS_P_HEADER) && options.cycle_accurate => {
            cycle_accurate_p_header(header, options)?
        }
        _ if flag(header, IS_P_HEADER) => p_header(header)?.into(),
        CYCLE_COUNT => Packet {
            cycles: cycle_count(reader)?,
            kind: Kind::CycleCount,
        },
        I_SYNC => i_sync(reader, options)?.into(),
        I_SYNC_WITH_CYCLE_COUNT => {
            let cycles = cycle_count(reader)?;
            Packet {
                cycles,
                kind: i_sync(reader, options)?,
            }
        }
        EXCEPTION_ENTRY => Kind::ExceptionEntry.into(),
        _ => reader.shared_packet(header, options)?.into(),
    })
}

fn p_header(header: u8) -> Result<Kind, Fault> {
    match header {
        // 1NEEEE00
        _ if header & 0b11 == 0 => Ok(run_of_atoms((header >> 2) & 0xf, flag(header, 6))),
        // 1000FF10
        _ if header & 0b1111_0011 == 0b1000_0010 => Ok(pair_of_atoms(header)),
        _ => Err(RESERVED_P_HEADER),
    }
}

/// Each W in the layouts is a cycle.
fn cycle_accurate_p_header(header: u8, options: &Options) -> Result<Packet, Fault> {
    let field = (header >> 2) & 7;
    let extra = flag(header, 6);
    let (kind, cycles) = match header {
        // W, in ETMv3.0 alone
        0b1000_0000 if options.minor_version == 0 => (Kind::CycleCount, 1),
        0b1000_0000 => return Err(RESERVED_P_HEADER),
        // 1N0EEE00: some WE, perhaps a WN
        _ if header & 0b0010_0011 == 0 => (run_of_atoms(field, extra), field + u8::from(extra)),
        // 1E1WWW00: at least one W, perhaps an E
        _ if header & 0b11 == 0 => (run_of_atoms(extra.into(), false), field + 1),
        // 1000FF10: W and two atoms
        _ if header & 0b1111_0011 == 0b1000_0010 => (pair_of_atoms(header), 1),
        // 10010F10: an atom in the same cycle as the last
        _ if header & 0b1111_1011 == 0b1001_0010 => {
            return Ok(Kind::Atoms {
                outcomes: u32::from(!flag(header, 2)),
                count: 1,
            }
            .into());
        }
        _ => return Err(RESERVED_P_HEADER),
    };
    Ok(Packet {
        kind,
        cycles: Some(cycles.into()),
    })
}

fn run_of_atoms(passed: u8, then_one_failed: bool) -> Kind {
    match u32::from(passed) + u32::from(then_one_failed) {
        0 => Kind::CycleCount,
        count => Kind::Atoms {
            outcomes: (1 << passed) - 1,
            count,
        },
    }
}

/// The older is in bit 3, and a one is N.
fn pair_of_atoms(header: u8) -> Kind {
    let passed = |index| u32::from(!flag(header, index));
    Kind::Atoms {
        outcomes: passed(3) | (passed(2) << 1),
        count: 2,
    }
}

/// Zero says that the counter overflowed.
fn cycle_count(reader: &mut Reader<'_>) -> Result<Option<u32>, Fault> {
    Ok(Some(reader.continued(u32::BITS)?.value as u32).filter(|&cycles| cycles > 0))
}

fn branch(reader: &mut Reader<'_>, header: u8, options: &Options) -> Result<Branch, Fault> {
    const IS_EXCEPTION: u32 = 7;
    const CANCEL: u32 = 6;

    let address = reader.address(header, options.branch_encoding)?;
    // The deprecated form, 1CEEEAAA, has an exception into A32 code in the fifth byte.
    if let AddressBytes::Full { low, fifth } = address
        && flag(fifth, IS_EXCEPTION)
    {
        let exception = deprecated_exception((fifth >> 3) & 7, low.value);
        let exception = Some(ExceptionInfo {
            exception,
            cancels: flag(fifth, CANCEL),
        });
        return Ok(Branch {
            exception,
            ..Branch::full(low, fifth, InstructionSet::Arm)
        });
    }
    let mut branch = address.branch()?;
    if address.information_follows() {
        reader.exception_information(&mut branch, 3)?;
    }
    Ok(branch)
}

/// Number 0 leaves it to the handler's place in the table of eight vectors to say which.
fn deprecated_exception(number: u8, word_address: u64) -> Exception {
    match (number, word_address % 8) {
        (0, 0) => Exception::Reset,
        (0, 1) => Exception::Undefined,
        (0, 2) => Exception::Svc,
        (0, 3) => Exception::InstructionFault,
        (0, 4) => Exception::DataFault,
        (1, _) => Exception::Irq,
        (4, _) => Exception::Jazelle,
        (5, _) => Exception::Fiq,
        (6, _) => Exception::SystemError,
        (7, _) => Exception::DebugHalt,
        _ => Exception::Other,
    }
}

fn i_sync(reader: &mut Reader<'_>, options: &Options) -> Result<Kind, Fault> {
    const HYP: u32 = 1;
    const ALT_ISA: u32 = 2;
    const JAZELLE: u32 = 4;
    const LOAD_OR_STORE_IN_PROGRESS: u32 = 7;

    let context_id = reader.context_id(options)?;
    let information = reader.byte()?;
    let (address, set) = match reader.little_endian(4)? {
        address if flag(information, JAZELLE) => (address, InstructionSet::Jazelle),
        address if address & 1 == 1 => (address & !1, InstructionSet::Thumb),
        address => (address, InstructionSet::Arm),
    };
    let current = if flag(information, LOAD_OR_STORE_IN_PROGRESS) {
        let first = reader.byte()?;
        Some(reader.address(first, options.branch_encoding)?.branch()?)
    } else {
        None
    };
    Ok(Kind::ISync(ISync {
        reason: SyncReason::from_information_byte(information),
        address,
        set,
        alt_isa: options.minor_version >= 3 && flag(information, ALT_ISA),
        hyp: options.has_hyp_mode && flag(information, HYP),
        context_id,
        current,
    }))
}
