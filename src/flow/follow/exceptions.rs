//! Exceptions, which strike between waypoints, and the returns from them.

use super::{AWAITING_SLOWLY, CodeFollower, OFF, PENDING};
use crate::address::RuntimeAddress;
use crate::coresight::{EventKind, Exception};
use crate::flow::batch::Event;
use crate::flow::image::{Kind, Leg, ModuleOffset, Walk, exception_flags, flags};
use crate::isa::{self, SystemCall};

impl CodeFollower<'_> {
    pub(super) fn take_exception(
        &mut self,
        exception: Exception,
        return_address: Option<RuntimeAddress>,
        at: u64,
    ) {
        self.take_implied_target(at);
        if let (..PENDING, Some(last)) = (self.cursor, self.last_leg()) {
            let awaits_handler = last.kind.is_exception();
            match return_address {
                // It struck before the first instruction of another's handler; or the code is
                // trusted though the trace gave a branch no target.
                Some(address) if awaits_handler || self.state.context.trust_code => {
                    self.set_pending(address, last.isa, at);
                }
                _ if !awaits_handler => self.miss_address(at),
                _ => {}
            }
        }
        // With no address, nothing tells where this one struck.
        if self.cursor < PENDING {
            return;
        }
        self.return_address = return_address;
        let walk = match return_address {
            Some(address) => self.run_until(address, at),
            None => self.walk(),
        };
        self.state.note_exception(return_address);
        self.note_hypervisor_call(exception, walk);
        if let Some(walk) = walk.filter(|walk| walk.instructions > 0) {
            self.push(ended_by(exception, walk.leg(Kind::Silent)));
        } else {
            match self.last_leg().filter(|leg| leg.kind != Kind::TraceBegin) {
                // With no instruction before it, an exception has no row; its handler begins the trace.
                None => return self.disconnect(),
                Some(&last) if last.kind == Kind::Silent => {
                    self.batch.silent.pop();
                    self.replace_last(ended_by(exception, last));
                }
                Some(_) => {
                    let walk = walk.unwrap_or_else(|| self.walk_from_pending());
                    let next = self
                        .code
                        .module(walk.module)
                        .instruction(walk.next, walk.isa);
                    self.push(Leg {
                        opcode: next.map(|instruction| instruction.opcode),
                        ..ended_by(exception, walk.leg(Kind::Silent))
                    });
                }
            }
        }
        self.cursor = AWAITING_SLOWLY;
        self.note_fault();
    }

    /// The row's source is the last instruction that ran, so an event names the one that faulted.
    fn note_fault(&mut self) {
        let is_fault = |leg: &&Leg| leg.exception.is_some_and(Exception::is_fault);
        if let Some(leg) = self.last_leg().filter(is_fault) {
            let row = self.batch.legs.len() - 1;
            let next = || {
                self.state
                    .context
                    .load_map
                    .ip(self.batch.pe(row).space, leg.next())
            };
            let value = Some(self.return_address.unwrap_or_else(next).0);
            let (mark, kind) = (self.state.mark(row), EventKind::Fault);
            self.batch.add_event(Event { mark, kind, value });
        }
    }

    fn note_hypervisor_call(&mut self, exception: Exception, walk: Option<Walk>) {
        let pe = self.state.pe();
        if exception == Exception::Call && pe.el == Some(1) && !pe.guest && self.state.is_linux() {
            let is_hvc = |walk: Walk| refine(exception, &walk.leg(Kind::Silent)) == Exception::Hvc;
            let resumes_at = self.return_address.filter(|_| walk.is_some_and(is_hvc));
            self.state.note_call_from_host(resumes_at);
            self.state_changed();
        }
    }

    /// The pending instruction need not be readable: fetching it may be what failed.
    fn walk_from_pending(&mut self) -> Walk {
        let located = self.locate().located;
        let location = self.location_of(located);
        self.lead_to(location);
        Walk::new(location, self.pending.isa, self.rules)
    }

    /// The leg in the making once it reaches `end`; `None` if the cursor is then no node.
    fn run_until(&mut self, end: RuntimeAddress, at: u64) -> Option<Walk> {
        let trusted = self.state.context.trust_code;
        loop {
            if self.cursor == OFF || self.cursor == PENDING && self.pending.address == end {
                return None;
            }
            let before = self.find_code(at)?;
            let here = before.location();
            let goal = match end.0.checked_sub(self.state.ip(here).0) {
                Some(0) => return Some(before),
                Some(distance) => before.next.saturating_add(distance),
                None if trusted => return Some(before),
                None => {
                    let detail = "an exception returns to before the code that it interrupts";
                    self.contradict(here, detail, at);
                    return None;
                }
            };
            let mut walk = before;
            let met = walk.advance(self.code.module(walk.module), |walk, met| {
                walk.next >= goal || !trusted && Kind::of_branch(met.class, false).is_some()
            });
            match met {
                Some(met) if trusted || walk.next == goal && met.branch_kind().is_none() => {
                    self.log_taken(&before, &walk, &met);
                    return Some(walk);
                }
                Some(_) => {
                    self.contradict(here, "the code has a branch that the trace does not", at);
                    return None;
                }
                None => self.leave_code(&before, &walk, at),
            }
        }
    }

    /// PTM's waypoint update: instructions ran up to `last`, inclusive.
    pub(super) fn run_through(&mut self, last: RuntimeAddress, at: u64) {
        let Some(Walk { module, isa, .. }) = self.find_code(at) else {
            return;
        };
        let offset = (last.0).wrapping_sub(self.state.ip(ModuleOffset { module, offset: 0 }).0);
        let instruction = self.code.module(module).instruction(offset, isa);
        let end = last.plus(instruction.map_or(4, |it| it.size.into()));
        if let Some(walk) = self.run_until(end, at) {
            self.pause_after(&walk, at);
        }
    }

    pub(super) fn return_from_exception(&mut self, at: u64) {
        let is_just_taken = self.walk().is_none_or(|walk| walk.instructions == 0);
        let branch = self.last_leg().filter(|leg| leg.kind.is_branch());
        if let Some(&branch) = branch.filter(|_| is_just_taken) {
            self.replace_last(Leg {
                kind: Kind::ExceptionReturn,
                flags: flags::BRANCH | flags::RETURN | flags::INTERRUPT,
                ..branch
            });
            // Its target decides whether it returns from a system call, so that is looked up anew.
            self.pause(at);
        }
    }
}

/// ETMv4 has one number for all three calls; the opcode tells them apart.
fn refine(exception: Exception, leg: &Leg) -> Exception {
    let call = (leg.opcode).and_then(|opcode| isa::system_call(leg.isa, opcode));
    match (exception, call) {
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
