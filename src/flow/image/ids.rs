//! The numbers under which `Code` keeps binaries, modules and legs.
//!
//! Threads hand them out in racing order, so no output may depend on them.

use std::num::NonZeroU32;

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BinaryId(pub u32);

/// They count from 1, which keeps an optional `ModuleOffset` small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub NonZeroU32);

/// Any value is harmless: all that is indexed by one checks its bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct LegId(pub u32);

impl ModuleId {
    /// Holds every unmapped address, at an offset equal to it.
    pub const NOWHERE: Self = Self(NonZeroU32::MIN);
}

/// An instruction's *location*: its distance from the start of its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleOffset {
    pub module: ModuleId,
    pub offset: u64,
}
