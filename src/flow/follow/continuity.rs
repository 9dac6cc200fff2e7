//! Where the flow begins, moves to other code, and ends.

use super::{AWAITING, AWAITING_SLOWLY, CodeFollower, OFF, PENDING};
use crate::coresight::{Consumer, Context};
use crate::flow::cache::{Arrival, Departure, FIRST_NODE};
use crate::flow::image::{Kind, Leg, ModuleId, ModuleOffset, Walk, flags};
use crate::flow::state::Located;
use crate::isa::{self, Class, Isa, SystemCall};

impl CodeFollower<'_> {
    #[inline(never)]
    pub(super) fn unforeseen_address(&mut self, address: u64, isa: Isa, at: u64) {
        if self.cursor >= FIRST_NODE {
            let walk = self.cache.walk(self.cursor);
            if self.state.ip(walk.module, walk.next) == address {
                if walk.isa == isa {
                    return;
                }
            } else if !self.state.context.trust_code {
                let expected = ModuleOffset {
                    module: walk.module,
                    offset: walk.next,
                };
                if let Some(branch) = self
                    .last_leg()
                    .filter(|leg| walk.instructions == 0 && leg.kind.is_branch())
                {
                    self.replace_last(Leg {
                        to: None,
                        ..*branch
                    });
                }
                self.contradict(
                    expected,
                    "the trace goes on at an address that the code does not lead to",
                    at,
                );
            }
            self.pause(at);
        }
        let open = self
            .batch
            .legs
            .last()
            .copied()
            .filter(|_| self.cursor == AWAITING);
        (self.cursor, self.pending, self.pending_at) = (PENDING, (address, isa), at);
        let Some(open) = open else { return };
        let located = self.locate();
        if let Some(location) = self.readable(located) {
            self.enter(location);
            let same_thread = self
                .batch
                .spans
                .last()
                .is_none_or(|(first, _)| *first < self.batch.legs.len());
            if let Some(&leg) = self.batch.legs.last().filter(|_| same_thread) {
                let departure = Departure {
                    address,
                    epoch: self.state.epoch_of(isa),
                    leg: open,
                };
                self.cache.remember(
                    departure,
                    Arrival {
                        node: self.cursor,
                        leg,
                    },
                );
            }
        }
    }

    /// Called when an instruction runs and the cursor is no node: says whether it is one now.
    pub(super) fn find_code(&mut self, at: u64) -> bool {
        self.take_implied_target(at);
        if let Some(leg) = self
            .last_leg()
            .filter(|leg| self.cursor < PENDING && leg.kind.is_exception())
            && let Some(address) = self.return_address
        {
            // The handler was not traced, and has returned.
            self.disconnect();
            self.address(address, leg.isa, at);
        }
        match self.cursor {
            FIRST_NODE.. => {}
            PENDING => {
                let located = self.locate();
                match self.readable(located) {
                    Some(location) => self.enter(location),
                    None => self.miss_code(located),
                }
            }
            OFF if self.open_gap.is_some() => {}
            _ => self.miss_address(at),
        }
        self.cursor >= FIRST_NODE
    }

    /// An indirect branch that no address follows went to the top of the return stack.
    pub(super) fn take_implied_target(&mut self, at: u64) {
        let Some(last) = self
            .last_leg()
            .filter(|leg| self.cursor < PENDING && leg.kind.is_branch())
        else {
            return;
        };
        // A call's own entry is pushed only after its target is compared.
        let index = self
            .returns
            .len()
            .checked_sub(1 + usize::from(last.kind.is_call()));
        if let Some((address, isa)) = index.and_then(|index| self.returns.remove(index)) {
            self.address(address, isa, at);
        }
    }

    pub(super) fn locate(&mut self) -> Located {
        let from_kernel = self
            .last_leg()
            .is_none_or(|leg| leg.kind == Kind::ExceptionReturn);
        let located = self
            .state
            .locate(self.pending.0, from_kernel, self.pending_at);
        self.batch.set_pe_context(&self.state.pe);
        located
    }

    fn readable(&self, located: Located) -> Option<ModuleOffset> {
        let Located::At(location) = located else {
            return None;
        };
        (self
            .code
            .module(location.module)
            .expects(location.offset, self.pending.1))
        .then_some(location)
    }

    pub(super) fn location(&self, located: Located) -> ModuleOffset {
        match located {
            Located::At(location) => location,
            _ => ModuleOffset {
                module: ModuleId::NOWHERE,
                offset: self.pending.0,
            },
        }
    }

    fn enter(&mut self, location: ModuleOffset) {
        let isa = self.pending.1;
        self.prefetch_start(location, isa);
        if self.connected {
            self.lead_to(location);
        } else {
            self.end_gap(self.pending_at);
            self.open_slice_part();
            // No instruction runs in this row, so its cycles are the next one's.
            if let Some((leg, _)) = self
                .batch
                .cycles
                .last_mut()
                .filter(|(leg, _)| *leg == self.batch.legs.len())
            {
                *leg += 1;
            }
            let begin = Walk::new(location, isa, self.rules).leg(Kind::TraceBegin);
            self.push(Leg {
                flags: flags::BRANCH | flags::TRACE_BEGIN,
                to: Some(location),
                ..begin
            });
            self.connected = true;
        }
        self.cursor = self.cache.start(location, isa, self.rules);
    }

    /// Makes `location`, where `pending` lies, the last row's target.
    pub(super) fn lead_to(&mut self, location: ModuleOffset) {
        let Some(&last) = self.last_leg().filter(|leg| leg.kind != Kind::Silent) else {
            return;
        };
        let mut leg = Leg {
            to: Some(location),
            ..last
        };
        let space = self.state.pe.space;
        if self.batch.pe(self.batch.legs.len() - 1).space != space {
            leg.to = Some(self.state.context.load_map.pin(space, location));
        }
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
        let isa = self.pending.1;
        let before = location
            .offset
            .checked_sub(if isa == Isa::T32 { 2 } else { 4 });
        let instruction =
            before.and_then(|offset| self.code.module(location.module).instruction(offset, isa));
        instruction
            .is_some_and(|found| isa::system_call(isa, found.opcode) == Some(SystemCall::Svc))
    }

    /// The code ended before the next waypoint; the flow may go on in the next mapping.
    pub(super) fn leave_code(&mut self, before: &Walk, after: &Walk, at: u64) {
        let location = ModuleOffset {
            module: after.module,
            offset: after.next,
        };
        if (self.code.module(location.module)).expects(location.offset, after.isa) {
            let start = ModuleOffset {
                offset: before.next,
                ..location
            };
            self.contradict(
                start,
                "the code has no branch for a million instructions",
                at,
            );
        } else {
            self.log(before, after, true, Class::Plain);
            if let Some(range) = self
                .ranges
                .as_mut()
                .and_then(|ranges| ranges.last_mut())
                .filter(|_| after.next > before.next)
            {
                range.unfinished = true;
            }
            self.pause_after(after, at);
        }
    }

    /// Ends the leg in the making with no row, and leaves the next instruction pending.
    pub(super) fn pause_after(&mut self, walk: &Walk, at: u64) {
        if walk.instructions > 0 {
            self.batch.silent.push(self.batch.legs.len());
            self.push(walk.leg(Kind::Silent));
        }
        self.pending = (self.state.ip(walk.module, walk.next), walk.isa);
        (self.cursor, self.pending_at) = (PENDING, at);
    }

    fn pause(&mut self, at: u64) {
        match self.cursor {
            FIRST_NODE.. => self.pause_after(&self.cache.walk(self.cursor), at),
            AWAITING => self.cursor = AWAITING_SLOWLY,
            _ => {}
        }
    }

    pub(super) fn change_context(&mut self, context: Context, at: u64) {
        if self.state.changes_with(context) {
            self.pause(at);
            let tid = self.state.pe.tid;
            self.state.set_context(context);
            self.batch.set_pe_context(&self.state.pe);
            if self.connected && tid != self.state.pe.tid {
                self.open_slice_part();
            }
        }
    }

    /// Writes the row with which trace ends, or flags the last row as that.
    pub(super) fn disconnect(&mut self) {
        if self.cursor == PENDING && self.connected {
            let located = self.locate();
            self.lead_to(self.location(located));
        }
        let walk = (self.cursor >= FIRST_NODE).then(|| self.cache.walk(self.cursor));
        let ending = |leg: Leg| Leg {
            flags: leg.flags | flags::BRANCH | flags::TRACE_END,
            ..leg
        };
        match (walk.filter(|walk| walk.instructions > 0), self.last_leg()) {
            (Some(walk), _) => self.push(ending(walk.leg(Kind::TraceEnd))),
            // Nothing ran after all.
            (
                None,
                Some(Leg {
                    kind: Kind::TraceBegin,
                    ..
                }),
            ) => {
                self.batch.legs.pop();
                self.connected = false;
            }
            (
                None,
                Some(
                    leg @ Leg {
                        kind: Kind::Silent, ..
                    },
                ),
            ) => {
                self.batch.silent.pop();
                self.replace_last(ending(Leg {
                    kind: Kind::TraceEnd,
                    ..*leg
                }));
            }
            (None, Some(leg)) => self.replace_last(ending(*leg)),
            (None, None) => {}
        }
        if std::mem::take(&mut self.connected) {
            self.batch.stops.push((self.batch.legs.len() - 1, false));
        }
        self.cursor = OFF;
        self.returns.clear();
    }
}
