//! How a move changes a stack.
//!
//! Every search takes the innermost frame that fits. So the top of a stack gives the same answer
//! as the whole, or else none, and the result does not depend on where the trace is cut.

use super::function::{FunctionId, Functions};
use super::step::{Move, NOWHERE, ReturnAddress, Target};

/// Interpreters go from handler to handler by tail calls; keeping them all would make a new
/// calling context for almost every one.
const MAX_TAIL_CALLS: usize = 3;
/// Bounds the search for the frame that `longjmp` or an unwinder lands in.
const MAX_UNWOUND: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Root,
    Call,
    /// It returns with the frame below. A frame and the tail frames on it make a *chain*.
    Tail,
    Exception,
    /// Entered from code that is not traced: a signal handler, or a missing library's callback.
    Signal,
}

impl Entry {
    pub const ALL: [Self; 5] = [
        Self::Root,
        Self::Call,
        Self::Tail,
        Self::Exception,
        Self::Signal,
    ];
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub function: FunctionId,
    pub entry: Entry,
    pub returns_to: ReturnAddress,
    /// It stands in for a function that the dynamic linker is still looking up.
    pub binding: bool,
    /// Its calling context.
    pub node: u32,
}

/// Keep that many frames, then perhaps push one.
#[derive(Clone, Copy)]
pub struct Plan {
    pub keep: usize,
    pub push: Option<Push>,
    /// The top frame that is kept is entered again, by a tail call.
    pub reentered: bool,
}

#[derive(Clone, Copy)]
pub struct Push {
    pub function: FunctionId,
    pub entry: Entry,
    pub returns_to: ReturnAddress,
    /// The trace shows it being entered at its start.
    pub counted: bool,
    pub binding: bool,
}

impl Push {
    pub fn frame(self, node: u32) -> Frame {
        let Self {
            function,
            entry,
            returns_to,
            binding,
            ..
        } = self;
        Frame {
            function,
            entry,
            returns_to,
            binding,
            node,
        }
    }
}

pub struct Rules<'a> {
    pub functions: &'a Functions,
    pub frames: &'a [Frame],
    /// Unknown frames lie below these.
    pub partial: bool,
}

fn keep(keep: usize) -> Option<Plan> {
    Some(Plan {
        keep,
        push: None,
        reentered: false,
    })
}

fn push(
    keep: usize,
    function: FunctionId,
    entry: Entry,
    returns_to: ReturnAddress,
    counted: bool,
) -> Option<Plan> {
    Some(Plan {
        keep,
        push: Some(Push {
            function,
            entry,
            returns_to,
            counted,
            binding: false,
        }),
        reentered: false,
    })
}

impl Rules<'_> {
    /// `resumes_at` is where trace last ended. `None` if the unknown frames decide.
    pub fn plan(&self, action: Move, resumes_at: Option<ReturnAddress>) -> Option<Plan> {
        let all = self.frames.len();
        match action {
            Move::Stay => keep(all),
            Move::Call { callee, returns_to } => push(all, callee, Entry::Call, returns_to, true),
            Move::Exception {
                handler,
                returns_to,
            } => push(all, handler, Entry::Exception, returns_to, true),
            Move::Return(Some(target)) => self.return_to(target),
            Move::Return(None) => {
                let base = self.chain_base()?;
                keep(if self.frames[base].entry == Entry::Root {
                    all
                } else {
                    base
                })
            }
            Move::Jump { target, indirect } => self.jump(target, indirect),
            Move::ExceptionReturn(target) => self.return_from_exception(target),
            Move::Begin(target) if resumes_at == Some(target.token) => keep(all),
            Move::Begin(target) => self.arrive(all, target, resumes_at.unwrap_or(NOWHERE)),
        }
    }

    fn chain_base(&self) -> Option<usize> {
        self.frames
            .iter()
            .rposition(|frame| frame.entry != Entry::Tail)
    }

    fn runs(&self, frame: &Frame, target: Target) -> bool {
        self.functions.matches(frame.function, target.function)
    }

    /// Starts afresh, with no caller known unless a program starts here.
    fn restart(&self, target: Target) -> Option<Plan> {
        push(0, target.function, Entry::Root, NOWHERE, target.is_start).filter(|_| !self.partial)
    }

    /// Among the `depth` lowest frames, the one that returns to the target or, below `callers`,
    /// that it lies in.
    fn unwind(&self, depth: usize, callers: usize, target: Target) -> Option<Plan> {
        let mut frames = self.frames[..depth]
            .iter()
            .enumerate()
            .rev()
            .take(MAX_UNWOUND);
        frames.find_map(|(index, frame)| {
            if index < callers && self.runs(frame, target) {
                keep(index + 1)
            } else {
                keep(index)
                    .filter(|_| frame.entry != Entry::Tail && frame.returns_to == target.token)
            }
        })
    }

    fn replace_top(&self, target: Target, counted: bool) -> Option<Plan> {
        let (top, below) = self.frames.split_last()?;
        push(
            below.len(),
            target.function,
            top.entry,
            top.returns_to,
            counted,
        )
    }

    fn return_to(&self, target: Target) -> Option<Plan> {
        let (all, base) = (self.frames.len(), self.chain_base()?);
        let frame = &self.frames[base];
        if frame.entry == Entry::Signal
            && !self.runs(self.frames.get(base.checked_sub(1)?)?, target)
        {
            // A signal handler returns to the code that calls `sigreturn`.
            return push(
                base,
                target.function,
                Entry::Signal,
                frame.returns_to,
                false,
            );
        }
        self.unwind(all, base, target)
            .or_else(|| match self.runs(&self.frames[all - 1], target) {
                true => keep(all).filter(|_| !self.partial),
                false => self.restart(target),
            })
    }

    fn jump(&self, target: Target, indirect: bool) -> Option<Plan> {
        if target.is_start {
            return self.restart(target);
        }
        let (all, base) = (self.frames.len(), self.chain_base()?);
        if indirect && self.frames[base].returns_to == target.token {
            return keep(base);
        }
        if let Some(index) = (base..all).rfind(|&index| self.runs(&self.frames[index], target)) {
            return keep(index + 1).map(|plan| Plan {
                reentered: target.is_entry,
                ..plan
            });
        }
        let top = &self.frames[all - 1];
        // A PLT entry goes to its function or, the first time, by the PLT's head to the resolver.
        let to_head = top.function.is_plt() && (!target.is_entry || target.function.is_plt());
        let to_resolver = top.binding
            && (top.function.is_plt() || self.functions.get(top.function).start.is_none());
        if to_head || to_resolver {
            let mut plan = self.replace_top(target, target.is_entry)?;
            plan.push.iter_mut().for_each(|push| push.binding = true);
            return Some(plan);
        }
        if target.is_entry {
            return match top.function.is_plt() || top.binding || all - base > MAX_TAIL_CALLS {
                true => self.replace_top(target, true),
                false => push(all, target.function, Entry::Tail, NOWHERE, true),
            };
        }
        match self.unwind(all, base, target).filter(|_| indirect) {
            None if indirect && self.partial => None,
            None => self.replace_top(target, false),
            unwound => unwound,
        }
    }

    fn return_from_exception(&self, target: Option<Target>) -> Option<Plan> {
        let innermost = self
            .frames
            .iter()
            .rev()
            .take(MAX_UNWOUND)
            .position(|frame| frame.entry == Entry::Exception);
        match (
            innermost.map(|from_top| self.frames.len() - 1 - from_top),
            target,
        ) {
            (None, _) if self.partial => None,
            (None, None) => keep(0),
            (None, Some(target)) => self.restart(target),
            (Some(index), Some(target)) if self.frames[index].returns_to != target.token => {
                self.arrive(index, target, self.frames[index].returns_to)
            }
            (Some(index), _) => keep(index),
        }
    }

    /// The thread turns up at `target`, having last been seen about to run `left_at`.
    fn arrive(&self, depth: usize, target: Target, left_at: ReturnAddress) -> Option<Plan> {
        let Some(top) = self.frames[..depth].last().filter(|_| !target.is_start) else {
            return self.restart(target);
        };
        let called_unknown =
            self.functions.get(top.function).binary.is_none() && left_at == NOWHERE;
        if target.is_entry && called_unknown {
            return push(depth - 1, target.function, top.entry, top.returns_to, true);
        }
        if top.entry == Entry::Signal && top.returns_to == target.token {
            return keep(depth - 1);
        }
        if target.is_entry && !self.runs(top, target) {
            return push(depth, target.function, Entry::Signal, left_at, true);
        }
        self.unwind(depth, depth, target)
            .or_else(|| self.restart(target))
    }
}
