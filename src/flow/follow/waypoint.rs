//! Atoms and their kin, where the cache does not know the way yet.

use super::{AWAITING, AWAITING_SLOWLY, CodeFollower, ExecutedRange, OFF, PENDING};
use crate::coresight::Consumer;
use crate::flow::cache::{FIRST_NODE, Link};
use crate::flow::image::{Kind, Leg, LegId, Met, ModuleOffset, Walk, flags};
use crate::gap::GapReason;
use crate::isa::{Class, Isa};

/// Twice what any trace unit keeps.
const MAX_RETURNS: usize = 32;

impl CodeFollower<'_> {
    #[inline(never)]
    pub(super) fn careful_atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        for index in 0..count {
            let taken = outcomes >> index & 1;
            if !self.plain_atoms(taken.into(), 1) {
                self.atom(taken == 1, at);
            }
            if self.cursor == OFF {
                return;
            }
        }
    }

    fn atom(&mut self, taken: bool, at: u64) {
        while self.cursor >= FIRST_NODE || self.find_code(at) {
            let index = 2 * self.cursor as usize + usize::from(taken);
            let known = self.cache.links[index].next != Link::UNBUILT.next && self.ranges.is_none();
            if !known {
                let before = self.cache.walk(self.cursor);
                let module = self.code.module(before.module);
                let (walk, met) = self.cache.walk_to_atom(self.cursor, module);
                let Some(met) = met else {
                    self.leave_code(&before, &walk, at);
                    continue;
                };
                if !taken && cannot_fall_through(&walk, &met) && !self.state.context.trust_code {
                    let source = walk.leg(Kind::Silent).source();
                    return self.contradict(source, "the trace passes an unconditional branch", at);
                }
                self.log(&before, &walk, taken, met.instruction.class);
                if self.cache.links[index].next == Link::UNBUILT.next {
                    self.cache.links[index] = self.link(index, &walk, &met, taken);
                }
            }
            return self.follow(index, at);
        }
    }

    fn link(&mut self, index: usize, walk: &Walk, met: &Met, taken: bool) -> Link {
        let Some(kind) = met.branch_kind().filter(|_| taken) else {
            let node = self.cache.add(*walk);
            return if taken {
                Link {
                    next: Link::NO_BRANCH,
                    leg: LegId(node),
                }
            } else {
                Link {
                    next: node,
                    leg: Link::NO_LEG,
                }
            };
        };
        let mut leg = self.branch(walk, kind);
        let next = match met.instruction.target {
            Some((offset, isa)) if self.code.module(walk.module).expects(offset, isa) => {
                let target = ModuleOffset {
                    module: walk.module,
                    offset,
                };
                leg.to = Some(target);
                self.prefetch_start(target, isa);
                // The lock that this takes would wait for what `start` stores.
                let leg = self.code.leg_id(leg);
                let next = self.cache.start(target, isa, self.rules);
                return Link { next, leg };
            }
            Some(target) => {
                self.cache.far_targets.insert(index, target);
                Link::FAR
            }
            None if kind == Kind::ExceptionReturn => AWAITING_SLOWLY,
            None => AWAITING,
        };
        Link {
            next,
            leg: self.code.leg_id(leg),
        }
    }

    fn branch(&self, walk: &Walk, kind: Kind) -> Leg {
        let mut leg = walk.leg(kind);
        if kind == Kind::ExceptionReturn && self.state.config.is_etm4_or_ete() {
            leg.flags |= flags::INTERRUPT;
        }
        leg
    }

    fn follow(&mut self, index: usize, at: u64) {
        let link = self.cache.links[index];
        self.cursor = if link.next == Link::NO_BRANCH {
            link.leg.0
        } else {
            link.next
        };
        if link.leg == Link::NO_LEG || link.next == Link::NO_BRANCH {
            return;
        }
        self.batch.legs.push(link.leg);
        if link.next != Link::FAR && !self.state.config.return_stack() {
            return;
        }
        let leg = self.code.leg(link.leg);
        if leg.kind.is_call() && self.state.config.return_stack() {
            if self.returns.len() == MAX_RETURNS {
                self.returns.pop_front();
            }
            self.returns
                .push_back((self.state.ip(leg.module, leg.end), leg.isa));
        }
        if link.next == Link::FAR {
            let (offset, isa) = self.cache.far_targets[&index];
            let target = self.state.ip(leg.module, offset);
            self.cursor = AWAITING;
            self.address(
                if isa == Isa::A64 {
                    target
                } else {
                    target & u64::from(u32::MAX)
                },
                isa,
                at,
            );
        }
    }

    pub(super) fn log(&mut self, before: &Walk, after: &Walk, last_taken: bool, last_class: Class) {
        if let Some(ranges) = self.ranges.as_mut().filter(|_| after.next > before.next) {
            let start = self.state.ip(before.module, before.next);
            let begun = ranges.pop_if(|last| last.unfinished && last.end == start);
            ranges.push(ExecutedRange {
                start: begun.map_or(start, |begun| begun.start),
                end: start.wrapping_add(after.next - before.next),
                instructions: after.instructions - before.instructions
                    + begun.map_or(0, |begun| begun.instructions),
                isa: after.isa,
                last_taken,
                last_class: if self.rules.is_waypoint(last_class) {
                    last_class
                } else {
                    Class::Plain
                },
                unfinished: false,
            });
        }
    }

    /// Runs up to `source` with every waypoint untaken, and takes the one there.
    pub(super) fn take_branch_at(&mut self, source: u64, isa: Isa, at: u64) {
        let first_range = self.ranges.as_ref().map_or(0, Vec::len);
        while self.cursor >= FIRST_NODE || self.cursor != OFF && self.find_code(at) {
            let mut walk = self.cache.walk(self.cursor);
            let reached = walk
                .advance_to_atom(self.code.module(walk.module))
                .is_some();
            let waypoint = walk.leg(Kind::Silent).source();
            let ip = self.state.ip(waypoint.module, waypoint.offset);
            if ip > source {
                self.contradict(
                    waypoint,
                    "the trace takes a branch that the code does not lead to",
                    at,
                );
                break;
            }
            if reached && ip == source {
                self.atom(true, at);
                return self.join_ranges(first_range);
            }
            self.atom(false, at);
        }
        // The way here is unknown, but the branch itself ran.
        self.address(source, isa, at);
        self.atom(true, at);
    }

    fn join_ranges(&mut self, first: usize) {
        if let Some(ranges) = &mut self.ranges {
            let join = |a: ExecutedRange, b: ExecutedRange| ExecutedRange {
                start: a.start,
                instructions: a.instructions + b.instructions,
                ..b
            };
            let joined = ranges.drain(first..).reduce(join);
            ranges.extend(joined);
        }
    }

    /// The path of a Q element is known after all if it holds no branch but as its last instruction.
    pub(super) fn run_untraced(
        &mut self,
        instructions: Option<u32>,
        (next, isa): (u64, Isa),
        at: u64,
    ) {
        self.take_implied_target(at);
        if self.cursor < PENDING || self.cursor == OFF {
            self.lose_path(instructions, None, at);
        } else if self.cursor >= FIRST_NODE || self.find_code(at) {
            let before = self.cache.walk(self.cursor);
            let mut walk = before;
            let goal = instructions.and_then(|count| before.instructions.checked_add(count));
            let met = walk.advance(self.code.module(walk.module), |walk, met| {
                Some(walk.instructions) >= goal || Kind::of_branch(met.class, false).is_some()
            });
            let met = met.filter(|_| Some(walk.instructions) == goal);
            let falls_through = self.state.ip(walk.module, walk.next) == next;
            match met.map(|met| (met, met.branch_kind())) {
                Some((met, kind)) if falls_through && (met.conditional || kind.is_none()) => {
                    self.log(&before, &walk, true, met.instruction.class);
                    self.pause_after(&walk, at);
                }
                Some((met, Some(kind))) => {
                    self.log(&before, &walk, true, met.instruction.class);
                    self.push(self.branch(&walk, kind));
                    self.cursor = AWAITING_SLOWLY;
                }
                _ => self.lose_path(
                    instructions,
                    Some(ModuleOffset {
                        module: before.module,
                        offset: before.next,
                    }),
                    at,
                ),
            }
        }
        self.address(next, isa, at);
    }

    fn lose_path(&mut self, instructions: Option<u32>, start: Option<ModuleOffset>, at: u64) {
        let count = instructions.map_or("an unknown number of".to_owned(), |n| n.to_string());
        let detail = format!("{count} instructions ran by a path that was not traced");
        self.begin_gap(GapReason::UnknownPath, start, detail.into(), at);
        // The element is a packet that was understood.
        self.end_gap(at);
    }
}

fn cannot_fall_through(walk: &Walk, met: &Met) -> bool {
    // Some trace units report a branch to the next instruction as untaken.
    let goes_to_next = met
        .instruction
        .target
        .is_some_and(|(target, _)| target == walk.next);
    met.branch_kind().is_some()
        && !met.conditional
        && !goes_to_next
        && !walk.may_be_in_unseen_it_block()
}
