//! Reads which functions were inlined at which addresses.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, UnitOffset};

use super::demangle::demangle;
use super::dwarf::{Dwarf, Reader, Unit};
use super::elf::Elf;

/// An inlined function, and the place that called it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    pub symbol: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

/// Real chains of declarations have two or three links; a damaged one may loop.
const MAX_LINKS: usize = 16;
/// Calls that are inlined deeper than this are left out.
const MAX_DEPTH: usize = 256;

type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// A file's DWARF, with its units in order of offset.
pub struct Units<'a> {
    pub dwarf: &'a Dwarf<'a>,
    pub all: Vec<Unit<'a>>,
    supplement: Option<Box<Units<'a>>>,
}

#[derive(Default)]
pub struct Inlined {
    /// Each call, and the one that it is inside.
    calls: Vec<(InlinedCall, Option<usize>)>,
    /// Where each call's code begins.
    starts: Vec<u64>,
    /// By its start, each range of a function that has several: its end, and the first one's start.
    parts: BTreeMap<u64, (u64, u64)>,
    /// The innermost call from each address up to the next one here.
    innermost: BTreeMap<u64, Option<usize>>,
    names: HashMap<Vec<u8>, Arc<str>>,
}

/// An entry that encloses the current one.
#[derive(Clone, Copy, Default)]
struct Scope {
    depth: isize,
    call: Option<usize>,
    is_discarded: bool,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: &'a Dwarf<'a>) -> Self {
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok().flatten());
        let all = headers
            .filter_map(|header| dwarf.unit(header).ok())
            .collect();
        Self {
            dwarf,
            all,
            supplement: dwarf.sup().map(|other| Box::new(Self::new(other))),
        }
    }

    /// The split unit of `skeleton`, alone, if `dwarf` has it.
    pub fn of_skeleton(dwarf: &'a Dwarf<'a>, skeleton: &Unit<'a>) -> Option<Self> {
        let mut units = Self::new(dwarf);
        units.all.retain(|unit| unit.dwo_id == skeleton.dwo_id);
        units.all.first_mut()?.copy_relocated_attributes(skeleton);
        Some(units)
    }

    fn holder(&self, offset: DebugInfoOffset) -> Option<(&Self, &Unit<'a>, UnitOffset)> {
        let after = self
            .all
            .partition_point(|unit| unit.header.offset().0 <= offset.0);
        let unit = self.all[..after].last()?;
        Some((self, unit, offset.to_unit_offset(&unit.header)?))
    }

    /// The linkage name, else the plain one, from the entries that `call` refers to.
    fn name(&self, unit: &Unit<'a>, call: &Entry<'a>) -> Option<Reader<'a>> {
        let (mut units, mut unit, mut entry) = (self, unit, call.clone());
        let mut plain = None;
        for _ in 0..MAX_LINKS {
            let text = |name| units.dwarf.attr_string(unit, entry.attr_value(name)?).ok();
            let linkage =
                text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            if linkage.is_some() {
                return linkage;
            }
            plain = plain.or_else(|| text(gimli::DW_AT_name));
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            let next = match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(offset)) => Some((units, unit, offset)),
                Some(AttributeValue::DebugInfoRef(offset)) => units.holder(offset),
                Some(AttributeValue::DebugInfoRefSup(offset)) => units
                    .supplement
                    .as_ref()
                    .and_then(|other| other.holder(offset)),
                _ => None,
            };
            match next
                .and_then(|(units, unit, offset)| Some((units, unit, unit.entry(offset).ok()?)))
            {
                Some(next) => (units, unit, entry) = next,
                None => break,
            }
        }
        plain
    }
}

impl Inlined {
    /// Adds a unit's calls, as far as it can be read.
    pub fn read<'a>(
        &mut self,
        elf: &Elf,
        units: &Units<'a>,
        unit: &Unit<'a>,
        files: &[Option<Arc<str>>],
    ) {
        let mut scopes: Vec<Scope> = Vec::new();
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            let depth = entry.depth();
            scopes.truncate(scopes.partition_point(|scope| scope.depth < depth));
            let is_function = entry.tag() == gimli::DW_TAG_subprogram;
            if !is_function && entry.tag() != gimli::DW_TAG_inlined_subroutine {
                continue;
            }
            let outer = scopes.last().copied().unwrap_or_default();
            let ranges = code_ranges(elf, units.dwarf, unit, entry);
            let start = ranges.first().map_or(0, |range| range.begin);
            if is_function {
                let parts = ranges.iter().filter(|_| ranges.len() > 1);
                (self.parts).extend(parts.map(|range| (range.begin, (range.end, start))));
                scopes.push(Scope {
                    depth,
                    call: None,
                    is_discarded: ranges.is_empty(),
                });
            } else if !outer.is_discarded && scopes.len() <= MAX_DEPTH {
                let call = self.call(units, unit, entry, files);
                ranges
                    .into_iter()
                    .for_each(|range| self.cover(range, self.calls.len()));
                scopes.push(Scope {
                    depth,
                    call: Some(self.calls.len()),
                    is_discarded: false,
                });
                self.calls.push((call, outer.call));
                self.starts.push(start);
            }
        }
    }

    /// The innermost call at `address`, and the address at which that next changes.
    pub fn at(&self, address: u64) -> (Option<usize>, u64) {
        let later = self.innermost.range(address.saturating_add(1)..).next();
        let call = self
            .innermost
            .range(..=address)
            .next_back()
            .and_then(|(_, &call)| call);
        (call, later.map_or(u64::MAX, |(&next, _)| next))
    }

    /// `LineRange::copy` for `address`, whose innermost call is `call`.
    pub fn copy(&self, call: Option<usize>, address: u64) -> Option<u64> {
        call.map(|call| self.starts[call]).or_else(|| {
            let (_, &(end, start)) = self.parts.range(..=address).next_back()?;
            (address < end).then_some(start)
        })
    }

    /// From `innermost` outwards.
    pub fn chain(&self, innermost: Option<usize>) -> Vec<InlinedCall> {
        let calls = std::iter::successors(innermost, |&call| self.calls[call].1);
        calls.map(|call| self.calls[call].0.clone()).collect()
    }

    fn call<'a>(
        &mut self,
        units: &Units<'a>,
        unit: &Unit<'a>,
        entry: &Entry<'a>,
        files: &[Option<Arc<str>>],
    ) -> InlinedCall {
        let number = |name| match entry.attr_value(name)? {
            AttributeValue::FileIndex(number) => Some(number),
            other => other.udata_value(),
        };
        let symbol = units.name(unit, entry).map(|name| {
            let known = self.names.entry(name.to_vec());
            known
                .or_insert_with(|| demangle(&name.to_string_lossy()).into())
                .clone()
        });
        InlinedCall {
            symbol,
            file: number(gimli::DW_AT_call_file).and_then(|file| files.get(file as usize)?.clone()),
            line: number(gimli::DW_AT_call_line)
                .and_then(|line| line.try_into().ok())
                .filter(|&line| line > 0),
        }
    }

    /// Inner calls are read after outer ones, and so overwrite them.
    fn cover(&mut self, range: gimli::Range, call: usize) {
        let (resumed, _) = self.at(range.end);
        while let Some((&inside, _)) = self.innermost.range(range.begin..range.end).next() {
            self.innermost.remove(&inside);
        }
        self.innermost
            .extend([(range.begin, Some(call)), (range.end, resumed)]);
    }
}

/// Leaves out the ranges of code that the linker discarded.
fn code_ranges<'a>(
    elf: &Elf,
    dwarf: &Dwarf<'a>,
    unit: &Unit<'a>,
    entry: &Entry<'a>,
) -> Vec<gimli::Range> {
    let Ok(mut ranges) = dwarf.die_ranges(unit, entry) else {
        return Vec::new();
    };
    std::iter::from_fn(|| ranges.next().ok().flatten())
        .map(|range| gimli::Range {
            begin: range.begin.wrapping_add(elf.shift),
            end: range.end.wrapping_add(elf.shift),
        })
        .filter(|range| range.begin < range.end && elf.end_of_code(range.begin).is_some())
        .collect()
}
