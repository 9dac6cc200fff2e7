//! What an A64, A32 or T32 instruction does to the flow of control.

mod a32;
mod a64;
mod t32;
#[cfg(test)]
mod tests;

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

/// Decodes the instruction at the start of `code`, or gives `None` if `code` is too short.
/// Targets are `address` plus a displacement, wrapping at 64 bits.
#[inline(always)]
pub fn decode(isa: Isa, code: &[u8], address: u64) -> Option<Instruction> {
    let word = || code.first_chunk().copied().map(u32::from_le_bytes);
    match isa {
        Isa::A64 => Some(a64::decode(word()?, address)),
        Isa::A32 => Some(a32::decode(word()?, address)),
        Isa::T32 => t32::decode(code, address),
    }
}

/// How many instructions at the start of `code` are surely no waypoints.
#[inline]
pub fn plain_a64_instructions(code: &[u8]) -> usize {
    let words = code.as_chunks().0.iter();
    words
        .take_while(|&&word| !a64::is_branch_or_system(u32::from_le_bytes(word)))
        .count()
}

pub fn system_call(isa: Isa, opcode: u32) -> Option<SystemCall> {
    match isa {
        Isa::A64 => a64::system_call(opcode),
        Isa::A32 => a32::system_call(opcode),
        Isa::T32 => t32::system_call(opcode),
    }
}

impl Instruction {
    #[inline]
    fn new(opcode: u32, size: u8, class: Class) -> Self {
        Self {
            opcode,
            size,
            class,
            conditional: false,
            target: None,
            it_length: 0,
        }
    }

    fn to(self, base: u64, displacement: i64, isa: Isa) -> Self {
        Self {
            target: Some((base.wrapping_add_signed(displacement), isa)),
            ..self
        }
    }

    fn conditional_if(self, conditional: bool) -> Self {
        Self {
            conditional,
            ..self
        }
    }
}

const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;

/// Bits `high` down to `low`, as Arm's encoding diagrams number them.
#[inline]
fn bits(opcode: u32, high: u32, low: u32) -> u32 {
    (opcode >> low) & (u32::MAX >> (31 - high + low))
}

fn sign_extend(value: u32, width: u32) -> i64 {
    i64::from(value) << (64 - width) >> (64 - width)
}

/// An encoding diagram: `0` and `1` are fixed bits, any letter is a free one, spaces are ignored.
struct Encoding {
    mask: u32,
    value: u32,
}

impl Encoding {
    const fn new(diagram: &str) -> Self {
        let (mut mask, mut value, mut width) = (0, 0, 0);
        let mut rest = diagram.as_bytes();
        while let [symbol, tail @ ..] = rest {
            if *symbol != b' ' {
                mask = (mask << 1) | symbol.is_ascii_digit() as u32;
                value = (value << 1) | (*symbol == b'1') as u32;
                width += 1;
            }
            rest = tail;
        }
        assert!(width == 16 || width == 32);
        // A 16-bit diagram must not match the second half of a 32-bit instruction.
        Self {
            mask: if width == 16 {
                mask | 0xffff_0000
            } else {
                mask
            },
            value,
        }
    }

    #[inline]
    fn matches(&self, opcode: u32) -> bool {
        opcode & self.mask == self.value
    }
}

/// Whether an opcode fits one of the diagrams, which become masks at compile time.
macro_rules! fits {
    ($opcode:expr, $($diagram:literal),+) => {
        $(const { $crate::isa::Encoding::new($diagram) }.matches($opcode))||+
    };
}
use fits;
