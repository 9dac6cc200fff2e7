//! Walks the line table in order of address.

use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian};

use super::conditionals::Conditionals;
use super::dwarf::{self, Dwarf, Unit};
use super::elf::Elf;
use super::inlined::{Inlined, InlinedCall, Units};
use super::split_dwarf::SplitFiles;
use super::{Content, Function};
use crate::address::BinaryAddress;

/// A row of `lines`, less its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRange {
    pub addresses: Range<BinaryAddress>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Innermost first.
    pub inlined: Vec<InlinedCall>,
    /// Where the innermost inlined call begins, or else a function that is in parts, such as a hot
    /// and a cold one. `None` in any other function.
    pub copy: Option<BinaryAddress>,
    pub conditional_branches: Vec<BinaryAddress>,
}

struct Row {
    addresses: Range<u64>,
    file: Option<Arc<str>>,
    line: Option<u32>,
}

pub fn visit<'a>(
    content: &Content,
    functions: impl Fn() -> &'a [Function],
    visit: &mut dyn FnMut(&LineRange),
) {
    let (Some(code), Some(elf)) = (&content.elf, content.elves().find(|elf| dwarf::is_in(elf)))
    else {
        return;
    };
    let sections = dwarf::load(elf);
    let supplement = content.supplement.as_ref().map(dwarf::load);
    let dwarf = sections.borrow_with_sup(supplement.as_ref(), |data| {
        EndianSlice::new(data, LittleEndian)
    });
    let units = Units::new(&dwarf);
    let mut rows = Vec::new();
    let (mut inlined, mut split_files) = (Inlined::default(), None);
    for unit in &units.all {
        let files = dwarf::file_names(&dwarf, unit);
        read_rows(elf, unit, &files, &mut rows);
        let read_split = |split: &Dwarf<'_>| {
            let units = Units::of_skeleton(split, unit);
            units
                .map(|units| inlined.read(elf, &units, &units.all[0], &files))
                .is_some()
        };
        let open = || SplitFiles::open(&content.split);
        let is_split = unit.dwo_id.is_some()
            && split_files
                .get_or_insert_with(open)
                .offer(&dwarf, unit, read_split);
        if !is_split {
            inlined.read(elf, &units, unit, &files);
        }
    }
    rows.sort_by_key(|row| row.addresses.start);

    let mut conditionals = Conditionals::new(code, content.elves());
    // Functions that the linker folded into one have a sequence each, and the first is kept.
    let mut start = 0;
    for row in rows {
        start = row.addresses.start.max(start);
        while start < row.addresses.end {
            let (call, call_end) = inlined.at(start);
            let end = row
                .addresses
                .end
                .min(call_end)
                .min(next_boundary(functions(), start));
            visit(&LineRange {
                addresses: BinaryAddress(start)..BinaryAddress(end),
                file: row.file.clone(),
                line: row.line,
                inlined: inlined.chain(call),
                copy: inlined.copy(call, start).map(BinaryAddress),
                conditional_branches: conditionals.within(start..end),
            });
            start = end;
        }
    }
}

/// Adds a unit's rows, as far as they can be read, joining neighbours on the same line.
fn read_rows(elf: &Elf, unit: &Unit<'_>, files: &[Option<Arc<str>>], rows: &mut Vec<Row>) {
    let Some(program) = unit.line_program.clone() else {
        return;
    };
    let mut table = program.rows();
    let mut open: Option<Row> = None;
    let mut section_end = 0;
    while let Ok(Some((_, next))) = table.next_row() {
        let address = next.address().wrapping_add(elf.shift);
        match open.take() {
            // A discarded function is left at 0 or a tombstone, from where it may reach real code.
            None => section_end = elf.end_of_code(address).unwrap_or(0),
            Some(mut row) => {
                row.addresses.end = address.min(section_end);
                add(rows, row);
            }
        }
        open = (!next.end_sequence()).then(|| Row {
            addresses: address..address,
            file: files.get(next.file_index() as usize).cloned().flatten(),
            line: next.line().and_then(|line| line.get().try_into().ok()),
        });
    }
}

fn add(rows: &mut Vec<Row>, row: Row) {
    match rows.last_mut() {
        _ if row.addresses.is_empty() => {}
        Some(last)
            if (last.addresses.end, last.line, &last.file)
                == (row.addresses.start, row.line, &row.file) =>
        {
            last.addresses.end = row.addresses.end;
        }
        _ => rows.push(row),
    }
}

/// The first address after `address` at which a function begins or ends.
fn next_boundary(functions: &[Function], address: u64) -> u64 {
    let passed =
        functions.partition_point(|function| function.address.0 + function.size <= address);
    match functions.get(passed) {
        Some(function) if function.address.0 > address => function.address.0,
        Some(function) => function.address.0 + function.size,
        None => u64::MAX,
    }
}
