//! Reads compilation units, which do not depend on one another, a share at a time.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use gimli::{DebugInfoOffset, DwarfSections, Section};

use super::files::Files;
use super::inlined::Inlined;
use super::names::{NameId, Names};
use super::units::Units;
use crate::binary::Content;
use crate::binary::dwarf::{self, Dwarf, Unit};
use crate::binary::elf::Elf;
use crate::binary::split_dwarf::SplitFiles;
use crate::mapped;

/// Of `.debug_info`, in one share.
const SHARE_BYTES: usize = 8 << 20;

/// A binary's DWARF. Any number of threads may read its shares.
pub struct LineReader<'a> {
    content: &'a Content,
    elf: &'a Elf,
    sections: DwarfSections<Bytes>,
    supplement: Option<DwarfSections<Bytes>>,
    split_files: OnceLock<SplitFiles<'a>>,
}

/// Some consecutive units, by their offsets in `.debug_info`.
pub struct Share(Vec<DebugInfoOffset>);

/// What the units of one share say.
#[derive(Default)]
pub struct ShareLines {
    pub(super) rows: Vec<Row>,
    pub(super) units: Vec<UnitLines>,
}

/// Consecutive instructions of one source line.
pub struct Row {
    pub addresses: Range<u64>,
    pub file: Option<NameId>,
    pub line: Option<NonZeroU32>,
    /// An index in `units`.
    pub unit: u32,
}

pub struct UnitLines {
    pub inlined: Inlined,
    /// The share's.
    pub names: Arc<[Arc<str>]>,
}

impl<'a> LineReader<'a> {
    /// `None` if the binary has no lines.
    pub(in crate::binary) fn open(content: &'a Content) -> Option<Self> {
        content.elf.as_ref()?;
        let elf = content.elves().find(|elf| dwarf::is_in(elf))?;
        Some(Self {
            content,
            elf,
            sections: dwarf::load(elf),
            supplement: content.supplement.as_ref().map(dwarf::load),
            split_files: OnceLock::new(),
        })
    }

    pub fn shares(&self) -> impl Iterator<Item = Share> {
        let dwarf = self.dwarf();
        let (mut headers, info) = (dwarf.units(), dwarf.debug_info.reader().slice());
        let mut next = headers.next().ok().flatten();
        std::iter::from_fn(move || {
            let (start, mut offsets) = (next?.offset().0, Vec::new());
            while let Some(header) = next.filter(|it| it.offset().0 - start < SHARE_BYTES) {
                offsets.push(DebugInfoOffset(header.offset().0));
                next = headers.next().ok().flatten();
            }
            mapped::release(&info[start..next.map_or(info.len(), |it| it.offset().0)]);
            Some(Share(offsets))
        })
    }

    /// As far as they can be read.
    pub fn read(&self, Share(offsets): &Share) -> ShareLines {
        let dwarf = &self.dwarf();
        let (units, mut names) = (Units::new(dwarf), Names::default());
        let (mut rows, mut inlined) = (Vec::new(), Vec::new());
        let parse = |&offset| dwarf.unit(dwarf.unit_header(offset).ok()?).ok();
        for unit in offsets.iter().filter_map(parse) {
            let files = &mut Files::new(dwarf, &unit);
            let file = |number| files.get(number, &mut names);
            read_rows(self.elf, &unit, inlined.len() as u32, file, &mut rows);
            let split = self.read_split(dwarf, &unit, files, &mut names);
            let whole = || Inlined::read(self.elf, &units, &unit, files, &mut names);
            inlined.push(split.unwrap_or_else(whole));
        }
        // A kernel's DWARF has 300 MB, of which each byte is read about once.
        mapped::release(&self.elf.data);
        let names: Arc<[_]> = names.finish().into();
        let with_names = |inlined| UnitLines {
            inlined,
            names: names.clone(),
        };
        let units = inlined.into_iter().map(with_names).collect();
        ShareLines { rows, units }
    }

    fn dwarf(&self) -> Dwarf<'_> {
        (self.sections).borrow_with_sup(self.supplement.as_ref(), dwarf::reader)
    }

    /// The inlined calls of a unit that `-gsplit-dwarf` moved to another file, if that is found.
    fn read_split(
        &self,
        parent: &Dwarf<'_>,
        skeleton: &Unit<'_>,
        files: &mut Files<'_, '_>,
        names: &mut Names,
    ) -> Option<Inlined> {
        skeleton.dwo_id?;
        let split_files = (self.split_files).get_or_init(|| SplitFiles::open(&self.content.split));
        split_files.offer(parent, skeleton, |split| {
            let mut units = dwarf::headers(split).filter_map(|header| split.unit(header).ok());
            let mut unit = units.find(|unit| unit.dwo_id == skeleton.dwo_id)?;
            unit.copy_relocated_attributes(skeleton);
            let units = Units::new(split);
            Some(Inlined::read(self.elf, &units, &unit, files, names))
        })
    }
}

impl ShareLines {
    pub fn append(&mut self, later: Self) {
        let first_unit = self.units.len() as u32;
        self.rows.extend(later.rows.into_iter().map(|row| Row {
            unit: first_unit + row.unit,
            ..row
        }));
        self.units.extend(later.units);
    }
}

/// Adds the rows of the unit with this `index`.
fn read_rows(
    elf: &Elf,
    unit: &Unit<'_>,
    index: u32,
    mut file: impl FnMut(u64) -> Option<NameId>,
    rows: &mut Vec<Row>,
) {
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
            file: file(next.file_index()),
            line: next.line().and_then(|line| line.try_into().ok()),
            unit: index,
        });
    }
}

/// Joins neighbours on the same line.
fn add(rows: &mut Vec<Row>, row: Row) {
    match rows.last_mut() {
        _ if row.addresses.is_empty() => {}
        Some(last)
            if (last.addresses.end, last.line, last.file, last.unit)
                == (row.addresses.start, row.line, row.file, row.unit) =>
        {
            last.addresses.end = row.addresses.end;
        }
        _ => rows.push(row),
    }
}
