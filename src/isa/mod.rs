//! What an A64, A32 or T32 instruction does to the flow of control, and how it is written.
//!
//! The encodings are those of the Arm Architecture Reference Manual for A-profile (Arm DDI 0487).

mod a32;
mod a64;
#[cfg(feature = "cli")]
mod disassemble;
mod encoding;
mod instruction;
mod t32;
#[cfg(test)]
mod tests;

#[cfg(feature = "cli")]
pub use disassemble::disassemble;
pub use instruction::{Class, Instruction, Isa, SystemCall};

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

pub fn system_call(isa: Isa, opcode: u32) -> Option<SystemCall> {
    match isa {
        Isa::A64 => a64::system_call(opcode),
        Isa::A32 => a32::system_call(opcode),
        Isa::T32 => t32::system_call(opcode),
    }
}
