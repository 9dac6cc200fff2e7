//! One decoder's memory of hops, which makes several packets one look-up.

use super::code::LegId;
use crate::coresight::{Hop, KnownHops};

const SLOT_BITS: u32 = 13;
const SLOTS: usize = 1 << SLOT_BITS;
/// As many as leave a hop in one cache line.
const MOST_LEGS: usize = 6;

/// Where a walker stands.
#[derive(Clone, Copy)]
pub struct Start {
    pub node: u32,
    /// As in `Departure`.
    pub view: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Slot {
    legs: [LegId; MOST_LEGS],
    packets: u64,
    base: u64,
    /// A view has no use for its highest byte, which holds the number of legs.
    view_and_len: u64,
    note: u64,
    node: u32,
    next: u32,
}

const LEN_SHIFT: u32 = 56;

/// The default value has no room, and only holds a place.
#[derive(Default)]
pub struct Hops {
    slots: Vec<Slot>,
    /// One for each slot. A hop that is not there is mostly told so without a miss of the cache.
    tags: Vec<u8>,
}

/// A hop's index and its tag. The index leaves the node out, so that a look-up need not wait for
/// the one before.
#[inline(always)]
fn place(hop: &Hop, node: u32) -> (usize, u8) {
    let key = hop.packets.swap_bytes() ^ hop.hint << 14;
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS - u8::BITS);
    ((hash >> u8::BITS) as usize, hash as u8 ^ node as u8)
}

impl Hops {
    pub fn new() -> Self {
        Self {
            slots: vec![Slot::default(); SLOTS],
            tags: vec![0; SLOTS],
        }
    }

    #[inline(always)]
    pub fn remember(&mut self, hop: &Hop, start: Start, legs: &[LegId], next: u32, note: u64) {
        if legs.len() <= MOST_LEGS {
            let (index, tag) = place(hop, start.node);
            self.tags[index] = tag;
            self.slots[index] = Slot {
                legs: std::array::from_fn(|index| legs.get(index).copied().unwrap_or_default()),
                packets: hop.packets,
                base: hop.base,
                view_and_len: start.view | (legs.len() as u64) << LEN_SHIFT,
                note,
                node: start.node,
                next,
            };
        }
    }

    /// Until it is dropped, the hopper moves `cursor` and adds to `legs`.
    #[inline(always)]
    pub fn hopper<'a>(
        &'a self,
        view: u64,
        cursor: &'a mut u32,
        legs: &'a mut Vec<LegId>,
    ) -> Hopper<'a> {
        legs.reserve(MOST_LEGS);
        Hopper {
            slots: self.slots[..].try_into().expect("a walker holds the cache"),
            tags: self.tags[..].try_into().expect("a walker holds the cache"),
            here: Start {
                node: *cursor,
                view,
            },
            len: legs.len(),
            last_len: legs.capacity() - MOST_LEGS,
            start: legs.as_mut_ptr(),
            cursor,
            legs,
        }
    }
}

/// Holds copies of what changes with each hop, so that they can stay in registers.
pub struct Hopper<'a> {
    slots: &'a [Slot; SLOTS],
    tags: &'a [u8; SLOTS],
    here: Start,
    start: *mut LegId,
    len: usize,
    /// The greatest `len` that leaves room for a slot's legs.
    last_len: usize,
    cursor: &'a mut u32,
    legs: &'a mut Vec<LegId>,
}

impl KnownHops for Hopper<'_> {
    #[inline(always)]
    fn take(&mut self, hop: &Hop) -> Option<u64> {
        let (index, tag) = place(hop, self.here.node);
        let slot = Some(&self.slots[index]).filter(|_| self.tags[index] == tag)?;
        let differences = slot.packets ^ hop.packets
            | slot.base ^ hop.base
            | (slot.view_and_len ^ self.here.view) << (u64::BITS - LEN_SHIFT)
            | u64::from(slot.node ^ self.here.node);
        (differences == 0 && self.len <= self.last_len).then(|| {
            // SAFETY: there is room for all the slot's legs. A copy of fixed size needs no branch.
            unsafe {
                self.start
                    .add(self.len)
                    .cast::<[LegId; MOST_LEGS]>()
                    .write(slot.legs)
            };
            self.len += (slot.view_and_len >> LEN_SHIFT) as usize;
            self.here.node = slot.next;
            slot.note
        })
    }
}

impl Drop for Hopper<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.cursor = self.here.node;
        // SAFETY: `take` has written every leg that it counted.
        unsafe { self.legs.set_len(self.len) };
    }
}
