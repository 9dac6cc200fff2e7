//! The calling context that a frame's code runs in.

use super::paths::{ContextId, Paths};
use super::program::{Location, Program};
use crate::synth::stacks::{Entry, Frame};

/// `None` for a frame that the compiler does not know, at which contexts are cut.
pub type Scope = Option<ContextId>;

pub fn scope(below: Scope, frame: &Frame, program: &Program, paths: &Paths) -> Scope {
    let context = || match (frame.entry, below) {
        (Entry::Call, Some(caller)) => {
            paths.callee(caller, Location::chosen_address(frame.returns_to))
        }
        (Entry::Tail, Some(context)) if frame.function.is_part() => context,
        // An interrupt or a signal is no call that a compiler could inline. A tail call has no
        // return address to name it by, and the frame before it never called this function.
        _ => ContextId::EMPTY,
    };
    program.is_compiled(frame.function).then(context)
}
