//! Picks out a batch's *moves*: the legs that may move the stack, and the places where a leg runs
//! on into another function. The other legs only add instructions, and are not looked at again.
//! Beside following every leg, that gains 5% on a server and 3% on a compiler, and costs 4% to 7% on
//! programs that loop.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use super::frame::CodeAddress;
use super::function::{FunctionId, Functions};
use super::step::{Move, Step, shares};
use crate::flow::{Code, LegId};
use crate::synth::sample_index::{Milestone, SampleIndex};

/// Legs are taken this many at a time, so that their lists fit the first-level cache.
const CHUNK_LEGS: usize = 512;
/// A sample's leg is found by adding up at most this many.
const MILESTONE_LEGS: usize = 32;

/// A leg's number, or a function's with `RUNS_ON`.
pub type MoveId = u32;
const RUNS_ON: MoveId = 1 << 31;
/// It follows each run of legs, and is no move.
const END_OF_RUN: MoveId = MoveId::MAX;

/// What a move does, if it is one of the common things.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Call(FunctionId, CodeAddress),
    Return(CodeAddress),
    RunOn(FunctionId),
    Other,
}

/// Some legs' instructions, their number, and how many are moves, which one addition updates.
#[derive(Clone, Copy, Default)]
struct Sums(u64);

impl Sums {
    const BITS: u32 = CHUNK_LEGS.ilog2() + 1;

    fn of_leg(instructions: u32, is_move: bool) -> Self {
        Self((u64::from(instructions) << Self::BITS | 1) << Self::BITS | u64::from(is_move))
    }

    #[inline(always)]
    fn instructions(self) -> u64 {
        self.0 >> (2 * Self::BITS)
    }

    #[inline(always)]
    fn legs(self) -> usize {
        (self.0 >> Self::BITS) as usize % (1 << Self::BITS)
    }

    #[inline(always)]
    fn moves(self) -> usize {
        self.0 as usize % (1 << Self::BITS)
    }
}

/// One leg's `Sums`, kept small for the cache. A leg that is new, is very long or runs on has none.
type Brief = Option<NonZeroU32>;

pub struct Moves {
    /// The batch's so far, and the index of the leg of each. `SampleIndex::ends` has their ends.
    pub ids: Vec<MoveId>,
    pub legs: Vec<u32>,
    known: KnownLegs,
    /// A chunk's moves, and its sums up to the end of each.
    chunk: Box<([MoveId; CHUNK_LEGS], [Sums; CHUNK_LEGS])>,
}

#[derive(Default)]
struct KnownLegs {
    /// Both by leg number.
    briefs: Vec<Brief>,
    ways: Vec<Way>,
    /// Of those with no brief: their instructions in each function, if they run on, and whether they
    /// are moves.
    unusual: FxHashMap<LegId, (Vec<(FunctionId, u32)>, bool)>,
}

impl Default for Moves {
    fn default() -> Self {
        Self {
            ids: Vec::new(),
            legs: Vec::new(),
            known: KnownLegs::default(),
            chunk: Box::new(([0; _], [Sums::default(); _])),
        }
    }
}

impl Moves {
    pub fn start_batch(&mut self, code: &Code) {
        let known_legs = code.leg_count();
        self.known.briefs.resize(known_legs, None);
        self.known.ways.resize(known_legs, Way::Other);
        self.ids.clear();
        self.legs.clear();
    }

    #[inline]
    pub fn way(&self, id: MoveId) -> Way {
        let run_on = Way::RunOn(FunctionId(id & !RUNS_ON));
        self.known.ways.get(id as usize).copied().unwrap_or(run_on)
    }

    /// Adds the batch's next legs to `index`, and their moves to both.
    pub fn add_run(
        &mut self,
        mut legs: &[LegId],
        index: &mut SampleIndex,
        code: &Code,
        functions: &Functions,
    ) {
        while !legs.is_empty() {
            let chunk = &legs[..legs.len().min(CHUNK_LEGS)];
            let mut taken = self.add_chunk(chunk, index, code, functions);
            if let Some(&leg) = chunk.get(taken) {
                self.add_unusual(leg, index, code);
                taken += 1;
            }
            legs = &legs[taken..];
        }
        self.ids.push(END_OF_RUN);
        self.legs.push(index.legs as u32);
        index.ends.push(index.instructions);
    }

    /// Stops at an `unusual` leg. Says how many it took.
    #[inline(never)]
    fn add_chunk(
        &mut self,
        legs: &[LegId],
        index: &mut SampleIndex,
        code: &Code,
        functions: &Functions,
    ) -> usize {
        let ((ids, ends), known) = (&mut *self.chunk, &mut self.known);
        let (mut sums, first, before) = (Sums::default(), index.legs, index.instructions);
        'chunk: for legs in legs.chunks(MILESTONE_LEGS) {
            index.milestones.push(Milestone {
                legs: (first + sums.legs()) as u32,
                visits: (index.ends.len() + sums.moves()) as u32,
                instructions: before + sums.instructions(),
            });
            for leg in legs {
                let Some(brief) =
                    known.briefs[leg.0 as usize].or_else(|| known.learn(*leg, code, functions))
                else {
                    break 'chunk;
                };
                // Moves are hard to predict, so the stores are made either way.
                let next = sums.moves() % CHUNK_LEGS;
                sums.0 += u64::from(brief.get());
                (ids[next], ends[next]) = (leg.0, sums);
            }
        }
        let ends = ends[..sums.moves()].iter();
        self.ids.extend_from_slice(&ids[..sums.moves()]);
        (self.legs).extend(ends.clone().map(|it| (first + it.legs() - 1) as u32));
        (index.ends).extend(ends.map(|it| before + it.instructions()));
        (index.legs, index.instructions) = (first + sums.legs(), before + sums.instructions());
        sums.legs()
    }

    fn add_unusual(&mut self, leg: LegId, index: &mut SampleIndex, code: &Code) {
        let (shares, is_move) = &self.known.unusual[&leg];
        let mut reached = index.instructions;
        let run_ons = shares
            .iter()
            .zip(shares.iter().skip(1))
            .map(|(before, next)| {
                reached += u64::from(before.1);
                (RUNS_ON | next.0.0, reached)
            });
        let end = index.instructions + u64::from(code.leg(leg).instructions);
        for (id, end) in run_ons.chain(is_move.then_some((leg.0, end))) {
            self.ids.push(id);
            self.legs.push(index.legs as u32);
            index.ends.push(end);
        }
        (index.legs, index.instructions) = (index.legs + 1, end);
    }
}

impl KnownLegs {
    #[cold]
    #[inline(never)]
    fn learn(&mut self, leg: LegId, code: &Code, functions: &Functions) -> Brief {
        if self.unusual.contains_key(&leg) {
            return None;
        }
        let way = Step::plain_return(leg, code).map(Way::Return).or_else(|| {
            let step = Step::of(leg, code, functions);
            match step.action {
                _ if step.stop.is_some() || step.clones.is_some() => Some(Way::Other),
                Move::Stay => None,
                Move::Call { callee, returns_to } => Some(Way::Call(callee, returns_to)),
                _ => Some(Way::Other),
            }
        });
        self.ways[leg.0 as usize] = way.unwrap_or(Way::Other);
        let shares = shares(leg, code, functions);
        let sums = Sums::of_leg(code.leg(leg).instructions, way.is_some());
        match u32::try_from(sums.0).ok().filter(|_| shares.is_empty()) {
            Some(brief) => self.briefs[leg.0 as usize] = NonZeroU32::new(brief),
            None => _ = self.unusual.insert(leg, (shares, way.is_some())),
        }
        self.briefs[leg.0 as usize]
    }
}
