//! A copy of the trace unit's return stack. With it on, an indirect branch to the address on top
//! has no address packet.

use crate::address::RuntimeAddress;
use crate::isa::Isa;

/// Twice what any trace unit keeps. The unit's stack is then always the top of this one.
const MAX_DEPTH: usize = 32;
/// More than that, so that the slot above the top is always free.
const SLOTS: usize = 2 * MAX_DEPTH;

/// A ring, whose oldest entries fall out.
#[derive(Clone)]
pub struct ReturnStack {
    addresses: [RuntimeAddress; SLOTS],
    isas: [Isa; SLOTS],
    /// The slot above the top, if taken modulo `SLOTS`.
    next: usize,
    depth: usize,
}

impl Default for ReturnStack {
    fn default() -> Self {
        Self {
            addresses: [RuntimeAddress(0); SLOTS],
            isas: [Isa::A64; SLOTS],
            next: 0,
            depth: 0,
        }
    }
}

impl PartialEq for ReturnStack {
    fn eq(&self, other: &Self) -> bool {
        self.depth == other.depth && (0..self.depth).all(|n| self.nth(n) == other.nth(n))
    }
}

impl ReturnStack {
    pub fn push(&mut self, address: RuntimeAddress, isa: Isa) {
        self.push_if(true, address, isa);
    }

    /// Calls are hard to predict, so the store is made either way.
    #[inline(always)]
    pub fn push_if(&mut self, is_call: bool, address: RuntimeAddress, isa: Isa) {
        (
            self.addresses[self.next % SLOTS],
            self.isas[self.next % SLOTS],
        ) = (address, isa);
        self.next = self.next.wrapping_add(is_call.into());
        self.depth = (self.depth + usize::from(is_call)).min(MAX_DEPTH);
    }

    /// The target of a branch that had no address packet. The unit compares a call's target before
    /// it pushes the call's own entry, whereas this stack has that entry already.
    #[inline(always)]
    pub fn pop(&mut self, is_call: bool) -> Option<(RuntimeAddress, Isa)> {
        let popped = 1 + usize::from(is_call);
        let (top, target) = (self.nth(0), self.nth(popped - 1));
        self.depth = self.depth.checked_sub(popped)?;
        self.next = self.next.wrapping_sub(popped);
        if is_call {
            self.push(top.0, top.1);
        }
        Some(target)
    }

    /// The newest entries that the two have in common.
    pub fn common(mut self, other: Self) -> Self {
        let both = 0..self.depth.min(other.depth);
        self.depth = both.take_while(|&n| self.nth(n) == other.nth(n)).count();
        self
    }

    pub fn clear(&mut self) {
        self.depth = 0;
    }

    /// Counts from the top.
    #[inline(always)]
    fn nth(&self, n: usize) -> (RuntimeAddress, Isa) {
        let slot = self.next.wrapping_sub(1 + n) % SLOTS;
        (self.addresses[slot], self.isas[slot])
    }
}
