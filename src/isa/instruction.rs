//! What the decoders of all three instruction sets give.

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    A64,
    A32,
    T32,
}

impl Isa {
    pub fn name(self) -> &'static str {
        match self {
            Self::A64 => "A64",
            Self::A32 => "A32",
            Self::T32 => "T32",
        }
    }
}

/// The sorts of instruction that a trace unit may treat as a waypoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Never a waypoint.
    Plain,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    /// `RET`, or one of the A32 and T32 idioms for it, such as `BX LR` and `POP {PC}`.
    Return,
    ExceptionReturn,
    Isb,
    /// `DMB` and `DSB`.
    Barrier,
    /// `WFI`, `WFE` and their forms with a timeout.
    Wait,
    TransactionStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// A 32-bit T32 instruction has its first halfword on top.
    pub opcode: u32,
    pub size: u8,
    pub class: Class,
    /// By its own encoding; an IT block is the caller's to follow.
    pub conditional: bool,
    /// Where a `Jump` or `Call` goes, and the instruction set there.
    pub target: Option<(u64, Isa)>,
    /// How many of the next instructions an `IT` makes conditional.
    pub it_length: u8,
}

/// An instruction that raises an exception on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemCall {
    Svc,
    Hvc,
    Smc,
}

impl Instruction {
    #[inline]
    pub(super) fn new(opcode: u32, size: u8, class: Class) -> Self {
        Self {
            opcode,
            size,
            class,
            conditional: false,
            target: None,
            it_length: 0,
        }
    }

    /// As objdump shows it: `f9400020`, or for T32 `4770` and `f8d1 0004`.
    pub fn encoding(&self, isa: Isa) -> String {
        match (isa, self.size) {
            (Isa::T32, 2) => format!("{:04x}", self.opcode),
            (Isa::T32, _) => format!("{:04x} {:04x}", self.opcode >> 16, self.opcode & 0xffff),
            _ => format!("{:08x}", self.opcode),
        }
    }

    pub(super) fn to(self, base: u64, displacement: i64, isa: Isa) -> Self {
        Self {
            target: Some((base.wrapping_add_signed(displacement), isa)),
            ..self
        }
    }

    pub(super) fn conditional_if(self, conditional: bool) -> Self {
        Self {
            conditional,
            ..self
        }
    }
}
