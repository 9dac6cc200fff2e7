//! Exceptions, which strike between waypoints, and the returns from them.

use super::{AWAITING_SLOWLY, CodeFollower, OFF, PENDING};
use crate::coresight::Exception;
use crate::flow::cache::FIRST_NODE;
use crate::flow::image::{Kind, Leg, ModuleOffset, Walk, exception_flags, flags};
use crate::isa::{self, SystemCall};

impl CodeFollower<'_> {
    pub(super) fn take_exception(
        &mut self,
        exception: Exception,
        return_address: Option<u64>,
        at: u64,
    ) {
        self.take_implied_target(at);
        let awaits_handler = self.last_leg().is_some_and(|leg| leg.kind.is_exception());
        match (self.cursor, return_address) {
            // It struck before the first instruction of another's handler; or the code is trusted
            // though the trace gave a branch no target.
            (..PENDING, Some(address)) if awaits_handler || self.state.context.trust_code => {
                (self.cursor, self.pending.0) = (PENDING, address);
            }
            (..PENDING, _) if !awaits_handler => self.miss_address(at),
            _ => {}
        }
        // With no address, nothing tells where this one struck.
        if self.cursor < PENDING {
            return;
        }
        self.return_address = return_address;
        let walk = match return_address {
            Some(address) => self.run_until(address, at),
            None => (self.cursor >= FIRST_NODE).then(|| self.cache.walk(self.cursor)),
        };
        let pe = &self.state.pe;
        if exception == Exception::Call && pe.el == Some(1) && !pe.guest && self.state.is_linux() {
            let calls_hypervisor = walk
                .is_some_and(|walk| refine(exception, &walk.leg(Kind::Silent)) == Exception::Hvc);
            self.state.host_resumes_at = return_address.filter(|_| calls_hypervisor);
        }
        match (walk.filter(|walk| walk.instructions > 0), self.last_leg()) {
            (Some(walk), _) => self.push(ended_by(exception, walk.leg(Kind::Silent))),
            (
                None,
                Some(
                    leg @ Leg {
                        kind: Kind::Silent, ..
                    },
                ),
            ) => {
                self.batch.silent.pop();
                self.replace_last(ended_by(exception, *leg));
            }
            // With no instruction before it, an exception has no row; its handler begins the trace.
            (
                None,
                None
                | Some(Leg {
                    kind: Kind::TraceBegin,
                    ..
                }),
            ) => return self.disconnect(),
            (None, Some(_)) => {
                let walk = walk.unwrap_or_else(|| self.walk_from_pending());
                let waiting = self
                    .code
                    .module(walk.module)
                    .instruction(walk.next, walk.isa);
                let leg = ended_by(exception, walk.leg(Kind::Silent));
                self.push(Leg {
                    opcode: waiting.map(|instruction| instruction.opcode),
                    ..leg
                });
            }
        }
        self.cursor = AWAITING_SLOWLY;
    }

    /// The pending instruction need not be readable: fetching it may be what failed.
    fn walk_from_pending(&mut self) -> Walk {
        let located = self.locate();
        let location = self.location(located);
        self.lead_to(location);
        Walk::new(location, self.pending.1, self.rules)
    }

    /// The leg in the making once it reaches `end`; `None` if the cursor is then no node.
    fn run_until(&mut self, end: u64, at: u64) -> Option<Walk> {
        loop {
            let nothing_runs = self.cursor == PENDING && self.pending.0 == end;
            if nothing_runs || self.cursor == OFF || self.cursor < FIRST_NODE && !self.find_code(at)
            {
                return None;
            }
            let before = self.cache.walk(self.cursor);
            let here = ModuleOffset {
                module: before.module,
                offset: before.next,
            };
            let trusted = self.state.context.trust_code;
            let goal = match end.checked_sub(self.state.ip(here.module, here.offset)) {
                Some(0) => return Some(before),
                Some(distance) => before.next.saturating_add(distance),
                None if trusted => return Some(before),
                None => {
                    self.contradict(
                        here,
                        "an exception returns to before the code that it interrupts",
                        at,
                    );
                    return None;
                }
            };
            let mut walk = before;
            let met = walk.advance(self.code.module(walk.module), |walk, met| {
                walk.next >= goal || !trusted && Kind::of_branch(met.class, false).is_some()
            });
            match met {
                Some(met) if trusted || walk.next == goal && met.branch_kind().is_none() => {
                    self.log(&before, &walk, true, met.instruction.class);
                    return Some(walk);
                }
                Some(_) => {
                    self.contradict(here, "the code has a branch that the trace does not", at);
                    return None;
                }
                None => {
                    self.leave_code(&before, &walk, at);
                }
            }
        }
    }

    pub(super) fn run_through(&mut self, last: u64, at: u64) {
        if self.cursor >= FIRST_NODE || self.find_code(at) {
            let walk = self.cache.walk(self.cursor);
            let offset = last.wrapping_sub(self.state.ip(walk.module, 0));
            let size = self
                .code
                .module(walk.module)
                .instruction(offset, walk.isa)
                .map_or(4, |found| found.size);
            if let Some(walk) = self.run_until(last.wrapping_add(size.into()), at) {
                self.pause_after(&walk, at);
            }
        }
    }

    pub(super) fn return_from_exception(&mut self, at: u64) {
        let just_taken = self.cursor < FIRST_NODE || self.cache.walk(self.cursor).instructions == 0;
        if let Some(leg) = self
            .last_leg()
            .filter(|leg| just_taken && leg.kind.is_branch())
        {
            let flags = flags::BRANCH | flags::RETURN | flags::INTERRUPT;
            self.replace_last(Leg {
                kind: Kind::ExceptionReturn,
                flags,
                ..*leg
            });
            match self.cursor {
                // Its target decides whether it returns from a system call.
                FIRST_NODE.. => self.pause_after(&self.cache.walk(self.cursor), at),
                PENDING => {}
                _ => self.cursor = AWAITING_SLOWLY,
            }
        }
    }
}

fn refine(exception: Exception, leg: &Leg) -> Exception {
    match (
        exception,
        leg.opcode
            .and_then(|opcode| isa::system_call(leg.isa, opcode)),
    ) {
        (Exception::Call, Some(SystemCall::Svc)) => Exception::Svc,
        (Exception::Call | Exception::Hyp, Some(SystemCall::Hvc)) => Exception::Hvc,
        (Exception::Call, Some(SystemCall::Smc)) => Exception::Smc,
        _ => exception,
    }
}

fn ended_by(exception: Exception, leg: Leg) -> Leg {
    let exception = refine(exception, &leg);
    Leg {
        kind: Kind::of_exception(exception),
        exception: Some(exception),
        flags: exception_flags(exception),
        ..leg
    }
}
