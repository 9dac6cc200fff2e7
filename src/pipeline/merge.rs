//! Puts the streams' batches in order of time, for `script`.
//!
//! A recording holds each CPU's trace in long stretches that overlap in time. So each stream is read
//! on its own, as a *lane*, and only a few segments ahead of the time that is being printed. That
//! keeps memory level however long the stretches are. With no times, all streams make one lane.

use std::collections::VecDeque;
use std::ops::Range;

use crossbeam_channel::Sender;

use super::engine::Engine;
use super::jobs::Job;
use super::sequence::Sequenced;
use super::start::Started;
use super::stop::Flow;
use crate::flow::{Segment, Segments, Sizes, TimeSource};
use crate::synth::{RunningTotals, SynthContext};

/// Beyond this many lanes, segments get smaller so that together they take no more memory.
const MAX_FULL_LANES: u64 = 4;
const MIN_SEGMENT_BYTES: u64 = 16 << 10;

/// Consecutive legs of a batch.
pub(super) type Piece = (Sequenced, Range<usize>);

pub(super) struct Merge<'a> {
    synth: &'a SynthContext<'a>,
    lanes: Vec<Lane<'a>>,
    to_reader: Sender<Segment<'a>>,
    /// The lane of each segment that is under way, in the reader's order.
    under_way: VecDeque<usize>,
    /// The most segments that a lane has under way or waiting.
    credit: usize,
    piece_instructions: u64,
    pub totals: RunningTotals,
}

struct Lane<'a> {
    /// `None` once all have been sent.
    segments: Option<Segments<'a>>,
    under_way: usize,
    /// The pieces of each decoded segment that has any left.
    waiting: VecDeque<VecDeque<Piece>>,
}

impl<'a> Merge<'a> {
    /// A piece has little more than `piece_instructions`.
    pub fn new(
        engine: &Engine,
        synth: &'a SynthContext<'a>,
        to_reader: Sender<Segment<'a>>,
        piece_instructions: u64,
    ) -> Self {
        let lanes = Vec::from_iter(lanes(synth, engine.sizes).into_iter().map(|segments| Lane {
            segments: Some(segments),
            under_way: 0,
            waiting: VecDeque::new(),
        }));
        Self {
            synth,
            credit: Engine::window(engine.jobs)
                .div_ceil(lanes.len().max(1))
                .max(2),
            lanes,
            to_reader,
            under_way: VecDeque::new(),
            piece_instructions,
            totals: RunningTotals::default(),
        }
    }

    /// The next pieces, in the order of their lanes; none at the end. By time and then by lane, all
    /// their legs come before any that is left.
    pub fn next(&mut self, started: &Started<'_, '_>, job: &mut Job<'_>) -> Flow<Vec<Piece>> {
        self.fill(started, job)?;
        let ends = self.lanes.iter().enumerate().filter_map(|(index, lane)| {
            let (batch, legs) = lane.waiting.front()?.front()?;
            Some((time_of(batch, legs.end - 1), index))
        });
        let Some(limit) = ends.min() else {
            return Ok(Vec::new());
        };
        let take = |(index, lane): (usize, &mut Lane<'_>)| lane.take(|time| (time, index) <= limit);
        Ok(self.lanes.iter_mut().enumerate().filter_map(take).collect())
    }

    /// Waits until each lane has a piece or has ended.
    fn fill(&mut self, started: &Started<'_, '_>, job: &mut Job<'_>) -> Flow {
        loop {
            // In rounds, so that no lane's first segment waits behind all of another's.
            for round in 1..=self.credit {
                (0..self.lanes.len()).try_for_each(|index| self.send(index, round))?;
            }
            let is_ready = |lane: &Lane<'_>| !lane.waiting.is_empty() || lane.under_way == 0;
            if self.lanes.iter().all(is_ready) {
                return Ok(());
            }
            let index = self.under_way.pop_front().expect("a lane waits for one");
            let mut pieces = VecDeque::new();
            for counted in started.next_segment(job)? {
                let (batch, index) = self.totals.enter(counted, self.synth);
                let batch: Sequenced = (batch.into(), index.into());
                let parts = batch
                    .1
                    .parts(self.piece_instructions)
                    .filter(|legs| !legs.is_empty());
                pieces.extend(parts.map(|legs| (batch.clone(), legs)));
            }
            self.totals.keep_only_totals();
            let lane = &mut self.lanes[index];
            lane.under_way -= 1;
            lane.waiting.extend((!pieces.is_empty()).then_some(pieces));
        }
    }

    /// Starts a lane's next segment, if it has fewer than `credit`.
    fn send(&mut self, index: usize, credit: usize) -> Flow {
        let lane = &mut self.lanes[index];
        if lane.under_way + lane.waiting.len() < credit {
            match lane.segments.as_mut().and_then(Iterator::next) {
                Some(segment) => {
                    self.to_reader.send(segment)?;
                    self.under_way.push_back(index);
                    lane.under_way += 1;
                }
                None => lane.segments = None,
            }
        }
        Ok(())
    }
}

impl Lane<'_> {
    /// As much of its first piece as has times that are due.
    fn take(&mut self, is_due: impl Fn(Option<u64>) -> bool) -> Option<Piece> {
        let pieces = self.waiting.front_mut()?;
        let (batch, legs) = pieces.front_mut()?;
        let (mut end, mut later) = (legs.start, legs.end);
        while end < later {
            match end.midpoint(later) {
                middle if is_due(time_of(batch, middle)) => end = middle + 1,
                middle => later = middle,
            }
        }
        let taken = (end > legs.start).then(|| (batch.clone(), legs.start..end));
        legs.start = end;
        if legs.start == legs.end {
            pieces.pop_front();
        }
        if pieces.is_empty() {
            self.waiting.pop_front();
        }
        taken
    }
}

fn time_of(batch: &Sequenced, leg: usize) -> Option<u64> {
    batch.0.decoded.timestamp_of(leg).time()
}

fn lanes<'a>(synth: &SynthContext<'a>, sizes: Sizes) -> Vec<Segments<'a>> {
    let recording = synth.recording();
    let has_one_stream = match recording.thread_streams.len() {
        0 => recording.units.len() == 1,
        threads => threads == 1,
    };
    if has_one_stream || synth.decode.time_source == TimeSource::None {
        return vec![Segments::new(recording, sizes)];
    }
    let streams = Segments::new(recording, sizes).fragments_by_stream();
    let share = sizes.segment * MAX_FULL_LANES / (streams.len() as u64).max(1);
    let segment = share.max(MIN_SEGMENT_BYTES).min(sizes.segment);
    let lane = |(stream, fragments)| {
        Segments::of_stream(recording, Sizes { segment, ..sizes }, stream, fragments)
    };
    streams.into_iter().map(lane).collect()
}
