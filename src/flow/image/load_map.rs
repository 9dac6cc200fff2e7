//! Ties one recording's mappings to modules, and modules back to run-time addresses.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{OnceLock, RwLock};

use rustc_hash::FxHashMap;

use super::code::Code;
use super::ids::{BinaryId, ModuleId, ModuleOffset};
use super::module::{LoadAddress, ModuleBytes, ModuleKey};
use crate::address::{FileOffset, RuntimeAddress};
use crate::binary::Binaries;
use crate::flow::patches::Patches;
use crate::recording::{Moment, Recording, Space};

/// The `Space::index` of a process, or `None` for code that runs in no known one.
pub type SpaceId = Option<u32>;

pub struct LoadMap<'a> {
    pub recording: &'a Recording,
    pub code: &'a Code,
    /// Tells it from the load map of every other recording.
    pub id: u64,
    /// `None` if the kernel's code is taken as it is found.
    pub patches: Option<&'a Patches>,
    /// The binaries whose code is not to be used.
    distrusted: &'a [BinaryId],
    finder: &'a Binaries,
    /// One for each of `Recording::binaries`, and for each of `Recording::spaces`.
    binaries: Vec<OnceLock<BinaryId>>,
    bytes: Vec<OnceLock<ModuleBytes>>,
    spaces: Vec<OnceLock<SpaceMap>>,
    /// Likewise, whether the trace entered it. A decoder that guessed wrong may look at others.
    entered_binaries: Vec<AtomicBool>,
    entered_spaces: Vec<AtomicBool>,
}

/// What a segment's trace entered, beyond what the load map already knew of.
#[derive(Default)]
pub struct Entered {
    /// Processes, as indices in `Recording::spaces`.
    pub spaces: Vec<u32>,
    /// Code outside any process, as indices in `Recording::binaries`.
    pub binaries: Vec<u32>,
}

struct SpaceMap {
    /// One for each mapping.
    modules: Vec<OnceLock<ModuleId>>,
    /// When a mapping was made or replaced, or a program started; in order.
    changes: Vec<Moment>,
    /// From the lowest address that was ever mapped to the highest.
    span: Range<RuntimeAddress>,
    loaded: RwLock<Loaded>,
}

/// The modules of one process.
#[derive(Default)]
struct Loaded {
    module_at: FxHashMap<(ModuleKey, RuntimeAddress), ModuleId>,
    copies: FxHashMap<ModuleKey, u32>,
    starts: FxHashMap<ModuleId, RuntimeAddress>,
}

fn defaults<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

impl<'a> LoadMap<'a> {
    pub fn new(
        recording: &'a Recording,
        code: &'a Code,
        finder: &'a Binaries,
        patches: Option<&'a Patches>,
        distrusted: &'a [BinaryId],
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            recording,
            code,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            patches,
            distrusted,
            finder,
            bytes: defaults(recording.binaries.len()),
            binaries: defaults(recording.binaries.len()),
            spaces: defaults(recording.spaces.len()),
            entered_binaries: defaults(recording.binaries.len()),
            entered_spaces: defaults(recording.spaces.len()),
        }
    }

    /// Finds the file of an entry in `Recording::binaries`, the first time.
    pub fn binary(&self, index: u32) -> BinaryId {
        *self.binaries[index as usize].get_or_init(|| {
            let wanted = &self.recording.binaries[index as usize];
            (self.code).binary_id(self.recording.find(wanted, self.finder))
        })
    }

    fn bytes(&self, index: u32) -> ModuleBytes {
        *self.bytes[index as usize].get_or_init(|| {
            let id = self.binary(index);
            if self.distrusted.contains(&id) {
                return ModuleBytes::Distrusted;
            }
            let edits = self.patches.map(|it| it.edits(self.code.binary(id)));
            self.code.patch(id, &edits.unwrap_or_default())
        })
    }

    /// For an address outside every mapping, as the alias of KPTI's trampoline may be.
    pub fn in_trampoline(&self, ip: RuntimeAddress) -> Option<ModuleOffset> {
        let index = self.recording.kernel_binary()?;
        let binary = self.binary(index);
        let alias = self.code.binary(binary).trampoline();
        let alias = alias.filter(|alias| alias.contains(&ip.0))?;
        let module = self.code.module_id(ModuleKey {
            binary: Some(binary),
            file_offset: FileOffset(alias.start),
            len: alias.end - alias.start,
            load_address: LoadAddress::Fixed(RuntimeAddress(alias.start)),
            bytes: self.bytes(index),
        });
        let offset = ip.0 - alias.start;
        Some(ModuleOffset { module, offset })
    }

    pub fn has_entered_binary(&self, index: u32) -> bool {
        self.entered_binaries[index as usize].load(Ordering::Relaxed)
    }

    pub fn has_entered_space(&self, index: u32) -> bool {
        self.entered_spaces[index as usize].load(Ordering::Relaxed)
    }

    /// Entering a process counts as entering all that it maps.
    pub fn enter(&self, entered: &Entered) {
        let is_new =
            |&&index: &&u32| !self.entered_spaces[index as usize].swap(true, Ordering::Relaxed);
        let spaces = entered.spaces.iter().filter(is_new);
        let mappings = spaces.flat_map(|&index| &self.recording.spaces[index as usize].mappings);
        let mapped = mappings.map(|mapping| mapping.binary);
        for index in mapped.chain(entered.binaries.iter().copied()) {
            self.entered_binaries[index as usize].store(true, Ordering::Relaxed);
        }
    }

    /// An entry's file, if the trace entered it.
    pub fn looked_for(&self, index: u32) -> Option<BinaryId> {
        self.has_entered_binary(index).then(|| self.binary(index))
    }

    /// All the binaries that the trace entered.
    pub fn relevant_binaries(&self) -> Vec<BinaryId> {
        let indices = 0..self.binaries.len() as u32;
        let mut ids: Vec<_> = indices.filter_map(|index| self.looked_for(index)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.sort_by_key(|&id| self.code.binary_key(id));
        ids
    }

    fn space_map(&self, space: &Space) -> &SpaceMap {
        self.spaces[space.index as usize].get_or_init(|| {
            let lifetimes = space.mappings.iter().map(|mapping| &mapping.lifetime);
            let mut changes: Vec<_> = (lifetimes.flat_map(|it| [it.start, it.end]))
                .chain(space.execs.iter().map(|exec| exec.moment))
                .collect();
            changes.sort_unstable();
            changes.dedup();
            let start = space.mappings.iter().map(|it| it.start).min();
            let end = space.mappings.iter().map(|it| it.end).max();
            SpaceMap {
                span: start.unwrap_or_default()..end.unwrap_or_default(),
                modules: defaults(space.mappings.len()),
                changes,
                loaded: RwLock::default(),
            }
        })
    }

    /// Whether all of a process's mappings lie below all of the kernel's.
    pub fn lies_below(&self, process: &Space, kernel: Option<&Space>) -> bool {
        kernel.is_some_and(|it| self.space_map(process).span.end <= self.space_map(it).span.start)
    }

    /// How often the space has changed by `moment`, and when it next does.
    pub fn changes_by(&self, space: &Space, moment: Moment) -> (usize, Moment) {
        let changes = &self.space_map(space).changes;
        let count = changes.partition_point(|&change| change <= moment);
        (count, changes.get(count).copied().unwrap_or(Moment::MAX))
    }

    pub fn module(&self, space: &Space, mapping: u32) -> ModuleId {
        let space_map = self.space_map(space);
        *space_map.modules[mapping as usize].get_or_init(|| {
            let mapping = &space.mappings[mapping as usize];
            let binary = Some(self.binary(mapping.binary));
            let bytes = self.bytes(mapping.binary);
            let key = |load_address| ModuleKey {
                binary,
                file_offset: mapping.offset,
                len: mapping.end.0 - mapping.start.0,
                load_address,
                bytes,
            };
            if space.pid.is_none() {
                return self.code.module_id(key(LoadAddress::Fixed(mapping.start)));
            }
            let first_copy = key(LoadAddress::PerProcess(0));
            let loaded = &mut *space_map.loaded.write().expect("no thread panics");
            let module = loaded.module_at.entry((first_copy, mapping.start));
            *module.or_insert_with(|| {
                let copies = loaded.copies.entry(first_copy);
                let copy = *copies.and_modify(|count| *count += 1).or_default();
                let module = self.code.module_id(key(LoadAddress::PerProcess(copy)));
                loaded.starts.insert(module, mapping.start);
                module
            })
        })
    }

    /// Where a module that was reached in `space` begins.
    fn start(&self, space: SpaceId, module: ModuleId) -> RuntimeAddress {
        match self.code.module(module).key.load_address {
            LoadAddress::Fixed(start) => start,
            LoadAddress::PerProcess(_) => {
                let space_map = space.and_then(|index| self.spaces[index as usize].get());
                let loaded = &space_map
                    .expect("such a module is found in a process")
                    .loaded;
                loaded.read().expect("no thread panics").starts[&module]
            }
        }
    }

    /// The run-time address of a location that was reached in `space`.
    pub fn ip(&self, space: SpaceId, location: ModuleOffset) -> RuntimeAddress {
        self.start(space, location.module).plus(location.offset)
    }

    pub fn addresses(&self) -> Addresses<'_> {
        Addresses {
            load_map: self,
            starts: [None; _],
        }
    }

    /// The same location, in a module that has the same address in every space.
    pub fn pin(&self, space: SpaceId, location: ModuleOffset) -> ModuleOffset {
        let key = ModuleKey {
            load_address: LoadAddress::Fixed(self.start(space, location.module)),
            ..self.code.module(location.module).key
        };
        ModuleOffset {
            module: self.code.module_id(key),
            ..location
        }
    }
}

/// `LoadMap::ip` for many locations, mostly without its lock.
pub struct Addresses<'a> {
    load_map: &'a LoadMap<'a>,
    starts: [Option<(SpaceId, ModuleId, RuntimeAddress)>; 64],
}

impl Addresses<'_> {
    #[inline]
    pub fn ip(
        &mut self,
        space: SpaceId,
        ModuleOffset { module, offset }: ModuleOffset,
    ) -> RuntimeAddress {
        let slot = &mut self.starts[module.0.get() as usize % 64];
        let known = slot.filter(|known| (known.0, known.1) == (space, module));
        let found = || (space, module, self.load_map.start(space, module));
        let (.., start) = slot.insert(known.unwrap_or_else(found));
        start.plus(offset)
    }
}
