//! The run cache, which makes a few atoms and the address after them one look-up.
//! It gains 12% on a program that loops.

use super::targets::Epoch;
use crate::coresight::Run;
use crate::cpu::prefetch;
use crate::flow::image::LegId;

const SLOT_BITS: u32 = 14;
const SLOTS: usize = 1 << SLOT_BITS;
/// As many as leave a slot in one cache line.
pub const MAX_RUN_LEGS: usize = 8;

/// A run, and the node that it starts from.
#[derive(Clone, Copy, Default)]
pub struct RunKey {
    pub atoms: u64,
    /// As in `Run`.
    pub value: u64,
    pub epoch: Epoch,
    pub node: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Slot {
    legs: [LegId; MAX_RUN_LEGS],
    atoms: u64,
    value: u64,
    epoch: Epoch,
    node: u32,
    next: u32,
}

pub struct RunCache {
    slots: Box<[Slot; SLOTS]>,
}

/// `earlier` is the address before the run. It stands in for the node, so that a slot can be fetched
/// before the previous run is done.
#[inline(always)]
pub fn run_slot(run: &Run, earlier: u64) -> usize {
    let key = run.atoms ^ run.value << 12 ^ earlier << 30;
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
}

impl RunCache {
    pub(super) fn new() -> Self {
        // An array of this size would be built on the stack.
        let slots = vec![Slot::default(); SLOTS].try_into().ok();
        Self {
            slots: slots.expect("the length is right"),
        }
    }

    /// This lets the cache be larger than the processor's, which gains 3% on a compiler.
    #[inline]
    pub fn prefetch(&self, runs: &[Run]) {
        let mut earlier = 0;
        for run in runs {
            prefetch(&self.slots[run_slot(run, earlier)]);
            earlier = run.value;
        }
    }

    /// One leg for each taken atom, with others after them, and the node that the run leads to.
    #[inline(always)]
    pub fn get(&self, slot: usize, key: &RunKey) -> Option<(&[LegId; MAX_RUN_LEGS], u32)> {
        let slot = &self.slots[slot % SLOTS];
        let differences = slot.atoms ^ key.atoms
            | slot.value ^ key.value
            | slot.epoch.0 ^ key.epoch.0
            | u64::from(slot.node ^ key.node);
        (differences == 0).then_some((&slot.legs, slot.next))
    }

    #[inline(always)]
    pub fn store(&mut self, slot: usize, key: &RunKey, legs: &[LegId; MAX_RUN_LEGS], next: u32) {
        self.slots[slot % SLOTS] = Slot {
            legs: *legs,
            atoms: key.atoms,
            value: key.value,
            epoch: key.epoch,
            node: key.node,
            next,
        };
    }
}
