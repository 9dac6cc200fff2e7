//! Takes the heap's first page faults on a core that has nothing else to do yet.
//!
//! The kernel clears each new page, and in a virtual machine may first have to get it from the
//! host. That is a twentieth of a short conversion or more, and at first only decoders have work.

use std::hint::black_box;

use crate::recording::HUGE_PAGE;

/// About what a conversion takes beside its decoders.
const BYTES: usize = 22 << 20;

/// Touches one huge page after another while `is_idle`, and leaves them with the allocator. Where
/// the heap is not made as the command's is, this gains nothing and costs a few small pages.
///
/// `MADV_POPULATE_WRITE` would hold a lock that other threads need in order to start.
pub(super) fn prepare(mut is_idle: impl FnMut() -> bool) {
    let mut room = Vec::<u8>::with_capacity(BYTES);
    let pages = room.spare_capacity_mut().chunks_mut(HUGE_PAGE as usize);
    for page in pages.take_while(|_| is_idle()) {
        black_box(page[0].write(0));
    }
}
