//! What must be done piece by piece, in order: numbering rows, and keeping totals.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::analyst::{Analysis, Shared};
use super::order::StintRecord;
use super::piece::Piece;
use super::samples::{SampleIndex, Samples};
use crate::flow::{BinaryId, Comm, Event, Gap, Mark};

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
}

/// A gap or an event, with its stream and the `seq` of the next row there.
pub struct Located<T> {
    pub stream: Option<u32>,
    pub seq: Option<u64>,
    pub item: T,
}

#[derive(Default)]
pub struct Ledger {
    /// `None` has the trace that belongs to no stream.
    pub streams: BTreeMap<Option<u32>, StreamTotals>,
    /// By process, thread and `Who::program`.
    pub threads: BTreeMap<(Option<i32>, Option<i32>, u32), ThreadTotals>,
    pub stints: Vec<StintRecord>,
    /// Those not yet written.
    pub gaps: Vec<Located<Gap>>,
    pub events: Vec<Located<Event>>,
    /// Gaps, and their bytes, for each binary that has any.
    pub gaps_in: FxHashMap<BinaryId, (u64, u64)>,
    nodes: u64,
    skipped_branches: u64,
}

impl Ledger {
    pub fn enter(&mut self, analysis: Analysis, shared: &Shared<'_>) -> (Piece, SampleIndex) {
        let Analysis {
            mut piece,
            stints,
            mut index,
            nodes,
        } = analysis;
        let (settings, stream) = (&shared.settings, piece.track.stream);
        let totals = self.streams.entry(stream).or_default();
        piece.first_seq = totals.next_seq;
        totals.next_seq += piece.rows;
        totals.bytes = totals.bytes.saturating_add(piece.track.bytes);
        totals.undecoded_bytes = totals
            .undecoded_bytes
            .saturating_add(piece.track.undecoded_bytes);
        totals.first_cpu =
            totals
                .first_cpu
                .or(piece.track.spans.first().and_then(|(_, who)| who.cpu));
        let stamps = &mut piece.track.stamps;
        (stamps
            .iter_mut()
            .take_while(|stamp| stamp.time < totals.time))
        .for_each(|stamp| stamp.time = totals.time);
        totals.time = stamps.last().map_or(totals.time, |stamp| stamp.time);

        (index.first_node, index.phase) = (self.nodes, totals.phase);
        if let Some(period) = settings.period() {
            let restarts = settings.itrace.last_branches.is_some();
            totals.phase = index.phase_at(piece.track.legs.len(), &piece, period, restarts);
        }
        self.stints
            .extend(stints.into_iter().map(|stint| StintRecord {
                first_seq: piece.first_seq + stint.first_seq,
                first_node: self.nodes + stint.first_node,
                ..stint
            }));
        self.nodes += nodes;

        for runs in piece
            .runs
            .chunk_by(|a, b| (a.span, a.passes) == (b.span, b.passes))
            .filter(|runs| runs[0].passes)
        {
            let (who, ends) = (
                piece.who(&runs[0]),
                [runs[0].legs.start, runs[runs.len() - 1].legs.end - 1],
            );
            let [first_time, last_time] = ends.map(|leg| piece.track.stamp_of(leg).time);
            let instructions = runs.iter().map(|run| run.instructions).sum::<u64>();
            totals.instructions += instructions;
            totals.branches += runs.iter().map(|run| run.rows()).sum::<u64>();
            let new = || ThreadTotals {
                pid: who.pid,
                tid: who.tid,
                comm: who.comm.clone(),
                instructions: 0,
                first_time,
                last_time,
            };
            let thread = self
                .threads
                .entry((who.pid, who.tid, who.program))
                .or_insert_with(new);
            thread.instructions += instructions;
            thread.first_time = thread.first_time.into_iter().chain(first_time).min();
            if last_time >= thread.last_time {
                (thread.comm, thread.last_time) = (who.comm.clone(), last_time);
            }
        }

        let (gaps, events) = (
            std::mem::take(&mut piece.track.gaps),
            std::mem::take(&mut piece.track.events),
        );
        let seq = |mark: &Mark| stream.map(|_| piece.seq_at(mark.leg));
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
            self.gaps.push(Located {
                stream,
                seq: seq(&gap.mark),
                item: gap,
            });
        }
        let events = events
            .into_iter()
            .filter(|Event { mark, .. }| filter.passes(mark.cpu, mark.pid, mark.tid, mark.time));
        self.events.extend(events.map(|event| Located {
            stream,
            seq: seq(&event.mark),
            item: event,
        }));

        let mut to_skip = settings.itrace.skip - self.skipped_branches;
        if to_skip > 0 {
            piece.skip_rows(&mut to_skip);
            self.skipped_branches = settings.itrace.skip - to_skip;
        }
        (piece, index)
    }

    /// Notes the stints whose stacks `samples` will need.
    pub fn note_samples(&mut self, samples: &Samples) {
        for stretch in &samples.stretches {
            let node = samples.hits[stretch.hits.start].node;
            let stint = self
                .stints
                .partition_point(|stint| stint.first_node <= node)
                - 1;
            self.stints[stint].sampled = true;
        }
    }

    /// For a caller that writes no tables.
    pub fn keep_only_totals(&mut self) {
        self.stints.clear();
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
