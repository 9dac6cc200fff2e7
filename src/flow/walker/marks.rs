//! What points at legs without being one: times, stints, cycles and events.

use super::{AWAITING_SLOWLY, OFF, Walker};
use crate::coresight::{EventKind, Lane};
use crate::flow::cache::FIRST_NODE;
use crate::flow::code::Kind;
use crate::flow::track::{Event, Gap, Stint, Track};
use crate::recording::Window;

pub struct Clock {
    ticks: Option<u64>,
    /// The latest timestamp, if the last stint was over by then.
    ticks_between_stints: Option<u64>,
    /// The last stint's thread is still the one running.
    in_stint: bool,
    /// Trace has been off since the last stint's last leg.
    broken: bool,
    /// The trace unit has been switched on again since then.
    restarted: bool,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            ticks: None,
            ticks_between_stints: None,
            in_stint: false,
            broken: true,
            restarted: true,
        }
    }
}

impl Clock {
    pub fn break_stint(&mut self) {
        (self.in_stint, self.broken) = (false, true);
    }
}

impl Walker<'_> {
    pub(super) fn synchronise(&mut self) {
        let in_handler = self.cursor == AWAITING_SLOWLY
            && self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        if in_handler || self.cursor == OFF && self.open_gap.is_none() {
            (self.clock.in_stint, self.clock.restarted) = (false, true);
        }
    }

    /// Starts a stint at the next leg, unless the last one can go on.
    pub(super) fn open_stint(&mut self) {
        let (recording, who) = (self.situation.recording(), &self.situation.who);
        let leg = self.track.legs.len();
        self.track.stints.pop_if(|stint| stint.leg >= leg);
        let last = self
            .track
            .stints
            .last()
            .filter(|stint| (stint.pid, stint.tid) == (who.pid, who.tid));
        let may_have_left = |stint: &Stint| {
            let start = recording.fragments[stint.fragment as usize].window.start;
            let window = Window {
                start,
                end: self.situation.fragment.window.end,
            };
            self.clock.broken
                && who
                    .tid
                    .is_some_and(|tid| tid != 0 && recording.may_migrate(tid, window))
        };
        if last.is_none_or(may_have_left) {
            let stint = Stint {
                leg,
                pid: who.pid,
                tid: who.tid,
                cpu: who.cpu,
                fragment: self.fragment,
                ticks: self.clock.ticks_between_stints,
                earlier_ticks: self.clock.ticks,
                switched_in: last.is_none() || self.clock.restarted,
            };
            self.track.stints.push(stint);
        }
        let ticks = self.clock.ticks;
        self.clock = Clock {
            ticks,
            ticks_between_stints: None,
            in_stint: true,
            broken: false,
            restarted: false,
        };
    }

    pub(super) fn take_timestamp(&mut self, ticks: u64, at: u64) {
        // Zero is what a unit sends when its counter is not running.
        if ticks == 0 || self.situation.scene.ignore_timestamps {
            return;
        }
        self.clock.ticks = Some(ticks);
        match self.track.stints.last_mut().filter(|_| self.clock.in_stint) {
            Some(stint) => _ = stint.ticks.get_or_insert(ticks),
            None => self.clock.ticks_between_stints = Some(ticks),
        }
        let time = self.situation.time(Some(ticks));
        self.track.stamp(Some(ticks), time);
        if self.situation.thread_changes_by(time) && self.cursor >= FIRST_NODE {
            self.pause_after(&self.cache.walk(self.cursor), at);
        }
        if self.situation.pass(time) {
            self.track.set_who(&self.situation.who);
        }
    }

    pub(super) fn take_cycles(&mut self, cycles: u32) {
        // ETMv4 sends a count after the waypoint that it reaches up to, the older protocols before.
        let is_row = self
            .last_leg()
            .is_some_and(|leg| !matches!(leg.kind, Kind::Silent | Kind::TraceBegin));
        let ends_row = self.situation.config.is_etm4_or_ete()
            && is_row
            && (self.cursor < FIRST_NODE || self.cache.walk(self.cursor).instructions == 0);
        let leg = self.track.legs.len() - usize::from(ends_row);
        match self.track.cycles.last_mut() {
            Some((last, sum)) if *last >= leg => *sum = sum.saturating_add(cycles),
            _ => self.track.cycles.push((leg, cycles)),
        }
    }

    pub(super) fn take_event(&mut self, kind: EventKind, value: Option<u64>) {
        let mark = self.situation.mark(self.track.legs.len());
        self.track.events.push(Event { mark, kind, value });
    }

    /// Works out where the new gaps lie in the input, while `lane` still knows.
    pub fn place_gaps(&mut self, lane: &Lane) {
        let recording = self.situation.recording();
        let place = |gap: &mut Gap| {
            let origin = gap
                .position
                .map(|position| recording.file_offset(lane.origin(position)).0);
            gap.file_offset = gap.file_offset.or(origin);
        };
        for gap in self
            .track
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
    pub fn cut(&mut self, position: u64) -> Track {
        let mut settled = self.track.cut(self.code, self.connected);
        let undated = settled.stamps.last().map_or(0, |stamp| stamp.end) < settled.legs.len();
        let ticks = if undated {
            self.situation.ticks_from(position)
        } else {
            None
        }
        .or(self.clock.ticks);
        settled.stamp(ticks, self.situation.time(ticks));
        settled
    }

    /// Ends the fragment, whose last byte lies before `position`.
    pub fn finish(&mut self, position: u64) {
        let stops = self.track.stops.len();
        self.interrupt_trace(position);
        let timeless =
            !self.situation.config.timestamps() || self.situation.scene.ignore_timestamps;
        if let Some((_, twice)) = self.track.stops.get_mut(stops) {
            // Without timestamps perf samples a fragment's end, and again when the next begins.
            *twice = timeless && !self.situation.fragment.last_in_buffer;
        }
        self.track
            .stamp(self.clock.ticks, self.situation.time(self.clock.ticks));
    }
}
