//! Cuts one source's bytes into excerpts.

use std::sync::Arc;

use super::excerpt::{End, Excerpt, Item, Sizes, Source, Start};
use super::look_ahead::TimestampScan;
use super::queues::Queues;
use crate::address::FileOffset;
use crate::coresight::{Lane, find_sync};
use crate::recording::Recording;

pub struct SourceCutter<'a> {
    source: Source,
    pub stream: Option<u32>,
    /// How the next excerpt begins, and the position of its first own byte.
    start: Start,
    position: u64,
    later_timestamp: Option<Arc<dyn Fn(u64) -> Option<u64> + Send + Sync + 'a>>,
}

impl<'a> SourceCutter<'a> {
    pub fn new(source: Source, stream: Option<u32>, barrier: Option<FileOffset>) -> Self {
        Self {
            source,
            stream,
            start: Start::Source { barrier },
            position: 0,
            later_timestamp: None,
        }
    }

    /// Cuts off as many full segments as `lane` holds.
    pub fn cut(
        &mut self,
        recording: &'a Recording,
        lane: &mut Lane,
        sizes: Sizes,
        queues: &mut Queues<'a>,
    ) {
        while let Some((position, after_sync)) = self.find_cut(recording, lane, sizes) {
            let later_timestamp = (self.later_timestamp).get_or_insert_with(|| {
                Arc::new(TimestampScan::new(recording, self.source).into_shared(sizes.overhang))
            });
            let end = End::Cut {
                position,
                later_timestamp: later_timestamp.clone(),
            };
            self.push(
                lane.split_keeping(position - sizes.lead_in),
                end,
                position,
                queues,
            );
            self.start = Start::Cut {
                position,
                after_sync,
            };
        }
    }

    /// Trace with no A-sync is cut too, so that it streams; its segments then decode in turn.
    fn find_cut(&self, recording: &Recording, lane: &Lane, sizes: Sizes) -> Option<(u64, bool)> {
        let first = self.position + sizes.segment;
        let last = lane.end().checked_sub(sizes.lead_in + sizes.overhang)?;
        let last = Some(last.min(first + sizes.segment)).filter(|&last| last > first)?;
        let config = &recording.units[self.source.unit as usize].config;
        match find_sync(config, lane.between(first..last)) {
            Some(offset) => Some((first + offset as u64 + sizes.lead_in, true)),
            None => (last == first + sizes.segment).then_some((last + sizes.lead_in, false)),
        }
    }

    pub fn end_at_barrier(&mut self, lane: &mut Lane, at: FileOffset, queues: &mut Queues<'a>) {
        let end = lane.end();
        self.push(lane.split_keeping(end), End::Barrier, end, queues);
        self.start = Start::Barrier(at);
    }

    pub fn end(mut self, lane: &mut Lane, queues: &mut Queues<'a>) {
        let end = lane.end();
        self.push(lane.split_keeping(end), End::Source, end, queues);
    }

    fn push(&mut self, bytes: Lane, end: End<'a>, own_end: u64, queues: &mut Queues<'a>) {
        let excerpt = Excerpt {
            source: self.source,
            bytes,
            start: self.start,
            end,
        };
        let own_start = std::mem::replace(&mut self.position, own_end);
        queues.push(self.stream, Item::Trace(excerpt), own_end - own_start);
    }
}
