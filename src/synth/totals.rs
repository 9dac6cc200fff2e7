//! What must be done batch by batch, in order: numbering rows, and keeping totals.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::context::SynthContext;
use super::counter::{BatchEdge, CountedBatch};
use super::durations::StreamSpans;
use super::rows::RowBatch;
use super::sample_index::SampleIndex;
use super::slices::PartSummary;
use crate::flow::{BinaryId, Comm, Event, Gap, LegId, Mark, SpaceId};

#[derive(Clone, Copy, Default)]
pub struct StreamTotals {
    pub instructions: u64,
    pub branches: u64,
    pub gaps: u64,
    pub bytes: u64,
    pub undecoded_bytes: u64,
    /// The CPU of its first row.
    pub first_cpu: Option<i32>,
    next_seq: u64,
    time: Option<u64>,
    phase: u64,
}

pub struct ThreadTotals {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub comm: Comm,
    pub instructions: u64,
    pub first_time: Option<u64>,
    pub last_time: Option<u64>,
    /// Where `comm` comes from. It decides between streams whose times are equal.
    last_stream: Option<u32>,
}

/// A gap or an event, with its stream and the `seq` of the next row there.
pub struct Positioned<T> {
    pub stream: Option<u32>,
    pub seq: Option<u64>,
    pub item: T,
}

#[derive(Default)]
pub struct RunningTotals {
    /// `None` has the trace that belongs to no stream.
    pub streams: BTreeMap<Option<u32>, StreamTotals>,
    /// By process, thread and `PeContext::program`.
    pub threads: BTreeMap<(Option<i32>, Option<i32>, u32), ThreadTotals>,
    pub slice_parts: Vec<PartSummary>,
    /// Those not yet written.
    pub gaps: Vec<Positioned<Gap>>,
    pub events: Vec<Positioned<Event>>,
    /// Gaps, and their bytes, for each binary that has any.
    pub gaps_in: FxHashMap<BinaryId, (u64, u64)>,
    /// For each stream, the `SampleIndex::history` of its next batch.
    histories: FxHashMap<Option<u32>, Vec<(SpaceId, LegId)>>,
    nodes: u64,
    skipped_branches: u64,
    edges: FxHashMap<Option<u32>, BatchEdge>,
    spans: FxHashMap<Option<u32>, StreamSpans>,
}

impl RunningTotals {
    pub fn enter(
        &mut self,
        counted: CountedBatch,
        synth: &SynthContext<'_>,
    ) -> (RowBatch, SampleIndex) {
        let CountedBatch {
            mut batch,
            slice_parts,
            first_hole,
            mut index,
            nodes,
            open_spans,
        } = counted;
        let (settings, stream) = (&synth.settings, batch.decoded.stream);
        let first_part = self.slice_parts.len();
        let totals = self.streams.entry(stream).or_default();
        batch.first_seq = totals.next_seq;
        totals.next_seq += batch.rows;
        totals.bytes = totals.bytes.saturating_add(batch.decoded.bytes);
        totals.undecoded_bytes = totals
            .undecoded_bytes
            .saturating_add(batch.decoded.undecoded_bytes);
        totals.first_cpu =
            totals
                .first_cpu
                .or(batch.decoded.spans.first().and_then(|(_, pe)| pe.cpu));
        let (timestamps, not_before) = (&mut batch.decoded.timestamps, totals.time);
        timestamps.raise_to(not_before);
        totals.time = timestamps
            .last()
            .map_or(totals.time, |timestamp| timestamp.time());

        (index.first_node, index.phase) = (self.nodes, totals.phase);
        if let Some(period) = settings.period() {
            let restarts = settings.itrace.last_branches.is_some();
            totals.phase = index.phase_at(
                batch.decoded.legs.len(),
                (&batch, synth.code()),
                period,
                restarts,
            );
        }
        if let Some(size) = settings.itrace.last_branches {
            index.history = self.histories.remove(&stream).unwrap_or_default();
            (self.histories).insert(stream, index.next_history(&batch, synth.code(), size));
        }
        self.slice_parts
            .extend(slice_parts.into_iter().map(|slice_part| PartSummary {
                first_seq: batch.first_seq + slice_part.first_seq,
                first_node: self.nodes + slice_part.first_node,
                not_before,
                ..slice_part
            }));
        self.nodes += nodes;
        let edge = self.edges.entry(stream).or_default();
        edge.join(&mut self.slice_parts, first_part, first_hole);
        if let Some(open_spans) = open_spans {
            let spans = self.spans.entry(stream).or_default();
            spans.join(&open_spans, &mut self.slice_parts, first_part);
        }

        for runs in batch
            .runs
            .chunk_by(|a, b| (a.span, a.passes) == (b.span, b.passes))
            .filter(|runs| runs[0].passes)
        {
            let (pe, ends) = (
                batch.pe(&runs[0]),
                [runs[0].legs.start, runs[runs.len() - 1].legs.end - 1],
            );
            let [first_time, last_time] = ends.map(|leg| batch.decoded.timestamp_of(leg).time());
            let instructions = runs.iter().map(|run| run.instructions).sum::<u64>();
            totals.instructions += instructions;
            totals.branches += runs.iter().map(|run| run.rows()).sum::<u64>();
            let new = || ThreadTotals {
                pid: pe.pid,
                tid: pe.tid,
                comm: pe.comm.clone(),
                instructions: 0,
                first_time,
                last_time,
                last_stream: stream,
            };
            let thread = self
                .threads
                .entry((pe.pid, pe.tid, pe.program))
                .or_insert_with(new);
            thread.instructions += instructions;
            thread.first_time = thread.first_time.into_iter().chain(first_time).min();
            if (last_time, stream) >= (thread.last_time, thread.last_stream) {
                thread.comm = pe.comm.clone();
                (thread.last_time, thread.last_stream) = (last_time, stream);
            }
        }

        let (gaps, events) = (
            std::mem::take(&mut batch.decoded.gaps),
            std::mem::take(&mut batch.decoded.events),
        );
        let seq = |mark: &Mark| stream.map(|_| batch.seq_at(mark.leg));
        let filter = &settings.filter;
        for gap in gaps
            .into_iter()
            .filter(|gap| filter.may_pass(gap.mark.cpu, gap.mark.pid, gap.mark.tid, gap.mark.time))
        {
            totals.gaps += 1;
            if let Some((count, bytes)) = gap
                .binary
                .map(|binary| self.gaps_in.entry(binary).or_default())
            {
                (*count, *bytes) = (*count + 1, *bytes + gap.bytes.unwrap_or(0));
            }
            self.gaps.push(Positioned {
                stream,
                seq: seq(&gap.mark),
                item: gap,
            });
        }
        let events = events.into_iter().filter(|Event { mark, .. }| {
            let stamps = &batch.decoded.timestamps;
            let ticks = (stamps.at(mark.leg).or(stamps.last())).and_then(|stamp| stamp.ticks());
            filter.passes(mark.cpu, mark.pid, mark.tid, mark.time, ticks)
        });
        self.events.extend(events.map(|event| Positioned {
            stream,
            seq: seq(&event.mark),
            item: event,
        }));

        let mut to_skip = settings.itrace.skip - self.skipped_branches;
        if to_skip > 0 {
            batch.skip_rows(&mut to_skip);
            self.skipped_branches = settings.itrace.skip - to_skip;
        }
        (batch, index)
    }

    /// Once every batch has been entered.
    pub fn take_slice_parts(&mut self) -> Vec<PartSummary> {
        (self.spans.values_mut()).for_each(|spans| spans.finish(&mut self.slice_parts));
        std::mem::take(&mut self.slice_parts)
    }

    /// For a caller that writes no tables.
    pub fn keep_only_totals(&mut self) {
        self.slice_parts.clear();
        self.gaps.clear();
        self.events.clear();
    }

    pub fn total(&self, field: impl Fn(&StreamTotals) -> u64) -> u64 {
        self.streams
            .values()
            .map(field)
            .fold(0, u64::saturating_add)
    }
}
