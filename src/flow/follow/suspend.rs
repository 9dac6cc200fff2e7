//! Where a batch, a segment or a source ends.

use super::origins::{Agreed, OpenGap};
use super::ranges::RangeLog;
use super::return_stack::ReturnStack;
use super::slice_parts::SliceClock;
use super::ways::Ways;
use super::{AWAITING_SLOWLY, CodeFollower, PENDING, Pending};
use crate::address::RuntimeAddress;
use crate::flow::batch::LegBatch;
use crate::flow::cache::FIRST_NODE;
use crate::flow::image::Walk;

/// In a gap the last row stays unsettled, since cycles may yet go to it; but not for ever, or the
/// gaps and events after it would pile up.
const MAX_UNSETTLED_MARKS: usize = 1024;

/// A code follower between two segments. It holds nothing that later trace cannot depend on, so
/// that two followers which would go on alike are equal.
#[derive(Clone, PartialEq)]
pub struct Suspended {
    /// The legs that later trace can still change.
    unsettled: LegBatch,
    cursor: Cursor,
    connected: bool,
    return_address: Option<RuntimeAddress>,
    returns: ReturnStack,
    /// The fields of `Agreed`, while the flow goes on.
    agreed: Option<(usize, Cursor, u64)>,
    early_cycles: u32,
    open_gap: Option<OpenGap>,
    ways: Option<Ways>,
    /// Those that do not stand yet.
    ranges: Option<RangeLog>,
    clock: SliceClock,
}

/// A node's number means nothing to another decoder, so its walk stands for it.
#[derive(Clone, Copy, PartialEq)]
enum Cursor {
    Node(Walk),
    Pending(Pending),
    Other(u32),
}

impl Suspended {
    /// The position of a packet at which a gap may yet begin.
    pub fn pending_position(&self) -> Option<u64> {
        match self.cursor {
            Cursor::Pending(pending) => Some(pending.position),
            _ => None,
        }
    }
}

impl CodeFollower<'_> {
    /// Gives away the legs that are settled. `next_ticks` is the next timestamp to come.
    pub fn cut_batch(&mut self, next_ticks: Option<u64>) -> LegBatch {
        let mut cut = self.batch.first_unsettled(self.standing_legs(), self.code);
        if !self.connected && self.batch.marks_from(cut) > MAX_UNSETTLED_MARKS {
            cut = self.batch.legs.len();
        }
        let mut settled = self.batch.split_off_front(cut);
        self.agreed.legs = self.agreed.legs.saturating_sub(cut);
        // If the part began in an earlier fragment, its thread has stayed on this CPU since.
        if let Some(part) = self
            .batch
            .slice_parts
            .first_mut()
            .filter(|_| self.connected)
        {
            part.fragment = self.clock.fragment();
        }
        let ticks = next_ticks.or(self.clock.ticks);
        settled.date(ticks, self.state.time(ticks));
        settled
    }

    /// Must follow `cut_batch`.
    pub fn suspend(&mut self) -> Suspended {
        let awaits_handler = self.cursor == AWAITING_SLOWLY
            && self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        let agreed = self.agreed;
        Suspended {
            cursor: match self.cursor {
                PENDING => Cursor::Pending(self.pending),
                cursor => self.portable(cursor),
            },
            agreed: (self.connected)
                .then(|| (agreed.legs, self.portable(agreed.cursor), agreed.position)),
            early_cycles: self.early_cycles,
            unsettled: std::mem::take(&mut self.batch),
            connected: self.connected,
            return_address: self.return_address.filter(|_| awaits_handler),
            returns: std::mem::take(&mut self.returns),
            open_gap: self.open_gap.take(),
            ways: self.ways.take(),
            ranges: self.ranges.clone(),
            clock: self.clock.clone(),
        }
    }

    fn portable(&self, cursor: u32) -> Cursor {
        match cursor {
            FIRST_NODE.. => Cursor::Node(self.caches.blocks.walk(cursor)),
            state => Cursor::Other(state),
        }
    }

    fn restore(&mut self, cursor: Cursor) -> u32 {
        match cursor {
            Cursor::Node(walk) => self.caches.blocks.add(walk),
            Cursor::Pending(pending) => {
                self.pending = pending;
                PENDING
            }
            Cursor::Other(state) => state,
        }
    }

    pub fn resume(&mut self, suspended: Suspended) {
        self.cursor = self.restore(suspended.cursor);
        if let Some((legs, cursor, position)) = suspended.agreed {
            let cursor = self.restore(cursor);
            self.agreed = Agreed {
                legs,
                cursor,
                position,
            };
        }
        self.early_cycles = suspended.early_cycles;
        self.batch = suspended.unsettled;
        self.connected = suspended.connected;
        self.return_address = suspended.return_address;
        self.returns = suspended.returns;
        self.open_gap = suspended.open_gap;
        self.ways = suspended.ways;
        self.ranges = suspended.ranges;
        self.clock = suspended.clock;
    }

    /// Cycles after a source's last row go to that row. With no row, they lie within a gap.
    pub fn settle_last_cycles(&mut self) {
        let rows = self.batch.legs.len();
        if let Some((_, cycles)) = self.batch.cycles.pop_if(|(leg, _)| *leg >= rows)
            && let Some(last) = rows.checked_sub(1).filter(|_| self.clock.has_rows)
        {
            self.batch.add_cycles(last, cycles);
        }
    }

    /// The source's packets end at `position`, for good or at a barrier.
    pub fn finish(&mut self, position: u64) {
        let stops = self.batch.stops.len();
        self.position = position;
        self.interrupt_trace(position);
        if let Some((_, twice)) = self.batch.stops.get_mut(stops) {
            // Without timestamps perf samples a fragment's end, and again when the next begins.
            *twice = !self.state.uses_timestamps() && !self.state.fragment.last_in_buffer;
        }
        (self.batch).date(self.clock.ticks, self.state.time(self.clock.ticks));
    }
}
