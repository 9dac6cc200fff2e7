//! Synchronisation points, timestamps and cycle counts.

use std::ops::Range;

use super::{AWAITING_SLOWLY, CodeFollower, OFF, PENDING};
use crate::coresight::Runs;
use crate::flow::image::Kind;
use crate::flow::timestamp::Timestamp;
use crate::recording::Moment;

/// What the timestamps of some runs mean.
#[expect(clippy::large_enum_variant, reason = "there is one, on the stack")]
pub(super) enum RunTimes {
    Ignored,
    /// Only some of them count.
    Mixed,
    /// Their rows have the fragment's time.
    Ticks,
    Times {
        each: [u64; Runs::MAX_TIMESTAMPS],
        latest: u64,
    },
}

impl CodeFollower<'_> {
    pub(super) fn synchronise(&mut self) {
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

    #[inline(always)]
    pub(super) fn time_runs(&self, runs: &Runs<'_>) -> RunTimes {
        let zeros = runs.timestamps.iter().filter(|it| it.ticks == 0).count();
        if zeros == runs.timestamps.len() || self.state.context.ignore_timestamps {
            return RunTimes::Ignored;
        } else if zeros > 0 {
            return RunTimes::Mixed;
        }
        let Some(clock) = self.state.clock else {
            return RunTimes::Ticks;
        };
        let (mut each, mut latest) = ([0; _], 0);
        for (time, timestamp) in each.iter_mut().zip(runs.timestamps) {
            *time = clock.time_ns(timestamp.ticks);
            latest = latest.max(*time);
        }
        RunTimes::Times { each, latest }
    }

    /// Whether those timestamps would only date legs and move the clock on.
    pub(super) fn is_steady(&self, times: &RunTimes) -> bool {
        match *times {
            RunTimes::Ignored | RunTimes::Ticks => true,
            RunTimes::Mixed => false,
            RunTimes::Times { latest, .. } => self.state.is_steady_until(latest),
        }
    }

    /// Takes the steady timestamps of some runs, whose taken atoms made the legs from `first_leg` on.
    #[inline(always)]
    pub(super) fn date_runs(
        &mut self,
        runs: &Runs<'_>,
        range: Range<usize>,
        first_leg: usize,
        times: &RunTimes,
    ) {
        let (before, range) = (runs.before(range.start).taken, runs.timestamps_in(range));
        let timestamps = &runs.timestamps[range.clone()];
        let Some((first, last)) = timestamps.first().zip(timestamps.last()) else {
            return;
        };
        let dates = (timestamps.iter()).map(|it| {
            move |time| {
                Timestamp::new(
                    first_leg + usize::from(it.taken - before),
                    Some(it.ticks),
                    time,
                )
            }
        });
        match times {
            RunTimes::Ignored | RunTimes::Mixed => return,
            RunTimes::Ticks => {
                let time = self.state.time(None);
                self.batch.date_all(dates.map(|date| date(time)));
            }
            RunTimes::Times { each, .. } => {
                let each = &each[range];
                (self.batch).date_all(dates.zip(each).map(|(date, &time)| date(Some(time))));
                self.state.pass(each.iter().copied().max());
            }
        }
        self.clock.tick(first.ticks, &mut self.batch);
        self.clock.tick(last.ticks, &mut self.batch);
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
