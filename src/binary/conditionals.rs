//! Finds the conditional branches in a range of code, run or not.

use std::ops::Range;

use super::elf::Elf;
use super::modes::Modes;
use crate::address::BinaryAddress;
use crate::isa::{self, Class};

pub struct Conditionals<'a> {
    code: &'a Elf,
    modes: Modes,
    /// An IT block may span source lines: where the last range ended, and what was left of it.
    it_block: (u64, u8),
}

impl<'a> Conditionals<'a> {
    pub fn new(code: &'a Elf, symbol_files: impl Iterator<Item = &'a Elf>) -> Self {
        Self {
            code,
            modes: Modes::read(code, symbol_files),
            it_block: (0, 0),
        }
    }

    pub fn within(&mut self, range: Range<u64>) -> Vec<BinaryAddress> {
        let mut branches = Vec::new();
        let mut it_left = if self.it_block.0 == range.start {
            self.it_block.1
        } else {
            0
        };
        let code = self.code.bytes_at(range.start).unwrap_or_default();
        let mut address = range.start;
        while address < range.end {
            let Some(isa) = self.modes.at(address) else {
                address = self.modes.next_change(address).unwrap_or(range.end);
                continue;
            };
            let rest = code
                .get((address - range.start) as usize..)
                .unwrap_or_default();
            let Some(instruction) = isa::decode(isa, rest, address) else {
                break;
            };
            if is_branch(instruction.class) && (instruction.conditional || it_left > 0) {
                branches.push(BinaryAddress(address));
            }
            it_left = instruction.it_length.max(it_left.saturating_sub(1));
            address = address.saturating_add(instruction.size.into());
        }
        self.it_block = (address, it_left);
        branches
    }
}

fn is_branch(class: Class) -> bool {
    matches!(
        class,
        Class::Jump | Class::Call | Class::IndirectJump | Class::IndirectCall | Class::Return
    )
}
