//! Reads ahead for timestamps, which follow the instructions that they date.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::excerpt::{End, Excerpt, Source};
use super::reader::Reader;
use crate::coresight::{Config, Consumer, Decoder, Deformatter, Element, Protocol};
use crate::isa::Isa;
use crate::recording::Recording;

/// Timestamps are mostly close by, so little is parsed at a time.
const STEP_BYTES: u64 = 256;

#[derive(Clone, Copy)]
struct Found {
    position: u64,
    ticks: u64,
    /// Of the last place before it at which other code, or another thread, can have run.
    last_break: u64,
}

/// The first timestamp from some position on.
#[derive(Clone, Copy)]
pub struct NextTimestamp {
    pub ticks: u64,
    /// It was taken before the flow broke off, or as an exception broke it off. So user code at
    /// that position ran with no visit to the kernel in between.
    pub is_in_same_stay: bool,
}

#[derive(Default)]
struct Timestamps {
    found: VecDeque<Found>,
    last_break: u64,
    /// Of an exception whose handler has had no atom yet.
    exception: Option<u64>,
}

impl Consumer for Timestamps {
    fn atoms(&mut self, _: u32, _: u32, _: u64) {
        self.last_break = self.last_break.max(self.exception.take().unwrap_or(0));
    }

    fn address(&mut self, _: u64, _: Isa, _: u64) {}

    fn element(&mut self, element: Element, at: u64) {
        match element {
            Element::Timestamp(ticks @ 1..) => self.found.push_back(Found {
                position: at,
                ticks,
                last_break: self.last_break,
            }),
            Element::TraceOn | Element::Lost(_) => self.last_break = at,
            Element::Exception { .. } => self.exception = Some(at),
            _ => {}
        }
    }
}

/// A second pass over an excerpt, made only as far as it is asked.
pub struct LookAhead<'a> {
    excerpt: &'a Excerpt<'a>,
    /// `None` once the excerpt is used up.
    decoder: Option<Decoder>,
    position: u64,
    timestamps: Timestamps,
}

impl<'a> LookAhead<'a> {
    /// `decoder` has used the bytes before `position`.
    pub fn new(excerpt: &'a Excerpt<'a>, decoder: Decoder, position: u64) -> Self {
        Self {
            excerpt,
            decoder: Some(decoder),
            position,
            timestamps: Timestamps::default(),
        }
    }

    /// The first timestamp from `position` on, unless a barrier comes first. Positions must not go
    /// back from call to call.
    pub fn next_from(&mut self, position: u64) -> Option<NextTimestamp> {
        loop {
            while let Some(found) = self.timestamps.found.front() {
                if found.position >= position {
                    return Some(NextTimestamp {
                        ticks: found.ticks,
                        is_in_same_stay: found.last_break < position,
                    });
                }
                self.timestamps.found.pop_front();
            }
            if !self.step() {
                let End::Cut {
                    later_timestamp, ..
                } = &self.excerpt.end
                else {
                    return None;
                };
                return later_timestamp(self.position).map(|ticks| NextTimestamp {
                    ticks,
                    is_in_same_stay: false,
                });
            }
        }
    }

    fn step(&mut self) -> bool {
        let (Some(decoder), lane) = (&mut self.decoder, &self.excerpt.bytes) else {
            return false;
        };
        let end = lane.end().min(self.position + STEP_BYTES);
        let bytes = lane.between(self.position..end);
        self.position += decoder.feed(bytes, self.position, &mut self.timestamps) as u64;
        if end == lane.end() {
            if !matches!(self.excerpt.end, End::Cut { .. }) {
                decoder.finish(
                    (end - self.position) as usize,
                    self.position,
                    &mut self.timestamps,
                );
            }
            self.decoder = None;
        }
        true
    }
}

/// The timestamps of a whole source, as an iterator.
pub struct TimestampScan<'a> {
    reader: Reader<'a>,
    deformatter: Deformatter,
    trace_id: u8,
    config: Config,
    decoder: Decoder,
    timestamps: Timestamps,
    /// Of the last barrier before those in `timestamps`, and of one that follows them.
    barrier: u64,
    next_barrier: u64,
    has_ended: bool,
}

#[derive(Clone, Copy)]
pub struct ScannedTimestamp {
    position: u64,
    pub ticks: u64,
    /// The position of the last barrier before it, or 0.
    barrier: u64,
}

impl<'a> TimestampScan<'a> {
    pub fn new(recording: &'a Recording, source: Source) -> Self {
        let mut deformatter = Deformatter::default();
        let fragment = &recording.fragments[source.fragment as usize];
        let config = recording.units[source.unit as usize].config;
        Self {
            reader: Reader::new(recording, fragment, &mut deformatter),
            deformatter,
            trace_id: source.trace_id,
            config,
            decoder: Decoder::new(&config),
            timestamps: Timestamps::default(),
            barrier: 0,
            next_barrier: 0,
            has_ended: false,
        }
    }

    /// Answers `End::Cut::later_timestamp` for all of a source's segments in one pass. They ask
    /// only after an overhang with no timestamp, so only those that end such a stretch are kept.
    pub fn into_shared(self, overhang: u64) -> impl Fn(u64) -> Option<u64> + Send + Sync + 'a {
        let mut previous = 0;
        let after_silence = self.filter(move |found| {
            found
                .position
                .saturating_sub(std::mem::replace(&mut previous, found.position))
                >= overhang / 4
        });
        let shared = Mutex::new((after_silence, Vec::<ScannedTimestamp>::new()));
        move |position| {
            let (scan, kept) = &mut *shared.lock().expect("no thread panics with the lock");
            while kept.last().is_none_or(|last| last.position < position) {
                kept.push(scan.next()?);
            }
            let next = kept[kept.partition_point(|found| found.position < position)];
            (next.barrier <= position).then_some(next.ticks)
        }
    }

    fn step(&mut self) {
        let step = self.reader.step(&mut self.deformatter);
        self.has_ended = step.is_none();
        self.barrier = self.next_barrier;
        let ends_packets = step.is_none_or(|step| step.barrier);
        for lane in self.deformatter.lanes() {
            let (bytes, at) = (lane.unread(), lane.position());
            let mut used = bytes.len();
            if lane.id == self.trace_id {
                let fed = self.decoder.feed(bytes, at, &mut self.timestamps);
                if ends_packets {
                    let mut ended =
                        std::mem::replace(&mut self.decoder, Decoder::new(&self.config));
                    ended.finish(used - fed, at + fed as u64, &mut self.timestamps);
                    self.next_barrier = lane.end();
                } else {
                    used = fed;
                }
            }
            lane.consume(used);
        }
    }
}

impl Iterator for TimestampScan<'_> {
    type Item = ScannedTimestamp;

    fn next(&mut self) -> Option<ScannedTimestamp> {
        while self.timestamps.found.is_empty() && !self.has_ended {
            self.step();
        }
        let Found {
            position, ticks, ..
        } = self.timestamps.found.pop_front()?;
        Some(ScannedTimestamp {
            position,
            ticks,
            barrier: self.barrier,
        })
    }
}
