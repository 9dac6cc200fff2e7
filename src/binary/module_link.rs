//! Relocates a module's branches as the kernel's loader does.

use std::collections::HashMap;

use object::elf;

use super::code::{Code, Region};
use super::elf::Relocation;
use super::file;
use super::module_layout::PlacedModule;
use super::module_veneers::Veneers;
use super::patch_sites::NOP;

/// Where a branch keeps its displacement, which counts words.
#[derive(Clone, Copy)]
struct Field {
    low_bit: u32,
    width: u32,
}

/// The module's code, with a hole at each branch whose target is not known.
pub fn link(placed: &PlacedModule<'_>, veneers: &Veneers) -> Code {
    let sections = &placed.module.sections;
    let copy = |&index: &usize| (index, placed.module.contents(&sections[index]).to_vec());
    let mut copies: HashMap<_, _> = placed.layout.keys().map(copy).collect();
    let mut holes = Vec::new();
    for table in sections {
        let Some(code) = copies.get_mut(&table.info) else {
            continue;
        };
        for relocation in placed
            .module
            .relocations(table)
            .iter()
            .filter(|r| is_branch(r.kind))
        {
            let Some(opcode) = file::u32_at(code, relocation.offset) else {
                continue;
            };
            let offset = placed.layout[&table.info].saturating_add(relocation.offset);
            let veneer = veneers.get(&(table.info, relocation.offset));
            let veneer = veneer.map(|veneer| placed.start.wrapping_add(veneer.offset));
            match relocate(
                placed,
                opcode,
                relocation,
                placed.start.wrapping_add(offset),
                veneer,
            ) {
                Some(opcode) => {
                    code[relocation.offset as usize..][..4].copy_from_slice(&opcode.to_le_bytes())
                }
                None => holes.push(offset),
            }
        }
    }
    let regions = placed.layout.iter().map(|(index, &offset)| Region {
        offset,
        address: sections[*index].address,
        bytes: copies.remove(index).unwrap_or_default().into(),
    });
    // Veneers are not in the file, and so keep their run-time addresses.
    let distinct: HashMap<_, _> = veneers.values().map(|it| (it.offset, it)).collect();
    let veneers = distinct.into_iter().map(|(offset, veneer)| Region {
        offset,
        address: placed.start.wrapping_add(offset),
        bytes: veneer.code(placed.start).into(),
    });
    Code::new(regions.chain(veneers)).with_holes(holes)
}

/// `None` if the target is unknown, or out of reach with no known `veneer`.
fn relocate(
    placed: &PlacedModule<'_>,
    opcode: u32,
    relocation: &Relocation,
    place: u64,
    veneer: Option<u64>,
) -> Option<u32> {
    let symbol = placed.symbols.get(relocation.symbol)?;
    if symbol.name() == b"_mcount" && placed.module.section("__mcount_loc").is_some() {
        // ftrace turns these calls off as it loads the module.
        return Some(NOP);
    }
    let Field { low_bit, width } = field(relocation.kind)?;
    let mask = ((1 << width) - 1) << low_bit;
    let in_place = || i64::from((opcode << (32 - width - low_bit)) as i32 >> (32 - width)) * 4;
    let target = placed
        .address_of(symbol)?
        .wrapping_add_signed(relocation.addend.unwrap_or_else(in_place));
    let bytes = veneer.unwrap_or(target).wrapping_sub(place) as i64;
    let reach = 1i64 << (width + 1);
    let fits = bytes % 4 == 0 && (-reach..reach).contains(&bytes);
    fits.then_some((opcode & !mask) | (((bytes >> 2) as u32) << low_bit & mask))
}

fn field(kind: elf::RelocationType) -> Option<Field> {
    let (low_bit, width) = match kind {
        elf::R_AARCH64_JUMP26 | elf::R_AARCH64_CALL26 => (0, 26),
        elf::R_AARCH64_CONDBR19 => (5, 19),
        elf::R_AARCH64_TSTBR14 => (5, 14),
        elf::R_ARM_PC24 | elf::R_ARM_CALL | elf::R_ARM_JUMP24 => (0, 24),
        _ => return None,
    };
    Some(Field { low_bit, width })
}

fn is_branch(kind: elf::RelocationType) -> bool {
    let thumb = [
        elf::R_ARM_THM_PC22,
        elf::R_ARM_THM_JUMP24,
        elf::R_ARM_THM_JUMP19,
    ];
    field(kind).is_some() || thumb.contains(&kind)
}
