//! Summarises each stint of a piece, while its legs are in the processor's cache.

use super::order::StintRecord;
use super::piece::{Piece, Run};
use super::samples::SampleIndex;
use super::spool::Spool;
use super::stack::{Deferred, Functions, Position};
use super::tally::Tally;
use crate::error::Result;
use crate::flow::{Code, Scene, Stint, TimeSource, Track};
use crate::gap::GapReason;
use crate::settings::Settings;

/// What the analysts of one recording share.
pub struct Shared<'a> {
    pub scene: Scene<'a>,
    pub settings: Settings,
    pub(super) functions: Functions,
    pub(super) spool: Spool,
}

impl<'a> Shared<'a> {
    pub fn new(scene: Scene<'a>, settings: &Settings) -> Self {
        let filter = settings.filter.for_recording(scene.layouts.recording);
        let settings = Settings {
            filter,
            ..settings.clone()
        };
        Self {
            scene,
            settings,
            functions: Functions::default(),
            spool: Spool::default(),
        }
    }

    pub fn code(&self) -> &'a Code {
        self.scene.layouts.code
    }
}

#[derive(Default)]
pub struct Analyst(Tally);

pub struct Analysis {
    pub piece: Piece,
    pub stints: Vec<StintRecord>,
    pub index: SampleIndex,
    pub nodes: u64,
}

impl Analyst {
    /// Without `summarise`, only what rows and samples need is worked out.
    pub fn analyse(
        &mut self,
        track: Track,
        shared: &Shared<'_>,
        summarise: bool,
    ) -> Result<Analysis> {
        let mut piece = Piece::new(track, &shared.settings, shared.code());
        self.0.start_piece(piece.track.legs.len(), shared);
        let mut stints = Vec::with_capacity(piece.track.stints.len());
        let (mut first_run, mut marks) = (0, vec![self.0.mark()]);
        for (index, stint) in piece.track.stints.iter().enumerate() {
            let end = piece
                .track
                .stints
                .get(index + 1)
                .map_or(usize::MAX, |next| next.leg);
            let count = piece.runs[first_run..].partition_point(|run| run.legs.start < end);
            if count > 0 {
                stints.push(self.stint(
                    stint,
                    &piece.track,
                    &mut piece.runs[first_run..][..count],
                    shared,
                ));
                marks.push(self.0.mark());
            }
            first_run += count;
        }
        self.put_counts(&mut stints, &marks);
        let start = if summarise {
            shared.spool.append(&self.0.stack.summary)?
        } else {
            0
        };
        for range in stints
            .iter_mut()
            .flat_map(|stint| [&mut stint.counts, &mut stint.stack_summary])
        {
            *range = start + range.start..start + range.end;
        }
        Ok(Analysis {
            piece,
            stints,
            index: self.0.finish_piece(shared.settings.period().is_some()),
            nodes: self.0.stack.node_count(),
        })
    }

    /// Blocks are counted by process, so each one's first stint gets the counts of all its stints.
    fn put_counts(&mut self, stints: &mut [StintRecord], marks: &[usize]) {
        let mut by_process: Vec<_> = stints.iter().map(|stint| stint.pid).zip(0..).collect();
        by_process.sort_unstable();
        for process in by_process.chunk_by(|a, b| a.0 == b.0) {
            let start = self.0.stack.summary.len() as u64;
            (self.0).put_counts(
                process
                    .iter()
                    .map(|&(_, stint)| marks[stint]..marks[stint + 1]),
            );
            stints[process[0].1].counts = start..self.0.stack.summary.len() as u64;
        }
    }

    fn stint(
        &mut self,
        stint: &Stint,
        track: &Track,
        runs: &mut [Run],
        shared: &Shared<'_>,
    ) -> StintRecord {
        let tally = &mut self.0;
        let (summary_start, first_node) =
            (tally.stack.summary.len() as u64, tally.stack.node_count());
        let (first_row, first_instruction) = (runs[0].row, tally.instructions);
        let dates_calls = shared.settings.calls && shared.scene.time_source == TimeSource::Trace;
        let position = |run: &Run, leg: usize, instructions: u64| Position {
            row: run.row_of(leg) - first_row,
            instructions: instructions - first_instruction,
            time: (dates_calls.then(|| track.stamp_of(leg)))
                .and_then(|stamp| stamp.ticks.and(stamp.time)),
            passes: run.passes,
        };
        tally.stack.segments = 0;
        tally.stack.start_segment();
        let mut gaps = &track.gaps[track.gaps.partition_point(|gap| gap.mark.leg < stint.leg)..];
        let mut lost_before = |leg: usize| {
            let here;
            (here, gaps) = gaps.split_at(gaps.iter().take_while(|gap| gap.mark.leg <= leg).count());
            here.iter().any(|gap| loses_track(gap.reason))
        };
        let mut last = Position::default();
        for (index, run) in runs.iter_mut().enumerate() {
            let (first, before) = (run.legs.start, tally.instructions);
            if lost_before(first) {
                tally.defer(Deferred::Forget, last);
            }
            if index == 0 {
                tally.defer(
                    Deferred::Enter(track.legs[first]),
                    position(run, first, before),
                );
            }
            tally.take(
                &track.legs,
                run.legs.clone(),
                run.passes,
                shared,
                |leg, instructions| position(run, leg, instructions),
            );
            run.instructions = tally.instructions - before;
            last = position(run, run.legs.end - 1, tally.instructions);
        }
        if lost_before(runs[runs.len() - 1].legs.end) {
            tally.defer(Deferred::Forget, last);
        }
        tally.defer(Deferred::End, last);
        let passing = runs.iter().filter(|run| run.passes);
        StintRecord {
            stream: track.stream.unwrap_or_default(),
            first_seq: first_row,
            rows: runs.iter().map(Run::rows).sum(),
            instructions: tally.instructions - first_instruction,
            passing_instructions: passing.clone().map(|run| run.instructions).sum(),
            passes: passing.clone().next().is_some(),
            cloned: track.spans[runs[0].span].1.cloned,
            stack_summary: summary_start..tally.stack.summary.len() as u64,
            first_node,
            first_call_id: tally.stack.segments,
            ..StintRecord::new(stint)
        }
    }
}

/// Whether the thread may be anywhere after such a gap, rather than in code that it called.
fn loses_track(reason: GapReason) -> bool {
    use GapReason::*;
    matches!(
        reason,
        Overflow | Truncated | LostRecords | NoSync | BadPacket
    )
}
