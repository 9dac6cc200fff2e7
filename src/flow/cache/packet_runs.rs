//! The packet run cache, which makes a few atom packets and the address after them one look-up.
//! It gains 10 to 18% on programs that loop and have few timestamps.

use super::targets::Epoch;
use crate::coresight::{KnownRuns, PacketRun};
use crate::flow::image::LegId;

const SLOT_BITS: u32 = 13;
const SLOTS: usize = 1 << SLOT_BITS;
/// As many as leave a slot in one cache line.
const MAX_LEGS: usize = 6;
const LEN_SHIFT: u32 = 56;

/// Where the code follower stands before a packet run.
#[derive(Clone, Copy)]
pub struct Start {
    pub node: u32,
    pub epoch: Epoch,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Slot {
    legs: [LegId; MAX_LEGS],
    packets: u64,
    base: u64,
    /// The number of legs is in the highest byte.
    epoch_and_len: u64,
    /// What the packet decoder asked to be given back.
    note: u64,
    node: u32,
    next: u32,
}

pub struct PacketRuns {
    slots: Box<[Slot; SLOTS]>,
    /// A byte of each slot's hash. These stay in the processor's cache, and rule out most misses.
    tags: Box<[u8; SLOTS]>,
}

/// A run's slot and its tag. The slot does not depend on the node, so the processor can fetch it
/// before the previous run is done.
#[inline(always)]
fn place(run: &PacketRun, node: u32) -> (usize, u8) {
    let key = run.packets.swap_bytes() ^ run.hint << 14;
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS - u8::BITS);
    ((hash >> u8::BITS) as usize, hash as u8 ^ node as u8)
}

impl PacketRuns {
    pub(super) fn new() -> Self {
        // An array of this size would be built on the stack.
        let slots = vec![Slot::default(); SLOTS].try_into().ok();
        Self {
            slots: slots.expect("the length is right"),
            tags: Box::new([0; SLOTS]),
        }
    }

    /// From `start`, the run made `legs` and led to the node `next`.
    #[inline(always)]
    pub fn store(&mut self, run: &PacketRun, start: Start, legs: &[LegId], next: u32, note: u64) {
        if legs.len() <= MAX_LEGS {
            let (index, tag) = place(run, start.node);
            self.tags[index] = tag;
            self.slots[index] = Slot {
                legs: std::array::from_fn(|index| legs.get(index).copied().unwrap_or_default()),
                packets: run.packets,
                base: run.base,
                epoch_and_len: start.epoch.0 | (legs.len() as u64) << LEN_SHIFT,
                note,
                node: start.node,
                next,
            };
        }
    }

    /// Until it is dropped, the replayer moves `cursor` and adds to `legs`.
    #[inline(always)]
    pub fn replayer<'a>(
        &'a self,
        epoch: Epoch,
        cursor: &'a mut u32,
        legs: &'a mut Vec<LegId>,
    ) -> impl KnownRuns {
        legs.reserve(MAX_LEGS);
        Replayer {
            slots: &self.slots,
            tags: &self.tags,
            here: Start {
                node: *cursor,
                epoch,
            },
            len: legs.len(),
            max_len: legs.capacity() - MAX_LEGS,
            start: legs.as_mut_ptr(),
            cursor,
            legs,
        }
    }
}

/// Holds copies of what changes with each run, so that they can stay in registers.
struct Replayer<'a> {
    slots: &'a [Slot; SLOTS],
    tags: &'a [u8; SLOTS],
    here: Start,
    start: *mut LegId,
    len: usize,
    /// The greatest `len` that leaves room for a slot's legs.
    max_len: usize,
    cursor: &'a mut u32,
    legs: &'a mut Vec<LegId>,
}

impl KnownRuns for Replayer<'_> {
    #[inline(always)]
    fn take(&mut self, run: &PacketRun) -> Option<u64> {
        let (index, tag) = place(run, self.here.node);
        let slot = Some(&self.slots[index]).filter(|_| self.tags[index] == tag)?;
        let differences = slot.packets ^ run.packets
            | slot.base ^ run.base
            | (slot.epoch_and_len ^ self.here.epoch.0) << (u64::BITS - LEN_SHIFT)
            | u64::from(slot.node ^ self.here.node);
        (differences == 0 && self.len <= self.max_len).then(|| {
            // SAFETY: there is room for all the slot's legs. A copy of fixed size needs no branch.
            unsafe {
                let end = self.start.add(self.len);
                end.cast::<[LegId; MAX_LEGS]>().write(slot.legs);
            }
            self.len += (slot.epoch_and_len >> LEN_SHIFT) as usize;
            self.here.node = slot.next;
            slot.note
        })
    }
}

impl Drop for Replayer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.cursor = self.here.node;
        // SAFETY: `take` has written every leg that it counted.
        unsafe { self.legs.set_len(self.len) };
    }
}
