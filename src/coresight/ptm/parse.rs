//! The layout of PTM packets.

use crate::coresight::aarch32::{
    AddressBytes, Branch, Fault, ISync, InstructionSet, Kind, Options, Packet, Reader, SyncReason,
    flag,
};

const I_SYNC: u8 = 0x08;
const WAYPOINT_UPDATE: u8 = 0x72;
const IS_BRANCH: u32 = 0;
const IS_ATOM: u32 = 7;

pub fn packet(reader: &mut Reader<'_>, options: &Options) -> Result<Packet, Fault> {
    let header = reader.byte()?;
    let kind = match header {
        _ if flag(header, IS_BRANCH) => Kind::Branch(branch(reader, header, options)?),
        _ if flag(header, IS_ATOM) => return atoms(reader, header, options),
        I_SYNC => return i_sync(reader, options),
        WAYPOINT_UPDATE => Kind::WaypointUpdate(waypoint_update(reader, options)?),
        _ => reader.shared_packet(header, options)?,
    };
    let cycles = match kind {
        Kind::Branch(_) | Kind::Timestamp(_) => trailing_cycle_count(reader, options)?,
        _ => None,
    };
    Ok(Packet { kind, cycles })
}

fn atoms(reader: &mut Reader<'_>, header: u8, options: &Options) -> Result<Packet, Fault> {
    // A zero is E, and the newest atom is in bit 1.
    let newest_first = u32::from(!header >> 1);
    if options.cycle_accurate {
        let kind = Kind::Atoms {
            outcomes: newest_first & 1,
            count: 1,
        };
        return Ok(Packet {
            kind,
            cycles: Some(cycle_count(reader, header)?),
        });
    }
    // The highest one below the header's top bit marks where the atoms begin.
    let count = ((header >> 1) & 0x3f).max(0b10).ilog2();
    let outcomes = newest_first.reverse_bits() >> (u32::BITS - count);
    Ok(Kind::Atoms { outcomes, count }.into())
}

fn branch(reader: &mut Reader<'_>, header: u8, options: &Options) -> Result<Branch, Fault> {
    let address = reader.address(header, options.branch_encoding)?;
    let mut branch = address.branch()?;
    if address.information_follows() {
        reader.exception_information(&mut branch, 2)?;
        // PTM traces an instruction only once it has completed.
        if let Some(info) = &mut branch.exception {
            info.cancels = false;
        }
    }
    Ok(branch)
}

fn waypoint_update(reader: &mut Reader<'_>, options: &Options) -> Result<Branch, Fault> {
    let first = reader.byte()?;
    let address = reader.address(first, options.branch_encoding)?;
    let mut update = address.branch()?;
    if matches!(address, AddressBytes::Full { .. }) && address.information_follows() {
        reader.waypoint_information(&mut update)?;
    }
    Ok(update)
}

fn i_sync(reader: &mut Reader<'_>, options: &Options) -> Result<Packet, Fault> {
    const HYP: u32 = 1;
    const ALT_ISA: u32 = 2;

    let address = reader.little_endian(4)?;
    let information = reader.byte()?;
    let reason = SyncReason::from_information_byte(information);
    let cycles = match reason {
        SyncReason::Periodic => None,
        _ => trailing_cycle_count(reader, options)?,
    };
    let sync = ISync {
        reason,
        address: address & !1,
        set: if address & 1 == 1 {
            InstructionSet::Thumb
        } else {
            InstructionSet::Arm
        },
        alt_isa: flag(information, ALT_ISA),
        hyp: options.has_hyp_mode && flag(information, HYP),
        context_id: reader.context_id(options)?,
        current: None,
    };
    Ok(Packet {
        kind: Kind::ISync(sync),
        cycles,
    })
}

fn trailing_cycle_count(reader: &mut Reader<'_>, options: &Options) -> Result<Option<u32>, Fault> {
    if !options.cycle_accurate {
        return Ok(None);
    }
    let first = reader.byte()?;
    cycle_count(reader, first).map(Some)
}

/// The first byte, which may be an atom's header too, has four bits of the count.
fn cycle_count(reader: &mut Reader<'_>, first: u8) -> Result<u32, Fault> {
    const CONTINUES: u32 = 6;
    let high = if flag(first, CONTINUES) {
        reader.continued(28)?.value as u32
    } else {
        0
    };
    Ok((high << 4) | u32::from((first >> 2) & 0xf))
}
