//! A64.

use super::encoding::{bits, fits, sign_extend};
use super::instruction::{Class, Instruction, Isa, SystemCall};

#[inline]
fn is_branch_or_system(opcode: u32) -> bool {
    bits(opcode, 28, 26) == 0b101
}

#[inline(always)]
pub(super) fn decode(opcode: u32, address: u64) -> Instruction {
    if is_branch_or_system(opcode) {
        branch_or_system(opcode, address)
    } else {
        Instruction::new(opcode, 4, Class::Plain)
    }
}

#[inline(always)]
fn branch_or_system(opcode: u32, address: u64) -> Instruction {
    let direct = |class, high, low| {
        let words = sign_extend(bits(opcode, high, low), high - low + 1);
        Instruction::new(opcode, 4, class).to(address, words * 4, Isa::A64)
    };
    let conditional = |high| direct(Class::Jump, high, 5).conditional_if(true);
    match bits(opcode, 31, 24) {
        // B, BL
        0x14..=0x17 => direct(Class::Jump, 25, 0),
        0x94..=0x97 => direct(Class::Call, 25, 0),
        // B.cond, BC.cond, CBZ, CBNZ
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => conditional(23),
        // TBZ, TBNZ
        0x36 | 0x37 | 0xb6 | 0xb7 => conditional(18),
        _ if is_compare_and_branch(opcode) => conditional(13),
        0xd5 => Instruction::new(opcode, 4, system(opcode)),
        _ => Instruction::new(opcode, 4, indirect(opcode)),
    }
}

/// FEAT_CMPBR: two registers, two bytes or halfwords, or a register and an immediate.
fn is_compare_and_branch(opcode: u32) -> bool {
    fits!(
        opcode,
        "s1110100 ccc mmmmm 00 iiiiiiiii ttttt",
        "01110100 ccc mmmmm 1h iiiiiiiii ttttt",
        "s1110101 ccc kkkkkk 0 iiiiiiiii ttttt"
    )
}

fn indirect(opcode: u32) -> Class {
    match opcode {
        // BR and BLR; with a zero modifier (BRAAZ); with a register modifier (BRAA)
        _ if fits!(
            opcode,
            "1101011 000l 11111 000000 nnnnn 00000",
            "1101011 000l 11111 00001k nnnnn 11111",
            "1101011 100l 11111 00001k nnnnn mmmmm"
        ) =>
        {
            if bits(opcode, 21, 21) == 1 {
                Class::IndirectCall
            } else {
                Class::IndirectJump
            }
        }
        // RET; RETAA and RETAASPPCR; RETAASPPC, whose label is a modifier and not a target
        _ if fits!(
            opcode,
            "1101011 0010 11111 000000 nnnnn 00000",
            "1101011 0010 11111 00001k 11111 mmmmm",
            "0101010 100 k iiiiiiiiiiiiiiii 11111"
        ) =>
        {
            Class::Return
        }
        // ERET; ERETAA; TEXIT
        _ if fits!(
            opcode,
            "1101011 0100 11111 000000 11111 00000",
            "1101011 0100 11111 00001k 11111 11111",
            "1101011 0111 11111 00000x 11111 00000"
        ) =>
        {
            Class::ExceptionReturn
        }
        _ => Class::Plain,
    }
}

fn system(opcode: u32) -> Class {
    match opcode {
        _ if fits!(opcode, "1101010100 0 00 011 0011 oooo 110 11111") => Class::Isb,
        // DSB and DMB; DSB nXS
        _ if fits!(
            opcode,
            "1101010100 0 00 011 0011 oooo 10m 11111",
            "1101010100 0 00 011 0011 oo10 001 11111"
        ) =>
        {
            Class::Barrier
        }
        // WFE and WFI; WFET and WFIT
        _ if fits!(
            opcode,
            "1101010100 0 00 011 0010 0000 01i 11111",
            "1101010100 0 00 011 0001 0000 00i ttttt"
        ) =>
        {
            Class::Wait
        }
        _ if fits!(opcode, "1101010100 1 00 011 0011 0000 011 ttttt") => Class::TransactionStart,
        _ => Class::Plain,
    }
}

pub(super) fn system_call(opcode: u32) -> Option<SystemCall> {
    if !fits!(opcode, "11010100 000 iiiiiiiiiiiiiiii 000 ll") {
        return None;
    }
    match bits(opcode, 1, 0) {
        1 => Some(SystemCall::Svc),
        2 => Some(SystemCall::Hvc),
        3 => Some(SystemCall::Smc),
        _ => None,
    }
}
