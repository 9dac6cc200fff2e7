//! The binaries, modules and legs that decoders have met, shared by all threads.

use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::ids::{BinaryId, LegId, ModuleId, ModuleOffset};
use super::leg::{Kind, Leg, Rules};
use super::module::{LoadAddress, Module, ModuleBytes, ModuleKey};
use super::place::Place;
use super::walk::Walk;
use crate::address::{BinaryAddress, FileOffset, RuntimeAddress};
use crate::binary::{Binary, Edits, PatchedCode};
use crate::interner::Interner;
use crate::isa::{Instruction, Isa};

#[derive(Clone, Copy)]
pub struct LegFacts {
    pub leg: Leg,
    /// Empty where trace begins.
    pub from: Place,
    pub to: Place,
}

/// Part of a leg, up to a waypoint or the leg's end.
#[derive(Clone, Copy)]
pub struct Block {
    pub start: u64,
    pub module: ModuleId,
    pub bytes: u32,
    pub instructions: u32,
    pub last_size: u8,
    pub isa: Isa,
    /// What its last instruction is, if that is a branch.
    pub branch: Option<Kind>,
}

impl Block {
    pub fn first(&self) -> ModuleOffset {
        ModuleOffset {
            module: self.module,
            offset: self.start,
        }
    }

    pub fn last(&self) -> ModuleOffset {
        ModuleOffset {
            module: self.module,
            offset: self.start + u64::from(self.bytes - u32::from(self.last_size)),
        }
    }
}

pub struct Code {
    binaries: Interner<Arc<Binary>>,
    /// By the binary and a hash of its edits.
    patched: Interner<((BinaryId, u128), Arc<PatchedCode>)>,
    modules: Interner<Module>,
    legs: Interner<LegFacts>,
}

impl Default for Code {
    fn default() -> Self {
        let code = Self {
            binaries: Interner::default(),
            patched: Interner::default(),
            modules: Interner::default(),
            legs: Interner::default(),
        };
        let file_offset = FileOffset(0);
        code.module_id(ModuleKey {
            binary: None,
            file_offset,
            len: u64::MAX,
            load_address: LoadAddress::Fixed(RuntimeAddress(0)),
            bytes: ModuleBytes::OfBinary,
        });
        code
    }
}

impl Code {
    pub fn binary_id(&self, binary: Arc<Binary>) -> BinaryId {
        let identity = |binary: &Arc<Binary>| Arc::as_ptr(binary).addr();
        BinaryId(self.binaries.number(identity(&binary), identity, || binary))
    }

    pub fn binary(&self, id: BinaryId) -> &Binary {
        &self.binaries.values[id.0 as usize]
    }

    pub fn patch(&self, id: BinaryId, edits: &Edits) -> ModuleBytes {
        if *edits == Edits::default() {
            return ModuleBytes::OfBinary;
        }
        let mut hasher = Xxh3::new();
        edits.hash(&mut hasher);
        let key = (id, hasher.digest128());
        let new = || (key, Arc::new(self.binary(id).patched(edits)));
        ModuleBytes::Patched(self.patched.number(key, |known| known.0, new))
    }

    pub fn module_id(&self, key: ModuleKey) -> ModuleId {
        let new = || {
            let binary = key.binary.map(|id| &self.binaries.values[id.0 as usize]);
            let patched = match key.bytes {
                ModuleBytes::Patched(index) => Some(&self.patched.values[index as usize].1),
                _ => None,
            };
            Module::new(key, binary.cloned(), patched.cloned())
        };
        let index = self.modules.number(key, |module| module.key, new);
        ModuleId(NonZeroU32::MIN.saturating_add(index))
    }

    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules.values[id.0.get() as usize - 1]
    }

    pub fn leg_id(&self, leg: Leg) -> LegId {
        LegId(self.legs.number(
            leg,
            |facts| facts.leg,
            || {
                let from = if leg.kind == Kind::TraceBegin {
                    Place::default()
                } else {
                    self.place(leg.source())
                };
                let to = leg
                    .to
                    .map(|to| self.place_near(to, (leg.source(), &from)))
                    .unwrap_or_default();
                LegFacts { leg, from, to }
            },
        ))
    }

    #[inline]
    pub fn facts(&self, id: LegId) -> &LegFacts {
        &self.legs.values[id.0 as usize]
    }

    #[inline]
    pub fn leg(&self, id: LegId) -> &Leg {
        &self.facts(id).leg
    }

    /// Whether a leg has the same run-time addresses in every address space.
    pub fn lies_alike_everywhere(&self, id: LegId) -> bool {
        let leg = self.leg(id);
        let is_fixed = |id| matches!(self.module(id).key.load_address, LoadAddress::Fixed(_));
        is_fixed(leg.module) && leg.to.is_none_or(|to| is_fixed(to.module))
    }

    /// Above every leg's number.
    pub fn leg_count(&self) -> usize {
        self.legs.limit()
    }

    /// How many legs and binaries are kept, as a measure of memory and of open maps.
    pub fn size(&self) -> (usize, usize) {
        let copied = self.patched.values.iter().map(|(_, it)| it.1.copied_bytes);
        let copies_as_legs = copied.sum::<usize>() / size_of::<LegFacts>();
        (self.leg_count() + copies_as_legs, self.binaries.limit())
    }

    pub fn place(&self, location: ModuleOffset) -> Place {
        let module = self.module(location.module);
        let address = module.address(location.offset);
        let function = address
            .zip(module.binary.as_ref())
            .and_then(|(at, binary)| binary.function_at(at));
        Place::new(module.key.binary, address, function)
    }

    /// The demangled name of a place's function.
    #[inline]
    pub fn symbol(&self, place: &Place) -> Option<&str> {
        self.binary(place.binary()?).symbol(place.function()?)
    }

    #[inline]
    pub fn function_start(&self, place: &Place) -> Option<BinaryAddress> {
        let index = place.function()? as usize;
        Some(self.binary(place.binary()?).functions()[index].address)
    }

    /// The instructions from `start` on, for as long as there is code.
    pub fn instructions(
        &self,
        start: ModuleOffset,
        isa: Isa,
    ) -> impl Iterator<Item = (ModuleOffset, Instruction)> {
        let module = self.module(start.module);
        let at = move |offset| {
            Some((
                ModuleOffset { offset, ..start },
                module.instruction(offset, isa)?,
            ))
        };
        std::iter::successors(at(start.offset), move |(location, last)| {
            at(location.offset + u64::from(last.size))
        })
    }

    /// The instruction of a leg that has `index` others before it.
    pub fn nth_instruction(&self, leg: &Leg, index: u32) -> Option<(ModuleOffset, Instruction)> {
        let (bytes, index) = if leg.isa == Isa::T32 {
            (0, index)
        } else {
            (4 * u64::from(index), 0)
        };
        self.instructions(
            ModuleOffset {
                module: leg.module,
                offset: leg.start + bytes,
            },
            leg.isa,
        )
        .nth(index as usize)
    }

    /// Orders binaries as no race can change.
    pub fn binary_key(&self, id: BinaryId) -> impl Ord + use<'_> {
        let binary = self.binary(id);
        (
            &binary.dso,
            &binary.build_id,
            binary.file(),
            binary.segments().first().map(|segment| segment.address),
        )
    }

    /// The block from `first` on, cut short if it reaches the offset `end`. With it comes the offset
    /// that its branch goes to, if that is direct and stays in the module.
    pub fn block(
        &self,
        first: ModuleOffset,
        isa: Isa,
        rules: Rules,
        end: u64,
    ) -> (Block, Option<u64>) {
        let module = self.module(first.module);
        let mut walk = Walk::resumed(first, isa, rules, module);
        let met = walk.advance_to_waypoint(module, end);
        let target = met
            .and_then(|met| met.instruction.target)
            .map(|(offset, _)| offset);
        let block = Block {
            start: first.offset,
            module: first.module,
            bytes: (walk.next - first.offset) as u32,
            instructions: walk.instructions,
            last_size: walk.leg(Kind::Silent).last_size,
            isa,
            branch: met.and_then(|met| met.branch_kind()),
        };
        (block, target.filter(|&offset| offset < module.key.len))
    }

    /// `place`, for a module offset that is likely in the same function as one whose place is `known`.
    pub fn place_near(
        &self,
        location: ModuleOffset,
        (near, known): (ModuleOffset, &Place),
    ) -> Place {
        let address = known.address().map(|address| {
            address
                .0
                .wrapping_add(location.offset.wrapping_sub(near.offset))
        });
        let home = known
            .binary()
            .zip(known.function())
            .map(|(id, index)| &self.binary(id).functions()[index as usize]);
        match address
            .zip(home)
            .filter(|(address, home)| address.wrapping_sub(home.address.0) < home.size)
        {
            Some((address, _)) if location.module == near.module => Place::new(
                known.binary(),
                Some(BinaryAddress(address)),
                known.function(),
            ),
            _ => self.place(location),
        }
    }
}
