//! A frame of a call stack, and the place at which trace stopped.

use super::function::FunctionId;
use crate::flow::Kind;

/// Names an instruction by its binary and its address there, so it survives a change of mappings.
pub type CodeAddress = u64;

/// The address of no instruction.
pub const NOWHERE: CodeAddress = 0;

/// Whether an exception that is to return to `expected` may have returned to `address`. The kernel
/// goes back an instruction to restart a system call, and on by one after emulating it.
pub fn is_near(expected: CodeAddress, address: CodeAddress) -> bool {
    expected != NOWHERE && expected.abs_diff(address) <= 4
}

/// How a frame came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A root at which the thread or its program began.
    Start,
    /// A root at which the thread switched to a new stack.
    Coroutine,
    /// A root whose callers are unknown.
    Root,
    /// Such a root, which seems to be called by code outside an address filter.
    Callback,
    Call,
    /// It returns with the frame below. A frame and the tail frames on it make a *chain*.
    Tail,
    Exception,
    Signal,
    /// The code that a signal handler returns to, which calls `sigreturn`.
    SignalReturn,
}

impl Entry {
    pub const ALL: [Self; 9] = [
        Self::Start,
        Self::Coroutine,
        Self::Root,
        Self::Callback,
        Self::Call,
        Self::Tail,
        Self::Exception,
        Self::Signal,
        Self::SignalReturn,
    ];

    pub fn is_root(self) -> bool {
        matches!(
            self,
            Self::Start | Self::Coroutine | Self::Root | Self::Callback
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: FunctionId,
    pub entry: Entry,
    /// Where the frame below goes on.
    pub returns_to: CodeAddress,
    /// It stands in for a function that the dynamic linker is still looking up.
    pub binding: bool,
    /// It is an exception's or a signal's, and a fault in the frame below led to it.
    pub handles_fault: bool,
}

impl Frame {
    pub fn new(function: FunctionId, entry: Entry, returns_to: CodeAddress) -> Self {
        Self {
            function,
            entry,
            returns_to,
            binding: false,
            handles_fault: false,
        }
    }

    pub fn handling_fault(self, handles_fault: bool) -> Self {
        Self {
            handles_fault,
            ..self
        }
    }

    /// Its `entry` and its flags, as one number.
    pub fn bits(&self) -> u8 {
        (self.entry as u8) << 2 | u8::from(self.handles_fault) << 1 | u8::from(self.binding)
    }

    pub fn from_bits(function: FunctionId, bits: u8, returns_to: CodeAddress) -> Self {
        Self {
            function,
            entry: Entry::ALL[usize::from(bits >> 2)],
            returns_to,
            binding: bits & 1 != 0,
            handles_fault: bits & 2 != 0,
        }
    }

    pub fn tail(function: FunctionId) -> Self {
        Self::new(function, Entry::Tail, NOWHERE)
    }
}

/// The index of the first frame of the top chain.
pub fn chain_base(frames: &[Frame]) -> Option<usize> {
    frames.iter().rposition(|frame| frame.entry != Entry::Tail)
}

/// Where and how a thread's trace stopped.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// The instruction that was to run next.
    pub next: CodeAddress,
    pub cause: Cause,
    /// That instruction faulted.
    pub is_fault: bool,
}

impl Stop {
    pub fn new(next: CodeAddress, cause: Cause) -> Self {
        Self {
            next,
            cause,
            is_fault: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// An exception, whose handler is not traced.
    Exception,
    /// A branch to another function, which may be one that is not traced.
    Exit,
    Other,
}

impl Cause {
    pub const ALL: [Self; 3] = [Self::Exception, Self::Exit, Self::Other];

    /// Of a leg that ends the trace. A branch `is_hidden` if there is no code at its target, and
    /// `stays` if that lies in the same function.
    pub fn of(kind: Kind, has_target: bool, is_hidden: bool, stays: bool) -> Self {
        match kind {
            kind if kind.is_exception() => Self::Exception,
            Kind::ExceptionReturn if !has_target => Self::Exception,
            Kind::Call | Kind::IndirectCall => Self::Exit,
            _ if is_hidden && has_target => Self::Exit,
            Kind::Jump | Kind::Conditional | Kind::IndirectJump if !stays => Self::Exit,
            _ => Self::Other,
        }
    }
}
