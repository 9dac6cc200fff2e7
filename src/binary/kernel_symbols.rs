//! Looks up the few symbols that say where a kernel keeps its tables and its trampoline.

use std::ops::Range;

use object::elf::SHT_SYMTAB;

use super::Content;
use super::patch_sites::PATCH_NOPS;
use super::spectre_v4::TASK_MITIGATION;

/// Their run-time addresses.
pub struct Landmarks {
    pub jump_table: Option<Range<u64>>,
    pub patch_nops: Option<u64>,
    pub patch_spectre_v4: Option<u64>,
    /// With its size.
    pub task_mitigation: Option<(u64, u64)>,
    pub trampoline: Option<Range<u64>>,
    pub tramp_exit: Option<u64>,
    pub ret_to_user: Option<u64>,
}

impl Landmarks {
    pub fn find(content: &Content) -> Self {
        let names = [
            "__start___jump_table",
            "__stop___jump_table",
            "__entry_tramp_text_start",
            "__entry_tramp_text_end",
            PATCH_NOPS,
            "spectre_v4_patch_fw_mitigation_enable",
            "tramp_exit",
            "ret_to_user",
            TASK_MITIGATION,
        ];
        let symbols = running(content, names);
        let [
            bounds @ ..,
            patch_nops,
            patch_spectre_v4,
            tramp_exit,
            ret_to_user,
            _,
        ] = symbols.map(|symbol| Some(symbol?.0));
        let [.., task_mitigation] = symbols;
        let range = |first: usize| Some(bounds[first]?..bounds[first + 1]?);
        Self {
            jump_table: range(0),
            trampoline: range(2),
            patch_nops,
            patch_spectre_v4,
            task_mitigation,
            tramp_exit,
            ret_to_user,
        }
    }
}

/// The run-time address and size of each of `names`, from `vmlinux` or else from `kallsyms`, which
/// has no sizes.
fn running<const N: usize>(content: &Content, names: [&str; N]) -> [Option<(u64, u64)>; N] {
    let mut symbols = linked(content, names);
    if let Some(listing) = &content.listing {
        for (symbol, name) in symbols.iter_mut().zip(names) {
            let listed = || listing.kallsyms.address_of(name);
            *symbol = symbol.or_else(|| Some((listed()?.wrapping_sub(listing.bias), 0)));
        }
    }
    let slide = content.slide.unwrap_or(0);
    symbols.map(|symbol| symbol.map(|(address, size)| (address.wrapping_add(slide), size)))
}

/// The address and size that `vmlinux` has for each of `names`.
pub fn linked<const N: usize>(content: &Content, names: [&str; N]) -> [Option<(u64, u64)>; N] {
    let mut symbols = [None; N];
    for elf in content.elves() {
        // Backwards, so that a global symbol wins over a local one of its name.
        for symbol in elf.symbols(SHT_SYMTAB).rev() {
            if let Some(index) = names.iter().position(|name| symbol.is_named(name)) {
                symbols[index].get_or_insert((symbol.value, symbol.size));
            }
        }
    }
    symbols
}
