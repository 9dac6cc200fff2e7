//! Divides a source's legs into slice parts, and notes the timestamps by which they can be ordered.

use crate::flow::batch::{LegBatch, SlicePart};
use crate::flow::state::ExecutionState;
use crate::recording::Window;

#[derive(Clone, PartialEq)]
pub struct SliceClock {
    fragment: u32,
    /// The latest timestamp.
    pub ticks: Option<u64>,
    /// The same, if it came after the last part had ended.
    ticks_between_parts: Option<u64>,
    /// The last part's thread is still the one running.
    in_part: bool,
    /// Trace has been off since the last part's last leg.
    was_off: bool,
    /// The trace unit has been switched on anew since then, as it is at a context switch.
    restarted: bool,
    /// The source has had a part, and so rows.
    pub has_rows: bool,
}

impl SliceClock {
    pub fn new(fragment: u32) -> Self {
        Self {
            fragment,
            ticks: None,
            ticks_between_parts: None,
            in_part: false,
            was_off: true,
            restarted: true,
            has_rows: false,
        }
    }

    pub fn fragment(&self) -> u32 {
        self.fragment
    }

    pub fn trace_goes_off(&mut self) {
        (self.in_part, self.was_off) = (false, true);
    }

    pub fn unit_restarts(&mut self) {
        (self.in_part, self.restarted) = (false, true);
    }

    #[inline]
    pub fn tick(&mut self, ticks: u64, batch: &mut LegBatch) {
        self.ticks = Some(ticks);
        match batch.slice_parts.last_mut().filter(|_| self.in_part) {
            Some(part) => _ = part.ticks.get_or_insert(ticks),
            None => self.ticks_between_parts = Some(ticks),
        }
    }

    /// Starts a part at the next leg, unless the last one can go on.
    pub fn open_part(&mut self, batch: &mut LegBatch, state: &ExecutionState<'_>) {
        let (recording, pe, leg) = (state.recording(), state.pe(), batch.legs.len());
        (batch.slice_parts).pop_if(|part| part.leg >= leg && !part.continues);
        let last = (batch.slice_parts.last()).filter(|it| (it.pid, it.tid) == (pe.pid, pe.tid));
        let may_have_migrated = |part: &SlicePart| {
            let window = Window {
                start: recording.fragments[part.fragment as usize].window.start,
                end: state.fragment.window.end,
            };
            self.was_off
                && (pe.tid).is_some_and(|tid| tid != 0 && recording.may_migrate(tid, window))
        };
        if last.is_none_or(may_have_migrated) {
            let part = SlicePart {
                leg,
                pid: pe.pid,
                tid: pe.tid,
                cpu: pe.cpu,
                fragment: self.fragment,
                ticks: self.ticks_between_parts,
                earlier_ticks: self.ticks,
                switched_in: last.is_none() || self.restarted,
                continues: false,
            };
            batch.slice_parts.push(part);
        }
        (self.ticks_between_parts, self.has_rows) = (None, true);
        (self.in_part, self.was_off, self.restarted) = (true, false, false);
    }
}
