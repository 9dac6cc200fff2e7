//! A64 programs as text, and a core that runs one to the places that a test names.

use crate::elf::{Elf, Kind};
use crate::isa::Instruction;
use crate::isa::a64::{BLR_X1, BR_X1, ERET, ISB, NOP, RET, SVC, b, b_ne, bl};
use crate::packets::etm4::exception;
use crate::scenario::Scenario;
use std::collections::BTreeMap;

/// What an instruction does to the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Plain,
    Jump(u64),
    Conditional(u64),
    Call(u64),
    IndirectJump,
    IndirectCall,
    Return,
    ExceptionReturn,
    SystemCall,
    Barrier,
}

/// The code of one or more binaries.
#[derive(Clone, Default)]
pub struct Listing {
    labels: BTreeMap<String, u64>,
    /// Each instruction, with its function.
    ops: BTreeMap<u64, (Op, String)>,
}

impl Listing {
    /// Assembles a binary. Each line is a function, such as `main: again: bl f; b.ne again; ret`.
    /// Its entry point is `_start`, if it has that.
    pub fn binary(&mut self, kind: Kind, start: u64, text: &str) -> Elf {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let (mut functions, mut address) = (Vec::new(), start);
        for line in lines {
            let (first, mut statements) = (address, Vec::new());
            for statement in line.split(';') {
                let mut words: Vec<_> = statement.split(':').map(str::trim).collect();
                statements.extend(words.pop());
                (self.labels).extend(words.iter().map(|&label| (label.to_owned(), address)));
                address += 4;
            }
            functions.push((line.split(':').next().unwrap(), first, statements));
        }
        let mut elf = Elf::aarch64(kind);
        for (name, first, statements) in functions {
            let mut code = Vec::new();
            for (address, statement) in (first..).step_by(4).zip(statements) {
                let (op, instruction) = self.assemble(statement);
                self.ops.insert(address, (op, name.to_owned()));
                code.push(instruction);
            }
            elf = elf.function(name, first, code);
            if name == "_start" {
                elf = elf.entry(first);
            }
        }
        elf
    }

    fn assemble(&self, statement: &str) -> (Op, Instruction) {
        let (mnemonic, operand) = statement.split_once(' ').unwrap_or((statement, ""));
        let target = || self.address(operand);
        match mnemonic {
            "nop" => (Op::Plain, NOP),
            "b" => (Op::Jump(target()), b(target())),
            "b.ne" => (Op::Conditional(target()), b_ne(target())),
            "bl" => (Op::Call(target()), bl(target())),
            "br" => (Op::IndirectJump, BR_X1),
            "blr" => (Op::IndirectCall, BLR_X1),
            "ret" => (Op::Return, RET),
            "eret" => (Op::ExceptionReturn, ERET),
            "svc" => (Op::SystemCall, SVC),
            "isb" => (Op::Barrier, ISB),
            "mov" => {
                let word = match operand.split_once(", ").unwrap() {
                    ("sp", from) => 0x9100_001f | from[1..].parse::<u32>().unwrap() << 5,
                    ("x8", number) => 0xd280_0008 | number.parse::<u32>().unwrap() << 5,
                    _ => panic!("cannot assemble {statement:?}"),
                };
                (Op::Plain, Instruction::word(word))
            }
            _ => panic!("cannot assemble {statement:?}"),
        }
    }

    /// Of `label`, or of `label+N` for the instruction N after it.
    pub fn address(&self, place: &str) -> u64 {
        let (label, after) = place.split_once('+').unwrap_or((place, "0"));
        let address = self
            .labels
            .get(label)
            .unwrap_or_else(|| panic!("no label {label:?}"));
        address + 4 * after.parse::<u64>().unwrap()
    }

    pub fn op(&self, address: u64) -> Op {
        self.ops[&address].0
    }

    pub fn function(&self, address: u64) -> &str {
        &self.ops[&address].1
    }
}

/// Writes the ETMv4 trace of a listing's run into a scenario.
pub struct Core {
    pub scenario: Scenario,
    listing: Listing,
    pc: u64,
}

impl Core {
    pub fn new(scenario: Scenario, listing: Listing) -> Self {
        Self {
            scenario,
            listing,
            pc: 0,
        }
    }

    /// For what else a scenario can do.
    pub fn then(mut self, change: impl FnOnce(Scenario) -> Scenario) -> Self {
        self.scenario = change(self.scenario);
        self
    }

    /// Trace On.
    pub fn begin(mut self, place: &str) -> Self {
        let pc = self.listing.address(place);
        self.pc = pc;
        self.then(|scenario| scenario.el(level(pc)).trace_on(pc))
    }

    /// For each of the places, between spaces: runs to the first branch that can go there, and
    /// takes it.
    pub fn go(mut self, places: &str) -> Self {
        for place in places.split_whitespace() {
            let target = self.listing.address(place);
            let op;
            (self, op) = self.run_until(|op| match op {
                Op::Conditional(to) => to == target,
                _ => op != Op::Barrier,
            });
            self.pc = target;
            self = self.then(|scenario| match op {
                Op::Jump(to) | Op::Conditional(to) | Op::Call(to) if to == target => {
                    scenario.atoms("E")
                }
                Op::IndirectJump | Op::IndirectCall | Op::Return => scenario.branch_to(target),
                Op::ExceptionReturn => (scenario
                    .atoms("E")
                    .etm4(|packets| packets.exception_return()))
                .enter(level(target), target),
                _ => panic!("{op:x?} does not go to {place}"),
            });
        }
        self
    }

    /// Runs to the next branch and takes it, but the trace does not say where to.
    pub fn leave(self) -> Self {
        let (core, _) = self.run_until(|op| !matches!(op, Op::Conditional(_) | Op::Barrier));
        core.then(|scenario| scenario.atoms("E"))
    }

    /// Runs through the next system call.
    pub fn system_call(self) -> Self {
        let (core, op) = self.run_until(|op| !matches!(op, Op::Conditional(_) | Op::Barrier));
        assert_eq!(op, Op::SystemCall);
        core.exception(exception::CALL)
    }

    /// An interrupt before the next instruction.
    pub fn interrupt(self) -> Self {
        self.exception(exception::IRQ)
    }

    /// The last exception's handler is traced.
    pub fn handler(mut self, place: &str) -> Self {
        let pc = self.listing.address(place);
        self.pc = pc;
        self.then(|scenario| scenario.enter(1, pc))
    }

    pub fn exception(self, number: u8) -> Self {
        let pc = self.pc;
        self.then(|scenario| scenario.etm4(|packets| packets.exception(number, pc)))
    }

    /// Goes past the first instruction other than a plain one at which `stops`.
    fn run_until(mut self, stops: impl Fn(Op) -> bool) -> (Self, Op) {
        loop {
            let op = self.listing.op(self.pc);
            self.pc += 4;
            match op {
                Op::Plain => {}
                op if stops(op) => return (self, op),
                Op::Barrier => self = self.then(|scenario| scenario.atoms("E")),
                _ => self = self.then(|scenario| scenario.atoms("N")),
            }
        }
    }
}

fn level(address: u64) -> u8 {
    (address >> 63) as u8
}
