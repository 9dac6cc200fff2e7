//! A buffer's bytes from the oldest to the newest.

use std::borrow::Cow;
use std::ops::Range;

use crate::gap::{GapReason, Loss};
use crate::recording::storage::Storage;
use crate::recording::{Extents, Fragment, Framing, Window};

/// A whole number of frames.
pub const BLOCK_BYTES: u64 = 64 << 10;
/// What has been read leaves resident memory in steps of this much.
const RESIDENT_BYTES: u64 = 8 << 20;

const WRAPPED: Loss = Loss {
    reason: GapReason::Overflow,
    bytes: None,
    detail: "the trace buffer wrapped, and its oldest trace was overwritten",
};

/// A *place* in it counts from its oldest byte.
pub struct Ring<'a> {
    storage: &'a Storage,
    extents: Extents,
    has_wrapped: bool,
}

impl<'a> Ring<'a> {
    /// `files` hold the buffer, and the sink would have written next at offset `write_pointer`.
    pub fn new(
        storage: &'a Storage,
        files: Extents,
        write_pointer: Option<u64>,
    ) -> Result<Self, String> {
        let size = files.len_in_bytes();
        let mut ring = Self {
            storage,
            extents: files,
            has_wrapped: false,
        };
        let Some(pointer) = write_pointer else {
            return Ok(ring);
        };
        if pointer > size {
            return Err(format!(
                "has {size:#x} bytes, and --write-pointer is {pointer:#x}. Give an offset in the \
                 file: the sink's RWP less the buffer's base address"
            ));
        }
        // A ring that was cleared and has not filled has nothing after the pointer.
        ring.has_wrapped = ring.first_nonzero(pointer).is_some();
        let older = ring
            .extents
            .part(pointer..if ring.has_wrapped { size } else { pointer });
        let newer = ring.extents.part(0..pointer);
        ring.extents = older.iter().chain(&newer).cloned().collect();
        Ok(ring)
    }

    pub fn len(&self) -> u64 {
        self.extents.len_in_bytes()
    }

    /// As many of the bytes at these places as there are.
    pub fn read(&self, places: Range<u64>) -> Cow<'a, [u8]> {
        let bytes = |extent: &Range<u64>| self.storage.bytes(extent.clone());
        match &self.extents.part(places)[..] {
            [only] => Cow::Borrowed(bytes(only)),
            several => Cow::Owned(several.iter().flat_map(bytes).copied().collect()),
        }
    }

    /// The blocks from `start` on, each with its place. They do not stay in memory.
    pub fn blocks(&self, start: u64) -> impl Iterator<Item = (u64, Cow<'a, [u8]>)> {
        (start..self.len())
            .step_by(BLOCK_BYTES as usize)
            .map(move |place| {
                if place > start && (place - start).is_multiple_of(RESIDENT_BYTES) {
                    let read = self.extents.part(place - RESIDENT_BYTES..place);
                    read.iter()
                        .for_each(|extent| self.storage.release(extent.clone()));
                }
                (place, self.read(place..place + BLOCK_BYTES))
            })
    }

    pub fn first_nonzero(&self, start: u64) -> Option<u64> {
        self.blocks(start).find_map(|(place, block)| {
            // Unlike a search, this is compiled to vector instructions.
            let has_any = block.iter().fold(0, |all, byte| all | byte) != 0;
            let offset = has_any.then(|| block.iter().position(|&byte| byte != 0))?;
            Some(place + offset? as u64)
        })
    }

    /// The fragment of all bytes from `start` on.
    pub fn fragment(&self, start: u64, framing: Framing, stream: Option<u32>) -> Fragment {
        let skipped = Loss {
            reason: GapReason::NoSync,
            bytes: Some(start),
            detail: "bytes before the first whole frame",
        };
        let loss = match self.has_wrapped {
            true => Some(WRAPPED),
            false => (start > 0 && self.first_nonzero(0) < Some(start)).then_some(skipped),
        };
        Fragment {
            extents: self.extents.part(start..self.len()),
            framing,
            stream,
            tid: None,
            window: Window { start: 0, end: 0 },
            time: None,
            lost_before: loss.map(Box::new),
            lost_after: None,
            last_in_buffer: true,
        }
    }
}
