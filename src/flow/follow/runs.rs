//! The fast path: whole runs that the caches answer, where no timestamp changes who or what runs.
//!
//! Such a run adds one leg for each taken atom and does nothing else, so its timestamps can be
//! placed afterwards by counting. Any other run is replayed packet by packet.

use std::ops::Range;

use super::origins::Agreed;
use super::walker::{Head, Walker};
use super::{AWAITING, CodeFollower};
use crate::address::RuntimeAddress;
use crate::coresight::{Consumer, RunEnd, Runs};
use crate::flow::cache::FIRST_NODE;

impl CodeFollower<'_> {
    pub(super) fn take_runs(&mut self, runs: &Runs<'_>) {
        let times = self.time_runs(runs);
        let mut next = 0;
        while next < runs.runs.len() {
            let can_start = self.cursor >= FIRST_NODE || self.cursor == AWAITING;
            let logs = self.ranges.is_some() || self.logs_readings();
            if can_start && !logs && self.is_steady(&times) {
                let (first_leg, rest) = (self.batch.legs.len(), next..runs.runs.len());
                let end = match self.state.config.return_stack() {
                    true => self.take_known_runs::<true>(runs, rest),
                    false => self.take_known_runs::<false>(runs, rest),
                };
                self.date_runs(runs, next..end, first_leg, &times);
                next = end;
            }
            if next < runs.runs.len() {
                self.replay(runs, next);
                next += 1;
            }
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
        let mut walker = Walker::new(self.caches, self.epoch.0, last_leg);
        for run in &runs.runs[range] {
            let next = match run.end {
                RunEnd::Cycles(_) if run.atom_count() == 0 => None,
                _ if RETURN_STACK => walker.take_with_returns(head, run, &mut self.returns),
                _ => walker.take(head, run),
            };
            let Some(next) = next else { break };
            (head, end) = (next, end + 1);
            let legs = first_leg + head.last + 1;
            match run.end {
                RunEnd::Open => {}
                RunEnd::Address(..) => {
                    self.agreed = Agreed {
                        legs,
                        cursor: head.cursor,
                        position: runs.end_position(run),
                    };
                }
                // They belong to the leg of the last atom, whether that atom ended it or not.
                RunEnd::Cycles(cycles) => {
                    let ended = run.atoms >> (run.atom_count() - 1) & 1;
                    self.batch.add_cycles(legs - ended as usize, cycles);
                }
            }
        }
        self.batch.legs.extend_from_slice(walker.legs(head));
        self.cursor = head.cursor;
        end
    }
}
