//! Finds functions in the unwind tables, which survive stripping.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};

use super::elf::Elf;
use super::file::u32_at;

const INDEX_ENTRY_BYTES: usize = 8;

/// In order of start, none empty, each inside one executable section.
pub fn function_ranges(elf: &Elf) -> Vec<Range<u64>> {
    // A module's tables are yet to be relocated, and its symbols are never stripped.
    if elf.is_relocatable {
        return Vec::new();
    }
    let mut ranges = from_eh_frame(elf);
    ranges.extend(from_arm_index(elf));
    ranges.retain_mut(|range| {
        range.end = range.end.min(elf.end_of_code(range.start).unwrap_or(0));
        !range.is_empty()
    });
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    ranges.dedup_by_key(|range| range.start);
    for next in 1..ranges.len() {
        ranges[next - 1].end = ranges[next - 1].end.min(ranges[next].start);
    }
    ranges
}

fn from_eh_frame(elf: &Elf) -> Vec<Range<u64>> {
    let Some(section) = elf.section(".eh_frame") else {
        return Vec::new();
    };
    let mut table = EhFrame::new(elf.contents(section), LittleEndian);
    table.set_address_size(if elf.is_64 { 8 } else { 4 });
    let bases = BaseAddresses::default().set_eh_frame(section.address);
    let mut ranges = Vec::new();
    let mut last_cie = None;
    let mut entries = table.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else {
            continue;
        };
        let fde = partial.parse(|table, bases, offset| match &last_cie {
            Some((known, cie)) if *known == offset => Ok(Clone::clone(cie)),
            _ => table
                .cie_from_offset(bases, offset)
                .inspect(|cie| last_cie = Some((offset, cie.clone()))),
        });
        if let Ok(fde) = fde {
            let start = elf.without_thumb_bit(fde.initial_address());
            ranges.push(start..start.saturating_add(fde.len()));
        }
    }
    ranges
}

/// Each entry of `.ARM.exidx` begins with the 31-bit distance to its function, and has no length.
fn from_arm_index(elf: &Elf) -> Vec<Range<u64>> {
    let Some(section) = elf.section(".ARM.exidx") else {
        return Vec::new();
    };
    let table = elf.contents(section);
    let start = |entry: u64| {
        let distance = (u32_at(table, entry)? << 1) as i32 >> 1;
        let start = (section.address.wrapping_add(entry) as u32).wrapping_add_signed(distance);
        Some(u64::from(start & !1)..u64::MAX)
    };
    (0..table.len() as u64)
        .step_by(INDEX_ENTRY_BYTES)
        .filter_map(start)
        .collect()
}
