//! The fast path: whole runs that the caches answer, where no timestamp changes who or what runs.
//!
//! Such a run adds one leg for each taken atom and does nothing else, so its timestamps can be
//! placed afterwards by counting. So can those of a run that is merely new. Any other run is replayed
//! packet by packet.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::origins::Agreed;
use super::timing::RunTimes;
use super::walker::{Head, Walker};
use super::{AWAITING, CodeFollower};
use crate::address::RuntimeAddress;
use crate::coresight::{Consumer, EndKind, Runs};
use crate::flow::cache::FIRST_NODE;

impl CodeFollower<'_> {
    pub(super) fn take_runs(&mut self, runs: &Runs<'_>) {
        let logs = self.ranges.is_some() || self.logs_readings();
        let has_returns = self.state.config.return_stack();
        if !logs && !has_returns {
            self.caches.runs.prefetch(runs.runs);
        }
        let times = self.time_runs(runs);
        let mut next = 0;
        while next < runs.runs.len() {
            let can_start = self.cursor >= FIRST_NODE || self.cursor == AWAITING;
            let mut has_atoms = false;
            if can_start && !logs && self.is_steady(times) {
                let (first_leg, rest) = (self.batch.legs.len(), next..runs.runs.len());
                let end = match has_returns {
                    true => self.take_known_runs::<true>(runs, rest),
                    false => self.take_known_runs::<false>(runs, rest),
                };
                // Mostly the next is unknown only for being new.
                let unknown = runs.runs.get(end).filter(|_| !has_returns);
                has_atoms = unknown.is_some_and(|run| self.take_plain_atoms(run.atoms));
                if let RunTimes::Until(_) = times {
                    self.date_runs(runs, next..end + usize::from(has_atoms), first_leg);
                }
                next = end;
            }
            if has_atoms {
                self.replay_end(runs, next);
            } else if next < runs.runs.len() {
                self.replay(runs, next);
            }
            next += 1;
        }
    }

    /// Gives the index of the first run that it could not take.
    #[inline(never)]
    fn take_known_runs<const RETURN_STACK: bool>(
        &mut self,
        runs: &Runs<'_>,
        range: Range<usize>,
    ) -> usize {
        let Some(last_leg) = self.batch.legs.pop() else {
            return range.start;
        };
        let mut head = Head {
            cursor: self.cursor,
            last: 0,
            module_start: RuntimeAddress(0),
            last_is_call: RETURN_STACK && self.code.leg(last_leg).kind.is_call(),
        };
        if RETURN_STACK && let Some(walk) = self.walk() {
            head.module_start.0 = self.state.ip(walk.location()).0.wrapping_sub(walk.next);
        }
        let (first_leg, mut end) = (self.batch.legs.len(), range.start);
        let mut walker = Walker::new(self.caches, self.epoch.0, runs, range.start, last_leg);
        // The last run that ended with an address, and the cursor after it.
        let mut agreed = (usize::MAX, 0);
        for run in &runs.runs[range.clone()] {
            let next = match RETURN_STACK {
                _ if run.kind == EndKind::Cycles && run.atom_count() == 0 => None,
                true => walker.take_with_returns(head, run, &mut self.returns),
                false => walker.take(head, run),
            };
            let Some(next) = next else { break };
            if run.kind == EndKind::Cycles {
                // They belong to the leg of the last atom, whether that atom ended it or not.
                let goes_on = run.atoms >> (run.atom_count() - 1) & 1 == 0;
                let leg = first_leg + next.last + usize::from(goes_on);
                self.batch.add_cycles(leg, run.value as u32);
            }
            agreed = select_unpredictable(run.kind == EndKind::Address, (end, next.cursor), agreed);
            (head, end) = (next, end + 1);
        }
        self.batch.legs.extend_from_slice(walker.legs(head));
        self.cursor = head.cursor;
        if let Some(run) = runs.runs.get(agreed.0) {
            self.agreed = Agreed {
                legs: first_leg + 1 + usize::from(run.taken - runs.before(range.start).taken),
                cursor: agreed.1,
                position: runs.end_position(run),
            };
        }
        end
    }
}
