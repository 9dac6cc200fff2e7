//! Decodes a series of fragments into batches of bounded size.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use super::batch::{Gap, LegBatch, Mark};
use super::cache::BlockCache;
use super::context::DecodeContext;
use super::follow::{CodeFollower, ExecutedRange};
use super::reader::Reader;
use super::state::ExecutionState;
use crate::coresight::{
    Consumer, Decoder, Deformatter, Element, FRAME_BYTES, Lane, Protocol, UNKNOWN_ID,
};
use crate::gap::{GapReason, Loss};
use crate::recording::{Fragment, Framing, HUGE_PAGE, IGNORED_UNIT, Recording};

/// Tracks are handed on when together they weigh this much.
const MAX_WEIGHT: usize = 3 << 16;
/// The input is dropped from resident memory in steps of this size.
const RELEASE_BYTES: u64 = 1 << 20;
/// The kernel maps at least this much around a page that is touched.
const FAULT_AROUND_BYTES: u64 = 64 << 10;

const BARRIER: Loss = Loss {
    reason: GapReason::Overflow,
    bytes: None,
    detail: "the trace buffer overflowed",
};

/// Takes what is decoded.
pub trait Output {
    /// Whether to report executed ranges, which is slow.
    const RANGES: bool = false;

    /// At most one batch of each stream, and the bytes of input read since the last call.
    fn batches(&mut self, batches: Vec<LegBatch>, bytes: u64) -> ControlFlow<()>;

    fn ranges(&mut self, _unit: u32, _ranges: &[ExecutedRange]) {}
}

/// The index in `Recording::units` of a lane's source, or `IGNORED_UNIT`.
pub fn unit_of(recording: &Recording, fragment: &Fragment, lane: u8) -> Option<u32> {
    match fragment.framing {
        Framing::Raw { unit } => Some(unit),
        Framing::Frames { sink } => *recording.sinks[sink as usize].get(usize::from(lane))?,
    }
}

#[expect(
    clippy::large_enum_variant,
    reason = "a box would be allocated for every fragment"
)]
enum Source<'a> {
    Unit {
        unit: u32,
        decoder: Decoder,
        follower: CodeFollower<'a>,
    },
    /// Bytes that no trace unit claims, and whether any is more than padding.
    Stray {
        has_trace: bool,
    },
    Ignored,
}

pub struct Decoding<'a, O> {
    context: &'a DecodeContext<'a>,
    cache: &'a mut BlockCache,
    output: O,
    deformatter: Deformatter,
    /// One for each of the deformatter's lanes.
    sources: Vec<Source<'a>>,
    /// The batches that no code follower holds.
    resting: BTreeMap<Option<u32>, LegBatch>,
    resting_weight: usize,
    /// The trace of each stream that has not begun yet.
    bytes_to_come: BTreeMap<Option<u32>, u64>,
    /// That at which batches are next handed on.
    most_weight: usize,
    bytes_read: u64,
    resident: Range<u64>,
}

impl<'a, O: Output> Decoding<'a, O> {
    pub fn run(
        context: &'a DecodeContext<'a>,
        cache: &'a mut BlockCache,
        fragments: Range<usize>,
        output: O,
    ) -> ControlFlow<()> {
        let mut bytes_to_come = BTreeMap::new();
        for fragment in &context.load_map.recording.fragments[fragments.clone()] {
            *bytes_to_come.entry(fragment.stream).or_default() += fragment.bytes();
        }
        let mut decoding = Self {
            bytes_to_come,
            context,
            cache,
            output,
            deformatter: Deformatter::default(),
            sources: Vec::new(),
            resting: BTreeMap::new(),
            resting_weight: 0,
            // The other cores have nothing to do until the first batch comes.
            most_weight: if fragments.start == 0 {
                MAX_WEIGHT / 8
            } else {
                MAX_WEIGHT
            },
            bytes_read: 0,
            resident: 0..0,
        };
        fragments
            .into_iter()
            .try_for_each(|index| decoding.fragment(index))?;
        decoding.release();
        decoding.hand_on()
    }

    fn recording(&self) -> &'a Recording {
        self.context.load_map.recording
    }

    fn fragment(&mut self, index: usize) -> ControlFlow<()> {
        let fragment = &self.recording().fragments[index];
        let mut reader = Reader::new(self.recording(), fragment, &mut self.deformatter);
        let start = fragment.extents.first().map(|extent| extent.start);
        let end = fragment.extents.last().map(|extent| extent.end - 1);
        fragment
            .lost_before
            .iter()
            .for_each(|loss| self.add_loss(fragment, fragment.stream, **loss, start));
        let mut barrier = None;
        while let Some(step) = reader.step(&mut self.deformatter) {
            self.add_sources(index, barrier);
            self.feed(false);
            if step.barrier {
                barrier = Some(
                    step.extent
                        .end
                        .saturating_sub(FRAME_BYTES as u64)
                        .max(step.extent.start),
                );
                self.feed(true);
                self.restart_sources(barrier);
            }
            self.note_read(step.extent);
            self.hand_on_if_heavy()?;
        }
        self.feed(true);
        if barrier.is_some()
            && !self
                .sources
                .iter()
                .any(|source| matches!(source, Source::Unit { .. }))
        {
            self.add_loss(fragment, fragment.stream, BARRIER, barrier);
        }
        self.finish_sources(fragment);
        if reader.leftover().iter().any(|&byte| byte != 0) {
            let bytes = Some(reader.leftover().len() as u64);
            let loss = Loss {
                reason: GapReason::Truncated,
                bytes,
                detail: "the fragment ends inside a frame",
            };
            self.add_loss(fragment, fragment.stream, loss, end);
        }
        fragment
            .lost_after
            .iter()
            .for_each(|loss| self.add_loss(fragment, fragment.stream, **loss, end));
        self.hand_on_if_heavy()
    }

    fn add_sources(&mut self, index: usize, barrier: Option<u64>) {
        let recording = self.recording();
        let fragment = &recording.fragments[index];
        while let Some(id) = self
            .deformatter
            .lanes()
            .get(self.sources.len())
            .map(|lane| lane.id)
        {
            let source = match unit_of(recording, fragment, id) {
                None => Source::Stray { has_trace: false },
                Some(IGNORED_UNIT) => Source::Ignored,
                Some(unit) => {
                    let stream = if recording.thread_streams.is_empty() {
                        Some(unit)
                    } else {
                        fragment.stream
                    };
                    let mut batch = self.take_batch(stream);
                    if matches!(fragment.framing, Framing::Raw { .. })
                        || self.sources.is_empty() && !recording.thread_streams.is_empty()
                    {
                        // Growing would copy, and `hand_on` gives back what is left over.
                        let most =
                            (self.most_weight + MAX_WEIGHT / 8).saturating_sub(batch.legs.len());
                        let later = self.bytes_to_come.remove(&fragment.stream).unwrap_or(0);
                        let bytes = fragment.bytes().max(later);
                        batch.legs.reserve(bytes.min(most as u64) as usize);
                    }
                    let state = ExecutionState::new(self.context, fragment, unit, id);
                    let mut follower = CodeFollower::new(state, index as u32, batch, O::RANGES);
                    if barrier.is_some() {
                        lose_at_barrier(
                            &mut follower,
                            0,
                            barrier.map(|at| recording.file_offset(at).0),
                        );
                    }
                    Source::Unit {
                        unit,
                        decoder: Decoder::new(&recording.units[unit as usize].config),
                        follower,
                    }
                }
            };
            self.sources.push(source);
        }
    }

    /// Decodes what the lanes hold. At the `end` of their packets, nothing is left in them.
    fn feed(&mut self, end: bool) {
        for (source, lane) in self.sources.iter_mut().zip(self.deformatter.lanes()) {
            let mut used = lane.unread().len();
            match source {
                Source::Unit {
                    unit,
                    decoder,
                    follower,
                } if end || used > 0 => {
                    std::mem::swap(&mut follower.cache, self.cache);
                    if end {
                        decoder.finish(used, lane.position(), follower);
                        follower.finish(lane.end());
                    } else {
                        used = decoder.feed(lane.unread(), lane.position(), follower);
                    }
                    std::mem::swap(&mut follower.cache, self.cache);
                    follower.batch.bytes += used as u64;
                    follower.place_gaps(lane);
                    if let Some(ranges) = &mut follower.ranges {
                        self.output.ranges(*unit, ranges);
                        ranges.clear();
                    }
                }
                Source::Stray { has_trace } => {
                    *has_trace |= lane.unread().iter().any(|&byte| byte != 0)
                }
                _ => {}
            }
            lane.consume(used);
        }
    }

    fn restart_sources(&mut self, barrier: Option<u64>) {
        let recording = self.recording();
        for (source, lane) in self.sources.iter_mut().zip(self.deformatter.lanes()) {
            if let Source::Unit {
                unit,
                decoder,
                follower,
            } = source
            {
                *decoder = Decoder::new(&recording.units[*unit as usize].config);
                lose_at_barrier(
                    follower,
                    lane.end(),
                    barrier.map(|at| recording.file_offset(at).0),
                );
            }
        }
    }

    fn finish_sources(&mut self, fragment: &Fragment) {
        let mut sources = std::mem::take(&mut self.sources);
        for (index, source) in sources.drain(..).enumerate() {
            match source {
                Source::Unit { follower, .. } => self.rest(follower.batch),
                Source::Stray { has_trace: true } => {
                    let lane = &self.deformatter.lanes()[index];
                    let (loss, origin) = (stray_loss(lane), Some(lane.origin(0)));
                    self.add_loss(fragment, None, loss, origin);
                }
                _ => {}
            }
        }
        self.sources = sources;
    }

    fn take_batch(&mut self, stream: Option<u32>) -> LegBatch {
        let batch = self
            .resting
            .remove(&stream)
            .unwrap_or_else(|| LegBatch::new(stream));
        self.resting_weight -= batch.weight();
        batch
    }

    fn rest(&mut self, batch: LegBatch) {
        self.resting_weight += batch.weight();
        // Two trace IDs in one thread's fragment: the batches cannot be joined, so one goes early.
        if let Some(earlier) = self.resting.insert(batch.stream, batch) {
            self.resting_weight -= earlier.weight();
            _ = self.output.batches(vec![earlier], 0);
        }
    }

    /// Adds a gap that lies outside any source's packets.
    fn add_loss(
        &mut self,
        fragment: &Fragment,
        stream: Option<u32>,
        loss: Loss,
        origin: Option<u64>,
    ) {
        let recording = self.recording();
        let mut batch = self.take_batch(stream);
        let unit = stream.filter(|_| recording.thread_streams.is_empty());
        let tid = stream.and(fragment.tid);
        let mark = Mark {
            leg: batch.legs.len(),
            time: fragment.time,
            cpu: unit.and_then(|unit| recording.units[unit as usize].cpu),
            pid: tid.and_then(|tid| recording.thread(tid, fragment.window.end).pid),
            tid,
        };
        let bytes = loss.bytes.unwrap_or(0);
        batch.bytes = batch.bytes.saturating_add(bytes);
        batch.undecoded_bytes = batch.undecoded_bytes.saturating_add(bytes);
        let file_offset = origin.map(|origin| recording.file_offset(origin).0);
        batch.gaps.push(Gap {
            file_offset,
            bytes: loss.bytes,
            ..Gap::new(mark, loss.reason, loss.detail)
        });
        self.rest(batch);
    }

    fn note_read(&mut self, extent: Range<u64>) {
        self.bytes_read += extent.end - extent.start;
        let joined = self.resident.start.min(extent.start)..self.resident.end.max(extent.end);
        // Fragments of several CPUs take turns, and lie a buffer's length apart.
        if joined.end - joined.start > 16 * RELEASE_BYTES || self.resident.is_empty() {
            self.release();
            self.resident = extent;
        } else {
            self.resident = joined;
        }
    }

    fn release(&mut self) {
        let Range { start, end } = std::mem::take(&mut self.resident);
        if start < end {
            self.recording()
                .release(start / HUGE_PAGE * HUGE_PAGE..end + FAULT_AROUND_BYTES);
        }
    }

    fn hand_on_if_heavy(&mut self) -> ControlFlow<()> {
        let weight = |source: &Source<'_>| match source {
            Source::Unit { follower, .. } => follower.batch.weight(),
            _ => 0,
        };
        if self.resting_weight + self.sources.iter().map(weight).sum::<usize>() < self.most_weight {
            return ControlFlow::Continue(());
        }
        self.most_weight = MAX_WEIGHT.min(2 * self.most_weight);
        self.hand_on()
    }

    fn hand_on(&mut self) -> ControlFlow<()> {
        let mut batches: Vec<_> = std::mem::take(&mut self.resting).into_values().collect();
        self.resting_weight = 0;
        for (source, lane) in self.sources.iter_mut().zip(self.deformatter.lanes()) {
            if let Source::Unit { follower, .. } = source {
                batches.push(follower.cut(lane.position()));
                let legs = batches[batches.len() - 1].legs.len();
                follower
                    .batch
                    .legs
                    .reserve(MAX_WEIGHT.min(2 * legs) + legs / 8);
            }
        }
        for batch in &mut batches {
            batch.legs.shrink_to_fit();
            batch.timestamps.shrink_to(batch.timestamps.len() + 1);
        }
        self.output
            .batches(batches, std::mem::take(&mut self.bytes_read))
    }
}

fn lose_at_barrier(follower: &mut CodeFollower<'_>, position: u64, file_offset: Option<u64>) {
    follower.element(Element::Lost(BARRIER), position);
    if let Some(gap) = follower.batch.gaps.last_mut() {
        (gap.position, gap.file_offset) = (None, file_offset);
    }
}

fn stray_loss(lane: &Lane) -> Loss {
    let (reason, detail) = match lane.id {
        UNKNOWN_ID => (GapReason::NoSync, "frames before the first trace ID"),
        _ => (
            GapReason::UnknownTraceId,
            "frames with a trace ID that no trace unit has",
        ),
    };
    Loss {
        reason,
        bytes: Some(lane.end()),
        detail,
    }
}
