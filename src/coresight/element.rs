//! What every protocol's packets come down to.
//!
//! A *position* counts one source's bytes from the start of its fragment, frames removed.

use super::runs::{EndKind, Runs};
use crate::gap::Loss;
use crate::isa::Isa;

/// Receives committed trace in order. `at` is the position of the packet that carried it.
pub trait Consumer {
    /// If not, the parser may skip timestamps and get the ticks of the rest wrong. The consumer must
    /// then have its own `runs`, since such runs cannot be replayed.
    const NEEDS_TIME: bool = true;

    /// The outcomes of the next `count` waypoints, at most 32, oldest in bit 0; 1 is taken.
    /// After a taken indirect branch comes its `address`, or else the return stack holds it.
    fn atoms(&mut self, outcomes: u32, count: u32, at: u64);

    /// The next instruction to run: after an indirect branch, an exception or `TraceOn`, or
    /// restated at a synchronisation point or by branch broadcast.
    fn address(&mut self, address: u64, isa: Isa, at: u64);

    fn element(&mut self, element: Element, at: u64);

    /// Many common packets at once, which it may have a faster way to take.
    fn runs(&mut self, runs: &Runs<'_>) {
        (0..runs.runs.len()).for_each(|index| self.replay(runs, index));
    }

    /// Takes one run packet by packet.
    fn replay(&mut self, runs: &Runs<'_>, index: usize) {
        let (run, mut next) = (&runs.runs[index], runs.before(index).next_at());
        let take_atoms = |this: &mut Self, offsets| {
            for (packet, at) in runs.atoms_at(offsets) {
                this.atoms(packet.outcomes as u32, packet.counts.atoms(), at);
            }
        };
        for timestamp in &runs.timestamps[runs.timestamps_in(index..index + 1)] {
            let packet = timestamp.offsets();
            take_atoms(self, next..packet.start);
            let at = runs.position + u64::from(packet.start);
            self.element(Element::Timestamp(runs.ticks(timestamp.low_ticks)), at);
            next = packet.end;
        }
        take_atoms(self, next..run.end_at);
        self.replay_end(runs, index);
    }

    /// Takes the packet that ends a run.
    fn replay_end(&mut self, runs: &Runs<'_>, index: usize) {
        let run = &runs.runs[index];
        let at = runs.end_position(run);
        match run.kind {
            EndKind::Open => {}
            EndKind::Address => {
                let (address, isa) = runs.target(run);
                self.address(address, isa, at);
            }
            EndKind::Cycles => self.element(Element::Cycles(run.value as u32), at),
        }
    }
}

/// Turns one source's bytes in one fragment into calls on a [`Consumer`].
pub trait Protocol {
    /// Takes `bytes`, which begin at position `at`, and says how many it used. The rest, part of
    /// one packet, come again with what follows them.
    fn feed(&mut self, bytes: &[u8], at: u64, consumer: &mut impl Consumer) -> usize;

    /// Ends the fragment, with `unused` bytes left at position `at`.
    fn finish(&mut self, unused: usize, at: u64, consumer: &mut impl Consumer);

    /// The position of the oldest bytes that `feed` has used and not yet told the consumer of.
    fn unreported_since(&self) -> Option<u64>;
}

/// A packet in words, for `dump`.
pub struct PacketLine {
    pub at: u64,
    pub len: usize,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// A periodic synchronisation point. The flow goes on, but the return stack is emptied.
    Sync,
    /// Tracing was off on purpose, and resumes at the next address.
    TraceOn,
    /// Trace is missing or unreadable; it resumes at the next address.
    Lost(Loss),
    /// Sent before the address that it goes with.
    Context(Context),
    /// The handler's address follows if it is traced.
    Exception {
        exception: Exception,
        /// Instructions ran up to this address, exclusive. `None`: none ran since the last atom.
        return_address: Option<u64>,
    },
    /// The branch of the last atom returned from an exception.
    ExceptionReturn,
    /// Instructions ran up to this address, inclusive, with no waypoint among them (PTM).
    RanThrough(u64),
    /// The waypoint at this address was taken, and none before it (ETE).
    SourceAddress(u64, Isa),
    /// `instructions` ran by a path that is not traced, and the next is at `next` (a Q element).
    Untraced {
        instructions: Option<u32>,
        next: (u64, Isa),
    },
    Timestamp(u64),
    Cycles(u32),
    Event(EventKind, Option<u64>),
}

/// A field is `None` if the packet does not carry it, and then keeps its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub el: Option<u8>,
    pub context_id: Option<u32>,
    pub vmid: Option<u32>,
    /// The core is in Secure, Realm or Root state. Only ETMv4 and ETE set this.
    pub is_secure: bool,
}

/// The `exception` column: one vocabulary for all protocols.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Exception {
    /// `Svc`, `Hvc` or `Smc`: ETMv4 leaves it to the opcode to say which.
    Call,
    Svc,
    Hvc,
    Smc,
    Irq,
    Fiq,
    DataFault,
    InstructionFault,
    Alignment,
    Trap,
    Undefined,
    SystemError,
    Reset,
    DebugHalt,
    InstructionDebug,
    DataDebug,
    /// Entry to Hyp mode, by `HVC` or a trap.
    Hyp,
    Jazelle,
    Other,
}

impl Exception {
    /// Whether an instruction caused it, other than by asking for a call.
    pub fn is_fault(self) -> bool {
        use Exception::*;
        let is_abort = matches!(self, DataFault | InstructionFault | Alignment);
        is_abort || matches!(self, Trap | Undefined | InstructionDebug | DataDebug | Hyp)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Svc => "svc",
            Self::Hvc => "hvc",
            Self::Smc => "smc",
            Self::Irq => "irq",
            Self::Fiq => "fiq",
            Self::DataFault => "data_fault",
            Self::InstructionFault => "instruction_fault",
            Self::Alignment => "alignment",
            Self::Trap => "trap",
            Self::Undefined => "undefined",
            Self::SystemError => "system_error",
            Self::Reset => "reset",
            Self::DebugHalt => "debug_halt",
            Self::InstructionDebug => "instruction_debug",
            Self::DataDebug => "data_debug",
            Self::Hyp => "hyp",
            Self::Jazelle => "jazelle",
            Self::Other => "other",
        }
    }
}

/// The `kind` column of `events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    TransactionStart,
    TransactionCommit,
    TransactionFail,
    Instrumentation,
    Event,
    /// No packet gives this: the code follower adds it to an exception.
    Fault,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::TransactionStart => "transaction_start",
            Self::TransactionCommit => "transaction_commit",
            Self::TransactionFail => "transaction_fail",
            Self::Instrumentation => "instrumentation",
            Self::Event => "event",
            Self::Fault => "fault",
        }
    }
}
