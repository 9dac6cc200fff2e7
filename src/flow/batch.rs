//! What a decoder makes of a stretch of one stream: legs, and rarer things that point at them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::image::SpaceId;
use super::image::{BinaryId, Code, Kind, LegId};
use super::state::PeContext;
use crate::coresight::EventKind;
use crate::gap::GapReason;

const USUAL_LEGS_PER_TIMESTAMP: usize = 24;

/// Every `leg` field is an index in `legs`, and every list is in order of it.
#[derive(Default)]
pub struct LegBatch {
    /// `None` for trace that belongs to no stream, which has only gaps.
    pub stream: Option<u32>,
    pub legs: Vec<LegId>,
    /// PeContext runs the legs from each index on.
    pub spans: Vec<(usize, PeContext)>,
    pub timestamps: Vec<Timestamp>,
    pub slice_parts: Vec<SlicePart>,
    /// The legs that are `Kind::Silent`.
    pub silent: Vec<usize>,
    /// The legs that end the trace, and whether perf samples each twice.
    pub stops: Vec<(usize, bool)>,
    pub cycles: Vec<(usize, u32)>,
    pub gaps: Vec<Gap>,
    pub events: Vec<Event>,
    /// The rows since trace began that precede `legs`, oldest first, as far as `l` can want them.
    pub history: Vec<(SpaceId, LegId)>,
    /// Bytes of packets.
    pub bytes: u64,
    /// Those of them that lie in gaps.
    pub undecoded_bytes: u64,
}

/// Dates the legs from the previous timestamp's `end` up to its own.
#[derive(Clone, Copy)]
pub struct Timestamp {
    pub end: usize,
    pub ticks: Option<u64>,
    pub time: Option<u64>,
}

/// Legs of one thread, between which it cannot have run elsewhere.
#[derive(Clone, Copy)]
pub struct SlicePart {
    pub leg: usize,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<i32>,
    /// Its first, in `Recording::fragments`.
    pub fragment: u32,
    /// A timestamp from within it.
    pub ticks: Option<u64>,
    /// The timestamp before it.
    pub earlier_ticks: Option<u64>,
    /// It begins as after a context switch, not merely as after a system call.
    pub switched_in: bool,
}

/// Where a gap or an event lies.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// The next one.
    pub leg: usize,
    pub time: Option<u64>,
    pub cpu: Option<i32>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
}

pub struct Gap {
    pub mark: Mark,
    pub reason: GapReason,
    pub ip: Option<u64>,
    pub binary: Option<BinaryId>,
    /// Where it starts among its source's bytes, until `file_offset` is worked out from that.
    pub position: Option<u64>,
    pub file_offset: Option<u64>,
    pub bytes: Option<u64>,
    pub detail: Cow<'static, str>,
}

pub struct Event {
    pub mark: Mark,
    pub kind: EventKind,
    pub value: Option<u64>,
}

impl LegBatch {
    /// perf's limit for `--itrace=l`.
    pub const MAX_HISTORY: usize = 1024;

    pub fn new(stream: Option<u32>) -> Self {
        Self {
            stream,
            ..Self::default()
        }
    }

    /// A measure of its memory, in legs.
    pub fn weight(&self) -> usize {
        let marks = self.spans.len() + self.slice_parts.len() + self.gaps.len() + self.events.len();
        self.legs.len() + 8 * self.timestamps.len() + 4 * self.cycles.len() + 16 * marks
    }

    pub fn set_pe_context(&mut self, pe: &PeContext) {
        let next = self.legs.len();
        self.spans.pop_if(|(leg, _)| *leg >= next);
        if self.spans.last().is_none_or(|(_, last)| last != pe) {
            self.spans.push((next, pe.clone()));
        }
    }

    pub fn pe(&self, leg: usize) -> &PeContext {
        &self.spans[self.spans.partition_point(|(first, _)| *first <= leg) - 1].1
    }

    /// Dates all that is not dated yet.
    pub fn date(&mut self, ticks: Option<u64>, time: Option<u64>) {
        let end = self.legs.len();
        match self.timestamps.last_mut() {
            Some(last) if last.end == end => {}
            Some(last) if (last.ticks, last.time) == (ticks, time) => last.end = end,
            _ if end > 0 => {
                if self.timestamps.is_empty() {
                    // Growing would copy, and what is left over is given back.
                    self.timestamps
                        .reserve(self.legs.capacity() / USUAL_LEGS_PER_TIMESTAMP);
                }
                self.timestamps.push(Timestamp { end, ticks, time });
            }
            _ => {}
        }
        if time.is_some() {
            let date = |mark: &mut Mark| {
                mark.time.is_none() && std::mem::replace(&mut mark.time, time).is_none()
            };
            _ = self.gaps.iter_mut().rev().all(|gap| date(&mut gap.mark));
            _ = self
                .events
                .iter_mut()
                .rev()
                .all(|event| date(&mut event.mark));
        }
    }

    /// Leaves every leg one timestamp, and times that never decrease.
    pub fn settle_timestamps(&mut self) {
        let (mut dated, mut latest) = (0, None);
        self.timestamps.push(Timestamp {
            end: self.legs.len(),
            ticks: None,
            time: None,
        });
        self.timestamps.retain_mut(|timestamp| {
            let has_legs = timestamp.end > dated;
            if has_legs {
                (dated, latest) = (timestamp.end, latest.max(timestamp.time));
                timestamp.time = latest;
            }
            has_legs
        });
    }

    /// Once the timestamps are settled: those of `legs`, each with its share of them.
    pub fn timestamps_of(
        &self,
        legs: Range<usize>,
    ) -> impl Iterator<Item = (&Timestamp, Range<usize>)> {
        let mut start = legs.start;
        let first = self
            .timestamps
            .partition_point(|timestamp| timestamp.end <= start);
        self.timestamps[first..].iter().map_while(move |timestamp| {
            let share = start..timestamp.end.min(legs.end);
            start = share.end;
            (!share.is_empty()).then_some((timestamp, share))
        })
    }

    pub fn timestamp_of(&self, leg: usize) -> &Timestamp {
        &self.timestamps[self
            .timestamps
            .partition_point(|timestamp| timestamp.end <= leg)]
    }

    /// Gives away all but the last legs, which trace yet to come may still change.
    pub fn cut(&mut self, code: &Code, connected: bool) -> Self {
        let last_run = self
            .legs
            .iter()
            .rposition(|&leg| code.leg(leg).instructions > 0);
        // Only exceptions in a row have no instructions; that many are cut through.
        let mut cut = last_run
            .unwrap_or(0)
            .max(self.legs.len().saturating_sub(Self::MAX_HISTORY));
        while cut > 0 && code.leg(self.legs[cut - 1]).kind == Kind::Silent {
            cut -= 1;
        }
        // With the flow broken off nothing can change, and the gaps after it must not pile up.
        let (cut, first_kept_mark) = if connected {
            (cut, cut)
        } else {
            (self.legs.len(), usize::MAX)
        };
        fn tail<T>(items: &mut Vec<T>, cut: usize, leg: impl Fn(&mut T) -> &mut usize) -> Vec<T> {
            let kept = items
                .iter_mut()
                .rev()
                .map(&leg)
                .take_while(|leg| **leg >= cut)
                .count();
            let mut tail = items.split_off(items.len() - kept);
            tail.iter_mut().for_each(|item| *leg(item) -= cut);
            tail
        }
        let mut rest = Self {
            stream: self.stream,
            history: self.history_before(cut, code),
            legs: self.legs.split_off(cut),
            spans: tail(&mut self.spans, cut, |(leg, _)| leg),
            timestamps: tail(&mut self.timestamps, cut, |timestamp| &mut timestamp.end),
            slice_parts: tail(&mut self.slice_parts, cut, |slice_part| &mut slice_part.leg),
            silent: tail(&mut self.silent, cut, |leg| leg),
            stops: tail(&mut self.stops, cut, |(leg, _)| leg),
            cycles: tail(&mut self.cycles, cut, |(leg, _)| leg),
            gaps: tail(&mut self.gaps, first_kept_mark, |gap| &mut gap.mark.leg),
            events: tail(&mut self.events, first_kept_mark, |event| {
                &mut event.mark.leg
            }),
            ..Self::default()
        };
        if let Some((_, pe)) = self
            .spans
            .last()
            .filter(|_| rest.spans.first().is_none_or(|(leg, _)| *leg > 0))
        {
            rest.spans.insert(0, (0, pe.clone()));
        }
        if let Some(slice_part) = self
            .slice_parts
            .last()
            .filter(|_| rest.slice_parts.first().is_none_or(|next| next.leg > 0))
        {
            rest.slice_parts.insert(
                0,
                SlicePart {
                    leg: 0,
                    switched_in: false,
                    ..*slice_part
                },
            );
        }
        if let Some(timestamp) = rest.timestamps.first() {
            self.timestamps.push(Timestamp {
                end: cut,
                ..*timestamp
            });
        }
        std::mem::replace(self, rest)
    }

    fn history_before(&self, end: usize, code: &Code) -> Vec<(SpaceId, LegId)> {
        let own = (0..end)
            .rev()
            .map(|index| (self.pe(index).space, self.legs[index]));
        let mut history: Vec<_> = (own.chain(self.history.iter().rev().copied()))
            .take_while(|(_, leg)| {
                code.leg(*leg).kind != Kind::TraceBegin && !code.leg(*leg).ends_trace()
            })
            .filter(|(_, leg)| code.leg(*leg).kind != Kind::Silent)
            .take(Self::MAX_HISTORY)
            .collect();
        history.reverse();
        history
    }
}

impl Gap {
    pub fn new(mark: Mark, reason: GapReason, detail: impl Into<Cow<'static, str>>) -> Self {
        let detail = detail.into();
        Self {
            mark,
            reason,
            ip: None,
            binary: None,
            position: None,
            file_offset: None,
            bytes: None,
            detail,
        }
    }
}

pub type Comm = Option<Arc<str>>;
