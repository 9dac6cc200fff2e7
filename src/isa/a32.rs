//! A32.

use super::encoding::{LR, PC, SP, bits, fits, sign_extend};
use super::instruction::{Class, Instruction, Isa, SystemCall};

const ALWAYS: u32 = 0b1110;
/// In place of a condition, this selects a separate set of instructions.
const UNCONDITIONAL_SPACE: u32 = 0b1111;

pub(super) fn decode(opcode: u32, address: u64) -> Instruction {
    let condition = bits(opcode, 31, 28);
    let of = |class| Instruction::new(opcode, 4, class).conditional_if(condition < ALWAYS);
    if !fits!(opcode, "cccc 101l iiiiiiiiiiiiiiiiiiiiiiii") {
        return of(match condition {
            UNCONDITIONAL_SPACE => unconditional(opcode),
            _ => with_condition(opcode),
        });
    }
    // The PC reads two instructions ahead.
    let displacement = 8 + 4 * sign_extend(bits(opcode, 23, 0), 24);
    match (condition, bits(opcode, 24, 24)) {
        // BLX
        (UNCONDITIONAL_SPACE, halfword) => {
            of(Class::Call).to(address, displacement + 2 * i64::from(halfword), Isa::T32)
        }
        (_, 0) => of(Class::Jump).to(address, displacement, Isa::A32),
        _ => of(Class::Call).to(address, displacement, Isa::A32),
    }
}

fn unconditional(opcode: u32) -> Class {
    match opcode {
        // RFE
        _ if fits!(opcode, "1111 100pu0w1 nnnn xxxxxxxxxxxxxxxx") => Class::ExceptionReturn,
        _ if fits!(opcode, "1111 01010111 xxxxxxxxxxxx 0110 oooo") => Class::Isb,
        _ if fits!(opcode, "1111 01010111 xxxxxxxxxxxx 010m oooo") => Class::Barrier,
        _ => Class::Plain,
    }
}

fn with_condition(opcode: u32) -> Class {
    match bits(opcode, 27, 25) {
        0b000 | 0b001 => data_processing_or_miscellaneous(opcode),
        0b010 | 0b011 => load(opcode),
        0b100 => load_multiple(opcode),
        _ => cp15_barrier(opcode),
    }
}

fn data_processing_or_miscellaneous(opcode: u32) -> Class {
    match opcode {
        // BX LR; MOV PC, LR
        _ if fits!(
            opcode,
            "cccc 00010010 xxxxxxxxxxxx 0001 1110",
            "cccc 00011010 xxxx 1111 00000000 1110"
        ) =>
        {
            Class::Return
        }
        _ if fits!(opcode, "cccc 00010010 xxxxxxxxxxxx 0011 mmmm") => Class::IndirectCall,
        // BX; BXJ
        _ if fits!(
            opcode,
            "cccc 00010010 xxxxxxxxxxxx 0001 mmmm",
            "cccc 00010010 xxxxxxxxxxxx 0010 mmmm"
        ) =>
        {
            Class::IndirectJump
        }
        // ERET
        _ if fits!(opcode, "cccc 00010110 xxxxxxxxxxxx 0110 xxxx") => Class::ExceptionReturn,
        _ if fits!(opcode, "cccc 00110010 0000 1111 0000 0000001i") => Class::Wait,
        // Comparisons, MSR, hints, multiplications and the extra loads and stores may have ones
        // where the destination would be.
        _ if fits!(
            opcode,
            "cccc 00x10xxx xxxxxxxxxxxx xxxx xxxx",
            "cccc 000xxxxx xxxxxxxxxxxx 1xx1 xxxx"
        ) =>
        {
            Class::Plain
        }
        _ if bits(opcode, 15, 12) != PC => Class::Plain,
        // Setting the flags while writing the PC restores the saved status: SUBS PC, LR.
        _ if bits(opcode, 20, 20) == 1 => Class::ExceptionReturn,
        _ => Class::IndirectJump,
    }
}

fn load(opcode: u32) -> Class {
    match opcode {
        // LDR PC, [SP], #n
        _ if fits!(opcode, "cccc 010 01001 1101 1111 iiiiiiiiiiii") => Class::Return,
        _ if fits!(
            opcode,
            "cccc 010 pu0w1 nnnn 1111 iiiiiiiiiiii",
            "cccc 011 pu0w1 nnnn 1111 iiiiitt 0 mmmm"
        ) =>
        {
            Class::IndirectJump
        }
        _ => Class::Plain,
    }
}

fn load_multiple(opcode: u32) -> Class {
    let loads = |register| bits(opcode, 20, 20) == 1 && bits(opcode, register, register) == 1;
    let restores_status = bits(opcode, 22, 22) == 1;
    let pops = fits!(opcode, "cccc 100 01011 1101 rrrrrrrrrrrrrrrr");
    // An APCS frame ends with LDM SP, {..., FP, SP, PC} or LDMDB FP, {..., FP, SP, PC}.
    const FP: u32 = 11;
    let unwinds_frame = matches!(bits(opcode, 19, 16), SP | FP) && loads(FP) && loads(SP);
    match loads(PC) {
        false => Class::Plain,
        true if restores_status => Class::ExceptionReturn,
        // With LR loaded too, the PC is not where this function was called from.
        true if (pops || unwinds_frame) && !loads(LR) => Class::Return,
        true => Class::IndirectJump,
    }
}

/// The barriers of Armv6, which are writes to CP15. T32 encodes them in the same way.
pub(super) fn cp15_barrier(opcode: u32) -> Class {
    match opcode {
        _ if fits!(opcode, "cccc 1110 0000 0111 tttt 1111 100 1 0101") => Class::Isb,
        _ if fits!(opcode, "cccc 1110 0000 0111 tttt 1111 10m 1 1010") => Class::Barrier,
        _ => Class::Plain,
    }
}

pub(super) fn system_call(opcode: u32) -> Option<SystemCall> {
    match opcode {
        _ if bits(opcode, 31, 28) == UNCONDITIONAL_SPACE => None,
        _ if fits!(opcode, "cccc 1111 iiiiiiiiiiiiiiiiiiiiiiii") => Some(SystemCall::Svc),
        _ if fits!(opcode, "cccc 00010100 iiiiiiiiiiii 0111 iiii") => Some(SystemCall::Hvc),
        _ if fits!(opcode, "cccc 00010110 xxxxxxxxxxxx 0111 iiii") => Some(SystemCall::Smc),
        _ => None,
    }
}
