//! The unit of decoded flow: everything from one `branches` row to the next.

use std::hash::{Hash, Hasher};

use super::ids::{ModuleId, ModuleOffset};
use crate::coresight::{Config, Exception, Waypoints};
use crate::isa::{Class, Isa};

/// The `PERF_IP_FLAG_*` bits.
pub mod flags {
    pub const BRANCH: u16 = 0x1;
    pub const CALL: u16 = 0x2;
    pub const RETURN: u16 = 0x4;
    pub const CONDITIONAL: u16 = 0x8;
    pub const SYSCALL: u16 = 0x10;
    pub const ASYNC: u16 = 0x20;
    pub const INTERRUPT: u16 = 0x40;
    pub const TRACE_BEGIN: u16 = 0x100;
    pub const TRACE_END: u16 = 0x200;
}

/// Consecutive instructions, untaken branches among them, and how they ended.
///
/// A program has few distinct legs however long it runs, so a row is stored as a leg's number,
/// and addresses, symbols and counts are worked out once for each leg.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leg {
    pub module: ModuleId,
    /// Offsets in the module; `end` is exclusive.
    pub start: u64,
    pub end: u64,
    pub instructions: u32,
    /// 0 if there are no instructions.
    pub last_size: u8,
    pub isa: Isa,
    pub rules: Rules,
    pub kind: Kind,
    pub exception: Option<Exception>,
    pub flags: u16,
    pub opcode: Option<u32>,
    pub to: Option<ModuleOffset>,
}

/// The other fields nearly always follow from these.
impl Hash for Leg {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.module, self.start, self.end, self.flags, self.to).hash(state);
    }
}

impl Leg {
    /// The last instruction or, if none ran, the one that was about to.
    pub fn source(&self) -> ModuleOffset {
        ModuleOffset {
            module: self.module,
            offset: self.end - u64::from(self.last_size),
        }
    }

    /// The instruction after the last.
    pub fn next(&self) -> ModuleOffset {
        ModuleOffset {
            module: self.module,
            offset: self.end,
        }
    }

    pub fn ends_trace(&self) -> bool {
        self.flags & flags::TRACE_END != 0
    }
}

/// What makes one trace unit read the same code differently from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rules {
    pub waypoints: Waypoints,
    /// perf flags a branch in an IT block as conditional under ETMv4 alone.
    pub flags_follow_it: bool,
}

impl Rules {
    pub fn new(config: &Config) -> Self {
        Self {
            waypoints: config.waypoints(),
            flags_follow_it: config.is_etm4_or_ete(),
        }
    }

    /// Leaves ETMv3 aside, which has an atom for every instruction.
    #[inline]
    pub fn is_waypoint(self, class: Class) -> bool {
        self.waypoints.include(class)
    }
}

/// The `kind` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Jump,
    Conditional,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
    ExceptionReturn,
    Syscall,
    Interrupt,
    Exception,
    TraceBegin,
    TraceEnd,
    /// No row: the thread or the mapping changes between two instructions. The next row counts
    /// this leg's instructions too.
    Silent,
}

impl Kind {
    /// Those that a row can have.
    pub const OF_ROWS: [Self; 12] = [
        Self::Jump,
        Self::Conditional,
        Self::IndirectJump,
        Self::Call,
        Self::IndirectCall,
        Self::Return,
        Self::ExceptionReturn,
        Self::Syscall,
        Self::Interrupt,
        Self::Exception,
        Self::TraceBegin,
        Self::TraceEnd,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::OF_ROWS.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Jump => "jump",
            Self::Conditional => "conditional",
            Self::IndirectJump => "indirect_jump",
            Self::Call => "call",
            Self::IndirectCall => "indirect_call",
            Self::Return => "return",
            Self::ExceptionReturn => "exception_return",
            Self::Syscall => "syscall",
            Self::Interrupt => "interrupt",
            Self::Exception => "exception",
            Self::TraceBegin => "trace_begin",
            Self::TraceEnd => "trace_end",
            Self::Silent => "silent",
        }
    }

    /// `None` for an instruction that is no branch.
    pub fn of_branch(class: Class, conditional: bool) -> Option<Self> {
        Some(match class {
            Class::Jump if conditional => Self::Conditional,
            Class::Jump => Self::Jump,
            Class::Call => Self::Call,
            Class::IndirectJump => Self::IndirectJump,
            Class::IndirectCall => Self::IndirectCall,
            Class::Return => Self::Return,
            Class::ExceptionReturn => Self::ExceptionReturn,
            _ => return None,
        })
    }

    pub fn of_exception(exception: Exception) -> Self {
        match exception {
            Exception::Svc => Self::Syscall,
            Exception::Irq | Exception::Fiq | Exception::SystemError => Self::Interrupt,
            _ => Self::Exception,
        }
    }

    /// A taken branch instruction, as opposed to an exception or an edge of the trace.
    pub fn is_branch(self) -> bool {
        self <= Self::ExceptionReturn
    }

    pub fn is_direct_branch(self) -> bool {
        matches!(self, Self::Jump | Self::Conditional | Self::Call)
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall)
    }

    pub fn is_exception(self) -> bool {
        matches!(self, Self::Syscall | Self::Interrupt | Self::Exception)
    }
}

/// perf takes every indirect branch that does not link for a return.
pub fn branch_flags(class: Class, conditional: bool) -> u16 {
    use flags::*;
    match class {
        Class::Jump if conditional => BRANCH | CONDITIONAL,
        Class::Jump => BRANCH,
        Class::Call | Class::IndirectCall => BRANCH | CALL,
        Class::IndirectJump | Class::Return | Class::ExceptionReturn => BRANCH | RETURN,
        _ => 0,
    }
}

pub fn exception_flags(exception: Exception) -> u16 {
    use {Exception::*, flags::*};
    match exception {
        Svc => BRANCH | CALL | SYSCALL,
        Reset | DebugHalt | SystemError | InstructionDebug | DataDebug | Irq | Fiq => {
            BRANCH | CALL | ASYNC | INTERRUPT
        }
        _ => BRANCH | CALL | INTERRUPT,
    }
}
