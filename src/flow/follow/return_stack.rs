//! A copy of the trace unit's return stack. With it on, an indirect branch to the address on top
//! has no address packet.

use std::collections::VecDeque;

use crate::address::RuntimeAddress;
use crate::isa::Isa;

/// Twice what any trace unit keeps. The unit's stack is then always the top of this one.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Default, PartialEq)]
pub struct ReturnStack(VecDeque<(RuntimeAddress, Isa)>);

impl ReturnStack {
    pub fn push(&mut self, address: RuntimeAddress, isa: Isa) {
        if self.0.len() == MAX_DEPTH {
            self.0.pop_front();
        }
        self.0.push_back((address, isa));
    }

    /// The target of a branch that had no address packet. The unit compares a call's target before
    /// it pushes the call's own entry, whereas this stack has that entry already.
    pub fn pop(&mut self, is_call: bool) -> Option<(RuntimeAddress, Isa)> {
        let index = self.0.len().checked_sub(1 + usize::from(is_call))?;
        self.0.remove(index)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
