//! What a decoder makes of a stretch of one stream: legs, and rarer things that point at them.

use std::borrow::Cow;

use super::image::{BinaryId, Code, Kind, LegId};
use super::pe_context::PeContext;
use super::readings::Readings;
use super::timestamp::Timestamp;
use super::timestamps::Timestamps;
use crate::address::{FileOffset, RuntimeAddress};
use crate::coresight::EventKind;
use crate::gap::GapReason;

/// Bounds the legs that a cut leaves behind, which only exceptions in a row can reach.
const MAX_UNSETTLED_LEGS: usize = 1024;

/// Every `leg` field is an index in `legs`, and every list is in order of it.
#[derive(Clone, Default, PartialEq)]
pub struct LegBatch {
    /// `None` for trace that belongs to no stream, which has only gaps.
    pub stream: Option<u32>,
    pub legs: Vec<LegId>,
    /// Who runs the legs from each index on.
    pub spans: Vec<(usize, PeContext)>,
    pub timestamps: Timestamps,
    pub slice_parts: Vec<SlicePart>,
    /// The legs that are `Kind::Silent`.
    pub silent: Vec<usize>,
    /// The legs that end the trace, and whether perf samples each twice.
    pub stops: Vec<(usize, bool)>,
    pub cycles: Vec<(usize, u32)>,
    /// Only with `DecodeContext::logs_readings`.
    pub readings: Readings,
    pub gaps: Vec<Gap>,
    pub events: Vec<Event>,
    /// Binaries that no build ID vouches for, once for each time that the trace contradicted one.
    pub contradicted: Vec<BinaryId>,
    /// Bytes of packets.
    pub bytes: u64,
    /// Those of them that lie in gaps.
    pub undecoded_bytes: u64,
}

/// Consecutive legs of one thread, which cannot have run on another CPU between them.
#[derive(Clone, Copy, PartialEq)]
pub struct SlicePart {
    /// Its first.
    pub leg: usize,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<i32>,
    /// Where it begins, in `Recording::fragments`.
    pub fragment: u32,
    /// Its first timestamp.
    pub ticks: Option<u64>,
    /// The last timestamp before it.
    pub earlier_ticks: Option<u64>,
    /// It follows a context switch, not merely an untraced system call.
    pub switched_in: bool,
    /// It is the rest of the last part of the stream's previous batch.
    pub continues: bool,
}

/// Where a gap or an event lies.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Mark {
    /// The leg after it.
    pub leg: usize,
    pub time: Option<u64>,
    pub cpu: Option<i32>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
}

#[derive(Clone, PartialEq)]
pub struct Gap {
    pub mark: Mark,
    pub reason: GapReason,
    pub ip: Option<RuntimeAddress>,
    pub binary: Option<BinaryId>,
    pub file_offset: Option<FileOffset>,
    pub bytes: Option<u64>,
    pub detail: Cow<'static, str>,
}

#[derive(Clone, PartialEq)]
pub struct Event {
    pub mark: Mark,
    pub kind: EventKind,
    pub value: Option<u64>,
}

impl LegBatch {
    pub fn new(stream: Option<u32>) -> Self {
        Self {
            stream,
            ..Self::default()
        }
    }

    /// A measure of its memory, in legs.
    pub fn weight(&self) -> usize {
        let marks = self.spans.len() + self.slice_parts.len() + self.gaps.len() + self.events.len();
        let counts = self.cycles.len() + self.readings.as_slice().len();
        self.legs.len() + 2 * self.timestamps.len() + 4 * counts + 16 * marks
    }

    /// Makes room for what so many more `bytes` of trace are likely to add, up to a `weight`.
    /// Growing by doubling instead takes 3% longer.
    pub fn reserve_for(&mut self, bytes: u64, weight: usize) {
        let by_bytes = bytes as f64 / self.bytes.max(1) as f64;
        let share = by_bytes.min(weight as f64 / self.weight().max(1) as f64);
        fn reserve<T>(list: &mut Vec<T>, share: f64) {
            let more = (list.len() as f64 * share) as usize;
            if list.spare_capacity_mut().len() < more / 2 {
                list.reserve_exact(more + more / 4);
            }
        }
        reserve(&mut self.legs, share);
        reserve(self.timestamps.room(), share);
    }

    /// Says who runs the legs that are added from now on.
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

    pub fn add_gap(&mut self, mut gap: Gap) {
        gap.mark.leg = self.legs.len();
        self.undecoded_bytes = self.undecoded_bytes.saturating_add(gap.bytes.unwrap_or(0));
        self.gaps.push(gap);
    }

    pub fn add_event(&mut self, event: Event) {
        let later = self
            .events
            .iter()
            .rev()
            .take_while(|it| it.mark.leg > event.mark.leg);
        self.events.insert(self.events.len() - later.count(), event);
    }

    pub fn add_cycles(&mut self, leg: usize, cycles: u32) {
        match self.cycles.last_mut() {
            Some((last, sum)) if *last >= leg => *sum = sum.saturating_add(cycles),
            _ => self.cycles.push((leg, cycles)),
        }
    }

    /// Dates the legs, gaps and events that have no timestamp yet.
    pub fn date(&mut self, ticks: Option<u64>, time: Option<u64>) {
        self.date_until(Timestamp::new(self.legs.len(), ticks, time));
    }

    /// The same for the legs before the timestamp's end.
    pub fn date_until(&mut self, next: Timestamp) {
        match self.timestamps.last() {
            Some(last) if last.end() == next.end() => {}
            Some(last) if last.reads_as(&next) => {
                self.timestamps.pop();
                self.timestamps.push(next);
            }
            _ if next.end() > 0 => self.timestamps.push(next),
            _ => {}
        }
        let time = next.time();
        if time.is_some() {
            let is_undated = |mark: &&mut Mark| mark.time.is_none();
            let gaps = self.gaps.iter_mut().rev().map(|gap| &mut gap.mark);
            let events = self.events.iter_mut().rev().map(|event| &mut event.mark);
            (gaps.take_while(is_undated)).for_each(|mark| mark.time = time);
            (events.take_while(is_undated)).for_each(|mark| mark.time = time);
        }
    }

    /// Its timestamps must be settled.
    pub fn timestamp_of(&self, leg: usize) -> Timestamp {
        self.timestamps.at(leg).expect("every leg has a timestamp")
    }

    /// The first leg that later trace can still change, if the first `standing` stay: the last of
    /// those that has instructions, and the silent ones whose instructions its row counts.
    pub fn first_unsettled(&self, standing: usize, code: &Code) -> usize {
        let last_run =
            (self.legs[..standing].iter()).rposition(|&leg| code.leg(leg).instructions > 0);
        let floor = standing.saturating_sub(MAX_UNSETTLED_LEGS);
        let mut first = last_run.unwrap_or(0).max(floor);
        while first > 0 && code.leg(self.legs[first - 1]).kind == Kind::Silent {
            first -= 1;
        }
        first
    }

    /// Drops the legs from `first` on. The batch is about to have `len` legs, and what pointed at
    /// later ones now points at the next to come.
    pub fn withdraw_from(&mut self, first: usize, len: usize) {
        self.legs.truncate(first);
        self.silent
            .truncate(self.silent.partition_point(|&leg| leg < first));
        self.spans
            .truncate(self.spans.partition_point(|(leg, _)| *leg <= first));
        if let Some(part) = split_off(&mut self.slice_parts, len + 1, |it| &mut it.leg).pop() {
            self.slice_parts
                .pop_if(|last| last.leg == len && !last.continues);
            self.slice_parts.push(SlicePart { leg: len, ..part });
        }
        self.timestamps.split_off(len);
        for (_, cycles) in split_off(&mut self.cycles, len, |(leg, _)| leg) {
            self.add_cycles(len, cycles);
        }
        self.readings.withdraw_from(first);
        let mut events = split_off(&mut self.events, first, |it| &mut it.mark.leg);
        events.retain(|event| event.kind != EventKind::Fault);
        (events.iter_mut()).for_each(|event| event.mark.leg = len.min(first + event.mark.leg));
        self.events.append(&mut events);
    }

    /// How many gaps and events lie before `leg` or later.
    pub fn marks_from(&self, leg: usize) -> usize {
        let gaps = self.gaps.iter().rev().take_while(|it| it.mark.leg >= leg);
        let events = self.events.iter().rev().take_while(|it| it.mark.leg >= leg);
        gaps.count() + events.count()
    }

    /// Gives away the legs before `cut`, and keeps the rest. Gaps and events just before that leg
    /// are kept only if it exists, so that they cannot pile up.
    pub fn split_off_front(&mut self, cut: usize) -> Self {
        let first_kept_mark = if cut < self.legs.len() {
            cut
        } else {
            usize::MAX
        };
        let later = self.timestamps.split_off(cut).into_iter();
        let mut rest = Self {
            stream: self.stream,
            legs: self.legs.split_off(cut),
            spans: split_off(&mut self.spans, cut, |(leg, _)| leg),
            timestamps: later.map(|it| it.until(it.end() - cut)).collect(),
            slice_parts: split_off(&mut self.slice_parts, cut, |part| &mut part.leg),
            silent: split_off(&mut self.silent, cut, |leg| leg),
            stops: split_off(&mut self.stops, cut, |(leg, _)| leg),
            cycles: split_off(&mut self.cycles, cut, |(leg, _)| leg),
            readings: self.readings.split_off(cut),
            gaps: split_off(&mut self.gaps, first_kept_mark, |gap| &mut gap.mark.leg),
            events: split_off(&mut self.events, first_kept_mark, |it| &mut it.mark.leg),
            ..Self::default()
        };
        let lacks_span = rest.spans.first().is_none_or(|(leg, _)| *leg > 0);
        if let Some((_, pe)) = self.spans.last().filter(|_| lacks_span) {
            rest.spans.insert(0, (0, pe.clone()));
        }
        if let Some(last) = self.slice_parts.last() {
            let continuation = SlicePart {
                leg: 0,
                ticks: None,
                earlier_ticks: None,
                switched_in: false,
                continues: true,
                ..*last
            };
            rest.slice_parts.insert(0, continuation);
        }
        std::mem::replace(self, rest)
    }
}

/// Takes the items that point at legs from `cut` on, and makes them count from there.
fn split_off<T>(items: &mut Vec<T>, cut: usize, leg: impl Fn(&mut T) -> &mut usize) -> Vec<T> {
    let legs = items.iter_mut().rev().map(&leg);
    let taken = legs.take_while(|leg| **leg >= cut).count();
    let mut rest = items.split_off(items.len() - taken);
    rest.iter_mut().for_each(|item| *leg(item) -= cut);
    rest
}

impl Gap {
    pub fn new(mark: Mark, reason: GapReason, detail: impl Into<Cow<'static, str>>) -> Self {
        Self {
            mark,
            reason,
            ip: None,
            binary: None,
            file_offset: None,
            bytes: None,
            detail: detail.into(),
        }
    }
}
