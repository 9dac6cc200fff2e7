//! Finds the conditional branches in a range of code, run or not.

use std::ops::Range;

use object::elf::{SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};

use super::elf::{Elf, Symbol};
use crate::address::BinaryAddress;
use crate::isa::{self, Class, Isa};

pub struct Conditionals<'a> {
    code: &'a Elf,
    /// The instruction set from each address on, in order; `None` for data among the code.
    modes: Vec<(u64, Option<Isa>)>,
    /// An IT block may span source lines: where the last range ended, and what was left of it.
    it_block: (u64, u8),
}

impl<'a> Conditionals<'a> {
    pub fn new(code: &'a Elf, symbol_files: impl Iterator<Item = &'a Elf>) -> Self {
        let mut modes = vec![(0, Some(if code.is_64 { Isa::A64 } else { Isa::A32 }))];
        for elf in symbol_files {
            for table in [SHT_SYMTAB, SHT_DYNSYM] {
                modes.extend(
                    elf.symbols(table)
                        .iter()
                        .filter_map(|symbol| mode(elf, symbol)),
                );
            }
        }
        modes.sort_by_key(|&(address, _)| address);
        Self {
            code,
            modes,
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
            let after = self.modes.partition_point(|&(start, _)| start <= address);
            let Some(isa) = self.modes[after - 1].1 else {
                address = self.modes.get(after).map_or(range.end, |&(start, _)| start);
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

/// What a mapping symbol or a function says of the bytes that follow it.
fn mode(elf: &Elf, symbol: &Symbol<'_>) -> Option<(u64, Option<Isa>)> {
    symbol
        .section
        .filter(|&index| elf.sections[index].is_executable)?;
    let isa = match symbol.name() {
        _ if symbol.kind == STT_FUNC && elf.is_64 => Some(Isa::A64),
        _ if symbol.kind == STT_FUNC => Some(if symbol.value & 1 == 1 {
            Isa::T32
        } else {
            Isa::A32
        }),
        [b'$', letter] | [b'$', letter, b'.', ..] => match letter {
            b'x' => Some(Isa::A64),
            b'a' => Some(Isa::A32),
            b't' => Some(Isa::T32),
            b'd' => None,
            _ => return None,
        },
        _ => return None,
    };
    Some((
        if isa.is_some() {
            elf.without_thumb_bit(symbol.value)
        } else {
            symbol.value
        },
        isa,
    ))
}

fn is_branch(class: Class) -> bool {
    matches!(
        class,
        Class::Jump | Class::Call | Class::IndirectJump | Class::IndirectCall | Class::Return
    )
}
