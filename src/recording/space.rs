//! An address space that knows time.

use super::mapping::{Lookup, Mapping};
use super::space_index::SpaceIndex;
use super::{Moment, Window};
use crate::address::RuntimeAddress;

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
