//! The time, ticks and cycles at the rows of a batch, which `calls` needs.

use std::num::NonZeroU64;

use super::context::SynthContext;
use super::stacks::Clocks;
use crate::flow::{Kind, LegBatch, TimeSource};

pub struct CallClocks<'a> {
    decoded: &'a LegBatch,
    has_trace_time: bool,
    /// Each leg that has a cycle count, and the sum of the counts up to it.
    cycles: Vec<(usize, u64)>,
}

impl<'a> CallClocks<'a> {
    pub fn new(decoded: &'a LegBatch, synth: &SynthContext<'_>) -> Self {
        // Those of a `trace_begin` passed while trace was off.
        let was_traced = |leg: usize| {
            (decoded.legs.get(leg)).is_some_and(|&id| synth.code().leg(id).kind != Kind::TraceBegin)
        };
        let counts = decoded.cycles.iter().filter(|(leg, _)| was_traced(*leg));
        let cycles = Vec::from_iter(counts.scan(0, |sum, &(leg, cycles)| {
            *sum += u64::from(cycles);
            Some((leg, *sum))
        }));
        if !cycles.is_empty() {
            _ = synth.has_cycles.set(());
        }
        Self {
            decoded,
            has_trace_time: synth.decode.time_source == TimeSource::Trace,
            cycles,
        }
    }

    /// At the end of `leg`, in the slice part that starts with `first`.
    pub fn at(&self, leg: usize, first: usize) -> Clocks {
        let timestamp = self.decoded.timestamp_of(leg);
        let time = (timestamp.ticks().and(timestamp.time())).filter(|_| self.has_trace_time);
        Clocks {
            time: time.and_then(NonZeroU64::new),
            ticks: timestamp.ticks().and_then(NonZeroU64::new),
            cycles: self.cycles_before(leg + 1) - self.cycles_before(first),
        }
    }

    /// The same before the leg has run.
    pub fn before(&self, leg: usize, first: usize) -> Clocks {
        Clocks {
            cycles: self.cycles_before(leg) - self.cycles_before(first),
            ..self.at(leg, first)
        }
    }

    fn cycles_before(&self, leg: usize) -> u64 {
        let earlier = &self.cycles[..self.cycles.partition_point(|(at, _)| *at < leg)];
        earlier.last().map_or(0, |(_, sum)| *sum)
    }
}
