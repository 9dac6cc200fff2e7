//! How an ordinary step changes a stack.
//!
//! A rule looks at the frames from the top down, and gives up if it runs out of them. So the top
//! of a stack gives the same answer as the whole or none, wherever the trace is cut into batches.
//!
//! After every step, the top frame is of the function whose code runs next. That is why a
//! function's own instructions never depend on the frames below.

use super::frame::{Cause, CodeAddress, Entry, Frame, NOWHERE, Stop, chain_base, is_near};
use super::function::Functions;
use super::step::{Move, Step, Target};

/// Interpreters go from handler to handler by indirect tail calls; keeping them all would make a
/// new calling context for almost every one. So after such a call, a chain has only this many.
const MAX_INDIRECT_TAIL_CALLS: usize = 3;
const MAX_TAIL_CALLS: usize = 8;
/// No kernel's stack has room for more frames.
const MAX_HANDLER_FRAMES: usize = 4096;

/// Keep that many frames, then perhaps push one.
#[derive(Clone, Copy)]
pub struct Plan {
    pub keep: usize,
    pub push: Option<Frame>,
    /// It counts as a call of the function that is then on top.
    pub counted: bool,
    /// Where the thread goes on, if the trace does not say but a frame does.
    next: CodeAddress,
}

impl Plan {
    fn keep(keep: usize) -> Self {
        Self {
            keep,
            push: None,
            counted: false,
            next: NOWHERE,
        }
    }

    pub fn push(keep: usize, frame: Frame, counted: bool) -> Self {
        Self {
            push: Some(frame),
            counted,
            ..Self::keep(keep)
        }
    }

    /// Where trace has stopped once `step` is taken by this plan.
    pub fn stop(&self, step: &Step) -> Option<Stop> {
        step.stop.map(|stop| match stop.next {
            NOWHERE => Stop {
                next: self.next,
                ..stop
            },
            _ => stop,
        })
    }
}

pub struct Rules<'a> {
    pub functions: &'a Functions,
    /// The top of one stack, or all of it.
    pub frames: &'a [Frame],
}

impl Rules<'_> {
    /// `stop` is where trace last ended. `None` if the step is out of the ordinary, or the frames
    /// are too few to tell.
    pub fn plan(&self, action: Move, stop: Option<Stop>) -> Option<Plan> {
        let all = self.frames.len();
        let push = |frame| Some(Plan::push(all, frame, true));
        match action {
            Move::Stay => Some(Plan::keep(all)),
            Move::Call { callee, returns_to } => push(Frame::new(callee, Entry::Call, returns_to)),
            Move::Exception {
                handler,
                returns_to,
                is_fault,
            } => push(Frame::new(handler, Entry::Exception, returns_to).handling_fault(is_fault)),
            Move::Return(target) => self.return_to(target.filter(|target| !target.is_hidden)),
            Move::Jump { target, .. } if target.is_hidden => self.jump_out_of_sight(target),
            Move::Jump { target, indirect } => self.jump(target, indirect),
            Move::Switch(_) => None,
            Move::ExceptionReturn(target) => {
                let index = self.innermost_exception()?;
                let left_at = self.frames[index].returns_to;
                match target {
                    Some(to) if !to.is_hidden => self.resume(index, left_at, to, true),
                    Some(to) if !is_near(left_at, to.address) => None,
                    _ => Some(self.pop_to(index)),
                }
            }
            Move::Begin(target) => match stop? {
                Stop {
                    cause: Cause::Exception,
                    next,
                    ..
                } => self.resume(all, next, target, false),
                Stop {
                    cause: Cause::Exit, ..
                } if !target.is_entry => self.return_from_call(chain_base(self.frames)?, target),
                _ => None,
            },
        }
    }

    pub fn innermost_exception(&self) -> Option<usize> {
        let mut frames = self
            .frames
            .iter()
            .enumerate()
            .rev()
            .take(MAX_HANDLER_FRAMES);
        frames.find_map(|(index, frame)| (frame.entry == Entry::Exception).then_some(index))
    }

    /// Keeps `keep` frames. If the top one is not of the target's function, that goes on it.
    pub fn land(&self, keep: usize, target: Target) -> Option<Plan> {
        Some(match self.runs(self.frames[..keep].last()?, target) {
            true => Plan::keep(keep),
            false => {
                let counted = target.is_entry && !target.function.is_part();
                Plan::push(keep, Frame::tail(target.function), counted)
            }
        })
    }

    /// The target's function takes the top frame's place.
    pub fn replace_top(&self, target: Target, counted: bool, binding: bool) -> Option<Plan> {
        let (top, below) = self.frames.split_last()?;
        let frame = Frame {
            function: target.function,
            binding,
            ..*top
        };
        Some(Plan::push(below.len(), frame, counted))
    }

    fn runs(&self, frame: &Frame, target: Target) -> bool {
        self.functions.matches(frame.function, target.function)
    }

    /// Leaves the frame at `index` for a place that the trace does not give.
    fn pop_to(&self, index: usize) -> Plan {
        Plan {
            next: self.frames[index].returns_to,
            ..Plan::keep(index)
        }
    }

    /// Goes on at the instruction after the last that ran in the frame below `keep`.
    fn go_on(&self, keep: usize, target: Target) -> Option<Plan> {
        match target.is_boundary {
            true => self.land(keep, target),
            false => Some(Plan::keep(keep)),
        }
    }

    fn return_from_call(&self, base: usize, target: Target) -> Option<Plan> {
        let frame = &self.frames[base];
        let returns = frame.entry == Entry::Call && frame.returns_to == target.address;
        returns.then(|| self.go_on(base, target))?
    }

    fn return_to(&self, target: Option<Target>) -> Option<Plan> {
        let base = chain_base(self.frames)?;
        let frame = &self.frames[base];
        match (frame.entry, target) {
            (Entry::Call, Some(target)) => self.return_from_call(base, target),
            (Entry::Call | Entry::Signal, None) => Some(self.pop_to(base)),
            // The handler has called nothing, so this is a jump, as in the kernel's trampolines.
            (Entry::Exception, Some(target)) => self.jump(target, false),
            (Entry::Exception, None) => Some(Plan::keep(self.frames.len())),
            // Go's handler of preemption goes straight back.
            (Entry::Signal, Some(target)) if frame.returns_to == target.address => {
                self.go_on(base, target)
            }
            (Entry::Signal, Some(target)) if !target.follows_call => {
                let next = Frame::new(target.function, Entry::SignalReturn, frame.returns_to);
                Some(Plan::push(
                    base,
                    next.handling_fault(frame.handles_fault),
                    false,
                ))
            }
            _ => None,
        }
    }

    /// Whether the frame is the PLT's head, which goes on to the dynamic linker's resolver.
    fn is_plt_head(&self, frame: &Frame) -> bool {
        let function = frame.function;
        frame.binding && (function.is_plt() || self.functions.get(function).start.is_none())
    }

    fn jump_out_of_sight(&self, target: Target) -> Option<Plan> {
        let top = self.frames.last()?;
        match is_stub(top, true) {
            true => self.replace_top(target, true, self.is_plt_head(top)),
            false => Some(Plan::keep(self.frames.len())),
        }
    }

    fn jump(&self, target: Target, indirect: bool) -> Option<Plan> {
        let (all, base) = (self.frames.len(), chain_base(self.frames)?);
        let (chain, top) = (&self.frames[base..], &self.frames[all - 1]);
        if indirect && target.is_start {
            return None;
        }
        if indirect && !target.is_entry && chain[0].returns_to == target.address {
            return self.return_from_call(base, target);
        }
        let counted = target.is_entry && !target.function.is_part();
        if let Some(index) = chain.iter().rposition(|frame| self.runs(frame, target)) {
            let keep = Plan::keep(base + index + 1);
            return Some(Plan { counted, ..keep });
        }
        let is_related =
            |frame: &Frame| self.functions.are_related(frame.function, target.function);
        if target.function.is_part() && chain.iter().any(is_related) {
            return Some(Plan::push(all, Frame::tail(target.function), false));
        }
        // A PLT entry goes to its function or, the first time, by the PLT's head to the resolver.
        let to_head = top.function.is_plt() && (!target.is_entry || target.function.is_plt());
        if to_head || self.is_plt_head(top) {
            return self.replace_top(target, counted, true);
        }
        let most = if indirect {
            MAX_INDIRECT_TAIL_CALLS
        } else {
            MAX_TAIL_CALLS
        };
        match counted {
            true if is_stub(top, indirect) => self.replace_top(target, true, false),
            true => Some(Plan::push(
                all.min(base + most),
                Frame::tail(target.function),
                true,
            )),
            // An unwinder may land so.
            false if indirect => None,
            false => self.replace_top(target, false, false),
        }
    }

    /// An exception, which struck when `depth` frames were about to run `left_at`, ends at
    /// `target`. Only if its handler was `traced` is it sure that nothing else ran in between.
    fn resume(
        &self,
        depth: usize,
        left_at: CodeAddress,
        target: Target,
        traced: bool,
    ) -> Option<Plan> {
        if left_at == target.address {
            return self.go_on(depth, target);
        } else if is_near(left_at, target.address) && !target.is_entry {
            return self.land(depth, target);
        }
        let top = self.frames[..depth].last()?;
        if top.entry == Entry::SignalReturn {
            self.resume(depth - 1, top.returns_to, target, traced)
        } else if !traced || target.is_start || left_at == NOWHERE {
            None
        } else if target.is_entry && !target.function.is_kernel() {
            let handler = Frame::new(target.function, Entry::Signal, left_at);
            let is_fault = self.frames.get(depth).is_some_and(|it| it.handles_fault);
            Some(Plan::push(depth, handler.handling_fault(is_fault), true))
        } else {
            // The kernel mends a faulting access by going on elsewhere in the function.
            (top.function == target.function).then(|| Plan::keep(depth))
        }
    }
}

/// Whether the frame only passes a call on by this jump, so that the callee takes its place.
fn is_stub(frame: &Frame, indirect: bool) -> bool {
    // If the PLT is hidden, the resolver is a root.
    let is_resolver = indirect && frame.function.is_loader() && frame.entry.is_root();
    frame.function.is_plt() || frame.binding || is_resolver
}
