//! Keeps `LegBatch::readings`, if `DecodeContext::logs_readings` asks for them.

use super::{CodeFollower, PENDING};
use crate::flow::readings::{END_OF_LEG, Reading, ReadingKind};

impl CodeFollower<'_> {
    #[inline(always)]
    pub(super) fn logs_readings(&self) -> bool {
        self.state.context.logs_readings
    }

    #[inline(never)]
    pub(super) fn log_timestamp(&mut self, ticks: u64) {
        if self.connected {
            let time = self.state.time(Some(ticks));
            self.log_here(ReadingKind::Timestamp { ticks, time });
        } else if self.cursor == PENDING {
            self.pending.ticks = Some(ticks);
        }
    }

    #[inline(never)]
    pub(super) fn log_cycles(&mut self, cycles: u32) {
        if !self.connected {
            return;
        }
        let next = self.batch.legs.len();
        if !self.state.config.is_etm4_or_ete() {
            // The older protocols send a count before the waypoint that it reaches up to.
            return self.log_at(next, END_OF_LEG, ReadingKind::Cycles(cycles));
        }
        // ETMv4's counter runs on while trace is off, and reports that at the first waypoint.
        let is_in_leg = self.walk().is_some_and(|walk| walk.instructions > 0);
        let leg = next.saturating_sub(usize::from(!is_in_leg));
        let was_off = self.batch.readings.awaits_first_count(leg);
        self.log_here(ReadingKind::Cycles(if was_off { 0 } else { cycles }));
    }

    pub(super) fn log_sync(&mut self) {
        let follows_exception = self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        if follows_exception && self.walk().is_none_or(|walk| walk.instructions == 0) {
            self.log_here(ReadingKind::Sync);
        }
    }

    /// The next leg is a `trace_begin`, at the pending address.
    pub(super) fn log_begin(&mut self) {
        let leg = self.batch.legs.len();
        self.batch.readings.begin(leg);
        if let Some(ticks) = self.pending.ticks {
            let time = self.state.time(Some(ticks));
            self.log_at(leg + 1, 0, ReadingKind::Timestamp { ticks, time });
        }
        if self.early_cycles > 0 {
            self.log_at(leg + 1, END_OF_LEG, ReadingKind::Cycles(self.early_cycles));
        }
    }

    fn log_here(&mut self, kind: ReadingKind) {
        let instructions = self.walk().map_or(0, |walk| walk.instructions);
        self.log_at(self.batch.legs.len(), instructions, kind);
    }

    fn log_at(&mut self, leg: usize, instructions: u32, kind: ReadingKind) {
        self.batch.readings.add(Reading {
            leg,
            instructions,
            kind,
        });
    }
}
