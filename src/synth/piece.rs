//! A track made ready for the tables: its legs in runs that share a thread and a fate.

use std::ops::Range;

use crate::flow::{Code, LegId, Track, Who};
use crate::settings::Settings;

pub struct Piece {
    pub track: Track,
    /// They cover `track.legs`, in order.
    pub runs: Vec<Run>,
    /// The legs that `branches` gets, each stretch with its index in `runs`.
    pub selection: Vec<(usize, Range<usize>)>,
    /// Rows, whether they are selected or not.
    pub rows: u64,
    /// The `seq` of its first row, once the pieces are in order.
    pub first_seq: u64,
}

#[derive(Clone)]
pub struct Run {
    pub legs: Range<usize>,
    /// An index in `Track::spans`.
    pub span: usize,
    /// The piece's rows before it.
    pub row: u64,
    /// It is one leg that makes no row.
    pub silent: bool,
    /// The instructions of silent legs that its first row counts as well.
    pub carried: u32,
    pub passes: bool,
    /// Set when the legs are counted.
    pub instructions: u64,
}

impl Run {
    /// The piece's rows before the one that counts `leg`.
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

impl Piece {
    pub fn new(mut track: Track, settings: &Settings, code: &Code) -> Self {
        track.settle_stamps();
        let runs = runs(&track, settings, code);
        let rows = (track.legs.len() - track.silent.len()) as u64;
        // Cycles reported after the last row have no later one to go to.
        if let Some((leg, _)) = track.cycles.last_mut() {
            *leg = (*leg).min(track.legs.len().saturating_sub(1));
        }
        let mut piece = Self {
            track,
            runs,
            selection: Vec::new(),
            rows,
            first_seq: 0,
        };
        if settings.writes_branches() {
            piece.select(settings, code);
        }
        piece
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
                .filter(|&leg| itrace.keeps(code.leg(self.track.legs[leg]).kind))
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

    pub fn who(&self, run: &Run) -> &Who {
        &self.track.spans[run.span].1
    }

    pub fn legs(&self, legs: &Range<usize>) -> &[LegId] {
        &self.track.legs[legs.clone()]
    }

    /// The index in `runs` of the one that holds `leg`.
    pub fn run_at(&self, leg: usize) -> usize {
        self.runs.partition_point(|run| run.legs.end <= leg)
    }

    /// The `seq` of the row that counts `leg`, or of the next piece's first.
    pub fn seq_at(&self, leg: usize) -> u64 {
        self.first_seq
            + self
                .runs
                .get(self.run_at(leg))
                .map_or(self.rows, |run| run.row_of(leg))
    }
}

/// Cuts the legs wherever a span, stint, gap or silent leg begins or ends, and at each stamp if
/// rows are chosen by time.
fn runs(track: &Track, settings: &Settings, code: &Code) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let stamps = if settings.filter.times.is_some() {
        &track.stamps[..]
    } else {
        &[]
    };
    let (mut span, mut stamp, mut stint, mut gap, mut silent) = (0, 0, 0, 0, 0);
    let (mut start, mut row, mut carried) = (0, 0, 0_u32);
    while start < track.legs.len() {
        // The first mark of a list that lies past `start`.
        let beyond = |cursor: &mut usize, mark: &dyn Fn(usize) -> Option<usize>| {
            while mark(*cursor).is_some_and(|leg| leg <= start) {
                *cursor += 1;
            }
            mark(*cursor).unwrap_or(usize::MAX)
        };
        let mut end = (track.legs.len())
            .min(beyond(&mut span, &|i| {
                track.spans.get(i).map(|(leg, _)| *leg)
            }))
            .min(beyond(&mut stamp, &|i| {
                stamps.get(i).map(|stamp| stamp.end)
            }))
            .min(beyond(&mut stint, &|i| {
                track.stints.get(i).map(|stint| stint.leg)
            }))
            .min(beyond(&mut gap, &|i| {
                track.gaps.get(i).map(|gap| gap.mark.leg)
            }))
            .min(beyond(&mut silent, &|i| track.silent.get(i).copied()));
        let is_silent = silent > 0 && track.silent[silent - 1] == start;
        if is_silent {
            end = start + 1;
        }
        let (who, time) = (
            &track.spans[span - 1].1,
            stamps.get(stamp).and_then(|stamp| stamp.time),
        );
        runs.push(Run {
            legs: start..end,
            span: span - 1,
            row,
            silent: is_silent,
            carried,
            passes: settings.filter.passes(who.cpu, who.pid, who.tid, time),
            instructions: 0,
        });
        carried = if is_silent {
            carried.saturating_add(code.leg(track.legs[start]).instructions)
        } else {
            0
        };
        row += runs.last().map_or(0, Run::rows);
        start = end;
    }
    runs
}
