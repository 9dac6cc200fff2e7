//! Reads the fragments in order, and sorts their bytes into each stream's segments.

use std::collections::BTreeMap;
use std::ops::Range;

use super::excerpt::{Item, LostTrace, Segment, Sizes, Source};
use super::queues::Queues;
use super::reader::{Reader, unit_of};
use super::source::SourceCutter;
use crate::coresight::{Deformatter, FRAME_BYTES, Lane, UNKNOWN_ID};
use crate::gap::{GapReason, Loss};
use crate::recording::{Fragment, IGNORED_UNIT, Recording};

/// Input that has been read leaves resident memory once it spans this much.
const RESIDENT_BYTES: u64 = 16 << 20;

/// A recording's segments, as an iterator. The cuts depend on the input and the sizes alone.
pub struct Segments<'a> {
    recording: &'a Recording,
    sizes: Sizes,
    deformatter: Deformatter,
    queues: Queues<'a>,
    /// The fragment that is being read, or else the next.
    fragment: usize,
    /// The fragments to read after it, if not all.
    chosen: Option<std::vec::IntoIter<u32>>,
    pass: Option<Pass<'a>>,
    resident: Range<u64>,
}

/// One reading of a fragment. Sources that share a stream, as in a per-thread recording, must not
/// be interleaved, so each further one takes another pass.
struct Pass<'a> {
    reader: Reader<'a>,
    /// One for each of the deformatter's lanes.
    uses: Vec<LaneUse<'a>>,
    /// The trace IDs that earlier passes dealt with.
    done: Vec<u8>,
    /// Where in the input the last barrier lay.
    barrier: Option<u64>,
}

enum LaneUse<'a> {
    Source(SourceCutter<'a>),
    /// Bytes that no trace unit claims: where they begin, and whether any is more than padding.
    Stray {
        origin: u64,
        has_trace: bool,
    },
    /// A source of a stream that is not wanted.
    Unwanted,
    LeftForNextPass,
    Ignored,
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    fn next(&mut self) -> Option<Segment<'a>> {
        while self.queues.closed.is_empty() {
            let Some(fragment) = self.recording.fragments.get(self.fragment) else {
                self.release();
                self.queues.close_all();
                break;
            };
            let pass = self.pass.take().unwrap_or_else(|| self.begin(fragment));
            self.pass = self.step(fragment, pass);
        }
        self.queues.closed.pop_front()
    }
}

impl<'a> Segments<'a> {
    pub fn new(recording: &'a Recording, sizes: Sizes) -> Self {
        Self {
            recording,
            sizes,
            deformatter: Deformatter::default(),
            queues: Queues::new(sizes),
            fragment: 0,
            chosen: None,
            pass: None,
            resident: 0..0,
        }
    }

    /// Those of one stream, whose `fragments` are as `fragments_by_stream` gives them.
    pub fn of_stream(
        recording: &'a Recording,
        sizes: Sizes,
        stream: Option<u32>,
        fragments: Vec<u32>,
    ) -> Self {
        let mut segments = Self::new(recording, sizes);
        (segments.queues.only, segments.chosen) = (Some(stream), Some(fragments.into_iter()));
        segments.go_to_next_fragment();
        segments
    }

    /// Reads everything, since frames may hold the trace of any CPU.
    pub fn fragments_by_stream(self) -> BTreeMap<Option<u32>, Vec<u32>> {
        let mut streams = BTreeMap::<_, Vec<_>>::new();
        for segment in self {
            let fragments = streams.entry(segment.stream).or_default();
            for item in &segment.items {
                let fragment = match item {
                    Item::Trace(excerpt) => excerpt.source.fragment,
                    Item::Lost(lost) => lost.fragment,
                };
                fragments.extend((fragments.last() != Some(&fragment)).then_some(fragment));
            }
        }
        streams
    }

    fn go_to_next_fragment(&mut self) {
        self.fragment = match &mut self.chosen {
            Some(chosen) => chosen.next().map_or(usize::MAX, |next| next as usize),
            None => self.fragment + 1,
        };
    }

    fn begin(&mut self, fragment: &'a Fragment) -> Pass<'a> {
        if let Some(loss) = &fragment.lost_before {
            let start = fragment.extents.first().map(|extent| extent.start);
            self.lose(fragment.stream, **loss, start);
        }
        self.new_pass(fragment, Vec::new())
    }

    fn new_pass(&mut self, fragment: &'a Fragment, done: Vec<u8>) -> Pass<'a> {
        Pass {
            reader: Reader::new(self.recording, fragment, &mut self.deformatter),
            uses: Vec::new(),
            done,
            barrier: None,
        }
    }

    /// Reads one block. Gives `None` at the fragment's end.
    fn step(&mut self, fragment: &'a Fragment, mut pass: Pass<'a>) -> Option<Pass<'a>> {
        let Some(step) = pass.reader.step(&mut self.deformatter) else {
            return self.end_pass(fragment, pass);
        };
        let recording = self.recording;
        for lane in &self.deformatter.lanes()[pass.uses.len()..] {
            pass.add_lane(recording, self.fragment, lane, self.queues.only);
        }
        let last_frame = step.extent.end.saturating_sub(FRAME_BYTES as u64);
        let barrier = step.barrier.then(|| last_frame.max(step.extent.start));
        pass.barrier = barrier.or(pass.barrier);
        for (lane_use, lane) in pass.uses.iter_mut().zip(self.deformatter.lanes()) {
            if let LaneUse::Source(cutter) = lane_use {
                cutter.cut(recording, lane, self.sizes, &mut self.queues);
                if let Some(origin) = barrier {
                    cutter.end_at_barrier(lane, recording.file_offset(origin), &mut self.queues);
                }
                continue;
            }
            if let LaneUse::Stray { has_trace, .. } = lane_use {
                *has_trace |= lane.unread().iter().any(|&byte| byte != 0);
            }
            lane.consume(lane.unread().len());
        }
        self.note_read(step.extent);
        Some(pass)
    }

    fn end_pass(&mut self, fragment: &'a Fragment, mut pass: Pass<'a>) -> Option<Pass<'a>> {
        let is_source = |it: &LaneUse<'_>| matches!(it, LaneUse::Source(_) | LaneUse::Unwanted);
        let has_source = pass.uses.iter().any(is_source);
        if pass.barrier.is_some() && !has_source {
            self.lose(fragment.stream, Loss::BARRIER, pass.barrier);
        }
        let needs_another = (pass.uses.iter()).any(|it| matches!(it, LaneUse::LeftForNextPass));
        for (index, lane_use) in pass.uses.into_iter().enumerate() {
            let lane = &mut self.deformatter.lanes()[index];
            if needs_another && !matches!(lane_use, LaneUse::LeftForNextPass) {
                pass.done.push(lane.id);
            }
            match lane_use {
                LaneUse::Source(cutter) => cutter.end(lane, &mut self.queues),
                LaneUse::Stray {
                    origin,
                    has_trace: true,
                } => {
                    let loss = stray_loss(lane);
                    self.lose(None, loss, Some(origin));
                }
                _ => {}
            }
        }
        if needs_another {
            return Some(self.new_pass(fragment, pass.done));
        }
        self.end(fragment, pass.reader.leftover());
        None
    }

    fn end(&mut self, fragment: &Fragment, leftover: &[u8]) {
        let last_byte = fragment.extents.last().map(|extent| extent.end - 1);
        if leftover.iter().any(|&byte| byte != 0) {
            let loss = Loss {
                reason: GapReason::Truncated,
                bytes: Some(leftover.len() as u64),
                detail: "the fragment ends inside a frame",
            };
            self.lose(fragment.stream, loss, last_byte);
        }
        if let Some(loss) = &fragment.lost_after {
            self.lose(fragment.stream, **loss, last_byte);
        }
        self.go_to_next_fragment();
    }

    fn lose(&mut self, stream: Option<u32>, loss: Loss, origin: Option<u64>) {
        let lost = LostTrace {
            fragment: self.fragment as u32,
            loss,
            file_offset: origin.map(|origin| self.recording.file_offset(origin)),
        };
        self.queues.push(stream, Item::Lost(lost), 0);
    }

    fn note_read(&mut self, extent: Range<u64>) {
        let joined = self.resident.start.min(extent.start)..self.resident.end.max(extent.end);
        // Fragments of several CPUs take turns, and lie a buffer's length apart.
        if joined.end - joined.start > RESIDENT_BYTES || self.resident.is_empty() {
            self.release();
            self.resident = extent;
        } else {
            self.resident = joined;
        }
    }

    fn release(&mut self) {
        let Range { start, end } = std::mem::take(&mut self.resident);
        if start < end {
            self.recording.release(start..end);
        }
    }
}

impl Pass<'_> {
    fn add_lane(
        &mut self,
        recording: &Recording,
        index: usize,
        lane: &Lane,
        only: Option<Option<u32>>,
    ) {
        let fragment = &recording.fragments[index];
        let lane_use = match unit_of(recording, fragment, lane.id) {
            _ if self.done.contains(&lane.id) => LaneUse::Ignored,
            Some(IGNORED_UNIT) => LaneUse::Ignored,
            None => LaneUse::Stray {
                origin: lane.origin(0),
                has_trace: false,
            },
            Some(unit) => {
                let is_per_cpu = recording.thread_streams.is_empty();
                let stream = if is_per_cpu {
                    Some(unit)
                } else {
                    fragment.stream
                };
                let source = Source {
                    fragment: index as u32,
                    unit,
                    trace_id: lane.id,
                };
                let has_stream =
                    |it: &LaneUse<'_>| matches!(it, LaneUse::Source(it) if it.stream == stream);
                if only.is_some_and(|only| only != stream) {
                    LaneUse::Unwanted
                } else if self.uses.iter().any(has_stream) {
                    LaneUse::LeftForNextPass
                } else {
                    let barrier = self.barrier.map(|origin| recording.file_offset(origin));
                    LaneUse::Source(SourceCutter::new(source, stream, barrier))
                }
            }
        };
        self.uses.push(lane_use);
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
