//! An address space that knows time.

use std::ops::Range;

use super::space_index::SpaceIndex;
use super::{Moment, Window};
use crate::address::{FileOffset, RuntimeAddress};

/// What was mapped over time in one process, or in a kernel.
pub struct Space {
    pub index: u32,
    /// `None` for a kernel, a guest's kernel, and a snapshot's memory.
    pub pid: Option<i32>,
    /// Executable ones only, in the order they were made. No two hold one address at one moment.
    pub mappings: Vec<Mapping>,
    /// In order.
    pub execs: Vec<Exec>,
    by_address: SpaceIndex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exec {
    pub moment: Moment,
    pub cpu: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: RuntimeAddress,
    /// Exclusive.
    pub end: RuntimeAddress,
    /// What `Binary::code` takes for `start`.
    pub offset: FileOffset,
    pub binary: u32,
    /// From when it was made until it was replaced, exclusive; `Moment::MAX` if never.
    pub lifetime: Range<Moment>,
    /// At some other moment, other code lay at one of its addresses.
    pub contested: bool,
}

/// Mappings for which this is equal have the same bytes at every address that they share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Code {
    binary: u32,
    displacement: u64,
}

impl Mapping {
    pub(super) fn new(addresses: Range<u64>, offset: u64, binary: u32, made: Moment) -> Self {
        Self {
            start: RuntimeAddress(addresses.start),
            end: RuntimeAddress(addresses.end),
            offset: FileOffset(offset),
            binary,
            lifetime: made..Moment::MAX,
            contested: false,
        }
    }

    pub(super) fn code(&self) -> Code {
        Code {
            binary: self.binary,
            displacement: self.start.0.wrapping_sub(self.offset.0),
        }
    }
}

/// The indices are in `Space::mappings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Unmapped,
    /// The earliest, if several hold the same code at that address.
    One(u32),
    /// Different code lay there during the window.
    Several {
        earliest: u32,
    },
}

impl Space {
    pub(super) fn new(
        index: u32,
        pid: Option<i32>,
        mut mappings: Vec<Mapping>,
        execs: Vec<Exec>,
    ) -> Self {
        mappings.retain(|mapping| !mapping.lifetime.is_empty());
        mappings.shrink_to_fit();
        let by_address = SpaceIndex::new(&mappings);
        by_address.mark_contested(&mut mappings);
        Self {
            index,
            pid,
            mappings,
            execs,
            by_address,
        }
    }

    /// What lay at `ip` at any moment of `window`.
    pub fn lookup(&self, ip: RuntimeAddress, window: Window) -> Lookup {
        self.by_address.lookup(&self.mappings, ip, window)
    }
}
