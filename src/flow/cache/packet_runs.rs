//! One decoder's memory of packet runs, which makes several packets one look-up.

use crate::coresight::{KnownRuns, PacketRun};
use crate::flow::image::LegId;

const SLOT_BITS: u32 = 13;
const SLOTS: usize = 1 << SLOT_BITS;
/// As many as leave a packet run in one cache line.
const MAX_LEGS: usize = 6;

/// Where a code follower stands.
#[derive(Clone, Copy)]
pub struct Start {
    pub node: u32,
    /// As in `Departure`.
    pub epoch: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Slot {
    legs: [LegId; MAX_LEGS],
    packets: u64,
    base: u64,
    /// A epoch has no use for its highest byte, which holds the number of legs.
    epoch_and_len: u64,
    note: u64,
    node: u32,
    next: u32,
}

const LEN_SHIFT: u32 = 56;

/// The default value has no room, and only holds a place.
#[derive(Default)]
pub struct PacketRuns {
    slots: Vec<Slot>,
    /// One for each slot. A packet run that is not there is mostly told so without a miss of the cache.
    tags: Vec<u8>,
}

/// A packet run's index and its tag. The index leaves the node out, so that a look-up need not wait for
/// the one before.
#[inline(always)]
fn place(packet_run: &PacketRun, node: u32) -> (usize, u8) {
    let key = packet_run.packets.swap_bytes() ^ packet_run.hint << 14;
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS - u8::BITS);
    ((hash >> u8::BITS) as usize, hash as u8 ^ node as u8)
}

impl PacketRuns {
    pub fn new() -> Self {
        Self {
            slots: vec![Slot::default(); SLOTS],
            tags: vec![0; SLOTS],
        }
    }

    #[inline(always)]
    pub fn remember(
        &mut self,
        packet_run: &PacketRun,
        start: Start,
        legs: &[LegId],
        next: u32,
        note: u64,
    ) {
        if legs.len() <= MAX_LEGS {
            let (index, tag) = place(packet_run, start.node);
            self.tags[index] = tag;
            self.slots[index] = Slot {
                legs: std::array::from_fn(|index| legs.get(index).copied().unwrap_or_default()),
                packets: packet_run.packets,
                base: packet_run.base,
                epoch_and_len: start.epoch | (legs.len() as u64) << LEN_SHIFT,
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
        epoch: u64,
        cursor: &'a mut u32,
        legs: &'a mut Vec<LegId>,
    ) -> Replayer<'a> {
        legs.reserve(MAX_LEGS);
        Replayer {
            slots: self.slots[..]
                .try_into()
                .expect("a follower holds the cache"),
            tags: self.tags[..]
                .try_into()
                .expect("a follower holds the cache"),
            here: Start {
                node: *cursor,
                epoch,
            },
            len: legs.len(),
            last_len: legs.capacity() - MAX_LEGS,
            start: legs.as_mut_ptr(),
            cursor,
            legs,
        }
    }
}

/// Holds copies of what changes with each packet run, so that they can stay in registers.
pub struct Replayer<'a> {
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

impl KnownRuns for Replayer<'_> {
    #[inline(always)]
    fn take(&mut self, packet_run: &PacketRun) -> Option<u64> {
        let (index, tag) = place(packet_run, self.here.node);
        let slot = Some(&self.slots[index]).filter(|_| self.tags[index] == tag)?;
        let differences = slot.packets ^ packet_run.packets
            | slot.base ^ packet_run.base
            | (slot.epoch_and_len ^ self.here.epoch) << (u64::BITS - LEN_SHIFT)
            | u64::from(slot.node ^ self.here.node);
        (differences == 0 && self.len <= self.last_len).then(|| {
            // SAFETY: there is room for all the slot's legs. A copy of fixed size needs no branch.
            unsafe {
                self.start
                    .add(self.len)
                    .cast::<[LegId; MAX_LEGS]>()
                    .write(slot.legs)
            };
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
