//! Takes a relative stack through a batch's moves, and gives each calling context its counts.
//!
//! A program mostly does again what it did before. Where moves repeat earlier ones that began in the
//! same state, they lead through the same states, so those are copied. That gains 35% on the
//! one-thread benchmark, and 4% on a compiler.

use std::iter::zip;

use super::function::Functions;
use super::moves::{Moves, Way};
use super::relative::RelativeStack;
use super::step::Steps;
use super::summary::{Event, Position};
use crate::flow::{Code, LegId};
use crate::matching::{common_len, slot};
use crate::synth::sample_index::{SampleIndex, Visit};

const TABLE_BITS: u32 = 12;
/// Of an entry in `seen`, for the move's index. The rest hold more bits of the hash, so that most
/// false matches are refused without a look at the moves.
const PLACE_BITS: u32 = 20;
/// The moves hashed to find a repeat.
const KEY_MOVES: usize = 4;

/// What stays the same for a run of legs.
pub struct Circumstances<'a> {
    pub code: &'a Code,
    pub functions: &'a Functions,
    /// They pass the filters, and so are counted.
    pub passes: bool,
    /// A row of `calls` needs its place in the whole stack, so no step is decided here.
    pub lists_calls: bool,
    /// Their thread forks, so the whole stack is needed at each `clone`.
    pub may_fork: bool,
    /// Places a leg, given the batch's instructions up to a point in it.
    pub position: &'a dyn Fn(usize, u64) -> Position,
}

#[derive(Default)]
pub struct StackMover {
    pub stack: RelativeStack,
    pub index: SampleIndex,
    moves: Moves,
    /// The visits before this one are counted.
    counted: usize,
    steps: Steps,
    /// Where each state and key was last seen. A stale entry only fails to match.
    seen: Vec<u32>,
}

impl StackMover {
    pub fn start_batch(&mut self, legs: usize, code: &Code) {
        // The last batch's share of moves is the best guess.
        let (earlier_legs, earlier_moves) = (self.moves.legs.last(), self.moves.ids.len());
        let room = legs * earlier_moves / earlier_legs.map_or(1, |&it| it as usize + 1);
        self.moves.start_batch(code);
        self.stack.start_batch();
        self.seen.resize(1 << TABLE_BITS, 0);
        (self.index, self.counted) = (SampleIndex::with_room(legs.min(room + room / 8)), 0);
    }

    /// Takes the batch's next legs.
    pub fn take(&mut self, legs: &[LegId], how: &Circumstances<'_>) {
        (self.moves).add_run(legs, &mut self.index, how.code, how.functions);
        let mut visit = self.visit(false);
        self.index.visits.push(visit);
        while self.index.visits.len() < self.moves.ids.len() {
            let at = self.index.visits.len() - 1;
            let repeat = (!how.lists_calls).then(|| self.find_repeat(at, visit));
            visit = match repeat.flatten() {
                Some(earlier) if self.copy(earlier, at) => {
                    self.index.visits[self.index.visits.len() - 1]
                }
                _ => {
                    let is_call = self.take_move(at, how);
                    let visit = self.visit(is_call);
                    self.index.visits.push(visit);
                    visit
                }
            };
        }
        self.count(how);
    }

    /// Leaves `event` to the whole stack, and starts the next passage.
    pub fn defer(&mut self, event: Event, position: Position) {
        self.stack.end_passage(event, position);
        self.stack.start_passage();
    }

    #[inline(always)]
    fn visit(&self, is_call: bool) -> Visit {
        Visit::new(self.stack.node(), is_call, self.stack.state().is_none())
    }

    /// An earlier move that probably began what the move `at` begins, in this `visit`.
    #[inline(always)]
    fn find_repeat(&mut self, at: usize, visit: Visit) -> Option<usize> {
        let key = self.moves.ids[at..].first_chunk::<KEY_MOVES>()?;
        let hash = slot(key, visit.node().into(), u32::BITS) as u32;
        let seen = &mut self.seen[(hash >> (u32::BITS - TABLE_BITS)) as usize];
        // If the check bits differ, `earlier` comes out past the end of any batch.
        let check = hash << PLACE_BITS;
        let earlier = (std::mem::replace(seen, check ^ at as u32) ^ check) as usize;
        (earlier < at).then_some(earlier)
    }

    /// Takes as many of the moves from `at` on as repeat those from `earlier` on, and says whether
    /// any did. No state outlasts its passage, so none of them was deferred.
    #[inline(always)]
    fn copy(&mut self, earlier: usize, at: usize) -> bool {
        let (ids, visits) = (&self.moves.ids, &mut self.index.visits);
        if visits[earlier].node() != visits[at].node()
            || visits[earlier].is_off()
            || visits[at].is_off()
        {
            return false;
        }
        let end = at + 1 + common_len(&ids[..ids.len() - 1], earlier, at);
        while visits.len() < end {
            // A short period doubles each time that it is copied.
            let len = (end - visits.len()).min(visits.len() - earlier - 1);
            visits.extend_from_within(earlier + 1..earlier + 1 + len);
        }
        while visits.pop_if(|it| it.is_off()).is_some() {}
        self.stack.restore_node(visits[visits.len() - 1].node());
        visits.len() > at + 1
    }

    /// Says whether it counts as a call of the function that is then on top.
    #[inline(always)]
    fn take_move(&mut self, at: usize, how: &Circumstances<'_>) -> bool {
        match self.moves.way(self.moves.ids[at]) {
            Way::Return(target) if !how.lists_calls && self.stack.plain_return(target) => false,
            Way::Call(callee, returns_to) if !how.lists_calls => {
                self.stack.call(callee, returns_to);
                true
            }
            way => self.take_rare_move(at, way, how),
        }
    }

    #[inline(never)]
    fn take_rare_move(&mut self, at: usize, way: Way, how: &Circumstances<'_>) -> bool {
        let leg = LegId(self.moves.ids[at]);
        let event = match way {
            Way::RunOn(function) if how.lists_calls => Event::RunOn(function),
            Way::RunOn(function) => {
                self.stack.run_on(function);
                return !function.is_part();
            }
            _ if how.lists_calls => Event::Step(leg),
            _ => {
                let step = self.steps.get(leg, how.code, how.functions);
                if !(how.may_fork && step.clones.is_some())
                    && let Some(is_call) = self.stack.step(&step, how.functions)
                {
                    return is_call;
                }
                Event::Step(leg)
            }
        };
        self.count(how);
        let position = (how.position)(self.moves.legs[at] as usize, self.index.ends[at]);
        self.defer(event, position);
        false
    }

    /// Gives the visits since the last time to their calling contexts.
    #[inline(never)]
    fn count(&mut self, how: &Circumstances<'_>) {
        let SampleIndex { ends, visits, .. } = &self.index;
        let first = std::mem::replace(&mut self.counted, visits.len());
        let mut start = first.checked_sub(1).map_or(0, |last| ends[last]);
        if how.passes {
            for (visit, &end) in zip(&visits[first..], &ends[first..]) {
                let instructions = end - std::mem::replace(&mut start, end);
                (self.stack).count(visit.node(), instructions, visit.is_call());
            }
        }
    }
}
