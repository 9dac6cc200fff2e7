//! Gathers each stream's excerpts into segments.

use std::collections::{BTreeMap, VecDeque};

use super::excerpt::{End, Item, Segment, Sizes};

/// What an item costs a decoder beyond its bytes, as bytes of trace.
const ITEM_BYTES: u64 = 64;
/// With many streams, segments are closed early once the open ones add up to this many full ones.
const MAX_OPEN_SEGMENTS: u64 = 64;

pub struct Queues<'a> {
    sizes: Sizes,
    /// Each stream's segment that is still being filled.
    open: BTreeMap<Option<u32>, Segment<'a>>,
    open_weight: u64,
    /// The one stream to keep, if not all.
    pub only: Option<Option<u32>>,
    pub closed: VecDeque<Segment<'a>>,
}

fn weight(segment: &Segment<'_>) -> u64 {
    segment.bytes + ITEM_BYTES * segment.items.len() as u64
}

impl<'a> Queues<'a> {
    pub fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            open: BTreeMap::new(),
            open_weight: 0,
            only: None,
            closed: VecDeque::new(),
        }
    }

    /// Adds an item that has `bytes` of its own.
    pub fn push(&mut self, stream: Option<u32>, item: Item<'a>, bytes: u64) {
        if self.only.is_some_and(|only| only != stream) {
            return;
        }
        let is_cut = matches!(&item, Item::Trace(last) if matches!(last.end, End::Cut { .. }));
        let segment = self.open.entry(stream).or_insert_with(|| Segment {
            stream,
            items: Vec::new(),
            bytes: 0,
            sizes: self.sizes,
        });
        segment.items.push(item);
        segment.bytes += bytes;
        self.open_weight += bytes + ITEM_BYTES;
        if is_cut || weight(segment) >= self.sizes.segment {
            self.open_weight -= weight(segment);
            self.closed.extend(self.open.remove(&stream));
        } else if self.open_weight >= MAX_OPEN_SEGMENTS * self.sizes.segment {
            self.close_all();
        }
    }

    pub fn close_all(&mut self) {
        self.closed
            .extend(std::mem::take(&mut self.open).into_values());
        self.open_weight = 0;
    }
}
