//! Code that lay at some addresses for some time.

use std::ops::Range;

use super::window::Moment;
use crate::address::{FileOffset, RuntimeAddress};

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
    /// The thread whose system call made it, if a record says.
    pub made_by: Option<i32>,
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
            made_by: None,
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
