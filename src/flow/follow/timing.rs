//! Synchronisation points, timestamps and cycle counts.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{AWAITING_SLOWLY, CodeFollower, OFF, PENDING};
use crate::coresight::Runs;
use crate::flow::image::Kind;
use crate::flow::timestamp::{Offsets, Timestamp};
use crate::recording::{Moment, Rate};

/// What the timestamps of some runs mean.
#[derive(Clone, Copy)]
pub(super) enum RunTimes {
    Ignored,
    /// Only some of them count, or the clock wraps among them.
    Irregular,
    /// The time of the latest.
    Until(Option<u64>),
}

impl CodeFollower<'_> {
    pub(super) fn synchronise(&mut self) {
        self.ways = None;
        self.returns.clear();
        if self.logs_readings() {
            self.log_sync();
        }
        let in_untraced_handler = self.cursor == AWAITING_SLOWLY
            && self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        if in_untraced_handler || self.cursor == OFF && self.open_gap.is_none() {
            self.clock.unit_restarts();
        }
    }

    pub(super) fn take_timestamp(&mut self, ticks: u64, at: u64) {
        // Zero is what a unit sends when its counter is not running.
        if ticks == 0 || self.state.context.ignore_timestamps {
            return;
        }
        if self.logs_readings() {
            self.log_timestamp(ticks);
        }
        self.clock.tick(ticks, &mut self.batch);
        let time = self.state.time(Some(ticks));
        self.batch.date(Some(ticks), time);
        if let Some(moment) = self.state.pass(time) {
            self.advance(moment, at);
        }
    }

    pub(super) fn time_runs(&self, runs: &Runs<'_>) -> RunTimes {
        let ends = [runs.timestamps.first(), runs.timestamps.last()];
        let [least, greatest] = ends.map(|it| it.map_or(0, |it| runs.ticks(it.low_ticks)));
        if greatest == 0 || self.state.context.ignore_timestamps {
            RunTimes::Ignored
        } else if least == 0 || !self.state.time_rises_between(least, greatest) {
            RunTimes::Irregular
        } else {
            RunTimes::Until(self.state.time(Some(greatest)))
        }
    }

    /// Whether those timestamps would only date legs and move the clock on.
    pub(super) fn is_steady(&self, times: RunTimes) -> bool {
        match times {
            RunTimes::Ignored => true,
            RunTimes::Irregular => false,
            RunTimes::Until(time) => self.state.is_steady_until(time),
        }
    }

    /// Takes the steady timestamps of some runs, whose taken atoms made the legs from `first_leg` on.
    #[inline(never)]
    pub(super) fn date_runs(&mut self, runs: &Runs<'_>, range: Range<usize>, first_leg: usize) {
        let before = runs.before(range.start).taken;
        let timestamps = &runs.timestamps[runs.timestamps_in(range)];
        let Some((first, last)) = timestamps.first().zip(timestamps.last()) else {
            return;
        };
        let state = &self.state;
        let date = |&(low_ticks, taken): &(u32, u16)| {
            let ticks = runs.ticks(low_ticks);
            let end = first_leg + usize::from(taken - before);
            Timestamp::new(end, Some(ticks), state.time(Some(ticks)))
        };
        let distinct = &mut *self.caches.new_timestamps;
        // A timestamp dates no leg if it follows another at once, and only moves that one's end if
        // it reads the same. Half of them do either, which is hard to predict.
        let (mut count, mut latest) = (0, (first.low_ticks, first.taken));
        for next in timestamps {
            let has_legs = next.taken != latest.1;
            count += usize::from(has_legs & (next.low_ticks != latest.0));
            latest = (
                select_unpredictable(has_legs, next.low_ticks, latest.0),
                next.taken,
            );
            distinct[count % Runs::MAX_TIMESTAMPS] = latest;
        }
        self.batch.date_until(date(&distinct[0]));
        if let [second, later @ ..] = &distinct[1..count + 1] {
            let base = date(second);
            self.batch.date_until(base);
            let span = u16::try_from(latest.0 - second.0).ok();
            let fits = |(rate, span): &(Rate, _)| u16::try_from(rate.elapsed(*span)).is_ok();
            match state.rate_at(runs.ticks(second.0)).zip(span).filter(fits) {
                Some((rate, _)) => {
                    let offsets = later.iter().map(|&(ticks, taken)| {
                        let ticks = (ticks - second.0) as u16;
                        let (end, time) = (taken - second.1, rate.elapsed(ticks) as u16);
                        Offsets { end, ticks, time }
                    });
                    self.batch.timestamps.extend_after(base, offsets);
                }
                None => self.batch.timestamps.extend(later.iter().map(date)),
            }
        }
        let [first, last] = [first, last].map(|it| runs.ticks(it.low_ticks));
        self.state.pass(self.state.time(Some(last)));
        self.clock.tick(first, &mut self.batch);
        self.clock.tick(last, &mut self.batch);
    }

    #[cold]
    fn advance(&mut self, moment: Moment, at: u64) {
        let switched_to = self.state.switched_to_by(moment);
        if switched_to.is_some() || self.state.process_changes_by(moment) {
            self.pause(at);
        }
        self.state.advance(moment);
        if let Some(tid) = switched_to {
            self.state.switch_to(tid);
        }
        self.state_changed();
    }

    pub(super) fn take_cycles(&mut self, cycles: u32) {
        if self.logs_readings() {
            self.log_cycles(cycles);
        }
        if self.cursor == PENDING && !self.connected {
            self.early_cycles = self.early_cycles.saturating_add(cycles);
            return;
        }
        // While trace is off, the next leg is the `trace_begin`.
        // ETMv4 sends a count after the waypoint that it reaches up to, the older protocols before.
        let is_row = |kind| !matches!(kind, Kind::Silent | Kind::TraceBegin);
        let ends_row = self.state.config.is_etm4_or_ete()
            && self.last_leg().is_some_and(|leg| is_row(leg.kind))
            && self.walk().is_none_or(|walk| walk.instructions == 0);
        let leg = self.batch.legs.len() - usize::from(ends_row);
        self.batch.add_cycles(leg, cycles);
    }

    pub(super) fn add_early_cycles(&mut self, leg: usize) {
        if self.early_cycles > 0 {
            self.batch
                .add_cycles(leg, std::mem::take(&mut self.early_cycles));
        }
    }
}
