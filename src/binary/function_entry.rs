//! What one source says of a function.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use object::elf;

/// A function as one symbol table, PLT or unwind table gives it. Several may claim one address.
pub struct FunctionEntry {
    pub address: u64,
    /// 0 if it is not known.
    pub size: u64,
    pub name: Bytes,
    pub binding: elf::SymbolBind,
    pub is_plt: bool,
    /// An indirect function, whose code only picks the real one.
    pub is_resolver: bool,
}

impl FunctionEntry {
    pub fn named(address: u64, size: u64, name: Bytes, binding: elf::SymbolBind) -> Self {
        Self {
            address,
            size,
            name,
            binding,
            is_plt: false,
            is_resolver: false,
        }
    }

    pub fn unnamed(range: Range<u64>) -> Self {
        Self::named(
            range.start,
            range.end.saturating_sub(range.start),
            Bytes::new(),
            elf::STB_LOCAL,
        )
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }

    /// Lowest for the alias that perf shows; then by name, so that the table's order is no matter.
    pub fn preference(&self) -> impl Ord {
        let underscores = self.name.iter().take_while(|&&byte| byte == b'_').count();
        let binding = (
            self.binding == elf::STB_WEAK,
            self.binding != elf::STB_GLOBAL,
        );
        (
            self.size == 0,
            self.name.is_empty(),
            binding,
            underscores,
            Reverse(self.name.len()),
            &self.name[..],
        )
    }
}

/// Whether a symbol is one that a kernel's link script puts at an end of its code. `kallsyms` lists
/// those like functions.
pub fn marks_text(name: &[u8]) -> bool {
    const NAMES: [&[u8]; 5] = [b"_text", b"_stext", b"_etext", b"_sinittext", b"_einittext"];
    NAMES.contains(&name) || name.ends_with(b"text_start") || name.ends_with(b"text_end")
}
