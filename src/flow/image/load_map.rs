//! Ties one recording's mappings to modules, and modules back to run-time addresses.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{OnceLock, RwLock};

use rustc_hash::FxHashMap;

use super::{BinaryId, Code, LoadAddress, ModuleId, ModuleKey, ModuleOffset};
use crate::binary::Binaries;
use crate::recording::{Recording, Space};

/// The `Space::index` of a process, or `None` for code that runs in no known one.
pub type SpaceId = Option<u32>;

/// A number that was never given before.
pub fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub struct LoadMap<'a> {
    pub recording: &'a Recording,
    pub code: &'a Code,
    finder: &'a Binaries,
    binaries: Vec<OnceLock<BinaryId>>,
    spaces: Vec<OnceLock<SpaceMap>>,
}

struct SpaceMap {
    base_epoch: u64,
    modules: Vec<OnceLock<ModuleId>>,
    load_addresses: RwLock<LoadAddresses>,
}

#[derive(Default)]
struct LoadAddresses {
    module_at: FxHashMap<(ModuleKey, u64), ModuleId>,
    copies: FxHashMap<ModuleKey, u32>,
    starts: FxHashMap<ModuleId, u64>,
}

impl<'a> LoadMap<'a> {
    pub fn new(recording: &'a Recording, code: &'a Code, finder: &'a Binaries) -> Self {
        Self {
            recording,
            code,
            finder,
            binaries: recording.binaries.iter().map(|_| OnceLock::new()).collect(),
            spaces: recording.spaces.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// Finds the file of an entry in `Recording::binaries`, the first time.
    pub fn binary(&self, index: u32) -> BinaryId {
        *self.binaries[index as usize].get_or_init(|| {
            let wanted = &self.recording.binaries[index as usize];
            self.code
                .binary_id(self.recording.find(wanted, self.finder))
        })
    }

    pub fn looked_for(&self, index: u32) -> Option<BinaryId> {
        self.binaries[index as usize].get().copied()
    }

    /// The binaries that the trace entered or that a process with trace mapped.
    pub fn relevant_binaries(&self) -> Vec<BinaryId> {
        for (space, space_map) in self.recording.spaces.iter().zip(&self.spaces) {
            if space.pid.is_some() && space_map.get().is_some() {
                space
                    .mappings
                    .iter()
                    .for_each(|mapping| _ = self.binary(mapping.binary));
            }
        }
        let mut ids: Vec<_> = self
            .binaries
            .iter()
            .filter_map(|id| id.get().copied())
            .collect();
        ids.sort_unstable();
        ids.dedup();
        ids.sort_by_key(|&id| self.code.binary_key(id));
        ids
    }

    fn space_map(&self, space: &Space) -> &SpaceMap {
        self.spaces[space.index as usize].get_or_init(|| SpaceMap {
            base_epoch: unique(),
            modules: space.mappings.iter().map(|_| OnceLock::new()).collect(),
            load_addresses: RwLock::default(),
        })
    }

    /// Tells this space from every other, in any recording.
    pub fn base_epoch(&self, space: &Space) -> u64 {
        self.space_map(space).base_epoch
    }

    pub fn module(&self, space: &Space, mapping: u32) -> ModuleId {
        let space_map = self.space_map(space);
        *space_map.modules[mapping as usize].get_or_init(|| {
            let mapping = &space.mappings[mapping as usize];
            let start = mapping.start.0;
            let key = |load_address| ModuleKey {
                binary: Some(self.binary(mapping.binary)),
                file_offset: mapping.offset,
                len: mapping.end.0 - start,
                load_address,
            };
            if space.pid.is_none() {
                return self.code.module_id(key(LoadAddress::Fixed(start)));
            }
            let first_copy = key(LoadAddress::PerProcess(0));
            let LoadAddresses {
                module_at,
                copies,
                starts,
            } = &mut *space_map.load_addresses.write().expect("no thread panics");
            *module_at.entry((first_copy, start)).or_insert_with(|| {
                let copy = *copies
                    .entry(first_copy)
                    .and_modify(|n| *n += 1)
                    .or_default();
                let module = self.code.module_id(key(LoadAddress::PerProcess(copy)));
                starts.insert(module, start);
                module
            })
        })
    }

    /// The run-time address of a module offset that was reached in `space`.
    pub fn ip(&self, space: SpaceId, location: ModuleOffset) -> u64 {
        let start = match self.code.module(location.module).key.load_address {
            LoadAddress::Fixed(start) => start,
            LoadAddress::PerProcess(_) => {
                let space_map = space.and_then(|index| self.spaces[index as usize].get());
                let load_addresses = &space_map
                    .expect("only a process has floating modules")
                    .load_addresses;
                load_addresses.read().expect("no thread panics").starts[&location.module]
            }
        };
        start.wrapping_add(location.offset)
    }

    pub fn addresses(&self) -> Addresses<'_> {
        Addresses {
            load_map: self,
            starts: [None; _],
        }
    }

    /// The same module offset, in a form that any other space can name.
    pub fn pin(&self, space: SpaceId, location: ModuleOffset) -> ModuleOffset {
        let load_address = LoadAddress::Fixed(self.ip(
            space,
            ModuleOffset {
                offset: 0,
                ..location
            },
        ));
        let key = ModuleKey {
            load_address,
            ..self.code.module(location.module).key
        };
        ModuleOffset {
            module: self.code.module_id(key),
            ..location
        }
    }
}

/// Gives many run-time addresses, with few looks at what threads share.
pub struct Addresses<'a> {
    load_map: &'a LoadMap<'a>,
    starts: [Option<(SpaceId, ModuleId, u64)>; 64],
}

impl Addresses<'_> {
    #[inline]
    pub fn ip(&mut self, space: SpaceId, location: ModuleOffset) -> u64 {
        let slot = &mut self.starts[location.module.0.get() as usize % 64];
        let known = slot.filter(|known| (known.0, known.1) == (space, location.module));
        let found = || {
            (
                space,
                location.module,
                self.load_map.ip(
                    space,
                    ModuleOffset {
                        offset: 0,
                        ..location
                    },
                ),
            )
        };
        slot.insert(known.unwrap_or_else(found))
            .2
            .wrapping_add(location.offset)
    }
}
