//! T32 instructions. The program counter reads 4 bytes ahead; `_W` and `_w` mark 32-bit forms.

use super::{Instruction, Layout, offset};

pub const NOP: Instruction = narrow(0xbf00);
pub const NOP_W: Instruction = wide(0xf3af_8000);
pub const IT_NE: Instruction = narrow(0xbf18);
pub const BX_LR: Instruction = narrow(0x4770);
pub const BX_R1: Instruction = narrow(0x4708);
pub const BLX_R1: Instruction = narrow(0x4788);
pub const POP_PC: Instruction = narrow(0xbd10);
pub const SVC: Instruction = narrow(0xdf00);

const fn narrow(bits: u32) -> Instruction {
    Instruction::new(bits, Layout::Halfword)
}

const fn wide(bits: u32) -> Instruction {
    Instruction::new(bits, Layout::TwoHalfwords)
}

/// The `S:J1:J2:imm10:imm11` field of `B.W`, `BL` and `BLX`.
fn long_offset(pc: u64, to: u64) -> u32 {
    let halfwords = offset(pc, to, 2, 24);
    let sign = halfwords >> 23;
    let j1 = !(halfwords >> 22 ^ sign) & 1;
    let j2 = !(halfwords >> 21 ^ sign) & 1;
    sign << 26 | (halfwords >> 11 & 0x3ff) << 16 | j1 << 13 | j2 << 11 | halfwords & 0x7ff
}

pub fn b(target: u64) -> Instruction {
    narrow(0xe000).to(target, |at, to| offset(at + 4, to, 2, 11))
}

pub fn b_ne(target: u64) -> Instruction {
    narrow(0xd100).to(target, |at, to| offset(at + 4, to, 2, 8))
}

pub fn b_w(target: u64) -> Instruction {
    wide(0xf000_9000).to(target, |at, to| long_offset(at + 4, to))
}

pub fn bl(target: u64) -> Instruction {
    wide(0xf000_d000).to(target, |at, to| long_offset(at + 4, to))
}

/// Calls A32 code.
pub fn blx(target: u64) -> Instruction {
    wide(0xf000_c000).to(target, |at, to| long_offset((at + 4) & !3, to))
}
