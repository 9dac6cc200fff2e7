//! Atoms one at a time, and the elements that stand in for atoms.

use super::ranges::{RangeEnd, RangeLog};
use super::{AWAITING, AWAITING_SLOWLY, CodeFollower, OFF, PENDING};
use crate::address::RuntimeAddress;
use crate::flow::cache::{FIRST_NODE, Link};
use crate::flow::image::{Kind, Leg, LegId, Met, ModuleOffset, Walk, flags};
use crate::gap::GapReason;
use crate::isa::Isa;

impl CodeFollower<'_> {
    pub(super) fn take_atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        self.position = at;
        for index in 0..count {
            self.take_atom(outcomes >> index & 1 == 1, at);
            if self.cursor == OFF && self.ways.is_none() {
                return;
            }
        }
    }

    /// Takes a run's `atoms` if they do no more than add legs, and says whether they do. That spares
    /// a replay at new code. With the A64 loop of `Walk` and the fetching in `Profiler`, it gains 3%.
    pub(super) fn take_plain_atoms(&mut self, mut atoms: u64) -> bool {
        let (cursor, legs) = (self.cursor, self.batch.legs.len());
        while atoms > 1 {
            let Some(link) = self.plain_link(atoms & 1 == 1) else {
                self.cursor = cursor;
                self.batch.legs.truncate(legs);
                return false;
            };
            self.batch.legs.extend((atoms & 1 == 1).then_some(link.leg));
            (self.cursor, atoms) = (link.next, atoms >> 1);
        }
        true
    }

    fn plain_link(&mut self, taken: bool) -> Option<Link> {
        let index = (self.cursor >= FIRST_NODE).then(|| Link::index(self.cursor, taken))?;
        let link = self.caches.blocks.link(index).or_else(|| {
            let module = self
                .code
                .module(self.caches.blocks.walk(self.cursor).module);
            let (walk, met) = self.caches.blocks.walk_to_atom(self.cursor, module);
            let met = met.filter(|met| taken || !cannot_fall_through(&walk, met))?;
            Some(self.add_link(index, &walk, &met, taken))
        });
        link.filter(|link| link.next < Link::NO_BRANCH)
    }

    fn take_atom(&mut self, taken: bool, at: u64) {
        loop {
            if self.cursor < FIRST_NODE
                && (self.take_in_all_ways(taken, at) || self.find_code(at).is_none())
            {
                return;
            }
            let index = Link::index(self.cursor, taken);
            let known = self.caches.blocks.link(index);
            if let Some(link) = known.filter(|_| self.ranges.is_none()) {
                return self.follow(index, link, at);
            }
            let before = self.caches.blocks.walk(self.cursor);
            let module = self.code.module(before.module);
            let (walk, met) = self.caches.blocks.walk_to_atom(self.cursor, module);
            let Some(met) = met else {
                self.leave_code(&before, &walk, at);
                continue;
            };
            if !taken && cannot_fall_through(&walk, &met) && !self.state.context.trust_code {
                let source = walk.leg(Kind::Silent).source();
                return self.contradict(source, "the trace passes an unconditional branch", at);
            }
            let class = met.instruction.class;
            self.log(&before, &walk, RangeEnd::Instruction { taken, class });
            let link = known.unwrap_or_else(|| self.add_link(index, &walk, &met, taken));
            return self.follow(index, link, at);
        }
    }

    fn add_link(&mut self, index: usize, walk: &Walk, met: &Met, taken: bool) -> Link {
        let link = self.build_link(index, walk, met, taken);
        self.caches.blocks.set_link(index, link);
        link
    }

    fn build_link(&mut self, index: usize, walk: &Walk, met: &Met, taken: bool) -> Link {
        let Some(kind) = met.branch_kind().filter(|_| taken) else {
            let node = self.caches.blocks.add(*walk);
            let (next, leg) = match taken {
                true => (Link::NO_BRANCH, LegId(node)),
                false => (node, Link::NO_LEG),
            };
            return Link { next, leg };
        };
        if kind.is_call() {
            self.caches.blocks.set_call(self.cursor, walk.next);
        }
        let (mut leg, module) = (self.branch(walk, kind), walk.module);
        let next = match met.instruction.target {
            Some((offset, isa)) if self.code.module(module).has_instruction(offset, isa) => {
                let target = ModuleOffset { module, offset };
                leg.to = Some(target);
                self.caches.blocks.start(target, isa, self.rules)
            }
            Some(target) => {
                self.caches.blocks.far_targets.insert(index, target);
                Link::FAR
            }
            None if kind == Kind::ExceptionReturn => AWAITING_SLOWLY,
            None => AWAITING,
        };
        let leg = self.code.leg_id(leg);
        Link { next, leg }
    }

    fn branch(&self, walk: &Walk, kind: Kind) -> Leg {
        let mut leg = walk.leg(kind);
        if kind == Kind::ExceptionReturn && self.state.config.is_etm4_or_ete() {
            leg.flags |= flags::INTERRUPT;
        }
        leg
    }

    fn follow(&mut self, index: usize, link: Link, at: u64) {
        self.cursor = match link.next {
            Link::NO_BRANCH => link.leg.0,
            next => next,
        };
        if link.leg == Link::NO_LEG || link.next == Link::NO_BRANCH {
            return;
        }
        self.batch.legs.push(link.leg);
        if self.state.config.return_stack() {
            let leg = self.code.leg(link.leg);
            if leg.kind.is_call() {
                self.returns.push(self.state.ip(leg.next()), leg.isa);
            }
        }
        if link.next == Link::FAR {
            let (offset, isa) = self.caches.blocks.far_targets[&index];
            let module = self.code.leg(link.leg).module;
            let mut target = self.state.ip(ModuleOffset { module, offset });
            if isa != Isa::A64 {
                target.0 &= u64::from(u32::MAX);
            }
            self.cursor = AWAITING;
            self.go_to(target, isa, at);
        }
    }

    pub(super) fn log(&mut self, before: &Walk, after: &Walk, end: RangeEnd) {
        if let Some(ranges) = self.ranges.as_mut().filter(|_| after.next > before.next) {
            ranges.add(self.state.ip(before.location()), before, after, end);
        }
    }

    /// ETE's Source Address element: runs up to `source` with every waypoint untaken, and takes the
    /// one there.
    pub(super) fn take_branch_at(&mut self, source: RuntimeAddress, isa: Isa, at: u64) {
        let first_range = self.ranges.as_ref().map_or(0, RangeLog::len);
        while self.cursor != OFF
            && let Some(mut walk) = self.find_code(at)
        {
            let met = walk.advance_to_atom(self.code.module(walk.module));
            let waypoint = walk.leg(Kind::Silent).source();
            let ip = self.state.ip(waypoint);
            if ip > source {
                let detail = "the trace takes a branch that the code does not lead to";
                self.contradict(waypoint, detail, at);
                break;
            }
            let is_there = met.is_some() && ip == source;
            self.take_atom(is_there, at);
            if is_there {
                return (self.ranges.iter_mut()).for_each(|log| log.join_from(first_range));
            }
        }
        // The way here is unknown, but the branch itself ran.
        self.go_to(source, isa, at);
        self.take_atom(true, at);
    }

    /// A Q element. Its path is known after all if no instruction but its last is a branch.
    pub(super) fn run_untraced(
        &mut self,
        count: Option<u32>,
        next: RuntimeAddress,
        isa: Isa,
        at: u64,
    ) {
        self.take_implied_target(at);
        if self.cursor < PENDING || self.cursor == OFF {
            self.lose_path(count, None, at);
        } else if let Some(before) = self.find_code(at) {
            let mut walk = before;
            let goal = count.and_then(|count| before.instructions.checked_add(count));
            let met = walk.advance(self.code.module(walk.module), |walk, met| {
                Some(walk.instructions) >= goal || Kind::of_branch(met.class, false).is_some()
            });
            let met = met.filter(|_| Some(walk.instructions) == goal);
            let falls_through = self.state.ip(walk.location()) == next;
            match met.map(|met| (met, met.branch_kind())) {
                Some((met, kind)) if falls_through && (met.conditional || kind.is_none()) => {
                    self.log_taken(&before, &walk, &met);
                    self.pause_after(&walk, at);
                }
                Some((met, Some(kind))) => {
                    self.log_taken(&before, &walk, &met);
                    self.push(self.branch(&walk, kind));
                    self.cursor = AWAITING_SLOWLY;
                }
                _ => self.lose_path(count, Some(before.location()), at),
            }
        }
        self.go_to(next, isa, at);
    }

    pub(super) fn log_taken(&mut self, before: &Walk, after: &Walk, last: &Met) {
        let (taken, class) = (true, last.instruction.class);
        self.log(before, after, RangeEnd::Instruction { taken, class });
    }

    fn lose_path(&mut self, instructions: Option<u32>, start: Option<ModuleOffset>, at: u64) {
        let count = instructions.map_or("an unknown number of".to_owned(), |n| n.to_string());
        let detail = format!("{count} instructions ran by a path that was not traced");
        let place = start.map(|start| self.place(start));
        self.begin_gap(GapReason::UnknownPath, place, detail, at);
        // The packet was understood, so the gap has no bytes.
        self.end_gap(at);
    }
}

fn cannot_fall_through(walk: &Walk, met: &Met) -> bool {
    // Some trace units report a branch to the next instruction as untaken.
    let goes_to_next = (met.instruction.target).is_some_and(|(target, _)| target == walk.next);
    met.branch_kind().is_some()
        && !met.conditional
        && !goes_to_next
        && !walk.may_be_in_unseen_it_block()
}
