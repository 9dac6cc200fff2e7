//! One pass over a piece's legs, while they are in the cache: counts them and follows the stack.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::order::StintRecord;
use super::piece::{Piece, Run};
use super::samples::{CHECKPOINT_LEGS, SampleIndex};
use super::spool::{Spool, put};
use super::stack::{CallSite, Deferred, Functions, Move, Position, RelativeStack, Step};
use crate::error::Result;
use crate::flow::{Code, LegId, Scene, Stint, TimeSource, Track};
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

/// All that the pass needs of a leg, in half a cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Tally {
    /// In this stint.
    count: u32,
    instructions: u32,
    token: u64,
    site: CallSite,
    way: Way,
    /// It is among `Analyst::counted`.
    active: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Way {
    #[default]
    Unknown,
    Stay,
    Call,
    TailCall,
    Return,
    Other,
}

#[derive(Default)]
pub struct Analyst {
    /// By leg number.
    tallies: Vec<Tally>,
    steps: FxHashMap<LegId, Step>,
    counted: Vec<LegId>,
    stack: RelativeStack,
    index: SampleIndex,
    samples: bool,
    /// Since the piece began, and at the start of the stint.
    instructions: u64,
    stint_start: Position,
}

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
        let legs = shared.code().size().0;
        self.tallies.resize(legs, Tally::default());

        self.stack.start_piece();
        self.stack.summary.clear();
        self.instructions = 0;
        self.samples = shared.settings.period().is_some();
        let mut stints = Vec::with_capacity(piece.track.stints.len());
        let mut first_run = 0;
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
            }
            first_run += count;
        }
        let start = if summarise {
            shared.spool.append(&self.stack.summary)?
        } else {
            0
        };
        for range in stints
            .iter_mut()
            .flat_map(|stint| [&mut stint.counts, &mut stint.stack_summary])
        {
            *range = start + range.start..start + range.end;
        }
        (self.index.instructions, self.index.legs) = (self.instructions, piece.track.legs.len());
        Ok(Analysis {
            piece,
            stints,
            index: std::mem::take(&mut self.index),
            nodes: self.stack.node_count(),
        })
    }

    fn stint(
        &mut self,
        stint: &Stint,
        track: &Track,
        runs: &mut [Run],
        shared: &Shared<'_>,
    ) -> StintRecord {
        let (summary_start, first_node) =
            (self.stack.summary.len() as u64, self.stack.node_count());
        self.stint_start = Position {
            row: runs[0].row,
            instructions: self.instructions,
            ..Position::default()
        };
        self.stack.segments = 0;
        self.stack.start_segment();
        let mut gaps = &track.gaps[track.gaps.partition_point(|gap| gap.mark.leg < stint.leg)..];
        let mut lost_before = |leg: usize| {
            let here;
            (here, gaps) = gaps.split_at(gaps.iter().take_while(|gap| gap.mark.leg <= leg).count());
            here.iter().any(|gap| loses_track(gap.reason))
        };
        let mut last = Position::default();
        for (index, run) in runs.iter_mut().enumerate() {
            if lost_before(run.legs.start) {
                self.stack.defer(Deferred::Forget, last);
            }
            if index == 0 {
                self.stack.defer(
                    Deferred::Enter(track.legs[run.legs.start]),
                    self.position(run, run.legs.start, shared),
                );
            }
            let before = self.instructions;
            let mut start = run.legs.start;
            while start < run.legs.end {
                if start % CHECKPOINT_LEGS == 0 {
                    self.index.add_checkpoint(self.instructions);
                }
                let end = run
                    .legs
                    .end
                    .min((start / CHECKPOINT_LEGS + 1) * CHECKPOINT_LEGS);
                match run.passes && !shared.settings.calls {
                    true => self.count_quickly(start..end, &track.legs, run, shared),
                    false => self.count_slowly(start..end, &track.legs, run, shared),
                }
                start = end;
            }
            run.instructions = self.instructions - before;
            last = self.position(run, run.legs.end - 1, shared);
        }
        if lost_before(runs[runs.len() - 1].legs.end) {
            self.stack.defer(Deferred::Forget, last);
        }
        self.stack.defer(Deferred::End, last);
        let counts_start = self.stack.summary.len() as u64;
        for leg in self.counted.drain(..) {
            put(&mut self.stack.summary, leg.0);
            let tally = &mut self.tallies[leg.0 as usize];
            tally.active = false;
            put(&mut self.stack.summary, std::mem::take(&mut tally.count));
        }
        let passing = runs.iter().filter(|run| run.passes);
        StintRecord {
            stream: track.stream.unwrap_or_default(),
            first_seq: runs[0].row,
            rows: runs.iter().map(Run::rows).sum(),
            instructions: self.instructions - self.stint_start.instructions,
            passing_instructions: passing.clone().map(|run| run.instructions).sum(),
            passes: passing.clone().next().is_some(),
            cloned: track.spans[runs[0].span].1.cloned,
            stack_summary: summary_start..counts_start,
            counts: counts_start..self.stack.summary.len() as u64,
            first_node,
            first_call_id: self.stack.segments,
            ..StintRecord::new(stint)
        }
    }

    fn position(&self, run: &Run, leg: usize, shared: &Shared<'_>) -> Position {
        let traced = shared.settings.calls
            && shared.scene.time_source == TimeSource::Trace
            && run.ticks.is_some();
        Position {
            row: run.row_of(leg) - self.stint_start.row,
            instructions: self.instructions - self.stint_start.instructions,
            time: run.time.filter(|_| traced),
            passes: run.passes,
        }
    }

    #[inline(never)]
    fn count_quickly(
        &mut self,
        range: Range<usize>,
        legs: &[LegId],
        run: &Run,
        shared: &Shared<'_>,
    ) {
        let (legs, start) = (&legs[range.clone()], self.instructions);
        let (until, movers) = self.tally(legs, shared);
        // The context before each move, and after the last.
        let (mut nodes, mut moves) = ([0; CHECKPOINT_LEGS + 1], 0);
        let (mut left, mut before) = (movers, 0);
        while left != 0 {
            let offset = left.trailing_zeros() as usize % CHECKPOINT_LEGS;
            left &= left - 1;
            nodes[moves] = self.stack.top;
            moves += 1;
            self.stack
                .run(until[offset] - std::mem::replace(&mut before, until[offset]));
            let Tally {
                way, site, token, ..
            } = &mut self.tallies[legs[offset].0 as usize];
            let taken = if *way == Way::Call {
                self.stack.call(site, *token);
                true
            } else if *way == Way::Return {
                self.stack.plain_return(*token)
            } else {
                *way == Way::TailCall && self.stack.plain_tail_call(site, *token)
            };
            if !taken {
                self.instructions = start + until[offset];
                self.take_step(legs[offset], run, range.start + offset, shared);
            }
        }
        nodes[moves] = self.stack.top;
        self.stack.run(until[legs.len() - 1] - before);
        self.instructions = start + until[legs.len() - 1];
        if self.samples {
            self.index.add_nodes(range, movers, &nodes[..=moves]);
        }
    }

    /// Counts legs with no branch that their flow decides. Gives the instructions up to the end of
    /// each, and a bit for each that moves the stack.
    #[inline(always)]
    fn tally(&mut self, legs: &[LegId], shared: &Shared<'_>) -> ([u64; CHECKPOINT_LEGS], u64) {
        let (mut until, mut movers, mut instructions, mut offset) = ([0; CHECKPOINT_LEGS], 0, 0, 0);
        loop {
            let tallies = &mut self.tallies[..];
            while let Some(tally) = legs
                .get(offset)
                .map(|leg| &mut tallies[leg.0 as usize])
                .filter(|tally| tally.active)
            {
                tally.count += 1;
                instructions += u64::from(tally.instructions);
                until[offset % CHECKPOINT_LEGS] = instructions;
                movers |= u64::from(tally.way != Way::Stay) << (offset % CHECKPOINT_LEGS);
                offset += 1;
            }
            match legs.get(offset) {
                Some(&leg) => self.first_in_stint(leg, shared),
                None => return (until, movers),
            }
        }
    }

    /// The same where rows are filtered out, or where each call is to be a row.
    fn count_slowly(
        &mut self,
        range: Range<usize>,
        legs: &[LegId],
        run: &Run,
        shared: &Shared<'_>,
    ) {
        for (index, &leg) in range.clone().zip(&legs[range]) {
            match self.tallies[leg.0 as usize] {
                Tally { active: false, .. } if run.passes => self.first_in_stint(leg, shared),
                Tally {
                    way: Way::Unknown, ..
                } => self.learn(leg, shared),
                _ => {}
            }
            let tally = &mut self.tallies[leg.0 as usize];
            tally.count += u32::from(run.passes);
            self.instructions += u64::from(tally.instructions);
            self.stack.run(if run.passes {
                tally.instructions.into()
            } else {
                0
            });
            let (moves, node) = (tally.way != Way::Stay, self.stack.top);
            if moves {
                self.take_step(leg, run, index, shared);
            }
            if self.samples {
                self.index.add_nodes(
                    index..index + 1,
                    moves.into(),
                    &[node, self.stack.top][..=usize::from(moves)],
                );
            }
        }
    }

    #[inline(never)]
    fn take_step(&mut self, leg: LegId, run: &Run, index: usize, shared: &Shared<'_>) {
        let step = *self
            .steps
            .entry(leg)
            .or_insert_with(|| Step::of(leg, shared.code(), &shared.functions));
        if shared.settings.calls || !self.stack.step(step, &shared.functions, run.passes) {
            self.stack
                .defer(Deferred::Step(leg), self.position(run, index, shared));
        }
    }

    #[cold]
    fn first_in_stint(&mut self, leg: LegId, shared: &Shared<'_>) {
        self.counted.push(leg);
        if self.tallies[leg.0 as usize].way == Way::Unknown {
            self.learn(leg, shared);
        }
        let tally = &mut self.tallies[leg.0 as usize];
        tally.site.forget();
        tally.active = true;
    }

    fn learn(&mut self, leg: LegId, shared: &Shared<'_>) {
        let step = Step::of(leg, shared.code(), &shared.functions);
        let tally = Tally {
            instructions: shared.code().leg(leg).instructions,
            ..Tally::default()
        };

        self.tallies[leg.0 as usize] = match step.action {
            _ if step.resumes_at.is_some() => Tally {
                way: Way::Other,
                ..tally
            },
            Move::Stay => Tally {
                way: Way::Stay,
                ..tally
            },
            Move::Call { callee, returns_to } => Tally {
                way: Way::Call,
                site: CallSite::new(callee),
                token: returns_to,
                ..tally
            },
            Move::Jump { target, .. }
                if target.is_entry && !target.is_start && !target.function.is_plt() =>
            {
                Tally {
                    way: Way::TailCall,
                    site: CallSite::new(target.function),
                    token: target.token,
                    ..tally
                }
            }
            Move::Return(Some(target)) => Tally {
                way: Way::Return,
                token: target.token,
                ..tally
            },
            _ => Tally {
                way: Way::Other,
                ..tally
            },
        };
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
