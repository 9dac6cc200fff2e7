//! What the instructions before a branch or its target say about it.

use crate::flow::{Code, ModuleOffset};
use crate::isa::{self, Class, Instruction, Isa, SystemCall};

/// A context switch restores about forty registers after the stack pointer.
const MAX_SCANNED: u64 = 48;
const SP: u32 = 31;
const FRAME_POINTER: u32 = 29;
const SYSTEM_CALL_REGISTER: u32 = 8;
/// `clone` and `clone3`, of Linux on AArch64.
const CLONE_NUMBERS: [u32; 2] = [220, 435];
const SIGRETURN_NUMBER: u32 = 139;

/// Whether a system call makes a thread or a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clones {
    No,
    /// The code does not show the call's number.
    Maybe,
    Yes,
}

/// The A64 opcodes that run straight into `location`, nearest first.
fn opcodes_before(code: &Code, location: ModuleOffset) -> impl Iterator<Item = u32> {
    let module = code.module(location.module);
    let runs_on = |found: &Instruction| {
        let is_plain = matches!(found.class, Class::Plain | Class::Isb | Class::Barrier);
        found.conditional || is_plain && isa::system_call(Isa::A64, found.opcode).is_none()
    };
    let words = |count: u64| {
        let code = module.code(location.offset.checked_sub(4 * count)?);
        code.as_chunks::<4>().0.get(..count as usize)
    };
    // Near a hole, or the start of the code, there are fewer.
    let words = (1..=MAX_SCANNED).rev().find_map(words).unwrap_or_default();
    (words.iter().rev())
        .map_while(|word| isa::decode(Isa::A64, word, 0))
        .take_while(runs_on)
        .map(|found| found.opcode)
}

/// The instructions that may end at `location`. A branch in 32-bit code can change the instruction
/// set, so there both are tried.
fn endings(
    code: &Code,
    location: ModuleOffset,
    isa: Isa,
) -> impl Iterator<Item = (Isa, Instruction)> {
    let forms: &[(Isa, u8)] = match isa {
        Isa::A64 => &[(Isa::A64, 4)],
        _ => &[(Isa::A32, 4), (Isa::T32, 4), (Isa::T32, 2)],
    };
    let module = code.module(location.module);
    forms.iter().filter_map(move |&(isa, size)| {
        let found = module.instruction(location.offset.checked_sub(size.into())?, isa)?;
        (found.size == size).then_some((isa, found))
    })
}

/// Whether `location` is the return address of some call.
pub fn follows_call(code: &Code, location: ModuleOffset, isa: Isa) -> bool {
    endings(code, location, isa)
        .any(|(_, found)| matches!(found.class, Class::Call | Class::IndirectCall))
}

/// What the system call that returns to `location` does, if there is one.
pub fn clones_before(code: &Code, location: ModuleOffset, isa: Isa) -> Clones {
    let is_svc = |(isa, found): (Isa, Instruction)| {
        isa::system_call(isa, found.opcode) == Some(SystemCall::Svc)
    };
    if !endings(code, location, isa).any(is_svc) {
        return Clones::No;
    }
    match system_call_number(code, location, isa) {
        None => Clones::Maybe,
        Some(number) if CLONE_NUMBERS.contains(&number) => Clones::Yes,
        Some(_) => Clones::No,
    }
}

/// Whether the system call before `location` ends a signal handler, and so does not return there.
pub fn is_sigreturn(code: &Code, location: ModuleOffset, isa: Isa) -> bool {
    system_call_number(code, location, isa) == Some(SIGRETURN_NUMBER)
}

/// Of the system call before `location`, if the code has it as a constant.
fn system_call_number(code: &Code, location: ModuleOffset, isa: Isa) -> Option<u32> {
    const MOVZ: u32 = 0x5280_0000;
    const MOVZ_MASK: u32 = 0x7fe0_0000;
    let offset = location.offset.checked_sub(4).filter(|_| isa == Isa::A64)?;
    opcodes_before(code, ModuleOffset { offset, ..location })
        .find(|&opcode| destination(opcode) == SYSTEM_CALL_REGISTER)
        .filter(|opcode| opcode & MOVZ_MASK == MOVZ)
        .map(|opcode| opcode >> 5 & 0xffff)
}

/// Whether the branch at `location` follows a load of the stack pointer with a value from
/// elsewhere, as in `longjmp`, `swapcontext` and the schedulers of coroutines and of the kernel.
pub fn switches_stack(code: &Code, location: ModuleOffset, isa: Isa) -> bool {
    if isa != Isa::A64 {
        return false;
    }
    let mut opcodes = opcodes_before(code, location);
    let sets_sp = |&opcode: &u32| {
        is_add_or_sub_immediate(opcode) && destination(opcode) == SP && source(opcode) != SP
    };
    let Some(register) = opcodes.find(sets_sp).map(source) else {
        return false;
    };
    // `alloca` and large frames work the new value out from the old.
    let derives = |opcode: u32| {
        const SUB_REGISTER: u32 = 0xcb;
        const AND_IMMEDIATE: u32 = 0x92 << 1;
        let from_stack =
            is_add_or_sub_immediate(opcode) && matches!(source(opcode), SP | FRAME_POINTER);
        destination(opcode) == register
            && (from_stack || opcode >> 24 == SUB_REGISTER || opcode >> 23 == AND_IMMEDIATE)
    };
    register != FRAME_POINTER && !opcodes.take(3).any(derives)
}

/// The usual names of such code, for the instruction sets in which it is not recognised.
pub fn is_switch_name(name: &str) -> bool {
    ["setcontext", "swapcontext", "_fcontext"]
        .iter()
        .any(|suffix| name.ends_with(suffix))
}

/// Whether the call that returns to `location` is only there to steer the branch predictor, as in
/// the kernel's entry trampoline: `bl 1f; b .; 1:`.
pub fn is_endless_loop(code: &Code, location: ModuleOffset, isa: Isa) -> bool {
    let found = code
        .module(location.module)
        .instruction(location.offset, isa);
    found.is_some_and(|found| {
        found.class == Class::Jump && found.target == Some((location.offset, isa))
    })
}

fn is_add_or_sub_immediate(opcode: u32) -> bool {
    opcode & 0xbf80_0000 == 0x9100_0000
}

fn destination(opcode: u32) -> u32 {
    opcode & 31
}

fn source(opcode: u32) -> u32 {
    opcode >> 5 & 31
}
