//! A64 instructions.

use super::{Instruction, offset};

pub const NOP: Instruction = Instruction::word(0xd503_201f);
pub const RET: Instruction = Instruction::word(0xd65f_03c0);
pub const BR_X1: Instruction = Instruction::word(0xd61f_0020);
pub const BLR_X1: Instruction = Instruction::word(0xd63f_0020);
pub const SVC: Instruction = Instruction::word(0xd400_0001);
pub const HVC: Instruction = Instruction::word(0xd400_0002);
pub const SMC: Instruction = Instruction::word(0xd400_0003);
pub const ERET: Instruction = Instruction::word(0xd69f_03e0);
pub const ISB: Instruction = Instruction::word(0xd503_3fdf);
pub const WFI: Instruction = Instruction::word(0xd503_207f);
pub const WFE: Instruction = Instruction::word(0xd503_205f);
pub const RETAA: Instruction = Instruction::word(0xd65f_0bff);
pub const ERETAA: Instruction = Instruction::word(0xd69f_0bff);
pub const BRAA_X1_X2: Instruction = Instruction::word(0xd71f_0822);
pub const BLRAA_X1_X2: Instruction = Instruction::word(0xd73f_0822);
pub const TSTART: Instruction = Instruction::word(0xd523_3060);
pub const TCOMMIT: Instruction = Instruction::word(0xd503_307f);

pub fn b(target: u64) -> Instruction {
    Instruction::word(0x1400_0000).to(target, |at, to| offset(at, to, 4, 26))
}

pub fn bl(target: u64) -> Instruction {
    Instruction::word(0x9400_0000).to(target, |at, to| offset(at, to, 4, 26))
}

pub fn b_ne(target: u64) -> Instruction {
    Instruction::word(0x5400_0001).to(target, |at, to| offset(at, to, 4, 19) << 5)
}

pub fn cbz(target: u64) -> Instruction {
    Instruction::word(0xb400_0000).to(target, |at, to| offset(at, to, 4, 19) << 5)
}

pub fn tbz(target: u64) -> Instruction {
    Instruction::word(0x3600_0000).to(target, |at, to| offset(at, to, 4, 14) << 5)
}

/// `CBEQ X0, X1`, of FEAT_CMPBR.
pub fn cbeq(target: u64) -> Instruction {
    Instruction::word(0xf4c1_0000).to(target, |at, to| offset(at, to, 4, 9) << 5)
}
