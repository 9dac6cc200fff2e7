//! Addresses and contexts: where the flow begins, moves to other code, and ends.

use super::ranges::{RangeEnd, RangeLog};
use super::{AWAITING, AWAITING_SLOWLY, CodeFollower, OFF, PENDING, Pending};
use crate::address::RuntimeAddress;
use crate::coresight::Context;
use crate::flow::cache::{Arrival, Departure, FIRST_NODE};
use crate::flow::image::{Kind, Leg, ModuleId, ModuleOffset, Walk, flags};
use crate::flow::state::{Answer, Located, WayIn};
use crate::isa::{self, Isa, SystemCall};

const ELSEWHERE: &str = "the trace goes on at an address that the code does not lead to";

impl CodeFollower<'_> {
    /// An address that the target cache could not take.
    #[inline(never)]
    pub(super) fn take_address(&mut self, address: RuntimeAddress, isa: Isa, at: u64) {
        self.position = at;
        if let Some(walk) = self.walk() {
            // The next instruction is known, so this only restates it.
            let agrees = self.state.ip(walk.location()) == address;
            if agrees && walk.isa == isa {
                return;
            } else if !agrees && !self.state.context.trust_code {
                let branch = self.last_leg().filter(|leg| leg.kind.is_branch());
                if let Some(&branch) = branch.filter(|_| walk.instructions == 0) {
                    self.replace_last(Leg { to: None, ..branch });
                }
                self.contradict(walk.location(), ELSEWHERE, at);
            }
            self.pause(at);
        } else if self.cursor == PENDING
            && self.pending.address != address
            && !self.state.context.trust_code
            && let Some(branch) = self
                .last_leg()
                .filter(|leg| leg.kind.is_direct_branch() && leg.to.is_none())
        {
            // The code gives its target, even if no code is known there.
            let space = self.batch.pe(self.batch.legs.len() - 1).space;
            self.contradict_in(space, branch.source(), ELSEWHERE, at);
        }
        let branch = self.batch.legs.last().copied();
        let branch = branch.filter(|_| self.cursor == AWAITING);
        self.set_pending(address, isa, at);
        let Some(branch) = branch else { return };
        let answer = self.locate();
        let Some(location) = self.readable(answer.located) else {
            return;
        };
        self.enter(location);
        // A hit would not tell the load map of a binary that is entered for the first time.
        let is_news = answer.enters_binary && location.module != self.code.leg(branch).module;
        if let (true, Some(&leg)) = (answer.holds_for_epoch && !is_news, self.batch.legs.last()) {
            let departure = Departure {
                address,
                epoch: self.epoch.0.with(isa),
                leg: branch,
            };
            let node = self.cursor;
            self.caches.targets.store(departure, Arrival { node, leg });
        }
    }

    pub(super) fn set_pending(&mut self, address: RuntimeAddress, isa: Isa, position: u64) {
        (self.cursor, self.ways) = (PENDING, None);
        self.pending = Pending {
            address,
            isa,
            position,
            ticks: None,
        };
    }

    /// An instruction is about to run. Gives the leg in the making, unless its code is unknown.
    pub(super) fn find_code(&mut self, at: u64) -> Option<Walk> {
        if self.cursor >= FIRST_NODE {
            return self.walk();
        }
        self.take_implied_target(at);
        let exception = self.last_leg().filter(|leg| leg.kind.is_exception());
        if let (..PENDING, Some(leg), Some(address)) = (self.cursor, exception, self.return_address)
        {
            // The handler was not traced, and has returned.
            self.disconnect();
            self.go_to(address, leg.isa, at);
        }
        match self.cursor {
            FIRST_NODE.. => {}
            PENDING => {
                let located = self.locate().located;
                match self.readable(located) {
                    Some(location) => self.enter(location),
                    None if self.enter_open_site(located, at) => {}
                    None => self.miss_code(located),
                }
            }
            OFF if self.open_gap.is_some() => {}
            _ => self.miss_address(at),
        }
        self.walk()
    }

    /// An indirect branch that no address follows went to the top of the return stack.
    pub(super) fn take_implied_target(&mut self, at: u64) {
        let branch = self.last_leg().filter(|leg| leg.kind.is_branch());
        if let (..PENDING, Some(branch)) = (self.cursor, branch)
            && let Some((address, isa)) = self.returns.pop(branch.kind.is_call())
        {
            self.go_to(address, isa, at);
        }
    }

    /// Looks the pending address up.
    pub(super) fn locate(&mut self) -> Answer {
        let way = match self.last_leg().map(|leg| leg.kind) {
            None | Some(Kind::ExceptionReturn) => WayIn::FromAbove,
            Some(kind) if kind.is_exception() => WayIn::Exception,
            Some(_) => WayIn::Branch,
        };
        let answer = (self.state).locate(self.pending.address, way, self.position);
        self.state_changed();
        answer
    }

    fn readable(&self, located: Located) -> Option<ModuleOffset> {
        let Located::At(location) = located else {
            return None;
        };
        let module = self.code.module(location.module);
        (module.has_instruction(location.offset, self.pending.isa)).then_some(location)
    }

    /// A location for the pending address, even if it has no mapping.
    pub(super) fn location_of(&self, located: Located) -> ModuleOffset {
        match located {
            Located::At(location) => location,
            _ => ModuleOffset {
                module: ModuleId::NOWHERE,
                offset: self.pending.address.0,
            },
        }
    }

    /// Starts a leg at the pending address, which lies at `location`.
    pub(super) fn enter(&mut self, location: ModuleOffset) {
        let isa = self.pending.isa;
        let was_stated = !self.connected || self.agreed.cursor == PENDING;
        let resumes = |leg: &Leg| matches!(leg.kind, Kind::ExceptionReturn | Kind::Silent);
        let may_be_in_it_block = isa == Isa::T32 && self.last_leg().is_none_or(resumes);
        if self.connected {
            self.lead_to(location);
        } else {
            self.end_gap(self.pending.position);
            self.clock.open_part(&mut self.batch, &self.state);
            if self.logs_readings() {
                self.log_begin();
            }
            self.add_early_cycles(self.batch.legs.len() + 1);
            self.push(Leg {
                flags: flags::BRANCH | flags::TRACE_BEGIN,
                to: Some(location),
                ..Walk::new(location, isa, self.rules).leg(Kind::TraceBegin)
            });
            self.connected = true;
        }
        let module = self.code.module(location.module);
        let walk = may_be_in_it_block.then(|| Walk::resumed(location, isa, self.rules, module));
        self.cursor = match walk.filter(Walk::is_in_it_block) {
            Some(walk) => self.caches.blocks.add(walk),
            None => self.caches.blocks.start(location, isa, self.rules),
        };
        if was_stated {
            self.agree(self.pending.position);
        }
    }

    /// Makes the pending address, which lies at `location`, the last row's target.
    pub(super) fn lead_to(&mut self, location: ModuleOffset) {
        let Some(&last) = self.last_leg().filter(|leg| leg.kind != Kind::Silent) else {
            return;
        };
        let space = self.state.pe().space;
        let to = match self.batch.pe(self.batch.legs.len() - 1).space == space {
            true => location,
            false => self.state.context.load_map.pin(space, location),
        };
        let mut leg = Leg {
            to: Some(to),
            ..last
        };
        if leg.kind == Kind::ExceptionReturn
            && leg.flags & flags::INTERRUPT != 0
            && self.follows_svc(location)
        {
            leg.flags = flags::BRANCH | flags::RETURN | flags::SYSCALL;
        }
        if leg != last {
            self.replace_last(leg);
        }
    }

    fn follows_svc(&self, location: ModuleOffset) -> bool {
        let isa = self.pending.isa;
        let before = (location.offset).checked_sub(if isa == Isa::T32 { 2 } else { 4 });
        let module = self.code.module(location.module);
        let instruction = before.and_then(|offset| module.instruction(offset, isa));
        instruction.is_some_and(|it| isa::system_call(isa, it.opcode) == Some(SystemCall::Svc))
    }

    /// A walk met no waypoint. If its code ended, the flow may go on in the next mapping.
    pub(super) fn leave_code(&mut self, before: &Walk, after: &Walk, at: u64) {
        if (self.code.module(after.module)).has_instruction(after.next, after.isa) {
            let detail = "the code has no branch for a million instructions";
            self.contradict(before.location(), detail, at);
        } else {
            self.log(before, after, RangeEnd::Mapping);
            self.pause_after(after, at);
        }
    }

    /// Ends the leg in the making with no row, and leaves the next instruction pending.
    pub(super) fn pause_after(&mut self, walk: &Walk, at: u64) {
        if walk.instructions > 0 {
            self.batch.silent.push(self.batch.legs.len());
            self.push(walk.leg(Kind::Silent));
        }
        self.set_pending(self.state.ip(walk.location()), walk.isa, at);
    }

    /// Prepares for a change of process, after which locations would mean other addresses.
    pub(super) fn pause(&mut self, at: u64) {
        match self.walk() {
            Some(walk) => self.pause_after(&walk, at),
            None if self.cursor == AWAITING => self.cursor = AWAITING_SLOWLY,
            None => {}
        }
    }

    pub(super) fn change_context(&mut self, packet: Context, at: u64) {
        if self.state.changes_with(packet) {
            self.pause(at);
            self.state.set_context(packet);
            self.state_changed();
        }
    }

    /// Adds the row with which trace ends, or flags the last row as that.
    pub(super) fn disconnect(&mut self) {
        if self.cursor == PENDING && self.connected {
            let located = self.locate().located;
            self.lead_to(self.location_of(located));
        }
        let ending = |kind, leg: Leg| Leg {
            kind,
            flags: leg.flags | flags::BRANCH | flags::TRACE_END,
            ..leg
        };
        if let Some(walk) = self.walk().filter(|walk| walk.instructions > 0) {
            self.push(ending(Kind::TraceEnd, walk.leg(Kind::TraceEnd)));
        } else if let Some(&last) = self.last_leg() {
            match last.kind {
                // Nothing ran after all.
                Kind::TraceBegin => {
                    self.batch.legs.pop();
                    self.connected = false;
                }
                Kind::Silent => {
                    self.batch.silent.pop();
                    self.replace_last(ending(Kind::TraceEnd, last));
                }
                kind => self.replace_last(ending(kind, last)),
            }
        }
        if std::mem::take(&mut self.connected) {
            self.batch.stops.push((self.batch.legs.len() - 1, false));
        }
        self.add_early_cycles(self.batch.legs.len());
        (self.cursor, self.ways) = (OFF, None);
        self.ranges.iter_mut().for_each(RangeLog::agree);
        self.returns.clear();
    }
}
