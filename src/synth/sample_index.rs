//! Finds an instruction of a batch, and its calling context, without adding up every leg before it.

use std::ops::Range;

use super::rows::RowBatch;
use crate::flow::{Code, Kind, Leg, LegId, SpaceId};
use crate::gallop::gallop;

#[derive(Default)]
pub struct SampleIndex {
    /// At the first leg, and at one of every few.
    pub(super) milestones: Vec<Milestone>,
    pub instructions: u64,
    pub legs: usize,
    /// They cover all the instructions in order. Each has the batch's instructions up to its end.
    pub(super) visits: Vec<Visit>,
    pub(super) ends: Vec<u64>,
    /// Set once the batches are in order: the number of node 0 in the recording, and the
    /// instructions since the stream's last sample.
    pub first_node: u64,
    pub phase: u64,
    /// With last branches: the stream's branches since trace began, as far as they can be wanted.
    pub history: Vec<(SpaceId, LegId)>,
}

/// What lies before a leg in its batch.
#[derive(Clone, Copy)]
pub(super) struct Milestone {
    pub legs: u32,
    /// Those that have ended.
    pub visits: u32,
    pub instructions: u64,
}

/// Consecutive instructions, perhaps none, in one relative calling context.
#[derive(Clone, Copy)]
pub(super) struct Visit(u32);

impl Visit {
    #[inline]
    pub fn new(node: u32, is_call: bool, is_off: bool) -> Self {
        Self(node << 2 | u32::from(is_off) << 1 | u32::from(is_call))
    }

    #[inline]
    pub fn node(self) -> u32 {
        self.0 >> 2
    }

    /// It counts as a call of its context.
    #[inline]
    pub fn is_call(self) -> bool {
        self.0 & 1 != 0
    }

    /// Trace has stopped, so the next step depends on more than the context.
    #[inline]
    pub fn is_off(self) -> bool {
        self.0 & 2 != 0
    }
}

impl SampleIndex {
    pub(super) fn with_room(visits: usize) -> Self {
        Self {
            visits: Vec::with_capacity(visits),
            ends: Vec::with_capacity(visits),
            ..Self::default()
        }
    }

    /// The index of the visit that has the instruction with so many `before` it. The search begins
    /// at `from`, and takes time by how far it has to go.
    #[inline]
    pub(super) fn visit_at(&self, before: u64, from: usize) -> usize {
        from + gallop(&self.ends[from..], |&end| end <= before)
    }

    pub(super) fn instructions_before(&self, leg: usize, batch: &RowBatch, code: &Code) -> u64 {
        if leg >= self.legs {
            return self.instructions;
        }
        let passed = (self.milestones).partition_point(|it| it.legs as usize <= leg);
        let milestone = self.milestones[passed - 1];
        let since = batch.decoded.legs[milestone.legs as usize..leg].iter();
        let since = since.map(|&leg| u64::from(code.leg(leg).instructions));
        milestone.instructions + since.sum::<u64>()
    }

    /// The instructions since the last sample, just before `leg`.
    pub fn phase_at(
        &self,
        leg: usize,
        (batch, code): (&RowBatch, &Code),
        period: u64,
        restarts: bool,
    ) -> u64 {
        let stops =
            &batch.decoded.stops[..batch.decoded.stops.partition_point(|(stop, _)| *stop < leg)];
        let before = |leg| self.instructions_before(leg, batch, code);
        match stops.last().filter(|_| restarts) {
            Some((stop, _)) => (before(leg) - before(stop + 1)) % period,
            None => (self.phase + before(leg)) % period,
        }
    }

    /// The `history` of the stream's next batch, oldest first.
    pub fn next_history(
        &self,
        batch: &RowBatch,
        code: &Code,
        size: usize,
    ) -> Vec<(SpaceId, LegId)> {
        let own = batch.runs.iter().rev().flat_map(|run| {
            let legs = batch.legs(&run.legs).iter().rev();
            legs.map(|&leg| (batch.pe(run).space, leg))
        });
        let is_edge = |leg: &Leg| leg.kind == Kind::TraceBegin || leg.ends_trace();
        let mut history: Vec<_> = (own.chain(self.history.iter().rev().copied()))
            .take_while(|&(_, leg)| !is_edge(code.leg(leg)))
            .filter(|&(_, leg)| code.leg(leg).kind != Kind::Silent)
            .take(size)
            .collect();
        history.reverse();
        history
    }

    /// Cuts the legs into parts of little more than `instructions` each.
    pub fn parts(&self, instructions: u64) -> impl Iterator<Item = Range<usize>> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let start = self.milestones.get(next)?;
            let limit = start.instructions.saturating_add(instructions);
            next = self
                .milestones
                .partition_point(|it| it.instructions <= limit);
            let end = self
                .milestones
                .get(next)
                .map_or(self.legs, |it| it.legs as usize);
            Some(start.legs as usize..end)
        })
    }
}
