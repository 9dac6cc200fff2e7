//! Adds up the time and the cycles of each calling context.
//!
//! A span is often one tick and several functions. So shares are kept in fractions of a unit, and
//! are rounded only for the rows, in a way that keeps their sum.

use std::ops::Range;

use crate::synth::spool::Numbers;
use crate::varint::put;

/// Nanoseconds, ticks and cycles, in that order.
pub const CLOCKS: usize = 3;
const FRACTION_BITS: u32 = 16;
/// No span is this long, which is 39 hours in nanoseconds.
pub const MAX_DURATION: u64 = 1 << (u64::BITS - 1 - FRACTION_BITS);

/// Divides an amount among instructions, so that the shares of all add up to it exactly.
pub struct Shares {
    amount: u64,
    instructions: u64,
}

impl Shares {
    pub fn new(amount: u64, instructions: u64) -> Self {
        Self {
            amount,
            instructions,
        }
    }

    /// `amount` is less than `MAX_DURATION`.
    pub fn in_fractions(amount: u64, instructions: u64) -> Self {
        Self::new(amount << FRACTION_BITS, instructions)
    }

    /// The share of the next `count` instructions.
    pub fn take(&mut self, count: u64) -> u64 {
        let share = match count {
            0 => 0,
            _ if count == self.instructions => self.amount,
            _ => {
                (u128::from(self.amount) * u128::from(count) / u128::from(self.instructions)) as u64
            }
        };
        (self.amount, self.instructions) = (self.amount - share, self.instructions - count);
        share
    }
}

/// A span that goes on in the batch before, or in the batch after.
#[derive(Clone, Copy)]
pub enum Edge {
    Head,
    Tail,
}

/// What a slice part has of such a span.
#[derive(Clone, Copy, Default)]
pub struct EdgeShare {
    pub instructions: u64,
    pub amount: u64,
}

/// What a node has of one clock.
#[derive(Clone, Copy, Default)]
pub struct NodeShare {
    /// In fractions, of the spans that lie within its batch.
    pub closed: u64,
    /// In each `Edge`.
    pub instructions: [u64; 2],
}

impl NodeShare {
    pub fn write(&self, out: &mut Vec<u8>) {
        put(out, self.closed);
        self.instructions.iter().for_each(|&count| put(out, count));
    }

    fn read(numbers: &mut Numbers<'_>) -> Self {
        Self {
            closed: numbers.take(),
            instructions: [numbers.take(), numbers.take()],
        }
    }
}

#[derive(Clone, Default)]
pub struct PartDurations {
    /// Where the spool has the `NodeShare` of each of the slice part's nodes and each clock.
    pub nodes: Range<u64>,
    edges: [[EdgeShare; 2]; CLOCKS],
}

impl PartDurations {
    pub fn edge(&self, clock: usize, edge: Edge) -> EdgeShare {
        self.edges[clock][edge as usize]
    }

    pub fn edge_mut(&mut self, clock: usize, edge: Edge) -> &mut EdgeShare {
        &mut self.edges[clock][edge as usize]
    }
}

/// Those of a row of `stacks`, for each clock.
#[derive(Clone, Copy, Default)]
pub struct Durations {
    pub own: [u64; CLOCKS],
    /// With its callees'.
    pub total: [u64; CLOCKS],
}

/// For each of a thread's contexts, in fractions.
#[derive(Default)]
pub struct ContextDurations(Vec<[u64; CLOCKS]>);

impl ContextDurations {
    pub fn grow_to(&mut self, contexts: usize) {
        self.0.resize(contexts, [0; CLOCKS]);
    }

    /// `nodes` is what `part.nodes` points at, and `contexts` has the context of each, if any.
    pub fn add(
        &mut self,
        part: &PartDurations,
        mut nodes: Numbers<'_>,
        contexts: impl Iterator<Item = Option<usize>>,
    ) {
        let shares = |edge: EdgeShare| Shares::in_fractions(edge.amount, edge.instructions);
        let mut edges = part.edges.map(|edges| edges.map(shares));
        for context in contexts {
            let shares = edges.each_mut().map(|[head, tail]| {
                let node = NodeShare::read(&mut nodes);
                let in_edges = head.take(node.instructions[0]) + tail.take(node.instructions[1]);
                node.closed.saturating_add(in_edges)
            });
            if let Some(context) = context {
                add(&mut self.0[context], shares);
            }
        }
    }

    /// Takes each context's parent, which comes before it. Empty without `--durations`.
    pub fn rounded(&self, parents: impl Fn(usize) -> Option<usize>) -> Vec<Durations> {
        const HALF: u64 = 1 << (FRACTION_BITS - 1);
        let mut carried = [HALF; CLOCKS];
        let round = |fractions: &[u64; CLOCKS]| {
            add(&mut carried, *fractions);
            let own = carried.map(|sum| sum >> FRACTION_BITS);
            carried = carried.map(|sum| sum % (1 << FRACTION_BITS));
            Durations { own, total: own }
        };
        let mut rows = Vec::from_iter(self.0.iter().map(round));
        for context in (0..rows.len()).rev() {
            if let Some(parent) = parents(context) {
                let total = rows[context].total;
                add(&mut rows[parent].total, total);
            }
        }
        rows
    }
}

fn add(sums: &mut [u64; CLOCKS], more: [u64; CLOCKS]) {
    for (sum, more) in sums.iter_mut().zip(more) {
        *sum = sum.saturating_add(more);
    }
}
