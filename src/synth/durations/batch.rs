//! Shares out the spans that lie within one batch.

use std::ops::Range;

use super::edges::{BatchEdges, Step};
use super::spans::{Mark, Spans};
use crate::error::Result;
use crate::flow::{Code, Reading, ReadingKind, Readings, TimeSource};
use crate::synth::context::SynthContext;
use crate::synth::rows::RowBatch;
use crate::synth::sample_index::SampleIndex;
use crate::synth::slices::PartSummary;
use crate::synth::stacks::{CLOCKS, Edge, NodeShare, PartDurations, Shares};

/// Gives each slice part its `durations`. The batch has that many `nodes`.
pub fn share_batch(
    batch: &RowBatch,
    readings: &Readings,
    (index, nodes): (&SampleIndex, u64),
    parts: &mut [PartSummary],
    synth: &SynthContext<'_>,
) -> Result<BatchEdges> {
    let stretches = stretches(index, batch);
    let readings = place(readings, batch, synth.code());
    let part_ends = Vec::from_iter(parts.iter().scan(0, |end, part| {
        *end += part.instructions;
        Some(*end)
    }));
    let mut sharer = Sharer {
        stretches: &stretches,
        next_stretch: 0,
        clock: 0,
        nodes: vec![Default::default(); nodes as usize],
        parts: vec![PartDurations::default(); parts.len()],
    };
    let mut edges = BatchEdges::default();
    for (clock, marks) in marks(&readings, synth).iter().enumerate() {
        (sharer.clock, sharer.next_stretch) = (clock, 0);
        edges.0[clock] = sharer.share(marks, &part_ends);
    }

    let mut bytes = Vec::new();
    let node_ends = parts.iter().skip(1).map(|next| next.first_node);
    for ((part, end), durations) in
        (parts.iter().zip(node_ends.chain([nodes]))).zip(&mut sharer.parts)
    {
        let start = bytes.len() as u64;
        let own = &sharer.nodes[part.first_node as usize..end as usize];
        (own.as_flattened().iter()).for_each(|share| share.write(&mut bytes));
        durations.nodes = start..bytes.len() as u64;
    }
    let start = synth.spool.append(&bytes)?;
    for (part, mut durations) in parts.iter_mut().zip(sharer.parts) {
        durations.nodes = start + durations.nodes.start..start + durations.nodes.end;
        part.durations = Some(durations.into());
    }
    Ok(edges)
}

/// The position of each reading. Every position in this file counts the batch's instructions.
fn place(readings: &Readings, batch: &RowBatch, code: &Code) -> Vec<(u64, ReadingKind)> {
    let legs = &batch.decoded.legs;
    let instructions_in = |leg: usize| legs.get(leg).map_or(0, |&it| code.leg(it).instructions);
    let (mut next_leg, mut before, mut latest) = (0, 0, 0);
    let place = |reading: &Reading| {
        while next_leg < reading.leg {
            before += u64::from(instructions_in(next_leg));
            next_leg += 1;
        }
        let within = reading.instructions.min(instructions_in(reading.leg));
        latest = latest.max(before + u64::from(within));
        (latest, reading.kind)
    };
    readings.as_slice().iter().map(place).collect()
}

/// Consecutive instructions in one calling context.
struct Stretch {
    end: u64,
    /// `None` if a filter drops them, and their share with them.
    node: Option<u32>,
}

fn stretches(index: &SampleIndex, batch: &RowBatch) -> Vec<Stretch> {
    let (mut runs, mut run_end, mut passes) = (batch.runs.iter(), 0, false);
    let mut stretches = Vec::<Stretch>::new();
    for (&end, visit) in index.ends.iter().zip(&index.visits) {
        while run_end < end
            && let Some(run) = runs.next()
        {
            (run_end, passes) = (run_end + run.instructions, run.passes);
        }
        let node = passes.then_some(visit.node());
        match stretches.last_mut() {
            Some(last) if last.node == node || last.end == end => last.end = end,
            _ => stretches.push(Stretch { end, node }),
        }
    }
    stretches
}

/// The marks of nanoseconds, of ticks and of cycles, with their positions.
fn marks(readings: &[(u64, ReadingKind)], synth: &SynthContext<'_>) -> [Vec<(u64, Mark)>; CLOCKS] {
    let has_trace_time = synth.decode.time_source == TimeSource::Trace;
    let mut all: [Vec<_>; CLOCKS] = Default::default();
    for &(position, kind) in readings {
        let marks = match kind {
            ReadingKind::Begin => [Some(Mark::Begin); CLOCKS],
            ReadingKind::Sync => [None; CLOCKS],
            ReadingKind::Timestamp { ticks, time } => {
                synth.has_ticks.get_or_init(|| ());
                let time = time.filter(|_| has_trace_time);
                [time.map(Mark::Value), Some(Mark::Value(ticks)), None]
            }
            ReadingKind::Cycles(cycles) => {
                synth.has_cycles.get_or_init(|| ());
                [None, None, Some(Mark::Elapsed(cycles.into()))]
            }
        };
        for (list, mark) in all.iter_mut().zip(marks) {
            list.extend(mark.map(|mark| (position, mark)));
        }
    }
    all
}

/// Cuts `range` where a slice part ends, and gives each piece with its part.
fn pieces(range: Range<u64>, part_ends: &[u64]) -> impl Iterator<Item = (usize, Range<u64>)> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let part = part_ends.partition_point(|&end| end <= start);
        let piece = start..range.end.min(*part_ends.get(part)?);
        start = piece.end;
        (!piece.is_empty()).then_some((part, piece))
    })
}

struct Sharer<'a> {
    stretches: &'a [Stretch],
    /// Those before it have had their share of the `clock` in hand.
    next_stretch: usize,
    clock: usize,
    nodes: Vec<[NodeShare; CLOCKS]>,
    parts: Vec<PartDurations>,
}

impl Sharer<'_> {
    /// Shares out the closed spans, and gives the steps that are left to the sequencer.
    fn share(&mut self, marks: &[(u64, Mark)], part_ends: &[u64]) -> Vec<Step> {
        let end = part_ends.last().copied().unwrap_or(0);
        // The next batch may have more marks for the last instruction, so these close no span yet.
        let (inner, at_end) = marks.split_at(marks.partition_point(|(at, _)| *at < end));
        let mut steps = Vec::new();
        let mut position = inner.first().map_or(end, |(at, _)| *at);
        self.leave_open(Edge::Head, 0..position, part_ends, &mut steps);
        let first_marks = inner.iter().take_while(|(at, _)| *at == position);
        steps.extend(first_marks.map(|&(_, mark)| Step::Mark(mark)));
        if !inner.is_empty() {
            let mut spans = Spans::default();
            let mut give = |piece, amount| self.give(piece, amount);
            for &(at, mark) in inner {
                for (_, piece) in pieces(position..at, part_ends) {
                    spans.run(piece.clone(), piece.end - piece.start, &mut give);
                }
                spans.mark(mark, &mut give);
                position = at;
            }
            spans.settle(give);
            steps.push(Step::Mark(Mark::Begin));
            steps.extend(spans.value.map(|value| Step::Mark(Mark::Value(value))));
            self.leave_open(Edge::Tail, position..end, part_ends, &mut steps);
        }
        steps.extend(at_end.iter().map(|&(_, mark)| Step::Mark(mark)));
        steps
    }

    fn give(&mut self, piece: Range<u64>, amount: u64) {
        let mut shares = Shares::in_fractions(amount, piece.end - piece.start);
        self.visit(piece, |node, instructions| {
            let share = shares.take(instructions);
            if let Some(node) = node {
                node.closed = node.closed.saturating_add(share);
            }
        });
    }

    fn leave_open(
        &mut self,
        edge: Edge,
        range: Range<u64>,
        part_ends: &[u64],
        steps: &mut Vec<Step>,
    ) {
        for (part, piece) in pieces(range, part_ends) {
            self.parts[part].edge_mut(self.clock, edge).instructions = piece.end - piece.start;
            steps.push(Step::Run(part, edge));
            self.visit(piece, |node, instructions| {
                if let Some(node) = node {
                    node.instructions[edge as usize] += instructions;
                }
            });
        }
    }

    /// Visits the nodes that `piece` runs in, each with its instructions. Pieces must come in order.
    fn visit(&mut self, piece: Range<u64>, mut visit: impl FnMut(Option<&mut NodeShare>, u64)) {
        let mut start = piece.start;
        while start < piece.end {
            let Stretch { end, node } = self.stretches[self.next_stretch];
            if end <= start {
                self.next_stretch += 1;
                continue;
            }
            let node = node.map(|node| &mut self.nodes[node as usize][self.clock]);
            visit(node, end.min(piece.end) - start);
            start = end;
        }
    }
}
