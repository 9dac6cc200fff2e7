//! Counts a batch's legs and follows its stack, looking only at the legs that are new.
//!
//! A program mostly does again what it did before. Where legs repeat earlier ones that ran in the
//! same state of the stack, they move it in the same way, and are only noted as copies.

use std::hint::select_unpredictable;
use std::iter::zip;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::cpu::prefetch;
use crate::flow::{LEGS_AHEAD, LegId};
use crate::matching::{common_len, slot};
use crate::synth::context::SynthContext;
use crate::synth::samples::{CHECKPOINT_LEGS, SampleIndex};
use crate::synth::stacks::{
    Deferred, FunctionId, Move, Position, RelativeStack, ReturnAddress, StateId, Step,
};
use crate::varint::put;

const TABLE_BITS: u32 = 13;
/// The other bits of an entry are more of the hash, which spares most looks at legs that differ.
const PLACE_BITS: u32 = 20;
/// The legs hashed to find a repeat.
const KEY_LEGS: usize = 8;
const USUAL_LEGS: usize = 1 << 15;

/// All that the pass needs of a leg.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Known {
    instructions: u32,
    way: Way,
    latest: Option<Latest>,
}

/// A leg's latest original, counted on from batch to batch, and the states before and after it.
#[derive(Clone, Copy)]
struct Latest {
    original: u32,
    from: StateId,
    to: StateId,
}

#[derive(Clone, Copy, Default)]
enum Way {
    #[default]
    Unknown,
    Stay,
    Call(FunctionId, ReturnAddress),
    Return(ReturnAddress),
    Other,
}

/// What every leg needs of its original. Kept apart, more of these stay in the processor's cache.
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
    /// That in which it ran, if its copies may start or end here.
    state: Option<StateId>,
    /// Its calling context, and the one that it counts as a call of, or else `NO_CALL`.
    node: u32,
    entered: u32,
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
    steps: FxHashMap<LegId, Step>,
    /// Those of earlier batches.
    earlier_originals: u32,
    originals: Vec<Original>,
    /// One for each original.
    weights: Vec<Weight>,
    /// The originals before this one belong to earlier segments.
    first_original: usize,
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
        // Growing would copy, and a program is still new after its first batch.
        self.known
            .reserve(USUAL_LEGS.saturating_sub(self.known.len()));
        self.known.resize(known_legs, Known::default());
        self.counts.resize(known_legs, 0);
        self.seen.resize(1 << TABLE_BITS, 0);
        self.originals.clear();
        self.weights.clear();
        // Growing would copy, and few legs are original.
        self.originals.reserve(legs / 4);
        self.weights.reserve(legs / 4);
        self.stack.start_batch();
        self.index.start(legs);
        (
            self.instructions,
            self.added,
            self.first_original,
            self.floor,
        ) = (0, 0, 0, 0);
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
            let in_segment = |latest: &Latest| may_copy && latest.original >= first;
            if let Some(later) = legs.get(self.index.origins.len() + LEGS_AHEAD) {
                prefetch(self.known.as_ptr().wrapping_add(later.0 as usize));
            }
            if let Some(latest) = self.known[leg.0 as usize].latest.filter(in_segment) {
                if self.copy(legs) {
                    continue;
                } else if self.stack.state() == Some(latest.from) {
                    (self.index.origins).push(latest.original - self.earlier_originals);
                    self.stack.restore(latest.to);
                    continue;
                }
            }
            if !self.original(leg, passes, synth) {
                self.add_up();
                let position = position(self.added - 1, self.instructions);
                self.defer(Deferred::Step(leg), position);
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
        // With another check, the place is past any batch.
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
        for &later in legs[end..]
            .first_chunk::<LEGS_AHEAD>()
            .into_iter()
            .flatten()
        {
            prefetch(self.known.as_ptr().wrapping_add(later as usize));
        }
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

    /// Takes one leg, and says whether the frames of this segment were enough to decide its step.
    #[inline(always)]
    fn original(&mut self, leg: LegId, passes: bool, synth: &SynthContext<'_>) -> bool {
        if let Way::Unknown = self.known[leg.0 as usize].way {
            self.learn(leg, synth);
        }
        let Known {
            instructions, way, ..
        } = self.known[leg.0 as usize];
        self.index.origins.push(self.originals.len() as u32);
        let (state, node) = (self.stack.state(), self.stack.node());
        let enters = match way {
            Way::Stay => Some(false),
            _ if synth.settings.calls => None,
            Way::Call(callee, returns_to) => {
                self.stack.call(callee, returns_to);
                Some(true)
            }
            Way::Return(target) if self.stack.plain_return(target) => Some(false),
            _ => self.step(leg, synth),
        };
        let original = self.earlier_originals + self.originals.len() as u32;
        let states = state.zip(self.stack.state()).filter(|_| passes);
        self.known[leg.0 as usize].latest = states.map(|(from, to)| Latest { original, from, to });
        self.weights.push(Weight {
            count: 0,
            instructions,
        });
        self.originals.push(Original {
            leg: if passes { leg } else { FILTERED },
            state,
            node,
            entered: if enters == Some(true) {
                self.stack.node()
            } else {
                NO_CALL
            },
        });
        enters.is_some()
    }

    #[inline(never)]
    fn step(&mut self, leg: LegId, synth: &SynthContext<'_>) -> Option<bool> {
        let new = || Step::of(leg, synth.code(), &synth.functions);
        self.stack
            .step(*self.steps.entry(leg).or_insert_with(new), &synth.functions)
    }

    #[cold]
    fn learn(&mut self, leg: LegId, synth: &SynthContext<'_>) {
        let code = synth.code();
        let way = match Step::plain_return(code.leg(leg)) {
            Some(target) => Way::Return(target),
            None => match Step::of(leg, code, &synth.functions) {
                Step {
                    resumes_at: Some(_),
                    ..
                } => Way::Other,
                Step {
                    action: Move::Stay, ..
                } => Way::Stay,
                Step {
                    action: Move::Call { callee, returns_to },
                    ..
                } => Way::Call(callee, returns_to),
                _ => Way::Other,
            },
        };
        let instructions = code.leg(leg).instructions;
        self.known[leg.0 as usize] = Known {
            instructions,
            way,
            latest: None,
        };
    }

    /// The only work for every leg.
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
                // SAFETY: `origins` holds only the numbers of originals, and is cleared with them.
                let weight = unsafe { weights.get_unchecked_mut(origin as usize) };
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

    /// Ends the stack's segment, all of whose legs are added up.
    pub fn defer(&mut self, deferred: Deferred, position: Position) {
        let first = std::mem::replace(&mut self.first_original, self.originals.len());
        let originals = self.originals[first..].iter().zip(&self.weights[first..]);
        for (original, weight) in originals.filter(|(original, _)| original.leg != FILTERED) {
            let instructions = u64::from(weight.count) * u64::from(weight.instructions);
            self.stack.add_instructions(original.node, instructions);
            let (node, calls) = select_unpredictable(
                original.entered == NO_CALL,
                (original.node, 0),
                (original.entered, weight.count),
            );
            self.stack.add_calls(node, calls);
        }
        self.stack.defer(deferred, position);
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

    /// Adds to the stack's summary each leg's count between some marks.
    pub fn put_counts(&mut self, stretches: impl Iterator<Item = Range<usize>> + Clone) {
        const AT_ONCE: usize = u32::BITS as usize;
        let originals = (stretches.clone())
            .flat_map(|stretch| zip(&self.originals[stretch.clone()], &self.weights[stretch]))
            .filter(|(original, _)| original.leg != FILTERED);
        (originals.clone())
            .for_each(|(original, weight)| self.counts[original.leg.0 as usize] += weight.count);
        let mut put_count = |leg: usize, count: &mut u32| {
            put(&mut self.stack.summary, leg as u32);
            put(&mut self.stack.summary, std::mem::take(count));
        };
        if stretches.map(|stretch| stretch.len()).sum::<usize>() < self.counts.len() / 8 {
            for leg in originals.map(|(original, _)| original.leg.0 as usize) {
                if self.counts[leg] > 0 {
                    put_count(leg, &mut self.counts[leg]);
                }
            }
            return;
        }
        // Which legs ran is hard to predict, so they are found as bits.
        for (first, counts) in zip((0..).step_by(AT_ONCE), self.counts.chunks_mut(AT_ONCE)) {
            let mut ran =
                zip(0.., &*counts).fold(0, |ran, (bit, &count)| ran | u32::from(count > 0) << bit);
            while ran != 0 {
                let index = ran.trailing_zeros() as usize;
                put_count(first + index, &mut counts[index]);
                ran &= ran - 1;
            }
        }
    }
}
