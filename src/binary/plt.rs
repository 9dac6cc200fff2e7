//! Names PLT entries by reading which GOT slot each one jumps through.
//!
//! Their size and order differ between linkers and with BTI and PAC, so neither is assumed.

use std::collections::HashMap;

use object::elf::{self, SHT_DYNSYM};

use super::elf::{Elf, Relocation};
use super::file::u32_at;
use super::function_entry::FunctionEntry;

/// The start of an entry, and its GOT slot if it stands for a function.
type Stub = (u64, Option<u64>);

/// `symbols` gives the names of indirect functions.
pub fn entries(elf: &Elf, symbols: &[FunctionEntry]) -> Vec<FunctionEntry> {
    let mut stubs = Vec::new();
    let sections = [".plt", ".iplt"]
        .into_iter()
        .filter_map(|name| elf.section(name));
    for section in sections.filter(|_| !elf.is_relocatable) {
        let code = elf.contents(section);
        let Some(end) = section.address.checked_add(code.len() as u64) else {
            continue;
        };
        let words: Vec<u32> = (0..code.len() as u64)
            .step_by(4)
            .filter_map(|at| u32_at(code, at))
            .collect();
        let read = if elf.is_64 { a64::stub } else { a32::stub };
        let found = (0..words.len()).filter_map(|index| read(&words, index, section.address));
        // What precedes the first entry is the header, which calls the dynamic linker.
        let starts: Vec<Stub> = [(section.address, None)].into_iter().chain(found).collect();
        let ends = starts.iter().skip(1).map(|stub| stub.0).chain([end]);
        let ranges = starts
            .iter()
            .zip(ends)
            .map(|(&(start, slot), end)| (start..end, slot));
        stubs.extend(ranges.filter(|(range, _)| !range.is_empty()));
    }
    let names = names(elf, symbols, stubs.iter().filter_map(|stub| stub.1));
    let convert = |(range, slot): (_, Option<u64>)| {
        let name = slot
            .and_then(|slot| *names.get(&slot)?)
            .filter(|name| !name.is_empty());
        let name = name
            .map(|name| [name, b"@plt"].concat())
            .unwrap_or_default();
        FunctionEntry {
            name: name.into(),
            is_plt: true,
            ..FunctionEntry::unnamed(range)
        }
    };
    stubs.into_iter().map(convert).collect()
}

/// The function that the dynamic linker puts in each slot.
fn names<'a>(
    elf: &'a Elf,
    symbols: &'a [FunctionEntry],
    slots: impl Iterator<Item = u64>,
) -> HashMap<u64, Option<&'a [u8]>> {
    let mut resolvers = HashMap::<u64, &FunctionEntry>::new();
    for symbol in symbols.iter().filter(|symbol| symbol.is_resolver) {
        let best = resolvers.entry(symbol.address).or_insert(symbol);
        if symbol.preference() < best.preference() {
            *best = symbol;
        }
    }
    let imports = Vec::from_iter(elf.symbols(SHT_DYNSYM));
    let name = |relocation: &Relocation| match relocation.kind {
        elf::R_AARCH64_IRELATIVE | elf::R_ARM_IRELATIVE => {
            let in_place = || u32_at(elf.bytes_at(relocation.offset)?, 0).map(i64::from);
            let resolver = elf.without_thumb_bit(relocation.addend.or_else(in_place)? as u64);
            Some(&resolvers.get(&resolver)?.name[..])
        }
        _ => Some(imports.get(relocation.symbol)?.name()),
    };
    let mut names: HashMap<_, _> = slots.map(|slot| (slot, None)).collect();
    let mut unseen = names.len();
    // The last two can be huge, and are needed only for indirect functions.
    let tables = [
        ".rela.plt",
        ".rel.plt",
        ".rela.iplt",
        ".rel.iplt",
        ".rela.dyn",
        ".rel.dyn",
    ];
    for table in tables.into_iter().filter_map(|name| elf.section(name)) {
        if unseen == 0 {
            break;
        }
        for relocation in elf.relocations(table) {
            if let Some(slot) = names.get_mut(&relocation.offset) {
                *slot = name(&relocation);
                unseen = unseen.saturating_sub(1);
            }
        }
    }
    names
}

mod a64 {
    use super::Stub;

    const BTI_C: u32 = 0xd503_245f;
    /// `stp x16, x30, [sp, #-16]!`, in the header.
    const SAVE_SLOT: u32 = 0xa9bf_7bf0;
    /// `stp x2, x3, [sp, #-16]!`, in GNU ld's trampoline for thread-local variables.
    const SAVE_ARGUMENTS: u32 = 0xa9bf_0fe2;
    /// Masks and values.
    const ADRP_X16: (u32, u32) = (0x9f00_001f, 0x9000_0010);
    const LDR_X17_FROM_X16: (u32, u32) = (0xffc0_03ff, 0xf940_0211);

    pub fn stub(words: &[u32], index: usize, base: u64) -> Option<Stub> {
        let address = base + 4 * index as u64;
        let before = words[..index].last().copied();
        let start = if before == Some(BTI_C) {
            address - 4
        } else {
            address
        };
        let is = |word: u32, (mask, value)| word & mask == value;
        match words[index..] {
            [SAVE_ARGUMENTS, ..] => Some((start, None)),
            [adrp, ldr, ..]
                if is(adrp, ADRP_X16) && is(ldr, LDR_X17_FROM_X16) && before != Some(SAVE_SLOT) =>
            {
                let (high, low) = ((adrp << 8) as i32 >> 13, (adrp >> 29) & 3);
                let pages = i64::from(high) << 2 | i64::from(low);
                let within_page = u64::from((ldr >> 10) & 0xfff) * 8;
                let page = (address & !0xfff).wrapping_add_signed(pages << 12);
                Some((start, Some(page.wrapping_add(within_page))))
            }
            _ => None,
        }
    }
}

mod a32 {
    use super::Stub;

    /// `bx pc`, by which Thumb callers enter just before the entry.
    const BX_PC: u16 = 0x4778;
    /// These three leave out a 12-bit immediate.
    const ADD_IP_PC: u32 = 0xe28f_c000;
    const ADD_IP_IP: u32 = 0xe28c_c000;
    const LDR_PC_FROM_IP: u32 = 0xe5bc_f000;
    const IMMEDIATE: u32 = 0xfff;
    /// lld's long form: `ldr ip, [pc, #4]`, `add ip, ip, pc`, `ldr pc, [ip]`, then the distance.
    const LONG_FORM: [u32; 3] = [0xe59f_c004, 0xe08c_c00f, 0xe59c_f000];

    pub fn stub(words: &[u32], index: usize, base: u64) -> Option<Stub> {
        let address = base + 4 * index as u64;
        let distance = match words[index..] {
            [a, b, c, distance, ..] if [a, b, c] == LONG_FORM => distance.wrapping_add(4),
            [first, ref rest @ ..] if first & !IMMEDIATE == ADD_IP_PC => {
                let adds = rest
                    .iter()
                    .take(2)
                    .take_while(|&word| word & !IMMEDIATE == ADD_IP_IP);
                let load = rest
                    .get(adds.clone().count())
                    .filter(|&word| word & !IMMEDIATE == LDR_PC_FROM_IP)?;
                adds.chain([&first])
                    .fold(load & IMMEDIATE, |sum, add| sum.wrapping_add(rotated(*add)))
            }
            _ => return None,
        };
        let has_thumb_entry = words[..index]
            .last()
            .is_some_and(|&word| word as u16 == BX_PC);
        // The PC reads as two instructions ahead.
        let slot = (address as u32).wrapping_add(8).wrapping_add(distance);
        Some((
            if has_thumb_entry {
                address - 4
            } else {
                address
            },
            Some(slot.into()),
        ))
    }

    fn rotated(add: u32) -> u32 {
        (add & 0xff).rotate_right(2 * ((add >> 8) & 0xf))
    }
}
