//! Synchronisation points, timestamps and cycle counts.

use super::{AWAITING_SLOWLY, CodeFollower, OFF};
use crate::flow::image::Kind;

impl CodeFollower<'_> {
    pub(super) fn synchronise(&mut self) {
        self.returns.clear();
        let in_untraced_handler = self.cursor == AWAITING_SLOWLY
            && self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        if in_untraced_handler || self.cursor == OFF && self.open_gap.is_none() {
            self.clock.unit_restarts();
        }
    }

    #[inline]
    pub(super) fn take_timestamp(&mut self, ticks: u64, at: u64) {
        // Zero is what a unit sends when its counter is not running.
        if ticks == 0 || self.state.context.ignore_timestamps {
            return;
        }
        self.clock.tick(ticks, &mut self.batch);
        let time = self.state.time(Some(ticks));
        self.batch.date(Some(ticks), time);
        if let Some(moment) = self.state.moment_of(time) {
            if self.state.process_changes_by(moment) {
                self.pause(at);
            }
            if self.state.advance(moment) {
                self.state_changed();
            }
        }
    }

    pub(super) fn take_cycles(&mut self, cycles: u32) {
        // ETMv4 sends a count after the waypoint that it reaches up to, the older protocols before.
        let is_row = |kind| !matches!(kind, Kind::Silent | Kind::TraceBegin);
        let ends_row = self.state.config.is_etm4_or_ete()
            && self.last_leg().is_some_and(|leg| is_row(leg.kind))
            && self.walk().is_none_or(|walk| walk.instructions == 0);
        let leg = self.batch.legs.len() - usize::from(ends_row);
        self.batch.add_cycles(leg, cycles);
    }
}
