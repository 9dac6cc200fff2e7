//! What points at legs without being one: times, slice parts, cycles and events.

use super::{AWAITING_SLOWLY, CodeFollower, OFF};
use crate::coresight::{EventKind, Lane};
use crate::flow::batch::{Event, Gap, LegBatch, SlicePart};
use crate::flow::cache::FIRST_NODE;
use crate::flow::image::Kind;
use crate::recording::Window;

pub struct Clock {
    ticks: Option<u64>,
    /// The latest timestamp, if the last slice part was over by then.
    ticks_between_slice_parts: Option<u64>,
    /// The last slice part's thread is still the one running.
    in_slice_part: bool,
    /// Trace has been off since the last slice part's last leg.
    broken: bool,
    /// The trace unit has been switched on again since then.
    restarted: bool,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            ticks: None,
            ticks_between_slice_parts: None,
            in_slice_part: false,
            broken: true,
            restarted: true,
        }
    }
}

impl Clock {
    pub fn break_slice_part(&mut self) {
        (self.in_slice_part, self.broken) = (false, true);
    }
}

impl CodeFollower<'_> {
    pub(super) fn synchronise(&mut self) {
        let in_handler = self.cursor == AWAITING_SLOWLY
            && self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        if in_handler || self.cursor == OFF && self.open_gap.is_none() {
            (self.clock.in_slice_part, self.clock.restarted) = (false, true);
        }
    }

    /// Starts a slice part at the next leg, unless the last one can go on.
    pub(super) fn open_slice_part(&mut self) {
        let (recording, pe) = (self.state.recording(), &self.state.pe);
        let leg = self.batch.legs.len();
        self.batch
            .slice_parts
            .pop_if(|slice_part| slice_part.leg >= leg);
        let last = self
            .batch
            .slice_parts
            .last()
            .filter(|slice_part| (slice_part.pid, slice_part.tid) == (pe.pid, pe.tid));
        let may_have_left = |slice_part: &SlicePart| {
            let start = recording.fragments[slice_part.fragment as usize]
                .window
                .start;
            let window = Window {
                start,
                end: self.state.fragment.window.end,
            };
            self.clock.broken
                && pe
                    .tid
                    .is_some_and(|tid| tid != 0 && recording.may_migrate(tid, window))
        };
        if last.is_none_or(may_have_left) {
            let slice_part = SlicePart {
                leg,
                pid: pe.pid,
                tid: pe.tid,
                cpu: pe.cpu,
                fragment: self.fragment,
                ticks: self.clock.ticks_between_slice_parts,
                earlier_ticks: self.clock.ticks,
                switched_in: last.is_none() || self.clock.restarted,
            };
            self.batch.slice_parts.push(slice_part);
        }
        let ticks = self.clock.ticks;
        self.clock = Clock {
            ticks,
            ticks_between_slice_parts: None,
            in_slice_part: true,
            broken: false,
            restarted: false,
        };
    }

    pub(super) fn take_timestamp(&mut self, ticks: u64, at: u64) {
        // Zero is what a unit sends when its counter is not running.
        if ticks == 0 || self.state.context.ignore_timestamps {
            return;
        }
        self.clock.ticks = Some(ticks);
        match self
            .batch
            .slice_parts
            .last_mut()
            .filter(|_| self.clock.in_slice_part)
        {
            Some(slice_part) => _ = slice_part.ticks.get_or_insert(ticks),
            None => self.clock.ticks_between_slice_parts = Some(ticks),
        }
        let time = self.state.time(Some(ticks));
        self.batch.date(Some(ticks), time);
        if self.state.thread_changes_by(time) && self.cursor >= FIRST_NODE {
            self.pause_after(&self.cache.walk(self.cursor), at);
        }
        if self.state.pass(time) {
            self.batch.set_pe_context(&self.state.pe);
        }
    }

    pub(super) fn take_cycles(&mut self, cycles: u32) {
        // ETMv4 sends a count after the waypoint that it reaches up to, the older protocols before.
        let is_row = self
            .last_leg()
            .is_some_and(|leg| !matches!(leg.kind, Kind::Silent | Kind::TraceBegin));
        let ends_row = self.state.config.is_etm4_or_ete()
            && is_row
            && (self.cursor < FIRST_NODE || self.cache.walk(self.cursor).instructions == 0);
        let leg = self.batch.legs.len() - usize::from(ends_row);
        match self.batch.cycles.last_mut() {
            Some((last, sum)) if *last >= leg => *sum = sum.saturating_add(cycles),
            _ => self.batch.cycles.push((leg, cycles)),
        }
    }

    pub(super) fn take_event(&mut self, kind: EventKind, value: Option<u64>) {
        let mark = self.state.mark(self.batch.legs.len());
        self.batch.events.push(Event { mark, kind, value });
    }

    /// Works out where the new gaps lie in the input, while `lane` still knows.
    pub fn place_gaps(&mut self, lane: &Lane) {
        let recording = self.state.recording();
        let place = |gap: &mut Gap| {
            let origin = gap
                .position
                .map(|position| recording.file_offset(lane.origin(position)).0);
            gap.file_offset = gap.file_offset.or(origin);
        };
        for gap in self
            .batch
            .gaps
            .iter_mut()
            .rev()
            .take_while(|gap| gap.position.is_some())
        {
            place(gap);
            gap.position = None;
        }
        self.open_gap.iter_mut().for_each(place);
    }

    /// Gives away what is settled so far. `position` is that of the next packet.
    pub fn cut(&mut self, position: u64) -> LegBatch {
        let mut settled = self.batch.cut(self.code, self.connected);
        let undated = settled
            .timestamps
            .last()
            .map_or(0, |timestamp| timestamp.end)
            < settled.legs.len();
        let ticks = if undated {
            self.state.ticks_from(position)
        } else {
            None
        }
        .or(self.clock.ticks);
        settled.date(ticks, self.state.time(ticks));
        settled
    }

    /// Ends the fragment, whose last byte lies before `position`.
    pub fn finish(&mut self, position: u64) {
        let stops = self.batch.stops.len();
        self.interrupt_trace(position);
        let timeless = !self.state.config.timestamps() || self.state.context.ignore_timestamps;
        if let Some((_, twice)) = self.batch.stops.get_mut(stops) {
            // Without timestamps perf samples a fragment's end, and again when the next begins.
            *twice = timeless && !self.state.fragment.last_in_buffer;
        }
        self.batch
            .date(self.clock.ticks, self.state.time(self.clock.ticks));
    }
}
