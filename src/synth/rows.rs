//! A track made ready for the tables: its legs in runs that share a thread and a fate.

use std::ops::Range;

use crate::flow::{Code, LegBatch, LegId, PeContext};
use crate::settings::Settings;

pub struct RowBatch {
    pub decoded: LegBatch,
    /// They cover `decoded.legs`, in order.
    pub runs: Vec<LegRun>,
    /// The legs that `branches` gets, each stretch with its index in `runs`.
    pub selection: Vec<(usize, Range<usize>)>,
    /// Rows, whether they are selected or not.
    pub rows: u64,
    /// In each process. Set when the legs are counted.
    pub distinct_legs: usize,
    /// The `seq` of its first row, once the batches are in order.
    pub first_seq: u64,
}

#[derive(Clone)]
pub struct LegRun {
    pub legs: Range<usize>,
    /// An index in `LegBatch::spans`.
    pub span: usize,
    /// The batch's rows before it.
    pub row: u64,
    /// It is one leg that makes no row.
    pub silent: bool,
    /// The instructions of silent legs that its first row counts as well.
    pub carried: u32,
    pub passes: bool,
    /// Set when the legs are counted.
    pub instructions: u64,
}

impl LegRun {
    /// The batch's rows before the one that counts `leg`.
    pub fn row_of(&self, leg: usize) -> u64 {
        self.row + (leg - self.legs.start) as u64
    }

    pub fn rows(&self) -> u64 {
        if self.silent {
            0
        } else {
            self.legs.len() as u64
        }
    }
}

impl RowBatch {
    pub fn new(decoded: LegBatch, settings: &Settings, code: &Code) -> Self {
        let runs = runs(&decoded, settings, code);
        let rows = (decoded.legs.len() - decoded.silent.len()) as u64;
        let mut batch = Self {
            decoded,
            runs,
            selection: Vec::new(),
            rows,
            distinct_legs: 0,
            first_seq: 0,
        };
        if settings.writes_branches() {
            batch.select(settings, code);
        }
        batch
    }

    fn select(&mut self, settings: &Settings, code: &Code) {
        let itrace = &settings.itrace;
        for (index, run) in self
            .runs
            .iter()
            .enumerate()
            .filter(|(_, run)| run.passes && !run.silent)
        {
            if itrace.keeps_every_kind() {
                self.selection.push((index, run.legs.clone()));
                continue;
            }
            for leg in run
                .legs
                .clone()
                .filter(|&leg| itrace.keeps(code.leg(self.decoded.legs[leg]).kind))
            {
                match self.selection.last_mut() {
                    Some((last, legs)) if *last == index && legs.end == leg => legs.end += 1,
                    _ => self.selection.push((index, leg..leg + 1)),
                }
            }
        }
    }

    pub fn selected_rows(&self) -> usize {
        self.selection.iter().map(|(_, legs)| legs.len()).sum()
    }

    /// Drops the first selected rows, and takes as many off `count`.
    pub fn skip_rows(&mut self, count: &mut u64) {
        self.selection.retain_mut(|(_, legs)| {
            let skipped = (*count).min(legs.len() as u64);
            *count -= skipped;
            legs.start += skipped as usize;
            legs.start < legs.end
        });
    }

    pub fn pe(&self, run: &LegRun) -> &PeContext {
        &self.decoded.spans[run.span].1
    }

    pub fn legs(&self, legs: &Range<usize>) -> &[LegId] {
        &self.decoded.legs[legs.clone()]
    }

    /// The index in `runs` of the one that holds `leg`.
    pub fn run_at(&self, leg: usize) -> usize {
        self.runs.partition_point(|run| run.legs.end <= leg)
    }

    /// The `seq` of the row that counts `leg`, or of the next batch's first.
    pub fn seq_at(&self, leg: usize) -> u64 {
        self.first_seq
            + self
                .runs
                .get(self.run_at(leg))
                .map_or(self.rows, |run| run.row_of(leg))
    }
}

/// Cuts the legs wherever a span, slice part, gap or silent leg begins or ends, and at each timestamp if
/// rows are chosen by time.
fn runs(decoded: &LegBatch, settings: &Settings, code: &Code) -> Vec<LegRun> {
    let mut runs: Vec<LegRun> = Vec::new();
    let by_time = settings.filter.times.as_ref();
    let mut timestamps = (by_time.iter().flat_map(|_| decoded.timestamps.iter())).peekable();
    let (mut span, mut slice_part, mut gap, mut silent) = (0, 0, 0, 0);
    let (mut start, mut row, mut carried) = (0, 0, 0_u32);
    while start < decoded.legs.len() {
        // The first mark of a list that lies past `start`.
        let beyond = |cursor: &mut usize, mark: &dyn Fn(usize) -> Option<usize>| {
            while mark(*cursor).is_some_and(|leg| leg <= start) {
                *cursor += 1;
            }
            mark(*cursor).unwrap_or(usize::MAX)
        };
        while timestamps.next_if(|it| it.end() <= start).is_some() {}
        let stamp = timestamps.peek();
        let mut end = (decoded.legs.len())
            .min(beyond(&mut span, &|i| {
                decoded.spans.get(i).map(|(leg, _)| *leg)
            }))
            .min(stamp.map_or(usize::MAX, |stamp| stamp.end()))
            .min(beyond(&mut slice_part, &|i| {
                decoded.slice_parts.get(i).map(|slice_part| slice_part.leg)
            }))
            .min(beyond(&mut gap, &|i| {
                decoded.gaps.get(i).map(|gap| gap.mark.leg)
            }))
            .min(beyond(&mut silent, &|i| decoded.silent.get(i).copied()));
        let is_silent = silent > 0 && decoded.silent[silent - 1] == start;
        if is_silent {
            end = start + 1;
        }
        let pe = &decoded.spans[span - 1].1;
        let (time, ticks) = stamp.map_or((None, None), |stamp| (stamp.time(), stamp.ticks()));
        runs.push(LegRun {
            legs: start..end,
            span: span - 1,
            row,
            silent: is_silent,
            carried,
            passes: settings.filter.passes(pe.cpu, pe.pid, pe.tid, time, ticks),
            instructions: 0,
        });
        carried = if is_silent {
            carried.saturating_add(code.leg(decoded.legs[start]).instructions)
        } else {
            0
        };
        row += runs.last().map_or(0, LegRun::rows);
        start = end;
    }
    runs
}
