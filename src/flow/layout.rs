//! Ties one recording's mappings to modules, and modules back to run-time addresses.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{OnceLock, RwLock};

use rustc_hash::FxHashMap;

use super::code::{BinaryId, Code, ModuleId, Seat, Shape, Spot};
use crate::binary::Binaries;
use crate::recording::{Recording, Space};

/// The `Space::index` of a process, or `None` for code that runs in no known one.
pub type SpaceId = Option<u32>;

/// A number that was never given before.
pub fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub struct Layouts<'a> {
    pub recording: &'a Recording,
    pub code: &'a Code,
    finder: &'a Binaries,
    binaries: Vec<OnceLock<BinaryId>>,
    layouts: Vec<OnceLock<Layout>>,
}

struct Layout {
    stamp: u64,
    modules: Vec<OnceLock<ModuleId>>,
    seats: RwLock<Seats>,
}

#[derive(Default)]
struct Seats {
    module_at: FxHashMap<(Shape, u64), ModuleId>,
    copies: FxHashMap<Shape, u32>,
    starts: FxHashMap<ModuleId, u64>,
}

impl<'a> Layouts<'a> {
    pub fn new(recording: &'a Recording, code: &'a Code, finder: &'a Binaries) -> Self {
        Self {
            recording,
            code,
            finder,
            binaries: recording.binaries.iter().map(|_| OnceLock::new()).collect(),
            layouts: recording.spaces.iter().map(|_| OnceLock::new()).collect(),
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
        for (space, layout) in self.recording.spaces.iter().zip(&self.layouts) {
            if space.pid.is_some() && layout.get().is_some() {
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

    fn layout(&self, space: &Space) -> &Layout {
        self.layouts[space.index as usize].get_or_init(|| Layout {
            stamp: unique(),
            modules: space.mappings.iter().map(|_| OnceLock::new()).collect(),
            seats: RwLock::default(),
        })
    }

    /// Tells this space from every other, in any recording.
    pub fn stamp(&self, space: &Space) -> u64 {
        self.layout(space).stamp
    }

    pub fn module(&self, space: &Space, mapping: u32) -> ModuleId {
        let layout = self.layout(space);
        *layout.modules[mapping as usize].get_or_init(|| {
            let mapping = &space.mappings[mapping as usize];
            let start = mapping.start.0;
            let shape = |seat| Shape {
                binary: Some(self.binary(mapping.binary)),
                file_offset: mapping.offset,
                len: mapping.end.0 - start,
                seat,
            };
            if space.pid.is_none() {
                return self.code.module_id(shape(Seat::Pinned(start)));
            }
            let first_copy = shape(Seat::Floating(0));
            let Seats {
                module_at,
                copies,
                starts,
            } = &mut *layout.seats.write().expect("no thread panics");
            *module_at.entry((first_copy, start)).or_insert_with(|| {
                let copy = *copies
                    .entry(first_copy)
                    .and_modify(|n| *n += 1)
                    .or_default();
                let module = self.code.module_id(shape(Seat::Floating(copy)));
                starts.insert(module, start);
                module
            })
        })
    }

    /// The run-time address of a spot that was reached in `space`.
    pub fn ip(&self, space: SpaceId, spot: Spot) -> u64 {
        let start = match self.code.module(spot.module).shape.seat {
            Seat::Pinned(start) => start,
            Seat::Floating(_) => {
                let layout = space.and_then(|index| self.layouts[index as usize].get());
                let seats = &layout.expect("only a process has floating modules").seats;
                seats.read().expect("no thread panics").starts[&spot.module]
            }
        };
        start.wrapping_add(spot.offset)
    }

    pub fn addresses(&self) -> Addresses<'_> {
        Addresses {
            layouts: self,
            starts: [None; _],
        }
    }

    /// The same spot, in a form that any other space can name.
    pub fn pin(&self, space: SpaceId, spot: Spot) -> Spot {
        let seat = Seat::Pinned(self.ip(space, Spot { offset: 0, ..spot }));
        let shape = Shape {
            seat,
            ..self.code.module(spot.module).shape
        };
        Spot {
            module: self.code.module_id(shape),
            ..spot
        }
    }
}

/// Gives many run-time addresses, with few looks at what threads share.
pub struct Addresses<'a> {
    layouts: &'a Layouts<'a>,
    starts: [Option<(SpaceId, ModuleId, u64)>; 64],
}

impl Addresses<'_> {
    #[inline]
    pub fn ip(&mut self, space: SpaceId, spot: Spot) -> u64 {
        let slot = &mut self.starts[spot.module.0.get() as usize % 64];
        let known = slot.filter(|known| (known.0, known.1) == (space, spot.module));
        let found = || {
            (
                space,
                spot.module,
                self.layouts.ip(space, Spot { offset: 0, ..spot }),
            )
        };
        slot.insert(known.unwrap_or_else(found))
            .2
            .wrapping_add(spot.offset)
    }
}
