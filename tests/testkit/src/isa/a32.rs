//! A32 instructions. The program counter reads 8 bytes ahead.

use super::{Instruction, offset};

pub const NOP: Instruction = Instruction::word(0xe320_f000);
pub const BX_LR: Instruction = Instruction::word(0xe12f_ff1e);
pub const BX_R1: Instruction = Instruction::word(0xe12f_ff11);
pub const BLX_R1: Instruction = Instruction::word(0xe12f_ff31);
pub const POP_PC: Instruction = Instruction::word(0xe8bd_8010);
pub const SVC: Instruction = Instruction::word(0xef00_0000);
pub const SMC: Instruction = Instruction::word(0xe160_0070);
pub const HVC: Instruction = Instruction::word(0xe140_0070);
pub const ERET: Instruction = Instruction::word(0xe160_006e);
pub const MOVS_PC_LR: Instruction = Instruction::word(0xe1b0_f00e);

fn imm24(at: u64, to: u64) -> u32 {
    offset(at + 8, to, 4, 24)
}

pub fn b(target: u64) -> Instruction {
    Instruction::word(0xea00_0000).to(target, imm24)
}

pub fn b_ne(target: u64) -> Instruction {
    Instruction::word(0x1a00_0000).to(target, imm24)
}

pub fn bl(target: u64) -> Instruction {
    Instruction::word(0xeb00_0000).to(target, imm24)
}

/// Calls T32 code.
pub fn blx(target: u64) -> Instruction {
    Instruction::word(0xfa00_0000).to(target, |at, to| {
        let halfwords = offset(at + 8, to, 2, 25);
        halfwords >> 1 | (halfwords & 1) << 24
    })
}
