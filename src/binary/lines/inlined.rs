//! Reads which functions a compilation unit has inlined at which addresses.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use gimli::{Abbreviation, AttributeValue};
use rustc_hash::FxHashMap;

use super::files::Files;
use super::names::{NameId, Names};
use super::units::Units;
use crate::binary::dwarf::{Entry, Unit};
use crate::binary::elf::Elf;

/// An inlined function, and the place that called it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    pub symbol: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

/// Calls that are inlined deeper than this are left out.
const MAX_DEPTH: usize = 256;

/// An index in `Inlined::calls`.
pub type CallId = u32;

#[derive(Default)]
pub struct Inlined {
    calls: Box<[Call]>,
    /// The innermost call from each address up to the next one here.
    innermost: Box<[(u64, Option<CallId>)]>,
    /// By its start, each range of a function that has several: its end, and the first one's start.
    parts: BTreeMap<u64, (u64, u64)>,
}

struct Call {
    symbol: Option<NameId>,
    file: Option<NameId>,
    line: Option<NonZeroU32>,
    /// The call that it is inside.
    outer: Option<CallId>,
    /// Where its code begins.
    start: u64,
}

/// An entry that encloses the current one.
#[derive(Clone, Copy, Default)]
struct Scope {
    depth: isize,
    call: Option<CallId>,
    is_discarded: bool,
}

impl Inlined {
    /// As far as the unit can be read.
    pub fn read<'a>(
        elf: &Elf,
        units: &Units<'a>,
        unit: &Unit<'a>,
        files: &mut Files<'_, '_>,
        names: &mut Names,
    ) -> Self {
        let (mut calls, mut innermost) = (Vec::new(), BTreeMap::new());
        let (mut parts, mut symbols) = (BTreeMap::new(), FxHashMap::default());
        let (mut scopes, mut ranges) = (Vec::<Scope>::new(), Vec::new());
        visit_code(unit, |depth, entry| {
            scopes.truncate(scopes.partition_point(|scope| scope.depth < depth));
            let Some(entry) = entry else { return };
            let outer = scopes.last().copied().unwrap_or_default();
            ranges.clear();
            ranges.extend(code_ranges(elf, units, unit, entry));
            let start = ranges.first().map_or(0, |range| range.begin);
            if entry.tag() == gimli::DW_TAG_subprogram {
                let several = ranges.iter().filter(|_| ranges.len() > 1);
                parts.extend(several.map(|range| (range.begin, (range.end, start))));
                scopes.push(Scope {
                    depth,
                    call: None,
                    is_discarded: ranges.is_empty(),
                });
            } else if !outer.is_discarded && scopes.len() <= MAX_DEPTH {
                let call = calls.len() as CallId;
                (ranges.iter()).for_each(|&range| cover(&mut innermost, range, call));
                scopes.push(Scope {
                    depth,
                    call: Some(call),
                    is_discarded: false,
                });
                let mut symbol = || Some(names.symbol(&units.name(unit, entry)?));
                let symbol = match entry.attr_value(gimli::DW_AT_abstract_origin) {
                    Some(AttributeValue::UnitRef(origin)) => {
                        *symbols.entry(origin).or_insert_with(symbol)
                    }
                    _ => symbol(),
                };
                calls.push(Call {
                    symbol,
                    file: number(entry, gimli::DW_AT_call_file).and_then(|it| files.get(it, names)),
                    line: number(entry, gimli::DW_AT_call_line)
                        .and_then(|line| NonZeroU32::new(line.try_into().ok()?)),
                    outer: outer.call,
                    start,
                });
            }
        });
        Self {
            calls: calls.into(),
            innermost: innermost.into_iter().collect(),
            parts,
        }
    }

    /// The innermost call at `address`, and the address at which that next changes.
    pub fn at(&self, address: u64) -> (Option<CallId>, u64) {
        let after = self.innermost.partition_point(|it| it.0 <= address);
        let call = self.innermost[..after].last().and_then(|it| it.1);
        (call, self.innermost.get(after).map_or(u64::MAX, |it| it.0))
    }

    /// `LineRange::copy` for `address`, whose innermost call is `call`.
    pub fn copy(&self, call: Option<CallId>, address: u64) -> Option<u64> {
        let of_call = call.map(|call| self.calls[call as usize].start);
        of_call.or_else(|| {
            let (_, &(end, start)) = self.parts.range(..=address).next_back()?;
            (address < end).then_some(start)
        })
    }

    /// From `innermost` outwards.
    pub fn chain(&self, innermost: Option<CallId>, names: &[Arc<str>]) -> Vec<InlinedCall> {
        let call = |id: Option<CallId>| Some(&self.calls[id? as usize]);
        let calls = std::iter::successors(call(innermost), |inner| call(inner.outer));
        let with_names = |call: &Call| InlinedCall {
            symbol: call.symbol.map(|it| it.text(names)),
            file: call.file.map(|it| it.text(names)),
            line: call.line.map(NonZeroU32::get),
        };
        calls.map(with_names).collect()
    }
}

/// Gives the depth of each entry, and the entry itself if it is a function or an inlined call.
/// The others, mostly types, are nine tenths of a kernel's and are skipped unparsed.
fn visit_code<'a>(unit: &Unit<'a>, mut visit: impl FnMut(isize, Option<&Entry<'a>>)) -> Option<()> {
    let is_code = |it: &Abbreviation| {
        matches!(
            it.tag(),
            gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine
        )
    };
    let (mut entries, mut entry) = (unit.entries_raw(None).ok()?, Entry::null());
    while !entries.is_empty() {
        let (mut before, depth) = (entries.clone(), entries.next_depth());
        match entries.read_abbreviation().ok()? {
            Some(abbreviation) if is_code(abbreviation) => {
                before.read_entry(&mut entry).ok()?;
                entries = before;
                visit(depth, Some(&entry));
            }
            Some(abbreviation) => {
                entries.skip_attributes(abbreviation.attributes()).ok()?;
                if abbreviation.has_children() {
                    visit(depth, None);
                }
            }
            None => {}
        }
    }
    Some(())
}

fn number(entry: &Entry<'_>, name: gimli::DwAt) -> Option<u64> {
    match entry.attr_value(name)? {
        AttributeValue::FileIndex(number) => Some(number),
        other => other.udata_value(),
    }
}

/// Inner calls are read after outer ones, and so overwrite them.
fn cover(innermost: &mut BTreeMap<u64, Option<CallId>>, range: gimli::Range, call: CallId) {
    let resumed = innermost.range(..=range.end).next_back();
    let resumed = resumed.and_then(|(_, &call)| call);
    while let Some((&inside, _)) = innermost.range(range.begin + 1..range.end).next() {
        innermost.remove(&inside);
    }
    innermost.extend([(range.begin, Some(call)), (range.end, resumed)]);
}

/// Leaves out the ranges of code that the linker discarded.
fn code_ranges<'a>(
    elf: &Elf,
    units: &Units<'a>,
    unit: &Unit<'a>,
    entry: &Entry<'a>,
) -> impl Iterator<Item = gimli::Range> {
    let mut ranges = units.dwarf.die_ranges(unit, entry).ok();
    std::iter::from_fn(move || ranges.as_mut()?.next().ok()?)
        .map(|range| gimli::Range {
            begin: range.begin.wrapping_add(elf.shift),
            end: range.end.wrapping_add(elf.shift),
        })
        .filter(|range| range.begin < range.end && elf.end_of_code(range.begin).is_some())
}
