//! T32, whose instructions are one or two halfwords.

use super::a32;
use super::encoding::{bits, fits, sign_extend};
use super::instruction::{Class, Instruction, Isa, SystemCall};

/// The PC reads this far ahead of the instruction, whatever its size.
const PC_AHEAD: i64 = 4;
/// This condition and the next encode other instructions instead of a conditional branch.
const ALWAYS: u32 = 0b1110;

pub(super) fn decode(code: &[u8], address: u64) -> Option<Instruction> {
    const FIRST_WIDE_PREFIX: u32 = 0b11101;
    let (first, rest) = code.split_first_chunk()?;
    let first = u32::from(u16::from_le_bytes(*first));
    if bits(first, 15, 11) < FIRST_WIDE_PREFIX {
        return Some(narrow(first, address));
    }
    let second = u32::from(u16::from_le_bytes(*rest.first_chunk()?));
    Some(wide((first << 16) | second, address))
}

fn narrow(opcode: u32, address: u64) -> Instruction {
    let of = |class| Instruction::new(opcode, 2, class);
    let jump = |halfwords: i64| of(Class::Jump).to(address, PC_AHEAD + 2 * halfwords, Isa::T32);
    match opcode {
        _ if fits!(opcode, "1101 cccc iiiiiiii") && bits(opcode, 11, 8) < ALWAYS => {
            jump(sign_extend(bits(opcode, 7, 0), 8)).conditional_if(true)
        }
        _ if fits!(opcode, "11100 iiiiiiiiiii") => jump(sign_extend(bits(opcode, 10, 0), 11)),
        // CBZ and CBNZ, which only go forwards
        _ if fits!(opcode, "1011 z0i1 iiiii nnn") => {
            jump(i64::from((bits(opcode, 9, 9) << 5) | bits(opcode, 7, 3))).conditional_if(true)
        }
        // BX LR; MOV PC, LR; POP {..., PC}
        _ if fits!(
            opcode,
            "01000111 0 1110 xxx",
            "01000110 1 1110 111",
            "1011110 1 rrrrrrrr"
        ) =>
        {
            of(Class::Return)
        }
        _ if fits!(opcode, "01000111 1 mmmm xxx") => of(Class::IndirectCall),
        // BX; ADD PC and MOV PC
        _ if fits!(opcode, "01000111 0 mmmm xxx", "010001x0 1 mmmm 111") => of(Class::IndirectJump),
        _ if fits!(opcode, "10111111 001i 0000") => of(Class::Wait),
        // IT: the lowest one in the mask ends the block. With no mask it is a hint.
        _ if fits!(opcode, "10111111 cccc mmmm") => {
            let unused_slots = opcode.trailing_zeros().min(4) as u8;
            Instruction {
                it_length: 4 - unused_slots,
                ..of(Class::Plain)
            }
        }
        _ => of(Class::Plain),
    }
}

fn wide(opcode: u32, address: u64) -> Instruction {
    let of = |class| Instruction::new(opcode, 4, class);
    match opcode {
        _ if fits!(opcode, "11110 s cccc iiiiii 10j0j iiiiiiiiiii")
            && bits(opcode, 25, 22) < ALWAYS =>
        {
            of(Class::Jump)
                .to(address, near(opcode), Isa::T32)
                .conditional_if(true)
        }
        _ if fits!(opcode, "11110 s iiiiiiiiii 10j1j iiiiiiiiiii") => {
            of(Class::Jump).to(address, far(opcode), Isa::T32)
        }
        _ if fits!(opcode, "11110 s iiiiiiiiii 11j1j iiiiiiiiiii") => {
            of(Class::Call).to(address, far(opcode), Isa::T32)
        }
        // BLX counts from the word that holds the PC.
        _ if fits!(opcode, "11110 s iiiiiiiiii 11j0j iiiiiiiiii0") => {
            of(Class::Call).to(address & !3, far(opcode), Isa::A32)
        }
        // The loops of Armv8.1-M: LE with no counter; LE and LETP; WLS and WLSTP
        _ if fits!(opcode, "111100000 010 1111 1100 iiiiiiiiiii1") => {
            of(Class::Jump).to(address, PC_AHEAD - loop_length(opcode), Isa::T32)
        }
        _ if fits!(opcode, "111100000 00t 1111 1100 iiiiiiiiiii1") => of(Class::Jump)
            .to(address, PC_AHEAD - loop_length(opcode), Isa::T32)
            .conditional_if(true),
        _ if fits!(
            opcode,
            "111100000 100 nnnn 1100 iiiiiiiiiii1",
            "111100000 0ss nnnn 1100 iiiiiiiiiii1"
        ) =>
        {
            of(Class::Jump)
                .to(address, PC_AHEAD + loop_length(opcode), Isa::T32)
                .conditional_if(true)
        }
        _ => of(wide_without_target(opcode)),
    }
}

fn loop_length(opcode: u32) -> i64 {
    i64::from((bits(opcode, 10, 1) << 2) | (bits(opcode, 11, 11) << 1))
}

/// The displacement of a conditional branch: S, J2, J1, then the immediates.
fn near(opcode: u32) -> i64 {
    let halfwords = (bits(opcode, 26, 26) << 19)
        | (bits(opcode, 11, 11) << 18)
        | (bits(opcode, 13, 13) << 17)
        | (bits(opcode, 21, 16) << 11)
        | bits(opcode, 10, 0);
    PC_AHEAD + 2 * sign_extend(halfwords, 20)
}

/// The displacement of `B`, `BL` and `BLX`: S, whether J1 and J2 equal it, then the immediates.
fn far(opcode: u32) -> i64 {
    let sign = bits(opcode, 26, 26);
    let equals_sign = |index| u32::from(bits(opcode, index, index) == sign);
    let halfwords = (sign << 23)
        | (equals_sign(13) << 22)
        | (equals_sign(11) << 21)
        | (bits(opcode, 25, 16) << 11)
        | bits(opcode, 10, 0);
    PC_AHEAD + 2 * sign_extend(halfwords, 24)
}

fn wide_without_target(opcode: u32) -> Class {
    match opcode {
        // RFEDB; RFEIA; SUBS PC, LR and ERET
        _ if fits!(
            opcode,
            "1110100 000w1 nnnn xxxxxxxxxxxxxxxx",
            "1110100 110w1 nnnn xxxxxxxxxxxxxxxx",
            "111100111101 nnnn 10x0 xxxx iiiiiiii"
        ) =>
        {
            Class::ExceptionReturn
        }
        // POP {..., PC}; LDR PC, [SP], #n
        _ if fits!(
            opcode,
            "1110100 01011 1101 1rrrrrrrrrrrrrrr",
            "111110000101 1101 1111 1011 iiiiiiii"
        ) =>
        {
            Class::Return
        }
        // LDM; TBB and TBH; BXJ; LDR with a long, literal, short or register offset
        _ if fits!(
            opcode,
            "1110100 oo0w1 nnnn 1rrrrrrrrrrrrrrr",
            "111010001101 nnnn 1111 0000 000h mmmm",
            "111100111100 mmmm 10x0 xxxx xxxxxxxx",
            "111110001101 nnnn 1111 iiiiiiiiiiii",
            "111110000101 1111 1111 iiiiiiiiiiii",
            "111110000101 nnnn 1111 1puw iiiiiiii",
            "111110000101 nnnn 1111 000000 ii mmmm"
        ) =>
        {
            Class::IndirectJump
        }
        _ if fits!(opcode, "111100111011 1111 1000 1111 0110 oooo") => Class::Isb,
        _ if fits!(opcode, "111100111011 1111 1000 1111 010m oooo") => Class::Barrier,
        _ if fits!(opcode, "111100111010 1111 1000 0000 0000001i") => Class::Wait,
        _ if bits(opcode, 31, 28) == ALWAYS => a32::cp15_barrier(opcode),
        _ => Class::Plain,
    }
}

pub(super) fn system_call(opcode: u32) -> Option<SystemCall> {
    match opcode {
        _ if fits!(opcode, "11011111 iiiiiiii") => Some(SystemCall::Svc),
        _ if fits!(opcode, "111101111110 iiii 1000 iiiiiiiiiiii") => Some(SystemCall::Hvc),
        _ if fits!(opcode, "111101111111 iiii 1000 xxxxxxxxxxxx") => Some(SystemCall::Smc),
        _ => None,
    }
}
