//! Synchronisation points, timestamps and cycle counts.

use super::{AWAITING_SLOWLY, CodeFollower, OFF, PENDING};
use crate::flow::image::Kind;
use crate::recording::Moment;

impl CodeFollower<'_> {
    pub(super) fn synchronise(&mut self) {
        self.returns.clear();
        let in_untraced_handler = self.cursor == AWAITING_SLOWLY
            && self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        if in_untraced_handler || self.cursor == OFF && self.open_gap.is_none() {
            self.clock.unit_restarts();
        }
    }

    #[inline(always)]
    pub(super) fn take_timestamp(&mut self, ticks: u64, at: u64) {
        // Zero is what a unit sends when its counter is not running.
        if ticks == 0 || self.state.context.ignore_timestamps {
            return;
        }
        self.clock.tick(ticks, &mut self.batch);
        let time = self.state.time(Some(ticks));
        self.batch.date(Some(ticks), time);
        if let Some(moment) = self.state.pass(time) {
            self.advance(moment, at);
        }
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
