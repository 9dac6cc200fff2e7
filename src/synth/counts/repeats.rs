//! Counts a batch's legs and follows its stack, looking only at the legs that are new.
//!
//! A program mostly does again what it did before. Where legs repeat earlier ones that ran in the
//! same state of the stack, they move it in the same way. So they are only noted as *copies* of
//! those *originals*, and each original is counted once, with the number of its copies.
//!
//! Without copied runs, a whole conversion takes 50% longer on the one-thread benchmark, 6% on a
//! compiler and under 1% on a server with its kernel. Without `Latest` too: 135%, 12% and 5%.

use std::hint::select_unpredictable;
use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::flow::LegId;
use crate::matching::{common_len, slot};
use crate::synth::context::SynthContext;
use crate::synth::samples::{CHECKPOINT_LEGS, RunOn, SampleIndex};
use crate::synth::stacks::{
    CodeAddress, Event, FunctionId, Move, Position, RelativeStack, StateId, Step, Steps, shares,
};
use crate::varint::put;

const TABLE_BITS: u32 = 13;
/// Of an entry in `seen`, for the leg's index. The rest hold more bits of the hash, so that most
/// false matches are refused without a look at the legs.
const PLACE_BITS: u32 = 20;
/// The legs hashed to find a repeat.
const KEY_LEGS: usize = 8;
const USUAL_LEGS: usize = 1 << 15;

/// What is kept of each distinct leg.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Known {
    instructions: u32,
    way: Way,
    latest: Option<Latest>,
}

/// A leg's latest original, numbered across batches, and the states before and after it.
#[derive(Clone, Copy)]
struct Latest {
    original: u32,
    from: StateId,
    to: StateId,
}

/// How a leg moves the stack, if it does so in one of the common ways.
#[derive(Clone, Copy, Default)]
enum Way {
    #[default]
    Unknown,
    Stay,
    Call(FunctionId, CodeAddress),
    Return(CodeAddress),
    /// Its instructions lie in several functions.
    RunsOn,
    Other,
}

/// The part of an original that `add_up` touches for every leg. It is kept small for the cache.
#[derive(Clone, Copy)]
struct Weight {
    /// Of the original and its copies.
    count: u32,
    instructions: u32,
}

/// A leg that is no copy.
#[derive(Clone, Copy)]
struct Original {
    /// `FILTERED` if it is not to be counted.
    leg: LegId,
    /// The stack's state before it; `None` if no run of copies may start or end here.
    state: Option<StateId>,
    /// Its calling context, and the one that it counts as a call of, or else `NO_CALL`.
    node: u32,
    entered: u32,
    /// Those that `node` gets: all but its `RunOn`s'.
    instructions: u32,
}

const FILTERED: LegId = LegId(u32::MAX);
const NO_CALL: u32 = u32::MAX;

#[derive(Default)]
pub struct RepeatCounter {
    pub stack: RelativeStack,
    index: SampleIndex,
    /// In the legs added up so far.
    pub instructions: u64,
    added: usize,
    /// By leg number.
    known: Vec<Known>,
    /// By leg number; all zero but in `put_counts`.
    counts: Vec<u32>,
    steps: Steps,
    /// Of the legs that run on: their instructions in each function.
    shares: FxHashMap<LegId, Arc<[(FunctionId, u32)]>>,
    /// The slice part's thread forks, so the whole stack is needed at each `clone`.
    may_fork: bool,
    /// How many the earlier batches had.
    earlier_originals: u32,
    originals: Vec<Original>,
    /// One for each original.
    weights: Vec<Weight>,
    /// The originals and `RunOn`s before these belong to earlier passages.
    first_original: usize,
    first_run_on: usize,
    /// Legs before this one are not copied, since a filter drops some.
    floor: usize,
    /// Where each state and key was last seen. A stale entry only fails to match.
    seen: Vec<u32>,
}

impl RepeatCounter {
    pub fn start_batch(&mut self, legs: usize, synth: &SynthContext<'_>) {
        self.earlier_originals += self.originals.len() as u32;
        if self.earlier_originals > u32::MAX / 2 {
            self.earlier_originals = 0;
            self.known.clear();
        }
        let (known_legs, _) = synth.code().size();
        // The first batches meet many new legs, and growing the list would copy it.
        self.known
            .reserve(USUAL_LEGS.saturating_sub(self.known.len()));
        self.known.resize(known_legs, Known::default());
        self.counts.resize(known_legs, 0);
        self.seen.resize(1 << TABLE_BITS, 0);
        self.originals.clear();
        self.weights.clear();
        // Few legs are originals, and growing the lists would copy them.
        self.originals.reserve(legs / 4);
        self.weights.reserve(legs / 4);
        self.stack.start_batch();
        self.index.start(legs);
        (self.instructions, self.added, self.floor) = (0, 0, 0);
        (self.first_original, self.first_run_on) = (0, 0);
    }

    pub fn start_slice_part(&mut self, may_fork: bool) {
        self.may_fork = may_fork;
        self.stack.start_passage();
    }

    /// Takes the next legs. `position` places one, given the batch's instructions up to its end.
    pub fn take(
        &mut self,
        legs: &[LegId],
        range: Range<usize>,
        passes: bool,
        synth: &SynthContext<'_>,
        position: impl Fn(usize, u64) -> Position,
    ) {
        let legs = &legs[..range.end];
        let may_copy = passes && !synth.settings.calls;
        self.floor = if may_copy { self.floor } else { range.end };
        while let Some(&leg) = legs.get(self.index.origins.len()) {
            let first = self.earlier_originals + self.first_original as u32;
            let in_passage = |latest: &Latest| may_copy && latest.original >= first;
            if let Some(latest) = self.known[leg.0 as usize].latest.filter(in_passage) {
                if self.copy(legs) {
                    continue;
                } else if self.stack.state() == Some(latest.from) {
                    (self.index.origins).push(latest.original - self.earlier_originals);
                    self.stack.restore(latest.to);
                    continue;
                }
            }
            if !self.original(leg, passes, synth, &position) {
                self.add_up();
                let position = position(self.added - 1, self.instructions);
                self.defer(Event::Step(leg), position);
            }
        }
        self.add_up();
    }

    /// Takes as many of the next legs as repeat earlier ones, and says whether any did.
    #[inline(always)]
    fn copy(&mut self, legs: &[LegId]) -> bool {
        let origins = &mut self.index.origins;
        let (at, legs): (_, &[u32]) = (origins.len(), bytemuck::cast_slice(legs));
        let (Some(state), Some(key)) = (self.stack.state(), legs[at..].first_chunk::<KEY_LEGS>())
        else {
            return false;
        };
        let hash = slot(key, state.get().into(), u32::BITS) as u32;
        let seen = &mut self.seen[(hash >> (u32::BITS - TABLE_BITS)) as usize];
        // If the check bits differ, `earlier` comes out past the end of any batch.
        let check = hash << PLACE_BITS;
        let earlier = (std::mem::replace(seen, check ^ at as u32) ^ check) as usize;
        let state_at = |origins: &[u32], leg: usize| self.originals[origins[leg] as usize].state;
        if !(self.floor..at).contains(&earlier)
            || legs[earlier..].first_chunk() != Some(key)
            || state_at(origins, earlier) != Some(state)
        {
            return false;
        }
        let mut end = at + common_len(legs, earlier, at);
        while origins.len() < end {
            // A short period doubles each time that it is copied.
            let len = (end - origins.len()).min(origins.len() - earlier);
            origins.extend_from_within(earlier..earlier + len);
        }
        loop {
            if let Some(state) = state_at(origins, end - (at - earlier)) {
                self.stack.restore(state);
                origins.truncate(end);
                return end > at;
            }
            end -= 1;
        }
    }

    /// Takes one leg, and says whether the frames of this passage were enough to decide its step.
    #[inline(always)]
    fn original(
        &mut self,
        leg: LegId,
        passes: bool,
        synth: &SynthContext<'_>,
        position: &dyn Fn(usize, u64) -> Position,
    ) -> bool {
        if let Way::Unknown = self.known[leg.0 as usize].way {
            self.learn(leg, synth);
        }
        let Known {
            instructions, way, ..
        } = self.known[leg.0 as usize];
        let (index, state) = (self.originals.len(), self.stack.state());
        self.index.origins.push(index as u32);
        self.weights.push(Weight {
            count: 0,
            instructions,
        });
        self.originals.push(Original {
            leg: if passes { leg } else { FILTERED },
            state,
            node: self.stack.node(),
            entered: NO_CALL,
            instructions,
        });
        let enters = match way {
            Way::Stay => Some(false),
            Way::RunsOn => self.run_on(leg, synth, position),
            // A row of `calls` needs its place in the whole stack.
            _ if synth.settings.calls => None,
            Way::Call(callee, returns_to) => {
                self.stack.call(callee, returns_to);
                Some(true)
            }
            Way::Return(target) if self.stack.plain_return(target) => Some(false),
            _ => self.step(leg, synth),
        };
        if enters == Some(true) {
            self.originals[index].entered = self.stack.node();
        }
        let original = self.earlier_originals + index as u32;
        let states = state.zip(self.stack.state()).filter(|_| passes);
        self.known[leg.0 as usize].latest = states.map(|(from, to)| Latest { original, from, to });
        enters.is_some()
    }

    /// Says whether the step counts as a call; `None` if it needs the whole stack.
    #[inline(never)]
    fn step(&mut self, leg: LegId, synth: &SynthContext<'_>) -> Option<bool> {
        let step = self.steps.get(leg, synth.code(), &synth.functions);
        if synth.settings.calls || self.may_fork && step.clones.is_some() {
            return None;
        }
        self.stack.step(&step, &synth.functions)
    }

    /// Gives each function that the newest original runs through a frame, and then takes its step.
    #[inline(never)]
    fn run_on(
        &mut self,
        leg: LegId,
        synth: &SynthContext<'_>,
        position: &dyn Fn(usize, u64) -> Position,
    ) -> Option<bool> {
        let (index, shares) = (self.originals.len() - 1, self.shares[&leg].clone());
        let mut offset = shares[0].1;
        self.originals[index].instructions = offset;
        for &(function, instructions) in &shares[1..] {
            if synth.settings.calls {
                self.add_up();
                let before =
                    self.instructions - u64::from(self.weights[index].instructions - offset);
                self.defer(Event::RunOn(function), position(self.added - 1, before));
            } else {
                self.stack.run_on(function);
            }
            self.index.run_ons.push(RunOn {
                original: index as u32,
                offset,
                instructions,
                node: self.stack.node(),
                is_call: !synth.settings.calls && !function.is_part(),
            });
            offset += instructions;
        }
        self.step(leg, synth)
    }

    #[cold]
    fn learn(&mut self, leg: LegId, synth: &SynthContext<'_>) {
        let code = synth.code();
        let shares = shares(leg, code, &synth.functions);
        let way = if !shares.is_empty() {
            self.shares.insert(leg, shares.into());
            Way::RunsOn
        } else if let Some(target) = Step::plain_return(leg, code) {
            Way::Return(target)
        } else {
            let step = Step::of(leg, code, &synth.functions);
            match step.action {
                _ if step.stop.is_some() || step.clones.is_some() => Way::Other,
                Move::Stay => Way::Stay,
                Move::Call { callee, returns_to } => Way::Call(callee, returns_to),
                _ => Way::Other,
            }
        };
        self.known[leg.0 as usize] = Known {
            instructions: code.leg(leg).instructions,
            way,
            latest: None,
        };
    }

    /// Counts the legs since the last time. It is the only work that is done for every leg.
    #[inline(never)]
    fn add_up(&mut self) {
        let SampleIndex {
            origins,
            checkpoints,
            ..
        } = &mut self.index;
        let (weights, mut instructions) = (&mut self.weights[..], self.instructions);
        let mut add = |legs: &[u32], instructions: &mut u64| {
            for &origin in legs {
                let weight = &mut weights[origin as usize];
                weight.count += 1;
                *instructions += u64::from(weight.instructions);
            }
        };
        let aligned = self
            .added
            .next_multiple_of(CHECKPOINT_LEGS)
            .min(origins.len());
        add(&origins[self.added..aligned], &mut instructions);
        let (whole, rest) = origins[aligned..].as_chunks::<CHECKPOINT_LEGS>();
        for legs in whole {
            checkpoints.push(instructions);
            add(legs, &mut instructions);
        }
        checkpoints.extend((!rest.is_empty()).then_some(instructions));
        add(rest, &mut instructions);
        (self.added, self.instructions) = (origins.len(), instructions);
    }

    /// Leaves `event` to the whole stack, and starts the next passage.
    pub fn defer(&mut self, event: Event, position: Position) {
        self.end_passage(event, position);
        self.stack.start_passage();
    }

    /// All its legs must be added up.
    pub fn end_passage(&mut self, event: Event, position: Position) {
        let first = std::mem::replace(&mut self.first_original, self.originals.len());
        let originals = self.originals[first..].iter().zip(&self.weights[first..]);
        for (original, weight) in originals.filter(|(original, _)| original.leg != FILTERED) {
            let instructions = u64::from(weight.count) * u64::from(original.instructions);
            self.stack.add_instructions(original.node, instructions);
            let (node, calls) = select_unpredictable(
                original.entered == NO_CALL,
                (original.node, 0),
                (original.entered, weight.count),
            );
            self.stack.add_calls(node, calls);
        }
        let first = std::mem::replace(&mut self.first_run_on, self.index.run_ons.len());
        for part in &self.index.run_ons[first..] {
            let index = part.original as usize;
            if self.originals[index].leg != FILTERED {
                let count = self.weights[index].count;
                (self.stack)
                    .add_instructions(part.node, u64::from(count) * u64::from(part.instructions));
                self.stack
                    .add_calls(part.node, count * u32::from(part.is_call));
            }
        }
        self.stack.end_passage(event, position);
    }

    /// Ends the batch. Only `samples` need to know each leg.
    pub fn finish_batch(&mut self, samples: bool) -> SampleIndex {
        let originals = samples.then(|| {
            (self.originals.iter().zip(&self.weights))
                .map(|(original, weight)| (original.node, weight.instructions))
                .collect()
        });
        self.index.finish(self.instructions, originals)
    }

    /// Marks a place among the batch's legs, for `put_counts`.
    pub fn mark(&self) -> usize {
        self.originals.len()
    }

    /// Adds to the stack's summary each leg's count between some marks, and says how many legs have one.
    pub fn put_counts(&mut self, stretches: impl Iterator<Item = Range<usize>>) -> usize {
        let originals = stretches
            .flat_map(|stretch| zip(&self.originals[stretch.clone()], &self.weights[stretch]))
            .filter(|(original, _)| original.leg != FILTERED);
        let mut distinct = Vec::new();
        for (original, weight) in originals {
            let count = &mut self.counts[original.leg.0 as usize];
            if *count == 0 && weight.count > 0 {
                distinct.push(original.leg.0);
            }
            *count += weight.count;
        }
        for &leg in &distinct {
            put(&mut self.stack.summary, leg);
            put(
                &mut self.stack.summary,
                std::mem::take(&mut self.counts[leg as usize]),
            );
        }
        distinct.len()
    }
}
