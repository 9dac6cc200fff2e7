//! Follows references between DWARF entries, which may lead to another unit or file.

use std::cell::OnceCell;

use gimli::{AttributeValue, DebugInfoOffset, UnitHeader, UnitOffset};

use crate::binary::dwarf::{self, Dwarf, Entry, Reader, Unit};

/// Real chains of declarations have two or three links; a damaged one may loop.
const MAX_LINKS: usize = 16;

/// A file's DWARF. A unit is parsed when a reference first leads to it, which few do.
pub struct Units<'a> {
    pub dwarf: &'a Dwarf<'a>,
    /// In order of offset.
    all: OnceCell<Vec<LazyUnit<'a>>>,
    supplement: Option<Box<Units<'a>>>,
}

struct LazyUnit<'a> {
    header: UnitHeader<Reader<'a>>,
    unit: OnceCell<Option<Box<Unit<'a>>>>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: &'a Dwarf<'a>) -> Self {
        Self {
            dwarf,
            all: OnceCell::new(),
            supplement: dwarf.sup().map(|other| Box::new(Self::new(other))),
        }
    }

    /// The linkage name, else the plain one, from the entries that `call` refers to.
    pub fn name(&self, unit: &Unit<'a>, call: &Entry<'a>) -> Option<Reader<'a>> {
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

    fn holder(&self, offset: DebugInfoOffset) -> Option<(&Self, &Unit<'a>, UnitOffset)> {
        let unparsed = |header| LazyUnit {
            header,
            unit: OnceCell::new(),
        };
        let all = (self.all).get_or_init(|| dwarf::headers(self.dwarf).map(unparsed).collect());
        let after = all.partition_point(|it| it.header.offset().0 <= offset.0);
        let LazyUnit { header, unit } = all[..after].last()?;
        let unit = unit.get_or_init(|| self.dwarf.unit(*header).ok().map(Box::new));
        Some((self, unit.as_deref()?, offset.to_unit_offset(header)?))
    }
}
