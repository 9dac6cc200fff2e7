//! Which instruction set a binary's symbols give each address.

use object::elf::{SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};

use super::elf::{Elf, Symbol};
use crate::isa::Isa;

/// The instruction set from each address on, in order; `None` for data among the code.
pub struct Modes(Vec<(u64, Option<Isa>)>);

impl Modes {
    pub(super) fn read<'a>(code: &Elf, symbol_files: impl Iterator<Item = &'a Elf>) -> Self {
        let mut modes = vec![(0, Some(if code.is_64 { Isa::A64 } else { Isa::A32 }))];
        for elf in symbol_files {
            for table in [SHT_SYMTAB, SHT_DYNSYM] {
                modes.extend(elf.symbols(table).filter_map(|symbol| mode(elf, &symbol)));
            }
        }
        modes.sort_by_key(|&(address, _)| address);
        Self(modes)
    }

    /// `None` for data.
    pub fn at(&self, address: u64) -> Option<Isa> {
        self.0[self.after(address) - 1].1
    }

    /// The first address after `address` of which a symbol says anything.
    pub fn next_change(&self, address: u64) -> Option<u64> {
        self.0.get(self.after(address)).map(|&(start, _)| start)
    }

    fn after(&self, address: u64) -> usize {
        self.0.partition_point(|&(start, _)| start <= address)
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
